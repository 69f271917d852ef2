"""Gaussian expectations: closed forms, quadrature and Hermite series."""
