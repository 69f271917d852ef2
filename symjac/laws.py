"""Standard laws on [0, ∞), as values to plot, query and multiply with `diamond` and `free_product`."""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from symjac import limits
from symjac.api.spectra import Law
from symjac.errors import InputError
from symjac.formulas.formula import read
from symjac.free.nodes.ensembles import gaussian_matrix
from symjac.free.nodes.factors import Diagonal, Explicit, Factor, FixedProduct
from symjac.free.transform import measure as base
from symjac.free.transform.densities import Density, TotalMass
from symjac.inputs.exact import Numbers, exact, require_numbers
from symjac.inputs.exact import variance as positive
from symjac.symbolic.computed import PositiveComputed
from symjac.symbols import lam, x

__all__ = [
    "bernoulli", "deep_orthogonal", "from_density", "from_eigenvalues", "fuss_catalan",
    "marchenko_pastur", "mixture", "point_mass", "slope_law",
]  # fmt: skip


def _law(factor: Factor) -> Law:
    return Law(FixedProduct(((factor, sp.S.One),)))


def point_mass(location: Any = 1) -> Law:
    """δ at a positive location."""
    return _law(Explicit(positive(location, "location")))


def mixture(locations: Any, masses: Any = None) -> Law:
    """Finitely many atoms, from two lists or a mapping of location to mass. Masses are equal by default.

    >>> mixture({0: "1/4", 2: "3/4"}).mean()
    1.5
    """
    if isinstance(locations, Mapping):
        locations, masses = list(locations), list(locations.values())
    points = Numbers(locations, "locations")
    if len(points.shape) != 1 or not points.shape[0]:
        raise InputError("locations must be a list of at least one number.")
    limits.at_most(points.shape[0], limits.WIDTH, "a law's atoms")
    if (points.signs < 0).any():
        raise InputError(
            "locations must be zero or positive: the law lives on [0, ∞). Clip negative rounding noise to 0."
        )
    weights = (
        [sp.Rational(1, points.shape[0])] * points.shape[0]
        if masses is None
        else list(Numbers(masses, "masses").exact.flat)
    )
    total = sp.Add(*weights)
    if len(weights) != points.shape[0] or any(weight < 0 for weight in weights) or abs(total - 1) > 1e-12:
        raise InputError("masses must have one value for each location, none negative, and add up to 1.")
    atoms = base.gathered([(at, weight / total) for at, weight in zip(points.exact, weights, strict=True)])
    if all(at == 0 for at, _ in atoms):
        raise InputError("The law must have some mass away from 0.")
    return _law(Diagonal(base.Discrete(atoms)))


def from_eigenvalues(eigenvalues: Any) -> Law:
    """The law that gives each listed eigenvalue the same mass."""
    return mixture(eigenvalues)


def bernoulli(p: Any, location: Any = 1) -> Law:
    """Mass p at ``location`` and the rest at 0: a gate, such as ReLU's slope."""
    mass = positive(p, "p")
    if mass > 1:
        raise InputError(f"p is a probability, so it must be at most 1; got {p!r}.")
    return mixture([0, positive(location, "location")], [1 - mass, mass])


def marchenko_pastur(ratio: Any = 1, variance: Any = 1) -> Law:
    """The law of W Wᵀ, for W of shape n × n/ratio with entries N(0, variance · ratio/n).

    >>> [round(edge, 12) for edge in marchenko_pastur("1/4").support()]
    [0.25, 2.25]
    """
    return _law(gaussian_matrix(positive(variance, "variance"), 1 / positive(ratio, "ratio")))


def fuss_catalan(order: Any) -> Law:
    """The law with S = (1 + m)^(-order): for a whole order, that of a product of so many Gaussian matrices."""
    return _law(Explicit(sp.S.One, ((sp.S.One, positive(order, "order")),)))


def deep_orthogonal(variance: Any, kind: str = "smooth") -> Law:
    """The limit of ever deeper critical orthogonal networks whose spectra keep this variance v.

    "smooth" is the limit for erf and tanh, S = exp(-v m). "bernoulli" is hard tanh's, S = exp(-v m/(1 + m)).
    """
    if kind not in ("smooth", "bernoulli"):
        raise InputError(f"kind must be 'smooth' (as for erf) or 'bernoulli' (as for hard tanh); got {kind!r}.")
    spread = positive(variance, "variance")
    return _law(Explicit(sp.S.One, drift=spread) if kind == "smooth" else Explicit(sp.S.One, jumps=spread))


def slope_law(activation: Any, q: Any = 1) -> Law:
    """The law of K = φ'(√q γ)²."""
    return _law(Diagonal(base.slope_law(read(activation).require_numeric(), positive(q, "q", zero_ok=True))))


def from_density(density: Any, support: tuple[Any, Any], *, normalize: bool = False) -> Law:
    """The law with this density, a formula in x or λ, on ``support = (low, high)``; ``high`` may be infinite.

    >>> round(from_density("2*x", (0, 1)).cdf(0.5), 12)
    0.25
    """
    expression = exact(density, "density", symbols=True).xreplace({lam: x})
    require_numbers("density", *(expression.free_symbols - {x}))
    ends = Numbers(support, "support", infinite=True)
    if ends.shape != (2,) or not 0 <= ends.exact[0] < ends.exact[1]:
        raise InputError(f"support must be (low, high) with 0 ≤ low < high; got {support!r}.")
    law = Density(expression, *ends.exact)
    law.require_nonnegative()
    mass = PositiveComputed(TotalMass(law))
    if abs(mass.evalf(40) - 1) > 1e-35:
        if not normalize:
            raise InputError(f"The density integrates to {mass.evalf(20)}, not 1. Correct it, or pass normalize=True.")
        law = Density(expression / mass, *ends.exact)
    return _law(Diagonal(law))
