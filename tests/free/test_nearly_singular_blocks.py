"""A block is invertible if one summand dominates, however narrowly."""

import pytest

from symjac import sequential
from symjac.layers import Linear, Residual

ROTATION = Linear(weights="orthogonal")


def lowest(*branch, scale):
    return sequential(Residual(*branch, scale=scale)).spectrum().support()[0]


def test_the_least_singular_value_of_one_plus_a_rotation_is_the_difference_of_their_sizes():
    assert lowest(ROTATION, scale="1 + 1e-40") == pytest.approx(1e-80, rel=1e-10, abs=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("branch", "tie"),
    [((ROTATION, "leaky_relu(0.5)", ROTATION), "sqrt(5/2) +"), ((Linear(), "erf", Linear()), "sqrt(pi*sqrt(5)/4) -")],
)
def test_the_lowest_edge_opens_as_the_cube_of_the_distance_from_a_tie(branch, tie):
    exact, near, nearer = (lowest(*branch, scale=f"{tie} {distance}") for distance in ("0", "1e-12", "1e-40"))
    assert exact == 0 and nearer == pytest.approx(near * 1e-84, rel=1e-9, abs=0)
