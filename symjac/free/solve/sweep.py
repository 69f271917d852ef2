"""Solve at many points of the axis with no start, by letting the points start one another.

A few are solved from scratch in two leaps, which serves the easy ones. Each other point then starts from its solved
neighbours, round after round: from the cubic between them, or along the tangent of the nearer one. Only what is left
follows a path of its own.
"""

import numpy as np

from symjac.free.solve.equation import ProductEquation, Targets
from symjac.free.solve.newton import Solution, from_scratch, newton
from symjac.numerics.arithmetic import Complexes, Floats, Indices
from symjac.numerics.float64 import FLOAT

_MOST_LEAPS = 128  # points that are solved from scratch
_ITERATIONS = 5  # from a neighbour; a point that needs more waits for a nearer one
_MOST_ROUNDS = 16
_FEW = 4  # points, for which rounds would save nothing


def _between(solved: Solution, sizes: Floats, left: Indices, right: Indices, size: Floats) -> Complexes:
    """The unknowns at ``size``, from the solutions on both sides of it. Those may be one and the same."""
    steps = [(size - sizes[side]) * solved.rates[:, side] for side in (left, right)]
    is_real = [solved.x[0, side].imag == 0 for side in (left, right)]
    moves = [np.abs(step).max(axis=0) for step in steps]
    share = np.nan_to_num((size - sizes[left]) / (sizes[right] - sizes[left]))
    change, tangent = np.log(solved.x[:, right] / solved.x[:, left]), steps[0] - steps[1]
    cubic = share * share * (3 - 2 * share) * change + (1 - share) ** 2 * steps[0] + share * share * steps[1]
    is_smooth = (is_real[0] == is_real[1]) & (np.abs(2 * change - 2 * tangent).max(axis=0) < np.abs(change).max(axis=0))
    # An edge may lie beyond a real solution, so its tangent is followed into the upper half-plane of z.
    from_left = moves[0] < moves[1]
    step = np.where(from_left, *steps)
    step += 0.5j * np.where(from_left, *is_real) * step * np.sign(size - sizes[np.where(from_left, left, right)])
    return np.where(
        is_smooth, solved.x[:, left] * np.exp(cubic), solved.x[:, np.where(from_left, left, right)] * np.exp(step)
    )


def sweep(eq: ProductEquation, goal: Targets, *, as_starts: bool = False) -> Solution:
    """The solutions in float64 at points on the positive axis.

    If they are wanted only ``as_starts`` for others, a hard one between two that are found is left out.
    """
    count, order = len(goal.size), np.argsort(goal.size)
    if count <= _FEW:
        return from_scratch(eq, goal)
    goal, result = goal[order], Solution.guess(FLOAT, np.full((len(eq.labels), count), np.nan + 0j))
    if count > _MOST_LEAPS:
        rows = np.linspace(0, count - 1, _MOST_LEAPS).round().astype(int)
        result[rows] = sweep(eq, goal[rows], as_starts=True)
    else:
        result = from_scratch(eq, goal, leaps_only=True)
    tried = np.full(count, -1)
    for _ in range(_MOST_ROUNDS):
        known, rows = np.flatnonzero(result.found), np.flatnonzero(~result.found)
        if not (known.size and rows.size):
            break
        left, right = (known[np.clip(np.searchsorted(known, rows) + side, 0, len(known) - 1)] for side in (-1, 0))
        is_new, tried[rows] = tried[rows] != left * count + right, left * count + right
        if not is_new.any():
            break
        rows = rows[is_new]
        start = eq.confine(_between(result, goal.size, left[is_new], right[is_new], goal.size[rows]))
        result[rows] = newton(eq, start, goal[rows], iterations=_ITERATIONS)
    is_between = np.maximum.accumulate(result.found) & np.maximum.accumulate(result.found[::-1])[::-1]
    if (rows := np.flatnonzero(~(is_between if as_starts else result.found))).size:
        result[rows] = from_scratch(eq, goal[rows])
    return result[np.argsort(order)]
