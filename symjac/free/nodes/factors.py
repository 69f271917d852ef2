"""Old names."""

from dataclasses import dataclass

from symjac.free.nodes.diagonal import Diagonal as Diagonal
from symjac.free.nodes.explicit import Explicit as Explicit
from symjac.free.nodes.node import Factors as Factors
from symjac.free.nodes.product import counted as counted
from symjac.numerics.arithmetic import Arithmetic


class Product:
    def factors(self, ar: Arithmetic | None = None) -> Factors:
        raise NotImplementedError


@dataclass(frozen=True)
class JointProduct(Product):
    parts: tuple[Product, ...]

    def factors(self, ar: Arithmetic | None = None) -> Factors:
        return counted([pair for part in self.parts for pair in part.factors(ar)])
