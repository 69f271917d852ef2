"""Each route of the one-point quadrature, against closed forms."""

import math

import mpmath
import numpy as np
import pytest
import sympy as sp
from flint import arb
from numpy.testing import assert_allclose

import symjac as sj
from symjac.errors import LostPrecision
from symjac.formulas.pieces import Piece
from symjac.formulas.points import FIRST_BALLS
from symjac.gaussian.single import quadrature
from symjac.gaussian.single.curves import Curve, Gaussian
from symjac.gaussian.single.mesh import Mesh
from symjac.gaussian.single.tails import Remainder
from symjac.numerics.float64 import FLOAT
from symjac.numerics.multi import Balls
from symjac.numerics.precision import multi
from symjac.symbols import x


def whole_line(value):
    return (Piece(-sp.oo, sp.oo, value),)


def expect(value, q, **options):
    with FLOAT.working():
        return quadrature.expect(FLOAT, whole_line(value), np.asarray(q, dtype=float), **options)


@pytest.fixture
def built(monkeypatch):
    """The scales of each mesh that is built."""
    quadrature._for_octaves.cache_clear()
    scales, resolved = [], Mesh.resolved
    monkeypatch.setattr(Mesh, "resolved", lambda mesh, *a: scales.append(list(mesh.scales)) or resolved(mesh, *a))
    return scales


def test_variances_in_one_octave_share_a_mesh(built):
    for q in (1.001, 1.4, 2):
        assert expect(sp.exp(-(x**2)), q) == pytest.approx((1 + 2 * q) ** -0.5, rel=1e-14)
    assert built == [[2]]


def test_an_integral_that_shrinks_within_its_octave_gets_its_own_mesh(built):
    assert expect(sp.exp(x), 17) == pytest.approx(math.exp(17 / 2), rel=1e-13)  # it peaks 4 deviations out
    assert built == [[32], [17]]


def test_an_octave_that_ends_in_divergence_is_not_shared(built):
    assert expect(sp.exp(x**2 / 4), 1.1) == pytest.approx((1 - 1.1 / 2) ** -0.5, rel=1e-12)
    assert built == [[1.1]]


def test_a_value_does_not_depend_on_earlier_calls(built):
    with multi(128).working() as ar:
        values = [quadrature.expect(ar, whole_line(sp.tanh(x) ** 2), ar.number(q)) for q in (1.3, 1.5, 1.7, 1.9, 1.3)]
    assert values[0] == values[-1]


def test_variances_across_the_range_of_float64():
    q = np.geomspace(1e-200, 1e200, 1000)
    mean, change = expect(sp.exp(-(x**2)), q, log_derivative=True)
    assert_allclose(mean, (1 + 2 * q) ** -0.5, rtol=1e-13)
    assert_allclose(change / mean, -q / (1 + 2 * q), atol=1e-13)


@pytest.mark.parametrize("q", [2e-200, 3e-212, 1e-260])
def test_terms_do_not_underflow_before_the_mean_does(q):
    assert_allclose(expect(sp.tanh(x) ** 2, q, log_derivative=True), q, rtol=1e-13)


def test_a_periodic_integrand_is_wound_once_it_is_wide():
    q = np.array([1e-3, 0.3, 0.6, 5, 1e3, 1e40])
    mean, change = expect(sp.sin(x + 1) ** 2, q, log_derivative=True)
    assert_allclose(mean, (1 - math.cos(2) * np.exp(-2 * q)) / 2, rtol=1e-14)
    assert_allclose(change, q * math.cos(2) * np.exp(-2 * q), atol=1e-14)


@pytest.mark.parametrize(("centre", "width"), [("0.3", "1e-3"), ("-5", "1e-4"), ("2.02", "1e-9")])
def test_a_narrow_bump_is_found_and_integrated_in_full(centre, width):
    phi = sj.activation(f"exp(-(x - ({centre}))^2/(2*{width}^2))")
    with mpmath.workdps(30):
        expected = (
            mpmath.mpf(width) * mpmath.sqrt(2 * mpmath.pi) * mpmath.npdf(mpmath.mpf(centre), 0, mpmath.hypot(1, width))
        )
    assert phi.mean(method="quadrature") == pytest.approx(float(expected), rel=1e-10, abs=0)


