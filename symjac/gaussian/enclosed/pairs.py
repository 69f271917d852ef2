"""E σ(u) σ(v) at equal variances, in balls.

Over E σ², it is K(ρ) = Σ s_k ρ^k by Mehler's formula, where the shares s_k are at least 0 and add up to 1. So N terms
leave out at most |ρ|^N (1 - Σ_(k<N) s_k). Near ρ = ±1 a closed form or a proved double integral takes over.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import sympy as sp
from flint import arb, arb_poly

from symjac.errors import PrecisionError
from symjac.formulas.formula import Formula
from symjac.gaussian.closed.pairs import closed_dual, owen_dual
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.enclosed.moments import enclosed_mean, hermite_coefficients, proved_integrand
from symjac.gaussian.enclosed.plane import PlaneRule, opposite_mean
from symjac.gaussian.single.integrands import Integrand
from symjac.inputs.guards import substitute
from symjac.numerics.arithmetic import Arithmetic, Reals
from symjac.numerics.evaluation import evaluator
from symjac.symbolic.intervals import INFINITY
from symjac.symbolic.special import BivariateNormal, OwenT
from symjac.symbols import cov, q_u, q_v

_LENGTHS = (64, 128, 200, 320, 500, 720, 1024, 1600, 2500, 4096, 6400, 10_000)  # of the series
# A series costs the square of its length, so n entries pay for √n times the length that one does.
_TERMS_FOR_OWEN, _TERMS_FOR_PLANE = 150, 2200  # that cost as much as one entry by each of those rules
_ROUGH_TERMS, _UNFINISHED_TERMS = 1024, 4096  # the most where wide balls will do, and where nothing else serves
_MOST_PLANE_ENTRIES = 200  # in one layer
_Q, _RHO = sp.Dummy("q", positive=True), sp.Dummy("rho", real=True)
_TRIAL_RHO, _TRIAL_TERMS = 0.375, 32  # which fix K there to 14 digits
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
    return None if form is None else substitute(form, {q_u: _Q, q_v: _Q, cov: _Q * _RHO})


@lru_cache(maxsize=64)
def _owen_form(formula: Formula, slope: bool, side: int) -> sp.Expr | None:
    """The formula for 0 < side × ρ < 1, if it is made of Owen's T, which is an enclosed integral."""
    form, odds = owen_dual(formula, slope), sp.Dummy("t", positive=True)
    if form is None:
        return None
    # In these terms SymPy can tell the signs that turn a bivariate normal probability into Owen's T.
    form = substitute(form, {q_u: _Q, q_v: _Q, cov: side * _Q / (1 + odds)})
    form = form.replace(BivariateNormal, lambda *arguments: BivariateNormal(*map(sp.factor, arguments)))
    return form.xreplace({odds: side / _RHO - 1}) if form.has(OwenT) and not form.has(BivariateNormal) else None


