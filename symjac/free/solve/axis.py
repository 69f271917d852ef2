"""Density and distribution function on the real axis, each with an estimate of its relative error."""

from dataclasses import dataclass

import numpy as np

from symjac.free.solve.equation import Equation
from symjac.free.solve.halfplane import split_angle
from symjac.free.solve.newton import Solution
from symjac.numerics.arithmetic import Values
from symjac.numerics.caching import cached_property


@dataclass(frozen=True)
class Estimate:
    value: Values
    error: Values  # absolute; infinite or NaN where there is no answer


class OnAxis:
    """Quantities at z = 1/λ + i0, from the equation's solution there."""

    def __init__(self, eq: Equation, solution: Solution) -> None:
        self.eq, self.ar, self.solution = eq, eq.ar, solution
        self.m, self.rest = eq.moment_function(solution.v)
        self.speed = self.m * self.rest / (eq.rank * solution.slope)  # dm/d log z
        self.is_real = np.asarray(self.ar.imag(solution.v) == 0, dtype=bool)

    @cached_property
    def doubt(self) -> Values:
        """An error to add: infinite unless a real solution is clear of an edge, and tiny if a tail underflowed."""
        ar, solution = self.ar, self.solution
        doubt = ar.array(np.where(solution.found, 0.0, np.inf))
        real = np.flatnonzero(solution.found & self.is_real)
        if real.size:
            if self.eq.is_flushed:
                doubt[real] = ar.negligible
            elif self.eq.laws is not None and ar.is_float:
                doubt[real] = ar.negligible * self.eq.laws.meets_density(solution.w[:, real])
            clear = np.asarray(abs(solution.slope[real]) ** 2 > 256 * solution.noise[real], dtype=bool)
            doubt[real[~clear]] = ar.number(np.inf)
        return doubt

    def _estimate(self, value: Values, error: Values) -> Estimate:
        return Estimate(value, error + self.doubt)

    def _imaginary_noise(self) -> Values:
        return self.solution.noise * abs(self.ar.imag(self.speed)) + self.solution.angle_noise * abs(self.speed)

    def density(self) -> Estimate:
        """The density of log λ."""
        ar = self.ar
        height = abs(ar.imag(self.m))
        error = np.where(height == 0, height, self._imaginary_noise() + 8 * ar.eps * height * (1 + abs(self.m)))
        return self._estimate(height / ar.pi, error / ar.pi)

    def tails(self) -> tuple[Estimate, Estimate]:
        """P(0 < λ' ≤ λ) and P(λ' > λ).

        The second is Im T/π, with dT = m d log z. Adding c times the equation's imaginary part to it gives the
        first, in terms that are all small when it is.
        """
        ar, eq, m = self.ar, self.eq, self.m
        height, one = ar.imag(m), np.ones((1, len(m)), dtype=int)
        linear = (eq.m_exponent + eq.exponents.sum()) * height
        angles, negative = split_angle(ar, eq.shifted(m, self.rest, eq.roots, eq.root_offsets))
        angles = (angles + ar.pi * negative.astype(int)) * eq.exponents
        upper = [linear * one, -eq.roots * angles]
        lower = [-linear * one, eq.root_offsets * angles, eq.rank * eq.m_exponent * ar.angle(-ar.real(m), height) * one]
        if eq.is_limit_law:
            above = eq.shifted(m, self.rest, 1, eq.zero_mass)
            drift, turn, pull = (
                eq.drift * height,
                eq.jumps * ar.angle(ar.real(above), height),
                eq.jumps * ar.imag(1 / above),
            )
            upper += [-drift * ar.real(m) * one, -turn * one, -pull * one]
            lower += [drift * ar.real(self.rest) * one, turn * one, eq.zero_mass * pull * one]
        if eq.laws is not None:
            w = self.solution.w
            from_above = np.asarray(abs(m) < abs(eq.shifted(m, self.rest, eq.law_ranks, eq.law_offsets)), dtype=bool)
            mean = eq.counts * eq.widths * eq.laws.mean_angles(w, from_above)
            turn = eq.counts * ar.angle(-ar.real(w), ar.imag(w))  # π - arg w
            whole = eq.law_ranks * turn  # the two mean angles add up to this
            upper += [np.where(from_above, mean, -mean), np.where(from_above, 0 * whole, whole)]
            lower += [np.where(from_above, -mean, mean), np.where(from_above, whole, 0 * whole), -eq.law_offsets * turn]
        below, above = (self._summed(np.concatenate(terms)) for terms in (lower, upper))
        return self._better(below, above), self._better(above, below)

    def _summed(self, terms: Values) -> Estimate:
        ar, height = self.ar, self.ar.imag(self.m)
        total, rounding = ar.settle(terms.sum(axis=0) / ar.pi), ar.eps * abs(terms).sum(axis=0)
        # T is stationary in the unknowns but for the term m log z, so only the noise in log z gets through.
        noise = self.solution.noise * height + self.solution.angle_noise * np.minimum(abs(self.m), abs(self.rest))
        empty = (height == 0) & (abs(total) <= rounding)
        return Estimate(np.where(empty, 0 * total, total), np.where(empty, 0 * total, rounding + noise / ar.pi))

    def _better(self, direct: Estimate, other: Estimate) -> Estimate:
        rank = self.eq.rank
        indirect = other.error + 2 * self.ar.eps * rank
        swap = (indirect < direct.error) | (other.value == 0)
        return self._estimate(np.where(swap, rank - other.value, direct.value), np.where(swap, indirect, direct.error))
