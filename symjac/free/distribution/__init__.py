"""A law as users read it: density, distribution function, quantiles and moments."""
