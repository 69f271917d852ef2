"""Exact edges, atoms, densities and asymptotics."""

import mpmath
import pytest
import sympy as sp
from sympy import Rational, pi, sin, sqrt

import symjac as sj
from symjac.symbolic.computed import Computed
from symjac.symbols import L, lam, q, t


def test_fuss_catalan_edge_and_parametric_density():
    d = sj.Network("linear", L).derive()
    density = d.density()
    assert d.edges() == [0, (L + 1) ** (L + 1) / L**L]
    assert density.location == sin((L + 1) * t) ** (L + 1) / (sin(t) * sin(L * t) ** L)
    assert sp.powsimp(density.pdf / (sin(t) ** 2 * sin(L * t) ** (L - 1) / (pi * sin((L + 1) * t) ** L))) == 1
    assert density.interval == (0, pi / (L + 1))


def test_marchenko_pastur_density_and_edges():
    d = sj.laws.marchenko_pastur("1/4").derive()
    assert d.edges() == [Rational(1, 4), Rational(9, 4)]
    assert d.density().subs(lam, 1) == sqrt(Rational(5, 4) * Rational(3, 4)) / (2 * pi / 4)
    assert d.density().subs(lam, 3) == 0


def test_relu_top_edge_atom_and_its_one_layer_gap():
    d, point = sj.Network("relu", L, 2).derive(), (1 - L + sqrt(L**2 + 1)) / (2 * L)
    low, high = d.edges()
    ratio = high * point / ((1 + point) * (1 + 2 * point) ** L)
    assert all(abs(ratio.subs(L, depth).evalf(30) - 1) < 1e-29 for depth in (1, 2, 3, 50))
    assert [low.subs(L, depth) for depth in (1, 2)] == [3 - 2 * sqrt(2), 0]
    assert d.atoms() == [(0, Rational(1, 2))]


def test_a_real_critical_point_inside_the_support_is_no_edge():
    assert sj.Network("relu", 3, 2).derive().edges() == [0, (223 + 70 * sqrt(10)) / 27]


def test_a_leak_has_algebraic_edges_around_its_gap():
    edges = sj.Network("leaky_relu(x, 0.1)", 1, 2).derive().edges()
    assert [float(edge) for edge in edges[:3]] == pytest.approx([0, 0.0395874477586, 0.1819265037903], rel=1e-11)
    edges = sj.Network("leaky_relu(x, 0.1)", 2, 2, widths=[8, 8, 1]).derive().edges()
    assert [float(edge) for edge in edges[1:3]] == pytest.approx([0.036050, 0.714013], abs=1e-6)


@pytest.mark.parametrize(("depth", "weights"), [(3, "gaussian"), (40, "gaussian"), (6, "orthogonal")])
def test_a_leak_has_short_exact_edges_at_any_depth(depth, weights):
    network = sj.Network("leaky_relu(x, 0.17)", depth, 2, weights=weights)
    edges = network.derive().edges()
    assert [float(edge) for edge in edges] == pytest.approx(network.spectrum().intervals()[0], rel=1e-10)
    assert len(str(edges)) < 1000


def test_a_leak_among_gates_has_exact_edges():
    network = sj.Network(["leaky_relu(x, 0.7)"] * 5 + ["relu"], weights="orthogonal")
    assert [float(edge) for edge in network.derive().edges()] == pytest.approx(sum(network.spectrum().intervals(), ()))


def test_edges_that_would_take_minutes_are_refused():
    with pytest.raises(sj.InputError, match="several slope laws"):
        sj.Network(["leaky_relu(x, 0.17)", "leaky_relu(x, 0.5)"] * 10).derive().edges()


def test_deep_orthogonal_limits_have_penningtons_singular_values():
    smooth, gated = (sj.laws.deep_orthogonal("1/4", kind).derive() for kind in ("smooth", "bernoulli"))
    assert [round(float(sqrt(edge)), 2) for edge in smooth.edges()] == [0.57, 1.56]
    assert gated.edges() == [0, sp.E / 4] and round(float(sqrt(sp.E / 4)), 2) == 0.82
    assert gated.atoms() == [(sp.exp(Rational(1, 4)), Rational(3, 4))]


def test_hard_tanh_keeps_a_top_atom_only_while_it_is_shallow():
    d = sj.Network.critical("hard_tanh", L, q=q, weights="orthogonal").derive()
    p = float(sp.erf(1))
    assert sum(d.evaluate(d.atoms(), L=3, q=0.5), ()) == pytest.approx((0, 1 - p, p**-3, 1 - 3 * (1 - p)), rel=1e-12)
    assert d.evaluate(d.atoms(), L=30, q=0.5)[1][1] == 0


