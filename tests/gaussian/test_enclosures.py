import json
from pathlib import Path

import flint
import mpmath
import numpy as np
import pytest
import sympy as sp

import symjac as sj
from symjac import check
from symjac.formulas.formula import Formula
from symjac.formulas.named import NAMED
from symjac.formulas.pieces import Piece
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.enclosed import pairs
from symjac.gaussian.enclosed.bounded_rules import BoundedRule
from symjac.gaussian.enclosed.moments import proved_integrand, proved_pieces
from symjac.gaussian.enclosed.pairs import EnclosedPairs
from symjac.gaussian.enclosed.plane import PlaneRule
from symjac.numerics.multi import Balls
from symjac.symbols import x

CRITICAL = json.loads((Path(__file__).parents[1] / "reference" / "critical.json").read_text())


@pytest.fixture(autouse=True)
def _long_numbers():
    with mpmath.workdps(70):
        yield


def encloses(claim, value, digits=30):
    low, high = claim.bounds
    return claim.status == "proved" and low <= value <= high and high - low <= abs(value) / 10**digits


@pytest.mark.parametrize("q", ["1/10000", "7/10", "50"])
def test_moments_enclose_their_closed_forms(q):
    v, pi, sqrt, erfc, exp = mpmath.mpmathify(q), mpmath.pi, mpmath.sqrt, mpmath.erfc, mpmath.exp
    p = mpmath.erf(1 / sqrt(2 * v))
    known = {
        "erf": {"E φ²": 2 / pi * mpmath.asin(2 * v / (1 + 2 * v)), "μ_2": (4 / pi) ** 2 / sqrt(1 + 8 * v)},
        "sin": {"E φ²": (1 - exp(-2 * v)) / 2},
        "hard_tanh": {"E φ²": 1 + (v - 1) * p - sqrt(2 * v / pi) * exp(-1 / (2 * v))},
        "elu": {"μ_2": (1 + exp(8 * v) * erfc(2 * sqrt(2 * v))) / 2},
        "exp(x)": {"E φ": exp(v / 2), "E φ²": exp(2 * v)},
        "relu(x)^1.5": {"E φ²": v * sqrt(2 * v / pi)},
    }
    for activation, values in known.items():
        report = check.moments(activation, q)
        assert all(encloses(report[name], value) for name, value in values.items()), activation


@pytest.mark.parametrize("activation", [*NAMED, "atan(x)", "x*sqrt(1 + x^2)", "exp(x^2/10)", "relu(x - 9)"])
def test_moments_enclose_those_of_ordinary_quadrature(activation):
    report, phi = check.moments(activation, "1.3", digits=12, order=1), sj.activation(activation)
    assert encloses(report["E φ²"], phi.second_moment("1.3", digits=25, method="quadrature"), 12)
    assert encloses(report["μ_1"], phi.slope_moment(1, "1.3", digits=25, method="quadrature"), 12)


def test_a_slope_is_enclosed_where_the_gaussian_is_far_wider():
    # Of ∫ sech⁴ = 4/3, a Gaussian of variance q sees nearly all, at its central density.
    low, high = check.moments("tanh", "1e12", digits=8, order=1)["μ_1"].bounds
    assert low < 4 / (3 * mpmath.sqrt(2 * mpmath.pi * 10**12)) * (1 + 1e-11) < high * (1 + 1e-10)


def test_hermite_coefficients_of_exp_and_relu():
    for k, claim in enumerate(check.hermite("exp(x)", 12)):
        assert encloses(claim, mpmath.sqrt(mpmath.e / mpmath.factorial(k)))
    report = check.hermite("relu", 201, digits=15)
    assert encloses(report["a_200"], -mpmath.fac2(197) / mpmath.sqrt(2 * mpmath.pi * mpmath.factorial(200)), 15)
    assert report["a_199"].bounds[0] <= 0 <= report["a_199"].bounds[1]


