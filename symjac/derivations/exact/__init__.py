"""The exact moments, polynomial, edges and density of a law."""
