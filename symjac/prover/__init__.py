"""Proofs about the sign of an expression over a region, by exact algebra and interval arithmetic."""
