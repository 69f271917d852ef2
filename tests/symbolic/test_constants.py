"""Constants that SymPy misjudges keep their true signs and values, however they come in."""

import pickle

import mpmath
import numpy as np
import pytest
import sympy as sp

import symjac as sj
from symjac.inputs.exact import exact, exact_text
from symjac.inputs.guards import substitute
from symjac.inputs.syntax import parse
from symjac.numerics.multi import Balls, Multi
from symjac.symbolic import constants
from symjac.symbolic.computed import Computed, Recipe
from symjac.symbols import x

MACHIN = "(4*atan(1/5) - atan(1/239) - pi/4)"  # exactly 0, which algebra here can't show
DELICATE = {
    "acos(0.99999999)": lambda: mpmath.acos(mpmath.mpf("0.99999999")),
    "exp(acos(1 - 1e-40)) - 1": lambda: mpmath.expm1(mpmath.acos(1 - mpmath.mpf("1e-40"))),
    "tanh(acosh(1 + 1e-30))": lambda: mpmath.tanh(mpmath.acosh(1 + mpmath.mpf("1e-30"))),
    "asin(1 - 1e-20) - pi/2": lambda: mpmath.asin(1 - mpmath.mpf("1e-20")) - mpmath.pi / 2,
    "log(1 + exp(-100))": lambda: mpmath.log1p(mpmath.exp(-100)),
    "abs(log(cos(1e-30)))": lambda: -mpmath.log(mpmath.cos(mpmath.mpf("1e-30"))),
    "max(acos(1 - 1e-12), 1e-9)": lambda: mpmath.acos(1 - mpmath.mpf("1e-12")),
    "sign(acos(1 - 1e-12)) + (acos(1 - 1e-12) > 0)": lambda: 2,
    "1/acos(1 - 1e-12)": lambda: 1 / mpmath.acos(1 - mpmath.mpf("1e-12")),
    "sqrt(1 - cos(1e-150))": lambda: mpmath.sqrt(2) * mpmath.sin(mpmath.mpf("5e-151")),
    "cot(pi/2 - 1e-25)": lambda: mpmath.tan(mpmath.mpf("1e-25")),
    f"exp({MACHIN})": lambda: 1,
}


@pytest.mark.parametrize("text", DELICATE)
def test_a_delicate_constant_has_its_true_sign_and_value(text):
    number = exact(text, "c")
    with mpmath.workdps(200):
        expected = mpmath.mpf(DELICATE[text]())
        assert constants.sign(number) == mpmath.sign(expected)
        assert float(number) == pytest.approx(float(expected), rel=1e-12, abs=0)
        assert abs(mpmath.mpf(number.evalf(30)) / expected - 1) < 1e-28
    assert exact(exact_text(number), "c") == number == pickle.loads(pickle.dumps(number))


def test_substitution_and_sympy_input_are_guarded_like_text():
    point, angle = 1 - sp.Rational(1, 10**8), 2 * np.arcsin(5e-9**0.5)
    assert float(substitute(sp.exp(sp.acos(x)) - 1, {x: point})) == pytest.approx(np.expm1(angle))
    assert substitute(sp.Piecewise((1, sp.acos(x) > 0), (0, True)), {x: point}) == 1
    assert sj.Network("linear", weight_var=sp.acos(point)).spectrum().mean() == pytest.approx(angle)


def test_tame_constants_stay_plain_sympy():
    assert parse("tanh(1)*x + sqrt(2) + log(2)") == sp.tanh(1) * x + sp.sqrt(2) + sp.log(2)


@pytest.mark.parametrize(
    "text",
    [
        "exp(log(1.01)) - 1.01",
        "erfc(9) + erf(9) - 1",
        "sqrt(2) + sqrt(3) - sqrt(5 + 2*sqrt(6))",
        "cos(acos(0.9999)) - 0.9999",
        "log(1.01) + log(100) - log(101)",
    ],
)
def test_algebra_proves_a_zero_behind_a_seal(text):
    assert constants.try_sign(parse(text)) == 0
    with pytest.raises(sj.InputError, match="not finite"):
        parse(f"1/({text})")


def test_an_unsettled_zero_gets_no_sign():
    assert constants.try_sign(parse(MACHIN)) is None
    for call in (lambda: parse(f"x/{MACHIN}"), lambda: sj.Network("relu", weight_var=MACHIN)):
        with pytest.raises(sj.PrecisionError, match="sign"):
            call()


def test_constants_are_ordered_beyond_float64():
    close = [parse(text) for text in ("pi + 1e-200", "pi", "pi - acos(1 - 1e-300)")]
    assert constants.ordered([sp.oo, *close, -sp.oo]) == [-sp.oo, *close[::-1], sp.oo]
    assert (constants.least(close), constants.greatest(*close)) == (close[2], close[0])


def test_an_estimate_serves_no_ball_and_proves_no_sign():
    class Third(Recipe):
        def value(self, ar):
            return ar.number(1) / 3

    number = Computed(Third()) - sp.Rational(1, 4)
    assert (constants.sign(number), constants.try_sign(number)) == (1, None)
    with Balls(64).working() as ar, pytest.raises(sj.PrecisionError, match="error estimate"):
        ar.number(number)
    assert not isinstance(Multi(64), Balls)


@pytest.mark.parametrize("narrow", [np.float16, np.float32])
def test_narrow_floats_in_arrays_mean_their_binary_values(narrow):
    points, law = np.array([0.1, 0.7, 3.3], dtype=narrow), sj.laws.marchenko_pastur()
    assert law.pdf(points).tolist() == law.pdf(list(points)).tolist() == law.pdf(points.astype(float)).tolist()


def test_algebra_gives_up_on_a_number_of_enormous_degree():
    heptagon = "cos(pi/7) - cos(2*pi/7) + cos(3*pi/7) - 1/2"
    assert constants.try_sign(parse(heptagon)) == 0
    assert constants.try_sign(parse(f"{heptagon} + sin(pi*1e-3000)")) == 1


@pytest.mark.parametrize("one", ["2*log(2)/log(4)", "log(6)/(log(2) + log(3))", "sin(1)^2 + cos(1)^2"])
def test_a_fraction_in_disguise_makes_an_exact_tie(one):
    assert sj.laws.marchenko_pastur(one).intervals() == [(0, pytest.approx(4, rel=1e-10))]
