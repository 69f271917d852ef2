"""Sums of laws and residual blocks, against closed forms, a separate computation and random matrices."""

import json
import math
from pathlib import Path

import mpmath
import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy.stats import ortho_group

import symjac as sj
from symjac import layers
from symjac.free.nodes.explicit import Explicit
from symjac.free.nodes.product import Product
from symjac.free.sums.node import Sum

laws, MP = sj.laws, sj.laws.marchenko_pastur
REFERENCE = Path(__file__).parents[1] / "reference"
CASES, ARCHITECTURES = (json.loads((REFERENCE / f"{name}.json").read_text()) for name in ("sums", "architectures"))


def block(branch, skip=1, times=1):
    """The law of so many blocks √skip · I + B, where B Bᵀ has the law ``branch``."""
    parts = ((Explicit(sp.Rational(skip)), sp.S.One), (sj.free_product(branch).spectrum.tree, sp.S.One))
    return sj.Law(Product(((Sum(1, parts), sp.Integer(times)),)))


def built(description):
    kind, *arguments = description
    if kind in "+*":
        return {"+": sj.free_sum, "*": sj.free_product}[kind](*map(built, arguments))
    if kind == "features":
        activation, depth, points, data = arguments
        return sj.Network(activation, depth).feature_spectrum(built(data), points=points)
    return {"atoms": laws.mixture, "mp": MP, "slope": laws.slope_law}[kind](*arguments)


def layer(description):
    match description:
        case ["Residual", branch, scale, skip]:
            return layers.Residual(*map(layer, branch), scale=scale, skip=skip)
        case ["Repeat", times, body]:
            return layers.Repeat(times, *map(layer, body))
        case [name, *arguments]:
            return getattr(layers, name)(*arguments)
    return getattr(layers, description)() if description.endswith("Norm") else description


def assert_matches_reference(law, case, digits):
    z = complex(*map(float, case["stieltjes"]["z"]))
    with mpmath.workdps(60):
        transform = law.stieltjes(z, digits=digits)
        values = [law.mean(digits=digits), transform.real, transform.imag]
        values += list(law.pdf([point["x"] for point in case["points"]], digits=digits))
        texts = [case["mean"], *case["stieltjes"]["value"], *(point["pdf"] for point in case["points"])]
        for value, expected in zip(values, map(mpmath.mpf, texts), strict=True):
            assert abs(value - expected) <= mpmath.mpf(10) ** -(digits or 10) * abs(expected)


@pytest.mark.parametrize("digits", [None, 35])
@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case["law"])[:24])
def test_a_tree_of_sums_matches_the_reference(case, digits):
    assert_matches_reference(built(case["law"]), case, digits)


@pytest.mark.parametrize("digits", [None, pytest.param(35, marks=pytest.mark.slow)])
@pytest.mark.parametrize("index", range(len(ARCHITECTURES)))
def test_an_architecture_matches_the_reference(index, digits):
    case = ARCHITECTURES[index]
    network = sj.sequential(*map(layer, case["layers"]), input_width=case["input_width"])
    assert_matches_reference(network.spectrum(), case, digits)


def test_a_gaussian_block_solves_its_cubic():
    # With t the skip's part of m: t (1 + t) = u/c and m = t + u, and z = t (1 + t)/(1 + m)².
    law, t, c = block(MP(1, "1/4")), np.array([0.3 + 0.2j, -0.2 + 0.1j]), 0.25
    m = t + c * t * (1 + t)
    assert_allclose(law.mgf(t * (1 + t) / (1 + m) ** 2), m, rtol=1e-10)


