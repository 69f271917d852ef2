"""The solver's parts, each on its own route. The oracle is Marchenko and Pastur's quadratic, or a sum over atoms."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symjac as sj
from symjac.errors import LostPrecision
from symjac.free.nodes.levels import inner_levels
from symjac.free.nodes.product import merge
from symjac.free.nodes.ranks import compare_ranks
from symjac.free.solve import newton, paths, real, solver, warm_start
from symjac.free.solve.equation import Targets
from symjac.free.support import edges, support
from symjac.layers import Linear, Residual
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import multi

MP = sj.laws.marchenko_pastur


@pytest.fixture(autouse=True)
def in_float():
    with FLOAT.working():
        yield


def equation_of(law, ar=FLOAT):
    return law.spectrum.equation(ar)


def quarter_mgf(z):
    """m(z) at the ratio 1/4, from m = z (1 + m)(1 + m/4)."""
    roots = np.roots([z / 4, 1.25 * z - 1, z])
    return roots[np.argmax(roots.imag)]


def targets(z):
    z = np.atleast_1d(z) + 0j
    return Targets(np.log(abs(z)), np.angle(z), np.zeros(len(z), dtype=int))


def forbid(monkeypatch, owner, *names):
    for name in names:
        monkeypatch.setattr(owner, name, lambda *_, name=name, **__: pytest.fail(f"{name} was called"))


def test_a_newton_step_is_the_derivative_of_the_equation():
    eq, step = equation_of(sj.Network(["tanh", "leaky_relu(0.3)"], widths=[2, 3, 1]).spectrum()), 1e-6
    x = paths.from_scratch(eq, targets(0.3 + 0.4j)).x
    logs = eq.log_z(x)
    nearby = eq.log_z(x * np.exp(eq.steps(logs, np.array([step + 0j]))))
    change = nearby.size - logs.size + 1j * (nearby.angle - logs.angle)
    assert_allclose(change / step, logs.slope, rtol=1e-5)
    assert np.abs(nearby.residuals).max() < 1e-11  # of second order


def test_newton_rejects_a_real_root_at_which_z_falls():
    eq = equation_of(MP("1/4"))  # at λ = 5/2 the roots are m = 1 and m = 4
    solution = newton.newton(eq, np.array([[0.51, 0.79]]) + 0j, targets([0.4, 0.4]))
    assert_allclose(eq.mgf(solution.x)[0], [1, 4], rtol=1e-12)
    assert solution.found.tolist() == [True, False]


def test_following_a_path_gets_where_newtons_method_alone_does_not():
    eq, origin, goal = equation_of(MP("1/4")), targets(-0.01 + 1e-3j), targets(1.7)
    start = paths.from_scratch(eq, origin)
    assert not newton.newton(eq, start.x, goal, iterations=4).found[0]
    solution = paths.arrive(eq, paths.Paths.over_axis(FLOAT, start.x, start.rates, origin, goal), goal, iterations=4)
    assert solution.found[0]
    assert_allclose(eq.mgf(solution.x)[0], quarter_mgf(1.7), rtol=1e-12)


def counting_evaluations(monkeypatch, eq):
    sizes, log_z = [], eq.log_z
    monkeypatch.setattr(eq, "log_z", lambda x: sizes.append(x.shape[1]) or log_z(x))
    return sizes


@pytest.mark.parametrize("variance", ["1/2", 1, 3])
def test_a_path_down_the_lower_tail_of_a_sum_takes_few_strides(monkeypatch, variance):
    eq, z = equation_of(sj.sequential(Residual(Linear(weight_var=variance))).spectrum()), -1e12
    sizes = counting_evaluations(monkeypatch, eq)
    solution = paths.from_scratch(eq, Targets.at_angle(FLOAT, np.log([-z]), turns=1))
    assert solution.found[0] and len(sizes) < 30
    skip, branch = (v / (1 - v) for v in solution.x[2:, 0])  # the skip's share t has t (1 + t) = u/c = z (1 + m)²
    assert_allclose(branch / float(Fraction(variance)), skip / (1 - solution.x[2, 0]), rtol=1e-9)


def test_the_knots_give_starts_that_are_one_newton_step_from_the_answer(monkeypatch):
    spectrum, z = MP("1/4").spectrum, 1 / np.linspace(1, 2.2499, 50)
    knots = spectrum._knots(range(-1, spectrum._grid.interval(np.log(z[0])) + 1))
    sizes = counting_evaluations(monkeypatch, knots.eq)
    assert_allclose(knots.eq.mgf(knots.solve(targets(z)).x)[0], [quarter_mgf(point) for point in z], rtol=1e-11)
    assert sizes[0] == 50 and sum(sizes) < 60


def test_points_around_inner_edges_and_across_gaps_need_about_two_evaluations_each(monkeypatch):
    law, x = sj.free_sum(sj.laws.mixture([0, 4]) - 2, sj.laws.semicircle()), np.linspace(-4, 4, 4000)
    sizes, density = counting_evaluations(monkeypatch, equation_of(law)), law.pdf(x)
    assert sum(sizes) < 2.5 * len(x)
    # ω = x - G solves (x - ω)(ω² - 4) = ω, and the density is Im ω/π.
    expected = [np.roots([-1, at, 3, -4 * at]).imag.max() / math.pi for at in x[::37]]
    assert_allclose(density[::37], expected, rtol=1e-9)


def test_hermite_polynomials_have_the_given_values_and_slopes():
    places, polynomial = np.array([-1.5, 0, 1, 2.25]), np.poly1d([1, -2j, 3, 0, 5, 1, -1, 2])
    values, slopes = (own(places)[:, None] for own in (polynomial, polynomial.deriv()))
    assert_allclose(warm_start._hermite(places, values, slopes)[:, 0], polynomial.coeffs, atol=1e-12)


def test_many_points_start_from_the_knots_alone(monkeypatch):
    forbid(monkeypatch, solver, "from_scratch")
    x = np.linspace(0.01, 3.99, 5000)
    assert_allclose(MP().pdf(x), np.sqrt(4 / x - 1) / (2 * math.pi), rtol=1e-10)


def test_one_leaf_is_evaluated_and_not_solved_for(monkeypatch):
    forbid(monkeypatch, solver, "newton", "from_scratch")
    assert_allclose(sj.laws.from_density("2*x", (0, 1)).pdf([0.1, 0.8]), [0.2, 1.6], rtol=1e-10)


def test_more_digits_start_from_float64_and_then_from_the_last_answer(monkeypatch):
    own, position = MP().spectrum.solver(), np.array([0.0])
    forbid(monkeypatch, solver.Solver, "_from_beside")
    forbid(monkeypatch, solver, "from_scratch")
    for bits in (128, 256):
        with multi(bits).working() as ar:
            density = own.on_axis(ar, ar.array(position), np.arange(1)).density().value[0]
            assert abs(density * 2 * ar.pi / ar.sqrt(ar.number(3)) - 1) < ar.two_to(24 - bits)
        forbid(monkeypatch, solver.Solver, "_from_float")


def test_a_point_too_near_an_edge_for_float64_is_reached_from_above_the_axis():
    with multi(192).working() as ar:
        own, distance = MP().spectrum.solver(), ar.two_to(-80)
        goal = Targets.at_angle(ar, ar.settle(-ar.log(ar.array([4 - distance]))))
        solution = own._from_beside(own.equation(ar), goal)
        height = ar.imag(own.equation(ar).mgf(solution.x)[0][0])
        assert solution.found[0] and abs(height / ar.sqrt(distance) - 1) < 1e-20


def test_a_held_solution_climbs_the_staircase_of_far_apart_atoms():
    locations, rest = np.array([1e-40, 1e-20, 1]), np.array([0.9, 0.66, 0.5, 0.34, 0.01])
    eq = equation_of(sj.laws.mixture(["1e-40", "1e-20", 1]))
    start = eq.start(rest - 1, rest)
    x, _, found = real.hold(eq, start, eq.tree.ranges(start.real), 0, 1e-10)
    assert found.all()
    assert_allclose(np.mean(1 / (1 - np.outer(locations, x[1].real)), axis=0), rest, rtol=1e-9)


def test_unknowns_keep_their_roles_when_layers_merge():
    law = sj.Network("tanh", 60, 1.5, 0.5).spectrum()
    short = equation_of(law)
    with multi(96).working() as ar:
        rows = equation_of(law, ar).rows_in(short.labels)
    assert len(rows) > len(short.labels)
    assert rows == [*range(len(short.labels)), *[len(short.labels) - 1] * (len(rows) - len(short.labels))]


def test_near_ranks_are_subtracted_without_their_common_part():
    network = sj.Network("hard_tanh", 2, input_var=0.01, weights="orthogonal")
    product = merge(network.spectrum().spectrum.tree, FLOAT)
    closed = [math.erfc(1 / math.sqrt(2 * q)) for q in network.variances()]
    assert_allclose(compare_ranks(FLOAT, product.ranks, product).offsets[0], max(closed), rtol=1e-10)


@pytest.mark.parametrize(
    ("law", "kind", "edge"),
    [
        (MP("1/4"), "soft", 2.25),
        (sj.free_product(sj.laws.bernoulli("3/4", 2), sj.laws.bernoulli("3/4", 5)), "pole", 10),
        # K has the density 3 (1 - K)², so m_K(1) = 1/2, and the edge is 1/z = (1 + m/4)/w there.
        (sj.free_product(sj.laws.from_density("3*(1 - x)^2", (0, 1)), MP("1/4")), "boundary", 1.125),
    ],
)
def test_a_walk_finds_each_kind_of_end(law, kind, edge):
    end = edges.top_end(equation_of(law))
    assert end.edge.kind == kind
    assert_allclose(math.exp(end.edge.log_position), edge, rtol=1e-11)
    with multi(160).working() as ar:
        assert abs(ar.exp(edges.refined(equation_of(law, ar), end).edge.log_position) / edge - 1) < 1e-38


@pytest.mark.parametrize(
    ("function", "side"),
    [(lambda t: t - t * t / 3000, -1), (lambda t: t / 2500 - np.log(t) / 2, 1), (lambda t: -np.log(t) / 2 + 1 / t, -1)],
)
def test_the_term_that_grows_fastest_decides_a_limit(function, side):
    assert support._trend(np.diff(function(5 * 2.0 ** np.arange(5)))) == side


def test_a_slow_approach_to_a_finite_limit_decides_nothing():
    with pytest.raises(LostPrecision):
        support._trend(np.diff(np.log1p(np.exp(-(2.0 ** np.arange(5))))))


def test_a_walk_refuses_to_start_on_the_support():
    with pytest.raises(LostPrecision):
        edges.walk(equation_of(MP("1/4")), np.array([[0.8 + 0j]]), 1)


def test_a_gap_can_be_only_at_a_sum_of_the_factors_levels():
    two_gaps = sj.laws.mixture([1, 10, 100], ["1/2", "3/10", "1/5"])
    assert_allclose(inner_levels(equation_of(sj.free_product(two_gaps, MP("1/100"))).tree, 0).above, [0.2, 0.5])
    assert not inner_levels(equation_of(sj.Network("relu", 3, 2).spectrum()).tree, 0).above.size


def test_a_gap_runs_on_where_m_passes_through_zero_and_through_a_rank():
    law = sj.Network("Max(x, x/10)", weight_var=2, widths=[8, 8, 1]).spectrum()
    (_, low), (high, _) = law.intervals()
    assert law.mgf(1 / (low * 1.001)) > 0 and law.mgf(1 / (high / 1.001)) < -1


@pytest.mark.parametrize(("excess", "count"), [("-1e-5", 2), ("1e-5", 1)])
def test_a_gap_is_found_however_narrow_it_is(excess, count):
    # For atoms 1 and 8 of equal mass, the gap closes when 1/ratio = min Σ K²w²/(2 (1 - wK)²) = 125/98.
    law = sj.free_product(sj.laws.mixture([1, 8]), MP(f"98/125*(1 + {excess})"))
    assert len(law.intervals()) == count


@pytest.mark.parametrize("mass", [1e-5, 2e-9])
def test_a_light_atom_in_a_gap_gives_a_narrow_interval(mass):
    population = sj.laws.mixture([1, 3, 9], [f"(1 - {mass})/2", mass, f"(1 - {mass})/2"])
    _, (low, high), _ = sj.free_product(population, MP("1/100")).intervals()
    assert_allclose([(low + high) / 2, (high - low) / math.sqrt(mass)], [2.985, 1.1925], rtol=1e-3)


def test_very_many_possible_levels_are_searched_as_intervals():
    law = sj.Network("x/5 + clip(x, -1, 1)", 12, 0.7, input_var=0.05, weights="orthogonal").spectrum()
    assert inner_levels(equation_of(law).tree, 0).radius.any()
    intervals = np.array(law.intervals())
    inside = np.sqrt(intervals[:, 0] * intervals[:, 1])
    between = np.sqrt(intervals[1:, 0] * intervals[:-1, 1])
    assert law.pdf(inside).all() and not law.pdf(between).any()
    grid = np.geomspace(intervals[0, 0] * 1.001, intervals[-1, 1] / 1.001, 400)
    assert np.array_equal(law.pdf(grid) > 0, np.searchsorted(intervals.ravel(), grid) % 2 == 1)
