"""z(m), the inverse of m(z) through 0, and the S-transform S(m) = (1 + m) z(m)/m.

With m given, only the factors' unknowns are left to find. For real m they are real. For complex m they are continued
from m = 0 along the ray.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import sympy as sp

from symjac.errors import InputError, LostPrecision
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.halfplane import reflected, upper_half
from symjac.free.nodes.product import Product
from symjac.free.nodes.products import LogZ
from symjac.free.solve.equation import ProductEquation
from symjac.free.solve.real import hold
from symjac.free.transform.measure import Measure
from symjac.numerics.arithmetic import Arithmetic, Complex, Complexes, Real, Reals
from symjac.numerics.precision import preceding, require_accuracy

Equations = Callable[[Arithmetic], ProductEquation]

_OUT_OF_RANGE = "m is outside the range of m(z), so it has no inverse or S-transform there. Try an m nearer to 0."
_MOST_LEGS = 400
_LEG_TOLERANCE = 1e-3  # on the last Newton step of a leg that only starts the next
_CORRECTIONS = 8  # Newton steps after a leg along the real line
_SMALL_M = 1 / 8  # times 1/spread: here every unknown is nearly proportional to m
_LONGEST_STEP = 1.5  # in a log x; a longer one means that the leg was too long


@dataclass(frozen=True)
class NegativeAxis:
    """z(m) for -c < m < 0, where z is negative."""

    log_z: Reals  # log |z|
    slope: Reals  # d log z/d log v
    noise: Reals  # the rounding error in log z, in units of eps


def _down_negative_axis(eq: ProductEquation, v: Reals) -> Complexes:
    """Rough unknowns at negative v, continued from near 0. A sum's are far from linear in v as m → -c."""
    ar, goal = eq.ar, eq.ar.log(-v)
    reached = np.minimum(goal, ar.log(_SMALL_M / eq.spread))
    x = eq.start(*eq.mgf(ar.complex(ar.settle(-ar.exp(reached)))[None]))
    x, logs, _ = hold(eq, x, eq.tree.ranges(ar.real(x)), 0, _LEG_TOLERANCE)
    slopes, length = ar.real(logs.slopes), np.full(len(v), _LONGEST_STEP)
    while (rows := np.flatnonzero((reached < goal) & (length > _LEG_TOLERANCE))).size:
        step = np.minimum(goal[rows] - reached[rows], ar.array(length[rows]))
        trial = ar.settle(x[:, rows] * ar.exp(np.concatenate([step[None], slopes[:, rows] * step])))
        trial, logs, found = hold(eq, trial, eq.tree.ranges(ar.real(trial)), 0, _LEG_TOLERANCE, _CORRECTIONS)
        good = rows[found]
        x[:, good], slopes[:, good] = trial[:, found], ar.real(logs.slopes)[:, found]
        reached[good] = np.where(step < length[rows], goal[rows], ar.settle(reached[rows] + step))[found]
        length[rows] *= np.where(found, 2, 1 / 4)
    return x


def _on_real_line(
    eq: ProductEquation, start: Complexes | None, m: Reals, rest: Reals, tolerance: Real
) -> tuple[Complexes, LogZ]:
    ar, guess, is_negative = eq.ar, eq.start(m, rest), np.asarray((m < 0) & (rest > 0), dtype=bool)
    x = guess.copy() if start is None else start
    if start is None and is_negative.any() and not eq.tree.has_only_leaves:
        x[:, is_negative] = _down_negative_axis(eq, ar.real(guess[0, is_negative]))
    x, logs, found = hold(eq, np.concatenate([guess[:1], x[1:]]), eq.tree.ranges(ar.real(guess)), 0, tolerance)
    if np.any(~found & is_negative):
        raise LostPrecision("the inverse of m_K overflows")
    if not found.all():
        raise InputError(_OUT_OF_RANGE)
    return x, logs


def _along_rays(
    eq: ProductEquation, start: Complexes | None, m: Complexes, rest: Complexes, tolerance: Real
) -> tuple[Complexes, LogZ]:
    """Each leg multiplies m by at most 2, and by less if Newton's method then leaves a half-plane."""
    ar, share = eq.ar, np.ones(len(m))
    if start is not None:
        x = start
    else:
        share = ar.floats(np.minimum(_SMALL_M / (eq.spread * abs(m)), 1))
        size = abs(m) * share
        x = eq.start(-size, eq.rank - size) * (-m / abs(m))
    growth, reached = np.full(len(m), 2.0), np.zeros(len(m))
    for _ in range(_MOST_LEGS):
        v = np.where(share < 1, m * share / (m * share + eq.rank), m / rest)
        trial = eq.confine(np.concatenate([v[None], x[1:]]))
        for _ in range(4 + int(np.log2(ar.bits / 53) + 2) * bool((share == 1).any())):
            steps = eq.steps(eq.log_z(trial), 0 * v)
            moved = ar.settle(trial * ar.exp(np.where(abs(steps) < _LONGEST_STEP, steps, 0 * trial)))
            trial = eq.confine(moved)
            short = abs(steps) < np.where(share < 1, _LEG_TOLERANCE, tolerance)
            if (good := np.asarray(short & (trial == moved), dtype=bool).all(axis=0)).all():
                break
        x, reached = np.where(good, trial, x), np.where(good, share, reached)
        if (reached == 1).all():
            return x, eq.log_z(x)
        growth = np.where(good, np.minimum(growth**2, 2), np.sqrt(growth))
        if (growth < 1 + _LEG_TOLERANCE).any() or not reached.all():
            break
        share = np.minimum(reached * growth, 1)
    raise InputError(_OUT_OF_RANGE)


