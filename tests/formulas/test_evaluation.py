"""Compiled formulas and their derivatives, against SymPy's own `diff` and `evalf`."""

import random

import mpmath
import numpy as np
import pytest
import sympy as sp

import symjac as sj
from symjac.formulas.derivatives import derivative
from symjac.numerics.evaluation import evaluator
from symjac.numerics.float64 import FLOAT
from symjac.numerics.multi import Balls, Multi
from symjac.symbols import x

UNARY = [
    lambda u: 1 - sp.tanh(u),
    lambda u: 1 + sp.erf(u),
    lambda u: 1 - sp.exp(-(u**2)),
    lambda u: sp.log(1 + sp.exp(sp.asinh(u))),
    lambda u: 1 / sp.sqrt(2 + u**2),
    lambda u: sp.coth(1 + u**2),
    lambda u: 2 ** sp.atan(u),
    lambda u: sp.sech(u),
    sp.tanh,
    sp.sin,
]
POINTS = [-3.25, -(2.0**-20), 0.75, 5.5]


def random_formula(rng, depth):
    if depth == 0:
        return rng.choice([x, -x / 3, sp.sqrt(2) * x, x - sp.pi])
    first, second = random_formula(rng, depth - 1), random_formula(rng, rng.randrange(depth))
    return rng.choice([rng.choice(UNARY)(first), rng.choice(UNARY)(first) * second, rng.choice(UNARY)(first) - second])


@pytest.mark.parametrize("seed", range(12))
def test_a_random_formula_and_its_slope_are_right_in_every_arithmetic(seed):
    formula = random_formula(random.Random(seed), 2)
    for ours, theirs in ((formula, formula), (derivative(formula), formula.diff(x))):
        expected = [sp.Rational(theirs.subs(x, sp.Rational(point)).evalf(70, maxn=3000)) for point in POINTS]
        with FLOAT.working():
            values = evaluator(ours, x)(FLOAT, np.array(POINTS))
        assert values == pytest.approx(list(map(float, expected)), rel=1e-12, abs=1e-300)
        with Multi(128).working() as ar:
            assert np.all(abs(evaluator(ours, x)(ar, ar.array(POINTS)) / ar.array(expected) - 1) < 2.0**-115)
        with Balls(400).working() as ar:
            balls = ar.array(expected)
        with Balls(96).working() as ar:
            assert all(map(type(balls[0]).overlaps, evaluator(ours, x)(ar, ar.array(POINTS)), balls))


@pytest.mark.parametrize("name", ["softplus", "silu", "mish", "sigmoid"])
def test_sigmoids_keep_their_accuracy_in_float64_far_out(name):
    points = np.array([-1e5, -800.0, -30.0, 0.3, 30.0, 800.0, 1e5])
    for expression in (value := sj.activation(name).expression, value.diff(x)):
        with FLOAT.working(), mpmath.workdps(400):
            found, errors = evaluator(expression, x).with_error(FLOAT, points)
            expected = [float(sp.lambdify(x, expression, "mpmath")(mpmath.mpf(point))) for point in points]
        assert found == pytest.approx(expected, rel=1e-13, abs=1e-300)
        assert np.all(errors <= 1e-13 * abs(found) + 1e-300)


@pytest.mark.parametrize("formula", [x - sp.tanh(x), 3 * sp.tanh(x / 2) - 3 * x / 2, x**2 + x * sp.tanh(-x) + x**6])
def test_the_cubic_remainder_of_tanh_needs_no_second_pass(formula):
    points = np.array([-30, -1.01, -0.99, -1e-3, 1e-20, 0.3, 2])
    with FLOAT.working():
        found, errors = evaluator(formula, x).with_error(FLOAT, points)
    expected = [float(formula.subs(x, sp.Rational(point)).evalf(20, maxn=300)) for point in points]
    assert found == pytest.approx(expected, rel=1e-14) and np.all(errors < 1e-14 * np.abs(found))
