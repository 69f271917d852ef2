"""The places where a solver picks a false root, misses a gap or loses a tail."""

import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import symjac as sj


def test_a_false_real_root_is_not_taken():
    law = sj.Network("leaky_relu(x, 1/2)", 2, 1.6).spectrum()  # m = 1.619237 also solves the equation at λ = 1
    assert round(law.pdf(1), 5) == 0.14371
    assert law.mgf(1).imag > 0.4


def test_a_critical_point_inside_the_support_is_no_edge():
    law = sj.Network("relu", 3, 2).spectrum()
    assert len(law.intervals()) == 1
    assert law.pdf(0.060762) > 0.5


def test_one_orthogonal_layer_has_the_law_of_its_slopes():
    law = sj.Network("tanh", 1, weight_var=2, weights="orthogonal").spectrum()
    with mpmath.workdps(40):
        for point in map(mpmath.mpf, ("1e-30", "0.3", "1.999")):
            at = mpmath.acosh((2 / point) ** 0.25)
            density = 2 * mpmath.npdf(at, 0, mpmath.sqrt(2)) / (4 * point * mpmath.tanh(at))
            assert abs(law.pdf(point, digits=25) / density - 1) < 1e-25
            assert abs(law.cdf(point, digits=25) / mpmath.erfc(at / 2) - 1) < 1e-25
            assert_allclose(law.pdf(float(point)), float(density), rtol=1e-10)
    assert_allclose(law.support(), (0, 2), rtol=1e-10)


def test_an_atom_inside_the_density_makes_the_cdf_jump():
    law = sj.Network("elu(x, 2)", 1, weights="orthogonal").spectrum()  # K is 1, or 4 e^(2x) for x < 0
    below = math.erfc(math.log(2) / math.sqrt(2)) / 2
    assert_allclose(law.cdf([1 - 1e-12, 1]), [below, below + 0.5], rtol=1e-10)
    assert law.icdf(below + 0.2) == 1


@pytest.mark.parametrize(
    ("options", "gap", "tolerance"),
    [({"depth": 1}, (0.0395874477586, 0.1819265037903), 1e-12), ({"widths": [8, 8, 1]}, (0.036050, 0.714013), 1e-6)],
)
def test_gaps_are_found_and_have_no_density(options, gap, tolerance):
    law = sj.Network("Max(x, x/10)", weight_var=2, **options).spectrum()
    (_, low), (high, _) = law.intervals()
    assert_allclose((low, high), gap, atol=tolerance)
    inside = np.linspace(low, high, 9)[1:-1]
    assert not law.pdf(inside).any()
    assert law.pdf(inside[3], digits=30) == 0
    assert_allclose(law.cdf(inside), 0.5, rtol=1e-12)
    assert_allclose(law.icdf(0.5), low, rtol=1e-12)


def test_logarithms_take_the_right_side_in_a_gap():
    assert sj.Network("relu", 1, 2).spectrum().cdf(0.1) == 0.5


def test_an_edge_that_is_no_critical_point():
    # K = sigmoid² reaches 1 only at infinity, and the edge is 1/z at w = 1.
    law = sj.Network("softplus", 1, input_var=0.5).spectrum()
    with mpmath.workdps(40):
        root = mpmath.sqrt(0.5)
        m = mpmath.quad(
            lambda t: mpmath.npdf(t) / (mpmath.exp(-root * t) * (2 + mpmath.exp(-root * t))), [-30, -5, 0, 5, 30]
        )
        assert abs(law.support(digits=25)[1] / (1 + m) - 1) < 1e-25
    assert_allclose(law.support()[1], float(1 + m), rtol=1e-10)


def test_an_unbounded_slope_gives_an_unbounded_support():
    law = sj.Network("Max(x, 0)^2", 1).spectrum()
    assert law.support() == (0, math.inf)
    assert law.icdf(1) == math.inf
    # Far out, an eigenvalue is one large K = 4γ² plus the mean of the rest, which is 2.
    assert_allclose(law.logpdf(40_000), -(40_000 - 2) / 8 - math.log(4 * math.sqrt(2 * math.pi * 40_000)), atol=1e-2)
    with pytest.raises(sj.PrecisionError, match="logpdf"):
        law.pdf(40_000)


