"""The nodes of a law's tree."""
