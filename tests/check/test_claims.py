"""Claims from papers on deep networks, each beside a false twin."""

import mpmath
import pytest
import sympy as sp
from flint import arb

import symjac as sj
from symjac.check import identity, induction, inequality, psd
from symjac.check.referee import Trial
from symjac.check.statements.expectations import expectations
from symjac.check.statements.reading import Reader
from symjac.inputs.written import literal
from symjac.numerics.multi import Balls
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


@pytest.mark.parametrize("body", ["1/g^2", "log(g)^2", "exp(g^2)", "exp(g^2) - exp(g^2) + 0/g", "sqrt(g)"])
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
