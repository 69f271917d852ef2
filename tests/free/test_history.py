"""A result depends on its arguments alone: what a law has been asked before changes no bit of it."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symjac as sj

LAWS = {
    "tanh": lambda: sj.Network("tanh", 3, 1.5, 0.05).spectrum(),
    "leaky": lambda: sj.Network("leaky_relu(0.1)", weight_var=2).spectrum(),
    "relu": lambda: sj.Network("relu", 8, 2).spectrum(),
    "gates": lambda: sj.Network("hard_tanh", 3, 1.1, 0.01, input_var=0.2, weights="orthogonal").spectrum(),
    "clusters": lambda: sj.free_product(sj.laws.mixture([1, 3, 9, 27]), sj.laws.marchenko_pastur("1/100")),
}


def fresh(law):
    return pickle.loads(pickle.dumps(law))


@pytest.mark.parametrize("name", LAWS)
def test_random_calls_beside_every_edge_answer_as_a_fresh_law_does(name):
    law, rng = LAWS[name](), np.random.default_rng(len(name))
    marks = [mark for pair in fresh(law).intervals() + fresh(law).atoms() for mark in pair if 0 < mark < np.inf]
    for mark in rng.permutation(np.tile(marks, 2))[:12]:
        count, call = rng.choice([1, 3]), rng.choice(["pdf", "cdf", "ccdf", "icdf", "stieltjes"])
        points = mark * (1 + rng.choice([-1, 1], count) * 10 ** rng.uniform(-7, -0.3, count))
        points = fresh(law).cdf(points) if call == "icdf" else points
        digits = 18 if rng.random() < 0.15 else None
        assert list(getattr(law, call)(points, digits=digits)) == list(getattr(fresh(law), call)(points, digits=digits))


def test_a_fresh_law_keeps_nothing_of_the_old_one():
    law = LAWS["relu"]()
    law.pdf(1)
    assert fresh(law) == law and fresh(law).spectrum.equation.cache_info().currsize == 0


def test_points_that_approach_the_top_edge_one_by_one():
    law = LAWS["leaky"]()
    assert_allclose([law.pdf(point) for point in (5, 5.5, 5.7, 5.8)][-1], 0.0063910722, atol=1e-10)


def test_a_tail_after_the_bulk():
    law = sj.Network.critical("tanh", 8, 0.05).spectrum()
    law.pdf([0.5, 1, 2]), law.cdf(1)
    top = law.support()[1]
    assert [law.ccdf(point) for point in (top * 0.99, top * 0.999)] == [
        fresh(law).ccdf(point) for point in (top * 0.99, top * 0.999)
    ]
