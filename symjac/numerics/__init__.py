"""Exact input, arithmetics, working precision, series, root finding and errors."""
