"""Features that sampling would miss, each against plain mpmath with the breakpoints known."""

import mpmath as mp
import numpy as np
import pytest
import sympy as sp

import symjac as sj
from symjac.formulas.extremes import value_range
from symjac.formulas.formula import read
from symjac.formulas.pieces import Piece, one_sided
from symjac.formulas.shape import asymptote, decay_rate, is_bounded, limit, parity, tail, vanishing_order, zero_orders
from symjac.formulas.splitting import negative_point
from symjac.formulas.waves import period
from symjac.numerics.float64 import FLOAT
from symjac.symbols import x


def smooth(text):
    return read(text).pieces[-1].value


def slope_range(text):
    with FLOAT.working():
        ranges = [value_range(FLOAT, Piece(p.lower, p.upper, p.slope)) for p in read(text).pieces]
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def graded(centre, width):
    return sorted({-40, -8, 0, 8, 40} | {centre + s * width * 2**k for s in (-1, 1) for k in range(-1, 14)})


def bump_slope(rate, inner, inner_slope, level):
    return lambda v: 1 - 2 * rate * (inner(v) - level) * inner_slope(v) * mp.exp(-rate * (inner(v) - level) ** 2)


@pytest.mark.parametrize(
    ("text", "slope", "centre", "width"),
    [
        (
            "x + tanh(1000*(exp(x) - 2))",
            lambda v: 1 + 1000 * mp.exp(v) * mp.sech(1000 * (mp.exp(v) - 2)) ** 2,
            mp.log(2),
            5e-4,
        ),
        (
            "x + exp(-1e6*(tanh(x) - 0.3)^2)",
            bump_slope(10**6, mp.tanh, lambda v: mp.sech(v) ** 2, 0.3),
            mp.atanh(0.3),
            1e-3,
        ),
        (
            "x + exp(-1e10*(asinh(x) - 2)^2)",
            bump_slope(10**10, mp.asinh, lambda v: 1 / mp.hypot(1, v), 2),
            mp.sinh(2),
            4e-5,
        ),
        ("x + exp(-1e8*(x^3 - 5)^2)", bump_slope(10**8, lambda v: v**3, lambda v: 3 * v * v, 5), mp.cbrt(5), 1e-5),
        (
            "x + erf(1e5*(softplus(x) - 1))*sqrt(pi)/2",
            lambda v: 1 + 1e5 * mp.sigmoid(v) * mp.exp(-1e10 * (mp.log1p(mp.exp(v)) - 1) ** 2),
            mp.log(mp.e - 1),
            1e-5,
        ),
        (
            "x + 1/(1 + (1e4*(sinh(x) - 2))^20)",
            lambda v: 1 - 2e5 * mp.cosh(v) * (u := 1e4 * (mp.sinh(v) - 2)) ** 19 / (1 + u**20) ** 2,
            mp.asinh(2),
            5.59e-6,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_narrow_feature_behind_an_inner_function_is_integrated(text, slope, centre, width):
    with mp.workdps(18):
        cuts = sorted({*graded(centre, width), *(centre + k * width for k in range(-12, 13))})
        expected = mp.quad(lambda v: slope(v) ** 2 * mp.npdf(v), cuts, method="gauss-legendre")
    assert sj.activation(text).slope_moment(1) == pytest.approx(float(expected), rel=1e-10)


@pytest.mark.parametrize(
    ("factor", "expected"), [("sech(200000*x^2)", 856.0704972), ("1/(1 + exp(200000*x^2))", 214.76807776)]
)
def test_a_peak_that_two_factors_make_together_is_integrated(factor, expected):
    assert sj.activation(f"x + exp(120000*x - 18000)*{factor}").slope_moment(1) == pytest.approx(expected, rel=1e-9)


def test_a_term_with_a_tiny_coefficient_takes_over_far_out():
    """E exp(a x) = exp(a²/2)."""
    assert sj.activation("x + exp(-900)*exp(30*x)").second_moment(1) == pytest.approx(2, rel=1e-10)
    assert sj.activation("x + exp(-10000)*cosh(100*x)").second_moment(1) == pytest.approx(1.5, rel=1e-10)


def test_narrow_features_that_recur_are_all_integrated():
    """E exp(-a sin² x) = exp(-a/2) Σ I_k(a/2) exp(-2k²q), over all whole k."""
    with mp.workdps(25):
        expected = mp.exp(-50000) * sum(mp.besseli(k, 50000) * mp.exp(-2 * k * k * 9) for k in range(-3, 4))
    assert sj.activation("x + exp(-1e5*sin(x)^2)").mean(9) == pytest.approx(float(expected), rel=1e-10)


@pytest.mark.parametrize(
    ("density", "upper", "mean"),
    [
        ("exp(-x)/2 + exp(-(x-200)^2/2)/sqrt(8*pi)", sp.oo, 100.5),
        ("exp(-x) + exp(-x/1e40)/1e40", sp.oo, 5e39),
        ("exp(-(x-3)^2*1e6)", 10, 3),
        ("1 + 10000*exp(-1e8*(x-0.3)^2)", 1, (0.5 + 0.3 * np.sqrt(np.pi)) / (1 + np.sqrt(np.pi))),
        (
            "exp(-x) + 1e5*exp(-1e10*(log(x) - 7)^2 - 7)/sqrt(pi)",
            sp.oo,
            (1 + np.exp(7 + 1e-10)) / (1 + np.exp(2.5e-11)),
        ),
        ("exp(-x)*(1 + sin(x))", sp.oo, 1),
    ],
)
def test_a_density_keeps_its_far_and_narrow_peaks(density, upper, mean):
    assert sj.laws.from_density(density, (0, upper), normalize=True).mean() == pytest.approx(mean, rel=1e-10)


@pytest.mark.parametrize(
    "density", ["1 - 2*exp(-1e12*(tanh(x) - 0.3)^2)", "exp(-x) - 1e-200", "exp(-x)*(0.999 + sin(x))"]
)
def test_a_density_that_is_negative_anywhere_is_seen_to_be(density):
    point = negative_point(Piece(sp.S.Zero, sp.oo, expression := smooth(density)))
    assert point > 0 > expression.evalf(30, subs={x: point})


def crossings(rate, inverse, level):
    return lambda: [inverse(mp.mpf(level) + s * mp.sqrt(mp.log(2) / rate)) for s in (-1, 1)]


@pytest.mark.parametrize(
    ("text", "kinks"),
    [
        ("x + relu(exp(-1e6*(tanh(x) - 0.3)^2) - 0.5)", crossings(10**6, mp.atanh, "0.3")),
        ("x + relu(exp(-1e30*(asinh(x) - 50)^2) - 0.5)", crossings(10**30, mp.sinh, 50)),
        ("min(tanh(x), 1 - 1e-15)", lambda: [mp.atanh(1 - mp.mpf(10) ** -15)]),
        ("min(erf(x), 1 - 1e-40)", lambda: [mp.findroot(lambda v: mp.log(mp.erfc(v) * 10**40), 9)]),
        ("max(softplus(x), x + 1e-30)", lambda: [-mp.log(mp.expm1(mp.mpf(10) ** -30))]),
        ("abs(log(1 + x^2) - 2000)", lambda: [s * mp.sqrt(mp.expm1(2000)) for s in (-1, 1)]),
        ("max(cosh(x - 3), 1 + 1e-60)", lambda: [3 + s * mp.acosh(1 + mp.mpf(10) ** -60) for s in (-1, 1)]),
        ("x - clip(x, 1, 1 + 1e-70)", lambda: [1, 1 + mp.mpf(10) ** -70]),
        ("max(sin(x), x - x^3/6)", lambda: [0]),
        ("relu(softplus(x) - 3) + x*relu(exp(x) + 1 - exp(3))", lambda: [mp.log(mp.expm1(3))]),
        ("relu(x + tanh(x) - 1) + relu(2*x + 2*tanh(x) - 2)", lambda: [mp.findroot(lambda v: v + mp.tanh(v) - 1, 1)]),
        *((touching, list) for touching in ("max(exp(x), e*x)", "max(softplus(x), x)", "hard_tanh(sin(x))")),
        ("abs(1.42 + sin(x) + cos(x) + exp(-x^2))", list),
    ],
)
def test_kinks_that_are_narrow_far_out_or_nearly_tangent_are_found(text, kinks):
    with mp.workdps(200):
        found = [mp.mpf(kink.evalf(100)) for kink in sj.activation(text).kinks]
        assert all(abs(a - b) <= 1e-90 * abs(b) for a, b in zip(found, kinks(), strict=True))


def test_a_flat_piece_far_out_is_an_atom():
    [(place, mass)] = sj.Network("min(tanh(x), 1 - 1e-15)", input_var=100).spectrum().atoms()
    assert (place, mass) == (0, pytest.approx(0.0390687750115746, rel=1e-10))


def extreme(function, start):
    return float(function(mp.findroot(lambda v: mp.diff(function, v), (start, start + 1e-7))))


@pytest.mark.parametrize(
    ("text", "low", "high"),
    [
        ("tanh(x-3) + sin(30*x)/30", -1, extreme(lambda v: mp.sech(v - 3) ** 2 + mp.cos(30 * v), 2.932)),
        ("tanh(x-50) + sin(x)", -1, extreme(lambda v: mp.sech(v - 50) ** 2 + mp.cos(v), 50.1)),
        (
            "x + tanh(1000*(exp(x) - 2))",
            1,
            extreme(lambda v: 1 + 1000 * mp.exp(v) * mp.sech(1000 * (mp.exp(v) - 2)) ** 2, 0.693147),
        ),
        ("sin(x)*tanh(x)", -1, 1),
        ("sin(x) + sin(sqrt(2)*x)", -1 - 2**0.5, 1 + 2**0.5),
        ("gelu(x - 100)", *(extreme(lambda v: mp.ncdf(v) + v * mp.npdf(v), start) for start in (-1.4, 1.4))),
        ("(e^x - e^-x)/(e^x + e^-x)", 0, 1),
        ("x - x^5/(5 + 5*x^4)", extreme(lambda v: 1 - (5 * v**4 + v**8) / (5 * (1 + v**4) ** 2), 1.1), 1),
        ("sin(elu(x/2))", -0.5, 0.5),
        ("min(gelu(x), 300)", *(extreme(lambda v: mp.ncdf(v) + v * mp.npdf(v), start) for start in (-1.4, 1.4))),
        ("x + sin(1.3*x - 1)/1.3", 0, 2),
        ("sin(log(3)*x) + sin(log(9)*x)/2", -9 / 8 * np.log(3), 2 * np.log(3)),
        ("sin(pi*x + x) + sin(2*pi*x + 2*x)/2", -9 / 8 * (np.pi + 1), 2 * (np.pi + 1)),
        ("x*atan(x)", -np.pi / 2, np.pi / 2),
        ("sin(x^2)", -np.inf, np.inf),
    ],
)
def test_a_slope_has_its_true_range(text, low, high):
    assert slope_range(text) == pytest.approx((low, high), rel=1e-11)


@pytest.mark.parametrize(
    ("text", "low", "high"),
    [
        ("softplus(20*(x + 1))/20 - softplus(20*(x - 1))/20", 0, np.tanh(10)),
        ("log(cosh(8*(x + 1))/cosh(8*(x - 1)))/16", 0, np.tanh(8)),
        ("softplus(100*x)/100 - softplus(100*(x - 1))/100", 0, 1),
        ("x/(1 + x^40)^(1/40)", 0, 1),
        ("sin(x) + sin(sqrt(2)*x) + sin(pi*x)", -1 - 2**0.5 - np.pi, 1 + 2**0.5 + np.pi),
    ],
)
def test_a_plateau_and_unrelated_waves_have_their_true_range(text, low, high):
    assert slope_range(text) == pytest.approx((low, high), rel=1e-12)


def test_a_phase_may_be_modulated_by_a_wave():
    assert [period(smooth(text)) for text in ("sin(x + sin(x/2))", "sin(x*sin(x))")] == [4 * sp.pi, None]


def test_the_support_reaches_a_peak_away_from_the_origin():
    top = sj.Network("tanh(x-3) + sin(30*x)/30", weights="orthogonal").spectrum().support()[1]
    assert top == pytest.approx(extreme(lambda v: mp.sech(v - 3) ** 2 + mp.cos(30 * v), 2.932) ** 2, rel=1e-10)


@pytest.mark.parametrize(
    ("text", "sign"),
    [
        ("2*sigmoid(x) - 1", -1),
        ("softplus(x) - x/2", 1),
        ("clip(x + tanh(x), -1, 1)", -1),
        ("tanh(x) + 1e-200*x^2", 0),
        ("x^2 + exp(-1e6*(tanh(x) - 0.3)^2)", 0),
        ("clip(x + tanh(x), -1, 1 + 1e-100)", 0),
    ],
)
def test_parity_holds_exactly_or_not_at_all(text, sign):
    assert parity(read(text).pieces) == sign


def test_what_is_nearly_periodic_linear_or_equal_is_not():
    assert period(smooth("sin(x) + 1e-200*tanh(x)")) is None
    assert period(smooth("sin(x) + sin((1 + 1e-30)*x)")) == 2 * sp.pi * 10**30
    assert not read("x + 1e-200*tanh(x)").is_piecewise_linear
    assert read("x + 1e-200*relu(x)*tanh(x)").kinks == (0,)
    assert read("softplus(x) - softplus(-x)") == read("linear")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("tanh(x/1e100)", 1),
        ("x*(sqrt(x^2 + 1) - x)", sp.S.Half),
        ("exp(x)*(softplus(x) - x)", 1),
        ("x^3*(atan(x) - pi/2 + x/(1 + x^2))", -sp.Rational(2, 3)),
        ("x*exp(x^2)*erfc(x)", 1 / sp.sqrt(sp.pi)),
        ("1/log(2 + x^2)", 0),
        ("(1 + 1/(1 + x^2))^(x^2)", sp.E),
        ("1 + 1e-100*sin(x)", None),
        ("1e-100*asinh(x)", None),
    ],
)
def test_limits_are_exact(text, value):
    assert limit(smooth(text), 1) == value


def test_growth_is_read_from_the_formula_and_not_from_a_range_of_x():
    assert tail(smooth("exp(x^2/4 - 1e30*x)"), 1).gaussian_rate == 0.25
    assert tail(smooth("exp(x^3/1e100)"), 1).gaussian_rate == np.inf
    assert (is_bounded(read("x*tanh(1e-50*x^2)/(1 + 1e-50*x^2)"), 0), is_bounded(read("1e-50*softplus(x)"), 0)) == (
        True,
        False,
    )
    assert decay_rate(read("erf(3*x - 1)").pieces[0].slope, -1) == 9
    assert asymptote(read("mish").pieces[0], 1)[1] == x


def test_orders_and_limits_at_a_point_are_exact():
    assert one_sided((sp.sin(x) - x + x**3 / 6) / x**5, sp.S.Zero, -1) == sp.Rational(1, 120)
    assert vanishing_order(x**2 * (x + sp.Rational(1, 10**50)), sp.S.Zero, 1) == 2
    assert zero_orders(Piece(-sp.oo, sp.oo, read("sin(x)*tanh(x)").pieces[0].slope)) == {1}


@pytest.mark.parametrize(
    "call",
    [
        lambda: sj.activation("abs(exp(2*x) - 6*x*exp(x) + 9*x^2)"),
        lambda: sj.activation("tanh(1e20*(x - 1))").slope_moment(1),
        lambda: sj.laws.from_density("exp(-x)/(1.0001 + sin(x))", (0, sp.oo), normalize=True).mean(),
        lambda: slope_range("x + sin(x)*sin(sqrt(2)*x)"),
        lambda: slope_range("sin(x) + sin(sqrt(2)*x) + sin(x + sqrt(2)*x)"),
    ],
)
def test_what_cannot_be_established_is_refused(call):
    with pytest.raises(sj.PrecisionError):
        call()
