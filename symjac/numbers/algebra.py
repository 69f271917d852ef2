from symjac.expectations.closed.algebra import compact  # noqa: F401
