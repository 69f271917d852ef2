"""Closed forms at one point, against published formulas and against quadrature."""

import pickle
import random

import mpmath
import numpy as np
import pytest
import sympy as sp
from sympy import Rational, asin, erf, erfc, exp, pi, sqrt

import symjac as sj
from symjac.symbolic.special import BivariateNormal, OwenT
from symjac.symbols import m, n, q, x, z

a = sp.Symbol("a", real=True)
INSIDE = erf(1 / sqrt(2 * q))
GELU_SLOPE = asin(q / (1 + q)) + q * (3 + 5 * q) / ((1 + q) * (1 + 2 * q) ** Rational(3, 2))
TABLE = {
    "relu": (q / 2, Rational(1, 2)),
    "leaky_relu(x, a)": ((1 + a**2) * q / 2, (1 + a ** (2 * n)) / 2),
    "hard_tanh": (1 + (q - 1) * INSIDE - sqrt(2 * q / pi) * exp(-1 / (2 * q)), INSIDE),
    "erf": (2 / pi * asin(2 * q / (1 + 2 * q)), (4 / pi) ** n / sqrt(1 + 4 * n * q)),
    "elu": (
        (q + 1) / 2 + exp(2 * q) * erfc(sqrt(2 * q)) / 2 - exp(q / 2) * erfc(sqrt(q / 2)),
        (1 + exp(2 * n**2 * q) * erfc(n * sqrt(2 * q))) / 2,
    ),
    "sin": ((1 - exp(-2 * q)) / 2, (1 + exp(-2 * q)) / 2),
    "gelu": (
        q / 4 + q * asin(q / (1 + q)) / (2 * pi) + q**2 / (pi * (1 + q) * sqrt(1 + 2 * q)),
        Rational(1, 4) + GELU_SLOPE / (2 * pi),
    ),
}
CLOSED = [
    "relu6", "hard_swish", "selu", "celu(x, 3/2)", "sin", "x*exp(-x**2)", "Max(x - 1/2, 0)", "Max(x, 0)**2",
    "x + sin(x)**2", "Max(x, 0)**(3/2)", "2**x", "cosh(x/2) - x",
    "Piecewise((sin(x), x < 1), (sin(1), True))",
]  # fmt: skip


def agrees(derivation, formula, expected, **values):
    with mpmath.workdps(40):
        return abs(derivation.evaluate(formula, digits=32, **values) - expected) <= 1e-30 * abs(expected)


@pytest.mark.parametrize("name", TABLE)
def test_the_classic_formulas_come_out_and_are_no_longer(name):
    f = sj.activation(name).derive()
    derived = f.second_moment, f.slope_moment(1 if name in ("sin", "gelu") else n)
    for formula, known in zip(derived, TABLE[name], strict=True):
        assert sp.expand(formula - known) == 0
        assert sp.count_ops(formula) <= sp.count_ops(known) + 2


@pytest.mark.parametrize("name", CLOSED)
def test_second_moment_and_two_slope_moments_are_closed_and_right(name):
    phi = sj.activation(name)
    f, options = phi.derive(), {"q": "1.3", "digits": 32, "method": "quadrature"}
    pairs = [(f.second_moment, phi.second_moment(**options))]
    pairs += [(f.slope_moment(k), phi.slope_moment(k, **options)) for k in (1, 2)]
    for formula, expected in pairs:
        assert not formula.has(sp.Integral)
        assert agrees(f, formula, expected, q="1.3")


def random_activation(draw):
    """A smooth function of the supported class, bent at up to two kinks."""

    def number():
        return Rational(draw.choice([-5, -3, -2, -1, 1, 2, 3, 4]), draw.choice([2, 3, 4]))

    def term(with_erf):
        factors = [
            x ** draw.randint(1, 3),
            exp(number() * x / 2),
            sp.sin(number() * x + number()),
            exp(-abs(number()) * (x - number()) ** 2),
        ]
        step = erf(number() * x + draw.choice([0, number()])) if with_erf else 1
        return number() * step * sp.Mul(*draw.sample(factors, draw.randint(1, 2)))

    kinks = sorted({number() for _ in range(draw.randint(0, 2))})
    pieces = [term(not kinks) + term(False) for _ in range(len(kinks) + 1)]
    for i, kink in enumerate(kinks):
        pieces[i + 1] += (pieces[i] - pieces[i + 1]).subs(x, kink)
    return sp.Piecewise(*zip(pieces, [*(x < kink for kink in kinks), True], strict=True))


