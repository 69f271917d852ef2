"""Claims and reports, and how they are shown."""
