"""Free sums of laws and residual blocks: the nodes in which m adds."""
