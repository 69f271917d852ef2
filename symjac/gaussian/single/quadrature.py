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
from symjac.formulas.shape import parity
from symjac.formulas.waves import period
from symjac.gaussian.single.curves import Curve, Gaussian
from symjac.gaussian.single.integrands import Integrand, at_origin, largest_variance
from symjac.gaussian.single.mesh import Mesh, Rule, powers_of
from symjac.gaussian.single.panels import octave
from symjac.numerics.arithmetic import Arithmetic, Indices, Numeric, Real, Reals
from symjac.numerics.precision import require_accuracy

_FIRST = range(1, 2)  # the powers of an integrand that is taken as it is
_MOST_NODES = 2_000_000  # in float64; a longer arithmetic gets a quarter
_POWERS_AT_ONCE = 32
_OCTAVES_AT_ONCE = 32  # of the variances that share a mesh
_VARIANCES_AT_ONCE = 128  # that get a mesh of their own
_TERMS_AT_ONCE = 100_000  # keeps the memory bounded
_MOST_SHRINKING = 32  # of an integral from the top of its octave, which magnifies the mesh's error as much
_SUM_ERROR = 1e-14  # in float64, beside ∫ |f| ρ


def _needed_panels(mesh: Mesh, powers: range) -> Rule:
    # Float64 has no second run to check it, so it trusts the squaring of a panel's roughness much less.
    exponent, most_nodes = (1.25, _MOST_NODES) if mesh.ar.is_float else (1.75, _MOST_NODES // 4)
    rule, is_needed = mesh.resolved(powers, exponent, int(most_nodes / math.sqrt(len(powers))))
    if not is_needed.any():
        raise LostPrecision("an integral underflows")
    return rule[is_needed]


def resolve(ar: Arithmetic, integrand: Integrand, q: Reals) -> Rule:
    """Panels along the whole line that serve E f(√q γ) for every variance in ``q``."""
    return _needed_panels(Mesh(ar, Curve(integrand, Gaussian()), q), _FIRST)


@dataclass(frozen=True, eq=False)
class Quadrature:
    """Nodes x_j and terms t_kj with ∫ f^k ρ = Σ_j t_kj ρ(x_j) L. The mesh's length L keeps both in range."""

    curve: Curve
    length: Real
    nodes: Reals  # a column
    terms: Reals  # by node: a row for each f^k, and then one for each |f|^k
    integrals: Reals  # ∫ f^k ρ and ∫ |f^k ρ|, by power and by the scales that it was built for

    @classmethod
    def built(cls, ar: Arithmetic, curve: Curve, scales: Reals, powers: range) -> "Quadrature":
        rule = _needed_panels(Mesh(ar, curve, scales), powers)
        length = ar.settle((rule.right - rule.left).sum())
        signed = np.stack(list(powers_of(ar, rule.values.ravel(), powers, rule.lengths.ravel() * (1 / length))))
        terms, density = ar.settle(np.vstack([signed, abs(signed)])), rule.density.transpose(0, 2, 1)
        density = density.reshape(-1, len(scales)) * length
        integrals = ar.settle(np.stack([ar.matmul(signed, density), ar.matmul(terms[len(powers) :], abs(density))]))
        return cls(curve, length, rule.nodes.reshape(-1, 1), terms, integrals)

    def at(self, ar: Arithmetic, q: Reals, *, log_derivative: bool) -> Reals:
        """E f^k, E |f|^k and, if asked, q d/dq E f^k = E f^k (x²/q - 1)/2. Each is indexed by power and variance."""
        assert isinstance(self.curve.weight, Gaussian)
        points, densities, q = self.curve.weight.images(ar, self.nodes, q)
        densities = densities * self.length
        means = ar.matmul(self.terms, densities.sum(axis=0)).reshape(2, -1, len(q))
        if not log_derivative:
            return means
        second = ar.matmul(self.terms[: means.shape[1]], (densities * (points * points / q)).sum(axis=0))
        return np.concatenate([means, (second - means[:1]) / 2])


@lru_cache(maxsize=1024)
def _gaussian_curve(integrand: Integrand) -> Curve:
    length = period(integrand[0].value) if len(integrand) == 1 else None
    return Curve.under_gaussian(integrand, is_even=parity(integrand) > 0, period=length)


@lru_cache(maxsize=256)
def _for_octaves(ar: Arithmetic, curve: Curve, tops: tuple[int, ...], powers: range) -> Quadrature:
    return Quadrature.built(ar, curve, ar.array([ar.two_to(top) for top in tops]), powers)


def _in_batches(rows: Indices, size: int) -> Iterator[Indices]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _along(
    ar: Arithmetic, curve: Curve, q: Reals, tops: Indices, powers: range, *, log_derivative: bool, limit: float
) -> Reals:
    """`Quadrature.at` for variances q ≤ 2^top, whose octaves are close. From ``limit`` on the integral diverges."""
    results, pending = ar.zeros((2 + log_derivative, len(powers), len(q))), np.arange(len(q))
    distinct = sorted(set(tops.tolist()))
    if ar.two_to(distinct[-1]) < limit:
        shared = _for_octaves(ar, curve, tuple(distinct), powers)
        for rows in _in_batches(pending, 1 + _TERMS_AT_ONCE // len(shared.nodes)):
            results[..., rows] = shared.at(ar, q[rows], log_derivative=log_derivative)
        has_shrunk = results[1] * _MOST_SHRINKING < shared.integrals[1][:, np.searchsorted(distinct, tops)]
        pending = pending[np.asarray(has_shrunk, dtype=bool).any(axis=0)]
    for rows in _in_batches(pending, _VARIANCES_AT_ONCE):
        results[..., rows] = Quadrature.built(ar, curve, q[rows], powers).at(ar, q[rows], log_derivative=log_derivative)
    return results


def _means(ar: Arithmetic, integrand: Integrand, q: Reals, powers: range, log_derivative: bool) -> Reals:
    """E f^k, and perhaps q d/dq of it, indexed by which of the two, by power and by variance."""
    ar.require_estimates("A Gaussian mean by adaptive quadrature")
    limit = largest_variance(integrand) / powers[-1]
    if not (q < limit).all():
        raise InputError(
            f"The integrand grows too fast to integrate against a Gaussian of variance {float(q.max()):.6g}: "
            "the expectation is infinite."
        )
    means, positive = ar.zeros((1 + log_derivative, len(powers), len(q))), np.asarray(q > 0, dtype=bool)
    if not positive.all():
        means[0][:, ~positive] = ar.array([at_origin(integrand, k) for k in powers])[:, None]
    if parity(integrand) < 0 or all(piece.value == 0 for piece in integrand):
        return means
    rows, curve = positive.nonzero()[0], _gaussian_curve(integrand)
    ar.require_range(q[rows], "a variance", margin=1e37)
    tops = np.ceil(octave(ar, q[rows])).astype(int)
    groups = 2 * ((tops + _OCTAVES_AT_ONCE // 2) // _OCTAVES_AT_ONCE) + curve.is_wide(ar, q[rows])
    for group in sorted(set(groups.tolist())):
        own, part = rows[groups == group], curve.wound if group % 2 else curve
        found = _along(ar, part, q[own], tops[groups == group], powers, log_derivative=log_derivative, limit=limit)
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
