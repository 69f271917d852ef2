"""Claims from papers on deep networks, each beside a false twin."""

import math
from functools import partial
from itertools import product

import mpmath
import numpy as np
import pytest
import sympy as sp
from flint import arb
from scipy.integrate import quad
from scipy.special import erfc, ndtr

import symjac as sj
from symjac.check import identity, induction, inequality, psd
from symjac.check.referee import Trial
from symjac.check.statements import expectations as expectations_module
from symjac.check.statements.expectations import expectations
from symjac.check.statements.reading import Reader
from symjac.inputs.written import literal
from symjac.numerics.multi import Balls
from symjac.prover.closed_means import closed_mean
from symjac.prover.enclosures import Box, ball
from symjac.prover.lowering import Lowering
from symjac.prover.series import taylor
from symjac.prover.terms import symbol
from symjac.prover.work import Work
from symjac.symbolic.intervals import Interval
from symjac.symbols import q

K = "((sqrt(1 - r^2) + (pi - acos(r))*r)/pi)"
UNIT = {"r": (-1, 1), "s": (-1, 1)}


def mean(f):
    return f"expect({f.replace('U', '(sqrt(q)*g)')}, g)"


@pytest.mark.parametrize(
    ("relation", "domain", "true", "false"),
    [
        (f"{K} <= (1 + r)/2 - C", UNIT, "0", "1e-60"),
        (f"abs({K} - {K.replace('r', 's').replace('sqst', 'sqrt')}) <= C*abs(r - s)", UNIT, "1", "0.99"),
        ("acos(r) <= C*sqrt((1 - r)/2)", UNIT, "pi", "3.14159"),
        ("(1 + c/L)^L <= exp(C*c)", {"c": (0, sp.oo)}, "1", "0.999"),
        ("1 + C*a*(1 - x^2)*exp(-x^2/2) > 0", {"a": (0, 1)}, "2", "2.25"),
        ("abs(gelu(x) - gelu_tanh(x)) <= C", None, "0.0005", "0.00047"),
        ("x*y <= exp(x) + y*log(y) - y - C", {"y": (1, 9)}, "0", "1e-60"),
        (f"{mean('gelu(U)^2')} <= C*q", None, "1/2", "0.4999"),
        (f"{mean('tanh(U)^2')} <= C*q", None, "1", "0.9999"),
        (f"{mean('tanh(U)^2')} >= q/(1 + C*q)", {"q": (0, 1)}, "2", "1.9"),
        (f"{mean('softplus(U + b)')} >= softplus(b) + C", None, "0", "1e-6"),
        (f"{mean('hard_tanh(U)^2')} >= C", {"q": (1, 100)}, "0.516", "0.517"),
        (f"{mean('relu(U)')}^2 <= C*{mean('relu(U)^2')}", None, "1/pi", "0.318"),
        (f"{mean('mish(U)')}^2 <= C*{mean('mish(U)^2')}", None, "1", "0.3"),
        ("(1 + 1/L)^(L + C) >= e", {"L": (1, sp.oo)}, "1", "0.49"),
        (f"{mean('sin(U)^2')} <= C", None, "1/2", "0.4999"),
        pytest.param(f"{mean('elu(U, a)^2')} <= C*q", {"a": (0, 1)}, "1", "0.99", marks=pytest.mark.slow),
        (f"{mean('(U*sigmoid(b*U))^2')} <= C*q", {"b": (0, 10)}, "1/2", "0.49"),
        (f"{mean('leaky_relu(U, a)^2')} == C*q*(1 + a^2)", {"a": (0, 1)}, "1/2", "0.5001"),
        (f"{mean('erf(U + b)')} == erf(b/sqrt(1 + C*q))", None, "2", "2.001"),
        (f"{mean('1/(1 + U^2)')} >= 1/(1 + C*q)", {"q": (0, 9)}, "1", "0.9"),
        ("expect(tanh(a*g)*tanh(b*g), g) >= C", {"a": (0, 3), "b": (0, 3)}, "0", "1e-9"),
        ("expect(tanh(a*g)^2, g) > C", None, "-1e-9", "0"),
        ("expect(tanh(g)^2, g) < C", None, "0.39429449039784117442", "0.39429449039784117441"),
        pytest.param(f"{mean('sech(U)^4')} >= C/sqrt(1 + 4*q)", {"q": (1, sp.oo)}, "1", "1.05", marks=pytest.mark.slow),
    ],
)
def test_a_claim_is_proved_and_its_twin_refuted(relation, domain, true, false):
    assert [inequality(relation.replace("C", f"({c})"), domain).status for c in (true, false)] == ["proved", "refuted"]


