"""Shaped activations: what a whole network asks of each one (`targets`), and how to meet that (`affine`)."""
