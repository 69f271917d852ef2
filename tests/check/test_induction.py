from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest
import sympy as sp

import symjac as sj
from symjac.check import induction, psd
from symjac.symbols import n, x


@pytest.mark.parametrize(
    ("base", "step", "invariant", "options"),
    [
        (0, "sqrt(2 + x)", "0 <= x < 2", {}),
        (0, "x + n + 1", "x == n*(n + 1)/2", {}),
        (1, x + n + 1, sp.Eq(x, n * (n + 1) / 2), {"start": 1}),
        (1, "tanh(q)", "0 < q <= 1", {}),
        (1, "2*x", "x >= n + 1", {}),
        (2, "(x + 2/x)/2", "x >= sqrt(2)", {}),
        (1, "-x/2 + 1/4", "abs(x) <= 1", {}),
        (1, "x + 1/(n + 1)^2", "x <= 2 - 1/n", {"start": 1}),
        ("1/(1 + m)", "x/(1 + m)", "x == (1 + m)^(-n - 1)", {}),
        (1, "c*x/2", "x == (c/2)^n", {"domain": {"c": (1, 2)}}),
        ({"a": 0, "b": 1}, {"a": "b", "b": "a + b"}, "b^2 - a*b - a^2 == (-1)^n", {}),
        (1, lambda state: state / 2 + 1, lambda state: state <= 2, {}),
    ],
)
def test_an_inductive_invariant_is_proved_for_all_n(base, step, invariant, options):
    claim = induction(base, step, invariant, **options)
    assert claim.status == "proved" and claim.scope.startswith("all n")


def test_the_first_step_that_fails_is_named():
    sums = accumulate(Fraction(1, j) for j in range(1, 200))
    first = next(index for index, total in enumerate(sums) if total >= 5)
    for steps in (None, 150):
        claim = induction(1, "x + 1/(n + 2)", "x < 5", steps)
        assert claim.status == "refuted" and claim.witness["n"] == first
    assert "base case" in induction(3, "x/2", "x < 3").detail


def test_a_long_orbit_goes_on_in_intervals():
    value, first = 1.0, 0
    while value > 0.1:
        value, first = np.tanh(value), first + 1
    assert induction(1, "tanh(x)", "x > 0.1", steps=500).witness["n"] == first


def test_a_finite_check_is_not_a_proof():
    claim = induction(0, "x + 1", "x < 1e6", steps=50)
    assert (claim.status, claim.scope) == ("supported", "n = 0..50")
    claim = induction(0, "x + 1", "x < 1e6")
    assert claim.status == "undecided" and "strengthen" in claim.detail


def test_a_step_that_divides_by_zero_is_not_proved():
    assert induction(1, "1 - 1/x^2", "x <= 1").status == "refuted"


def test_schur_powers_stay_semidefinite_and_entrywise_shifts_do_not():
    start = sp.Matrix([[4, 2, -1], [2, 4, 1], [-1, 1, 4]]) / 4
    assert induction(start, start.multiply_elementwise, psd, steps=10).status == "supported"
    claim = induction(start, lambda state, n: state - sp.ones(3) / 10, psd, steps=10)
    assert claim.status == "refuted"
    assert (start - claim.witness["n"] * sp.ones(3) / 10).is_positive_semidefinite is False
    assert (start - (claim.witness["n"] - 1) * sp.ones(3) / 10).is_positive_semidefinite


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1, np.tanh, lambda state: state > 0), "steps="),
        ((1, "a*b", "a > b"), "which symbol"),
        (({"a": 1}, "a", "a > 0"), "both map"),
        ((1, "x", "x", 3), "relation"),
        ((1, abs, lambda state: 0.5, 3), "must return"),
        ((1, "x", "x > 0", -1), "steps"),
    ],
)
def test_bad_inductions_are_refused(arguments, message):
    with pytest.raises(sj.InputError, match=message):
        induction(*arguments)


@pytest.mark.parametrize(
    ("base", "step", "domain"), [(1, "log(x)^2", None), ("a", "1/x^2", {"a": (0, 1)}), (0, "atanh(1/(1 + x))^2", None)]
)
def test_a_step_that_reaches_infinity_proves_nothing(base, step, domain):
    assert not induction(base, step, "x >= 0", domain=domain).ok