@pytest.mark.parametrize("bits", [12, 24, 53])
@pytest.mark.parametrize(
    "value", [sp.sqrt(x**2 + sp.Rational(1, 10**4)), sp.atan(50 * x - 20), 1 / (1 + 10**4 * (x - 1) ** 2)]
)
def test_a_coarse_rule_still_encloses_beside_a_branch_point_or_a_pole(value, bits):
    function = sp.lambdify(x, value, "mpmath")
    with mpmath.workdps(25):
        cuts = sorted({c + s * 2.0**-j for c in (0, 0.4, 1) for s in (-1, 1) for j in range(-4, 9, 2)})
        truth = mpmath.quad(lambda t: function(t) * mpmath.npdf(t), cuts, method="gauss-legendre")
    with Balls(bits).working() as ar:
        ball = BoundedRule(ar, (Piece(-sp.oo, sp.oo, value),), flint.arb(1)).mean()
        assert ball.contains(flint.arb(truth)) and ball.rad() < 2.0 ** (12 - bits)


@pytest.mark.parametrize("bits", [16, 60])
@pytest.mark.parametrize("rho", [0.5, 1 - 2**-7, 1 - 2**-30, 2**-9 - 1])
def test_quadrature_in_the_plane_encloses_the_arc_cosine_kernels(rho, bits):
    angle, relu = mpmath.acos(rho), sj.activation("relu").formula
    truths = 3 * (mpmath.sin(angle) + (mpmath.pi - angle) * rho) / (2 * mpmath.pi), (1 - angle / mpmath.pi) / 2
    with Balls(bits + 30 * (rho > 0.9999)).working() as ar:
        for powers, truth in zip(((1, 0), (0, 1)), truths, strict=True):
            ball = PlaneRule(ar, proved_integrand(relu, *powers), flint.arb(3), flint.arb(2)).mean(flint.arb(rho))
            assert ball.contains(flint.arb(truth)) and ball.rad() < 2.0 ** (14 - bits)


@pytest.mark.parametrize(("low", "high"), [(0.1, 0.3), (0.5, 1), (0.999, 1.001), (-0.9, -0.8), (-0.2, 0.7)])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_wide_correlation_is_mapped_to_a_ball_that_holds_both_its_ends(activation, low, high):
    phi = sj.activation(activation)
    with Balls(64).working() as ar:
        wide = Correlation.of(ar.array([flint.arb(low).union(flint.arb(high))]))
        (ball,) = EnclosedPairs(ar, phi.formula, narrow=False).correlate(flint.arb(1), wide, False).rho
    images = [phi.dual(1, 1, min(end, 1)) / phi.second_moment(1) for end in (low, high)]
    assert all(ball.overlaps(flint.arb(image, 1e-12)) for image in images)
    assert low < 0 or ball.rad() < 2 * (high - low)


def test_a_divergent_moment_is_undecided():
    assert [claim.status for claim in check.moments("exp(x^2/3)")] == ["undecided"]


def test_a_kink_that_the_search_missed_stops_the_proof():
    hidden = sp.Max(x, x + sp.Rational(1, 10**9) - 10**12 * (sp.tanh(x) - sp.Rational(1, 3)) ** 2)
    with pytest.raises(sj.PrecisionError, match="kinks"):
        proved_pieces(Formula((Piece(-sp.oo, sp.oo, x),), hidden, "hidden"))


@pytest.mark.parametrize("case", CRITICAL, ids=lambda case: case["activation"])
def test_the_critical_point_encloses_the_reference(case):
    report = check.critical_point(case["activation"], case["bias_var"], digits=40)
    assert all(encloses(report[name], mpmath.mpf(case[name]), 40) for name in ("weight_var", "q"))
    report = check.critical_point(case["activation"], q=case["q"], digits=20)
    assert encloses(report["bias_var"], mpmath.mpf(case["bias_var"]), 20)


@pytest.mark.parametrize("zeta", ["1 + I/2", "2 - I/1000", "-3", "1000*I", "(1 + I)/10^8"])
def test_one_linear_layer_has_the_marchenko_pastur_pair(zeta):
    point = sp.sympify(zeta).evalf(70)._to_mpmath(240)
    roots = mpmath.polyroots([point, point, 1], extraprec=200)  # h = 1/(k - ζ) and k = 1/(1 + h)
    h = max(roots, key=lambda root: root.imag * point.imag if point.imag else root.real)
    k, report = 1 / (1 + h), check.subordination(sj.Network("linear"), zeta)
    parts = {"Re h": h.real, "Im h": h.imag, "Re k": k.real, "Im k": k.imag} if point.imag else {"h": h, "k": k}
    assert all(encloses(report[name], value.real) for name, value in parts.items())


