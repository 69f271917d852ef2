"""Expectations of one Gaussian variable, by quadrature."""