def test_a_skip_beside_an_orthogonal_matrix_has_an_arcsine_law():
    law, x = block(laws.point_mass(4)), np.array([1 + 1e-4, 2, 5, 8.5, 9 - 1e-4])  # |1 + 2 e^(iθ)|² = 5 + 4 cos θ
    assert_allclose(law.pdf(x), 1 / (np.pi * np.sqrt((x - 1) * (9 - x))), rtol=1e-10)
    assert_allclose(law.cdf(x), 2 * np.arcsin(np.sqrt((x - 1) / 8)) / np.pi, rtol=1e-10)
    assert_allclose(law.intervals(), [(1, 9)], rtol=1e-10)
    assert law.pdf(9) == math.inf
    assert_allclose(law.log().mean(), math.log(4), rtol=1e-10)


def test_a_branch_of_low_rank_leaves_an_atom_at_the_skip_between_two_intervals():
    law = block(laws.bernoulli("1/4", 2), skip=3)
    assert_allclose(law.atoms(), [(3, 0.5)])
    (_, below), (above, _) = law.intervals()
    assert below < 3 < above
    assert_allclose(law.cdf([2.999, 3]), [0.25, 0.75], rtol=1e-10)


@pytest.mark.parametrize(
    ("branch", "has_gap"),
    [
        (MP(1, "99/100"), True),
        (MP(1, 1), False),
        (MP(1, 2), False),
        (MP("1/2", "21/10"), True),  # the harmonic mean, 21/20, is above the skip
        (MP("1/2", 2), False),
        (laws.mixture(["1/2", 100]), False),
        (laws.mixture(["3/5", 100]), True),
    ],
)
def test_a_block_is_invertible_just_if_one_of_its_two_terms_dominates(branch, has_gap):
    law = block(branch)
    assert (law.support()[0] > 0) == has_gap
    assert (law.cdf(law.support()[0] * 0.99 + 1e-40) == 0) == has_gap


def test_the_mass_beside_a_hard_edge_at_zero_keeps_its_digits_where_the_summands_are_all_but_real():
    law = block(laws.mixture(["1/2", 100]))  # its density is like 1/√λ, so the mass below λ is 2 λ times the density
    assert_allclose(law.cdf(1e-30), 2e-30 * law.pdf(1e-30), rtol=1e-10)
    assert len(law.intervals()) == 2  # in the gap the skip's share of m touches 0, where the branch's passes -1


def test_a_small_orthogonal_branch_has_its_hard_edges_to_all_digits():
    law = sj.sequential(layers.Residual(layers.Linear(weights="orthogonal"), scale="3/17")).spectrum()
    with mpmath.workdps(30):
        assert [
            abs(edge * 289 / n**2 - 1) < 1e-24 for edge, n in zip(*law.intervals(digits=25), (14, 20), strict=True)
        ] == [True] * 2


def test_the_far_lower_tail_of_a_critical_block_is_a_power():
    # Its ε = 1 + t has λ = ε³ to first order, and 1 + m = ε², so the mass below λ is sin(2π/3)/(2π/3) λ^(2/3).
    law = block(MP())
    assert_allclose(law.cdf(1e-60), 3 * math.sqrt(3) / (4 * math.pi) * 1e-40, rtol=1e-10)
    assert law.moment(-1) == math.inf


@pytest.mark.parametrize(("branch", "expected"), [(MP(1, "1/2"), 0), (MP(), 0), (laws.mixture([2, 8]), math.log(4))])
def test_the_summand_that_dominates_a_block_has_its_determinant(branch, expected):
    assert block(branch).log().mean() == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.parametrize(
    ("inner", "outer", "same"),
    [
        ({"scale": 2}, {"scale": "1/2"}, layers.Residual(layers.Linear(), skip="3/2")),
        ({"skip": 2}, {"scale": "-1/2"}, [layers.Linear(), layers.Scale("1/2")]),
    ],
)
def test_a_block_directly_inside_another_adds_its_skip(inner, outer, same):
    nested = sj.sequential(layers.Residual(layers.Residual(layers.Linear(), **inner), **outer))
    assert_allclose(nested.spectrum().pdf([0.3, 0.9]), sj.sequential(same).spectrum().pdf([0.3, 0.9]), rtol=1e-10)
    assert nested.spectrum().compare(nested.simulate(width=200, seed=0)).distance < 0.03


