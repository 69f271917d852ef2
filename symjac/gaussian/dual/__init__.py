"""Expectations of two correlated Gaussian variables."""
