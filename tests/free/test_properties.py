"""What every law must satisfy, on networks drawn from a seed."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symjac as sj
from symjac.formulas.named import NAMED

ACTIVATIONS = [*NAMED, "Max(x, x/3)", "x + tanh(x)", "atan(x)", "Max(x - 1/2, 0)", "x + sin(x)^2/2"]


def drawn_network(seed):
    rng = np.random.default_rng(seed)
    activation, depth = str(rng.choice(ACTIVATIONS)), int(rng.choice([1, 2, 2, 3, 5]))
    # A slope that dies like exp(-x²) puts the lower tail below 1e-308 once q is large, where all is multiprecision.
    most = 0.7 if any(name in activation for name in ("gelu", "erf", "sin")) else 4 if depth < 3 else 2

    def variance(low, high):
        return float(f"{10 ** rng.uniform(low, high):.3g}")

    kind = rng.choice(["gaussian", "orthogonal", "widths"])
    return sj.Network(
        activation,
        depth,
        weight_var=variance(-1, 0.3),
        bias_var=variance(-6, 0),
        input_var=variance(-6 if kind != "orthogonal" else -2, most),
        weights="orthogonal" if kind == "orthogonal" and depth > 1 else "gaussian",
        widths=list(rng.choice([1, 2, 3], depth + 1)) if kind == "widths" else None,
    )


def integrals(law, low, high):
    """∫ λ^k times the density over low < log λ < high, for k = 0, 1, 2."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    share, speed = ((1 + np.sin(nodes * np.pi / 2)) / 2, np.cos(nodes * np.pi / 2) * np.pi / 4)  # tames square roots
    levels = law.cdf(high) - (law.cdf(high) - law.cdf(low)) * np.append(np.arange(1, 10) / 10, [0.03, 1e-2, 1e-3, 1e-4])
    poles = [math.log(at) for at in law.spectrum.product(None).vanishing_atoms()]  # each point beside one is slow
    cuts, total = [*law.icdf(levels), *poles, *np.linspace(low, high, 8)], np.zeros(3)

    def rule(left, right):
        widths = (right - left)[:, None]
        points = left[:, None] + widths * share
        masses = np.where(widths > 1e-9, widths * weights * speed * law.pdf(points), 0)
        return np.array([(masses * np.exp(k * points)).sum(axis=1) for k in range(3)])

    for start, end in law.intervals():
        if start < high and end > low:
            ends = np.unique(np.clip([start, *cuts, end], max(start, low), min(end, high)))
            left, right = ends[:-1], ends[1:]
            for level in range(22):  # a density can be infinite inside its support
                middle = (left + right) / 2
                halves = rule(left, middle) + rule(middle, right)
                rough = (abs(halves - rule(left, right))[0] > 1e-6) & (level < 21)
                total += halves[:, ~rough].sum(axis=1)
                left, right = np.append(left[rough], middle[rough]), np.append(middle[rough], right[rough])
                if not left.size:
                    break
    return total


SEEDS = [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 40))]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_drawn_law_is_consistent(seed):
    law = drawn_network(seed).spectrum()
    logs, rng = law.log(), np.random.default_rng(seed)
    atoms = [(float(at), float(mass)) for at, mass in logs.atoms(digits=15)]
    if sum(mass for _, mass in atoms) > 0.99 or not logs.intervals():
        assert sum(mass for _, mass in atoms) <= 1 + 1e-12
        assert float(law.mean(digits=15)) >= sum(math.exp(at) * mass for at, mass in atoms) * (1 - 1e-12)
        return

    levels = np.sort(rng.uniform(0.3, 1, 8))
    points = logs.icdf(levels)
    off_atoms = np.array([all(point != at for at, _ in atoms) and np.isfinite(point) for point in points])
    assert_allclose(logs.cdf(points[off_atoms]), levels[off_atoms], rtol=1e-9)
    assert np.all(logs.cdf(points + 1e-12) >= levels - 1e-9)
    point = logs.icdf(1 - (1 - sum(mass for at, mass in atoms if at == -math.inf)) * 0.37)
    assert np.all(np.diff(logs.cdf(np.linspace(logs.icdf(0.02 + 0.98 * logs.cdf(-math.inf)), point + 5, 60))) >= -1e-13)
    if all(abs(point - at) > 1e-9 for at, _ in atoms):
        for method in (logs.pdf, logs.cdf, logs.ccdf):
            assert method(point) == pytest.approx(float(method(point, digits=30)), rel=1e-10)

    high = logs.icdf(1 - 1e-9 * (1 - logs.cdf(-math.inf))) + 1e-9
    low = math.log(law.mean()) - 15
    for share in (1e-2, 1e-5, 1e-9):  # stop before the lower tail underflows
        if (quantile := logs.icdf(logs.cdf(-math.inf) + share)) < low:
            break
    low = max(low, quantile)
    masses = integrals(logs, low, high) + [
        sum(math.exp(k * at) * mass for at, mass in atoms if at > low) for k in range(3)
    ]
    assert masses[0] + logs.cdf(low) == pytest.approx(1, abs=2e-5)
    assert_allclose(masses[1:], [law.moment(1), law.moment(2)], rtol=1e-4)
