"""Standard laws, as values to plot and query, and to combine with `free_product`, `free_sum` and `diamond`.

A parameter may be a symbol, as in ``marchenko_pastur("c")``. The law then serves ``derive()`` alone.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from symjac import limits
from symjac.api.samples import format_eps
from symjac.api.spectra import Law
from symjac.boundary import public
from symjac.errors import InputError
from symjac.formulas.formula import read
from symjac.free.distribution.distribution import formula_in_x
from symjac.free.distribution.scales import LawScale
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.explicit import Explicit, gaussian_matrix
from symjac.free.nodes.node import Tree
from symjac.free.sums import calculus
from symjac.free.transform import measure
from symjac.free.transform.densities import Density, TotalMass
from symjac.inputs.exact import Numbers, exact
from symjac.inputs.exact import variance as checked_variance
from symjac.inputs.guards import exponential
from symjac.messages import shorten
from symjac.numerics.precision import climb
from symjac.symbolic.computed import PositiveComputed
from symjac.symbolic.constants import compare, ordered, sign

__all__ = [
    "bernoulli", "deep_orthogonal", "deep_residual", "from_density", "from_eigenvalues", "fuss_catalan",
    "marchenko_pastur", "mixture", "point_mass", "semicircle", "slope_law",
]  # fmt: skip

_ROUNDING = 2**12  # units in the last place that a user's sum of masses, or computed eigenvalue, may be off by
_MOST_ROUNDING = 1e-5  # in float32, where so many units would swallow true eigenvalues
_UNIT_MASS_DIGITS = 35  # a density whose integral is 1 to so many digits is taken as it is


def _rounding_of(values: Any) -> float:
    return min(_ROUNDING * format_eps(values), _MOST_ROUNDING)


def _positive(value: Any, name: str) -> sp.Expr:
    return checked_variance(value, name, symbols=True)


def _law(tree: Tree, call: str, *arguments: Any, shift: sp.Expr = sp.S.Zero) -> Law:
    """A law that is named after the call that made it."""
    if isinstance(tree, Diagonal) and tree.law.is_discrete and len(tree.law.atoms) == 1:  # in a sum, it is a shift
        tree = Explicit(tree.law.atoms[0][0])
    symbols = frozenset().union(*(argument.free_symbols for argument in arguments if isinstance(argument, sp.Expr)))
    shown = (shorten(argument).strip("'") if isinstance(argument, sp.Expr) else argument for argument in arguments)
    return Law(tree, LawScale(shift=shift), symbols=symbols, name=f"{call}({', '.join(shown)})")


def _locations(values: Any, name: str) -> Numbers:
    points = Numbers(values, name)
    if len(points.shape) != 1 or not points.shape[0]:
        raise InputError(f"{name} must be a list of at least one number.")
    limits.at_most(points.shape[0], limits.ATOMS, "a law's atoms")
    return points


@public
def point_mass(location: Any = 1) -> Law:
    """The law δ with all its mass at one location: that of a multiple of the identity.

    >>> point_mass(2).atoms()
    [(2.0, 1.0)]
    """
    at = exact(location, "location", symbols=True)
    if at.is_number and sign(at) <= 0:
        return replace(-point_mass(-at) if sign(at) else point_mass() - 1, name=f"point_mass({shorten(at)})")
    at = _positive(location, "location")
    return _law(Explicit(at), "point_mass", at)


@public
def mixture(locations: Any, masses: Any = None) -> Law:
    """Σ masses[i] δ(locations[i]), from two lists or a mapping of location to mass. Masses are equal by default.

    >>> mixture({0: "1/4", 2: "3/4"}).mean()
    1.5
    """
    if isinstance(locations, Mapping):
        if masses is not None:
            raise InputError("Give the masses in the mapping or as a list, and not both.")
        locations, masses = list(locations), list(locations.values())
    points = _locations(locations, "locations")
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
    atoms = measure.gathered([(at, weight / total) for at, weight in pairs if sign(weight) > 0])
    shown = "{" + ", ".join(f"{at}: {mass}" for at, mass in atoms[:4]) + "}"
    name = shown if len(atoms) <= 4 and len(shown) < 60 else f"{len(atoms):,} atoms"
    if (points.signs < 0).any() and sign(lowest := ordered([at for at, _ in atoms])[0]) < 0:
        if len(atoms) == 1:
            return point_mass(lowest)
        moved = measure.gathered([(at - lowest, mass) for at, mass in atoms])
        return _law(Diagonal(measure.Discrete(moved)), "mixture", name, shift=lowest)
    if (law := measure.Discrete(atoms)).positive_mass == 0:
        raise InputError("The law must have some mass away from 0.")
    return _law(Diagonal(law), "mixture", name)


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
    if (noise := -shares.min()) > _rounding_of(eigenvalues):
        lowest = shorten(float(points.exact[shares.argmin()]))
        raise InputError(
            f"eigenvalues must be zero or positive, and {lowest} is below 0 by more than rounding. "
            "laws.mixture takes values of either sign."
        )
    return mixture(np.where(shares <= 4 * max(noise, format_eps(eigenvalues)), sp.S.Zero, points.exact))


@public
def bernoulli(p: Any, location: Any = 1) -> Law:
    """Mass p at ``location`` and the rest at 0: a gate, such as ReLU's slope. S(m) = (1 + m)/(location (p + m)).

    >>> bernoulli("1/4").atoms()
    [(0.0, 0.75), (1.0, 0.25)]
    """
    mass, at = _positive(p, "p"), _positive(location, "location")
    if mass.is_number and compare(mass, 1) > 0:
        raise InputError(f"p is a probability, so it must be at most 1; got {shorten(p)}.")
    rest = sp.S.Zero if mass.is_number and compare(mass, 1) == 0 else 1 - mass
    law = measure.Discrete(measure.gathered([(sp.S.Zero, rest), (at, 1 - rest)]))
    return _law(Diagonal(law), "bernoulli", *((mass,) if at == 1 else (mass, at)))


@public
def marchenko_pastur(ratio: Any = 1, variance: Any = 1) -> Law:
    """The law of W Wᵀ, for W of shape n × n/ratio with entries N(0, variance · ratio/n).

    S(m) = 1/(variance (1 + ratio m)), and the edges are variance (1 ± √ratio)².

    >>> [round(edge, 12) for edge in marchenko_pastur("1/4").support()]
    [0.25, 2.25]
    """
    c, mean = _positive(ratio, "ratio"), _positive(variance, "variance")
    return _law(gaussian_matrix(mean, 1 / c), "marchenko_pastur", *((c,) if mean == 1 else (c, mean)))


@public
def semicircle(variance: Any = 1, centre: Any = 0) -> Law:
    """Wigner's law, with the density √(4v - (x - centre)²)/(2πv) for the variance v. R(y) = centre + v y.

    >>> [round(edge, 12) for edge in semicircle().support()]
    [-2.0, 2.0]
    """
    spread, middle = _positive(variance, "variance"), exact(centre, "centre", symbols=True)
    tree, offset = calculus.semicircle(spread)
    return _law(tree, "semicircle", *((spread,) if middle == 0 else (spread, middle)), shift=offset + middle)


@public
def fuss_catalan(order: Any) -> Law:
    """The law with S(m) = (1 + m)^(-order): for a whole order, that of a product of so many Gaussian matrices.

    >>> [fuss_catalan(2).moment(k) for k in (1, 2, 3)]
    [1.0, 3.0, 12.0]
    """
    count = _positive(order, "order")
    return _law(Explicit(sp.S.One, ((sp.S.One, count),)), "fuss_catalan", count)


@public
def deep_orthogonal(variance: Any, kind: str = "smooth") -> Law:
    """The limit of ever deeper critical orthogonal networks whose spectra keep this variance v.

    The ``kind`` "smooth" is the limit for erf and tanh, S = exp(-v m). "bernoulli" is hard tanh's,
    S = exp(-v m/(1 + m)).

    >>> [round(edge, 2) for edge in deep_orthogonal("1/4").singular_values().support()]
    [0.57, 1.56]
    """
    if not isinstance(kind, str) or kind not in ("smooth", "bernoulli"):
        raise InputError(f"kind must be 'smooth' (as for erf) or 'bernoulli' (as for hard tanh); got {shorten(kind)}.")
    spread = _positive(variance, "variance")
    tree = Explicit(sp.S.One, drift=spread) if kind == "smooth" else Explicit(sp.S.One, jumps=spread)
    return _law(tree, "deep_orthogonal", spread, repr(kind))


@public
def deep_residual(c: Any) -> Law:
    """The limit of ever more, ever smaller residual blocks, whatever their activation: S = exp(-c (1 + 2m)).

    c is the sum over the blocks of scale² times the branch's mean eigenvalue. The edges are (1 + c ± r) exp(±r), with
    r = √(c (2 + c)).

    >>> [round(edge, 6) for edge in deep_residual("1/4").support()]
    [0.236183, 4.234]
    """
    total = _positive(c, "c")
    return _law(Explicit(exponential(sp.exp, total), drift=2 * total), "deep_residual", total)


@public
def slope_law(activation: Any, q: Any = 1) -> Law:
    """The law of K = φ'(√q γ)² for the ``activation`` φ and a standard normal γ. At q = 0 it is the limit from above.

    >>> slope_law("leaky_relu(x, 1/2)").atoms()
    [(0.25, 0.5), (1.0, 0.5)]
    """
    formula, variance = read(activation).require_numeric(), checked_variance(q, "q", zero_ok=True)
    return _law(Diagonal(measure.slope_law(formula, variance)), "slope_law", shorten(formula.label), variance)


@public
def from_density(density: Any, support: tuple[Any, Any], *, normalize: bool = False) -> Law:
    """The law with this density, a formula in x or λ, on ``support = (low, high)``; ``high`` may be infinite.

    The density must integrate to 1, unless ``normalize`` asks to divide it by its integral. Its mean must be finite.

    >>> round(from_density("2*x", (0, 1)).cdf(0.5), 12)
    0.25
    """
    expression = formula_in_x(density, "density")
    ends = Numbers(support, "support", infinite=True)
    if ends.shape != (2,) or ends.exact[0] == -sp.oo or compare(*ends.exact) >= 0:
        raise InputError(f"support must be (low, high) with a finite low < high; got {shorten(support)}.")
    law = Density(expression, *ends.exact)
    law.require_nonnegative()
    if (shift := law.lower if sign(law.lower) < 0 else sp.S.Zero) != 0:
        law = law.affine(sp.S.One, -shift)
    mass = PositiveComputed(TotalMass(law))
    if abs((total := mass.evalf(_UNIT_MASS_DIGITS + 5)) - 1) > 10.0**-_UNIT_MASS_DIGITS and not normalize:
        raise InputError(f"The density integrates to {total:.20}, not 1. Correct it, or pass normalize=True.")
    if normalize:
        from symjac.derivations.exact.transforms import law_moment

        closed = law_moment(law, 0)
        law = Density(law.expression / (closed if closed.is_Rational else mass), law.lower, law.upper)
    support_text = f"({ends.exact[0]}, {ends.exact[1]})"
    return _law(Diagonal(law), "from_density", shorten(str(expression)), support_text, shift=shift)
