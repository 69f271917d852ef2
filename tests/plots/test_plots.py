"""What the pictures draw, read back from their artists."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import symjac as sj
from symjac.formulas.formula import read
from symjac.plots.activations import plot_activation


@pytest.fixture
def ax():
    figure, axes = plt.subplots()
    yield axes
    plt.close(figure)


def test_a_narrow_law_is_drawn_on_a_linear_axis(ax):
    law = sj.laws.marchenko_pastur(0.25)
    assert law.plot(ax) is ax
    points, heights = ax.lines[0].get_data()
    assert ax.get_xscale() == "linear"
    assert_allclose(heights[1:-1], law.pdf(points[1:-1]), rtol=1e-6)
    assert_allclose([points[[0, -1]], heights[[0, -1]]], [[0.25, 2.25], [0, 0]])


def test_a_deep_law_gets_a_log_axis_its_atom_and_a_matching_histogram(ax):
    network = sj.Network("relu", 6, 2)
    network.spectrum().plot(ax, samples=network.simulate(400, seed=0))
    points, heights = ax.lines[0].get_data()
    assert ax.get_xscale() == "log"
    assert np.trapezoid(heights, np.log10(points)) == pytest.approx(0.5, abs=0.01)
    assert "mass 0.5" in ax.texts[0].get_text()
    bars, ends, _ = ax.patches[0].get_data()
    assert bars @ np.diff(np.log10(ends)) == pytest.approx(0.5, abs=0.06)


def test_a_law_beyond_float64_is_drawn_by_its_exponent(ax):
    sj.Network("linear", 10_000).spectrum().plot(ax)
    assert np.trapezoid(*ax.lines[0].get_data()[::-1]) == pytest.approx(1, abs=0.02)
    assert "log_{10}" in ax.get_xlabel()


def test_mass_that_is_too_far_left_to_draw_is_named(ax):
    sj.Network("tanh", 1, input_var=1e4).spectrum().plot(ax)
    points, heights = ax.lines[0].get_data()
    drawn = np.trapezoid(heights, np.log10(points))
    assert float(ax.texts[0].get_text().split()[2]) == pytest.approx(1 - drawn, abs=0.005)
    assert drawn < 0.2


def test_atoms_are_marked_with_their_masses(ax):
    sj.laws.deep_orthogonal(0.25, "bernoulli").singular_values().plot(ax, log=False)
    (note,) = ax.texts
    assert note.get_text() == "mass 0.75"
    assert note.xy[0] == pytest.approx(np.exp(1 / 8))


def test_a_stem_ends_at_its_mass_on_the_right_axis(ax):
    sj.laws.marchenko_pastur(2).plot(ax)
    ax.set_ylim(0, 3)
    ax.figure.draw_without_rendering()
    (right,), head = ax.child_axes, ax.lines[1]
    on_screen = head.get_transform().transform(head.get_xydata()[0])
    assert right.transData.inverted().transform(on_screen)[1] == pytest.approx(0.5)


@pytest.mark.parametrize(("view", "convert"), [(sj.Law.singular_values, np.sqrt), (sj.Law.log, np.log)])
def test_samples_are_on_the_laws_own_scale(ax, view, convert):
    network = sj.Network("linear", weight_var=9, widths=[4, 1])
    law, samples = view(network.spectrum()), convert(network.simulate(300, seed=0))
    bars, ends, _ = law.plot(ax, samples=samples).patches[0].get_data()
    assert_allclose(np.cumsum(bars * np.diff(ends)), law.cdf(ends[1:]), atol=0.03)


def test_a_law_with_a_thin_tail_over_many_decades_opens_on_its_bulk(ax):
    sj.isometry("hard_tanh", 32, spectrum_var=0.25).spectrum().plot(ax)
    points, heights = ax.lines[0].get_data()
    assert ax.get_xscale() == "linear"
    assert np.ptp(points[heights > ax.get_ylim()[1] / 20]) > 0.4 * np.ptp(ax.get_xlim())


def test_a_reflected_law_is_drawn_in_its_own_variable(ax):
    law = 1 - 2 * sj.laws.marchenko_pastur(2)
    points, heights = law.plot(ax).lines[0].get_data()
    assert_allclose(heights[1:-1], law.pdf(points[1:-1]), rtol=1e-6)
    assert ax.lines[1].get_xdata().tolist() == [1]


def test_the_depth_scale_is_drawn_with_its_published_value(ax):
    sj.phase_diagram("tanh", ax, color="xi_c", max_weight_var=2.5, max_bias_var=0.05)
    assert ax.collections[0].get_array()[-1, -1] == pytest.approx(11.7956, rel=0.02)


@pytest.mark.parametrize(("activation", "title"), [("gelu", "GELU"), ("x + tanh(x)", r"$\varphi (x) = x + \tanh")])
def test_an_activation_is_drawn_with_its_slope_under_a_typeset_title(ax, activation, title):
    plot_activation(read(activation), ax, None, True, {})
    (points, values), (_, slopes) = (line.get_data() for line in ax.lines)
    assert_allclose(np.gradient(values[:-1], points[:-1])[1:-1], slopes[1:-2], atol=1e-3)
    assert ax.get_title().startswith(title)


def test_the_phase_diagram_passes_through_the_published_point(ax):
    sj.phase_diagram("tanh", ax)
    weight_vars, bias_vars = ax.lines[0].get_data()
    drawn = np.isfinite(bias_vars)
    assert np.interp(0.05, bias_vars[drawn], weight_vars[drawn]) == pytest.approx(1.761, abs=2e-3)
    assert {text.get_text() for text in ax.texts} == {"ordered", "chaotic"}


def test_a_stem_beside_the_curve_has_its_label_and_no_bar_is_cut_off(ax):
    law = sj.laws.marchenko_pastur(2)
    law.plot(ax, samples=law.sample(300, seed=1))
    assert [note.get_text() for note in ax.texts] == ["mass 0.5"]
    assert ax.patches[0].get_data()[0][1:-1].max() < ax.get_ylim()[1]


def test_several_activations_are_named_in_the_legend(ax):
    for name in ("relu", "hard_tanh"):
        sj.activation(name).plot(ax)
    assert [text.get_text() for text in ax.get_legend().texts] == ["ReLU", "hard tanh"]


@pytest.mark.parametrize(
    ("first", "second", "log"),
    [
        (True, sj.laws.semicircle(), None),
        (True, sj.laws.marchenko_pastur(0.5), False),
        (False, sj.laws.marchenko_pastur(0.5), True),
    ],
)
def test_a_density_and_a_density_per_decade_do_not_share_axes(ax, first, second, log):
    sj.laws.marchenko_pastur(0.25).plot(ax, log=first)
    with pytest.raises(sj.InputError, match="per decade"):
        second.plot(ax, log=log)
    assert len(ax.lines) == 1


def test_a_second_law_follows_the_first_whatever_the_axis_is_called(ax):
    law = sj.laws.marchenko_pastur(0.5)
    sj.laws.marchenko_pastur(0.25).plot(ax, log=True).set_ylabel("frequency")
    points, heights = law.plot(ax).lines[1].get_data()
    assert_allclose(heights[1:-1], (law.pdf(points) * points * np.log(10))[1:-1], rtol=1e-6)


def test_a_law_that_its_shift_makes_a_point_is_refused(ax):
    with pytest.raises(sj.InputError, match="too narrow"):
        (sj.laws.marchenko_pastur(0.5, "1e-40") + 1).plot(ax)
