"""A law, read as users read a distribution. Every method keeps the accuracy contract.

The law's `Spectrum` knows it in the variable log λ, and a `LawScale` turns that into the variable X that was asked for.
A law of atoms alone needs no solver: its `AtomTable` answers instead.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import mpmath
import numpy as np
import sympy as sp

from symjac import limits
from symjac.boundary import public
from symjac.errors import InputError
from symjac.formulas.pieces import Piece
from symjac.formulas.singularities import real_singularities
from symjac.formulas.splitting import Splitter
from symjac.formulas.zeros import algebraic_zeros, factors
from symjac.free.distribution.atom_table import AtomTable, Column
from symjac.free.distribution.moments import Moments
from symjac.free.distribution.pointwise import LogPdf, LowerTail, Pdf, Pointwise, UpperTail
from symjac.free.distribution.quantiles import Quantiles
from symjac.free.distribution.scaled_transform import ScaledTransform
from symjac.free.distribution.scales import LawScale
from symjac.free.distribution.ties import places, tie_bits
from symjac.free.nodes.node import Tree
from symjac.free.spectrum import Spectrum
from symjac.free.support.edges import Edge
from symjac.free.transform.measure import Divergent
from symjac.inputs.exact import Numbers, exact, require_numbers
from symjac.inputs.guards import is_condition, is_small_polynomial, piecewise, substitute
from symjac.inputs.syntax import parse
from symjac.messages import shorten
from symjac.numerics.arithmetic import Arithmetic, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.precision import check_digits, climb, deliver, deliver_each, require_accuracy
from symjac.symbolic.constants import compare
from symjac.symbols import lam
from symjac.symbols import x as variable

_LOG_REMEDY = "pass digits=, or use the law's log()"
_END_DIGITS = 12  # beyond those asked for: a formula must be defined up to the ends of the support, so rounded


@public
@dataclass(frozen=True)
class Distribution:
    """Atoms and a density.

    Points and levels may be numbers, text or arrays. Without ``digits`` results are float64, in the input's shape.
    With it they are mpmath numbers with that many significant digits.

    >>> import symjac as sj
    >>> sj.laws.bernoulli("1/4").cdf([0, 1])
    array([0.75, 1.  ])
    """

    product: Tree
    scale: LawScale = field(default_factory=LawScale)
    spectrum: Spectrum = field(default=None, compare=False, kw_only=True)  # type: ignore[assignment]
    symbols: frozenset[sp.Symbol] = field(
        default=frozenset(), compare=False, kw_only=True
    )  # its parameters without values

    def __post_init__(self) -> None:
        if self.spectrum is None:  # otherwise it is shared with the law that this one is a function of
            object.__setattr__(self, "spectrum", Spectrum(self.product))

    @cached_property
    def _table(self) -> AtomTable | None:
        """Every numerical call asks for this first."""
        require_numbers("The law", *self.symbols)
        product = climb(self.spectrum.product)
        return AtomTable(product, self.scale) if product.is_atomic else None

    @cached_property
    def _moments(self) -> Moments:
        return Moments(self.spectrum, self.scale, self._table)

    def _at(self, kind: type[Pointwise], x: Any, digits: int | None, what: str, remedy: str = "pass digits=") -> Any:
        table, points, digits = self._table, Numbers(x, "x", infinite=True), check_digits(digits)
        column: Column = "below" if kind is LowerTail else "above"
        if self.scale.falls and issubclass(kind, UpperTail):
            kind = UpperTail if kind is LowerTail else LowerTail
        job = kind(self.spectrum, self.scale, points, rounded=digits is None)
        if not table:
            return deliver_each(job, points.shape, digits, what, remedy)
        if isinstance(job, Pdf):
            return deliver(lambda ar: np.full(points.shape, job.beyond(ar, 1)), digits, what, infinite=True)
        rows = table.count_up_to(points, rounded=digits is None)
        return deliver(lambda ar: table.column(ar, column)[rows], digits, what)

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
        return self._at(LowerTail, x, digits, "The cdf")

    def ccdf(self, x: Any, *, digits: int | None = None) -> Any:
        """P(X > x) = 1 - cdf(x). It is accurate in the upper tail.

        >>> import symjac as sj
        >>> print(f"{sj.laws.marchenko_pastur().ccdf(3.999999):.4e}")
        5.3052e-11
        """
        return self._at(UpperTail, x, digits, "The ccdf")

    def icdf(self, p: Any, *, digits: int | None = None) -> Any:
        """The quantile at the level p: the least x with cdf(x) ≥ p. At 0 and 1 it is an end of the support.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur(4).icdf([0.5, 0.75, 1]).round(6)
        array([0., 0., 9.])
        """
        levels, digits = _probabilities(p), check_digits(digits)
        if table := self._table:
            rows = table.reaching(levels, rounded=digits is None)
            return _deliver_places(lambda ar: table.column(ar, "place")[rows], digits, "A quantile")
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
        values, errors = places(ar, self.spectrum, self.scale, logs, errors)
        require_accuracy(ar, errors, abs(values), "an edge is lost in rounding")
        ar.require_range(values[ar.isfinite(logs)], "an edge", margin=1)
        return values[::-1] if self.scale.falls else values

    def support(self, *, digits: int | None = None) -> tuple[Any, Any]:
        """The lowest and the highest point of the law, atoms included.

        >>> import symjac as sj
        >>> [round(end, 9) for end in sj.laws.marchenko_pastur(4).support()]
        [0.0, 9.0]
        """

        def compute(ar: Arithmetic) -> Reals:
            if self._table:
                return self._table.column(ar, "place")[[0, -1]]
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
            pairs = [] if self._table else self.spectrum.support(ar).intervals(strict=True)
            return self._places(ar, [edge for pair in pairs for edge in pair]).reshape(-1, 2)

        return [(low, high) for low, high in _listed(_deliver_places(compute, digits, "An edge"))]

    def atoms(self, *, digits: int | None = None) -> list[tuple[Any, Any]]:
        """Each atom's location and mass, in ascending order of location.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur(4).atoms()
        [(0.0, 0.75)]
        """

        def compute(ar: Arithmetic) -> Reals:
            return np.stack([self._moments.places(ar), self._moments.atoms(ar)[1]], axis=1)

        return [(at, mass) for at, mass in _listed(_deliver_places(compute, digits, "An atom"))]

    def moment(self, order: Any, *, digits: int | None = None) -> Any:
        """E X^order, atoms included, for any real order. One that is negative or not whole needs X ≥ 0.

        It is infinite if there is too much mass near 0, and refused if a density's upper tail is too heavy.

        >>> import symjac as sj
        >>> law = sj.laws.marchenko_pastur("1/2")
        >>> [round(law.moment(k), 6) for k in (2, "1/2", -1)]
        [1.5, 0.932799, 2.0]
        """
        moments, k, what = self._moments, exact(order, "order"), f"Moment {shorten(order)}"
        limits.at_most(int(min(abs(float(k)), 1e18)), limits.ORDER, "order")
        if k.is_Integer and k >= 0:
            return deliver(lambda ar: moments.whole(ar, int(k)) if k else 1.0, digits, what, infinite=True)
        if self.scale.shift != 0 or self.scale.logarithmic or compare(self.scale.factor, 0) < 0:
            return self._moment_as_expectation(k, digits)

        def compute(ar: Arithmetic) -> Real:
            bare, factor = moments.of_power(ar, k * self.scale.power), ar.number(self.scale.factor)
            if ar.isfinite(bare):
                ar.require_range(bare := bare * ar.exp(ar.number(k) * ar.log(factor)), "a moment", margin=1)
            return bare

        return deliver(compute, digits, what, infinite=True)

    def _moment_as_expectation(self, order: sp.Expr, digits: int | None) -> Any:
        low, high = self.support(digits=_END_DIGITS)
        if low < 0 and not order.is_Integer:
            raise InputError(f"The law reaches below 0, so its moments have whole orders; got {order}.")
        if compare(order, 0) > 0 or all(at != 0 for at, _ in self.atoms(digits=_END_DIGITS)):
            with suppress(Divergent):
                return self.expect(variable**order, digits=digits)
        if low < 0 < high and order.is_odd:
            raise InputError(f"The law has mass at or on both sides of 0, so its moment of order {order} has no value.")
        infinity = -math.inf if low < 0 and order.is_odd else math.inf
        return deliver(lambda ar: ar.number(infinity), digits, "The moment", infinite=True)

    def _end(self, side: int, formula: sp.Expr, digits: int) -> sp.Expr:
        """An end of the support, rounded, or exact where it ties with a point at which the formula is singular."""

        def rounded(digits: int) -> tuple[sp.Expr, list[sp.Expr]]:
            end = exact(mpmath.nstr(self.support(digits=digits + 2)[side], digits + 1), "end", infinite=True)
            close = abs(end) / 10 ** (digits - 1)
            return end, [
                at for at in singular if end.is_finite and compare(end - close, at) < 0 < compare(end + close, at)
            ]

        inners = (inner.replace(sp.Abs, lambda u: u) for inner, _ in real_singularities(formula))
        singular = [zero for inner in inners for factor in factors(inner) for zero in algebraic_zeros(factor) or ()]
        end, near = rounded(digits)
        if near:
            end, near = rounded(max(digits, climb(lambda ar: tie_bits(ar, self.spectrum, self.scale, near)) // 3))
        return near[0] if near else end

    def expect(self, function: Any, *, digits: int | None = None) -> Any:
        """E f(X), atoms included, where ``function`` is a formula f in x or λ.

        It may have kinks, jumps and integrable singularities, or be a condition.

        >>> import symjac as sj
        >>> round(sj.laws.marchenko_pastur().expect("log(1 + x)"), 9)
        0.580457639
        """
        moments, digits = self._moments, check_digits(digits)
        formula = formula_in_x(function, "function")
        if not formula.has(variable):
            return deliver(lambda ar: ar.number(formula), digits, "The expectation")
        if self.scale.bare == LawScale() and is_small_polynomial(formula):
            return deliver(lambda ar: moments.of_polynomial(ar, formula), digits, "The expectation")
        pieces: list[Piece] = []
        if moments.needs_pieces:
            low, high = (self._end(side, formula, (digits or 10) + _END_DIGITS) for side in (0, 1))
            pieces = Splitter(formula, "function").pieces(formula, low, high) if low != high else []
        return deliver(lambda ar: moments.of_formula(ar, formula, pieces), digits, "The expectation")

    def mean(self, *, digits: int | None = None) -> Any:
        """E X.

        >>> import symjac as sj
        >>> sj.Network("relu", depth=3).spectrum().mean()
        0.125
        """
        return self.moment(1, digits=digits)

    def variance(self, *, digits: int | None = None) -> Any:
        """E X² - (E X)², with its full relative accuracy however narrow the law.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur(1e-30).variance()
        1e-30
        """
        return deliver(self._moments.variance, digits, "The variance", infinite=True)

    def standard_deviation(self, *, digits: int | None = None) -> Any:
        """The square root of the variance.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur("1/4").standard_deviation()
        0.5
        """
        moments = self._moments
        return deliver(lambda ar: ar.sqrt(moments.variance(ar)), digits, "The standard deviation", infinite=True)

    def _complex_points(self, values: Any, name: str, call: str) -> Numbers:
        if self.scale.logarithmic or abs(self.scale.power) != 1:
            raise InputError(
                f"{call} is defined for the law of the eigenvalues: call it before singular_values() or log()."
            )
        require_numbers("The law", *self.symbols)
        return Numbers(values, name, complex_ok=True)

    def _transform(self, kind: Literal["mgf", "stieltjes"], points: Numbers, digits: int | None, what: str) -> Any:
        is_plain = self.scale == LawScale()
        job = (
            self.spectrum.transform(points, kind)
            if is_plain
            else ScaledTransform(self.spectrum, self.scale, points, kind)
        )
        return real_if_possible(deliver_each(job, points.shape, check_digits(digits), what))

    def mgf(self, z: Any, *, digits: int | None = None) -> Any:
        """The moment generating function m(z) = Σ_(k≥1) m_k z^k = E zλ/(1 - zλ), at real or complex z.

        Where 1/z is on the support, it is the limit from Im z > 0.

        >>> import symjac as sj
        >>> round(sj.laws.marchenko_pastur().mgf(-2), 9)
        -0.5
        """
        return self._transform("mgf", self._complex_points(z, "z", "mgf"), digits, "m(z)")

    def stieltjes(self, zeta: Any, *, digits: int | None = None) -> Any:
        """The Stieltjes transform f(ζ) = E 1/(λ - ζ) at ``zeta``. On the support, it is the limit from Im ζ > 0.

        >>> import symjac as sj
        >>> print(f"{sj.laws.marchenko_pastur().stieltjes(2):.6f}")
        -0.500000+0.500000j
        """
        return self._transform("stieltjes", self._complex_points(zeta, "zeta", "stieltjes"), digits, "f(ζ)")

    def log(self) -> "Distribution":
        """The law of ln X, for a positive multiple X of a power of λ.

        >>> import symjac as sj
        >>> round(Distribution(sj.laws.marchenko_pastur().product).log().mean(), 9)
        -1.0
        """
        return Distribution(self.product, self.scale.logarithm(), spectrum=self.spectrum)


def formula_in_x(source: Any, name: str) -> sp.Expr:
    """A user's function of an eigenvalue, which may be called x, λ or lam."""
    if callable(source) and not isinstance(source, sp.Expr):
        raise InputError(f"{name} must be a formula in x, such as 'log(1 + x)'; got {shorten(source)}.")
    source = parse(source) if isinstance(source, str) else source
    formula = exact(
        piecewise((sp.S.One, source), (sp.S.Zero, sp.true)) if is_condition(source) else source, name, symbols=True
    )
    formula = substitute(formula, {s: variable for s in formula.free_symbols if s == lam or s.name in ("λ", "lam")})
    require_numbers(name, *(formula.free_symbols - {variable}))
    return formula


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


def real_if_possible(values: Any) -> Any:
    """On the real line and off the support the transforms are real, and are returned as such."""
    array = np.asarray(values)
    if np.any(array.imag if array.dtype != object else [value.imag != 0 for value in array.flat]):
        return values
    if array.dtype != object:
        return values.real
    return np.asarray(np.frompyfunc(lambda value: value.real, 1, 1)(array)).tolist()
