"""Proofs about the sign of an expression over a region, by exact algebra and interval arithmetic.

From the bottom up: `terms` are the expressions, `enclosures` and `tails` bound them, and `algebra` factors them.
`search` proves a sign on an open box, by `bisection`, by `cuts` and by its `rules`. `lowering` turns a written
statement into terms and the conditions under which it has a value, and `problems` settles all of those on a domain.
"""
