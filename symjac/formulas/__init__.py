"""Text or expression → smooth pieces, kinks, slope and bounds; the named activations."""