def test_float64_hands_over_where_its_nodes_are_too_coarse_for_a_bump():
    with pytest.raises(LostPrecision, match="narrow"):
        expect(sp.exp(-(10**18) * (x - 2) ** 2), 1)


@pytest.mark.parametrize(("term", "added"), [("exp(-900)*exp(30*x)", 1), ("exp(-10000)*cosh(100*x)", 0.5)])
def test_a_small_term_that_grows_fast_is_followed_to_its_mass(term, added):
    assert sj.activation(f"x + {term}").second_moment(1, method="quadrature") == pytest.approx(1 + added, rel=1e-10)


@pytest.mark.parametrize(("radius", "variance"), [(10, 1), (1, 0.01), (1e-10, 1e-22)])
def test_the_bound_on_a_far_tail_is_true_and_not_idle(radius, variance):
    shifted = (radius - variance) / math.sqrt(2 * variance)
    mass = math.sqrt(math.pi * variance / 2) * math.exp(variance / 2) * math.erfc(shifted)  # of e^x e^(-x²/2q)

    def is_proved_below(size):
        with FIRST_BALLS.working():
            remainder = Remainder(
                sp.exp(-(x**2) / (2 * sj.symbols.q)), arb(variance), arb(radius), {1: arb(size * radius)}
            )
            return remainder.is_negligible(Piece(sp.S.Zero, sp.oo, sp.exp(x)))

    assert not is_proved_below(mass * 0.999)
    assert is_proved_below(mass * 1000)


def test_a_formula_whose_peaks_cannot_all_be_followed_is_refused():
    terms = (f"(exp(-40 + tanh(x + {k})) + exp(-50 + sin(x + {k})))" for k in range(8))
    with pytest.raises(sj.PrecisionError, match="too many exponentials"):
        sj.activation("*".join(terms)).mean(1)


def test_a_piece_that_starts_far_out_is_reached():
    integrand = (Piece(-sp.oo, sp.Integer(10**5), sp.S.Zero), Piece(sp.Integer(10**5), sp.oo, sp.S.One))
    with multi(128).working() as ar:
        found = quadrature.expect(ar, integrand, ar.number(1))
        assert abs(found / ar.number(sp.erfc(10**5 / sp.sqrt(2))) * 2 - 1) < 1e-25


def test_an_estimated_integral_is_no_enclosure():
    with Balls(64).working() as ar:
        with pytest.raises(sj.PrecisionError, match="not from an enclosure"):
            quadrature.expect(ar, whole_line(sp.tanh(x)), ar.number(1))
        with pytest.raises(sj.PrecisionError, match="not from an enclosure"):
            Mesh(ar, Curve(whole_line(x), Gaussian()), ar.array([1]))


@pytest.mark.parametrize("density", ["1/(x - 1/2)^2", "1/abs(x - 1/2)", "exp(1/x)"])
def test_a_density_with_infinite_mass_is_refused(density):
    with pytest.raises(sj.InputError, match="infinite"):
        sj.laws.from_density(density, (0, 1), normalize=True).mean()


def test_a_variance_too_large_for_a_mesh_is_refused():
    with pytest.raises(sj.PrecisionError, match="too large"):
        sj.activation("tanh").second_moment("1e10000", digits=15)
    with pytest.raises(sj.PrecisionError, match="too large"):  # the closed form has no value there either
        sj.Network("exp(x)", depth=6).variances(digits=50)


def test_a_closed_form_that_cancels_entirely_is_not_taken_for_zero():
    with mpmath.workdps(200):
        root, edge = mpmath.mpf("0.005"), 100  # the kink at 1/2 is 100 deviations out
        expected = 2 * root**2 * ((1 + edge**2) * mpmath.ncdf(-edge) - edge * mpmath.npdf(edge))
        assert abs(sj.activation("soft_shrink").second_moment("0.000025", digits=50) / expected - 1) < 1e-50
    assert sj.activation("x^2 - 1").mean(1, digits=50) == 0


def test_erfc_keeps_its_digits_far_out():
    derivation = sj.activation("soft_shrink").derive()
    value = derivation.evaluate(derivation.second_moment, q="1e-40", digits=20)
    with mpmath.workdps(80):
        edge = mpmath.mpf(10) ** 20 / 2  # the mean is 4 q npdf(edge)/edge³, to a share 6/edge²
        assert abs(value / (4 * mpmath.npdf(edge) / edge**3 / 10**40) - 1) < 1e-19
