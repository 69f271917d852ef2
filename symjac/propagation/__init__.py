"""How a signal passes through the layers: variances, fixed points and the edge of chaos."""
