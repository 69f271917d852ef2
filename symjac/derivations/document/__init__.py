"""A derivation as a document, from one source for the terminal, the notebook and LaTeX.

`notation`, `tidying` and `printing` set formulas; `steps` lays out a document; `definitions` names repeated parts and
defines each name where it is first used. The other modules hold the words for activations, laws, networks and kernels.
"""
