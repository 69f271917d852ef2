"""The README's own calls, in the README's order."""

import pytest

import symjac as sj


def test_the_upper_tail_is_the_same_after_other_calls():
    used, fresh = (sj.Network.critical("tanh", depth=8, bias_var=0.05).spectrum() for _ in range(2))
    used.cdf([1e-6, 1, 10])
    assert used.ccdf(30.4) == fresh.ccdf(30.4) == pytest.approx(float(fresh.ccdf("30.4", digits=15)), rel=1e-10)
