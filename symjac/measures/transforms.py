"""m(z), the Stieltjes transform and the S-transform, of one law or of a product, at complex points."""

from contextlib import suppress
from functools import lru_cache
from typing import Literal

import numpy as np

from symjac.measures.base import Measure
from symjac.measures.branches import NEGATIVE, Branches, branch_numbers
from symjac.measures.equation import Equation, equation, split_angle
from symjac.measures.factors import Product
from symjac.measures.landscape import landscape
from symjac.measures.newton import Solution, Targets
from symjac.measures.pointwise import at_rows
from symjac.measures.resolvent import Resolvents
from symjac.measures.solver import Solver
from symjac.numbers.arithmetic import FLOAT, SMALLEST_FLOAT, Arithmetic, Values
from symjac.numbers.errors import InputError, LostPrecision
from symjac.numbers.exact import Numbers
from symjac.numbers.precision import FLOAT_TOLERANCE, multi, require_accuracy

_OUT_OF_RANGE = "m is outside the range of m(z), so it has no inverse or S-transform there. Try an m nearer to 0."


def reflected(ar: Arithmetic, values: Values, below: Values) -> Values:
    return np.where(below, ar.conj(values), values)


def upper_half(ar: Arithmetic, values: Values) -> tuple[Values, Values]:
    """Points reflected into the closed upper half-plane, and which of them were."""
    imag = ar.imag(values)
    return ar.settle(ar.complex(ar.real(values), abs(imag))), np.asarray(imag < 0, dtype=bool)


@lru_cache(maxsize=64)
def _resolvents(ar: Arithmetic, measures: tuple[Measure, ...]) -> Resolvents:
    return Resolvents(ar, measures)


def mgf(ar: Arithmetic, measure: Measure, w: Values) -> tuple[Values, Values]:
    """m_K(w) and m_K'(w), as complex numbers. Where 1/w is on the support, they are limits from above."""
    laws, (points, below) = _resolvents(ar, (measure,)), upper_half(ar, np.ravel(w))
    origin = np.asarray(points == 0, dtype=bool)
    sums = laws(np.where(origin, points - 1, points)[None])
    if not ar.isfinite(sums.mgf).all():
        raise LostPrecision("m_K is evaluated at a pole")
    require_accuracy(ar, ar.eps * sums.noise, abs(sums.mgf), "m_K is evaluated beside a pole")
    mean = measure.moments(ar, 1)[0] if origin.any() else 0
    value, slope = (
        np.where(origin, points, sums.mgf[0]),
        np.where(origin, points + mean, sums.change[0] / points),
    )
    return reflected(ar, value, below).reshape(np.shape(w)), reflected(ar, slope, below).reshape(np.shape(w))


def _real_inverse(laws: Resolvents, values: Values, rests: Values) -> Values:
    """The branch through w = 0, and on through w = ∞ if K keeps away from 0."""
    ar, w = laws.ar, np.empty_like(values)
    region = np.where(values > 0, 0, np.where(rests > 0, 1, 2))
    for pattern in np.unique(region, axis=1).T:
        columns = (region == pattern[:, None]).all(axis=0)
        numbers = tuple((0, NEGATIVE, len(blocks))[own] for own, blocks in zip(pattern, laws.blocks, strict=True))
        goal, start = (values[:, columns], rests[:, columns]), None
        if not all(own in branch_numbers(blocks) for own, blocks in zip(numbers, laws.blocks, strict=True)):
            raise InputError(_OUT_OF_RANGE)
        if not ar.is_float:  # a branch's end is costly to reach at length, and seldom matters
            with FLOAT.working(), suppress(LostPrecision):
                rough, rough_goal = (
                    Branches.chosen(_resolvents(FLOAT, laws.measures), numbers),
                    list(map(FLOAT.array, goal)),
                )
                if rough.reaches(rough_goal[0] * (1 + 1e-9), rough_goal[1]).all():
                    start = ar.array(rough.invert(*rough_goal))
        branches = Branches.chosen(laws, numbers)
        if start is None and not branches.reaches(*goal).all():
            raise InputError(_OUT_OF_RANGE)
        w[:, columns] = branches.point(branches.invert(*goal, start))[0]
    return ar.complex(w)


