"""The limiting spectrum of a network's Jacobian."""
