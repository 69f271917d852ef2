"""An activation's values at many points, and panels on which to take them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from symjac.errors import LostPrecision
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import Piece
from symjac.formulas.shape import asymptote
from symjac.gaussian.single.panels import legendre_rule, panel_nodes, panel_order
from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Mask, Numeric, Reals
from symjac.numerics.evaluation import evaluator
from symjac.numerics.float64 import FLOAT
from symjac.symbols import x

NODES_AT_ONCE = 2**15  # so that the arrays of one step stay in the processor's cache
_OVERFLOW = 300  # from about here exp(2x) overflows float64, and each value is computed again, slowly
_LEAST_SIZE = 1e-40  # beside which the distance from an asymptote is far below rounding


@lru_cache(maxsize=256)
def _asymptote(piece: Piece, side: int) -> tuple[float, Piece] | None:
    """Where an outer piece has straightened out, as softplus and tanh do, and the line that it then follows."""
    if piece.is_linear or not (found := asymptote(piece, side)):
        return None
    end = piece.lower if side > 0 else piece.upper
    return max(found[0], side * float(end)), Piece(piece.lower, piece.upper, found[1])


def kinks(ar: Arithmetic, formula: Formula) -> Reals:
    return ar.array([ar.number(kink) for kink in formula.kinks])


def sample(
    ar: Arithmetic, formula: Formula, points: Reals, slope: bool, size: Numeric, inside: Reals | None = None
) -> Reals:
    """φ or φ', accurate beside ``size``. If given, ``inside`` has a point of each row's piece."""
    which = np.searchsorted(kinks(ar, formula), ar.settle(points if inside is None else inside))
    result, pieces = np.empty_like(points), list(formula.pieces)
    if ar.is_float and np.abs(points).max(initial=0) > _OVERFLOW and np.min(size) > _LEAST_SIZE:
        for side, piece in ((-1, pieces[0]), (1, pieces[-1])):
            if line := _asymptote(piece, side):
                beyond = side * points > line[0]
                which = np.where(beyond, len(pieces), which.reshape(which.shape + (1,) * (points.ndim - which.ndim)))
                pieces.append(line[1])
    for index in np.flatnonzero(np.bincount(which.ravel())):
        piece, here = pieces[index], which == index
        floor = size if np.ndim(size) == 0 else np.broadcast_to(size, points.shape)[here]
        result[here] = evaluator(piece.slope if slope else piece.value, x)(ar, points[here], floor=floor)
    if not ar.isfinite(result.sum()):
        raise LostPrecision("an integrand overflows")
    return result


class Panels(NamedTuple):
    """The panels of many integrals, in order. Each lies in a ``parent`` panel of a mesh that they all share."""

    row: Indices  # of its integral
    parent: Indices
    is_whole: Mask  # whether it is all of its parent
    left: Reals
    right: Reals

    @staticmethod
    def of(ar: Arithmetic, shared: Floats, breaks: Reals, cuts: Floats, widths: Floats) -> "Panels":
        """Cut the shared mesh once for each row: at all its ``breaks``, and at those of its ``cuts`` that it needs.

        A cut is needed if it falls in a shared panel that is wider than its own entry in ``widths``.
        """
        around = np.diff(shared, prepend=shared[0], append=shared[-1])[np.searchsorted(shared, cuts)]
        needed = around > widths
        cuts = np.sort(np.where(needed, cuts, shared[-1]), axis=1)[:, : needed.sum(axis=1).max()]
        mesh = ar.array(shared)
        breaks = np.minimum(np.maximum(ar.settle(breaks), mesh[0]), mesh[-1])
        ends = np.sort(np.hstack([np.tile(mesh, (len(cuts), 1)), ar.array(cuts), breaks]), axis=1)
        wide = np.asarray(ends[:, :-1] < ends[:, 1:], dtype=bool)
        left, right = ends[:, :-1][wide], ends[:, 1:][wide]
        parent = np.searchsorted(shared[1:-1], ar.floats(left), side="right")
        is_whole = np.asarray((left == mesh[parent]) & (right == mesh[parent + 1]), dtype=bool)
        return Panels(np.nonzero(wide)[0], parent, is_whole, left, right)

    def select(self, which: Mask | slice) -> "Panels":
        return Panels(self.row[which], self.parent[which], self.is_whole[which], self.left[which], self.right[which])

    def within(self, ar: Arithmetic, reach: Floats) -> "Panels":
        """Those that come within their row's reach of 0."""
        return self.select(np.maximum(ar.floats(self.left), -ar.floats(self.right)) < reach[self.row])

    def chunks(self, ar: Arithmetic) -> list["Panels"]:
        step = NODES_AT_ONCE // panel_order(ar)
        return [self.select(slice(start, start + step)) for start in range(0, len(self.row), step)]

    def nodes(self, ar: Arithmetic) -> tuple[Reals, Reals]:
        """Gauss-Legendre nodes and weights, one panel to a row."""
        return panel_nodes(ar, self.left, self.right)

    @property
    def middle(self) -> Reals:
        return (self.left + self.right) / 2

    def legendre_in_parent(self, shared: Floats) -> Floats:
        """In float64, the Legendre polynomials of each parent at the panel's nodes: by panel, node and degree."""
        low, high = shared[self.parent, None], shared[self.parent + 1, None]
        return legvander((2 * self.nodes(FLOAT)[0] - low - high) / (high - low), panel_order(FLOAT) - 1)


@lru_cache(maxsize=1)
def to_legendre() -> Reals:
    """The matrix that takes a row of values at a float64 panel's nodes to the coefficients of their interpolant."""
    nodes = legendre_rule(FLOAT, panel_order(FLOAT))[0]
    return np.linalg.inv(legvander(nodes, len(nodes) - 1)).T
