"""An activation's values and slopes at users' points, each to full relative accuracy.

Float64 serves a point unless rounding it could change the result, as beside a kink or a zero, or the result is 0 or
out of range. Those points, and all points when digits are asked for, are taken exactly and one at a time.
"""

from bisect import bisect_left
from functools import cache
from typing import Any

import numpy as np
import sympy as sp
from flint import arb

from symjac.formulas.derivatives import derivative
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import Piece, one_sided
from symjac.formulas.points import accurate_value, compare
from symjac.inputs.exact import Numbers, as_array, exact
from symjac.numerics.arithmetic import Floats, Mask
from symjac.numerics.evaluation import evaluator
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import as_float, as_mpmath, bits_for, check_digits, fits_float, unwrap
from symjac.symbols import x

_WORST_CONDITION = 2.0**16  # |x f'/f|, by which the rounding of x is magnified
_BESIDE_KINK = 2.0**-50


def _in_float(functions: list[Piece], points: Floats) -> tuple[Floats, Mask]:
    """Values, and a mask of those that are in doubt."""
    values, doubtful = np.zeros(points.shape), ~(fits_float(points) | (points == 0))
    with FLOAT.working() as ar:
        kinks = np.array([ar.number(piece.upper) for piece in functions[:-1]])
        which = np.searchsorted(kinks, points)
        for index in np.unique(which):
            function, here = functions[index].value, which == index
            at = points[here]
            values[here] = found = evaluator(function, x)(ar, at)
            change = abs(at * evaluator(derivative(function), x).plain(ar, at))
            doubtful[here] |= (function != 0) & (~fits_float(found) | (change > _WORST_CONDITION * abs(found)))
            for kink in kinks[max(index - 1, 0) : index + 1]:
                doubtful[here] |= abs(at - kink) <= _BESIDE_KINK * abs(kink)
    return values, doubtful


def _exactly(functions: list[Piece], point: sp.Expr, bits: int) -> arb:
    index = bisect_left(functions, 0, key=lambda piece: compare(piece.upper, point))
    function = functions[index].value
    if compare(functions[index].upper, point) == 0:
        function = (one_sided(function, point, -1) + one_sided(functions[index + 1].value, point, 1)) / 2
    return accurate_value(function, point, bits)


def values_at(formula: Formula, points: Any, digits: int | None, *, slope: bool) -> Any:
    """φ or φ' at a number or an array. At a kink it is the mean of the limits on either side."""
    numbers, digits = Numbers(points, "points"), check_digits(digits)
    functions = list(formula.require_numeric().powers(1 - slope, int(slope)))
    given = as_array(points, "points").ravel()

    @cache
    def at(point: Any) -> Any:
        ball = _exactly(functions, exact(point, "points"), bits_for(digits or 15))
        return as_mpmath(ball, digits) if digits else as_float(ball, "φ'" if slope else "φ")[()]

    if digits:
        return np.array([at(point) for point in given], dtype=object).reshape(numbers.shape).tolist()
    with FLOAT.working():
        values, doubtful = _in_float(functions, np.ravel(numbers.to(FLOAT)))
    values[doubtful] = [at(point) for point in given[doubtful]]
    return unwrap(values.reshape(numbers.shape))
