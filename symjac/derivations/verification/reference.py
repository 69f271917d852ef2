"""Integrals for `verify()`, by a rule that nothing else in the package uses.

It is the tanh-sinh rule. On a panel [a, b], the substitution x = a + (b - a)/(1 + exp(-π sinh t)) makes the integrand
fall doubly exponentially in t, even beside a singular end, and the trapezoid rule in t then doubles its digits each
time that the step is halved. Panels end at kinks and landmarks, where the nodes crowd.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, singledispatch
from itertools import pairwise
from typing import Any

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision, PrecisionError
from symjac.formulas.formula import Formula
from symjac.formulas.landmarks import landmarks
from symjac.formulas.pieces import Piece
from symjac.free.transform.densities import Density
from symjac.free.transform.measure import Measure, SlopeLaw
from symjac.numerics.arithmetic import Arithmetic, Complexes, Real, Reals
from symjac.numerics.evaluation import evaluator
from symjac.numerics.precision import as_mpmath, bits_for, climb, multi
from symjac.symbols import x

Integrands = Callable[[Reals], Sequence[Complexes]]  # several functions, at the same points
Panel = tuple[Integrands, Real, Real]
Mean = tuple[Any, Any]  # E f, and the E |f| that its error is small beside

_FIRST_STEP = 1 / 4
_HALVINGS = 8  # beyond those that the digits call for; they serve a few thousand oscillations on one panel
_SPARE_BITS = 32  # the outermost nodes are this far above the rounding of a panel's ends
_DEVIATIONS = (0, 4, 14)  # a Gaussian is cut into panels at these multiples of √q


@lru_cache(maxsize=32)
def _rule(ar: Arithmetic, level: int) -> tuple[Reals, Reals]:
    """The nodes in (0, 1) that are new after so many halvings, and their weights for the step 1."""
    step = _FIRST_STEP / 2**level
    last = int(math.asinh((ar.bits - _SPARE_BITS) * math.log(2) / math.pi) / step)
    growth = ar.exp(ar.array([j * step for j in range(-last, last + 1) if level == 0 or j % 2]))
    ratio = ar.exp(ar.pi * (1 / growth - growth) / 2)
    return ar.settle(1 / (1 + ratio)), ar.settle(ar.pi * (growth + 1 / growth) / 2 * ratio / (1 + ratio) ** 2)


def _terms(ar: Arithmetic, panel: Panel, level: int) -> Complexes:
    (integrands, low, high), (nodes, weights) = panel, _rule(ar, level)
    terms = np.array(integrands(ar.settle(low + (high - low) * nodes))) * (weights * ((high - low) * _FIRST_STEP))
    if not ar.isfinite(terms).all():
        raise LostPrecision("an integrand of the reference quadrature is not finite")
    return ar.settle(terms)


def _integrals(ar: Arithmetic, panels: list[Panel], bits: int) -> tuple[Complexes, Reals]:
    """The integrals and those of the absolute values. Each panel's step is halved until its sums stay the same."""
    first = [_terms(ar, panel, 0) for panel in panels]
    sums, sizes = [terms.sum(axis=1) for terms in first], sum(abs(terms).sum(axis=1) for terms in first)
    tolerance = ar.settle(sizes * ar.two_to(-bits))
    for index, panel in enumerate(panels):
        for level in range(1, bits.bit_length() + _HALVINGS - 2):
            terms, before = _terms(ar, panel, level), sums[index]
            sums[index] = ar.settle(before / 2 + terms.sum(axis=1) / 2**level)
            if np.all(ar.settle(abs(sums[index] - before)) <= tolerance):
                break
            if level > 2 and np.any(abs(terms[:, 0]) + abs(terms[:, -1]) > tolerance * 2**level):
                raise LostPrecision("the reference quadrature needs nodes closer to a singular end")
        else:
            raise PrecisionError("The reference quadrature doesn't converge.")
    return np.sum(sums, axis=0), np.asarray(sizes)


