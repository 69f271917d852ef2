"""Proved values of a spectrum on the real axis. Start at `claims`."""
