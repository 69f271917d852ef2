"""E σ(u) σ(v) at equal variances in balls: from a closed form, or from Mehler's series and its tail."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp
from flint import arb, arb_poly

from symjac.expectations.bounded_rules import BoundedRule
from symjac.expectations.closed.pairs import closed_dual, dual_form
from symjac.expectations.correlation import Correlation
from symjac.expectations.enclosures import enclosed_mean, hermite_coefficients, proved_integrand
from symjac.expectations.quadrature import Integrand
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import Piece
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.errors import PrecisionError
from symjac.numbers.evaluation import evaluator
from symjac.numbers.special import BivariateNormal, OwenT
from symjac.prover.vanishing import number_sign
from symjac.symbols import cov, q_u, q_v, x

_LENGTHS = (32, 128, 320, 640, 1024, 1600, 2500, 4096)  # of the series, tried in turn
_OWEN_COST = 12  # terms of a series that cost as much as one entry by Owen's T
_Q, _RHO = sp.Dummy("q", positive=True), sp.Dummy("rho", real=True)
_SPARE_BITS = 16  # a tail may be this much larger than rounding


@lru_cache(maxsize=64)
def _squares(
    ar: Arithmetic, formula: Formula, slope: bool, centre: arb, radius: arb, terms: int
) -> tuple[arb_poly, arb]:
    """Σ a_k² ρ^k over E σ² to this many terms, and a bound on the share of the a_k² that is left out."""
    q, powers = arb(centre, radius), (int(not slope), int(slope))
    second = enclosed_mean(ar, formula, q, *(2 * power for power in powers))
    shares = [a * a / second for a in hermite_coefficients(ar, proved_integrand(formula, *powers), q, terms)]
    return arb_poly(shares), (1 - sum(shares, arb(0))).upper()


@lru_cache(maxsize=64)
def _closed_form(formula: Formula, slope: bool) -> sp.Expr | None:
    form = closed_dual(formula, slope)
    return None if form is None else form.subs({q_u: _Q, q_v: _Q, cov: _Q * _RHO})


@lru_cache(maxsize=64)
def _owen_form(formula: Formula, slope: bool, side: int) -> sp.Expr | None:
    """The formula for 0 < side × ρ < 1, if it is made of Owen's T, which is an enclosed integral."""
    form, odds = dual_form(formula, slope), sp.Dummy("t", positive=True)
    form = form.args[0][0] if isinstance(form, sp.Piecewise) else form
    # In these terms SymPy can tell the signs that turn a bivariate normal probability into Owen's T.
    form = form.subs({q_u: _Q, q_v: _Q, cov: side * _Q / (1 + odds)}) if form.has(OwenT, BivariateNormal) else form
    form = form.replace(BivariateNormal, lambda *arguments: BivariateNormal(*map(sp.factor, arguments)))
    return form.xreplace({odds: side / _RHO - 1}) if form.has(OwenT) and not form.has(BivariateNormal) else None


def _times_reflection(integrand: Integrand) -> Integrand:
    """f(x) f(-x), as the overlaps of the two lists of pieces."""

    def before(left: sp.Expr, right: sp.Expr) -> bool:
        if left.is_infinite or right.is_infinite:
            return bool(left < right)
        if (sign := number_sign(right - left)) is None:
            raise PrecisionError("Two kinks can't be told apart.")
        return sign > 0

    overlaps = (
        Piece(
            -b.upper if before(a.lower, -b.upper) else a.lower,
            a.upper if before(a.upper, -b.lower) else -b.lower,
            a.value * b.value.subs(x, -x),
        )
        for a in integrand
        for b in reversed(integrand)
    )
    return tuple(piece for piece in overlaps if before(piece.lower, piece.upper))


