"""Closed forms at two points."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
import sympy as sp
from sympy import acos, asin, pi, sqrt

import symjac as sj
from symjac.gaussian.closed.pairs import closed_dual
from symjac.gaussian.dual.deferred import Dual
from symjac.symbols import cov, q, q_u, q_v

ELEMENTARY = [
    "relu",
    "leaky_relu",
    "abs(x)",
    "erf",
    "gelu",
    "sin",
    "exp(x)",
    "exp(-(x - 1)**2)",
    "x**3 - x + 1",
    "Max(x, 0)**2",
]
POINTS = [{q_u: sp.Rational(4, 5), q_v: sp.Rational(3, 2), cov: c} for c in (sp.Rational(-9, 10), 0, sp.Rational(1, 3))]


def by_polar_rule(function, point):
    """Gauss-Legendre in the radius, and in the angle between the lines u = 0 and v = 0."""
    first, second, both = (float(point[symbol]) for symbol in (q_u, q_v, cov))
    shift = np.arccos(both / np.sqrt(first * second))
    nodes, weights = np.polynomial.legendre.leggauss(120)
    radius = 7 * (nodes[:, None] + 1)
    cuts = np.pi / 2 + np.array([0, shift, np.pi, np.pi + shift, 2 * np.pi])
    total = 0
    for low, high in pairwise(cuts):
        angle = low + (high - low) * (nodes + 1) / 2
        values = function(np.sqrt(first) * radius * np.cos(angle)) * function(
            np.sqrt(second) * radius * np.cos(angle - shift)
        )
        total += weights @ (values * radius * np.exp(-(radius**2) / 2)) @ weights * 7 * (high - low) / (4 * np.pi)
    return total


def test_relu_and_erf_give_the_arc_cosine_and_arc_sine_kernels():
    angle, both = acos(cov / sqrt(q_u * q_v)), (1 + 2 * q_u) * (1 + 2 * q_v)
    relu, erf = sj.activation("relu").derive(), sj.activation("erf").derive()
    for derived, known in (
        (relu.dual, (sqrt(q_u * q_v - cov**2) + (pi - angle) * cov) / (2 * pi)),
        (relu.slope_dual, (pi - angle) / (2 * pi)),
        (erf.dual, 2 / pi * asin(2 * cov / sqrt(both))),
        (erf.slope_dual, 4 / pi / sqrt(both - 4 * cov**2)),
    ):
        assert sp.expand((derived - known).rewrite(asin)) == 0


@pytest.mark.parametrize("name", [*ELEMENTARY, "elu", "erf(x + 1/2)"])
def test_duals_match_a_rule_in_the_plane(name):
    phi = sj.activation(name)
    f = phi.derive()
    assert (closed_dual(phi.formula) is not None) == (name in ELEMENTARY)
    value, slope = (sp.lambdify(sj.symbols.x, part(sj.symbols.x), "scipy") for part in (phi, phi.slope))
    for point in POINTS:
        for formula, function in ((f.dual, value), (f.slope_dual, slope)):
            assert not formula.subs(point).has(Dual)
            assert float(formula.subs(point)) == pytest.approx(by_polar_rule(function, point), rel=1e-11, abs=1e-13)


@pytest.mark.parametrize("name", [*ELEMENTARY, "hard_tanh", "hard_swish", "elu"])
def test_prices_theorem_and_the_diagonal(name):
    f = sj.activation(name).derive()
    assert float(f.dual.diff(cov).subs(POINTS[0])) == pytest.approx(float(f.slope_dual.subs(POINTS[0])), rel=1e-12)
    assert f.evaluate(f.dual, q_u=2, q_v=2, cov=2) == pytest.approx(float(f.second_moment.subs(q, 2)), rel=1e-12)
    independent = float(f.mean.subs(q, 2) * f.mean.subs(q, 3))
    assert float(f.dual.subs({q_u: 2, q_v: 3, cov: 0}).evalf(chop=True)) == pytest.approx(independent, abs=1e-14)


def test_a_dual_with_no_closed_form_still_evaluates():
    f = sj.activation("tanh").derive()
    dual = pickle.loads(pickle.dumps(f.dual))
    assert dual.diff(cov) == f.slope_dual
    assert float(dual.subs(POINTS[0])) == pytest.approx(by_polar_rule(np.tanh, POINTS[0]), rel=1e-11)


def test_a_covariance_out_of_range_is_refused():
    f = sj.activation("relu").derive()
    with pytest.raises(sj.InputError, match="cov²"):
        f.evaluate(f.dual, q_u=1, q_v=1, cov=2)


@pytest.mark.parametrize("rate", ["1/(pi - 3)", "1/(22/7 - pi)", "1e4*acos(0.99999999)"])
def test_a_rate_whose_sign_is_easily_misjudged_gives_the_right_roots(rate):
    phi = sj.activation(f"erf(x) + x*exp(-({rate})*x^2)")
    f = phi.derive()
    found = f.evaluate(f.dual, q_u="4/5", q_v="3/2", cov="1/3")
    assert found == pytest.approx(phi.dual("4/5", "3/2", "1/3", method="quadrature"), rel=1e-11)
