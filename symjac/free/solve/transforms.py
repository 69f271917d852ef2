"""m(z), the Stieltjes transform and Pastur's pair (h, k), of one law or of a product, at complex points."""

import math
from collections.abc import Callable
from itertools import product
from typing import Literal

import numpy as np

from symjac.errors import InputError, LostPrecision
from symjac.free.nodes.halfplane import reflected, split_angle, upper, upper_half
from symjac.free.solve.equation import ProductEquation, Targets
from symjac.free.solve.inverses import z_of
from symjac.free.solve.newton import Solution
from symjac.free.solve.solver import Solver
from symjac.free.support.support import Support
from symjac.free.transform.measure import Measure
from symjac.free.transform.resolvent import resolvents
from symjac.inputs.exact import Numbers
from symjac.numerics.arithmetic import Arithmetic, Complexes, Indices, Mask, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import FLOAT_TOLERANCE, fits_float, require_accuracy
from symjac.symbolic.constants import known_sign

_CONVERGED = 2.0**-24  # an error above this means that the solver has failed, and not just that it needs more bits
_CLEAR_OF_MARKS = 1e-4  # in log λ


def mgf(ar: Arithmetic, measure: Measure, w: Complexes) -> tuple[Complexes, Complexes]:
    """m_K(w) and m_K'(w), as complex numbers. Where 1/w is on the support, they are limits from above."""
    laws, (points, below) = resolvents(ar, (measure,)), upper_half(ar, np.ravel(w))
    origin = np.asarray(points == 0, dtype=bool)
    sums = laws(np.where(origin, points - 1, points)[None])
    if not ar.isfinite(sums.mgf).all():
        raise LostPrecision("m_K is evaluated at a pole")
    require_accuracy(ar, ar.eps * sums.noise, abs(sums.mgf), "m_K is evaluated beside a pole")
    mean = measure.moments(ar, 1)[0] if origin.any() else 0
    value, slope = (np.where(origin, points, sums.mgf[0]), np.where(origin, points + mean, sums.change[0] / points))
    return reflected(ar, value, below).reshape(np.shape(w)), reflected(ar, slope, below).reshape(np.shape(w))


def solve_off_axis(solver: Solver, ar: Arithmetic, z: Complexes, labels: Indices) -> Solution:
    """The solution at non-zero z, or at its conjugate if that is the one in the upper half-plane."""
    angle, negative = split_angle(ar, upper(ar, z))
    return solver(ar, Targets(ar.settle(ar.log(abs(z))), angle, negative.astype(int)), labels)


