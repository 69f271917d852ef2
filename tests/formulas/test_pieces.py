import pickle
import random

import mpmath as mp
import numpy as np
import pytest
import sympy as sp

import symjac as sj
from symjac.formulas.formula import read

user_x = sp.Symbol("x")


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("hard_tanh", "Max(-1, Min(1, x))"),
        ("hard_tanh", "(abs(x + 1) - abs(x - 1))/2"),
        ("hard_tanh", "relu(x + 1) - relu(x - 1) - 1"),
        ("hard_tanh", "Piecewise((x, abs(x) < 1), (sign(x), True))"),
        ("hard_tanh", "x if -1 <= x <= 1 else x/abs(x)"),
        ("hard_tanh", "x*Heaviside(1 - x^2) + sign(x)*Heaviside(x^2 - 1)"),
        ("hard_tanh", "x/max(1, abs(x))"),
        ("hard_tanh", "clip(clip(x, -5, 2), -1.0, 1e0)"),
        ("hard_tanh", "hard_tanh(hard_tanh(hard_tanh(x)))"),
        ("hard_tanh", "where((x > -1) & (x < 1), x, sign(x))"),
        ("hard_tanh", sp.Min(1.0, sp.Max(user_x, -1))),
        ("relu", "(x + sqrt(x^2))/2"),
        ("relu", "x*(x > 0)"),
        ("relu", "where(x < 0, 0, sqrt(x)^2)"),
        ("relu", "Piecewise((0, x <= 0), (exp(log(x)), True))"),
        ("relu", "sqrt(relu(x)^2)"),
        ("relu", "log(max(exp(x), 1))"),
        ("relu", "x*Heaviside(tanh(x))"),
        ("relu", "x*(1 + sign(1/x))/2"),
        ("relu", "relu(elu(elu(x)))"),
        ("relu", sp.Piecewise((0, user_x <= 0), (user_x, True))),
        ("linear", "relu(x) - relu(-x)"),
        ("linear", "softplus(x) - softplus(x) + x*(sin(x)^2 + cos(x)^2)"),
        ("leaky_relu", "max(x, 0.01*x)"),
        ("relu6", "min(relu(x), 6)"),
        ("tanh", sp.tanh),
    ],
    ids=str,
)
def test_spellings_of_one_function_have_the_same_pieces(name, spelling):
    assert sj.activation(spelling) == sj.activation(name)


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("tanh", "2*sigmoid(2*x) - 1"),
        ("tanh", "(e^x - e^-x)/(e^x + e^-x)"),
        ("softplus", "relu(x) + log1p(exp(-abs(x)))"),
        ("hard_swish", "x*relu6(x + 3)/6"),
        ("elu", "max(x, 0) + min(0, expm1(x))"),
        ("gelu", "x*erfc(-x/sqrt(2))/2"),
    ],
)
def test_spellings_of_one_function_give_the_same_numbers(name, spelling):
    ours, theirs = sj.activation(name), sj.activation(spelling)
    assert ours.kinks == theirs.kinks or name == "softplus"
    for q in (0.3, 40):
        assert theirs.second_moment(q) == pytest.approx(ours.second_moment(q), rel=1e-10)
        assert theirs.slope_moment(2, q) == pytest.approx(ours.slope_moment(2, q), rel=1e-10)


def lambert_pair():
    return [-mp.lambertw(-mp.mpf("0.36787"), branch).real for branch in (0, -1)]


@pytest.mark.parametrize(
    ("text", "kinks"),
    [
        ("abs(x^3 - 2)", lambda: [mp.cbrt(2)]),
        ("abs(x^3 - 2e30)", lambda: [mp.cbrt(2) * 10**10]),
        ("abs((x - 1)^4 - 2e-24)", lambda: [1 + s * mp.root(2, 4) / 10**6 for s in (-1, 1)]),
        ("max(x*exp(-x), 0.36787)", lambert_pair),  # both between two neighbouring sample points
        ("abs(log(1 + x^2) - 40)", lambda: [s * mp.sqrt(mp.expm1(40)) for s in (-1, 1)]),
        ("min(softplus(x), 3)", lambda: [mp.log(mp.expm1(3))]),
        ("abs(x^3 - 2)^1.5", lambda: [mp.cbrt(2)]),
        ("Piecewise((log(x), x > 1), (x - 1, True))", lambda: [1]),
        ("abs(x - 1e200)", lambda: [mp.mpf(10) ** 200]),
        ("max(tanh(x), -2)", list),
    ],
)
def test_kinks_are_found_to_any_precision(text, kinks):
    with mp.workdps(60):
        found = [mp.mpf(kink.evalf(55)) for kink in sj.activation(text).kinks]
        assert len(found) == len(kinks())
        assert all(abs(a / b - 1) < 1e-50 for a, b in zip(found, kinks(), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "max(x, a*x)",
        "relu(a*(x - b))",
        "clip(x, a, b)",
        "max(x^2 + a, b)",
        "relu(a*x^2 + b*x)",
        "abs(x - a) + abs(x - b) + relu(x)",
        "leaky_relu(leaky_relu(x, a) - b, a)",
        "Piecewise((a*x, x < b), (x + (a - 1)*b, True))",
    ],
)
def test_symbolic_pieces_hold_wherever_their_conditions_do(text):
    formula, rng, tried = read(text), random.Random(0), 0
    for _ in range(60):
        values = {s: sp.Rational(rng.randint(-40, 40) * 2 + 1, 47) for s in sorted(formula.parameters, key=str)}
        if not all(condition.subs(values) for condition in formula.conditions):
            continue
        tried += 1
        for point in (sp.Rational(k, 9) + sp.Rational(1, 1000) for k in range(-24, 25, 3)):
            (piece,) = (p for p in formula.pieces if p.lower.subs(values) < point < p.upper.subs(values))
            at = values | {sj.symbols.x: point}
            assert piece.value.xreplace(at) == formula.expression.xreplace(at)
    assert tried >= 2


def test_every_crossing_of_a_fast_wave_is_a_kink():
    grid = np.linspace(-1.1, 1.1, 200_000)
    crossings = grid[np.flatnonzero(np.diff(np.sin(100 * grid) > grid))]
    assert [float(k) for k in sj.activation("max(sin(100*x), x)").kinks] == pytest.approx(crossings, abs=2e-5)


def test_conditions_say_what_was_assumed():
    a = sp.Symbol("a", real=True)
    assert read("max(x, a*x)").conditions == (1 - a >= 0,)
    assert (read("relu(x)^a").conditions, read("relu(x)^a").pieces[0].value) == ((a - 1 >= 0,), 0)
    assert read("leaky_relu", negative_slope="a").conditions == ()
    assert read("max(x, a*x)", a=3) == read("x + 2*relu(x)")


def test_an_activation_survives_pickling():
    for text in ("min(softplus(x), 3)", "elu(hard_swish(x))"):
        phi = sj.activation(text)
        assert pickle.loads(pickle.dumps(phi)) == phi