@pytest.mark.parametrize(
    "source",
    [
        sj.Network("relu", 4, 2),
        sj.Network("relu", 3, 2, weights="orthogonal"),
        sj.Network.critical("hard_tanh", 5, q=0.3),
        sj.Network.critical("hard_tanh", 5, q=0.3, weights="orthogonal"),
        sj.laws.fuss_catalan("5/2"),
        sj.laws.deep_orthogonal(2, "bernoulli"),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_a_parametric_density_integrates_to_the_moments(source):
    d = source.derive()
    density = d.density()
    integrand = -density.pdf * density.location**2 * density.location.diff(t)
    weight = sp.lambdify(t, integrand.xreplace({c: c.evalf(30) for c in integrand.atoms(Computed)}), "mpmath")
    with mpmath.workdps(30):
        ends = mpmath.linspace(1e-9, float(density.interval[1]) - 1e-9, 5)
        atoms = sum(mass * at**2 for at, mass in d.evaluate(d.atoms()))
        second = mpmath.quad(weight, ends, method="gauss-legendre") + atoms
    assert float(second) == pytest.approx(d.evaluate(d.moment(2)), rel=1e-9)


def test_a_parametric_density_evaluates_from_the_tail_to_beyond_the_edge():
    network = sj.Network("relu", 2, 2)
    d = network.derive()
    for point in ("1e-60", 1, 11):
        expected = network.spectrum().pdf(point, digits=25)
        assert abs(d.evaluate(d.density(), lam=point, digits=25) - expected) < 1e-24 * expected
    assert d.density().subs(lam, 12).evalf() == 0


@pytest.mark.parametrize(
    ("network", "exponent"),
    [
        (sj.Network("linear", 3), Rational(-3, 4)),
        (sj.Network("relu", 3, 2), Rational(-2, 3)),
        (sj.Network("relu", 3, 2, widths=[4, 2, 2, 4]), Rational(-1, 2)),
        (sj.Network("sin", 1), Rational(-2, 3)),  # the slope's zeros add to the pole
        (sj.Network("erf", 1), Rational(-4, 5)),  # so does a Gaussian tail
        (sj.Network("Max(x, 0)**2", 1), Rational(-1, 2)),
    ],
    ids=repr,
)
def test_the_power_law_is_the_densitys_slope_near_zero(network, exponent):
    assert network.derive().power_law() == exponent
    near, nearer = network.spectrum().logpdf([1e-20, 1e-24])
    assert (near - nearer) / float(sp.log(10**4)) == pytest.approx(float(exponent), abs=0.02)


def test_a_gap_at_zero_has_no_power_law():
    with pytest.raises(sj.NoClosedForm, match="no pole"):
        sj.Network("relu", 1, 2).derive().power_law()


@pytest.mark.parametrize(
    ("name", "options"), [("relu", {}), ("erf", {"q": 1}), ("tanh", {"q": 1, "weights": "orthogonal"})]
)
def test_the_top_edge_grows_linearly(name, options):
    d = sj.Network.critical(name, L, **options).derive()
    top = sj.Network.critical(name, 10_000, **options).spectrum().support()[1]
    assert d.evaluate(d.edge_growth(), L=10_000) == pytest.approx(top, rel=1e-3)


def test_symbolic_atoms_at_one_place_do_not_cancel():
    d = sj.Network("max(x - 1, a*x)", 2, 1.3, 0.1, weights="orthogonal").derive()
    law = sj.Network("max(x - 1, -2.5*x)", 2, 1.3, 0.1, weights="orthogonal").spectrum()
    atoms = sorted(atom for atom in d.evaluate(d.atoms(), a=-2.5) if atom[1] > 0)
    assert sum(atoms, ()) == pytest.approx(sum(law.atoms(), ()), rel=1e-10)


def test_too_many_symbolic_atoms_are_refused():
    with pytest.raises(sj.InputError, match="atoms"):
        sj.Network("max(x - 1, a*x)", 40, weights="orthogonal").derive().atoms()


@pytest.mark.parametrize("leak", [0, -1])
def test_generic_atoms_are_refused_where_a_slope_vanishes_or_two_meet(leak):
    d = sj.Network("Max(x, a*x)", 2, weights="orthogonal").derive()
    with pytest.raises(sj.InputError, match="other atoms"):
        d.evaluate(d.atoms(), a=leak)
