"""Exact moments and free cumulants of a product, as fractions or as polynomials in its symbols.

Each node gives its share of G(m) = log(S(0)/S(m)), and Lagrange inversion gives

    m_k = (m_1^k/k) [m^(k-1)] (1 + m)^k exp(k G),      κ_k = (m_1^k/k) [m^(k-1)] exp(k G).
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import flint
import sympy as sp

from symjac.derivations.exact.expressions import assigned, combined
from symjac.derivations.exact.transforms import law_moment
from symjac.errors import InputError, LostPrecision, NoClosedForm
from symjac.free.nodes.product import Product
from symjac.free.nodes.series import Share, lagrange, log_gain
from symjac.free.transform.measure import Measure
from symjac.numerics.arithmetic import Arithmetic, Real
from symjac.numerics.multi import series_length
from symjac.numerics.polynomials import Polynomials, rational
from symjac.numerics.series import Series
from symjac.symbolic.deferred import Deferred, Subject, ordered
from symjac.symbolic.powers import grouped_product
from symjac.symbols import IndexedSum, fresh_index

LawMoment = Callable[[Measure, int], sp.Expr]  # E K^k, as a formula or by name

MOST_SYMBOLIC_ORDER, MOST_TERMS = 150, 2_500  # past these, SymPy takes seconds just to hold a moment
_MOST_WRITTEN = 100_000  # terms, with each copy of G's coefficients counted; past it these go by name
_FEW_FACTORS = 6  # with more, the factors' shares of G are added up before they are multiplied out
_SERIES_BATCH = 25  # rational moments are cheap, so a run of orders shares one series, longer by up to this
_PROBED_ORDER = 8  # moments that are rational this far are tried as rational beyond


@lru_cache(maxsize=64)
def shares(product: Product, order: int, moment: LawMoment = law_moment) -> tuple[sp.Expr, tuple[Share, ...]]:
    """The product's mean, and the shares of its factors."""
    parts = product.shares(lambda law: [moment(law, k + 1) for k in range(order)], order)
    return grouped_product((mean, share.count) for mean, share in parts), tuple(share for _, share in parts)


@lru_cache(maxsize=16)
def _rational_gain(group: tuple[Share, ...], terms: int) -> Any:
    exact = (share.converted(lambda number: flint.fmpq(number.p, number.q)) for share in group)
    return log_gain(exact, flint.fmpq_series, terms)


def _monomials(order: int, weights: Iterable[int]) -> int:
    """How many terms a moment can have, in unknowns that first enter G at these powers of m."""
    counts = [1] + [0] * (order - 1)
    for weight in weights:
        for total in range(weight, order):
            counts[total] += counts[total - weight]
    return sum(counts)


def _length(group: Sequence[Share], order: int) -> int:
    """How many terms a moment can have when it is multiplied out."""
    unknowns = {(ratio, j) for share in group for j, ratio in enumerate(share.ratios)}
    unknowns |= {(n, 1) for share in group for n in (share.drift, share.jumps, *(rate for rate, _ in share.powers))}
    listed = {number for number, _ in unknowns} | {share.count for share in group}
    unknowns |= {(n, 1) for share in group for n in share.numbers() if n not in listed and not share.powers}
    return _monomials(order, (weight for number, weight in unknowns if not number.is_Rational))


def _require_short(order: int, terms: int) -> None:
    if order > MOST_SYMBOLIC_ORDER or terms > MOST_TERMS:
        raise InputError(
            f"The exact formula of order {order} is too long: with symbols or irrational numbers, "
            f"the limits are order {MOST_SYMBOLIC_ORDER} and {MOST_TERMS:,} terms. "
            "For its value, call moment on the law."
        )


def _in_ring(group: tuple[Share, ...]) -> tuple[Polynomials, list[Share]]:
    ring = Polynomials.holding(number for share in group for number in share.numbers())
    return ring, [share.converted(ring.element) for share in group]


def gain_coefficients(group: tuple[Share, ...], terms: int) -> list[sp.Expr]:
    """G's coefficients, as sums over the factors."""
    gains = [(ring, log_gain(own, Series, terms)) for ring, own in (_in_ring((share,)) for share in group)]
    return [sp.Add(*(ring.expression(gain[j]) for ring, gain in gains)) for j in range(terms)]


class GainCoefficient(Deferred):
    """The coefficient of m^j in G, by name. ``doit()`` writes it out."""

    is_real = True

    def names(self) -> tuple[str, str]:
        return "g", "g"

    def doit(self, **hints: Any) -> sp.Expr:
        power = int(*self.operands)
        return gain_coefficients(self.subject.content, power + 1)[power].subs(self.values, simultaneous=True)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return self.doit().diff(symbol)

    def in_arithmetic(self, ar: Arithmetic) -> Real:
        power = int(*self.operands)
        terms = max(power + 1, *(len(share.ratios) for share in self.subject.content))
        return _numerical_gain(ar, self.subject.content, tuple(self.values.items()), terms)[power]


@lru_cache(maxsize=16)
def _numerical_gain(ar: Arithmetic, group: tuple[Share, ...], values: tuple[Any, ...], terms: int) -> Any:
    if ar.is_float:
        raise LostPrecision("the series for G cancel")
    with series_length(terms + 1):
        named = {str(symbol): value for symbol, value in values}
        numerical = (share.converted(lambda number: ar.number(assigned(number, named))) for share in group)
        return log_gain(numerical, flint.arb_series, terms)


