"""Gauss-Legendre panels: the rule, and the dyadic cuts that every mesh starts from."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, Generic, TypeVar

import numpy as np

from symjac.formulas.landmarks import Landmark
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.precision import multi
from symjac.numerics.rows import Rows

R = TypeVar("R", bound=Rows)

_REMEMBERED_BITS = 50_000_000  # by one `PanelMemory`


def panel_order(ar: Arithmetic) -> int:
    """Nodes per panel: enough for a function whose singularities are a panel's length away."""
    return 24 if ar.is_float else 2 * (ar.bits // 9 + 4)


@lru_cache(maxsize=32)
def legendre_rule(ar: Arithmetic, order: int) -> tuple[Values, Values]:
    """Ascending nodes and their weights on [-1, 1]; ``order`` is even."""
    from flint import arb

    from symjac.numerics.multi import Balls

    with Balls(ar.bits + 20).working():
        nodes, weights = zip(*(arb.legendre_p_root(order, i, weight=True) for i in range(order // 2)), strict=True)
        mirrored = [-node for node in nodes] + list(nodes[::-1])
    return ar.settle(ar.array(mirrored)), ar.settle(ar.array(weights + weights[::-1]))


@lru_cache(maxsize=32)
def probes(ar: Arithmetic) -> Values:
    """Three columns that turn a panel's values into their mean and their last two Legendre coefficients."""
    nodes, weights = legendre_rule(ar, panel_order(ar))
    last = ar.sqrt(2 * weights * (1 - nodes * nodes)) * (-1) ** np.arange(len(nodes))
    return ar.settle(np.stack([weights / 2, last, last * nodes], axis=1))


def last_coefficients(ar: Arithmetic, values: Values) -> tuple[Values, Values]:
    """The size of each panel's mean, and of its last Legendre coefficients; nodes are the last axis.

    Their ratio τ is the error of interpolation. The error of quadrature is about τ².
    """
    sizes = abs(ar.matmul(values.reshape(-1, values.shape[-1]), probes(ar))).reshape(*values.shape[:-1], 3)
    return sizes[..., 0], sizes[..., 1] + sizes[..., 2]


def panel_nodes(ar: Arithmetic, left: Values, right: Values) -> tuple[Values, Values]:
    """Nodes and weights of many panels, one panel to a row."""
    nodes, weights = legendre_rule(ar, panel_order(ar))
    centre, half = ((left + right) / 2)[:, None], ((right - left) / 2)[:, None]
    return ar.settle(centre + half * nodes), half * weights


class PanelMemory(Generic[R]):
    """Samples panels, given as (piece, left, right), and keeps them for later calls."""

    def __init__(self, ar: Arithmetic, sample: Callable[[Values, Values, Values], R], values_per_node: int) -> None:
        self.ar, self.sample = ar, sample
        self.capacity = _REMEMBERED_BITS // (ar.bits * panel_order(ar) * values_per_node)
        self.known: dict[tuple[int, Values, Values], R] = {}

    def __call__(self, piece: Values, left: Values, right: Values) -> R:
        if not len(piece) or (len(piece) > 64 and self.ar.is_float):
            return self.sample(piece, left, right)
        if len(self.known) > self.capacity:
            self.known.clear()
        keys = list(zip(piece.tolist(), left.tolist(), right.tolist(), strict=True))
        found: list[Any] = [self.known.get(key) for key in keys]
        if new := [row for row, panel in enumerate(found) if panel is None]:
            fresh = self.sample(piece[new], left[new], right[new])
            for i, row in enumerate(new):
                found[row] = self.known[keys[row]] = fresh[i : i + 1]
        return type(found[0]).joined(found)


def gaussian_density(ar: Arithmetic, points: Values, q: Values) -> Values:
    return ar.exp(points * points * (-0.5 / q)) / ar.sqrt(2 * ar.pi * q)


def gaussian_on_panels(ar: Arithmetic, left: Values, right: Values, nodes: Values, q: Values) -> Values:
    """The Gaussian density, indexed by variance, panel and node.

    Long exponentials cost more than all the rest. So a panel reads its values from its mirror image, or as the
    fourth powers of those an octave lower, where it can.
    """
    if ar.is_float:
        return gaussian_density(ar, nodes, q[:, None, None])
    bell, rate = np.empty((len(q), *nodes.shape), dtype=object), (-0.5 / q)[:, None]
    ends = ar.floats(np.stack([left, right], axis=1))
    rows: dict[frozenset[float], int] = {}

    def copy_of(row: int, ratio: float) -> int | None:
        other = rows.get(frozenset((ends[row] * ratio).tolist()))
        wanted = sorted((left[row] * ratio, right[row] * ratio))
        return other if other is not None and [left[other], right[other]] == wanted else None

    with multi(ar.bits + 32).working():  # each fourth power costs two bits
        for row in np.argsort(np.abs(ends.sum(axis=1))).tolist():
            if (mirror := copy_of(row, -1)) is not None:
                bell[:, row] = bell[:, mirror, ::-1]
            elif (lower := copy_of(row, 0.5)) is not None and left[row] * right[row] * 2**26 > q.max():
                squared = bell[:, lower] * bell[:, lower]
                bell[:, row] = squared * squared
            else:
                bell[:, row] = ar.exp(nodes[row] * nodes[row] * rate)
            rows[frozenset(ends[row].tolist())] = row
    return bell * (1 / ar.sqrt(2 * ar.pi * q))[:, None, None]


def gaussian_reach(ar: Arithmetic) -> float:
    """Standard deviations beyond which a Gaussian's mass is below rounding."""
    return math.sqrt(2 * math.log(2) * (ar.bits + 6))


def octave(ar: Arithmetic, size: Values) -> Values:
    """log₂ of positive numbers, as floats, even where the numbers are outside float64's range."""
    return ar.floats(ar.log(size)) / math.log(2)


def dyadic_cuts(ar: Arithmetic, marks: Iterable[Landmark], finest: int, widest: int) -> list[Values]:
    """Cuts in [-2^widest, 2^widest]: at powers of two from 2^finest, and graded towards each landmark.

    A Gaussian of any variance looks the same on some octave, so these cuts serve all variances at once.
    """
    marks = list(marks)
    finest = min([finest, *(round(math.log2(width)) for centre, width in marks if abs(centre) <= width)])
    cuts = [ar.number(0), *(sign * ar.two_to(j) for j in range(finest, widest + 1) for sign in (-1, 1))]
    for centre, width in marks:
        if abs(centre) > 2 * width and math.log2(abs(centre)) < widest - 1:
            offsets = width * 2.0 ** np.arange(math.ceil(math.log2(abs(centre) / width)) - 1)
            cuts += list(ar.array(np.concatenate([centre - offsets, centre + offsets])))
    return sorted(cuts)


def clipped(ar: Arithmetic, cuts: list[Values], lower: Values, upper: Values) -> tuple[Values, Values]:
    """The left and right ends of the panels that these cuts make of an interval."""
    lower, upper = max(lower, cuts[0]), min(upper, cuts[-1])
    ends = ar.array([lower, *(cut for cut in cuts if lower < cut < upper), upper])
    wide = np.asarray(ends[:-1] < ends[1:], dtype=bool)
    return ends[:-1][wide], ends[1:][wide]


def halved(ar: Arithmetic, piece: Values, left: Values, right: Values) -> tuple[Values, Values, Values]:
    """All the left halves of these panels, and then all the right halves."""
    middle = ar.settle((left + right) / 2)
    return np.tile(piece, 2), np.append(left, middle), np.append(middle, right)
