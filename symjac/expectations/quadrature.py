"""E f(√q γ) by adaptive quadrature, for a piecewise analytic f, in float64 or multiprecision."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp

from symjac.expectations.panels import (
    clipped,
    dyadic_cuts,
    gaussian_reach,
    halved,
    last_coefficients,
    legendre_rule,
    octave,
    panel_nodes,
    panel_order,
)
from symjac.formulas.pieces import Piece, around_zero, is_zero
from symjac.formulas.shape import tail
from symjac.formulas.validation import one_sided
from symjac.formulas.zeros import landmarks
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.errors import InputError, LostPrecision, PrecisionError
from symjac.numbers.evaluation import evaluator
from symjac.numbers.precision import require_accuracy
from symjac.numbers.rows import Rows
from symjac.symbols import x

Integrand = tuple[Piece, ...]  # covers the line from left to right

MAX_NODES = 2_000_000
_FAST_GROWERS = (sp.exp, sp.cosh, sp.sinh, sp.erfi, sp.gamma, sp.sech, sp.erfc)


@lru_cache(maxsize=1024)
def parity(integrand: Integrand) -> int:
    """1 for an even function, -1 for an odd one, and otherwise 0."""
    pairs = list(zip(integrand, reversed(integrand), strict=True))
    if any(a.lower != -b.upper for a, b in pairs):
        return 0
    for sign in (1, -1):
        if all(is_zero(a.value - sign * b.value.subs(x, -x), float(a.lower), float(a.upper)) for a, b in pairs):
            return sign
    return 0


def right_half(integrand: Integrand) -> Integrand:
    return tuple(Piece(p.lower if p.lower > 0 else sp.S.Zero, p.upper, p.value) for p in integrand if p.upper > 0)


@lru_cache(maxsize=1024)
def largest_variance(integrand: Integrand) -> float:
    """The variance from which on E|f| is infinite."""
    rate = 0.0
    for piece, side in ((integrand[0], -1), (integrand[-1], 1)):
        end = piece.upper if side > 0 else piece.lower
        in_exponent = any(power.exp.has(x) for power in piece.value.atoms(sp.Pow))
        if not end.is_finite and (piece.value.has(*_FAST_GROWERS) or in_exponent):
            rate = max(rate, tail(piece.value, side).gaussian_rate)
    return (1 - 1e-9) / (2 * rate) if rate else math.inf


def gaussian_density(ar: Arithmetic, points: Values, q: Values) -> Values:
    return ar.exp(points * points * (-0.5 / q)) / ar.sqrt(2 * ar.pi * q)


@dataclass(frozen=True)
class Rule(Rows):
    """Panels on which an integrand is resolved. ``terms`` holds weight × value, one panel to a row."""

    piece: Values
    left: Values
    right: Values
    nodes: Values
    terms: Values

    def weighted(self, ar: Arithmetic, q: Values) -> Values:
        """Terms times the Gaussian density, indexed by variance, panel and node."""
        if ar.bits < 500 or not len(self.piece):
            return self.terms * gaussian_density(ar, self.nodes, q[:, None, None])
        panels = list(zip(ar.settle(self.left), ar.settle(self.right), strict=True))
        return self.terms * np.array([[_panel_density(ar, *ends, v) for ends in panels] for v in ar.settle(q)])


@lru_cache(maxsize=128)
def _panel_density(ar: Arithmetic, left: Values, right: Values, q: Values) -> Values:
    """Long exponentials cost more than all the rest, and integrands share their panels."""
    return gaussian_density(ar, panel_nodes(ar, ar.array([left]), ar.array([right]))[0][0], q)


def _sample(ar: Arithmetic, integrand: Integrand, piece: Values, left: Values, right: Values) -> Rule:
    nodes, terms = panel_nodes(ar, left, right)
    for index in np.unique(piece):
        terms[piece == index] *= evaluator(integrand[index].value, x)(ar, nodes[piece == index], floor=ar.negligible)
    if not ar.isfinite(terms).all():
        raise LostPrecision("an integrand overflows")
    return Rule(piece, left, right, nodes, terms)


def _starting_rule(ar: Arithmetic, integrand: Integrand, q: Values) -> Rule:
    """Dyadic panels, out to where the integrand is negligible for every variance."""
    scales = octave(ar, q) / 2
    marks = {mark for piece in integrand for mark in landmarks(piece.value)}
    features = [abs(float(piece.upper)) for piece in integrand[:-1]] + [abs(centre) for centre, _ in marks]
    near = [math.log2(f) + 2 for f in features if f and math.log2(f) < scales.max() + 12]
    widest = math.ceil(max([scales.max() + math.log2(gaussian_reach(ar)) + 1, *near]))
    ends = [(ar.number(piece.lower), ar.number(piece.upper)) for piece in integrand]
    for _ in range(40):
        cuts = dyadic_cuts(ar, marks, math.floor(scales.min()) + 1, widest)
        panels = [(i, *clipped(ar, cuts, *ends[i])) for i, piece in enumerate(integrand) if piece.value != 0]
        rule = Rule.joined([_sample(ar, integrand, np.full(len(a), i), a, b) for i, a, b in panels])
        sizes = abs(rule.weighted(ar, q[[scales.argmax()]])[0]).sum(axis=1)
        outer = np.asarray(np.maximum(abs(rule.left), abs(rule.right)) > ar.two_to(widest - 1), dtype=bool)
        if sizes[outer].sum() < ar.eps * sizes.sum():
            return rule
        if ar.is_float and not sizes.sum() > 0:
            break
        widest = math.ceil(max(widest + 1, 0 if sizes.size else math.log2(min(f for f in features if f)) + 2))
    raise LostPrecision("an integral underflows, or its integrand decays too slowly")


def resolve(ar: Arithmetic, integrand: Integrand, q: Values) -> Rule:
    """Halve panels until the integrand's Legendre series has died out on each, for every variance in ``q``."""
    # Float64 has no second run to check it, so it trusts the squaring of the error much less.
    power = 1.25 if ar.is_float else 1.875
    rule, weights = _starting_rule(ar, integrand, q), legendre_rule(ar, panel_order(ar))[1]
    kept, kept_size, count = [], 0, 0
    while True:
        weighted = rule.weighted(ar, q)
        sizes = ar.settle(abs(weighted).sum(axis=2))
        total = (kept_size + sizes.sum(axis=1))[:, None]
        relevant = np.asarray(sizes > total * ar.eps / 256, dtype=bool)
        roughness = ar.settle(2 * last_coefficients(ar, weighted / weights)[1] / sizes)
        # Rounding moves a node by its own size times eps, which is much beside a panel that is narrow.
        jitter = ar.eps * (64 + 32 * abs(rule.left) / (rule.right - rule.left))
        rough = relevant & (roughness**power * sizes > ar.eps * total) & (roughness > jitter)
        split = rough.any(axis=0)
        kept.append(rule[relevant.any(axis=0) & ~split])
        if not split.any():
            return Rule.joined(kept)
        kept_size = kept_size + sizes[:, ~split].sum(axis=1)
        count += 2 * int(split.sum()) * panel_order(ar)
        if count > MAX_NODES // (1 if ar.is_float else 4):
            raise PrecisionError("The activation varies too fast for quadrature at this variance.")
        rule = _sample(ar, integrand, *halved(ar, rule.piece[split], rule.left[split], rule.right[split]))


