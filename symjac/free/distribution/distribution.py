"""A law on [0, ∞), read as users read a distribution. Every method keeps the accuracy contract.

The law's `Spectrum` knows it in the variable log λ, and a `Scale` turns that into the variable X that was asked for.
A law of atoms alone needs no solver: its `Steps` answer instead.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from symjac import limits
from symjac.boundary import public
from symjac.errors import InputError, LostPrecision
from symjac.free.distribution.fractional import log_moments, power_moment
from symjac.free.distribution.pointwise import Ccdf, Cdf, LogPdf, Pdf, Pointwise, places
from symjac.free.distribution.quantiles import Quantiles
from symjac.free.distribution.scales import Scale
from symjac.free.distribution.steps import Column, Steps
from symjac.free.nodes.node import Tree
from symjac.free.spectrum import Spectrum
from symjac.free.support.edges import Edge
from symjac.inputs.exact import Numbers, whole
from symjac.numerics.arithmetic import Arithmetic, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.precision import check_digits, climb, deliver, deliver_each, require_accuracy
from symjac.symbolic.constants import compare, ordered

_LOG_REMEDY = "pass digits=, or use the law's log()"
_MOMENT_ERROR = 2**10  # of a fractional moment, in units of eps


@public
@dataclass(frozen=True)
class Distribution:
    """Atoms and a density.

    Points and levels may be numbers, text or arrays. Without ``digits`` results are float64, in the input's shape.
    With it they are mpmath numbers with that many significant digits.
    """

    product: Tree
    scale: Scale = field(default_factory=Scale)
    spectrum: Spectrum = field(default=None, compare=False, kw_only=True)  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.spectrum is None:  # otherwise it is shared with the law that this one is a function of
            object.__setattr__(self, "spectrum", Spectrum(self.product))

    @cached_property
    def _steps(self) -> Steps | None:
        product = climb(self.spectrum.product)
        return Steps(product, self.scale) if product.is_atomic else None

    def _at(self, kind: type[Pointwise], x: Any, digits: int | None, what: str, remedy: str = "pass digits=") -> Any:
        points, digits = Numbers(x, "x", infinite=True), check_digits(digits)
        job = kind(self.spectrum, self.scale, points, rounded=digits is None)
        if not (steps := self._steps):
            return deliver_each(job, points.shape, digits, what, remedy)
        if isinstance(job, Pdf):
            return deliver(lambda ar: np.full(points.shape, job.beyond(ar, 1)), digits, what, infinite=True)
        rows = steps.count_up_to(points, rounded=digits is None)
        column: Column = "below" if kind is Cdf else "above"
        return deliver(lambda ar: steps.column(ar, column)[rows], digits, what)

    def pdf(self, x: Any, *, digits: int | None = None) -> Any:
        """The density at x, without the atoms: Im m(1/λ + i0)/(πλ).

        It is 0 outside the support. At 0 and at an edge it is its limit, which may be infinite.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur().pdf([0, 2, 5]).round(6)
        array([     inf, 0.159155, 0.      ])
        """
        return self._at(Pdf, x, digits, "The pdf", "pass digits=, or use logpdf")

    def logpdf(self, x: Any, *, digits: int | None = None) -> Any:
        """The natural logarithm of the density at x. It serves where the density itself underflows.

        >>> import symjac as sj
        >>> round(sj.laws.from_density("exp(-x)", (0, "oo")).logpdf(1000), 6)
        -1000.0
        """
        return self._at(LogPdf, x, digits, "The logpdf")

    def cdf(self, x: Any, *, digits: int | None = None) -> Any:
        """P(X ≤ x), atoms included. It is accurate in the lower tail.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur(4).cdf([-1, 0, 9])
        array([0.  , 0.75, 1.  ])
        """
        return self._at(Cdf, x, digits, "The cdf")

    def ccdf(self, x: Any, *, digits: int | None = None) -> Any:
        """P(X > x) = 1 - cdf(x). It is accurate in the upper tail.

        >>> import symjac as sj
        >>> print(f"{sj.laws.marchenko_pastur().ccdf(3.999999):.4e}")
        5.3052e-11
        """
        return self._at(Ccdf, x, digits, "The ccdf")

    def icdf(self, p: Any, *, digits: int | None = None) -> Any:
        """The quantile at the level p: the least x with cdf(x) ≥ p. At 0 and 1 it is an end of the support.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur(4).icdf([0.5, 0.75, 1]).round(6)
        array([0., 0., 9.])
        """
        levels, digits = _probabilities(p), check_digits(digits)
        if steps := self._steps:
            rows = steps.reaching(levels, rounded=digits is None)
            return _deliver_places(lambda ar: steps.column(ar, "place")[rows], digits, "A quantile")
        job = Quantiles(self.spectrum, self.scale, levels, rounded=digits is None)
        return deliver_each(job, levels.shape, digits, "A quantile", _LOG_REMEDY)

    def median(self, *, digits: int | None = None) -> Any:
        """The least x with cdf(x) ≥ 1/2.

        >>> import symjac as sj
        >>> round(sj.laws.marchenko_pastur().median(), 6)
        0.652776
        """
        return self.icdf(0.5, digits=digits)

    def _places(self, ar: Arithmetic, edges: list[Edge]) -> Reals:
        logs, errors = ar.array([edge.log_position for edge in edges]), ar.array([edge.error for edge in edges])
        values = places(ar, self.spectrum, self.scale, logs, errors)
        require_accuracy(ar, errors, abs(logs) if self.scale.logarithmic else 1, "an edge is lost in rounding")
        ar.require_range(values[ar.isfinite(logs) & (logs != 0)], "an edge", margin=1)
        return values

    def support(self, *, digits: int | None = None) -> tuple[Any, Any]:
        """The lowest and the highest point of the law, atoms included.

        >>> import symjac as sj
        >>> [round(end, 9) for end in sj.laws.marchenko_pastur(4).support()]
        [0.0, 9.0]
        """

        def compute(ar: Arithmetic) -> Reals:
            if self._steps:
                return self._steps.column(ar, "place")[[0, -1]]
            support = self.spectrum.support(ar)
            low = support.extreme(-1) if support.zero_mass == 0 else Edge.open(ar, -1)
            return self._places(ar, [low, support.extreme(1)])

        low, high = _listed(_deliver_places(compute, digits, "An end of the support"))
        return low, high

    def intervals(self, *, digits: int | None = None) -> list[tuple[Any, Any]]:
        """The intervals on which the density lives, in ascending order.

        >>> import symjac as sj
        >>> [(round(low, 9), round(high, 9)) for low, high in sj.laws.marchenko_pastur(4).intervals()]
        [(1.0, 9.0)]
        """

        def compute(ar: Arithmetic) -> Reals:
            pairs = [] if self._steps else self.spectrum.support(ar).intervals(strict=True)
            return self._places(ar, [edge for pair in pairs for edge in pair]).reshape(-1, 2)

        return [(low, high) for low, high in _listed(_deliver_places(compute, digits, "An edge"))]

    def atoms(self, *, digits: int | None = None) -> list[tuple[Any, Any]]:
        """Each atom's location and mass, in ascending order of location.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur(4).atoms()
        [(0.0, 0.75)]
        """

        def compute(ar: Arithmetic) -> Reals:
            if self._steps:
                return np.stack([self._steps.column(ar, "place"), self._steps.column(ar, "mass")], axis=1)
            atoms = ordered(self.spectrum.product(ar).positive_atoms(), key=lambda atom: atom[0])
            places = self.scale.from_exact(ar, [at for at, _ in atoms])
            pairs = [(place, ar.number(mass)) for place, (_, mass) in zip(places, atoms, strict=True)]
            if (zero_mass := self.spectrum.support(ar).zero_mass) != 0:
                pairs.insert(0, (ar.number(self.scale.origin), zero_mass))
            return ar.array(pairs).reshape(-1, 2)

        return [(at, mass) for at, mass in _listed(_deliver_places(compute, digits, "An atom"))]

    def _is_unbounded_below(self, ar: Arithmetic) -> bool:
        """Whether X is -∞ with positive probability."""
        if not self.scale.logarithmic:
            return False
        return bool(self._steps.eigenvalues[0] == 0 if self._steps else self.spectrum.support(ar).zero_mass != 0)

    def _moments(self, ar: Arithmetic, orders: range) -> list[Real]:
        """E X^k for each k ≥ 1. Whole powers of λ come from the S-transform's series, and the rest from integrals."""
        if self._is_unbounded_below(ar):
            return [ar.number((-1) ** k * math.inf) for k in orders]
        if self._steps and self.scale != Scale():
            return [self._steps.moment(ar, k) for k in orders]
        if self.scale.logarithmic:
            found = log_moments(ar, self.spectrum, orders[-1])
            return [found[k - 1] * ar.number(self.scale.power**k) for k in orders]
        return [
            self.spectrum.moments(ar, int(power), first=int(power))[0]
            if power.denominator == 1
            else power_moment(ar, self.spectrum, power)
            for power in (self.scale.power * k for k in orders)
        ]

    def moment(self, order: int, *, digits: int | None = None) -> Any:
        """E X^order for a whole order, atoms included.

        >>> import symjac as sj
        >>> [sj.laws.marchenko_pastur().moment(k) for k in range(5)]
        [1.0, 1.0, 2.0, 5.0, 14.0]
        """
        k = whole(order, "order", least=0, most=limits.ORDER)
        return deliver(lambda ar: self._moments(ar, range(k, k + 1))[0] if k else 1.0, digits, f"Moment {k}")

    def mean(self, *, digits: int | None = None) -> Any:
        """E X.

        >>> import symjac as sj
        >>> sj.Network("relu", depth=3).spectrum().mean()
        0.125
        """
        return self.moment(1, digits=digits)

    def _variance(self, ar: Arithmetic) -> Real:
        if self._is_unbounded_below(ar):
            return ar.number(math.inf)
        if self.scale == Scale():
            return self.spectrum.variance(ar)
        if self._steps:
            return self._steps.variance(ar)
        mean, second = self._moments(ar, range(1, 3))
        variance, error = ar.settle(second - mean * mean), _MOMENT_ERROR * ar.eps * second
        require_accuracy(ar, error, variance, "the variance cancels")
        if not error < variance:
            raise LostPrecision("the variance cancels")
        return variance

    def variance(self, *, digits: int | None = None) -> Any:
        """E X² - (E X)², with its full relative accuracy however narrow the law.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur(1e-30).variance()
        1e-30
        """
        return deliver(self._variance, digits, "The variance")

    def _complex_points(self, values: Any, name: str, call: str) -> Numbers:
        if self.scale != Scale():
            raise InputError(
                f"{call} is defined for the law of the eigenvalues: call it before singular_values() or log()."
            )
        return Numbers(values, name, complex_ok=True)

    def mgf(self, z: Any, *, digits: int | None = None) -> Any:
        """The moment generating function m(z) = Σ_(k≥1) m_k z^k = E zλ/(1 - zλ), at real or complex z.

        Where 1/z is on the support, it is the limit from Im z > 0.

        >>> import symjac as sj
        >>> round(sj.laws.marchenko_pastur().mgf(-2), 9)
        -0.5
        """
        points = self._complex_points(z, "z", "mgf")
        job = self.spectrum.transform(points, "mgf")
        return _real_if_possible(deliver_each(job, points.shape, check_digits(digits), "m(z)"))

    def stieltjes(self, zeta: Any, *, digits: int | None = None) -> Any:
        """The Stieltjes transform f(ζ) = E 1/(λ - ζ). On the support, it is the limit from Im ζ > 0.

        >>> import symjac as sj
        >>> print(f"{sj.laws.marchenko_pastur().stieltjes(2):.6f}")
        -0.500000+0.500000j
        """
        points = self._complex_points(zeta, "zeta", "stieltjes")
        job = self.spectrum.transform(points, "stieltjes")
        return _real_if_possible(deliver_each(job, points.shape, check_digits(digits), "f(ζ)"))

    def s_transform(self, m: Any, *, digits: int | None = None) -> Any:
        """S(m) = (1 + m) z(m)/m, where z(m) is the inverse of `mgf` on the branch through 0.

        >>> import symjac as sj
        >>> round(sj.laws.marchenko_pastur().s_transform(1), 9)
        0.5
        """
        points = self._complex_points(m, "m", "s_transform")
        return _real_if_possible(deliver(lambda ar: self.spectrum.s_transform(ar, points.to(ar)), digits, "S(m)"))

    def singular_values(self) -> Self:
        """The law of s = √λ.

        >>> import symjac as sj
        >>> [round(end, 9) for end in sj.laws.marchenko_pastur().singular_values().support()]
        [0.0, 2.0]
        """
        if self.scale != Scale():
            raise InputError("singular_values() applies to the law of the eigenvalues, once, and before log().")
        return replace(self, scale=Scale(self.scale.power / 2))

    def log(self) -> Self:
        """The law of ln X. An atom at 0 goes to -inf.

        >>> import symjac as sj
        >>> round(sj.laws.marchenko_pastur().log().mean(), 9)
        -1.0
        """
        if self.scale.logarithmic:
            raise InputError("This is already the law of a logarithm.")
        return replace(self, scale=Scale(self.scale.power, logarithmic=True))


def _probabilities(p: Any) -> Numbers:
    levels = Numbers(p, "p")
    rough = climb(lambda ar: ar.floats(levels.to(ar)))
    above_one = np.any(rough > 1) or (np.any(rough == 1) and any(compare(at, 1) > 0 for at in levels.exact[rough == 1]))
    if above_one or np.any(levels.signs < 0):
        raise InputError("p is a probability, so it must lie between 0 and 1.")
    return levels


def _deliver_places(compute: Callable[[Arithmetic], Reals], digits: int | None, what: str) -> Any:
    """Values of X, which may be infinite, or too large or small for float64."""
    return deliver(compute, digits, what, infinite=True, remedy=_LOG_REMEDY)


def _listed(values: Any) -> list[Any]:
    return values.tolist() if isinstance(values, np.ndarray) else values


def _real_if_possible(values: Any) -> Any:
    """On the real line and off the support the transforms are real, and are returned as such."""
    array = np.asarray(values)
    if np.any(array.imag if array.dtype != object else [value.imag != 0 for value in array.flat]):
        return values
    if array.dtype != object:
        return values.real
    return np.asarray(np.frompyfunc(lambda value: value.real, 1, 1)(array)).tolist()