@dataclass(frozen=True)
class EnclosedPairs:
    """What a network's layers ask of an activation, as enclosures. Unless ``narrow``, costly ones stay wide."""

    ar: Arithmetic
    formula: Formula
    narrow: bool = True

    def mean(self, q: arb) -> arb:
        return enclosed_mean(self.ar, self.formula, q, 1)

    def second_moment(self, q: arb, slope: bool) -> arb:
        second = enclosed_mean(self.ar, self.formula, q, 2 * (not slope), 2 * slope)
        if not second > 0:
            raise PrecisionError("A second moment can't be told from 0.")
        return second

    def correlate(self, q: arb, correlation: Correlation, slope: bool) -> Correlation:
        """On [0, 1] the result is convex and rises to 1, so the chord from a point to (1, 1) bounds its change nearby.

        A positive ball is therefore replaced by one point. A formula would widen it at every layer, and is
        singular at 1.
        """
        rho, noise = correlation.rho, self._noise(q)
        positive = np.array([ball > 0 and ball.rad() + noise < 0.9 for ball in rho], dtype=bool)
        points = np.where(positive, [min(ball.mid(), (1 - ball.rad() - noise).lower()) for ball in rho], rho)
        result = self._at(q, points, slope)
        for i in np.flatnonzero(positive):
            distance = (points[i] - rho[i].lower()).max(rho[i].upper().min(arb(1)) - points[i])
            result[i] += arb(0, (distance * (1 - result[i]) / (1 - points[i])).abs_upper())
        # By Cauchy and Schwarz, a ball that is wider than this says nothing.
        return Correlation.of(np.array([ball if ball.rad() < 1 else arb(0, 1) for ball in result], dtype=object))

    def _at(self, q: arb, rho: Reals, slope: bool) -> Reals:
        """The rules in order, the cheapest first. Each fills in the entries that it can, and leaves the others NaN."""
        result = np.full(len(rho), arb.nan(), dtype=object)
        methods = (self._closed, self._opposite, self._short_series, self._owen, self._long_series, self._plane)
        for method in (*methods, self._unfinished_series):
            pending = ~self.ar.isfinite(result)
            if pending.any():
                result[pending] = method(q, rho[pending], slope)
        return result

    def _noise(self, q: arb) -> arb:
        """The width that a result has in any case, from rounding and from the ball q."""
        return ((self.ar.eps + q.rad() / q) * 2**_SPARE_BITS).upper()

    def _integrand(self, slope: bool) -> Integrand:
        return proved_integrand(self.formula, int(not slope), int(slope))

    def _by_formula(self, form: sp.Expr | None, q: arb, rho: Reals, slope: bool, side: int = 1) -> Reals:
        """A derived formula. It is used only if it agrees with the series, which shares nothing with it, at one ρ."""
        if form is None:
            return arb.nan()
        points = np.append(rho, arb(side * _TRIAL_RHO))
        found = self.ar.real(evaluator(form, _Q, _RHO).plain(self.ar, q, points)) / self.second_moment(q, slope)
        with self.ar.longer(64).working() as short:
            series = replace(self, ar=short)._partial_sums(q, points[-1:], slope, _TRIAL_TERMS, INFINITY)
        return found[:-1] if found[-1].is_finite() and found[-1].overlaps(series[0]) else arb.nan()

    def _closed(self, q: arb, rho: Reals, slope: bool) -> Reals:
        """Any ρ, if the dual is elementary."""
        return self._by_formula(_closed_form(self.formula, slope), q, rho, slope)

    def _opposite(self, q: arb, rho: Reals, slope: bool) -> Reals:
        """ρ = -1."""
        if not (opposite := np.asarray(rho == -1, dtype=bool)).any():
            return arb.nan()
        value = opposite_mean(self.ar, self._integrand(slope), q) / self.second_moment(q, slope)
        return np.where(opposite, value, arb.nan())

    def _owen(self, q: arb, rho: Reals, slope: bool) -> Reals:
        """0 < |ρ| < 1, for kinks between pieces of the closed forms' class."""
        result = np.full(len(rho), arb.nan(), dtype=object)
        for side in (1, -1) if self.formula.kinks else ():
            if (here := np.asarray((side * rho > 0) & (side * rho < 1), dtype=bool)).any():
                result[here] = self._by_formula(_owen_form(self.formula, slope, side), q, rho[here], slope, side)
        return result

    def _plane(self, q: arb, rho: Reals, slope: bool) -> Reals:
        """|ρ| < 1, for a few entries."""
        result, second = np.full(len(rho), arb.nan(), dtype=object), self.second_moment(q, slope)
        if self.narrow and len(rho) <= _MOST_PLANE_ENTRIES:
            with suppress(PrecisionError):  # a series that is cut short still encloses
                rule = PlaneRule(self.ar, self._integrand(slope), q, second)
                for i in np.flatnonzero(np.asarray(abs(rho) < 1, dtype=bool)):
                    # No power ρ^k is steeper than 1/(1 - |ρ|).
                    result[i] = rule.mean(rho[i].mid()) / second + arb(0, (rho[i].rad() / (1 - abs(rho[i]))).upper())
        return result

    def _short_series(self, q: arb, rho: Reals, slope: bool) -> Reals:
        """Entries that a series serves more cheaply than Owen's T would."""
        return self._series(q, rho, slope, _TERMS_FOR_OWEN) if self.formula.kinks else arb.nan()

    def _long_series(self, q: arb, rho: Reals, slope: bool) -> Reals:
        """Entries that a series serves more cheaply than a double integral would."""
        return self._series(q, rho, slope, _TERMS_FOR_PLANE * math.sqrt(self.ar.bits / 160))

    def _series(self, q: arb, rho: Reals, slope: bool, cost: float) -> Reals:
        """The length that saves most, if an entry that it leaves costs as much as a series of the length ``cost``."""
        result, noise, terms = np.full(len(rho), arb.nan(), dtype=object), self._noise(q), _LENGTHS[0]
        logarithms = np.array([float((ball.abs_upper() + noise).log()) for ball in rho])
        while True:
            pending = ~self.ar.isfinite(result)
            result[pending] = self._partial_sums(q, rho[pending], slope, terms, noise)
            rest = float(_squares(self.ar, self.formula, slope, q.mid(), q.rad(), terms)[1].max(noise).log())
            left, savings = logarithms[~self.ar.isfinite(result)], {terms: 0.0}
            for longer in (n for n in _LENGTHS if n > terms and (self.narrow or n <= _ROUGH_TERMS)):
                # With a kink the share left out hardly falls. Without one, it falls at least as exp(-c √N).
                tails = rest * (1 if self.formula.kinks else math.sqrt(longer / terms)) + longer * left
                savings[longer] = cost**2 * np.count_nonzero(tails < float(noise.log())) - longer**2
            if (best := max(savings, key=savings.__getitem__)) == terms:
                return result
            terms = best

    def _unfinished_series(self, q: arb, rho: Reals, slope: bool) -> Reals:
        """Any ρ, with whatever width the tail leaves."""
        return self._partial_sums(q, rho, slope, _UNFINISHED_TERMS if self.narrow else _ROUGH_TERMS, INFINITY)

    def _partial_sums(self, q: arb, rho: Reals, slope: bool, terms: int, tolerance: arb) -> Reals:
        """Since |ρ| ≤ 1, the terms left out add up to at most |ρ|^N times their share of E σ². Too much gives NaN."""
        series, rest = _squares(self.ar, self.formula, slope, q.mid(), q.rad(), terms)
        tails = np.array([(rest * min(ball.abs_upper(), arb(1)) ** terms).upper() for ball in rho])
        done, result = np.asarray(tails <= tolerance, dtype=bool), np.full(len(rho), arb.nan(), dtype=object)
        values = series.evaluate(rho[done].tolist(), algorithm="iter")
        result[done] = [value + arb(0, tail) for value, tail in zip(values, tails[done], strict=True)]
        return result
