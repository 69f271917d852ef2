"""Standard laws on [0, ∞), as values to plot, query and multiply with `diamond` and `free_product`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp

from symjac import limits
from symjac.api.spectra import Law
from symjac.boundary import public
from symjac.errors import InputError
from symjac.formulas.formula import read
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.explicit import Explicit, gaussian_matrix
from symjac.free.transform import measure
from symjac.free.transform.densities import Density, TotalMass
from symjac.inputs.exact import Numbers, exact, require_numbers
from symjac.inputs.exact import variance as positive
from symjac.inputs.guards import substitute
from symjac.messages import shorten
from symjac.numerics.precision import climb
from symjac.symbolic.computed import PositiveComputed
from symjac.symbolic.constants import compare, sign
from symjac.symbols import lam, x

__all__ = [
    "bernoulli", "deep_orthogonal", "from_density", "from_eigenvalues", "fuss_catalan",
    "marchenko_pastur", "mixture", "point_mass", "slope_law",
]  # fmt: skip

_ROUNDING = 2**12  # units in the last place that a user's sum of masses, or computed eigenvalue, may be off by
_UNIT_MASS_DIGITS = 35  # a density whose integral is 1 to so many digits is taken as it is


def _rounding_of(values: Any) -> float:
    """The relative error that rounding can have left in these numbers, by their format."""
    dtype = np.asarray(values).dtype if hasattr(values, "__array__") else np.dtype(float)
    return _ROUNDING * float(np.finfo(np.float32 if dtype.kind == "f" and dtype.itemsize < 8 else float).eps)


def _locations(values: Any, name: str) -> Numbers:
    points = Numbers(values, name)
    if len(points.shape) != 1 or not points.shape[0]:
        raise InputError(f"{name} must be a list of at least one number.")
    limits.at_most(points.shape[0], limits.ATOMS, "a law's atoms")
    return points


@public
def point_mass(location: Any = 1) -> Law:
    """The law δ with all its mass at one positive location: that of a multiple of the identity.

    >>> point_mass(2).atoms()
    [(2.0, 1.0)]
    """
    return Law(Explicit(positive(location, "location")))


@public
def mixture(locations: Any, masses: Any = None) -> Law:
    """Σ masses[i] δ(locations[i]), from two lists or a mapping of location to mass. Masses are equal by default.

    >>> mixture({0: "1/4", 2: "3/4"}).mean()
    1.5
    """
    if isinstance(locations, Mapping):
        locations, masses = list(locations), list(locations.values())
    points = _locations(locations, "locations")
    if (points.signs < 0).any():
        raise InputError("locations must be zero or positive: the law lives on [0, ∞).")
    count = points.shape[0]
    weights = [sp.Rational(1, count)] * count if masses is None else list(Numbers(masses, "masses").exact.flat)
    total = sp.Add(*weights)
    if (
        len(weights) != count
        or any(sign(weight) < 0 for weight in weights)
        or abs(float(total) - 1) > _rounding_of(masses)
    ):
        raise InputError("masses must have one value for each location, none negative, and add up to 1.")
    pairs = zip(points.exact, weights, strict=True)
    law = measure.Discrete(measure.gathered([(at, weight / total) for at, weight in pairs if sign(weight) > 0]))
    if law.positive_mass == 0:
        raise InputError("The law must have some mass away from 0.")
    return Law(Diagonal(law))


@public
def from_eigenvalues(eigenvalues: Any) -> Law:
    """The law that gives each eigenvalue of a positive semidefinite matrix the same mass.

    Rounding scatters a singular matrix's zero eigenvalues to both sides of 0. So if some are negative by no more
    than rounding, they count as 0, and so do the positive ones that are about as small.

    >>> from_eigenvalues([-2e-15, 1e-15, 1, 3]).atoms()
    [(0.0, 0.5), (1.0, 0.25), (3.0, 0.25)]
    """
    points = _locations(eigenvalues, "eigenvalues")
    if not (points.signs < 0).any():
        return mixture(points.exact)
    shares = climb(lambda ar: ar.floats(points.to(ar) / abs(points.to(ar)).max()))
    if (noise := -shares.min()) > (rounding := _rounding_of(eigenvalues)):
        lowest = shorten(float(points.exact[shares.argmin()]))
        raise InputError(f"eigenvalues must be zero or positive, and {lowest} is below 0 by more than rounding.")
    return mixture(np.where(shares <= 4 * max(noise, rounding / _ROUNDING), sp.S.Zero, points.exact))


@public
def bernoulli(p: Any, location: Any = 1) -> Law:
    """Mass p at ``location`` and the rest at 0: a gate, such as ReLU's slope. S(m) = (1 + m)/(location (p + m)).

    >>> bernoulli("1/4").atoms()
    [(0.0, 0.75), (1.0, 0.25)]
    """
    mass = positive(p, "p")
    if compare(mass, 1) > 0:
        raise InputError(f"p is a probability, so it must be at most 1; got {shorten(p)}.")
    return mixture([0, positive(location, "location")], [1 - mass, mass])


@public
def marchenko_pastur(ratio: Any = 1, variance: Any = 1) -> Law:
    """The law of W Wᵀ, for W of shape n × n/ratio with entries N(0, variance · ratio/n).

    S(m) = 1/(variance (1 + ratio m)), and the edges are variance (1 ± √ratio)².

    >>> [round(edge, 12) for edge in marchenko_pastur("1/4").support()]
    [0.25, 2.25]
    """
    return Law(gaussian_matrix(positive(variance, "variance"), 1 / positive(ratio, "ratio")))


@public
def fuss_catalan(order: Any) -> Law:
    """The law with S(m) = (1 + m)^(-order): for a whole order, that of a product of so many Gaussian matrices.

    >>> [fuss_catalan(2).moment(k) for k in (1, 2, 3)]
    [1.0, 3.0, 12.0]
    """
    return Law(Explicit(sp.S.One, ((sp.S.One, positive(order, "order")),)))


@public
def deep_orthogonal(variance: Any, kind: str = "smooth") -> Law:
    """The limit of ever deeper critical orthogonal networks whose spectra keep this variance v.

    "smooth" is the limit for erf and tanh, S = exp(-v m). "bernoulli" is hard tanh's, S = exp(-v m/(1 + m)).

    >>> [round(edge, 2) for edge in deep_orthogonal("1/4").singular_values().support()]
    [0.57, 1.56]
    """
    if kind not in ("smooth", "bernoulli"):
        raise InputError(f"kind must be 'smooth' (as for erf) or 'bernoulli' (as for hard tanh); got {shorten(kind)}.")
    spread = positive(variance, "variance")
    return Law(Explicit(sp.S.One, drift=spread) if kind == "smooth" else Explicit(sp.S.One, jumps=spread))


@public
def slope_law(activation: Any, q: Any = 1) -> Law:
    """The law of K = φ'(√q γ)² for a standard normal γ. At q = 0 it is the limit from above.

    >>> slope_law("leaky_relu(x, 1/2)").atoms()
    [(0.25, 0.5), (1.0, 0.5)]
    """
    return Law(Diagonal(measure.slope_law(read(activation).require_numeric(), positive(q, "q", zero_ok=True))))


@public
def from_density(density: Any, support: tuple[Any, Any], *, normalize: bool = False) -> Law:
    """The law with this density, a formula in x or λ, on ``support = (low, high)``; ``high`` may be infinite.

    The density must integrate to 1, unless ``normalize`` asks to divide it by its integral. Its mean must be finite.

    >>> round(from_density("2*x", (0, 1)).cdf(0.5), 12)
    0.25
    """
    expression = substitute(exact(density, "density", symbols=True), {lam: x})
    require_numbers("density", *(expression.free_symbols - {x}))
    ends = Numbers(support, "support", infinite=True)
    if ends.shape != (2,) or compare(ends.exact[0], 0) < 0 or compare(*ends.exact) >= 0:
        raise InputError(f"support must be (low, high) with 0 ≤ low < high; got {shorten(support)}.")
    law = Density(expression, *ends.exact)
    law.require_nonnegative()
    mass = PositiveComputed(TotalMass(law))
    if abs((total := mass.evalf(_UNIT_MASS_DIGITS + 5)) - 1) > 10.0**-_UNIT_MASS_DIGITS:
        if not normalize:
            raise InputError(f"The density integrates to {total:.20}, not 1. Correct it, or pass normalize=True.")
        law = Density(expression / mass, *ends.exact)
    return Law(Diagonal(law))
