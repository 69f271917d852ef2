"""Users' numbers and text, read exactly and never run."""