def inverse(
    equations: Equations, ar: Arithmetic, m: Complexes, rest: Complexes, *, exact: bool
) -> tuple[Complexes, LogZ]:
    """The unknowns and the equation at non-zero m of the closed upper half-plane, where ``rest`` is m + c.

    Unless ``exact``, the unknowns have half their digits, which is enough for log z with its shift.
    """
    eq, start = equations(ar), None
    if len(eq.labels) == 1:
        return (x := ar.settle(m / rest)[None]), eq.log_z(x)
    if not ar.is_float:
        with (shorter := preceding(ar)).working(), suppress(LostPrecision, InputError):
            rough = inverse(equations, shorter, shorter.array(m), shorter.array(rest), exact=True)[0]
            start = ar.array(rough[eq.rows_in(equations(shorter).labels)])
    tolerance, is_real = ar.two_to(-ar.bits // 2 - 2), np.asarray(ar.imag(m) == 0, dtype=bool)
    parts = []
    if is_real.any():
        own = None if start is None else start[:, is_real]
        x, logs = _on_real_line(eq, own, ar.real(m[is_real]), ar.real(rest[is_real]), tolerance)
        if exact:
            x = ar.settle(x * ar.exp(ar.real(eq.steps(logs, 0 * logs.slope))))
            logs = eq.log_z(x)
        parts.append((x, logs))
    if not is_real.all():
        own = None if start is None else start[:, ~is_real]
        parts.append(_along_rays(eq, own, m[~is_real], rest[~is_real], tolerance))
    order = np.argsort(np.argsort(~is_real, kind="stable"))
    return np.concatenate([x for x, _ in parts], axis=1)[:, order], LogZ.joined([logs for _, logs in parts])[order]


def negative_axis(equations: Equations, ar: Arithmetic, m: Reals, rest: Reals, *, exact: bool) -> NegativeAxis:
    """Unless ``exact``, the slope has half its digits."""
    logs = inverse(equations, ar, ar.complex(m), ar.complex(rest), exact=exact)[1]
    return NegativeAxis(logs.size + ar.real(logs.shift), ar.real(logs.slope), logs.noise)


def z_of(ar: Arithmetic, logs: LogZ) -> tuple[Complexes, Reals]:
    """z and its relative error. Whole half turns become a sign, so that a real z stays real."""
    whole = np.asarray(logs.turns == np.round(logs.turns))
    log_z = ar.complex(logs.size, logs.angle + ar.pi * np.where(whole, 0, logs.turns)) + logs.shift
    return ar.exp(log_z) * np.where(whole & (logs.turns % 2 == 1), -1, 1), ar.eps * logs.noise


def s_transform(equations: Equations, ar: Arithmetic, m: Complexes) -> Complexes:
    """S at any m in the range of m(z). It is analytic at 0 and at -1, where z is not."""
    eq, (points, below) = equations(ar), upper_half(ar, np.ravel(m))
    if not points.size:
        return points.reshape(np.shape(m))
    at_origin = np.asarray(points == 0, dtype=bool)
    points = np.where(at_origin, points - eq.rank / 2, points)
    if np.any(points == -1):
        if ar.is_float:
            raise LostPrecision("a limit needs more than float64")
        points = np.where(points == -1, points + ar.two_to(-ar.bits * 3 // 4), points)
    rest = points + eq.rank
    z, error = z_of(ar, inverse(equations, ar, points, rest, exact=False)[1])
    require_accuracy(ar, error + ar.eps * eq.rank / abs(rest), 1, "m is close to a pole of the S-transform")
    values = np.where(at_origin, ar.complex(ar.exp(-eq.log_mean)), z * (1 + points) / points)
    if not ar.is_float and not ar.isfinite(values).all():
        raise InputError("m is a pole of the S-transform.")
    ar.require_range(values[ar.isfinite(values)], "the S-transform", margin=1, zero_ok=not np.any(z == 0))
    return reflected(ar, values, below).reshape(np.shape(m))


@lru_cache(maxsize=32)  # a derivation's formulas ask for the same laws at point after point
def _equation_of(laws: tuple[Measure, ...], ar: Arithmetic) -> ProductEquation:
    return ProductEquation(ar, Product(tuple((Diagonal(law), sp.S.One) for law in laws)))


def inverse_mgfs(ar: Arithmetic, laws: Sequence[Measure], m: Complex) -> list[Complex]:
    """For each law, the w with m_K(w) = m on the branch through 0. Laws of one family share their quadrature."""
    equations, (point, below) = partial(_equation_of, tuple(laws)), upper_half(ar, ar.array([m]))
    if point[0] == 0:
        return [point[0]] * len(laws)
    x = inverse(equations, ar, point, point + equations(ar).rank, exact=True)[0]
    found = equations(ar).by_node(reflected(ar, x, below)[:, 0])
    for gate in (node for node in map(Diagonal, laws) if node not in found):
        found[gate] = ar.complex(1) * m / (m + ar.number(gate.rank)) / ar.number(gate.atom_deficits()[0][0])
    return [found[Diagonal(law)] for law in laws]