def _means(panels: Callable[[Arithmetic], Iterator[Panel]], digits: int) -> list[Mean]:
    bits = bits_for(digits)

    def compute(ar: Arithmetic) -> list[Mean]:
        values, sizes = _integrals(ar, list(panels(ar)), bits)
        return list(zip(as_mpmath(values, digits), as_mpmath(sizes, digits), strict=True))

    return climb(compute, multi(bits + 3 * _SPARE_BITS), most_bits=32 * bits)


def _cut(ar: Arithmetic, low: Real, high: Real, marks: list[Real]) -> Iterator[tuple[Real, Real]]:
    low, high, *marks = ar.settle(ar.array([low, high, *marks]))
    return ((a, b) for a, b in pairwise([low, *sorted(mark for mark in marks if low < mark < high), high]) if a < b)


def gaussian_means(formula: Formula, q: sp.Expr, functions: Callable[..., list[Any]], digits: int) -> list[Mean]:
    """The means over x = √q γ of what ``functions(φ(x), φ'(x), γ)`` lists."""

    def panels(ar: Arithmetic, piece: Piece) -> Iterator[Panel]:
        deviation, value, slope = ar.sqrt(ar.number(q)), evaluator(piece.value, x), evaluator(piece.slope, x)

        def integrands(points: Reals) -> list[Complexes]:
            gamma = points / deviation
            density = ar.exp(-gamma * gamma / 2) / (deviation * ar.sqrt(2 * ar.pi))
            return [f * density for f in functions(value(ar, points), slope(ar, points), gamma)]

        low, high = ar.settle(ar.array([piece.lower, piece.upper]))
        centre = min(max(low, ar.number(0)), high)
        marks = [centre + side * count * deviation for count in _DEVIATIONS for side in (-1, 1)]
        far = 2.0 ** math.ceil(math.log2(float(abs(centre) + _DEVIATIONS[-1] * deviation)))
        marks += [
            mark
            for at, _ in landmarks(piece.value, piece.lower, piece.upper, reach=far)
            if low < (mark := ar.number(at)) < high
        ]
        # More bits reach further out, as they must where the integrand grows fast.
        reach = deviation * ar.bits / 8
        ends = max(low, ar.settle(min(marks) - reach)), min(high, ar.settle(max(marks) + reach))
        return ((integrands, *panel) for panel in _cut(ar, *ends, marks))

    return _means(lambda ar: (panel for piece in formula.pieces for panel in panels(ar, piece)), digits)


@singledispatch
def law_means(law: Measure, functions: Integrands, digits: int) -> list[Mean]:
    """The means of what ``functions(K)`` lists, for K with this law. They come from the law's own definition."""
    raise PrecisionError(f"There is no reference quadrature for a {type(law).__name__}.")


@law_means.register
def _slope_means(law: SlopeLaw, functions: Integrands, digits: int) -> list[Mean]:
    return gaussian_means(law.formula, law.q, lambda _, slope, __: list(functions(slope * slope)), digits)


@law_means.register
def _density_means(law: Density, functions: Integrands, digits: int) -> list[Mean]:
    def panels(ar: Arithmetic, piece: Piece) -> Iterator[Panel]:
        def integrands(points: Reals) -> list[Complexes]:
            density = evaluator(piece.value, x)(ar, points)
            return [f * density for f in functions(points)]

        def tail(u: Reals) -> list[Complexes]:
            return [f * end / (u * u) for f in integrands(ar.settle(end / u))]

        marks = [ar.number(at) for at, _ in landmarks(piece.value, piece.lower, piece.upper)]
        low, is_bounded = ar.number(piece.lower), piece.upper != sp.oo
        end = ar.settle(ar.number(piece.upper) if is_bounded else 2 * max(low, *marks) + 1)
        yield from ((integrands, *panel) for panel in _cut(ar, low, end, marks))
        if not is_bounded:
            yield tail, ar.number(0), ar.number(1)

    return _means(lambda ar: (panel for piece in law.pieces for panel in panels(ar, piece)), digits)
