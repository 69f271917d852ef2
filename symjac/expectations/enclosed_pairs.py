"""E σ(u) σ(v) at equal variances in ball arithmetic: from a closed form, or from Mehler's series and its tail."""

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
from symjac.formulas.vanishing import number_sign
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.errors import PrecisionError
from symjac.numbers.evaluation import evaluator
from symjac.numbers.special import OwenT
from symjac.symbols import cov, q_u, q_v, x

_LENGTHS = (32, 128, 320, 640, 1024, 1600, 2500, 4096)  # of the series, tried in turn
_LONGEST_BEFORE_OWEN = 1024
_SPARE_BITS = 16  # a tail may be this much larger than rounding


@lru_cache(maxsize=64)
def _series(
    ar: Arithmetic, formula: Formula, slope: bool, centre: arb, radius: arb, terms: int
) -> tuple[arb_poly, arb]:
    """Σ a_k² ρ^k over E σ² to this many terms, and a bound on the share of the a_k² that is left out."""
    q, powers = arb(centre, radius), (int(not slope), int(slope))
    second = enclosed_mean(ar, formula, q, *(2 * power for power in powers))
    shares = [a * a / second for a in hermite_coefficients(ar, proved_integrand(formula, *powers), q, terms)]
    return arb_poly(shares), (1 - sum(shares)).upper()


@lru_cache(maxsize=64)
def _owen_form(formula: Formula, slope: bool) -> sp.Expr | None:
    """The formula for |ρ| < 1, where it needs Owen's T, which is an enclosed integral."""
    form = dual_form(formula, slope)
    form = form.args[0][0] if isinstance(form, sp.Piecewise) else form
    return form if form.has(OwenT) else None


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

    def mean(self, q: arb) -> arb:
        return enclosed_mean(self.ar, self.formula, q, 1)

    def second_moment(self, q: arb, slope: bool) -> arb:
        second = enclosed_mean(self.ar, self.formula, q, 2 * (not slope), 2 * slope)
        if not second > 0:
            raise PrecisionError("A second moment can't be told from 0.")
        return second

    def correlate(self, q: arb, correlation: Correlation, slope: bool) -> Correlation:
        rho, second = correlation.rho, self.second_moment(q, slope)
        result, pending = np.empty(len(rho), dtype=object), np.arange(len(rho))

        def use_formula(form: sp.Expr | None, pending: Values) -> Values:
            if form is None or not len(pending):
                return pending
            values = (
                self.ar.real(evaluator(form, q_u, q_v, cov).plain(self.ar, q, q, q * rho[pending])) / second
            )
            good = self.ar.isfinite(values)  # a ball around ±1 leaves a root's domain
            result[pending[good]] = values[good]
            return pending[~good]

        pending = use_formula(closed_dual(self.formula, slope), pending)
        if (opposite := np.asarray(rho[pending] == -1, dtype=bool)).any():
            integrand = _times_reflection(proved_integrand(self.formula, int(not slope), int(slope)))
            result[pending[opposite]] = BoundedRule(self.ar, integrand, q).mean() / second
            pending = pending[~opposite]
        for terms in _LENGTHS:
            if not len(pending):
                break
            series, rest = _series(self.ar, self.formula, slope, q.mid(), q.rad(), terms)
            # The terms left out are not negative, and |ρ| ≤ 1.
            tails = np.array(
                [(rest * min(entry.abs_upper(), arb(1)) ** terms).upper() for entry in rho[pending]]
            )
            noise = (self.ar.eps + q.rad() / q) * 2**_SPARE_BITS
            done = np.asarray(tails <= noise.upper(), dtype=bool) | (terms == _LENGTHS[-1])
            values = series.evaluate(rho[pending[done]].tolist(), algorithm="iter")
            result[pending[done]] = [
                value + arb(0, tail) for value, tail in zip(values, tails[done], strict=True)
            ]
            pending = pending[~done]
            if terms == _LONGEST_BEFORE_OWEN and len(pending):
                pending = use_formula(_owen_form(self.formula, slope), pending)
        return Correlation.of(np.array([_within_one(value) for value in result], dtype=object))


def _within_one(rho: arb) -> arb:
    """Cauchy and Schwarz keep a wide ball from growing further."""
    return rho if rho.rad() < 1 else arb(0, 1)
