"""Gram matrices and kernels: the layer recursions, and how they reach every entry."""
