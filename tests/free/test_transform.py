"""Each route to m_K(w), and laws given by a density, against closed forms."""

import math

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy import special

import symjac as sj
from symjac.formulas.formula import read
from symjac.free.transform import cauchy, poles
from symjac.free.transform.measure import slope_law
from symjac.free.transform.resolvent import Resolvents
from symjac.numerics.float64 import FLOAT
from symjac.numerics.multi import Balls, Multi

SQUARE = slope_law(read("x^2/2"), sp.S.One)  # K = γ²


def transform(w, law=SQUARE):
    with FLOAT.working():
        return Resolvents(FLOAT, [law])(np.array([[w]], dtype=complex))


def faddeeva_form(w):
    """E 1/(1 - wγ²) for w in the closed upper half-plane."""
    root = np.conj(1 / np.sqrt(complex(w)))
    return np.conj(-1j * root * math.sqrt(math.pi / 2) * special.wofz(root / math.sqrt(2)))


@pytest.fixture
def routes(monkeypatch):
    """The names of the routes that are taken beyond the base panels."""
    taken = set()

    def watch(owner, name, route):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: taken.add(route) or original(*arguments))

    watch(cauchy, "halved", "halving")
    watch(poles, "_cauchy_corrections", "poles")
    watch(poles, "_angle_corrections", "angle")
    watch(poles, "_paired_angle_corrections", "pinch")
    needing = cauchy._Integration.needing_more_than

    def needing_shells(own, level):
        taken.update(["shells"] if level > own.contour.level else [])
        return needing(own, level)

    monkeypatch.setattr(cauchy._Integration, "needing_more_than", needing_shells)
    return taken


@pytest.mark.parametrize(
    ("w", "expected"),
    [(-0.1, set()), (0.5 + 0.1j, {"halving"}), (0.4, {"halving", "poles"}), (1 / 900, {"halving", "poles", "shells"})],
)
def test_each_route_gives_the_faddeeva_function(routes, w, expected):
    found, known = transform(w).rest[0, 0], faddeeva_form(w)
    assert routes == expected
    assert_allclose([found.real, found.imag], [known.real, known.imag], rtol=1e-11)  # the last is 1e-194


def test_many_negative_points_are_summed_by_polynomials_to_full_length(monkeypatch):
    monkeypatch.setattr(cauchy, "_Integration", None)
    with Multi(128).working() as ar:
        t = ar.array(np.geomspace(1e-6, 1e8, 40))
        sums = Resolvents(ar, [SQUARE])(ar.complex(-t)[None])
    with Multi(256).working() as ar:
        rest = ar.sqrt(ar.pi / (2 * t)) * ar.exp(1 / (2 * t)) * ar.function("erfc")(1 / ar.sqrt(2 * t))
        for found, known in ((sums.rest, rest), (sums.change, ((1 - rest) / t - rest) / 2)):
            assert np.all(abs(found / known - 1) < 1e-34)


@pytest.mark.parametrize("w", [-1e200, 1e120j, -1e-200])
def test_points_near_the_ends_of_float64(w):
    sums = transform(w)
    assert_allclose(*((sums.rest, faddeeva_form(w)) if abs(w) > 1 else (sums.mgf, w)), rtol=1e-12)


@pytest.mark.parametrize("w", [-0.1, 0.5 + 0.1j, 0.4])
def test_the_derivative_obeys_the_gaussians_differential_equation(w):
    sums = transform(w)
    assert_allclose(sums.change, (sums.mgf / w - sums.rest) / 2, rtol=1e-11)


@pytest.mark.parametrize(("shift", "height", "route"), [(0, 2.5, "angle"), (0.3, 1e-12, "pinch")])
def test_the_mean_angle_at_a_real_point_is_a_mass(routes, shift, height, route):
    law = slope_law(read(f"(x - {shift})^2/2"), sp.S.One)
    with FLOAT.working():
        angle = Resolvents(FLOAT, [law]).mean_angles(np.array([[1 / height + 0j]]), np.array([[False]]))
    root = math.sqrt(height)
    mass = math.erf(root / math.sqrt(2)) if not shift else 2 * root * math.exp(-(shift**2) / 2) / math.sqrt(2 * math.pi)
    assert route in routes
    assert_allclose(angle / math.pi, mass, rtol=1e-10)


