"""A network under examination, with the enclosures that several of Pastur's claims share."""

from dataclasses import dataclass, replace
from itertools import chain, groupby, islice, repeat
from typing import Any

import numpy as np
import sympy as sp
from flint import acb, arb

from symjac.api.spectra import Law
from symjac.check.bounds import working_bits
from symjac.check.pastur.equations import Chain, next_moments
from symjac.check.spectra.transforms import EnclosedLaw
from symjac.errors import PrecisionError
from symjac.free.spectrum import Spectrum
from symjac.gaussian.means import power_mean
from symjac.jacobian.product import JacobianProduct
from symjac.model.network import Model
from symjac.model.weights import GAUSSIAN
from symjac.numerics.caching import cached_property
from symjac.numerics.multi import Balls
from symjac.numerics.precision import deliver
from symjac.propagation.variances import layer_variance

EXAMINED_LAYERS = 12  # of a deeper network; the induction step is the same for the rest
ORDER = 8  # of the moments that are compared
_LARGEST_SCALE = 1e250  # leaves float64 room for the points around it

# Values of ζ, in units of the spectrum's mean.
_POINTS = (1 + sp.I / 2, (1 + sp.I) / 10, 3 + sp.I / 4, -1 + 2 * sp.I, -sp.S.One / 10, sp.Integer(-4))


def in_range(scale: float) -> float:
    """A spectrum's scale, if float64 can work there."""
    if not 1 / _LARGEST_SCALE < scale < _LARGEST_SCALE:
        raise PrecisionError("The spectrum is outside the range of float64.")
    return scale


@dataclass(frozen=True)
class LayerPair:
    """One layer's enclosed (h, k), when the last layer is asked for its value at ``point``."""

    point: sp.Expr
    layer: int
    law: EnclosedLaw  # of K
    scale: arb  # σw²
    ratio: arb  # of the layer's width to its input's
    zeta: acb
    h: acb
    k: acb
    earlier: acb  # g_R(ζ/k)
    determinant: acb  # Δ of (3.108)

    @property
    def place(self) -> dict[str, Any]:
        return {"zeta": self.point, "layer": self.layer}


class ExaminedNetwork:
    """Its enclosures are computed when first asked for, inside ``ar.working()``. Without ``rng``, none is simulated.

    (3.10)-(3.12) hold for Gaussian weights alone, so what comes from them describes the ``gaussian`` network.
    """

    def __init__(self, whole: Model, digits: int, rng: np.random.Generator | None) -> None:
        self.whole, self.digits, self.rng = whole, digits, rng
        self.ar, self.depth = Balls(working_bits(digits)), min(int(whole.depth), EXAMINED_LAYERS)
        self.gaussian = self.first(self.depth, weights=GAUSSIAN)

    def first(self, depth: int, **changes: Any) -> Model:
        """The network's first layers."""
        layers = list(islice(chain.from_iterable(repeat(layer, int(n)) for layer, n in self.whole.runs), depth))
        unit = layers[-1].width_out
        layers = [
            replace(old, width_in=old.width_in / unit, width_out=old.width_out / unit, **changes) for old in layers
        ]
        runs = ((layer, sp.Integer(len(list(run)))) for layer, run in groupby(layers))
        return Model.of_runs(runs, self.whole.input_var, self.whole.fixed_point)

    def law(self, depth: int) -> Law:
        """After this many Gaussian layers, by the product formula."""
        return Law(JacobianProduct(self.first(depth, weights=GAUSSIAN)))

    def product_moments(self, depth: int) -> list[Any]:
        """m_1, ..., m_ORDER of that law."""
        spectrum = Spectrum(JacobianProduct(self.first(depth, weights=GAUSSIAN)))
        return deliver(lambda ar: spectrum.moments(ar, ORDER), self.digits, "A moment")

    def layers_scope(self, depth: int) -> str:
        return "every layer" if depth == self.whole.depth else f"the first {depth} of {self.whole.depth} layers"

    def scope(self, solutions: list[LayerPair] | None = None) -> str:
        points = f"{len({at.point for at in solutions})} values of ζ, " if solutions else ""
        twin = "" if self.gaussian == self.first(self.depth) else ", with Gaussian weights instead"
        return f"{points}{self.layers_scope(self.depth)}{twin}"

    @cached_property
    def chain(self) -> Chain:
        return Chain.of(self.gaussian)

    @cached_property
    def points(self) -> list[sp.Expr]:
        mean = in_range(self.chain.means()[-1])
        return [sp.expand(sp.Rational(f"{mean:.0e}") * point) for point in _POINTS]

    @cached_property
    def solutions(self) -> list[LayerPair]:
        """For each point and each layer."""
        systems, laws = self.chain.enclose(self.ar, self.points)
        found = []
        for point, system in zip(self.points, systems, strict=True):
            slope = system.base_slope  # g_R', carried from layer to layer by implicit differentiation
            for i, link in enumerate(self.chain.links):
                scale, ratio = self.ar.number(link.scale), self.ar.number(link.ratio)
                zeta, h, k, earlier = system.zeta[i], system.h[i], system.k[i], system.earlier[i]
                determinant = 1 + system.k_slope[i] * (earlier + slope * zeta / k) / (k * k)
                slope *= (k + h * system.k_slope[i]) / (k * k * determinant * ratio)
                found.append(LayerPair(point, i + 1, laws[i + 1], scale, ratio, zeta, h, k, earlier, determinant))
        return found

    @property
    def off_axis(self) -> list[LayerPair]:
        return [at for at in self.solutions if not at.point.is_real]

    @property
    def on_axis(self) -> list[LayerPair]:
        return [at for at in self.solutions if at.point.is_real]

    @cached_property
    def slope_moments(self) -> list[list[arb]]:
        """For each layer, the first moments of σw² K. They come from φ itself, and the product's from the law of K."""
        found = []
        for number, layer in enumerate(self.gaussian.dense_layers(), 1):
            variance = sp.S.One if layer.formula.has_fixed_slope_law else layer_variance(self.gaussian, number)
            q, scale = self.ar.number(variance), self.ar.number(layer.weight_var)
            if variance == 0:
                own = self.chain.links[number - 1].law.moments(self.ar, ORDER)
            else:
                own = [power_mean(self.ar, layer.formula, q, 0, 2 * j) for j in range(1, ORDER + 1)]
            found.append([moment * scale**j for j, moment in enumerate(own, 1)])
        return found

    @cached_property
    def moments(self) -> list[list[arb]]:
        """m_0, ..., m_ORDER of δ_1 and after each layer."""
        found = [[arb(1)] * (ORDER + 1)]
        for link, slopes in zip(self.chain.links, self.slope_moments, strict=True):
            found.append(next_moments(found[-1], slopes, self.ar.number(link.ratio)))
        return found
