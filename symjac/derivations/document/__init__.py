"""A derivation as a document: its steps, prose and printing."""