def test_a_pole_and_a_cusp_inside_the_support_have_their_exact_levels():
    difference, joined = sj.free_sum(MP(2), -MP(2)), sj.free_sum(2 * laws.bernoulli("1/2") - 1, laws.semicircle())
    assert_allclose([difference.cdf(0), joined.cdf(0)], 0.5, rtol=1e-12)
    assert (difference.pdf(0), joined.pdf(0)) == (math.inf, 0)


def test_a_semicircle_just_above_zero_keeps_off_its_second_root():
    law, zeta, m = sj.free_product(laws.semicircle() + 2.001), np.array([-1e-3, -1e-2]), np.array([-0.99, -0.9999])
    assert_allclose(law.stieltjes(zeta), (2.001 - zeta - np.sqrt((2.001 - zeta) ** 2 - 4)) / 2, rtol=1e-10)
    assert_allclose(law.s_transform(m), (np.sqrt(2.001**2 + 4 * m) - 2.001) / (2 * m), rtol=1e-10)


@pytest.mark.slow
def test_a_gap_runs_on_where_the_point_of_a_subtracted_summand_passes_through_zero():
    narrow = layers.Residual(layers.Linear(0.25, 0.5), layers.Linear(1, 0.1, weights="orthogonal"))
    relu = layers.Residual(layers.Linear(0.25, 0.5), "relu", layers.Linear(1), scale=0.5)
    difference = sj.free_sum(sj.sequential(narrow).spectrum(), -laws.mixture([0, 0.1, 2, 3]))
    law = sj.free_product(difference + 2.4, sj.sequential(relu).spectrum())
    edges = np.ravel(law.intervals())[1:-1]
    assert (law.pdf(edges * (1 + 1e-7 * (-1) ** np.arange(1, len(edges) + 1))) > 0).all()


@pytest.mark.parametrize("shift", ["1/5", pytest.param("1/4", marks=pytest.mark.slow)])
def test_a_law_that_is_moved_down_to_zero_or_near_it_enters_a_product(shift):
    moved = MP("1/4") - shift
    law, rng = sj.free_product(moved, MP("1/2")), np.random.default_rng(0)
    first, second = (np.cov(rng.standard_normal((200, columns))) for columns in (800, 400))
    values = np.linalg.eigvals((first - float(sp.Rational(shift)) * np.eye(200)) @ second).real
    assert np.abs(law.cdf(np.quantile(values, [0.1, 0.5, 0.9])) - [0.1, 0.5, 0.9]).max() < 0.015
    assert (law.support()[0] == 0) == (shift == "1/4")
    assert_allclose(moved.log().mean(), moved.expect("log(x)"), rtol=1e-10)


def test_the_gaps_of_a_sum_with_a_solved_inverse_that_has_gaps_are_refused():
    inverse = sj.free_sum(laws.mixture([1, 4]), laws.bernoulli("1/4", 3)).inverse()
    with pytest.raises(sj.PrecisionError, match="still work"):
        sj.free_sum(inverse, laws.mixture([0, 0.1])).intervals()


@pytest.mark.slow
def test_a_sum_with_a_solved_inverse_has_a_lowest_edge():
    law = sj.free_sum(sj.free_sum(laws.mixture([1, 9]), MP("1/4")).inverse(), laws.semicircle("1/1000"))
    below, above = law.pdf(law.support()[0] + np.array([-1e-5, 1e-5]))
    assert below == 0 < above


