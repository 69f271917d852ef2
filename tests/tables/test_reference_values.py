"""The numbers printed in docs/, against plain mpmath integrals and the constants in the source."""

import re
from pathlib import Path

import mpmath as mp
import pytest
from named_definitions import DEFINITIONS

from symjac import limits

DOCS = Path(__file__).parents[2] / "docs"
ROWS = [line.split() or [""] for line in (DOCS / "reference-values.md").read_text(encoding="utf-8").splitlines()]
KINKS = [-3, -1, -0.5, 0, 0.5, 1, 3, 6]
NEVER_CRITICAL_WITH_BIAS = {"linear", "relu", "leaky_relu", "prelu", "rrelu", "softplus", "log_sigmoid"}


def printed(name, marker):
    return next((row[2:] for row in ROWS if row[:2] == [name, marker]), None)


def mean(function, q):
    cuts = sorted({*(k * mp.sqrt(q) for k in (-12, -6, 6, 12)), *KINKS})
    return mp.quad(lambda v: function(v) * mp.npdf(v, 0, mp.sqrt(q)), cuts, method="gauss-legendre")


def slope(phi):
    return lambda v: mp.diff(phi, v)


@pytest.mark.parametrize("name", DEFINITIONS)
def test_gains_and_slope_moments(name):
    phi = DEFINITIONS[name]
    with mp.workdps(24):
        second = mean(lambda v: phi(v) ** 2, 1)
        expected = [1 / second, second**-0.5, (second - mean(phi, 1) ** 2) ** -0.5]
        expected += [mean(lambda v, k=k: slope(phi)(v) ** (2 * k), 1) for k in (1, 2)]
        for cell, value in zip(printed(name, "1")[:-1], expected, strict=True):
            assert abs(mp.mpf(cell) / value - 1) < 1e-19


@pytest.mark.parametrize("name", sorted(set(DEFINITIONS) - NEVER_CRITICAL_WITH_BIAS))
def test_critical_points_solve_their_equations(name):
    phi = DEFINITIONS[name]
    with mp.workdps(24):
        weight_var, q = map(mp.mpf, printed(name, "0.05")[:2])
        assert abs(weight_var * mean(lambda v: slope(phi)(v) ** 2, q) - 1) < 2e-19
        assert abs((weight_var * mean(lambda v: phi(v) ** 2, q) + mp.mpf("0.05")) / q - 1) < 2e-19


def test_the_stated_limits_are_the_real_ones():
    rows = re.findall(r"\| ([\d,]+) \| `(\w+)` \|", (DOCS / "limits.md").read_text(encoding="utf-8"))
    stated = {name: int(value.replace(",", "")) for value, name in rows}
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper()}