@dataclass(frozen=True)
class EnclosedPairs:
    """What `matrices.recursion` asks of an activation, as enclosures. A slow series gives wide ones."""

    ar: Arithmetic
    formula: Formula
    most_terms: int = _LENGTHS[-1]

    def mean(self, q: arb) -> arb:
        return enclosed_mean(self.ar, self.formula, q, 1)

    def second_moment(self, q: arb, slope: bool) -> arb:
        second = enclosed_mean(self.ar, self.formula, q, 2 * (not slope), 2 * slope)
        if not second > 0:
            raise PrecisionError("A second moment can't be told from 0.")
        return second

    def correlate(self, q: arb, correlation: Correlation, slope: bool) -> Correlation:
        """Each method fills in the entries that it can, and leaves the others NaN."""
        rho, result = correlation.rho.copy(), np.full(len(correlation.rho), arb.nan(), dtype=object)
        # Formulas are singular at ρ = 1. The result rises to 1 there, so a point just below bounds it.
        at_end = np.flatnonzero(~np.asarray(rho < 1 - self._noise(q), dtype=bool))
        rho[at_end] = [(entry - 2 * self._noise(q)).lower() for entry in rho[at_end]]
        from_below = np.asarray(rho[at_end] >= 0, dtype=bool)
        for method in (self._closed, self._opposite, self._short_series, self._owen, self._long_series):
            pending = ~self.ar.isfinite(result)
            if pending.any():
                result[pending] = method(q, rho[pending], slope)
        result[at_end] = [
            ball.union(arb(1)) if rises else arb(0, 1) for ball, rises in zip(result[at_end], from_below, strict=True)
        ]
        # By Cauchy and Schwarz, a ball that is wider than this says nothing.
        return Correlation.of(np.array([ball if ball.rad() < 1 else arb(0, 1) for ball in result], dtype=object))

    def _noise(self, q: arb) -> arb:
        return ((self.ar.eps + q.rad() / q) * 2**_SPARE_BITS).upper()

    def _by_formula(self, form: sp.Expr | None, q: arb, rho: Values, slope: bool) -> Values:
        if form is None:
            return arb.nan()
        # A formula widens a ball at every layer. For ρ > 0 the result rises, so its ends bound a wide one.
        wide = np.array([entry > 0 and entry.rad() > self._noise(q) for entry in rho], dtype=bool)
        ends = [
            *np.where(wide, [entry.lower() for entry in rho], rho),
            *(entry.upper() for entry in rho[wide]),
        ]
        values = self.ar.real(evaluator(form, _Q, _RHO).plain(self.ar, q, np.array(ends)))
        values, above = values[: len(rho)], values[len(rho) :]
        values[wide] = [low.union(high) for low, high in zip(values[wide], above, strict=True)]
        return values / self.second_moment(q, slope)

    def _closed(self, q: arb, rho: Values, slope: bool) -> Values:
        return self._by_formula(_closed_form(self.formula, slope), q, rho, slope)

    def _opposite(self, q: arb, rho: Values, slope: bool) -> Values:
        """At ρ = -1 it is an integral in one variable."""
        if not (opposite := np.asarray(rho == -1, dtype=bool)).any():
            return arb.nan()
        integrand = _times_reflection(proved_integrand(self.formula, int(not slope), int(slope)))
        return np.where(opposite, BoundedRule(self.ar, integrand, q).mean() / self.second_moment(q, slope), arb.nan())

    def _owen(self, q: arb, rho: Values, slope: bool) -> Values:
        result = np.full(len(rho), arb.nan(), dtype=object)
        for side in (1, -1) if self.formula.kinks else ():
            if (here := np.asarray((side * rho > 0) & (side * rho < 1), dtype=bool)).any():
                result[here] = self._by_formula(_owen_form(self.formula, slope, side), q, rho[here], slope)
        return result

    def _short_series(self, q: arb, rho: Values, slope: bool) -> Values:
        """As many terms as cost less than Owen's T for every entry."""
        return self._series(q, rho, slope, min(max(128, _OWEN_COST * len(rho)), _LENGTHS[-2]))

    def _long_series(self, q: arb, rho: Values, slope: bool) -> Values:
        return self._series(q, rho, slope, self.most_terms, to_the_end=True)

    def _series(self, q: arb, rho: Values, slope: bool, most: int, to_the_end: bool = False) -> Values:
        """Since |ρ| ≤ 1, the terms left out add up to at most |ρ|^N times their share of E σ²."""
        result, pending = np.full(len(rho), arb.nan(), dtype=object), np.arange(len(rho))
        sizes = np.array([min(entry.abs_upper(), arb(1)) for entry in rho])
        noise, lengths = (
            self._noise(q),
            [n for n in _LENGTHS if n <= min(most, self.most_terms)],
        )
        for terms in lengths:
            is_last = to_the_end and terms == lengths[-1]
            # With a kink the share falls only as a power of N, so a length that ends no entry is skipped.
            if not len(pending) or (
                self.formula.kinks and not is_last and not min(sizes[pending]) ** terms < noise * 2**40
            ):
                continue
            series, rest = _squares(self.ar, self.formula, slope, q.mid(), q.rad(), terms)
            tails = np.array([(rest * size**terms).upper() for size in sizes[pending]])
            done = np.asarray(tails <= noise, dtype=bool) | is_last
            values = series.evaluate(rho[pending[done]].tolist(), algorithm="iter")
            result[pending[done]] = [value + arb(0, tail) for value, tail in zip(values, tails[done], strict=True)]
            pending = pending[~done]
        return result
