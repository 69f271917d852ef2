"""The dual of a piecewise polynomial activation in float64, from Owen's T.

φ is the polynomial of its central piece plus, for each kink, a polynomial that is switched on beyond it. So the dual
is a sum of moments M_mn = E[x^m y^n; x > h, y > k] of standard normals with a correlation r. With Q = 1 - Φ and
s² = 1 - r², for h and k above 0,

    M_00 = (Q(h) + Q(k))/2 - T(h, (k - r h)/(h s)) - T(k, (h - r k)/(k s)),
    M_(m+1)n = m M_(m-1)n + h^m A_n + r (n M_m(n-1) + k^n B_m),

by Stein's lemma, where A_n = γ(h) E[y^n; y > k | x = h], and B_m is the same on the other edge.
"""

import math
from functools import cache, lru_cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import sympy as sp

from symjac.formulas.formula import Formula
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.rule import Batch, DualRule, Marginals
from symjac.gaussian.dual.sampling import NODES_AT_ONCE, Panels, kinks, sample
from symjac.gaussian.single.panels import gaussian_density, legendre_rule
from symjac.inputs.guards import is_small_polynomial
from symjac.numerics.arithmetic import Floats, Mask
from symjac.numerics.float64 import FLOAT
from symjac.symbols import x

_MOST_DEGREE, _MOST_KINKS = 4, 6  # the work grows with the square of each
_TINY = 1e-100  # stands for a threshold or an s of 0, as the limit from above
_SMALL_ANGLE = 1 / 16  # above which the integral over the angle is too coarse
# Nodes in the angle, and their error beside the part of the integrand that varies. It falls as about nodes^-8.5.
_ANGLE_RULES = {8: 4e-5, 24: 4e-9}
_MESH = np.linspace(-12, 12, 5)  # in deviations. `Orthants._error` rules out a φ whose mass lies further out


class _Switched(NamedTuple):
    """A polynomial in x where side·x > start. The central one has the start -∞."""

    side: int
    start: float
    coefficients: Floats  # in rising powers of side·x


@lru_cache(maxsize=64)
def _switched(formula: Formula) -> tuple[_Switched, ...]:
    """The terms of a piecewise polynomial, or none."""
    values = [piece.value for piece in formula.pieces]
    if not (0 < len(formula.kinks) <= _MOST_KINKS and all(is_small_polynomial(own, _MOST_DEGREE) for own in values)):
        return ()
    places = kinks(FLOAT, formula)
    terms = [(1, -math.inf, values[np.count_nonzero(places < 0)])]
    for place, (below, above) in zip(places, pairwise(values), strict=True):
        terms.append((1, max(place, _TINY), above - below) if place >= 0 else (-1, -place, below - above))
    polynomials = ((side, start, sp.Poly(value.xreplace({x: side * x}), x)) for side, start, value in terms)
    return tuple(_Switched(side, at, FLOAT.array(own.all_coeffs()[::-1])) for side, at, own in polynomials if own)


def _edge(h: Floats | None, k: Floats | None, r: Floats, rest: Floats, s: Floats, degree: int) -> list[Floats | float]:
    """A_0, ..., A_degree, where rest = 1 - r. A threshold of None is -∞."""
    from scipy.special import ndtr

    if h is None:
        return [0.0] * (degree + 1)
    height = gaussian_density(FLOAT, h, 1.0)
    moments, boundary = [0.0, height], 0 * height
    if k is not None:
        z = (k - h + rest * h) / s
        moments, boundary = [0.0, height * ndtr(-z)], height * s * gaussian_density(FLOAT, z, 1.0)
    for n in range(degree):
        moments.append(r * h * moments[-1] + n * s * s * moments[-2] + boundary)
        boundary = boundary if k is None else boundary * k
    return moments[1:]


def _orthant_moments(h: Floats | None, k: Floats | None, r: Floats, rest: Floats, s: Floats, *degrees: int) -> Floats:
    """M_mn up to these degrees, by m, n and entry."""
    from scipy.special import ndtr, owens_t

    a, b = _edge(h, k, r, rest, s, degrees[1]), _edge(k, h, r, rest, s, degrees[0])
    moments = np.zeros((degrees[0] + 2, degrees[1] + 2, len(r)))  # with a last row and column of 0, for the index -1
    if h is not None and k is not None:
        wedges = owens_t(h, (k - h + rest * h) / s / h) + owens_t(k, (h - k + rest * k) / s / k)
        beyond = ndtr(-h), ndtr(-k)
        moments[0, 0] = np.clip(sum(beyond) / 2 - wedges, 0, np.minimum(*beyond))
    else:
        moments[0, 0] = math.prod(ndtr(-own) for own in (h, k) if own is not None)
    first, second = (0.0 if own is None else own for own in (h, k))
    for n in range(degrees[1]):
        moments[0, n + 1] = n * moments[0, n - 1] + second**n * b[0] + r * a[n]
    for m, n in product(range(degrees[0]), range(degrees[1] + 1)):
        across = n * moments[m, n - 1] + second**n * b[m]
        moments[m + 1, n] = m * moments[m - 1, n] + first**m * a[n] + r * across
    return moments[:-1, :-1]


