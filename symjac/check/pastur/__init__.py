"""Pastur's proof of Theorem 2.1. `claims` lists what is checked; the other modules compute what it needs."""