def test_the_arc_cosine_kernel_is_a_correlation():
    assert [psd([[c, K], [K, c]], domain=UNIT).status for c in (1, "0.999999")] == ["proved", "refuted"]


def test_the_critical_bias_of_tanh_rises_with_the_variance():
    slope, domain = sj.activation("tanh").derive().critical_curve()[1].diff(q), {q: ("1/100", 100)}
    assert inequality(slope > 0, domain).status == "proved"
    assert inequality(slope > sp.Rational(1, 1000), domain).witness == {q: sp.Rational(1, 100)}


def test_means_stand_in_identities_and_inductions():
    assert identity(sj.activation("tanh").derive().second_moment, mean("tanh(U)^2")).status == "proved"
    assert identity(mean("U*tanh(U)"), f"q*{mean('sech(U)^2')}", {"q": (1, 2)}).status == "proved"
    assert identity("expect((a*g + b)^4, g)", "3*a^4 + 6*a^2*b^2 + b^4").status == "proved"
    assert identity("expect(heaviside(a*g)^2, g)", "1/2").witness["a"] == 0
    assert induction(1, "2*expect(tanh(sqrt(x)*g)^2, g) + 0.05", "0.5 <= x <= 2").status == "proved"


@pytest.mark.parametrize("name", ["gelu", "elu", "hard_tanh"])
def test_the_closed_forms_that_derive_shows_are_proved(name):
    assert identity(sj.activation(name).derive().second_moment, mean(f"{name}(U)^2")).status == "proved"


@pytest.mark.parametrize(
    ("body", "f"),
    [
        ("clip(a*g + b, -1, a)^2", lambda a, b, g: np.minimum(np.maximum(a * g + b, -1), a) ** 2),
        ("g^3*gelu(a*g + b)", lambda a, b, g: g**3 * (a * g + b) * ndtr(a * g + b)),
        ("gelu(a*g)*erfc(b*g)", lambda a, b, g: a * g * ndtr(a * g) * erfc(b * g)),
        ("g*sin(a*g + 1)^2*cos(b*g)*exp(g)", lambda a, b, g: g * np.sin(a * g + 1) ** 2 * np.cos(b * g) * np.exp(g)),
        ("abs(g - a)*(b*g >= 1/3)*cosh(g/2)", lambda a, b, g: abs(g - a) * (b * g >= 1 / 3) * np.cosh(g / 2)),
        ("where(0 < g < a, log(a), b)", lambda a, b, g: math.log(a) if 0 < g < a else b),
    ],
)
def test_a_closed_form_holds_for_each_sign_of_its_parameters(body, f):
    tree = Reader().expression(f"expect({body}, g)", "mean")
    with Balls(128).working():
        term = Lowering(expectation=partial(closed_mean, work=Work())).term(tree)
        for a, b in product((-1.5, 0, 0.75), (-2, 0, 0.5)):
            kinks = [0, a, *((end - b) / a for end in (-1, a) if a), *([1 / (3 * b)] if b else [])]
            true = quad(lambda g, a=a, b=b: f(a, b, g) * math.exp(-g * g / 2), -14, 14, points=kinks, limit=200)[0]
            found = ball(term, {symbol("a"): arb(a), symbol("b"): arb(b)})
            assert abs(found - true / math.sqrt(2 * math.pi)) < 1e-7


def test_the_integrals_of_an_activation_in_x_squared_are_bounded():
    assert inequality(sj.activation("atan(x)").derive().critical_curve()[1] > 0, {q: (1, 2)}).status == "proved"


