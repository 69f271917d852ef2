"""The dual in float64 for many variances and angles at once, if the activation bends only around 0.

Mehler's series is the eigenfunction expansion of the Ornstein-Uhlenbeck operator, whose eigenvalues are 0, 1, 2, ...
On a mesh that narrows geometrically towards 0, the operator's eigenvalues λ_j start in the same way and then grow
geometrically. So a few hundred modes do the work of 1e12 terms. With a and b the unit vectors of f(u) and f(v) in them,

    E f(u) f(v) = Σ a_j b_j ρ^λ_j,        1 ∓ E f(u) f(v) = ½ |a ∓ b|² ± Σ a_j b_j (1 - ρ^λ_j).

Over a band of variances these vectors are analytic in log q, and span about 15 dimensions. The last sum is analytic in
the angle θ = arccos |ρ|, even at a kink. So both are interpolated, and an entry costs no value of φ.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.polynomial import chebyshev, legendre

from symjac.errors import PrecisionError
from symjac.formulas.formula import Formula
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.profile import agrees
from symjac.gaussian.dual.rule import Batch, DualRule, Marginals
from symjac.gaussian.dual.sampling import sample
from symjac.gaussian.single.integrands import largest_variance, power_integrand
from symjac.gaussian.single.panels import gaussian_density
from symjac.numerics.arithmetic import Floats, Indices, Mask
from symjac.numerics.chebyshev import Patch, fit
from symjac.numerics.float64 import FLOAT

_CUTS = 1.5 * np.concatenate([[0], 2.5 ** np.arange(-16, 0), np.arange(1, 8)])  # in deviations, on the half-line
_ORDER = 14  # nodes in each panel
_BAND = 4  # octaves of variance
_BAND_POINTS = 40  # Chebyshev points in log q
_LARGEST_BAND = 7  # above the variance 2^32, a bend is narrower than the mesh
_FINEST_ANGLE = 2.0**-15  # the scale in θ at which the first Chebyshev point is still resolved by the mesh
_TOLERANCE = 1e-14  # on each term that is left out of an interpolant
_ANGLE_TERMS, _MOST_ANGLE_TERMS = 28, 128  # of the series in θ: those tried first, and those at which the scale shrinks
_FEWEST = 32  # entries that pay for the first of the bands, if they would otherwise be double integrals
_ENTRIES_AT_ONCE = 2048  # whose coordinates stay in the processor's cache


@lru_cache(maxsize=1)
def _modes() -> tuple[Floats, Floats, Floats]:
    """Nodes x > 0; a matrix that takes f at x and then at -x to the even modes and then the odd ones; and each λ.

    A mode has E f'² = λ E f², so 1/√λ is a singular value of integration from 0. That way round, the small λ keep their
    accuracy beside the large. An even mode has its mean taken out, and the constant is put in by hand.
    """
    points, weights = legendre.leggauss(_ORDER)
    halves, panel = np.diff(_CUTS) / 2, np.arange(_ORDER * (len(_CUTS) - 1)) // _ORDER
    nodes, lengths = (_CUTS[:-1, None] + np.outer(halves, 1 + points)).ravel(), np.outer(halves, weights).ravel()
    within = legendre.legvander(points, _ORDER) @ legendre.legint(np.eye(_ORDER), lbnd=-1)
    within = within @ np.linalg.inv(legendre.legvander(points, _ORDER - 1))
    roots = np.sqrt(2 * lengths * gaussian_density(FLOAT, nodes, 1.0))[:, None]
    integral = roots * ((panel[:, None] > panel) * lengths + np.kron(np.diag(halves), within)) / roots.T
    even, even_sizes, _ = np.linalg.svd(np.hstack([2 * roots, integral - roots @ (roots.T @ integral)]))
    odd, odd_sizes, _ = np.linalg.svd(integral)
    eigenvalues = np.concatenate([[0.0], even_sizes[1:] ** -2, odd_sizes**-2])
    return nodes, np.block([[even, odd], [even, -odd]]) * np.vstack([roots, roots]) / 2, eigenvalues


@dataclass(frozen=True)
class _Band:
    """The unit vectors a(q) = T(log q) @ series @ basis, for Chebyshev polynomials T and an orthonormal basis."""

    number: int
    series: Floats
    basis: Floats

    def coordinates(self, q: Floats) -> Floats:
        return chebyshev.chebvander(2 * (np.log2(q) / _BAND - self.number) - 1, _BAND_POINTS - 1) @ self.series


@dataclass(frozen=True)
class _BandPair:
    """Two bands and a sign of ρ. ``common`` takes each one's coordinates to a basis that they share."""

    common: tuple[Floats, Floats]
    scale: float  # of θ, in the variable asinh(θ/scale)
    fall: Patch  # Σ a_j b_j (1 - ρ^λ_j) over `_vanishing`, with an output for each pair of coordinates


