"""Each part of the prover keeps the value of a term, or encloses it, by plain mpmath."""

import pickle
import random
from fractions import Fraction

import mpmath
import pytest
from check import generated, oracle
from flint import arb

from symjac.check.statements.reading import Reader
from symjac.numerics.multi import Balls
from symjac.prover.algebra import Ring, distributed, elementary, expanded
from symjac.prover.calculus import derivative
from symjac.prover.enclosures import Box, ball
from symjac.prover.lowering import Lowering
from symjac.prover.series import taylor
from symjac.prover.tails import Asymptotics, scale
from symjac.prover.terms import number, product, symbol
from symjac.prover.work import TooLarge, Work
from symjac.symbolic.intervals import Interval

X = symbol("x")


def drawn(seed, smooth=False):
    draw = generated.Draw(random.Random(seed), "x")
    text = draw.formula(3) if smooth else draw.any_formula(3)
    return text, Lowering().term(Reader().expression(text, "text"))


def true_values(text, points):
    """Balls around the values at those points where there is one."""
    for point in points:
        if isinstance(found := generated.outcome(text, {"x": oracle.Number(point)}), oracle.Number):
            with mpmath.workdps(100):
                value = oracle.rounded(found.value)
                yield ball(number(point), {}), arb(value) + arb(0, 1) * arb(1e6 * found.error + abs(value) / 10**90)


@pytest.fixture(autouse=True)
def in_balls():
    with Balls(200).working():
        yield


@pytest.mark.parametrize("seed", range(60))
def test_ranges_balls_and_rewritings_agree_with_the_written_formula(seed):
    text, term = drawn(seed)
    low = seed % 5 - 3
    box, forms = Box({X: Interval(arb(low), arb(low + 2))}), [term]
    try:
        plain = elementary(term, box, Work())
        forms += [distributed(term, Work()), plain, expanded(plain, Work()), product(Ring(plain, Work()).factors())]
    except TooLarge:
        pass
    for point, value in true_values(text, [low + Fraction(i, 7) for i in range(1, 14, 2)]):
        for form in forms:
            assert not (value < box.range(form).low or value > box.range(form).high)
            assert ball(form, {X: point}).overlaps(value)
        assert not box.inner_sign(term) * value < 0


@pytest.mark.parametrize("seed", range(60))
def test_growth_bounds_contain_the_true_values(seed):
    text, term = drawn(seed)
    for growth in Asymptotics(X, arb(3), Work()).growths(term):
        for point, value in true_values(text, [3, Fraction(9, 2), 11, 60]):
            ratio = value / scale([ball(part, {}) for part in growth.order], point)
            assert not (ratio < growth.factor.low or ratio > growth.factor.high)


@pytest.mark.parametrize(
    "text", [drawn(seed, True)[0] for seed in range(12)] + ["atanh(x)*acosh(1 + x)^(1/3)/asin(x) + acos(x)"]
)
def test_taylor_coefficients_and_derivatives_match_finite_differences(text):
    term = Lowering().term(Reader().expression(text, "text"))
    with mpmath.workdps(60):
        expected = mpmath.taylor(lambda at: oracle.rounded(oracle.value(text, x=oracle.Number(at)).value), 0.375, 4)
    found = [*taylor(term, X, {X: arb(0.375)}, 5), ball(derivative(term, X), {X: arb(0.375)})]
    for coefficient, true in zip(found, [*expected, expected[1]], strict=True):
        assert abs(coefficient - arb(true)) < 1e-30 * (1 + abs(coefficient))


def test_a_term_is_one_object_even_after_pickling():
    _, term = drawn(1)
    assert pickle.loads(pickle.dumps(term)) is term
