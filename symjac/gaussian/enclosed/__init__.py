"""Gaussian expectations as balls that certainly contain them."""
