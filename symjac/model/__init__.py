"""A network as an exact, frozen description."""
