"""The law of J Jᵀ, by Corollary 3.7: the free product of what each layer of the tree contributes.

S(m) = Π_l S_K^l(r_l m) S_W^l(m),   with r_l = n_L/n_l
"""

from dataclasses import dataclass

from symjac.free.nodes.node import Factors
from symjac.free.nodes.product import counted
from symjac.model.layer import Site
from symjac.model.network import Model
from symjac.numerics.arithmetic import Arithmetic
from symjac.propagation.variances import Signals


@dataclass(frozen=True)
class JacobianProduct:
    """A law's tree that lists its factors on demand. Symbols are allowed, and a symbolic depth if layers are equal."""

    model: Model

    def factors(self, ar: Arithmetic | None = None) -> Factors:
        model = self.model
        return counted(model.tree.factors(Site(Signals(model, ar), 0, model.input_width, model.output_width)))
