"""Laws on [0, ∞), the factors whose product is a Jacobian's law, and the solver."""
