"""Our own SymPy objects, and what balls and exact algebra can settle about an expression."""
