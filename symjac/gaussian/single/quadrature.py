"""E f(√q γ) by adaptive quadrature, for a piecewise analytic f, in float64 or multiprecision."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.formulas.landmarks import landmarks
from symjac.formulas.shape import period
from symjac.gaussian.single.integrands import Integrand, at_origin, largest_variance, parity, right_half
from symjac.gaussian.single.panels import (
    PanelMemory,
    clipped,
    dyadic_cuts,
    gaussian_on_panels,
    gaussian_reach,
    halved,
    last_coefficients,
    legendre_rule,
    octave,
    panel_nodes,
    panel_order,
)
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.evaluation import evaluator
from symjac.numerics.precision import require_accuracy
from symjac.numerics.rows import Rows
from symjac.symbols import x

MAX_NODES = 2_000_000
_FIRST = range(1, 2)  # the powers of an integrand that is taken as it is
_POWERS_AT_ONCE = 32


@dataclass(frozen=True)
class Rule(Rows):
    """Panels on which an integrand is resolved. ``terms`` holds weight × value, one panel to a row."""

    piece: Values
    left: Values
    right: Values
    nodes: Values
    values: Values
    terms: Values

    def weighted(self, ar: Arithmetic, q: Values, powers: range = _FIRST) -> Values:
        """Terms of each power times the Gaussian density, indexed by (power, variance), panel and node."""
        found = [self.terms * gaussian_on_panels(ar, self.left, self.right, self.nodes, q)]
        if powers.start > 1:
            found[0] *= ar.power(self.values, powers.start - 1)
        for _ in powers[1:]:
            found.append(found[-1] * self.values)
        if len(found) == 1:
            return found[0]
        if ar.is_float and not np.isfinite(found[-1]).all():
            raise LostPrecision("an integrand overflows")
        return np.concatenate(found)


@lru_cache(maxsize=32)
def _sampler(ar: Arithmetic, integrand: Integrand) -> PanelMemory[Rule]:
    def sample(piece: Values, left: Values, right: Values) -> Rule:
        nodes, weights = panel_nodes(ar, left, right)
        values = np.empty_like(nodes)
        for index in np.unique(piece):
            rows = piece == index
            values[rows] = evaluator(integrand[index].value, x)(ar, nodes[rows], floor=ar.negligible)
        terms = weights * values
        if not ar.isfinite(terms.sum()):
            raise LostPrecision("an integrand overflows")
        return Rule(piece, left, right, nodes, values, terms)

    return PanelMemory(ar, sample, 3)


def _starting_rule(ar: Arithmetic, integrand: Integrand, q: Values, powers: range) -> tuple[Rule, Values]:
    """Dyadic panels, out to where the integrand is negligible for every variance, and their weighted terms."""
    scales = octave(ar, q) / 2
    marks = {mark for piece in integrand for mark in landmarks(piece.value)}
    features = [abs(float(piece.upper)) for piece in integrand[:-1]] + [abs(centre) for centre, _ in marks]
    near = [math.log2(f) + 2 for f in features if f and math.log2(f) < scales.max() + 12]
    widest = math.ceil(max([scales.max() + math.log2(gaussian_reach(ar)) + 1, *near]))
    ends = [(ar.number(piece.lower), ar.number(piece.upper)) for piece in integrand]
    for _ in range(40):
        cuts = dyadic_cuts(ar, marks, math.floor(scales.min()) + 1, widest)
        panels = [(i, *clipped(ar, cuts, *ends[i])) for i, piece in enumerate(integrand) if piece.value != 0]
        rule = Rule.joined([_sampler(ar, integrand)(np.full(len(a), i), a, b) for i, a, b in panels])
        weighted = rule.weighted(ar, q, powers)
        sizes = abs(weighted[scales.argmax() - len(q)]).sum(axis=1)
        outer = np.asarray(np.maximum(abs(rule.left), abs(rule.right)) > ar.two_to(widest - 1), dtype=bool)
        if sizes[outer].sum() < ar.eps * sizes.sum():
            return rule, weighted
        if ar.is_float and not sizes.sum() > 0:
            break
        widest = math.ceil(max(widest + 1, 0 if sizes.size else math.log2(min(f for f in features if f)) + 2))
    raise LostPrecision("an integral underflows, or its integrand decays too slowly")


def resolve(ar: Arithmetic, integrand: Integrand, q: Values) -> Rule:
    """A rule that serves every variance in ``q``."""
    return _resolved(ar, integrand, q, _FIRST)[0]


def _resolved(ar: Arithmetic, integrand: Integrand, q: Values, powers: range) -> tuple[Rule, Values]:
    """Halve panels until the Legendre series has died out on each. Returns the rule and its weighted terms."""
    # Float64 has no second run to check it, so it trusts the squaring of the error much less.
    squaring = 1.25 if ar.is_float else 1.875
    (rule, weighted), unweighting = _starting_rule(ar, integrand, q, powers), 1 / legendre_rule(ar, panel_order(ar))[1]
    kept, kept_terms, kept_size, count = [], [], 0, 0
    while True:
        sizes = ar.settle(abs(weighted).sum(axis=2))
        total = (kept_size + sizes.sum(axis=1))[:, None]
        relevant = np.asarray(sizes > total * ar.eps / 256, dtype=bool)
        roughness = ar.settle(2 * last_coefficients(ar, weighted * unweighting)[1] / sizes)
        # Rounding moves a node by its own size times eps, which is much beside a panel that is narrow.
        jitter = ar.eps * (64 + 32 * abs(rule.left) / (rule.right - rule.left))
        rough = relevant & (roughness**squaring * sizes > ar.eps * total) & (roughness > jitter)
        split = rough.any(axis=0)
        keep = relevant.any(axis=0) & ~split
        kept.append(rule[keep])
        kept_terms.append(weighted[:, keep])
        if not split.any():
            return Rule.joined(kept), np.concatenate(kept_terms, axis=1)
        kept_size = kept_size + sizes[:, ~split].sum(axis=1)
        count += 2 * int(split.sum()) * panel_order(ar)
        if count * math.sqrt(len(powers)) > MAX_NODES // (1 if ar.is_float else 4):
            raise PrecisionError("The activation varies too fast for quadrature at this variance.")
        rule = _sampler(ar, integrand)(*halved(ar, rule.piece[split], rule.left[split], rule.right[split]))
        weighted = rule.weighted(ar, q, powers)


@lru_cache(maxsize=256)
def _shared_rule(ar: Arithmetic, integrand: Integrand, level: int, powers: range) -> Rule | None:
    """One rule for all variances in [2^level, 2^(level+1)], unless the mass is far out and moves with q."""
    q = ar.array([ar.two_to(level), ar.two_to(level + 1)])
    if not q[1] * powers[-1] < largest_variance(integrand):
        return None
    rule, weighted = _resolved(ar, integrand, q, powers)
    sizes, central = abs(weighted[-1]), np.asarray(abs(rule.nodes) < 4 * ar.sqrt(q[0]), dtype=bool)
    return rule if 2 * sizes[central].sum() > sizes.sum() else None


@lru_cache(maxsize=256)
def _requests(ar: Arithmetic, integrand: Integrand, level: float) -> Iterator[int]:
    return itertools.count()


def _weighted_terms(
    ar: Arithmetic, integrand: Integrand, q: Values, powers: range
) -> Iterator[tuple[Values, Rule, Values]]:
    """Some of the positive variances by their indices, a rule for them and its weighted terms; and then some more."""
    levels = np.floor(octave(ar, q))
    if ar.is_float and not np.all(np.abs(levels) < 900):
        raise LostPrecision("a variance is near the end of float64's range")
    distinct, firsts = np.unique(levels, return_index=True)
    rules: list[Any] = [None]
    # A long rule for a whole octave costs as much as three for one variance, so it waits for the third request.
    pays = (
        len(distinct) <= 8 if ar.is_float else len(distinct) == 1 and next(_requests(ar, integrand, distinct[0])) >= 2
    )
    if pays and len(powers) <= 4:
        rules = [_shared_rule(ar, integrand, int(level), powers) for level in distinct]
    groups = [np.flatnonzero(levels == level) for level in distinct]
    if None in rules:
        groups = [np.arange(len(q))]
        if len(q) <= 256:
            yield groups[0], *_resolved(ar, integrand, q, powers)
            return
        rules = [_resolved(ar, integrand, np.append(q[firsts], q.max()), powers)[0]]
    for rows, rule in zip(groups, rules, strict=True):
        for batch in np.array_split(rows, min(len(rows), 1 + len(rows) * rule.nodes.size // 500_000)):
            yield batch, rule, rule.weighted(ar, q[batch], powers)


def _means(ar: Arithmetic, integrand: Integrand, q: Values, powers: range, log_derivative: bool) -> Values:
    """E f^k and q d/dq of it, indexed by which of the two, by power and by variance."""
    if not np.all(q * powers[-1] < largest_variance(integrand)):
        raise InputError(
            f"The activation grows too fast to integrate against a Gaussian of variance {float(q.max()):.6g}: "
            "the expectation is infinite."
        )
    if len(integrand) == 1 and (length := period(integrand[0].value)):
        # From this variance on, the phase is uniform to working accuracy, and more periods add only work.
        q = np.minimum(q, ar.number((gaussian_reach(ar) * float(length) / (2 * math.pi)) ** 2))
    means, symmetry = ar.zeros((2, len(powers), len(q))), parity(integrand)
    positive = np.asarray(q > 0, dtype=bool)
    if not positive.all():
        means[0][:, ~positive] = ar.array([at_origin(integrand, k) for k in powers])[:, None]
    rows = np.flatnonzero(positive)
    if not rows.size or symmetry < 0 or all(piece.value == 0 for piece in integrand):
        return means
    for some, rule, weighted in _weighted_terms(ar, right_half(integrand) if symmetry else integrand, q[rows], powers):
        batch, weighted = rows[some], weighted.reshape(len(powers), len(some), -1)
        means[0][:, batch] = value = weighted.sum(axis=2)
        if ar.is_float:
            error = 1e-14 * abs(weighted).sum(axis=2) + ar.negligible / 2**40
            require_accuracy(ar, error, abs(value), "an integral cancels or underflows")
        if log_derivative:
            squares = (rule.nodes * rule.nodes).ravel()
            means[1][:, batch] = ((weighted * squares).sum(axis=2) / q[batch] - value) / 2
    return ar.settle(np.where(positive, means * (1 + symmetry), means))


def expect(ar: Arithmetic, integrand: Integrand, q: Values, *, log_derivative: bool = False) -> Values:
    """E f(√q γ) for a variance or an array of them; with ``log_derivative``, the pair (E f, q d/dq E f).

    The value has full relative accuracy, or `LostPrecision` is raised. The derivative is accurate beside E|f|.
    """
    means = _means(ar, integrand, np.ravel(q), _FIRST, log_derivative)
    value, change = (row.reshape(np.shape(q))[()] for row in means)
    return (value, change) if log_derivative else value


@lru_cache(maxsize=1024)
def expect_powers(ar: Arithmetic, integrand: Integrand, q: Values, order: int) -> tuple[Values, ...]:
    """E f, ..., E f^order for an f ≥ 0 at one variance. The powers share their nodes and exponentials."""
    batches = (range(first, min(first + _POWERS_AT_ONCE, order + 1)) for first in range(1, order + 1, _POWERS_AT_ONCE))
    return tuple(mean for powers in batches for mean in _means(ar, integrand, np.ravel(q), powers, False)[0, :, 0])
