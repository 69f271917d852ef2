"""Kernels in which centring, chaos or an unstable variance magnifies rounding, against closed forms in mpmath."""

import mpmath
import numpy as np
import pytest

import symjac as sj
from symjac.layers import LayerNorm, Linear, Repeat, RMSNorm, Scale

X, Y = [3, -1, 4, 1, -5], [2, 7, -1, 8, 2]


def duals(name, a, b, c):
    if name == "sin":
        return mpmath.exp(-(a + b) / 2) * mpmath.sinh(c), mpmath.exp(-(a + b) / 2) * mpmath.cosh(c)
    angle = mpmath.acos(max(-1, min(1, c / mpmath.sqrt(a * b))))
    share = (mpmath.pi - angle) / (2 * mpmath.pi)
    return mpmath.sqrt(a * b) * mpmath.sin(angle) / (2 * mpmath.pi) + c * share, share


def reference(norms, name, weight_var, depth, rows):
    """Both kernels after these norms on the input, ``depth`` activated layers and a read-out."""
    rows = [np.array([mpmath.mpf(str(cell)) for cell in row]) for row in rows]
    for norm in norms:
        rows = [row - row.mean() * isinstance(norm, LayerNorm) for row in rows]
        rows = [row / mpmath.sqrt((row * row).mean() + mpmath.mpf(norm.eps.p) / norm.eps.q) for row in rows]
    nngp = ntk = np.array([[(row * other).mean() * weight_var for row in rows] for other in rows])
    for _ in range(depth):
        both = np.array([[duals(name, nngp[i, i], nngp[j, j], c) for j, c in enumerate(r)] for i, r in enumerate(nngp)])
        nngp = weight_var * both[..., 0]
        ntk = nngp + weight_var * ntk * both[..., 1]
    return nngp, ntk


def worst_error(norms, name, weight_var, depth, rows, digits=None):
    network = sj.sequential(*norms, Linear(1, weight_var), Repeat(depth, name, Linear(1, weight_var)))
    found = network.kernels(rows, digits=digits)
    with mpmath.workdps(400):
        return max(
            abs(ours[i, j] - exact) / mpmath.sqrt(matrix[i, i] * matrix[j, j])
            for ours, matrix in zip(
                (found.nngp, found.ntk), reference(norms, name, weight_var, depth, rows), strict=True
            )
            for (i, j), exact in np.ndenumerate(matrix)
        )


def shifted(row, offset, nudge=0):
    """As exact text, with the first coordinate nudged."""
    with mpmath.workdps(300):
        return [str(mpmath.mpf(cell) + mpmath.mpf(offset) + mpmath.mpf(nudge) * (i == 0)) for i, cell in enumerate(row)]


@pytest.mark.parametrize(
    ("norms", "name", "weight_var", "depth", "rows"),
    [
        ([LayerNorm()], "sin", 5.5, 24, [shifted(X, 1e6), shifted(X, 1e6, "1e-6"), Y]),
        ([LayerNorm()], "sin", 5.5, 18, [shifted(X, 9000), shifted(X, 9000, "1e-3"), Y]),
        ([LayerNorm()], "sin", 5.5, 90, [X, shifted(X, 1, "1e-18"), shifted(X, 2)]),
        ([RMSNorm(), LayerNorm()], "relu", 2, 1, [X, shifted(X, 150, "1e-3"), shifted(X, 150, "1e-2")]),
        ([RMSNorm(), LayerNorm()], "sin", 5.5, 16, [X, shifted(X, 1), shifted(X, 30, "1e-3")]),
        ([LayerNorm(1e-5)], "relu", 2, 1, [X, Y, shifted(Y, 1000)]),
    ],
)
def test_centring_in_float64(norms, name, weight_var, depth, rows):
    assert worst_error(norms, name, weight_var, depth, rows) < 1e-10


@pytest.mark.parametrize("digits", [None, 15])
@pytest.mark.parametrize(
    ("norms", "rows"),
    [
        ([LayerNorm()], [X, shifted(X, "0.3")]),  # a gap that only rounding opens
        ([], [[1, 0], ["1." + "0" * 59 + "1", 0]]),  # and one that it closes
    ],
)
def test_two_arithmetics_do_not_agree_on_the_fixed_point_of_chaos(norms, rows, digits):
    assert worst_error(norms, "sin", 40, 110, rows, digits) < (1e-15 if digits else 1e-10)


@pytest.mark.parametrize("row", [[f"{cell}e-400" for cell in X], ["1", "1", "1", "1", "1." + "0" * 150 + "1"]])
def test_a_spread_below_the_range_of_float64_is_normalised(row):
    assert worst_error([LayerNorm(0)], "relu", 2, 1, [row, Y]) < 1e-10


@pytest.mark.parametrize("first", [[], [RMSNorm(), Scale("1 + 1e-12")]])
def test_points_beside_an_unstable_variance(first):
    """For φ = x²/√3 a layer sends K_ij to (K_ii K_jj + 2 K_ij²)/3, so it squares the variance."""
    rows, network = [["1 + 1e-12"], ["1 - 3e-13"], ["-1"]], sj.sequential(*first, Repeat(40, Linear(), "x^2/sqrt(3)"))
    with mpmath.workdps(50):
        lengths = [1 + mpmath.mpf("1e-12")] * 3 if first else [1 + mpmath.mpf("1e-12"), 1 - mpmath.mpf("3e-13"), 1]
        roots = np.array([float(length**2**40) for length in lengths])
    np.testing.assert_allclose(network.kernels(rows).nngp, np.outer(roots, roots), rtol=1e-10)
    np.testing.assert_allclose(network.kernels(rows, diagonal=True).nngp, roots**2, rtol=1e-10)
    np.testing.assert_allclose(network.kernels(rows[:1], rows[1:]).nngp, np.outer(roots[:1], roots[1:]), rtol=1e-10)


@pytest.mark.parametrize("depth", [100, 219])
def test_a_gram_entry_whose_gap_underflows(depth):
    with mpmath.workdps(400):
        entry, q = 1 / mpmath.sqrt(1 + mpmath.mpf("1e-340")), mpmath.mpf(36)
        gain = 1 / duals("sin", q, q, q)[0]
        for _ in range(depth - 1):
            entry = gain * duals("sin", q, q, q * entry)[0]
        expected = q * duals("sin", q, q, q * entry)[1] / duals("sin", q, q, q)[1] * entry
        least = float(q - expected)
    found = sj.gram([[1, 0], [1, 1e-170]], "sin(6*x)", depth, normalize=True)
    assert abs(found.terminal[0, 1] - expected) < 1e-10 * q
    assert found.least_eigenvalue() == pytest.approx(least, rel=1e-10, abs=0)


@pytest.mark.parametrize("options", [{}, {"diagonal": True}, {"digits": 20}])
def test_a_point_on_an_unstable_variance_stays_there(options):
    """The variance follows q → 9 q²/10 + 1/10, whose fixed points are 1, which repels, and 1/9."""
    network = sj.sequential(Linear(), Repeat(200, "x^2", Linear(weight_var="3/10", bias_var="1/10")))
    [variance] = np.ravel(network.kernels([[1, 1, -1, -1]], ntk=False, **options).nngp.tolist())
    assert abs(variance - 1) < 1e-13
