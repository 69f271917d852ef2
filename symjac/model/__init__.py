"""A network as one exact, frozen tree of layers.

A `layer.Layer` says what it does to each of three things, and every consumer interprets the same tree:

- to a `signal.Signal`, for variances, correlations and kernels, in any arithmetic or in SymPy;
- to the law of J Jᵀ, as factors that depend on its `layer.Site`;
- to real vectors, for the simulator, which so shares no formula with the other two.
"""
