"""A network under examination, with the enclosures that several of Pastur's claims share."""

from dataclasses import dataclass, replace
from itertools import chain, groupby, islice, repeat
from typing import Any

import numpy as np
import sympy as sp
from flint import acb, arb, arb_series

from symjac.check.bounds import working_bits
from symjac.check.certified import network_chain
from symjac.check.chains import Chain, Link
from symjac.expectations.enclosures import proved_pieces
from symjac.numbers.arithmetic import FLOAT
from symjac.numbers.caching import cached_property
from symjac.numbers.errors import PrecisionError
from symjac.numbers.multi import Balls, series_length
from symjac.propagation.architecture import Architecture
from symjac.propagation.enclosures import K, enclosed, law_mean

EXAMINED_LAYERS = 12  # of a deeper network; the induction step is the same for the rest
ORDER = 8  # of the moments that are compared

# Values of ζ, in units of the spectrum's mean.
_OFF_AXIS = (1 + sp.I / 2, (1 + sp.I) / 10, 3 + sp.I / 4, -1 + 2 * sp.I)
_ON_AXIS = (-sp.S.One / 10, sp.Integer(-4))


@dataclass(frozen=True)
class Solution:
    """One layer's enclosed (h, k), when the last layer is asked for its value at ``point``."""

    point: sp.Expr
    layer: int
    zeta: acb
    h: acb
    k: acb
    earlier: acb  # g_R(ζ/k)
    determinant: acb  # Δ of (3.108)

    @property
    def place(self) -> dict[str, Any]:
        return {"zeta": self.point, "layer": self.layer}


class Subject:
    """Its enclosures are computed inside ``ar.working()``."""

    def __init__(self, whole: Architecture, digits: int, rng: np.random.Generator | None) -> None:
        self.whole, self.digits, self.rng = whole, digits, rng
        self.ar, self.depth = Balls(working_bits(digits)), min(int(whole.depth), EXAMINED_LAYERS)
        self._slope_moments: dict[Link, list[arb]] = {}

    def first(self, depth: int, **changes: Any) -> Architecture:
        """The network's first layers."""
        layers = list(islice(chain.from_iterable(repeat(layer, int(n)) for layer, n in self.whole.runs), depth))
        unit = layers[-1].width_out
        layers = [
            replace(old, width_in=old.width_in / unit, width_out=old.width_out / unit, **changes) for old in layers
        ]
        return replace(self.whole, runs=tuple((layer, sp.Integer(len(list(run)))) for layer, run in groupby(layers)))

    @cached_property
    def gaussian(self) -> Architecture:
        """The examined layers with Gaussian weights, for which alone the pair (h, k) is defined."""
        return self.first(self.depth, weights="gaussian")

    @cached_property
    def chain(self) -> Chain:
        for layer, _ in self.gaussian.runs:
            proved_pieces(layer.formula)
        return network_chain(self.gaussian)

    @property
    def layers_scope(self) -> str:
        return self.scope_of(self.depth)

    def scope_of(self, depth: int) -> str:
        return "every layer" if depth == self.whole.depth else f"the first {depth} of {self.whole.depth} layers"

    def scope(self, solutions: list[Solution]) -> str:
        twin = "" if self.gaussian == self.first(self.depth) else ", with Gaussian weights instead"
        return f"{len({at.point for at in solutions})} values of ζ, {self.layers_scope}{twin}"

    @cached_property
    def points(self) -> list[sp.Expr]:
        with FLOAT.working() as ar:
            mean = self.chain.means(ar)[-1]
        if not 1e-250 < mean < 1e250:
            raise PrecisionError("The spectrum's mean is 0, or outside the range of float64.")
        return [sp.expand(sp.Rational(f"{mean:.0e}") * point) for point in (*_OFF_AXIS, *_ON_AXIS)]

    @cached_property
    def off_axis(self) -> list[Solution]:
        return [at for point in self.points[: len(_OFF_AXIS)] for at in self._solutions(point)]

    @cached_property
    def on_axis(self) -> list[Solution]:
        return [at for point in self.points[len(_OFF_AXIS) :] for at in self._solutions(point)]

    def _solutions(self, point: sp.Expr) -> list[Solution]:
        system, solutions = self.chain.enclose(self.ar, point), []
        slope = system.base_slope  # g_R', carried from layer to layer by implicit differentiation
        columns = zip(self.chain.links, system.zeta, system.h, system.k, system.k_slope, system.earlier, strict=True)
        for layer, (link, zeta, h, k, k_slope, earlier) in enumerate(columns, 1):
            determinant = 1 + k_slope * (earlier + slope * zeta / k) / (k * k)
            slope *= (k + h * k_slope) / (k * k * determinant * enclosed(self.ar, link.ratio))
            solutions.append(Solution(point, layer, zeta, h, k, earlier, determinant))
        return solutions

    def slope_moments(self, link: Link) -> list[arb]:
        """The first moments of σw² K."""
        if link not in self._slope_moments:
            scale = enclosed(self.ar, link.scale)
            self._slope_moments[link] = [law_mean(self.ar, link.law, K**j) * scale**j for j in range(1, ORDER + 1)]
        return self._slope_moments[link]

    @cached_property
    def moments(self) -> list[list[arb]]:
        """m_0, ..., m_ORDER of δ_1 and after each layer, from (3.10)-(3.12) as power series in 1/ζ."""
        found = [[arb(1)] * (ORDER + 1)]
        for link, layer in zip(self.chain.links, self.first(self.depth).layers(), strict=True):
            with series_length(ORDER + 1):
                found.append(self._next_moments(found[-1], link, layer.weights == "gaussian"))
        return found

    def _next_moments(self, earlier: list[arb], link: Link, is_gaussian: bool) -> list[arb]:
        """Each pass through the two equations fixes one more term. Orthogonal weights divide k by 1 + m."""

        def series_in(coefficients: list[arb], argument: arb_series) -> arb_series:
            return sum((argument**j * c for j, c in enumerate(coefficients) if j), arb_series([coefficients[0]]))

        z, minus_h, ratio = arb_series([0, 1]), arb_series([0]), enclosed(self.ar, link.ratio)
        for _ in range(ORDER + 1):
            integral = series_in(self.slope_moments(link), minus_h)  # ∫ λ ν_K/(hλ + 1)
            m = minus_h * integral
            damping = 1 if is_gaussian else 1 / (1 + m)
            minus_h = z * series_in(earlier[1:], z * integral * ratio * damping) * damping
        return [arb(1), *(m[j] for j in range(1, ORDER + 1))]