def test_the_variance_of_a_deep_network_is_a_mean_of_a_mean():
    assert induction(1, "expect(tanh(sqrt(x)*g)^2, g)", "x > 1/10").witness["n"] == 6  # 0.1032 and then 0.0864


def test_a_pole_under_a_mean_is_left_out():
    assert inequality("expect(g/a > 0, g) <= 1/2").scope.endswith("leaves out a = 0")
    assert inequality("expect(where(a > 0, log(a)*g, 0)^2, g) >= 0").scope == "all real a"


def test_a_check_has_only_so_much_quadrature(monkeypatch):
    monkeypatch.setattr(expectations_module, "_MOST_INTERVALS", 62)
    assert inequality("expect(tanh(g)^2, g) < 0.395").status == "undecided"


@pytest.mark.parametrize(
    "body",
    ["1/g^2", "log(g)^2", "exp(g^2)", "exp(g^2) - exp(g^2) + 0/g", "sqrt(g)", "exp(a*g^2)", "g*exp(a^2*g^2)*tanh(g^2)"],
)
def test_a_mean_that_may_not_exist_is_not_bounded(body):
    assert inequality(f"expect({body}, g) >= 0").status == "undecided"


@pytest.mark.parametrize(
    ("body", "f"),
    [
        ("tanh(U + b)^2", lambda u, g: mpmath.tanh(u) ** 2),
        ("g^2*softplus(U + b)", lambda u, g: g * g * mpmath.log(1 + mpmath.exp(u))),
        ("g*elu(U + b)", lambda u, g: g * (u if u > 0 else mpmath.expm1(u))),
    ],
)
def test_both_quadratures_enclose_a_mean_and_the_prover_its_slope(body, f):
    def true(v):
        return mpmath.quad(lambda g: f(mpmath.sqrt(v) * g + 1, g) * mpmath.npdf(g), [-12, -1 / mpmath.sqrt(v), 2, 12])

    tree, v, b = Reader().expression(mean(body), "mean"), symbol("q"), symbol("b")
    with Balls(256).working() as ar, mpmath.workdps(22):
        term = Box({v: Interval(arb(2), arb(4))}).decided(Lowering(expectation=expectations(Work())).term(tree))
        value, slope = true(3), (true(3 + mpmath.mpf(1e-6)) - true(3 - mpmath.mpf(1e-6))) / 2e-6
        refereed = Trial(ar, {"q": literal(3), "b": literal(1)}, ties=False).value(tree).real
        for found in (ball(term, {v: arb(3), b: arb(1)}), refereed):
            assert found.rad() < 1e-9 and found.overlaps(arb(value, 1e-18))
        assert abs(taylor(term, v, {v: arb(3), b: arb(1)}, 2)[1] - slope) < 1e-8
        coarse = Box({v: Interval(arb(2), arb(4)), b: Interval(arb(0), arb(1))}).range(term)
        assert coarse.is_bounded and coarse.low < arb(value) < coarse.high


@pytest.mark.slow
def test_an_undecided_claim_names_the_box_that_resisted():
    touching = inequality("x^4*y^2 + x^2*y^4 + 1 >= 3*x^2*y^2", {"x": (0, 2), "y": (0, 2)})
    assert touching.status == "undecided" and "resisted on" in touching.detail and "may touch" in touching.detail
    apart = inequality("sin(x) + sin(x + 2) + sin(x + 4) + sin(x^2)/9 < 1.2", {"x": (9, sp.oo)})
    assert apart.status == "undecided" and "resisted on" in apart.detail and "touch" not in apart.detail


@pytest.mark.slow
def test_a_mean_may_jump_where_its_variance_is_zero():
    jump = "expect((a*g >= 0)*cos(a*g), g)"
    assert inequality(f"{jump}*b*(1 - b) <= 1/8", {"a": (0, 1), "b": (0, 1)}).witness["a"] == 0
    assert inequality(f"{jump} <= 1/2", {"a": sp.Interval.Lopen(0, 1)}).status == "proved"
