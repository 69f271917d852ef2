"""m(z), the Stieltjes transform and Pastur's pair (h, k), of one law or of a product, at complex points."""

from typing import Literal

import numpy as np

from symjac.errors import InputError, LostPrecision
from symjac.free.nodes.factors import Product
from symjac.free.solve.equation import equation
from symjac.free.solve.halfplane import reflected, split_angle, upper, upper_half
from symjac.free.solve.inverses import z_of
from symjac.free.solve.newton import Solution, Targets
from symjac.free.solve.solver import Solver
from symjac.free.support.landscape import landscape
from symjac.free.transform.measure import Measure
from symjac.free.transform.resolvent import resolvents
from symjac.inputs.exact import Numbers
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import FLOAT_TOLERANCE, fits_float, require_accuracy


def mgf(ar: Arithmetic, measure: Measure, w: Values) -> tuple[Values, Values]:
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


def solve_off_axis(solver: Solver, ar: Arithmetic, z: Values, rows: Values) -> Solution:
    """The solution at non-zero z, or at its conjugate if that is the one in the upper half-plane."""
    angle, negative = split_angle(ar, upper(ar, z))
    return solver(ar, Targets(ar.settle(ar.log(abs(z))), angle, negative.astype(int)), rows)


class Transform:
    """m(z) or f(ζ) at some points, for `precision.deliver_each`. On the support, the limit from above."""

    def __init__(self, product: Product, points: Numbers, kind: Literal["mgf", "stieltjes"]) -> None:
        self.product, self.points, self.kind, self.solver = product, points, kind, Solver(product)

    def evaluate(self, ar: Arithmetic, points: Values, rows: Values) -> tuple[Values, Values]:
        eq, land, (points, below) = (equation(ar, self.product), landscape(ar, self.product), upper_half(ar, points))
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
        solution = solve_off_axis(self.solver, ar, z, rows)
        m, rest = eq.moment_function(solution.v)
        error = solution.noise * abs(m * rest / (eq.rank * solution.slope))
        value = eq.shifted(m, rest, 1, eq.zero_mass) if stieltjes else m
        error = np.where(solution.found, error / abs(value), ar.number(np.inf))
        value = -ar.conj(value) / points if stieltjes else np.where(origin, value - value, value)
        return reflected(ar, value, below), error

    def in_float(self) -> tuple[Values, Values]:
        points = np.ravel(self.points.to(FLOAT))
        values, errors = self.evaluate(FLOAT, points, np.arange(len(points)))
        return values, (errors <= FLOAT_TOLERANCE) & (fits_float(values) | (points == 0))

    def in_multi(self, ar: Arithmetic, rows: Values) -> Values:
        values, errors = self.evaluate(ar, self.points.at_rows(ar, rows), rows)
        if not np.all(errors < 2.0**-24):
            raise LostPrecision("the solver did not converge on the right branch; the point may be an edge")
        return values


def subordination(ar: Arithmetic, product: Product, first: Product, zeta: Values, solver: Solver) -> Values:
    """The pair (h, k) of Theorem 3.1, where ``first`` is ν_K. By (3.89), h = -z_K(m) and k = -m/h."""
    eq, own, (points, below) = equation(ar, product), equation(ar, first), upper_half(ar, np.ravel(zeta))
    solution = solve_off_axis(solver, ar, 1 / points, np.arange(len(points)))
    if not solution.found.all():
        raise LostPrecision("the solver did not converge on the right branch")
    m, rest = eq.moment_function(solution.v)
    z, error = z_of(ar, own.logs(m, rest + (own.rank - eq.rank), solution.w[own.rows_in(eq.diagonals)]))
    sensitivity = (1 + abs(solution.w_slope).sum(axis=0) + abs(own.exponents).sum()) / abs(solution.slope)
    require_accuracy(ar, error + solution.noise * sensitivity, 1, "ζ is close to an edge")
    return reflected(ar, np.stack([-z, m / z]), ~below).reshape(2, *np.shape(zeta))