def _lagrange_in_ring(gain: Series, poles: list[tuple[Any, Any]], order: int, cumulant: bool) -> Any:
    """As `lagrange`, for G = ``gain`` + Σ e log(1 + r m) over the pairs (r, e) in ``poles``.

    E = exp(order G) solves E' = order G' E, and dividing E by 1 + r m takes one step for each term.
    """
    poles = poles if cumulant else [*poles, (1, 1)]
    rates = [(i, rate) for i, rate in enumerate(gain.derivative().coefficients) if rate != 0]
    series: list[Any] = [flint.fmpq(1)]
    quotients = [0] * len(poles)
    for j in range(order - 1):
        quotients = [series[j] - rate * last for (rate, _), last in zip(poles, quotients, strict=True)]
        change = sum(rate * exponent * last for (rate, exponent), last in zip(poles, quotients, strict=True))
        change += sum(rate * series[j - i] for i, rate in rates if i <= j)
        series.append(change * flint.fmpq(order, j + 1))
    return series[-1] * flint.fmpq(1, order)


def _is_rational(group: tuple[Share, ...]) -> bool:
    return all(number.is_Rational for share in group for number in share.numbers())


def _symbolic_moment(group: tuple[Share, ...], order: int, cumulant: bool) -> sp.Expr:
    """Multiplied out if that is short, and otherwise a polynomial in G's coefficients, written out or by name."""
    if len(group) <= _FEW_FACTORS and _length(group, order) <= MOST_TERMS:
        ring, own = _in_ring(group)
        poles = [(rate, exponent * share.count) for share in own for rate, exponent in share.powers]
        gain = log_gain((replace(share, powers=()) for share in own), Series, order)
        return ring.collected(_lagrange_in_ring(gain, poles, order, cumulant), (share.count for share in group))
    terms = _monomials(order, range(1, order))
    _require_short(order, terms)
    if terms * sum(_length([share], order) for share in group) <= _MOST_WRITTEN:
        coefficients = gain_coefficients(group, order)
    else:
        numbers = sp.Tuple(*(number for share in group for number in share.numbers()))
        subject = Subject("g", group, ordered(numbers.free_symbols))
        coefficients = [sp.S.Zero, *(GainCoefficient.of(subject, sp.Integer(j)) for j in range(1, order))]
    ring = Polynomials.holding(coefficients)
    return ring.expression(_lagrange_in_ring(Series(map(ring.element, coefficients), order), [], order, cumulant))


def exact_moment(
    product: Product, order: int, moment: LawMoment = law_moment, *, cumulant: bool = False, mean: sp.Expr | None = None
) -> sp.Expr:
    """m_order, or κ_order. ``mean`` is a name to write for m_1."""
    own_mean, group = shares(product, min(order, 3), moment)
    mean = own_mean if mean is None else mean
    if not _is_rational(group):  # refuse before the laws' higher moments are derived
        has_irrational_law = any(not ratio.is_Rational for share in group for ratio in share.ratios)
        _require_short(order, _monomials(order, range(1, order)) if has_irrational_law else 0)
    is_batched = order > _PROBED_ORDER and _is_rational(shares(product, _PROBED_ORDER, moment)[1])
    terms = order + -order % _SERIES_BATCH if is_batched else order
    if not _is_rational(shares(product, terms, moment)[1]):
        return mean**order * _symbolic_moment(shares(product, order, moment)[1], order, cumulant)
    with series_length(terms + 1):
        value = lagrange(
            _rational_gain(shares(product, terms, moment)[1], terms), flint.fmpq_series, order, cumulant=cumulant
        )
    return mean**order * rational(value)


def _power_coefficient(powers: dict[sp.Expr, sp.Expr], order: sp.Expr) -> sp.Expr:
    """[m^(n-1)] Π (1 + m/a)^(n e), by the binomial theorem. For Marchenko and Pastur it is a Narayana polynomial."""

    def coefficient(root: sp.Expr, power: sp.Expr) -> sp.Expr:
        return sp.binomial(order * powers.get(root, 0), power) * (1 / root) ** power

    first, *second = powers or [sp.S.One]
    if not second:
        return coefficient(first, order - 1)
    j = fresh_index("j", order, *powers, *powers.values())
    return IndexedSum(coefficient(first, j) * coefficient(second[0], order - 1 - j), (j, 0, order - 1))


def moment_of_any_order(
    product: Product, order: sp.Expr, *, cumulant: bool = False, mean: sp.Expr | None = None
) -> sp.Expr:
    """The same for a symbolic order n, when S has at most two powers, or one exponential beside powers of 1 + m."""
    shape = product.shape
    powers = dict(shape.powers) if cumulant else product.z_powers
    is_exponential, exponent = shape.drift != 0 or shape.jumps != 0, order * powers.get(sp.S.One, 0)
    is_laguerre = set(powers) <= {1} and 0 in (shape.drift, shape.jumps)
    if product.implicit or not (is_laguerre if is_exponential else len(powers) <= 2):
        raise NoClosedForm("This law's moments have no formula in their order. Give the order a number.")
    if not is_exponential:
        total = _power_coefficient(powers, order)
    elif shape.jumps == 0:  # (1 + m)^a exp(-x m) = Σ L_j^(a-j)(x) m^j
        total = sp.assoc_laguerre(order - 1, exponent - order + 1, -order * shape.drift)
    else:  # (1 + m)^a exp(x m/(1 + m)) = Σ L_j^(-a-1)(x) (-m)^j
        total = (-1) ** (order - 1) * sp.assoc_laguerre(order - 1, -exponent - 1, order * shape.jumps)
    return combined((shares(product, 1)[0] if mean is None else mean) ** order * (total / order))
