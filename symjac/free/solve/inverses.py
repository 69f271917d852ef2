"""The inverse of m(z) through 0, of one law or of a product, and the S-transform that follows from it."""

from contextlib import suppress

import numpy as np

from symjac.errors import InputError, LostPrecision
from symjac.free.nodes.factors import Product
from symjac.free.solve.equation import Equation, Logs, equation
from symjac.free.solve.halfplane import reflected, upper_half
from symjac.free.transform.branches import NEGATIVE, Branches, branch_numbers
from symjac.free.transform.measure import Measure
from symjac.free.transform.resolvent import Resolvents, resolvents
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import multi, require_accuracy

_OUT_OF_RANGE = "m is outside the range of m(z), so it has no inverse or S-transform there. Try an m nearer to 0."


def _real_inverse(laws: Resolvents, values: Values, rests: Values, tolerance: Values) -> Values:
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
                    Branches.chosen(resolvents(FLOAT, laws.measures), numbers),
                    list(map(FLOAT.array, goal)),
                )
                if rough.reaches(rough_goal[0] * (1 + 1e-9), rough_goal[1]).all():
                    start = ar.array(rough.invert(*rough_goal))
        branches = Branches.chosen(laws, numbers)
        if start is None and not branches.reaches(*goal).all():
            raise InputError(_OUT_OF_RANGE)
        w[:, columns] = branches.point(branches.invert(*goal, start, tolerance=tolerance))[0]
    return ar.complex(w)


def _complex_inverse(laws: Resolvents, values: Values, last_tolerance: Values, start: Values = None) -> Values:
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
        tolerance = np.where(share < 1, 1e-3, last_tolerance)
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


def inverse(laws: Resolvents, values: Values, rests: Values, *, exact: bool = True) -> Values:
    """w with m_K(w) = ``values``, continued from w = 0, for non-zero values in the closed upper half-plane."""
    ar, w = laws.ar, np.empty_like(values)
    tolerance = ar.two_to(-ar.bits * (6 if exact else 3) // 10)  # on Newton's last step, whose square is the error
    real = np.asarray(ar.imag(values[0]) == 0, dtype=bool)
    if real.any():
        w[:, real] = _real_inverse(laws, ar.real(values[:, real]), ar.real(rests[:, real]), tolerance)
    if not real.all():
        start = None
        if ar.bits > 128:
            with multi(64).working() as rough:
                start = _complex_inverse(resolvents(rough, laws.measures), values[:, ~real], rough.two_to(-48))
        w[:, ~real] = _complex_inverse(laws, values[:, ~real], max(tolerance, ar.two_to(-ar.bits // 2)), start)
    return w


def inverse_mgf(ar: Arithmetic, measure: Measure, m: Values) -> Values:
    """The complex w with m_K(w) = m, on the branch through 0."""
    laws, (w, below) = resolvents(ar, (measure,)), upper_half(ar, np.ravel(m))
    away = np.asarray(w != 0, dtype=bool)
    if away.any():
        w[away] = inverse(laws, w[None, away], w[None, away] + laws.positive_mass)[0]
    return reflected(ar, w, below).reshape(np.shape(m))


def inverse_logs(eq: Equation, m: Values, rest: Values, *, exact: bool = False) -> Logs:
    """The equation at these m. Unless ``exact``, the w have half their digits, and log z needs its shift."""
    w = np.empty((0, len(m)), dtype=m.dtype)
    if eq.laws is not None:
        w = inverse(eq.laws, *eq.law_values(m, rest), exact=exact)
    return eq.logs(m, rest, w)


def z_of(ar: Arithmetic, logs: Logs) -> tuple[Values, Values]:
    """z and its relative error."""
    whole = np.asarray(logs.turns == np.round(logs.turns))
    log_z = ar.complex(logs.size, logs.angle + ar.pi * np.where(whole, 0, logs.turns)) + logs.shift
    return ar.exp(log_z) * np.where(whole & (logs.turns % 2 == 1), -1, 1), ar.eps * logs.noise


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
    z, error = z_of(ar, inverse_logs(eq, points, rest))
    require_accuracy(ar, error + ar.eps * eq.rank / abs(rest), 1, "m is close to a pole of the S-transform")
    result = reflected(
        ar, np.where(origin, ar.complex(ar.exp(-eq.log_mean)), z * (1 + points) / points), below
    ).reshape(np.shape(m))
    if not ar.is_float and not ar.isfinite(result).all():
        raise InputError("m is a pole of the S-transform.")
    if np.any(result == 0) and ar.is_float:
        raise LostPrecision("the S-transform underflows")
    return result