@pytest.mark.parametrize("seed", [*range(1, 5), *(pytest.param(s, marks=pytest.mark.slow) for s in range(5, 45))])
def test_random_activations_of_the_class_have_closed_forms_that_match_quadrature(seed):
    draw = random.Random(seed)
    phi, variance = sj.activation(random_activation(draw)), Rational(draw.randint(1, 30), 10)
    f, options = phi.derive(), {"q": variance, "digits": 32, "method": "quadrature"}
    expected = phi.mean(**options), phi.second_moment(**options), phi.slope_moment(1, **options)
    for formula, value in zip((f.mean, f.second_moment, f.slope_moment(1)), expected, strict=True):
        assert not formula.has(sp.Integral)
        assert agrees(f, formula, value, q=variance)


@pytest.mark.parametrize("name", ["Max(x, 0)*erf(x - 1)", "erf(x - 1)*erf(2*x + 1/2)", "Max(x + 1, 0)*erf(x + 1)/(1)"])
def test_an_erf_on_an_interval_or_beside_another_gives_owens_t(name):
    phi = sj.activation(f"({name})*exp(x/3)")
    f = phi.derive()
    assert f.mean.has(OwenT, BivariateNormal) and not f.mean.has(sp.Integral)
    for variance in ("0.4", 3):  # at 3, an argument of T changes sign
        assert agrees(f, f.mean, phi.mean(variance, digits=32, method="quadrature"), q=variance)


def test_owens_t_matches_scipy_and_its_own_derivatives():
    from scipy.special import owens_t

    h = sp.Symbol("h", real=True)
    assert float(OwenT(Rational(3, 2), -4)) == pytest.approx(owens_t(1.5, -4), rel=1e-14)
    for function in (OwenT(h, 2 * h), BivariateNormal(h, 1 - 3 * h, h / 2)):
        step = Rational(1, 10**15)
        quotient = (function.subs(h, 1 + step) - function.subs(h, 1 - step)) / (2 * step)
        assert abs((quotient - function.diff(h).subs(h, 1)).evalf(40)) < 1e-28


def test_selu_constants_follow_from_zero_mean_and_unit_variance():
    alpha, scale = sp.symbols("alpha scale", positive=True)
    f = sj.activation("selu", alpha=alpha, scale=scale).derive()
    [alpha_value] = sp.solve(f.mean.subs({q: 1, scale: 1}), alpha)
    scale_value = f.second_moment.subs({q: 1, scale: 1, alpha: alpha_value}) ** Rational(-1, 2)
    assert str(alpha_value.evalf(32)) == "1.6732632423543772848170429916717"
    assert str(scale_value.evalf(32)) == "1.0507009873554804934193349852946"


@pytest.mark.parametrize("name", ["sin", "cos(2*x)", "Max(x, 0)**2", "x**3", "exp(-x)", "relu6", "selu", "gelu"])
def test_a_symbolic_order_gives_every_slope_moment(name):
    phi = sj.activation(name)
    f = phi.derive()
    assert f.slope_moment(n).has(sp.Integral) == (name == "gelu")
    for order in (1, 6):
        expected = phi.slope_moment(order, "0.3", digits=32, method="quadrature")
        assert agrees(f, f.slope_moment(n), expected, q="0.3", n=order)
        assert agrees(f, f.slope_moment(order), expected, q="0.3")


@pytest.mark.parametrize("name", ["relu", "erf", "gelu", "elu", "tanh"])
def test_hermite_coefficients_are_projections(name):
    phi = sj.activation(name)
    f, value = phi.derive(), sp.lambdify(x, phi.expression.rewrite(sp.Piecewise), "mpmath")
    for order in (0, 1, 2, 5):
        weight = sp.lambdify(x, sp.hermite_prob(order, x) / sqrt(sp.factorial(order)), "mpmath")
        expected = mpmath.quad(lambda g, w=weight: value(2 * g) * w(g) * mpmath.npdf(g), range(-12, 13))
        assert f.evaluate(f.hermite(order), q=4) == pytest.approx(float(expected), abs=1e-13)


def test_tanh_stays_an_integral_that_evaluates_differentiates_and_pickles():
    second = pickle.loads(pickle.dumps(sj.activation("tanh").derive().second_moment))
    assert isinstance(second, sp.Integral) and second.doit() == sp.simplify(second) == second
    with mpmath.workdps(45):
        ends = [0, 1, 2, 4, 8, 16, 32]
        value = 2 * mpmath.quad(lambda u: mpmath.tanh(u) ** 2 * mpmath.npdf(u, 0, 2), ends)
        change = mpmath.quad(lambda u: mpmath.tanh(u) ** 2 * mpmath.npdf(u, 0, 2) * (u * u - 4) / 16, ends)
        assert abs(second.subs(q, 4).evalf(40) - value) < 1e-39
        assert abs(second.diff(q).subs(q, 4.0).evalf(40) - change) < 1e-15


