"""A law on [0, ∞), read as users read a distribution. Every method keeps the accuracy contract."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from symjac import limits
from symjac.errors import InputError, LostPrecision
from symjac.free.distribution import summaries
from symjac.free.distribution.pointwise import Pointwise
from symjac.free.distribution.quantiles import Quantiles
from symjac.free.distribution.quantities import Ccdf, Cdf, LogPdf, Pdf
from symjac.free.distribution.scales import Scale
from symjac.free.nodes.factors import Product
from symjac.free.solve import inverses, transforms
from symjac.free.support.edges import Edge, intervals
from symjac.free.support.landscape import landscape
from symjac.inputs.exact import Numbers, whole
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.precision import check_digits, deliver, deliver_each, fits_float, require_accuracy

_LOG_REMEDY = "pass digits=, or use the law's log()"


@dataclass(frozen=True)
class Distribution:
    """Atoms and a density. Without ``digits`` results are float64; with it, mpmath numbers."""

    product: Product
    scale: Scale = field(default_factory=Scale)

    def _at(self, kind: type[Pointwise], x: Any, digits: int | None, what: str, remedy: str = "pass digits=") -> Any:
        points, digits = Numbers(x, "x", infinite=True), check_digits(digits)
        job = kind(self.product, self.scale, points, rounded=digits is None)
        return deliver_each(job, points.shape, digits, what, remedy)

    def pdf(self, x: Any, *, digits: int | None = None) -> Any:
        """The density, without the atoms: 0 outside the support, and its limit, perhaps infinite, at an edge."""
        return self._at(Pdf, x, digits, "The pdf", "pass digits=, or use logpdf")

    def logpdf(self, x: Any, *, digits: int | None = None) -> Any:
        """The logarithm of the density."""
        return self._at(LogPdf, x, digits, "The logpdf")

    def cdf(self, x: Any, *, digits: int | None = None) -> Any:
        """P(X ≤ x), atoms included."""
        return self._at(Cdf, x, digits, "The cdf")

    def ccdf(self, x: Any, *, digits: int | None = None) -> Any:
        """P(X > x), accurate in the upper tail."""
        return self._at(Ccdf, x, digits, "The ccdf")

    def icdf(self, p: Any, *, digits: int | None = None) -> Any:
        """The quantile: the least x with cdf(x) ≥ p. At 0 and 1 it is an end of the support."""
        levels = Numbers(p, "p")
        job = Quantiles(self.product, self.scale, levels)
        return deliver_each(job, levels.shape, check_digits(digits), "A quantile", _LOG_REMEDY)

    def median(self, *, digits: int | None = None) -> Any:
        return self.icdf(0.5, digits=digits)

    def _positions(self, ar: Arithmetic, edges: list[Edge]) -> Values:
        logs, errors = (ar.array([getattr(edge, name) for edge in edges]) for name in ("log_position", "error"))
        values = self.scale.from_log(ar, logs)
        require_accuracy(ar, errors, abs(logs) if self.scale.logarithmic else 1, "an edge is lost in rounding")
        if ar.is_float and not np.all(fits_float(values) | np.isinf(logs) | (logs == 0)):
            raise LostPrecision("an edge is outside the range of float64")
        # At the level of rounding, log λ = 0 is λ = 1 exactly, as for many an atom.
        return np.where((abs(logs) <= errors) & self.scale.logarithmic & (not ar.is_float), 0 * errors, values)

    def support(self, *, digits: int | None = None) -> tuple[Any, Any]:
        """The lowest and highest points, atoms included."""

        def compute(ar: Arithmetic) -> Values:
            land = landscape(ar, self.product)
            low = land.extreme(-1) if land.zero_mass == 0 else Edge.open(ar, -1)
            return self._positions(ar, [low, land.extreme(1)])

        low, high = _listed(deliver(compute, digits, "An end of the support", infinite=True, remedy=_LOG_REMEDY))
        return low, high

    def intervals(self, *, digits: int | None = None) -> list[tuple[Any, Any]]:
        """The intervals on which the density lives, ascending."""

        def compute(ar: Arithmetic) -> Values:
            pairs = [] if landscape(ar, self.product).is_atomic else intervals(ar, self.product, strict=True)
            return self._positions(ar, [edge for pair in pairs for edge in pair]).reshape(-1, 2)

        return [
            (low, high) for low, high in _listed(deliver(compute, digits, "An edge", infinite=True, remedy=_LOG_REMEDY))
        ]

    def atoms(self, *, digits: int | None = None) -> list[tuple[Any, Any]]:
        """Each atom's location and mass, ascending."""

        def compute(ar: Arithmetic) -> Values:
            land = landscape(ar, self.product)
            locations = np.sort(ar.array([at for at, _ in land.exact_atoms]))
            if self.scale != Scale():
                locations = self.scale.from_log(ar, land.atom_logs)
            at_zero = [(ar.number(self.scale.origin), land.zero_mass)] if land.zero_mass != 0 else []
            return ar.array([*at_zero, *zip(locations, land.atom_masses, strict=True)]).reshape(-1, 2)

        return [
            (at, mass) for at, mass in _listed(deliver(compute, digits, "An atom", infinite=True, remedy=_LOG_REMEDY))
        ]

    def moment(self, order: int, *, digits: int | None = None) -> Any:
        """E X^order, atoms included."""
        order = whole(order, "order", least=0, most=limits.ORDER)

        def compute(ar: Arithmetic) -> Values:
            return summaries.scaled_moments(ar, self.product, self.scale, range(order, order + 1))[0] if order else 1.0

        return deliver(compute, digits, f"Moment {order}")

    def mean(self, *, digits: int | None = None) -> Any:
        return self.moment(1, digits=digits)

    def variance(self, *, digits: int | None = None) -> Any:
        return deliver(lambda ar: summaries.variance(ar, self.product, self.scale), digits, "The variance")

    def _complex_points(self, values: Any, name: str, call: str) -> Numbers:
        if self.scale != Scale():
            raise InputError(
                f"{call} is defined for the law of the eigenvalues: call it before singular_values() or log()."
            )
        return Numbers(values, name, complex_ok=True)

    def mgf(self, z: Any, *, digits: int | None = None) -> Any:
        """m(z) = Σ_(k≥1) m_k z^k, continued. Where 1/z is on the support, it is the limit from Im z > 0."""
        points = self._complex_points(z, "z", "mgf")
        job = transforms.Transform(self.product, points, "mgf")
        return _real_if_possible(deliver_each(job, points.shape, check_digits(digits), "m(z)"))

    def stieltjes(self, zeta: Any, *, digits: int | None = None) -> Any:
        """f(ζ) = ∫ ν(dλ)/(λ - ζ). On the support, it is the limit from Im ζ > 0."""
        points = self._complex_points(zeta, "zeta", "stieltjes")
        job = transforms.Transform(self.product, points, "stieltjes")
        return _real_if_possible(deliver_each(job, points.shape, check_digits(digits), "f(ζ)"))

    def s_transform(self, m: Any, *, digits: int | None = None) -> Any:
        """S(m) = (1 + m) z(m)/m, where z(m) is the inverse of m(z) through 0."""
        points = self._complex_points(m, "m", "s_transform")
        values = deliver(lambda ar: inverses.s_transform(ar, self.product, points.to(ar)), digits, "S(m)")
        return _real_if_possible(values)

    def singular_values(self) -> Self:
        """The law of √λ."""
        if self.scale != Scale():
            raise InputError("singular_values() applies to the law of the eigenvalues, once, and before log().")
        return replace(self, scale=Scale(self.scale.power / 2))

    def log(self) -> Self:
        """The law of the natural logarithm. An atom at 0 goes to -inf."""
        if self.scale.logarithmic:
            raise InputError("This is already the law of a logarithm.")
        return replace(self, scale=Scale(self.scale.power, logarithmic=True))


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