def test_any_bounded_inverse_enters_a_product():
    # 1/(1 + λ) under MP(1) has this density, which the solver integrates by quadrature.
    solved, direct = (MP() + 1).inverse(), laws.from_density("sqrt((5*x - 1)/(1 - x))/(2*pi*x^2)", ("1/5", 1))
    ours, theirs = (sj.free_product(law, MP("1/2")) for law in (solved, direct))
    for ask in (lambda law: law.pdf([0.1, 1]), lambda law: law.cdf(0.5), lambda law: law.moment(5)):
        assert_allclose(ask(ours), ask(theirs), rtol=1e-10)


@pytest.mark.parametrize(
    ("law", "y", "expected"),
    [
        (laws.semicircle(3, 1), 2j, 1 + 6j),
        (MP(), 2, -1),  # past the pole
        (sj.free_product(MP(), MP()), 0.5, 2j),  # past the branch point at 1/4, from above
        (-sj.free_product(MP(), MP()), -0.5, 2j),
        (2 * laws.bernoulli("1/2") - 1, 1 + 2j, (np.sqrt(1 + 4 * (1 + 2j) ** 2) - 1) / (2 + 4j)),
        (laws.mixture([1, 5], ["1 - 1e-14", "1e-14"]), 1, 4),  # a light atom is not leapt over
    ],
)
def test_the_r_transform_is_continued_along_the_ray(law, y, expected):
    assert_allclose(law.r_transform(y), expected, rtol=1e-10)


def test_the_lowest_edge_of_a_compression_is_not_its_lowest_atom():
    low, high = laws.mixture([1, 2, 3], ["1/4", "1/2", "1/4"]).compress("1/2").support()
    assert_allclose(low, 4 - high, rtol=1e-10)  # the law is symmetric about 2


def test_a_narrow_gap_is_found_where_both_summands_have_a_critical_point():
    coin = 2 * laws.bernoulli("1/2") - 1  # the sum's square is a² + b² + 2ab cos θ
    assert_allclose(sj.free_sum(coin, 1.001 * coin).intervals(), [(-2.001, -0.001), (0.001, 2.001)], rtol=1e-10)


@pytest.mark.slow
def test_a_gap_around_an_atom_that_is_too_narrow_to_find_is_not_left_out():
    with pytest.raises(sj.PrecisionError, match="around an atom"):
        sj.free_sum(laws.bernoulli("1/2 + 1e-9"), laws.bernoulli("1/2")).intervals()


def test_an_unbounded_branch_leaves_no_gap_above_zero_however_small_it_is():
    law = sj.sequential(layers.Residual(layers.Linear(), "x^2", layers.Linear(), scale="1/4")).spectrum()
    assert law.support() == (0, math.inf) and law.pdf(0.01) > 0


def test_a_block_that_is_only_a_number_does_not_part_a_mask_from_its_activation():
    body, mask = layers.Repeat(2, layers.Linear(), "relu"), layers.Dropout(0.5)
    law = sj.sequential(body, layers.Residual(layers.Scale(2)), mask).spectrum()
    assert_allclose([law.atoms()[0][1], law.moment(2)], [0.75, 141.75], rtol=1e-10)  # as with Scale(3)


def test_a_block_in_which_no_summand_dominates_has_the_determinant_of_the_circular_law():
    assert_allclose(block(MP(1, 4)).log().mean(), math.log(4) + 1 / 4 - 1, rtol=1e-10)
    assert block(MP(1, 4)).moment(-0.5) == math.inf


@pytest.mark.slow
def test_an_edge_is_where_z_turns_and_not_where_v_does():
    inner = layers.Residual(layers.Linear("2/3"), "Max(x, x/5)", layers.Linear("1/3", weights="orthogonal"))
    law = sj.sequential(layers.Residual(layers.Linear("1/3"), inner, layers.Linear(1), scale=12)).spectrum()
    assert_allclose(law.intervals()[1][0], law.icdf(2 / 3 + 1e-12), rtol=1e-6)