def test_an_integral_follows_the_activations_own_parameter():
    f = sj.activation("tanh(a*x)").derive()
    assert f.evaluate(f.second_moment, a=2, q=1) == pytest.approx(sj.activation("tanh").second_moment(4), rel=1e-12)


def test_kinks_may_be_symbols_but_a_series_needs_their_signs():
    f = sj.activation("clip(x, -a, a)").derive()
    assert f.mean == 0
    assert f.second_moment.subs(a, 1) == sj.activation("hard_tanh").derive().second_moment
    with pytest.raises(sj.NoClosedForm, match="sign"):
        f.series("second_moment")
    shifted = sj.activation(sp.Max(x + sp.Symbol("b", positive=True), 0)).derive()
    assert shifted.series("slope_moment", 3) == 1 + sp.O(q**3)


def test_a_growing_gaussian_has_no_formula_beyond_its_range():
    f = sj.activation("exp(x**2/8)").derive()
    assert f.evaluate(f.second_moment, q=1) == pytest.approx(2**0.5, rel=1e-12)
    with pytest.raises(sj.InputError, match="infinite"):
        f.evaluate(f.second_moment, q=3)


def test_small_variance_series_of_tanh():
    f = sj.activation("tanh").derive()
    known = q - 2 * q**2 + 17 * q**3 / 3 - 62 * q**4 / 3 + sp.O(q**5)
    assert f.series("second_moment", 5) == f.second_moment.series(q, 0, 5) == known
    assert f.series("bias_var", 4) == 4 * q**3 / 3 + sp.O(q**4)


@pytest.mark.parametrize(
    "name", ["tanh", "softplus", "mish", "gelu_tanh", "softsign", "elu", "sinc(x) + atan(x)", "tanh(x + 1)"]
)
def test_series_approach_quadrature_at_small_variance(name):
    phi, small = sj.activation(name), Rational(1, 10**4)
    f = phi.derive()
    for series, expected in (
        (f.series("second_moment", 12), phi.second_moment(small, digits=32, method="quadrature")),
        (f.series("slope_moment", 12, n=2), phi.slope_moment(2, small, digits=32, method="quadrature")),
    ):
        assert agrees(f, series.removeO(), expected, q=small)


def test_erf_has_a_lerch_function_on_the_right_branch():
    f = sj.activation("erf").derive()
    assert f.mgf.has(sp.lerchphi)
    for point in (mpmath.mpf("0.5"), mpmath.mpf(-30), mpmath.mpc(3, 1), mpmath.mpc(-2, -5)):

        def integrand(g, w=point):
            return (1 / (1 - 4 * w * mpmath.exp(-2 * g * g) / mpmath.pi) - 1) * mpmath.npdf(g)

        expected = 2 * mpmath.quad(integrand, mpmath.linspace(0, 8, 33))
        assert f.evaluate(f.mgf, q=1, z=point) == pytest.approx(complex(expected), rel=1e-12)


def test_a_gate_and_a_leak_have_explicit_s_transforms():
    assert sp.cancel(sj.activation("hard_tanh").derive().s_transform - (1 + m) / (INSIDE + m)) == 0
    leaky = sj.activation("leaky_relu(x, a)").derive()
    assert not leaky.inverse_mgf.atoms(sp.Function)
    round_trip = leaky.mgf.subs(z, leaky.inverse_mgf)
    assert leaky.evaluate(round_trip, a=0.3, m=0.2 + 0.1j) == pytest.approx(0.2 + 0.1j, rel=1e-12)


@pytest.mark.parametrize("name", ["erf", "gelu", "elu", "hard_swish", "sin", "Max(x - 3, 0)"])
def test_the_numerical_path_keeps_its_accuracy_where_a_closed_form_cancels(name):
    phi, variances = sj.activation(name), np.geomspace(1e-2 if "Max" in name else 1e-9, 1e3, 600)
    assert phi.second_moment(variances) == pytest.approx(
        phi.second_moment(variances, method="quadrature"), rel=1e-12, abs=0
    )
    some = [0, *variances[::200]]
    for fast, slow in zip(
        *(phi.slope_moment(1, some, digits=30, method=way) for way in ("auto", "quadrature")), strict=True
    ):
        assert abs(fast - slow) <= 1e-29 * slow


def test_a_closed_form_serves_variances_that_quadrature_cannot():
    assert sj.activation("sin").second_moment(1e14) == 0.5