def test_a_thin_orthogonal_tail_keeps_its_digits():
    law = sj.Network("softplus", 2, input_var=0.01, weights="orthogonal").spectrum()
    density = law.pdf([0.25, 0.29])
    assert 0 < density[1] < 1e-40 < density[0] < 1e-10
    assert_allclose(density, [float(value) for value in law.pdf([0.25, 0.29], digits=20)], rtol=1e-10)
    # The distribution function comes from other integrals, so its derivative checks the residues.
    above, below = law.ccdf(["0.29 - 10^(-15)", "0.29 + 10^(-15)"], digits=30)
    assert_allclose(float((above - below) / mpmath.mpf("2e-15")), density[1], rtol=1e-10)


def test_hard_tanh_has_a_top_atom():
    network = sj.Network("hard_tanh", 3, 1.1, 0.01, input_var=0.2, weights="orthogonal")
    law, active = network.spectrum(), [math.erf(1 / math.sqrt(2 * q)) for q in network.variances()]
    mass = 1 - sum(1 - p for p in active)
    assert_allclose(law.atoms(), [(0, 1 - min(active)), (1.1**3, mass)], rtol=1e-10)
    assert law.intervals()[-1][1] < law.support()[1] == pytest.approx(1.331, rel=1e-12)
    assert_allclose(law.cdf([1.33, "1.331"]), [1 - mass, 1], rtol=1e-10)
    assert len(law.intervals(digits=30)) == 1
    assert np.mean(np.abs(network.simulate(600, seed=0) - 1.331) < 1e-9) == pytest.approx(mass, abs=0.05)


def test_ranks_that_differ_by_less_than_rounding_still_open_a_gap():
    # Two projections of co-ranks a and b, both tiny: the edges are (√a ± √b)².
    network = sj.Network("hard_tanh", 2, input_var=0.01, weights="orthogonal")
    with mpmath.workdps(90):
        a, b = (mpmath.sqrt(mpmath.erfc(1 / mpmath.sqrt(2 * q))) for q in network.variances(digits=80))
        assert_allclose(network.spectrum().intervals(), [(float((a - b) ** 2), float((a + b) ** 2))], rtol=1e-10)


def test_a_zero_of_the_slope_sets_the_power_law_at_zero():
    # Near GELU's minimum K has density ∝ K^(-1/2), so with one Gaussian matrix F(λ) ∝ λ^(1/3).
    low, high = sj.Network("gelu").spectrum().cdf([1e-253, 1e-250])
    assert high / low == pytest.approx(10, rel=1e-4)
    law = sj.Network("silu", 2).spectrum()
    assert_allclose(np.diff(law.cdf([0.99999e-20, 1.00001e-20])) / 2e-25, law.pdf(1e-20), rtol=1e-8)


@pytest.mark.parametrize("formula", ["gelu", "x + sin(x)^2/3", "Max(tanh(x), x/2)"])
def test_the_solution_satisfies_the_equation_in_plain_integrals(formula):
    phi, z = sj.activation(formula), mpmath.mpc(0.5, 0.25)
    slopes = {
        "gelu": lambda t: mpmath.ncdf(t) + t * mpmath.npdf(t),
        "x + sin(x)^2/3": lambda t: 1 + mpmath.sin(2 * t) / 3,
        "Max(tanh(x), x/2)": lambda t: mpmath.sech(t) ** 2 if mpmath.tanh(t) > t / 2 else 0.5,
    }[formula]
    m = sj.Network(phi).spectrum().mgf(z, digits=30)
    with mpmath.workdps(35):
        w, cuts = z * (1 + m), sorted({*range(-13, 14), *(mpmath.mpf(kink.evalf(40)) for kink in phi.kinks)})
        integral = mpmath.quad(lambda t: mpmath.npdf(t) / (1 - w * slopes(t) ** 2), cuts, method="gauss-legendre")
        assert abs(integral - 1 - m) < 1e-28