@lru_cache(maxsize=256)
def _shared_rule(ar: Arithmetic, integrand: Integrand, level: int) -> Rule | None:
    """One rule for all variances in [2^level, 2^(level+1)], unless the mass is far out and moves with q."""
    q = ar.array([ar.two_to(level), ar.two_to(level + 1)])
    if not q[1] < largest_variance(integrand):
        return None
    rule = resolve(ar, integrand, q)
    sizes = abs(rule.weighted(ar, q[1:]))[0]
    central = np.asarray(rule.nodes * rule.nodes < 16 * q[0], dtype=bool)
    return rule if 2 * sizes[central].sum() > sizes.sum() else None


def at_origin(integrand: Integrand) -> sp.Expr:
    """The limit as q → 0."""
    return sum(one_sided(piece.value, sp.S.Zero, side) for piece, side in around_zero(integrand)) / 2


def expect(ar: Arithmetic, integrand: Integrand, q: Values, *, log_derivative: bool = False) -> Values:
    """E f(√q γ) for a variance or an array of them; with ``log_derivative``, the pair (E f, q d/dq E f).

    The value has full relative accuracy, or `LostPrecision` is raised. The derivative is accurate beside E|f|.
    """
    shape, q = np.shape(q), np.ravel(q)
    if not np.all(q < largest_variance(integrand)):
        raise InputError(
            f"The activation grows too fast to integrate against a Gaussian of variance {float(q.max()):.6g}: "
            "the expectation is infinite."
        )
    value, change = ar.zeros(q.shape), ar.zeros(q.shape)
    positive = np.asarray(q > 0, dtype=bool)
    if not positive.all():
        value[~positive] = ar.number(at_origin(integrand))
    if positive.any() and parity(integrand) >= 0 and any(piece.value != 0 for piece in integrand):
        half, variances = (right_half(integrand) if parity(integrand) else integrand), q[positive]
        levels = np.floor(octave(ar, variances))
        if ar.is_float and not np.all(np.abs(levels) < 900):
            raise LostPrecision("a variance is near the end of float64's range")
        rule = _shared_rule(ar, half, int(levels[0])) if np.ptp(levels) == 0 else None
        if rule is None:
            order = np.argsort(levels)
            probes = order if len(order) <= 256 else order[np.unique(levels[order], return_index=True)[1]]
            rule = resolve(ar, half, variances[np.append(probes, order[-1:] if len(order) > 256 else probes[:0])])
        step = max(1, 500_000 // max(1, rule.nodes.size))
        for start in range(0, len(variances), step):
            rows, part = np.flatnonzero(positive)[start : start + step], variances[start : start + step]
            weighted = rule.weighted(ar, part).reshape(len(part), -1) * (1 + parity(integrand))
            value[rows] = weighted.sum(axis=1)
            if ar.is_float:
                error = 1e-14 * abs(weighted).sum(axis=1) + ar.negligible / 2**40
                require_accuracy(ar, error, abs(value[rows]), "an integral cancels or underflows")
            if log_derivative:
                squares = rule.nodes.ravel() * rule.nodes.ravel()
                change[rows] = ((weighted * squares).sum(axis=1) / part - value[rows]) / 2
    value, change = ar.settle(value).reshape(shape)[()], ar.settle(change).reshape(shape)[()]
    return (value, change) if log_derivative else value