@pytest.mark.parametrize(
    "earlier",
    [
        lambda: sj.Network("erf", 2, 1.5).spectrum(),
        lambda: sj.laws.point_mass(3),
        lambda: sj.laws.from_eigenvalues([1, 2, 7]),
        lambda: sj.laws.marchenko_pastur(),
    ],
)
def test_the_enclosed_pair_contains_the_solvers(earlier):
    law = sj.diamond(sj.laws.slope_law("tanh", 1), earlier())
    (h, k), report = law.subordination("1 + I/2", digits=25), check.subordination(law, "1 + I/2", digits=12)
    assert encloses(report["Im h"], h.imag, 12) and encloses(report["Re k"], k.real, 12)


def test_the_pair_is_enclosed_just_above_the_axis_beyond_the_spectrum():
    law = sj.diamond(sj.laws.slope_law("sigmoid", 3), sj.laws.marchenko_pastur())
    h, report = law.subordination("50 + I/10^12", digits=40)[0], check.subordination(law, "50 + I/10^12", digits=12)
    assert encloses(report["Im h"], h.imag, 12)


def test_the_pair_is_not_enclosed_on_the_spectrums_axis():
    with pytest.raises(sj.InputError, match="off"):
        check.subordination(sj.Network("relu"), 1)


def test_global_precision_is_left_alone():
    before = mpmath.mp.dps, flint.ctx.prec, flint.ctx.cap
    check.critical_point("erf", 0.2, digits=10)
    assert (mpmath.mp.dps, flint.ctx.prec, flint.ctx.cap) == before


def test_a_constant_that_sympy_takes_for_zero_is_enclosed():
    value = mpmath.tanh(mpmath.acos(1 - mpmath.mpf(10) ** -8))
    assert encloses(check.moments("x + tanh(acos(0.99999999))")["E φ"], value)
    assert encloses(
        check.hermite("abs(x - acos(0.99999999))", 2)["a_1"], -mpmath.erf(mpmath.atanh(value) / 2 ** mpmath.mpf(0.5))
    )


def test_a_narrow_bump_is_enclosed():
    # E exp(-a (γ - c)²) = exp(-a c²/(1 + 2a))/√(1 + 2a)
    a = mpmath.mpf(10) ** 8
    mean = mpmath.exp(-a * 9 / (1 + 2 * a)) / mpmath.sqrt(1 + 2 * a)
    assert encloses(check.moments("x + exp(-1e8*(x - 3)^2)", digits=12, order=0)["E φ"], mean, 12)


def test_a_piece_with_a_complex_step_stops_the_proof():
    wave = sp.cos(sp.sqrt(x))  # which is cosh √|x| below 0, where intervals see no value of the root
    with pytest.raises(sj.PrecisionError):
        proved_pieces(Formula((Piece(-sp.oo, sp.oo, wave),), wave, "wave"))


def test_a_wrong_closed_form_is_not_used(monkeypatch):
    wrong = pairs._closed_form(sj.activation("relu").formula, False) * (1 + sp.Rational(1, 10**9))
    monkeypatch.setattr(pairs, "_closed_form", lambda formula, slope: wrong)
    with Balls(96).working() as ar:
        inputs = Correlation.of(ar.array([0.5]))
        (ball,) = EnclosedPairs(ar, sj.activation("relu").formula).correlate(flint.arb(1), inputs, False).rho
        assert ball.contains(flint.arb(mpmath.sqrt(3) / (2 * mpmath.pi) + mpmath.mpf(1) / 3)) and ball.rad() < 1e-20


def test_a_peak_that_the_first_samples_miss_is_enclosed():
    low, high = sj.check.hermite("exp(-1e6*(tanh(x) - 0.3)^2)", 3, digits=12)["a_2"].bounds
    u = np.linspace(0.29, 0.33, 4001)  # the trapezoidal rule, with 70 steps to the peak's width
    true = np.sum(np.exp(-1e6 * (np.tanh(u) - 0.3) ** 2 - u * u / 2) * (u * u - 1)) * 1e-5 / np.sqrt(4 * np.pi)
    assert low - 1e-15 < true < high + 1e-15 and high - low < 1e-15
