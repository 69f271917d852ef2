"""Equal ranks, masses that add up to 1, and laws that are narrower than rounding."""

import math
from fractions import Fraction

import matplotlib.pyplot as plt
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import symjac as sj

laws = sj.laws


def drawn_law(seed):
    """Small whole widths and masses of small denominators, so that most draws have a tie."""
    rng = np.random.default_rng(seed)
    if seed % 2:
        depth = int(rng.integers(1, 4))
        activation = str(rng.choice(["relu", "linear", "leaky_relu(x, 1/2)", "abs(x)"]))
        return sj.Network(activation, weight_var=2, widths=rng.choice([1, 2, 4], depth + 1).tolist()).spectrum()

    def factor():
        if rng.random() < 0.25:
            return laws.marchenko_pastur(str(rng.choice(["1/2", "1", "2", "4"])))
        counts = rng.multinomial(int(rng.choice([2, 3, 4])) - 2, [0.5, 0.5]) + 1
        masses = [Fraction(int(count), int(counts.sum())) for count in counts]
        return laws.mixture(rng.choice([0, 1, 2, 4], 2, replace=False).tolist(), masses)

    return sj.free_product(*(factor() for _ in range(rng.integers(2, 4))))


def assert_is_a_law(law):
    intervals, atoms = np.array(law.intervals()), law.atoms()
    assert np.all(np.diff(intervals.ravel()) > 0)
    # Gauss-Chebyshev in √λ or a higher root tames both a square-root edge and a power at 0.
    angles = (np.arange(400) + 0.5) * np.pi / 400
    mass = sum(mass for _, mass in atoms)
    for low, high in intervals ** (1 / 12):
        roots = (low + high) / 2 + (high - low) / 2 * np.cos(angles)
        mass += np.mean(law.pdf(roots**12) * 12 * roots**11 * np.sin(angles)) * np.pi * (high - low) / 2
    assert mass == pytest.approx(1, abs=2e-4)
    points = intervals[:, 0] * 0.61 + intervals[:, 1] * 0.39
    assert_allclose(law.icdf(law.cdf(points)), points, rtol=1e-8)
    return intervals


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 30))])
def test_a_law_with_ties_is_a_law(seed):
    law = drawn_law(seed)
    intervals = assert_is_a_law(law)
    plt.close(law.plot().figure)
    derivation = law.derive()
    assert_allclose([float(edge) for edge in derivation.edges()], intervals.ravel(), rtol=1e-9)
    assert derivation.verify(digits=12).ok


def test_a_gate_that_halves_the_width_ties_with_the_matrix():
    law = sj.Network("relu", weight_var=2, widths=[2, 1]).spectrum()  # half is 0, and half is 2 MP(1/4)
    assert_allclose(law.intervals(), [(0.5, 4.5)], rtol=1e-12)
    assert_allclose(law.icdf(0.6), 2 * laws.marchenko_pastur("1/4").icdf(0.2), rtol=1e-10)
    assert round(law.icdf(0.6), 8) == 1.03242948


def test_masses_that_add_up_to_one_leave_no_atom():
    law = sj.free_product(laws.bernoulli("1/3"), laws.bernoulli("2/3"))
    assert_allclose(law.atoms(), [(0, 2 / 3)])
    assert_allclose(law.intervals(), [(1 / 9, 1)], rtol=1e-10)
    assert law.pdf(1) == math.inf


@pytest.mark.slow
def test_an_atom_of_no_mass_inside_the_density_parts_nothing():
    law = sj.free_product(laws.mixture([0, 1, 2]), laws.bernoulli("2/3"))
    assert_allclose(law.intervals(), [(0, 2)], rtol=1e-10)
    assert_allclose([law.cdf(1), law.icdf("2/3"), law.cdf(law.icdf(0.7))], [2 / 3, 1, 0.7], rtol=1e-10)
    assert law.pdf(1) == math.inf


def test_masses_that_add_up_to_just_over_one_leave_a_tiny_atom():
    law = sj.free_product(laws.bernoulli("1/2"), laws.bernoulli("1/2 + 10^(-30)"))
    assert_allclose(law.atoms(), [(0, 0.5), (1, 1e-30)], rtol=1e-10)


def test_an_atom_is_not_listed_as_an_interval():
    law = sj.free_product(laws.mixture([0, 9, 27], ["2/9", "3/9", "4/9"]), laws.mixture([2, 27], ["3/4", "1/4"]))
    assert [at for at, _ in law.atoms()] == [0, 18, 54]
    assert len(assert_is_a_law(law)) == 2


def test_a_gap_that_has_just_closed_is_no_gap():
    assert len(sj.free_product(laws.mixture([1, 8]), laws.marchenko_pastur("98/125")).intervals()) == 1


@pytest.mark.parametrize("exponent", [16, 60])
def test_a_very_narrow_law_has_its_edges(exponent):
    with mpmath.workdps(70):
        [(low, high)] = laws.marchenko_pastur(f"1e-{exponent}").intervals(digits=50)
        root = mpmath.mpf(10) ** (-exponent // 2)
        assert abs(low - (1 - root) ** 2) < 1e-49 and abs(high - (1 + root) ** 2) < 1e-49


def test_very_narrow_clusters_keep_their_gap():
    law = sj.free_product(laws.mixture([1, 2]), laws.marchenko_pastur("1e-40"))
    widths = [float(high - low) for low, high in law.intervals(digits=35)]
    assert_allclose(widths, [4e-20 * math.sqrt(0.5), 8e-20 * math.sqrt(0.5)], rtol=1e-10)


def test_one_interval_may_be_narrower_than_any_working_precision():
    network = sj.Network("soft_shrink", 5, 1.13)  # its last layer passes the share exp(-22,000) of its units
    law = network.spectrum()
    [(low, high)] = law.intervals(digits=20)
    passed = math.prod(math.erfc(0.5 / math.sqrt(2 * q)) for q in network.variances()[:-1])
    assert_allclose([float(low), float(high)], 1.13**5 * passed, rtol=1e-10)


def test_an_island_of_tiny_mass_in_a_gap_is_found():
    population = laws.mixture([1, 10, 100], ["1/2", "1e-18", "1/2 - 1e-18"])
    assert len(sj.free_product(population, laws.marchenko_pastur("1/100")).intervals()) == 3


def test_a_tiny_closed_gate_is_an_atom_at_zero():
    law = sj.Network("x - clip(x, -1e-17, 1e-17)", 2).spectrum()
    assert_allclose(law.cdf(0), 2e-17 / math.sqrt(2 * math.pi), rtol=1e-10)


def test_layers_whose_slopes_have_all_but_settled_each_count():
    network = sj.Network("x + tanh(x)", depth=3, weight_var=4, input_var=1e40, weights="orthogonal")
    assert network.spectrum().pdf(100) == pytest.approx(1.00769e-22, rel=1e-5)