def _vanishing(angles: Floats, scale: float, slope: bool) -> Floats:
    """A factor that keeps a small gap's angle accurate. A slope's gap may reach 1 within the scale, and then stays."""
    return angles / np.hypot(angles, scale) if slope else angles


@lru_cache(maxsize=128)
def _bands(formula: Formula, number: int) -> tuple[_Band, ...]:
    """The vectors of φ and of φ', or nothing."""
    (nodes, to_modes, _), points, bands = _modes(), chebyshev.chebpts1(_BAND_POINTS), []
    q = 2 ** (_BAND * (number + (points + 1) / 2))
    if number > _LARGEST_BAND or q[-1] >= largest_variance(power_integrand(formula, 2, 0)):
        return ()
    for slope in (True, False):
        try:
            norms = Marginals(FLOAT, formula, "quadrature").norms(q, slope)[:, None]
            values = sample(FLOAT, formula, np.outer(np.sqrt(q), np.append(nodes, -nodes)), slope, norms)
        except PrecisionError:  # the variances that are asked for may still be served by another rule
            return ()
        vectors = values / norms @ to_modes
        squares = np.vecdot(vectors, vectors)
        series = np.linalg.solve(chebyshev.chebvander(points, _BAND_POINTS - 1), vectors / np.sqrt(squares)[:, None])
        if not (agrees(FLOAT, squares, 1.0).all() and np.linalg.norm(series[-2:]) < 10 * _TOLERANCE):
            return ()
        left, sizes, basis = np.linalg.svd(series, full_matrices=False)
        kept = sizes > _TOLERANCE
        bands.append(_Band(number, left[:, kept] * sizes[kept], basis[kept]))
    return tuple(reversed(bands))


