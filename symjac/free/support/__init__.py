"""The intervals that hold a law's density, and the gaps between them."""
