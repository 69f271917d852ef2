"""Gram matrices and kernels: how the signal's recursion reaches every entry of a large matrix."""
