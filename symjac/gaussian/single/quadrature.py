"""E f(√q γ) = ∫ f(x) ρ(x) dx by adaptive quadrature, for a piecewise analytic f, in float64 or multiprecision.

A recursion asks for one variance after another, so the mesh is built for q rounded up to a power of two, and kept.
Lowering the variance lowers the Gaussian, on and beside the real line, wherever a panel's error could matter. So
that mesh serves q too, unless the integral itself has become much smaller. Then q gets a mesh of its own.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from symjac.errors import InputError, LostPrecision
from symjac.formulas.shape import period
from symjac.gaussian.single.curves import Curve, Gaussian
from symjac.gaussian.single.integrands import Integrand, at_origin, largest_variance, parity
from symjac.gaussian.single.mesh import Mesh, Rule, powers_of
from symjac.gaussian.single.panels import octave
from symjac.numerics.arithmetic import Arithmetic, Indices, Numeric, Real, Reals
from symjac.numerics.precision import require_accuracy

_FIRST = range(1, 2)  # the powers of an integrand that is taken as it is
_MOST_NODES = 2_000_000  # in float64; a longer arithmetic gets a quarter
_POWERS_AT_ONCE = 32
_OCTAVES_AT_ONCE = 32  # of the variances that share a mesh
_VARIANCES_AT_ONCE = 128  # that get a mesh of their own
_TERMS_AT_ONCE = 500_000  # keeps the memory bounded
_MOST_SHRINKING = 32  # of an integral from the top of its octave, which magnifies the mesh's error as much
_SUM_ERROR = 1e-14  # in float64, beside ∫ |f| ρ


def _needed_panels(mesh: Mesh, powers: range) -> Rule:
    rule, is_needed = mesh.resolved(powers, int(_MOST_NODES / (1 if mesh.ar.is_float else 4) / math.sqrt(len(powers))))
    if not is_needed.any():
        raise LostPrecision("an integral underflows")
    return rule[is_needed]


def resolve(ar: Arithmetic, integrand: Integrand, q: Reals) -> Rule:
    """Panels along the whole line that serve E f(√q γ) for every variance in ``q``."""
    return _needed_panels(Mesh(ar, Curve(integrand, Gaussian()), q), _FIRST)


@dataclass(frozen=True, eq=False)
class Quadrature:
    """Nodes x_j and terms t_kj with ∫ f^k ρ = Σ_j t_kj ρ(x_j)."""

    curve: Curve
    nodes: Reals
    terms: Reals  # by power and node
    integrals: Reals  # by power and scale, at the scales that it was built for
    sizes: Reals  # the same for |f|^k

    @classmethod
    def built(cls, ar: Arithmetic, curve: Curve, scales: Reals, powers: range) -> "Quadrature":
        rule = _needed_panels(Mesh(ar, curve, scales), powers)
        terms = ar.settle(np.stack(list(powers_of(ar, rule.values.ravel(), powers, rule.lengths.ravel()))))
        density = rule.density.transpose(0, 2, 1).reshape(-1, len(scales))
        integrals, sizes = np.split(ar.settle(ar.matmul(np.vstack([terms, abs(terms)]), density)), 2)
        return cls(curve, rule.nodes.ravel(), terms, integrals, sizes)

    def at(self, ar: Arithmetic, q: Reals, *, log_derivative: bool) -> Reals:
        """E f^k, E |f|^k and, if asked, q d/dq E f^k = E f^k (x²/q - 1)/2. Each is indexed by power and variance."""
        assert isinstance(self.curve.weight, Gaussian)
        points, densities, q = self.curve.weight.images(ar, self.nodes[:, None], q)
        means, sizes = np.split(ar.matmul(np.vstack([self.terms, abs(self.terms)]), densities.sum(axis=0)), 2)
        if not log_derivative:
            return np.stack([means, sizes])
        second = ar.matmul(self.terms, (densities * (points * points)).sum(axis=0))
        return np.stack([means, sizes, (second / q - means) / 2])


@lru_cache(maxsize=1024)
def _gaussian_curve(integrand: Integrand) -> Curve:
    length = period(integrand[0].value) if len(integrand) == 1 else None
    return Curve.under_gaussian(integrand, is_even=parity(integrand) > 0, period=length)


@lru_cache(maxsize=256)
def _for_octaves(ar: Arithmetic, curve: Curve, tops: tuple[int, ...], powers: range) -> Quadrature:
    return Quadrature.built(ar, curve, ar.array([ar.two_to(top) for top in tops]), powers)


def _in_batches(rows: Indices, size: int) -> Iterator[Indices]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _for_close_variances(ar: Arithmetic, integrand: Integrand, q: Reals, powers: range, log_derivative: bool) -> Reals:
    """`Quadrature.at` for positive variances that are near enough to each other to share a mesh."""
    curve, results = _gaussian_curve(integrand), ar.zeros((2 + log_derivative, len(powers), len(q)))
    wound = np.array([curve.wound_if_wide(ar, own) is not curve for own in q]) if curve.period else np.zeros(1, bool)
    if wound.any() and not wound.all():
        for part in (wound, ~wound):
            results[..., part] = _for_close_variances(ar, integrand, q[part], powers, log_derivative)
        return results
    curve, pending = curve.wound_if_wide(ar, q[0]), np.arange(len(q))
    tops, columns = np.unique(np.ceil(octave(ar, q)).astype(int), return_inverse=True)
    if ar.two_to(int(tops[-1])) * powers[-1] < largest_variance(integrand):
        shared = _for_octaves(ar, curve, tuple(tops.tolist()), powers)
        for rows in _in_batches(pending, 1 + _TERMS_AT_ONCE // len(shared.nodes) // (32 if wound.any() else 1)):
            results[..., rows] = shared.at(ar, q[rows], log_derivative=log_derivative)
        is_served = np.asarray(results[1] * _MOST_SHRINKING >= shared.sizes[:, columns], dtype=bool)
        pending = pending[~is_served.all(axis=0)]
    for rows in _in_batches(pending, _VARIANCES_AT_ONCE):
        results[..., rows] = Quadrature.built(ar, curve, q[rows], powers).at(ar, q[rows], log_derivative=log_derivative)
    return results


def _means(ar: Arithmetic, integrand: Integrand, q: Reals, powers: range, log_derivative: bool) -> Reals:
    """E f^k, and perhaps q d/dq of it, indexed by which of the two, by power and by variance."""
    ar.require_estimates("A Gaussian mean by adaptive quadrature")
    if not np.all(q * powers[-1] < largest_variance(integrand)):
        raise InputError(
            f"The activation grows too fast to integrate against a Gaussian of variance {float(q.max()):.6g}: "
            "the expectation is infinite."
        )
    means, positive = ar.zeros((1 + log_derivative, len(powers), len(q))), np.asarray(q > 0, dtype=bool)
    if not positive.all():
        means[0][:, ~positive] = ar.array([at_origin(integrand, k) for k in powers])[:, None]
    if parity(integrand) < 0 or all(piece.value == 0 for piece in integrand):
        return means
    rows = np.flatnonzero(positive)
    ar.require_range(q[rows], "a variance", margin=1e37)
    bands = (octave(ar, q[rows]) + _OCTAVES_AT_ONCE / 2) // _OCTAVES_AT_ONCE
    for band in np.unique(bands):
        own = rows[bands == band]
        found = _for_close_variances(ar, integrand, q[own], powers, log_derivative)
        error = _SUM_ERROR * found[1] + ar.negligible / 2**40
        require_accuracy(ar, error, abs(found[0]), "an integral cancels or underflows")
        means[..., own] = found[::2]
    return ar.settle(means)


def expect(ar: Arithmetic, integrand: Integrand, q: Numeric, *, log_derivative: bool = False) -> Numeric:
    """E f(√q γ) for a variance or an array of them; with ``log_derivative``, the pair (E f, q d/dq E f).

    The value has full relative accuracy, or `LostPrecision` is raised. The derivative is accurate beside E|f|.
    """
    found = tuple(row.reshape(np.shape(q))[()] for row in _means(ar, integrand, np.ravel(q), _FIRST, log_derivative))
    return found if log_derivative else found[0]


def power_batches(order: int) -> Iterator[range]:
    """The powers 1..order, in the groups that share a mesh."""
    return (range(first, min(first + _POWERS_AT_ONCE, order + 1)) for first in range(1, order + 1, _POWERS_AT_ONCE))


@lru_cache(maxsize=1024)
def expect_powers(ar: Arithmetic, integrand: Integrand, q: Real, order: int) -> tuple[Real, ...]:
    """E f, ..., E f^order for an f ≥ 0 at one variance."""
    batches = (_means(ar, integrand, np.ravel(q), powers, False) for powers in power_batches(order))
    return tuple(mean for means in batches for mean in means[0, :, 0])
