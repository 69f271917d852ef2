"""Intervals, Taylor forms and expansions hold the values that mpmath computes, for formulas drawn at random."""

import os
import random

import mpmath as mp
import pytest
import sympy as sp
from flint import arb

from symjac.formulas.cells import Cell
from symjac.formulas.expansions import End
from symjac.formulas.points import FIRST_BALLS
from symjac.symbolic.intervals import LINE, Interval, Ranges
from symjac.symbols import x

DRAWS = int(os.environ.get("SYMJAC_DRAWS", "40"))
FUNCTIONS = [
    *(sp.tanh, sp.erf, sp.erfc, sp.atan, sp.asinh, sp.sin, sp.cos, sp.sech),
    lambda u: sp.exp(-(u**2)),
    lambda u: sp.log(1 + sp.exp(u)),
    lambda u: 1 / (1 + sp.exp(u)),
    lambda u: (1 + u**2) ** sp.Rational(-1, 3),
    lambda u: sp.sqrt(1 + u**2) - u,
    lambda u: u**3,
]


def drawn(rng, depth):
    if depth == 0:
        return sp.Rational(rng.choice([-3, -1, 1, 2]), 2) * x + rng.choice([0, 0, 1, -2])
    if rng.random() < 0.6:
        return rng.choice(FUNCTIONS)(drawn(rng, depth - 1))
    first, second = drawn(rng, depth - 1), drawn(rng, rng.randrange(depth))
    return rng.choice([first + second, first - second, first * second])


def in_mpmath(expression):
    function = sp.lambdify(x, expression, "mpmath")
    return lambda point: mp.re(function(point))


def number(ball):
    return mp.mpf(tuple(map(int, ball.man_exp()))) if ball.is_finite() else mp.mpf(float(ball))


def holds(interval, value):
    slack = abs(value) * mp.mpf(10) ** -60
    return number(interval.low) - slack <= value <= number(interval.high) + slack


def scale_at(scale, t):
    exponent = sum(sp.N(size, mp.mp.dps) * scale_at(term, t) for term, size in scale.exponent)
    return mp.exp(exponent) * t ** mp.mpf(sp.N(scale.power, mp.mp.dps)) * mp.log(t) ** mp.mpf(sp.N(scale.log_power, 99))


@pytest.mark.parametrize("seed", range(DRAWS))
def test_a_cell_encloses_values_and_slopes(seed):
    rng = random.Random(seed)
    expression, low, width = drawn(rng, 3), rng.uniform(-3, 3), 2.0 ** rng.randint(-8, 1)
    function = in_mpmath(expression)
    with FIRST_BALLS.working() as ar:
        cell = Cell(ar, arb(low), arb(low + width))
        plain, (values, slopes) = cell.ranges(expression), cell.taylor(expression)
    with mp.workdps(300):
        for point in map(mp.mpf, (low, low + width, low + width * rng.random())):
            assert holds(plain, function(point))
            assert holds(values, function(point))
            assert holds(slopes, mp.diff(function, point)) or abs(mp.diff(function, point)) < 1e-200


@pytest.mark.parametrize("seed", range(DRAWS))
def test_an_expansion_holds_its_function(seed):
    rng = random.Random(seed)
    expression, (point, inwards) = drawn(rng, 3), rng.choice([(sp.oo, -1), (-sp.oo, 1), (sp.S.Zero, 1), (sp.S.One, -1)])
    function = in_mpmath(expression)
    with FIRST_BALLS.working():
        near = End(point, inwards).beyond(rng.choice([2, 3]))
        found, values = near.expansion(expression), near.values(expression)
    with mp.workdps(400):
        for t in (number(near.start) * stretch for stretch in (1, 1.2, 2)):
            at = -inwards * t if point.is_infinite else int(point) + inwards / t
            rest = value = function(at)
            for scale, size in found.terms:
                rest -= mp.mpf(size.evalf(400, subs={x: at})) * scale_at(scale, t)
            if abs(value) > 1e-300:
                assert holds(values, value)
            if abs(rest) > 1e-300 * (1 + abs(value)):
                assert holds(found.remainder[1], rest / scale_at(found.remainder[0], t))


class Exp(sp.Function):
    """It shares a name with the exponential, and nothing else."""


@pytest.mark.parametrize(
    "unknown", [Exp(x), sp.Function("exp")(x), sp.floor(x), sp.Integral(x, (x, 0, x)), sp.Symbol("y"), sp.I * x]
)
def test_a_node_that_is_not_modelled_may_take_any_value(unknown):
    with FIRST_BALLS.working() as ar:
        ranges = Ranges(ar, {x: Interval(arb(1), arb(2))})
        assert (ranges(unknown), ranges.regular) == (LINE, False)


def test_a_condition_that_is_not_modelled_leaves_both_branches_open():
    choice = sp.Piecewise((-1, sp.Contains(x, sp.Interval(0, 1))), (1, x > -5), (7, True))
    with FIRST_BALLS.working() as ar:
        ranges = Ranges(ar, {x: Interval(arb(0), arb(2))})
        assert (ranges(choice), ranges.regular) == (Interval(arb(-1), arb(1)), False)