def test_a_gap_runs_on_where_the_share_of_a_branch_changes_its_sign():
    branch = layers.Linear("1/3"), "Piecewise((x, x < 1), (4*x - 3, True))", layers.Linear(1, weights="orthogonal")
    law = sj.sequential(layers.Residual(*branch, scale=12)).spectrum()
    edges = np.array([edge for edge in np.ravel(law.intervals()) if edge > 0])
    assert ((law.pdf(edges * (1 - 1e-5)) > 0) != (law.pdf(edges * (1 + 1e-5)) > 0)).all()


def test_the_standard_relu_block_has_a_hard_edge_at_its_skip():
    law = block(sj.Network(["relu", "linear"], weight_var=[2, 1]).spectrum())  # half its branch is 0, and its mean is 1
    assert_allclose(law.intervals()[0], (0, 1), rtol=1e-10)
    assert law.pdf(1) == math.inf and not law.atoms()


def test_many_small_blocks_tend_to_the_deep_limit():
    deep, limit = block(MP(1, "1/1000000"), times=10**6), laws.deep_residual(1)
    assert_allclose(deep.support(), limit.support(), rtol=1e-5)
    assert_allclose(deep.pdf([0.2, 1, 15]), limit.pdf([0.2, 1, 15]), rtol=1e-5)


def test_float64_serves_ten_thousand_normalised_blocks_to_its_last_digits(monkeypatch):
    body = layers.Residual(layers.Linear(weight_var=0.97), scale="1/100"), layers.LayerNorm()
    law = sj.sequential(layers.Repeat(10_000, *body)).spectrum()
    points = np.array([0.01, 0.5, 0.998]) * law.support()[1]
    expected = [float(value) for value in law.pdf(points, digits=20)]
    monkeypatch.setattr("symjac.numerics.precision.converge", None)
    assert_allclose(law.pdf(points), expected, rtol=3e-12)


@pytest.mark.slow
def test_the_gap_between_two_atoms_closes_when_the_semicircle_is_as_wide():
    atoms = 2 * laws.bernoulli("1/2") - 1
    counts = [len(sj.free_sum(atoms, laws.semicircle(v)).intervals()) for v in ("1/2", "1")]
    assert counts == [2, 1]


def test_a_gap_of_a_sum_runs_on_where_the_cauchy_transform_changes_its_sign():
    law = sj.free_sum(MP(), laws.bernoulli("1/4", 6))
    (_, low), (high, _) = law.intervals()
    assert law.stieltjes(low + 1e-3) < 0 < law.stieltjes(high - 1e-3)
    assert law.pdf(low - 1e-6) > 0 and law.pdf(high + 1e-6) > 0


def test_float64_hands_over_where_two_summands_both_have_a_critical_point():
    coin = 2 * laws.bernoulli("1/2") - 1
    law = sj.free_sum(coin, -1 * coin)  # the arcsine law on [-2, 2]
    assert_allclose([law.pdf(0), law.cdf(0)], [1 / (2 * math.pi), 0.5], rtol=1e-10)


def test_the_transform_is_zero_at_the_centre_of_a_symmetric_gap():
    assert sj.free_sum(laws.mixture([0, 5]), laws.semicircle()).stieltjes(2.5) == 0


def test_a_large_constant_in_a_sum_costs_no_digits():
    law = sj.free_sum(laws.semicircle(), laws.point_mass(1e12))
    assert_allclose(law.pdf(1e12 + 1), math.sqrt(3) / (2 * math.pi), rtol=1e-10)


@pytest.mark.slow
def test_the_centre_of_a_symmetric_gap_has_half_the_mass_below_it():
    coin = 2 * laws.bernoulli("1/2") - 1
    assert_allclose(sj.free_sum(coin, 2 * coin).cdf(0), 0.5, rtol=1e-12)


def test_ranks_add_in_a_sum():
    law = sj.free_sum(MP(2), MP(3))  # two samples of n/2 and n/3 vectors
    assert_allclose(law.atoms(), [(0, 1 / 6)], rtol=1e-12)
    assert sj.free_sum(MP(2), MP(2)).support()[0] == 0 < sj.free_sum(MP(2), MP("19/10")).support()[0]


