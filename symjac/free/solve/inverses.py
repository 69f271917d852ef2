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
from symjac.free.nodes.halfplane import log, reflected, upper_half
from symjac.free.nodes.product import Product
from symjac.free.nodes.product_stack import LogZ
from symjac.free.solve.equation import ProductEquation, Targets
from symjac.free.solve.newton import Solution, newton
from symjac.free.solve.paths import Paths, follow, from_scratch
from symjac.free.solve.real import hold
from symjac.free.transform.measure import Measure
from symjac.numerics.arithmetic import Arithmetic, Complex, Complexes, Indices, Mask, Real, Reals
from symjac.numerics.precision import climb, preceding, require_accuracy
from symjac.numerics.roots import solve_bracketed

Equations = Callable[[Arithmetic], ProductEquation]

_OUT_OF_RANGE = "m is outside the range of m(z), so it has no inverse or S-transform there. Try an m nearer to 0."
_NEAR_ENOUGH, _FARTHEST = 0.01, 1e9  # in log v, to end a search, and in log z, to bound it
_SMALL_M = 1 / 8  # times 1/spread: here every unknown is nearly proportional to m


@dataclass(frozen=True)
class NegativeAxis:
    """z(m) for -c < m < 0, where z is negative."""

    log_z: Reals  # log |z|
    slope: Reals  # d log z/d log v
    noise: Reals  # the rounding error in log z, in units of eps


def _continued(eq: ProductEquation, m: Complexes, rest: Complexes) -> tuple[Complexes, Mask]:
    """Rough unknowns on the rays from 0 to these m, and which were reached.

    The path's coordinate is log m, or log v on the negative axis, where the unknowns are powers of v as m → -c.
    """
    ar, is_real = eq.ar, np.asarray(eq.ar.imag(m) == 0, dtype=bool)
    goal, size = np.where(is_real, m / rest, m), ar.settle(np.minimum(_SMALL_M / eq.spread, abs(m) / 2))

    def coordinate(_: Complexes, logs: LogZ, rows: Indices) -> tuple[Complexes, Complexes]:
        here = np.where(is_real[rows], logs.m / logs.rest, logs.m)
        return log(ar, goal[rows] / here), np.where(is_real[rows], 1 + 0 * here, logs.rest / eq.rank)

    x = ar.settle(eq.start(-size, eq.rank - size) * (-m / abs(m)))
    paths = Paths.straight(ar, x, 1 + 0 * x, ar.complex(ar.log(abs(np.where(is_real, x[0], size) / goal))))
    follow(eq, paths, coordinate, ar.zeros(len(m)), ~is_real)
    return paths.x, ~paths.is_lost


def _by_search_in_z(eq: ProductEquation, m: Complexes, rest: Complexes) -> tuple[Complexes, Mask]:
    """The same at negative m, where an unknown may pass through ∞ on the way. Only a path in z can go round that."""
    ar, goal = eq.ar, eq.ar.log(abs(m / rest))
    last = Solution.guess(ar, ar.zeros((len(eq.labels), len(m)), is_complex=True))

    def miss(size: Reals, rows: Indices) -> tuple[Reals, Reals]:
        target = Targets.at_angle(ar, size, turns=1)
        solution = newton(eq, last.x[:, rows], target) if last.found.any() else last[rows]
        if (lost := np.flatnonzero(~solution.found)).size:
            solution[lost] = from_scratch(eq, target[lost])
        last[rows], change = solution, ar.log(abs(solution.x[0])) - goal[rows]
        change = np.where(abs(change) < _NEAR_ENOUGH, 0 * change, change)
        return np.where(solution.found, change, change * np.nan), ar.real(solution.rates[0])

    start = ar.settle(goal + ar.log(eq.rank) - eq.log_mean)
    solve_bracketed(ar, miss, start - _FARTHEST, start + _FARTHEST, start=start, floor=1, stride=8.0)
    return last.x, last.found


def _on_real_line(
    eq: ProductEquation, start: Complexes | None, m: Reals, rest: Reals, tolerance: Real
) -> tuple[Complexes, LogZ]:
    """The real unknowns and log z at these real m. With v held, Newton's method solves for the factors' unknowns."""
    ar, guess, is_negative = eq.ar, eq.start(m, rest), np.asarray((m < 0) & (rest > 0), dtype=bool)
    x = guess.copy() if start is None else start
    if start is None and is_negative.any() and not eq.tree.has_only_leaves:  # a sum's guess is poor as m → -c
        search = _continued if eq.tree.keeps_signs else _by_search_in_z
        rough, found = search(eq, ar.complex(m[is_negative]), ar.complex(rest[is_negative]))
        if not found.all():
            raise LostPrecision("the equations of a sum cancel as λ → 0")
        x[:, is_negative] = ar.complex(ar.real(rough))
    x = np.concatenate([guess[:1], x[1:]])
    x, logs, found = hold(eq, x, eq.tree.ranges(ar.real(x)), 0, tolerance)
    if not eq.tree.keeps_signs:  # there may be other real roots
        found &= eq.is_limit_from_above(x, logs, -1) | ~is_negative
    if np.any(~found & is_negative):
        raise LostPrecision("the inverse of m(z) overflows or cancels")
    if not found.all():
        raise InputError(_OUT_OF_RANGE)
    return x, logs


def _off_real_line(
    eq: ProductEquation, start: Complexes | None, m: Complexes, rest: Complexes, tolerance: Real
) -> tuple[Complexes, LogZ]:
    """Newton's method with v held. The answer must have every unknown in its own half-plane."""
    ar, (x, found) = eq.ar, _continued(eq, m, rest) if start is None else (start, np.ones(1, dtype=bool))
    x = eq.confine(np.concatenate([ar.settle(m / rest)[None], x[1:]]))
    for _ in range(2 * ar.bits.bit_length() * found.all()):
        steps = eq.steps(eq.log_z(x), 0 * m)
        x = eq.confine(moved := ar.settle(x * ar.exp(steps)))
        if np.all((abs(steps) < tolerance) & (x == moved)):
            return x, eq.log_z(x)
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
        parts.append(_off_real_line(eq, own, m[~is_real], rest[~is_real], tolerance))
    order = np.argsort(np.argsort(~is_real, kind="stable"))
    return np.concatenate([x for x, _ in parts], axis=1)[:, order], LogZ.joined([logs for _, logs in parts])[order]


def negative_axis(equations: Equations, ar: Arithmetic, m: Reals, rest: Reals, *, exact: bool) -> NegativeAxis:
    """Unless ``exact``, the slope has half its digits.

    A law that is moved down towards 0 has m + c only as a difference of large terms, and so takes longer arithmetics.
    """

    def compute(own: Arithmetic) -> NegativeAxis:
        logs = inverse(equations, own, own.complex(own.array(m)), own.complex(own.array(rest)), exact=exact)[1]
        parts = logs.size + own.real(logs.shift), own.real(logs.slope), 1 + logs.noise * (own.eps / ar.eps)
        return NegativeAxis(*map(ar.array, parts))

    return compute(ar) if equations(ar).tree.keeps_signs else climb(compute, ar, most_bits=4 * ar.bits)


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
