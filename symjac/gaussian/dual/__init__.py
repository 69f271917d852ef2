"""An activation's dual, E φ(u) φ(v) for correlated Gaussians u and v, in float64 or multiprecision.

Start at `pairs`, which holds the ordered list of rules. Each rule has a file of its own.
"""