def test_one_layer_and_a_mask_is_no_convolution():
    mask = sj.Law(Explicit(sp.Rational(10, 7), ((sp.Rational(7, 10), sp.S.One), (sp.S.One, sp.S.NegativeOne))))
    for law in (laws.mixture([1, 4]), laws.from_density("2*x", (0, 1))):
        narrower = sj.Law(type(law.spectrum.tree)(law.spectrum.tree.law, sp.Rational(7, 10)))
        masked = sj.free_product(narrower, mask)
        assert_allclose(masked.cdf(np.array([0.5, 2]) / 0.49), 0.3 + 0.7 * law.cdf([0.5, 2]), rtol=1e-10)
        assert_allclose(masked.support()[1], law.support()[1] / 0.49, rtol=1e-10)


def drawn(rng, size, depth):
    """A law, and the eigenvalues of a matrix that is built by the same steps."""

    def rotated(values):
        return ortho_group.rvs(size, random_state=rng) * values

    kind = rng.choice(["atoms", "wishart"] if depth == 0 else ["+", "-", "*", "block"])
    if kind == "atoms":
        locations = rng.choice([0, 1, 2, 6], 2, replace=False).repeat([1, rng.choice([1, 3])])
        return laws.from_eigenvalues(locations), locations.repeat(size // len(locations)) * 1.0
    if kind == "wishart":
        columns = int(rng.choice([size // 2, size, 4 * size]))
        sample = rng.standard_normal((size, columns))
        return MP(f"{size}/{columns}"), np.linalg.eigvalsh(sample @ sample.T / columns).clip(0)
    first, a = drawn(rng, size, depth - 1)
    if kind == "block":
        matrix = np.eye(size) + rotated(np.sqrt(a)) @ rotated(1)
        return block(first), np.linalg.svd(matrix, compute_uv=False) ** 2
    second, b = drawn(rng, size, rng.integers(depth))
    root = rotated(np.sqrt(b))
    if kind == "*":
        return sj.free_product(first, second), np.linalg.eigvalsh(root.T * a @ root).clip(0)
    if kind == "+":
        return sj.free_sum(first, second), np.linalg.eigvalsh(np.diag(a) + root @ root.T).clip(0)
    shift = math.ceil(second.support()[1]) + 1
    return sj.free_sum(first, -1 * second) + shift, np.linalg.eigvalsh(np.diag(a + shift) - root @ root.T)


@pytest.mark.parametrize("seed", [0, 1, 5, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 36))])
def test_a_drawn_tree_agrees_with_random_matrices(seed):
    rng = np.random.default_rng(seed)
    law, values = drawn(rng, 240, int(rng.choice([1, 2, 2, 3])))
    points = np.quantile(values, np.linspace(0.03, 0.97, 12)) + 1e-7 * values.max()
    assert np.abs(np.mean(values[:, None] <= points, axis=0) - law.cdf(points)).max() < 0.025
    assert_allclose([law.mean(), law.moment(2)], [values.mean(), np.mean(values**2)], rtol=0.06)
    # Nearly every eigenvalue is on an interval or an atom, and the density is positive just on the intervals.
    edges, atoms = np.ravel(law.intervals()), np.array([at for at, _ in law.atoms()])
    is_atom = (np.abs(values[:, None] - atoms) < 1e-8).any(axis=1)
    assert np.mean(is_atom | (np.searchsorted(edges, values) % 2 == 1)) > 0.96
    assert np.mean(is_atom) == pytest.approx(sum(mass for _, mass in law.atoms()), abs=0.01)
    grid = np.linspace(0.0013, 1.1, 97) * law.support()[1]
    assert np.array_equal(law.pdf(grid) > 0, np.searchsorted(edges, grid) % 2 == 1)