class Transform:
    """m(z), or f(ζ) = -(1 + m(1/ζ))/ζ by (1.21), as a job for `precision.deliver_each`.

    On the support, each is the limit from the upper half-plane of its own argument.
    """

    def __init__(
        self,
        solver: Solver,
        support: Callable[[Arithmetic], Support],
        points: Numbers,
        kind: Literal["mgf", "stieltjes"],
    ) -> None:
        self.solver, self.support, self.points, self.is_stieltjes = solver, support, points, kind == "stieltjes"
        self._at_passage = np.zeros(math.prod(points.shape), dtype=bool)  # where m is 0 or minus a rank, in a gap

    def _evaluate(self, ar: Arithmetic, points: Complexes, rows: Indices) -> tuple[Complexes, Reals]:
        """The values and their relative errors."""
        support, (points, below) = self.support(ar), upper_half(ar, points)
        eq, origin = support.eq, np.asarray(points == 0, dtype=bool)
        if self.is_stieltjes and origin.any():  # f is analytic there, so a point within rounding of 0 serves
            if support.zero_mass != 0 or support.extreme(-1).kind == "open":
                raise InputError("The point is at an end of the law's support, where this transform has no value.")
            points = np.where(origin, points - ar.eps * ar.exp(support.extreme(-1).log_position), points)
        points = np.where(points == 0, points - 1, points)
        z = ar.conj(1 / points) if self.is_stieltjes else points
        at_pole = np.zeros(len(z), dtype=bool)
        for location in (*support.atom_logs, *ar.log(ar.array(eq.product.vanishing_atoms()))):
            at_pole |= np.asarray(abs(z * ar.exp(location) - 1) < 8 * ar.eps * (1 + abs(location)), dtype=bool)
        if at_pole.any():
            self._refuse_atoms(eq, rows[at_pole])
            z = np.where(at_pole, -z, z)
        solution = solve_off_axis(self.solver, ar, z, rows)
        m, rest = eq.mgf(solution.x)
        error = solution.noise * abs(m * rest / eq.rank * solution.rates[0])
        value = rest + eq.zero_mass if self.is_stieltjes else m
        error = np.where(solution.found & ~at_pole, error / abs(value), ar.number(np.inf))
        value = -ar.conj(value) / points if self.is_stieltjes else np.where(origin, value - value, value)
        return reflected(ar, value, below), error

    def _refuse_atoms(self, eq: ProductEquation, rows: Indices) -> None:
        """A point that is only within rounding of an atom is left to a longer arithmetic."""
        poles = [*(at for at, _ in eq.product.positive_atoms()), *eq.product.vanishing_atoms()]
        for point, at in product(self.points.exact.ravel()[rows], poles):
            if point.is_real and known_sign(point - at if self.is_stieltjes else point * at - 1) == 0:
                raise InputError(
                    "The point is at an atom of the law or at a hard edge, where this transform is infinite."
                )

    def in_float(self) -> tuple[Complexes, Mask]:
        points = np.ravel(self.points.to(FLOAT))
        values, errors = self._evaluate(FLOAT, points, np.arange(len(points)))
        for row in np.flatnonzero(~(errors < _CONVERGED) & (points.imag == 0) & (points.real > 0)):
            support, position = self.support(FLOAT), np.log(points[row].real) * (1 if self.is_stieltjes else -1)
            is_clear = all(abs(position - mark) > _CLEAR_OF_MARKS for mark in support.positions)
            self._at_passage[row] = is_clear and support.is_gap(support.region(position))
        return values, (errors <= FLOAT_TOLERANCE) & (fits_float(values) | (points == 0))

    def in_multi(self, ar: Arithmetic, rows: Indices) -> Complexes:
        # The equation is singular at a passage and the transform is not, so it is the mean of its two sides there.
        points, beside = self.points.at_rows(ar, rows), np.flatnonzero(self._at_passage[rows])
        step = ar.two_to(-ar.bits // 3)
        values, errors = self._evaluate(ar, ar.settle(points * (1 + step * (1 * self._at_passage[rows]))), rows)
        if beside.size:
            other, other_errors = self._evaluate(
                ar, ar.settle(points[beside] * (1 - step)), rows[beside] + len(self._at_passage)
            )
            mean, exact = (values[beside] + other) / 2, self.points.exact.ravel()[rows[beside]]
            # A short fraction can't be this close to a zero unless it is one.
            is_short = np.array([at.is_Rational and (at.p * at.q).bit_length() < ar.bits // 6 for at in exact])
            is_zero = is_short & np.asarray(abs(mean) < abs(values[beside] - other) * step * 2**10, dtype=bool)
            values[beside], errors[beside] = np.where(is_zero, 0 * mean, mean), errors[beside] + other_errors
        if not np.all(errors < _CONVERGED):
            raise LostPrecision("the solver did not converge on the right branch; the point may be an edge")
        return values


def subordination(solver: Solver, eq: ProductEquation, first: ProductEquation, zeta: Complexes) -> Complexes:
    """The pair (h, k) of Theorem 3.1, where ``first`` is ν_K. By (3.89), h = -z_K(m) and k = -m/h."""
    ar, (points, below) = eq.ar, upper_half(eq.ar, np.ravel(zeta))
    solution = solve_off_axis(solver, ar, 1 / points, np.arange(len(points)))
    if not solution.found.all():
        raise LostPrecision("the solver did not converge on the right branch")
    (m, rest), x = eq.mgf(solution.x), solution.x[first.rows_in(eq.labels)]
    x[0] = ar.settle(m / (rest + (first.rank - eq.rank)))
    z, error = z_of(ar, first.log_z(x))
    sensitivity = abs(solution.rates).sum(axis=0) + abs(solution.rates[0]) * abs(first.tree.powers.exponents).sum()
    require_accuracy(ar, error + solution.noise * sensitivity, 1, "ζ is close to an edge")
    return reflected(ar, np.stack([-z, m / z]), ~below).reshape(2, *np.shape(zeta))
