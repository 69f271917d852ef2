"""`Law`: a spectrum as a value."""

from dataclasses import dataclass

from symjac.measures.factors import Product


@dataclass(frozen=True)
class Law:
    product: Product
