"""The functional equation of a law, and its solution."""
