"""Old names."""

from symjac.free.nodes.diagonal import complement as complement
from symjac.free.nodes.node import Factors
from symjac.free.nodes.product import Product
from symjac.free.nodes.product import approximate as approximate
from symjac.free.transform.measure import Atoms


def is_atomic(factors: Factors) -> bool:
    return Product(factors).is_atomic


def positive_atoms(factors: Factors) -> Atoms:
    return Product(factors).positive_atoms()