@lru_cache(maxsize=512)
def _band_pair(formula: Formula, first: int, second: int, is_negative: bool, slope: bool) -> _BandPair | None:
    """The interpolant for two bands, unless no scale of the angle gives one."""
    u, v, eigenvalues = _bands(formula, first)[slope], _bands(formula, second)[slope], _modes()[2]
    mirrored = v.basis * np.repeat([1, -1 if is_negative else 1], len(eigenvalues) // 2)
    common = np.linalg.qr(np.vstack([u.basis, mirrored]).T).R.T
    sizes = np.outer(*(np.linalg.norm(band.series, axis=0) for band in (u, v))).reshape(-1, 1)
    products, scale = (u.basis[:, None] * mirrored).reshape(-1, len(eigenvalues)), min(1.0, 4.0**-first)

    def falls(t: Floats) -> tuple[Floats, Floats]:
        angles = scale * np.sinh(t)
        lost = -np.expm1(np.outer(eigenvalues, np.log1p(-2 * np.sin(angles / 2) ** 2)))
        return products @ lost / _vanishing(angles, scale, slope), _TOLERANCE / sizes

    while scale >= _FINEST_ANGLE:  # a steep φ has a finer scale than 1/√q
        box = [(0.0, math.asinh(math.pi / 2 / scale))]
        if isinstance(patch := fit(FLOAT, falls, box, [_ANGLE_TERMS], _MOST_ANGLE_TERMS, 3 * _MOST_ANGLE_TERMS), Patch):
            return _BandPair((common[: len(u.basis)], common[len(u.basis) :]), scale, patch)
        scale /= 16
    return None


class Modes(DualRule):
    """Interpolation over pairs of bands, whose tables depend on the activation alone."""

    is_coarse = True

    def __init__(self, marginals: Marginals) -> None:
        super().__init__(marginals)
        self._has_started = False

    def domain(self, batch: Batch) -> Mask | bool:
        """Unequal variances, in bands where the mesh gives E φ² and E φ'² to rounding, once a large batch has come."""
        if batch.has_one_variance or not (self._has_started or len(batch) >= _FEWEST):
            return False
        self._has_started = True
        numbers, which = np.unique(np.floor(np.log2(batch.q) / _BAND), return_inverse=True)
        resolved = np.array([number > -np.inf and bool(_bands(self.formula, int(number))) for number in numbers])[which]
        return resolved[batch.left] & resolved[batch.right]

    def correlate(self, batch: Batch) -> tuple[Correlation, Mask]:
        """Group the entries by the bands of their two variances and the sign of ρ, and read each group's table."""
        numbers, inputs = np.floor(np.log2(batch.q) / _BAND).astype(int), batch.correlation
        result, served, angles = np.zeros((3, len(batch))), np.zeros(len(batch), dtype=bool), inputs.angle(FLOAT)
        starts = {number: int(np.searchsorted(numbers, number)) for number in set(numbers.tolist())}
        own = {n: _bands(self.formula, n)[batch.slope].coordinates(batch.q[numbers == n]) for n in starts}
        span = numbers[-1] - numbers[0] + 1
        codes = 2 * ((numbers[batch.left] - numbers[0]) * span + numbers[batch.right] - numbers[0]) + inputs.is_negative
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            first, second = (int(numbers[0] + part) for part in divmod(code // 2, span))
            if pair := _band_pair(self.formula, first, second, bool(code % 2), batch.slope):
                chosen = np.flatnonzero(codes == code)
                chosen = chosen[np.argsort(batch.right[chosen])]
                for some in np.array_split(chosen, 1 + len(chosen) // _ENTRIES_AT_ONCE):
                    rows = batch.left[some] - starts[first], batch.right[some] - starts[second]
                    result[:, some] = _interpolated(pair, own[first], own[second], *rows, angles[some], batch.slope)
                served[chosen] = True
        # The sum's error goes with the angle before f. If f is nearly constant, that after it is far smaller.
        found = Correlation(*result)
        return found, served & (batch.slope | batch.keeps_angle(_TOLERANCE / FLOAT.eps * angles, found.distance))


def _interpolated(
    pair: _BandPair, first: Floats, second: Floats, u: Indices, v: Indices, angles: Floats, slope: bool
) -> list[Floats]:
    """ρ, 1 - ρ and 1 + ρ, for entries whose vectors have the coordinates first[u] and second[v]. The v ascend."""
    terms = pair.fall.basis(0, np.arcsinh(angles / pair.scale))
    table = pair.fall.coefficients.reshape(first.shape[1], second.shape[1], -1).transpose(1, 2, 0)
    starts, own = np.flatnonzero(np.diff(v, prepend=-1)), first[u]
    tables, sums = np.tensordot(second[v[starts]], table, 1), np.empty_like(own)  # one table for each v
    for table, (start, stop) in zip(tables, pairwise([*starts.tolist(), len(v)]), strict=True):
        np.matmul(terms[start:stop], table, out=sums[start:stop])
    fall, a, b = np.einsum("ij,ij->i", sums, own), own @ pair.common[0], second[v] @ pair.common[1]
    apart, together = (np.einsum("ij,ij->i", part, part) for part in (a - b, a + b))
    fall *= _vanishing(angles, pair.scale, slope)
    return [(together - apart) / 4 - fall, apart / 2 + fall, together / 2 - fall]