def test_the_mean_angle_is_zero_on_the_negative_axis():
    with FLOAT.working():
        laws = Resolvents(FLOAT, [slope_law(read("x + tanh(x)"), sp.Rational(3, 5))])
        assert not laws.mean_angles(-np.geomspace(1e-3, 1e3, 30)[None] + 0j, np.ones((1, 30), dtype=bool)).any()


@pytest.mark.parametrize("activation", ["relu(x - 1)^2", "relu(-1 - x)^2", "relu(abs(x) - 1)^2"])
def test_float64_resolves_poles_beside_a_kink_at_which_the_slope_vanishes(activation):
    sums = transform(-1e60, slope_law(read(activation), sp.S.One))  # ∫ ρ(1) dt/(1 + 4|w|t²) on each side that has one
    sides = 2 if "abs" in activation else 1
    assert_allclose(sums.rest, sides * math.exp(-0.5) / math.sqrt(2 * math.pi) * math.pi / 4e30, rtol=1e-12)


def test_an_estimated_transform_is_no_enclosure():
    with Balls(64).working() as ar, pytest.raises(sj.PrecisionError, match="not from an enclosure"):
        Resolvents(ar, [SQUARE])


@pytest.mark.parametrize(
    ("density", "support", "mean"),
    [
        ("exp(-x)/2 + exp(-(x-200)^2/2)/sqrt(8*pi)", (0, "oo"), 100.5),
        ("1 + 10000*exp(-1e8*(x-0.3)^2)", (0, 1), (0.5 + 0.3 * math.sqrt(math.pi)) / (1 + math.sqrt(math.pi))),
        ("exp(-(x-3)^2*1e6)", (0, 10), 3),
        ("exp(-x) + exp(-x/1e30)/1e30", (0, "oo"), 0.5e30),
        ("1 + 2e10*exp(-pi*1e20*(2 - x)^2)", (1, 2), 1.75),
        ("1 + 1e20*exp(-1e20*x)", (0, 1), 0.25),
        ("1 + 1e5*exp(-pi*1e10*(x - 1000000.25)^2)", (10**6, 10**6 + 1), 10**6 + 0.375),
        ("exp(-x^2)", (100, "oo"), 1 / (math.sqrt(math.pi) * special.erfcx(100))),
        ("exp(-x)*(1 + sin(x))", (0, "oo"), 1),
        ("1/(1 + x)^2.5", (0, "oo"), 2),
    ],
)
def test_a_density_keeps_every_bump_and_tail(density, support, mean):
    assert_allclose(sj.laws.from_density(density, support, normalize=True).mean(), mean, rtol=1e-10)


def test_a_far_bump_shows_in_the_distribution_function():
    law = sj.laws.from_density("exp(-x) + 1e-30*exp(-(x-200)^2/2)/sqrt(2*pi)", (0, "oo"), normalize=True)
    assert_allclose(law.ccdf([150, 200, 201]), 1e-30 * special.ndtr([50, 0, -1]), rtol=1e-10)
    narrow = sj.laws.from_density("exp(-(x-3)^2*1e6)", (0, 10), normalize=True)
    assert_allclose([narrow.median(), narrow.cdf(3.001)], [3, special.ndtr(2**0.5)], rtol=1e-10)


@pytest.mark.parametrize("density", ["2/(1 + x)^3", "exp(-x) + 1e-60/(1 + x)^3", "exp(-x) + 1e-100/(1 + x)"])
def test_a_moment_that_is_infinite_is_refused(density):
    with pytest.raises(sj.InputError, match="too heavy"):
        sj.laws.from_density(density, (0, "oo"), normalize=True).moment(2)
