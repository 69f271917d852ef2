"""What `verify()` claims. Each claim compares a formula with numbers from a route that shares none with it."""