def _complex_inverse(laws: Resolvents, values: Values, start: Values = None) -> Values:
    """Continue w(m) from 0 along the ray to each m in the upper half-plane."""
    ar, means = laws.ar, laws.moments[:, :1]
    first = means * means / laws.moments[:, 1:] / 8
    share = ar.floats(np.minimum(first / abs(values), 1).min(axis=0))
    w = values * share / means
    if start is not None:
        w, share = start, np.ones(len(share))
    growth, done = np.full(len(share), 2.0), np.zeros(len(share))
    for _ in range(400):
        trial, goal = w, values * share
        tolerance = np.where(share < 1, 1e-3, ar.two_to(-ar.bits // 2))
        for _ in range(4 + int(np.log2(ar.bits / 53) + 2) * bool((share == 1).any())):
            sums = laws(trial)
            rest = goal + laws.positive_mass
            step = (
                -ar.log(sums.mgf / goal * (rest / sums.rest))
                * sums.mgf
                * sums.rest
                / (sums.change * laws.positive_mass)
            )
            moved, crossed = upper_half(ar, trial * ar.exp(np.where(abs(step) < 1.5, step, 0 * trial)))
            trial, good = moved, np.asarray((abs(step) < tolerance) & ~crossed, dtype=bool).all(axis=0)
            if good.all():
                break
        w, done = np.where(good, trial, w), np.where(good, share, done)
        if (done == 1).all():
            return w
        growth = np.where(good, np.minimum(growth**2, 2), np.sqrt(growth))
        if (growth < 1.001).any() or not done.all():
            break
        share = np.minimum(done * growth, 1)
    raise InputError(_OUT_OF_RANGE)


def inverse(laws: Resolvents, values: Values, rests: Values) -> Values:
    """w with m_K(w) = ``values``, continued from w = 0, for non-zero values in the closed upper half-plane."""
    ar, w = laws.ar, np.empty_like(values)
    real = np.asarray(ar.imag(values[0]) == 0, dtype=bool)
    if real.any():
        w[:, real] = _real_inverse(laws, ar.real(values[:, real]), ar.real(rests[:, real]))
    if not real.all():
        start = None
        if ar.bits > 128:
            with multi(64).working() as rough:
                start = _complex_inverse(_resolvents(rough, laws.measures), values[:, ~real])
        w[:, ~real] = _complex_inverse(laws, values[:, ~real], start)
    return w


def inverse_mgf(ar: Arithmetic, measure: Measure, m: Values) -> Values:
    """The complex w with m_K(w) = m, on the branch through 0."""
    laws, (w, below) = _resolvents(ar, (measure,)), upper_half(ar, np.ravel(m))
    away = np.asarray(w != 0, dtype=bool)
    if away.any():
        w[away] = inverse(laws, w[None, away], w[None, away] + laws.positive_mass)[0]
    return reflected(ar, w, below).reshape(np.shape(m))


def inverse_at(eq: Equation, m: Values, rest: Values, w: Values) -> tuple[Values, Values]:
    """z(m), given each law's w, and its relative error."""
    ar, logs = eq.ar, eq.logs(m, rest, w)
    whole = np.asarray(logs.turns == np.round(logs.turns))
    angle = logs.angle + ar.pi * np.where(whole, 0, logs.turns)
    return ar.exp(ar.complex(logs.size, angle)) * np.where(whole & (logs.turns % 2 == 1), -1, 1), ar.eps * logs.noise


def s_transform(ar: Arithmetic, product: Product, m: Values) -> Values:
    """S(m) = (1 + m) z(m)/m."""
    eq, (points, below) = equation(ar, product), upper_half(ar, np.ravel(m))
    if not points.size:
        return points.reshape(np.shape(m))
    # S is analytic at 0 and at -1, where z is not.
    origin = np.asarray(points == 0, dtype=bool)
    points = np.where(origin, points - eq.rank / 2, points)
    if np.any(points == -1):
        if ar.is_float:
            raise LostPrecision("a limit needs more than float64")
        points = np.where(points == -1, points + ar.two_to(-ar.bits * 3 // 4), points)
    rest = points + eq.rank
    w = np.empty((0, len(points)), dtype=points.dtype)
    if eq.laws is not None:
        w = inverse(eq.laws, points / eq.widths, eq.shifted(points, rest, eq.law_ranks, eq.law_offsets) / eq.widths)
    z, error = inverse_at(eq, points, rest, w)
    require_accuracy(ar, error + ar.eps * eq.rank / abs(rest), 1, "m is close to a pole of the S-transform")
    result = reflected(
        ar, np.where(origin, ar.complex(ar.exp(-eq.log_mean)), z * (1 + points) / points), below
    ).reshape(np.shape(m))
    if not ar.is_float and not ar.isfinite(result).all():
        raise InputError("m is a pole of the S-transform.")
    if np.any(result == 0) and ar.is_float:
        raise LostPrecision("the S-transform underflows")
    return result


def solve_off_axis(solver: Solver, ar: Arithmetic, z: Values, rows: Values) -> Solution:
    """The solution at non-zero z in the closed upper half-plane."""
    angle, negative = split_angle(ar, z)
    return solver(ar, Targets(ar.settle(ar.log(abs(z))), angle, negative.astype(int)), rows)


class Transform:
    """m(z) or f(ζ) at some points, for `precision.deliver_each`. On the support, the limit from above."""

    def __init__(self, product: Product, points: Numbers, kind: Literal["mgf", "stieltjes"]) -> None:
        self.product, self.points, self.kind, self.solver = product, points, kind, Solver(product)

    def evaluate(self, ar: Arithmetic, points: Values, rows: Values) -> tuple[Values, Values]:
        eq, land, (points, below) = (
            equation(ar, self.product),
            landscape(ar, self.product),
            upper_half(ar, points),
        )
        origin, stieltjes = np.asarray(points == 0, dtype=bool), self.kind == "stieltjes"
        if stieltjes and origin.any():
            if land.zero_mass != 0 or land.extreme(-1).kind == "open":
                raise InputError("ζ = 0 is in the law's support, where the Stieltjes transform has no value.")
            points = np.where(origin, points - ar.eps * ar.exp(land.extreme(-1).log_position), points)
        points = np.where(points == 0, points - 1, points)
        z = ar.conj(1 / points) if stieltjes else points
        for location in land.atom_logs:
            if np.any(abs(z * ar.exp(location) - 1) < 8 * ar.eps * (1 + abs(location))):
                raise InputError("The point is at an atom of the law, where this transform has a pole.")
        solution = solve_off_axis(self.solver, ar, upper_half(ar, z)[0], rows)
        m, rest = eq.moment_function(solution.v)
        error = solution.noise * abs(m * rest / (eq.rank * solution.slope))
        value = eq.shifted(m, rest, 1, eq.zero_mass) if stieltjes else m
        error = np.where(solution.found, error / abs(value), ar.number(np.inf))
        value = -ar.conj(value) / points if stieltjes else np.where(origin, value - value, value)
        return reflected(ar, value, below), error

    def in_float(self) -> tuple[Values, Values]:
        points = np.ravel(self.points.to(FLOAT))
        values, errors = self.evaluate(FLOAT, points, np.arange(len(points)))
        return values, (errors <= FLOAT_TOLERANCE) & np.isfinite(values) & (
            (np.abs(values) >= SMALLEST_FLOAT) | (points == 0)
        )

    def in_multi(self, ar: Arithmetic, rows: Values) -> Values:
        values, errors = self.evaluate(ar, at_rows(self.points, ar, rows), rows)
        if not np.all(errors < 2.0**-24):
            raise LostPrecision("the solver did not converge on the right branch; the point may be an edge")
        return values


def subordination(ar: Arithmetic, product: Product, first: Product, zeta: Values, solver: Solver) -> Values:
    """The pair (h, k) of Theorem 3.1, where ``first`` is ν_K. By (3.89), h = -z_K(m) and k = -m/h."""
    eq, own, (points, below) = equation(ar, product), equation(ar, first), upper_half(ar, np.ravel(zeta))
    solution = solve_off_axis(solver, ar, upper_half(ar, 1 / points)[0], np.arange(len(points)))
    if not solution.found.all():
        raise LostPrecision("the solver did not converge on the right branch")
    m, rest = eq.moment_function(solution.v)
    z, error = inverse_at(own, m, rest + (own.rank - eq.rank), solution.w[own.rows_in(eq.diagonals)])
    sensitivity = (1 + abs(solution.w_slope).sum(axis=0) + abs(own.exponents).sum()) / abs(solution.slope)
    require_accuracy(ar, error + solution.noise * sensitivity, 1, "ζ is close to an edge")
    return reflected(ar, np.stack([-z, m / z]), ~below).reshape(2, *np.shape(zeta))
