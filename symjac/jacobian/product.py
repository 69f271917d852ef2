"""The law of J Jᵀ, by Corollary 3.7: the free product of what each layer of the tree contributes.

    S(m) = Π_l S_K^l(r_l m) S_W^l(m),   with r_l = n_L/n_l

Jᵀ J has the same eigenvalues apart from zeros. With r = n_L/n_0, its m is r times that of J Jᵀ at the same z, which
takes widths relative to n_0, and one more factor S = (1 + m)/(r + m).
"""

import textwrap
from dataclasses import dataclass
from typing import Any, Literal

import sympy as sp

from symjac.errors import InputError
from symjac.free.nodes.explicit import Explicit
from symjac.free.nodes.node import Factors
from symjac.free.nodes.product import counted
from symjac.messages import shorten
from symjac.model.layer import ExactSignals, Site
from symjac.model.network import Model
from symjac.numerics.arithmetic import Arithmetic
from symjac.propagation.variances import Signals

Side = Literal["output", "input"]

_MOST_SHOWN = 160  # characters of a network in its law's name


def read_side(side: Any) -> Side:
    if not isinstance(side, str) or side not in ("output", "input"):
        raise InputError(f"side must be 'output', for J Jᵀ, or 'input', for Jᵀ J; got {shorten(side)}.")
    return "input" if side == "input" else "output"


@dataclass(frozen=True)
class JacobianProduct:
    """A law's tree that lists its factors on demand. Symbols are allowed, and a symbolic depth if layers are equal."""

    model: Model
    side: Side = "output"
    assume_free: bool = False

    def __post_init__(self) -> None:
        model, _ = self.model, read_side(self.side)
        if not isinstance(self.assume_free, bool):
            raise InputError(f"assume_free must be True or False; got {shorten(self.assume_free)}.")
        if not model.is_plain and (reason := model.coverage.no_signal or model.coverage.no_spectrum):
            raise InputError(f"{reason} simulate() still draws this network.")
        if model.not_free and not self.assume_free:
            raise InputError(
                f"{model.not_free} End each branch with a Linear layer, or pass assume_free=True for the literature's "
                "formula, which is close, and has the right first three moments in a residual chain."
            )

    @property
    def assumes_free(self) -> bool:
        """Whether the product is the literature's approximation, and not the network's own law."""
        return self.model.not_free is not None

    def __str__(self) -> str:
        matrix = "J Jᵀ" if self.side == "output" else "Jᵀ J"
        network = textwrap.shorten(str(self.model), _MOST_SHOWN, placeholder=" ...")
        return f"{matrix} for {network}{', with assume_free=True' * self.assumes_free}"

    def factors(self, ar: Arithmetic | None = None) -> Factors:
        return self.factors_with(Signals(self.model, ar))

    def factors_with(self, signals: ExactSignals) -> Factors:
        """The factors, where the layers meet these signals."""
        model, one = self.model, sp.S.One
        units = model.output_width if self.side == "output" else model.input_width
        found = list(model.reduced.factors(Site(signals, 0, model.input_width, units)))
        if (ratio := model.output_width / units) != 1:
            found.append((Explicit(ratio, ((ratio, one), (one, -one))), one))
        return counted(found)