@pytest.mark.slow
def test_a_thousand_different_layers():
    weight_vars = np.random.default_rng(0).uniform(1, 2, 1000).round(6)
    network = sj.Network("tanh", 1000, list(weight_vars), 0.05)
    law = network.spectrum().log()
    # As the depth grows, log λ at level p tends to -log S(p - 1), up to terms that don't grow.
    level = 0.8
    expected = -math.log(network.spectrum().s_transform(level - 1))
    assert law.icdf(level) == pytest.approx(expected, abs=3)
    assert law.cdf(law.icdf(level)) == pytest.approx(level, abs=1e-10)


@pytest.mark.parametrize(("activation", "weight_var", "gain"), [("tanh", 0.5, 0.5), ("silu", 1, 0.25)])
def test_variances_that_underflow_leave_the_spectrum_usable(activation, weight_var, gain):
    top = [sj.Network(activation, depth, weight_var).spectrum().log().support()[1] for depth in (5000, 10_000)]
    assert top[1] - top[0] == pytest.approx(5000 * math.log(gain) + math.log(2), abs=0.01)


def test_a_slope_that_only_settles_into_a_wave_has_its_range():
    # sech² + cos(x)/2 peaks at 0, and tends to -1/2 far away.
    assert_allclose(sj.laws.slope_law("tanh(x) + sin(x)/2").support(), (0, 2.25), rtol=1e-10)
    assert_allclose(sj.laws.slope_law("2*x + sin(x) - tanh(x)").support()[1], 9, rtol=1e-10)
    assert_allclose(sj.laws.slope_law("sin(x) - sin(sqrt(2)*x)", 30).support()[1], 3 + 2 * math.sqrt(2), rtol=1e-10)


def test_a_tail_that_underflows_does_not_hold_up_the_other():
    assert sj.Network("atan(x)", 2, input_var=0.1, weights="orthogonal").spectrum().ccdf(1e-22) == 1


def test_a_far_piece_beyond_a_gap_keeps_its_tiny_mass():
    law = sj.laws.slope_law("Piecewise((x, x < 20), (x^2/2 - 180, True))")  # K is 1, or at least 400
    assert_allclose(law.ccdf(5), math.erfc(20 / math.sqrt(2)) / 2, rtol=1e-10)


def test_a_gate_that_all_but_never_closes_leaves_the_linear_law():
    law = sj.Network("hard_tanh", 3, input_var=1e-4).spectrum()  # it closes with the probability erfc(70.7)
    assert_allclose(law.pdf([1e-9, 1, 9]), sj.laws.fuss_catalan(3).pdf([1e-9, 1, 9]), rtol=1e-10)
    for ask in (law.atoms, lambda: law.cdf(0)):
        with pytest.raises(sj.PrecisionError, match="underflows"):
            ask()
    assert law.log().mean() == -math.inf


@pytest.mark.parametrize("activation", ["hard_swish", "relu6"])
def test_pieces_whose_masses_underflow_change_nothing_in_the_bulk(activation):
    law = sj.Network(activation, 3, input_var=1e-3, weights="orthogonal").spectrum()
    point = law.icdf(0.8)
    expected = [float(ask(point, digits=14)) for ask in (law.pdf, law.cdf)]
    assert_allclose([law.pdf(point), 0.8], expected, rtol=1e-10)


def test_the_distribution_function_rises_by_the_density_even_at_1e_minus_8202():
    law = sj.Network("softsign", 3, 1.76, 0.0014, 0.012, weights="orthogonal").spectrum()
    with mpmath.workdps(30):
        below, above = law.cdf(["1.139999999999e-6", "1.140000000001e-6"], digits=16)
        assert abs((above - below) / mpmath.mpf("2e-18") / law.pdf("1.14e-6", digits=8) - 1) < 1e-6


def test_two_gates_whose_ranks_differ_by_an_underflow_leave_a_gap_above_zero():
    assert sj.Network("relu6", 2, 2.47, input_var=0.0025, weights="orthogonal").spectrum().pdf(0) == 0