class Orthants(DualRule):
    """The sum over pairs of terms, which gives φ and φ' together."""

    is_coarse = True

    def __init__(self, marginals: Marginals) -> None:
        super().__init__(marginals)
        self._latest = (np.empty(0),) * 2  # the entries, and their `_means`

    def domain(self, batch: Batch) -> Mask | bool:
        """A piecewise polynomial at unequal variances."""
        is_open = self.marginals.method == "auto" and not batch.has_one_variance
        return is_open and bool(_switched(self.formula)) and batch.has_positive_variances

    def correlate(self, batch: Batch) -> tuple[Correlation, Mask]:
        entries = np.array([np.sqrt(batch.q)[batch.left], np.sqrt(batch.q)[batch.right], *batch.correlation.parts])
        if not np.array_equal(self._latest[0], entries):
            self._latest = entries, self._means(entries)
        norms = self.marginals.norms(batch.q, batch.slope)
        rho, units = (
            np.array([self._latest[1][int(batch.slope)], self._error(batch)]) / norms[batch.left] / norms[batch.right]
        )
        rho, shares = np.clip(rho, -1, 1), self._shares(batch)
        weights, gaps = shares[batch.left] * shares[batch.right], 1 - abs(rho)
        units = np.minimum(1 + units, 2 / FLOAT.eps) * weights  # which, like the gaps, the bias scales down
        holds = batch.slope | batch.keeps_angle(
            units, np.maximum(gaps * weights, FLOAT.eps * units)
        )  # no later layer takes a slope's angle
        return Correlation.of(rho), holds & (units <= batch.most_units)

    def _shares(self, batch: Batch) -> Floats:
        """At each variance, the root of the share that f has in its kernel once the next bias is added."""
        moments = self.marginals.second_moment(batch.q, batch.slope)
        if not batch.later.floor:
            return np.ones_like(moments)
        moments = moments * batch.q * batch.later.growth**2 if batch.slope else moments  # Θ is at most q growth²
        return np.sqrt(moments / (moments + batch.later.floor))

    def _means(self, entries: Floats) -> Floats:
        """E φ(u) φ(v) and E φ'(u) φ'(v), from rows of the two standard deviations, of ρ and of its two gaps."""
        parts = np.array_split(entries, 1 + 4 * entries.shape[1] // NODES_AT_ONCE, axis=1)
        return np.hstack([self._sum_of_terms(*part) for part in parts])

    def _sum_of_terms(self, first: Floats, second: Floats, rho: Floats, gap: Floats, cogap: Floats) -> Floats:
        """E φ(u) φ(v) and E φ'(u) φ'(v), as sums of moments of orthants over pairs of the switched polynomials."""
        total, s = np.zeros((2, len(rho))), np.maximum(np.sqrt(gap * cogap), _TINY)

        @cache  # kinks at ±x share their orthants
        def moments_beyond(u_start: float, v_start: float, alike: bool, *degrees: int) -> Floats:
            h, k = (None if start < 0 else start / scale for start, scale in ((u_start, first), (v_start, second)))
            return _orthant_moments(h, k, *((rho, gap) if alike else (-rho, cogap)), s, *degrees)

        for u, v in product(_switched(self.formula), repeat=2):
            moments = moments_beyond(
                u.start, v.start, u.side == v.side, len(u.coefficients) - 1, len(v.coefficients) - 1
            )
            for (m, a), (n, b) in product(enumerate(u.coefficients), enumerate(v.coefficients)):
                total[0] += a * b * first**m * second**n * moments[m, n]
                if m and n:
                    total[1] += (
                        u.side * v.side * m * a * n * b * first ** (m - 1) * second ** (n - 1) * moments[m - 1, n - 1]
                    )
        return total

    def _error(self, batch: Batch) -> Floats:
        """The rounding error of `_means`, in units of eps.

        M_00 is found beside the larger of Q(h) and Q(k), each of which magnifies the rounding of its argument. Since it
        is held below the smaller, its error is too.
        """
        from scipy.special import ndtr

        scales, terms, total = np.sqrt(batch.q), [], np.zeros(len(batch))
        for _, start, coefficients in _switched(self.formula):
            h, own = max(start, 0) / scales, np.polynomial.Polynomial(np.abs(coefficients)).deriv(int(batch.slope))
            terms.append((start < 0, own(scales * np.maximum(h, 1)), ndtr(-h) * (1 + h * h)))
        sides = (
            [(is_central, size[own], mass[own]) for is_central, size, mass in terms]
            for own in (batch.left, batch.right)
        )
        for (u_is_central, u_size, u_mass), (v_is_central, v_size, v_mass) in product(*sides):
            least = np.minimum(u_mass, v_mass)
            noise = least if u_is_central or v_is_central else np.minimum(u_mass + v_mass, least / FLOAT.eps)
            total += u_size * v_size * noise
        return total / 2


class SmallAngles(Orthants):
    """A small gap, which `Orthants` finds by cancellation, as a sum of two terms that are accurate in themselves.

    By Price's theorem the dual's derivative in the covariance is the dual of φ'. So with ρ = ±cos θ and E φ² = 1,

        1 - E φ(u) φ(v) = ½ E (φ(u) - φ(v))² at θ = 0, ± √(q_u q_v) ∫ E φ'(u) φ'(v) sin t dt over angles t up to θ.
    """

    def domain(self, batch: Batch) -> Mask | bool:
        """The values of a piecewise polynomial, at a small angle across which v doesn't pass two kinks."""
        if batch.slope or not np.any(is_open := super().domain(batch)):
            return False
        spacing = np.diff(kinks(FLOAT, self.formula)).min(initial=np.inf) / np.sqrt(batch.q[batch.right])
        return is_open & (batch.correlation.angle(FLOAT) < np.minimum(_SMALL_ANGLE, spacing / 4))

    def correlate(self, batch: Batch) -> tuple[Correlation, Mask]:
        """The gap at ρ = ±1, plus the integral over the angle of E φ'(u) φ'(v), which is Price's theorem."""
        sides, angles = np.array([batch.left, batch.right]), batch.correlation.angle(FLOAT)
        scales, norms = np.sqrt(batch.q)[sides], self.marginals.norms(batch.q, False)[sides]
        signs, widths = np.where(batch.correlation.is_negative, -1.0, 1.0), angles * (scales / norms).prod(axis=0)
        ends = self._end_gaps(scales[0], signs * scales[1], norms)
        gaps, holds = ends.copy(), angles == 0
        for order, error in _ANGLE_RULES.items():
            (nodes, weights), own = legendre_rule(FLOAT, order), np.flatnonzero(~holds)
            t = np.outer(angles[own], (1 + nodes) ** 2 / 4)  # crowded towards 0, where the kinks of u and of v part
            along = Correlation.near_end((signs[own, None] * np.cos(t)).ravel(), 2 * np.sin(t.ravel() / 2) ** 2)
            slopes = self._means(np.vstack([np.repeat(scales[:, own], order, axis=1), along.parts]))[1].reshape(t.shape)
            gaps[own] = ends[own] + (signs * widths)[own] * ((slopes * np.sin(t)) @ (weights * (1 + nodes) / 2))
            units = error / FLOAT.eps * (widths * angles)[own] * np.ptp(slopes, axis=1)
            holds[own] = batch.keeps_angle(units, gaps[own])
            if holds.all():
                break
        holds &= (gaps < 1 / 2) & (self._error(batch) / norms.prod(axis=0) <= batch.most_units)
        return Correlation(1 - gaps, gaps, 2 - gaps), holds

    def _end_gaps(self, first: Floats, second: Floats, norms: Floats) -> Floats:
        """The gaps where u = first γ and v = second γ."""
        places, none, gaps = kinks(FLOAT, self.formula), np.empty((len(first), 0)), np.zeros(len(first))
        breaks = np.hstack([places / first[:, None], places / second[:, None]])
        for part in Panels.of(FLOAT, _MESH, breaks, none, none).chunks(FLOAT):
            (nodes, weights), row = part.nodes(FLOAT), part.row
            u, v = (
                sample(FLOAT, self.formula, nodes * scale[row, None], False, norm[row, None], part.middle * scale[row])
                / norm[row, None]
                for scale, norm in zip((first, second), norms, strict=True)
            )
            np.add.at(gaps, row, np.vecdot(weights * gaussian_density(FLOAT, nodes, 1.0), (u - v) ** 2) / 2)
        return gaps
