"""Solve a product's equation at many points, from the best start that is at hand."""

from contextlib import suppress

import numpy as np

from symjac.errors import LostPrecision
from symjac.free.nodes.factors import Product
from symjac.free.solve.atlas import atlas
from symjac.free.solve.equation import Equation, equation
from symjac.free.solve.newton import Solution, Targets, directly, follow, from_scratch, newton
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import preceding

_BATCH = 4096  # points at once, so that a Newton step stays in the processor's cache
_NUDGE = 1e-6  # an angle off the axis at which float64 is safe even beside an edge


def solve_in_float(product: Product, targets: Targets) -> Solution:
    eq, count = equation(FLOAT, product), len(targets.size)
    if eq.is_one_law:
        return directly(eq, targets)
    if not ((targets.angle < 0.01) & (targets.turns == 0)).any():
        return from_scratch(eq, targets)
    chart = atlas(product)
    if count <= _BATCH:
        return chart.solve(targets)
    return Solution.joined([chart.solve(targets[start : start + _BATCH]) for start in range(0, count, _BATCH)])


class Solver:
    """Solves at the same points in one arithmetic after another, each time starting from the last answer."""

    def __init__(self, product: Product) -> None:
        self.product = product
        self.last: dict[int, tuple[Values, Values, Equation]] = {}  # v and w at each point, and whose they are
        self.bits = FLOAT.bits  # of the last answers

    def __call__(self, ar: Arithmetic, targets: Targets, labels: Values) -> Solution:
        """``labels`` tell which points these are."""
        if ar.is_float:
            return solve_in_float(self.product, targets)
        eq = equation(ar, self.product)
        if eq.is_one_law:
            self.bits = ar.bits
            return directly(eq, targets)
        if self.bits < (shorter := preceding(ar)).bits:
            with shorter.working():
                self(shorter, targets, labels)
        unknowns = ar.zeros((1 + len(eq.counts), len(labels)), is_complex=True)
        known = np.array([label in self.last for label in labels.tolist()], dtype=bool)
        for i in np.flatnonzero(known):
            v, w, owner = self.last[labels[i]]
            unknowns[0, i], unknowns[1:, i] = v, w[eq.rows_in(owner.diagonals)]
        result = Solution.guess(ar, unknowns[0], unknowns[1:])
        if known.any():
            result[known] = newton(eq, result[known], targets[known], iterations=24)
        for attempt in (self._from_float, self._from_beside, self._from_scratch):
            if not result.found.all():
                rows = np.flatnonzero(~result.found)
                with suppress(LostPrecision):
                    result[rows] = attempt(ar, targets[rows])
        self.bits = ar.bits
        self.last.update((labels[i], (result.v[i], result.w[:, i], eq)) for i in np.flatnonzero(result.found))
        return result

    def _float_start(self, ar: Arithmetic, targets: Targets, least_angle: float) -> Solution:
        with FLOAT.working():
            eq, angle = equation(FLOAT, self.product), ar.floats(targets.angle)
            angle = np.where(targets.turns == 0, np.maximum(angle, least_angle), angle)
            rounded = Targets(ar.floats(targets.size), angle, targets.turns)
            rough = solve_in_float(self.product, rounded)
            rough.v[~rough.found] = np.nan
            last = newton(eq, rough, rounded, iterations=1)  # float64's last bits can save a long step
            rough[last.found] = last[last.found]
            rows = equation(ar, self.product).rows_in(eq.diagonals)
        return Solution.guess(ar, ar.array(rough.v), ar.array(rough.w[rows]))

    def _from_float(self, ar: Arithmetic, targets: Targets) -> Solution:
        return newton(equation(ar, self.product), self._float_start(ar, targets, 0.0), targets)

    def _from_beside(self, ar: Arithmetic, targets: Targets) -> Solution:
        """Too close to an edge for float64: come in from just above the axis. That converges only linearly."""
        start, beside = self._float_start(ar, targets, _NUDGE), Targets.at_angle(ar, targets.size, _NUDGE)
        rows = np.flatnonzero(ar.isfinite(start.v) & (targets.turns == 0))
        if rows.size:
            start[rows] = follow(
                equation(ar, self.product),
                start[rows],
                beside[rows],
                targets[rows],
                rough=False,
                iterations=ar.bits // 2,
            )
        return start

    def _from_scratch(self, ar: Arithmetic, targets: Targets) -> Solution:
        return from_scratch(equation(ar, self.product), targets)
