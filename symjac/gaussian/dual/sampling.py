"""An activation's values and mean squares, as the rules for pairs need them."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from symjac.errors import LostPrecision
from symjac.formulas.formula import Formula
from symjac.gaussian.single.asymptotes import LARGEST_BANDED, asymptotes, banded_mean
from symjac.gaussian.single.means import power_integrand, power_mean
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.evaluation import evaluator
from symjac.symbols import x

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def second_moments(ar: Arithmetic, formula: Formula, q: Values, slope: bool, method: str) -> Values:
    """E φ², or E φ'²."""
    powers = (0, 2) if slope else (2, 0)
    if (lines := asymptotes(ar, formula, q)) and np.max(q) < LARGEST_BANDED:
        return banded_mean(power_integrand(lines.formula, *powers), q)
    return ar.settle(power_mean(ar, formula, q, *powers, method=method))


def reciprocal(values: Values) -> Values:
    """1/values, and 0 for 0: a vector of length 0 is correlated with nothing."""
    zero = np.asarray(values == 0, dtype=bool)
    return np.where(zero, values, 1 / np.where(zero, values + 1, values))


@lru_cache(maxsize=256)
def kinks(ar: Arithmetic, formula: Formula) -> Values:
    return ar.array([ar.number(kink) for kink in formula.kinks])


def sample(
    ar: Arithmetic, formula: Formula, points: Values, slope: bool, size: Values, inside: Values = None
) -> Values:
    """φ or φ', accurate beside ``size``. If given, ``inside`` has a point of each row's piece."""
    which: Values = np.searchsorted(kinks(ar, formula), ar.settle(points if inside is None else inside))
    # No rule reaches much past 16 standard deviations.
    if ar.is_float and (lines := asymptotes(ar, formula, (np.abs(points).max(initial=0) / 16) ** 2)):
        formula, within = lines.formula, 1 + (which if inside is None else which[:, None])
        which = np.where(points < -lines.edge, 0, np.where(points > lines.edge, len(formula.kinks), within))
    result = np.empty_like(points)
    for index in np.unique(which):
        piece, here = formula.pieces[index], which == index
        floor = size if np.ndim(size) == 0 else np.broadcast_to(size, points.shape)[here]
        result[here] = evaluator(piece.slope if slope else piece.value, x)(ar, points[here], floor=floor)
    if ar.is_float and not np.isfinite(result).all():
        raise LostPrecision("an integrand overflows")
    return result
