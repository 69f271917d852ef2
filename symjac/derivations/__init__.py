"""What `derive()` shows: the exact mathematics of an activation, a law, a network or a Gram matrix.

`activations`, `laws`, `affine`, `networks`, `kernels` and `grams` each hold one kind of `Derivation`. They read the
tree of a law's nodes and the tree of a network's layers, and draw on three packages:

- `exact` turns those trees into SymPy formulas;
- `document` sets the formulas out as steps, for the terminal, a notebook or LaTeX;
- `verification` holds each formula against numbers from a route that doesn't use it.
"""
