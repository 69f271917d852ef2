"""A small calculus of Gaussian expectations: closed forms, unevaluated integrals and series."""
