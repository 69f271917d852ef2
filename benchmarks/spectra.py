"""The solver beside its peers. Each figure includes the set-up of a network that was not seen before."""

import importlib.util
from collections.abc import Callable, Iterator
from statistics import median

import mpmath
import numpy as np

import symjac as sj
from benchmarks.harness import Comparison, peak_megabytes, seconds
from symjac.formulas.named import NAMED

Rng = np.random.Generator


def _near(rng: Rng, value: float) -> float:
    return float(f"{value * rng.uniform(0.95, 1.05):.6g}")


def _freenn_density(depth: int, weight_var: float, points: np.ndarray) -> np.ndarray:
    """FreeNN's Cython solver, swept from right to left with each point starting the next, as its authors do."""
    from freenn.core import adaptative_cython as solver

    numerator = np.poly([-1, *[-0.5] * depth]) * weight_var**depth
    wrapper, proxy, values = solver.Polynomial_Kantorovich_Wrapper(numerator, np.array([1, 0])), None, []
    for point in points[::-1] + 1e-9j:
        proxy = point, solver.compute_G_adaptative(point, function_wrapper=wrapper, proxy=proxy)
        values.append(proxy[1])
    return -np.imag(values[::-1]) / np.pi


def _relu(rng: Rng, count: int, goal: float) -> Comparison:
    points, peer = np.linspace(0.01, 43, count), None
    ours = seconds(lambda: sj.Network("relu", 8, _near(rng, 2)).spectrum().pdf(points), 21)
    if importlib.util.find_spec("freenn"):
        expected = sj.Network("relu", 8, 2).spectrum().pdf(points)
        np.testing.assert_allclose(_freenn_density(8, 2.0, points), expected, rtol=1e-4)
        peer = seconds(lambda: _freenn_density(8, _near(rng, 2), points), 5)
    return Comparison(f"ReLU, depth 8, {count:,} densities", ours, "FreeNN (Cython)", peer, goal)


def _critical_tanh(rng: Rng, depth: int = 32) -> sj.Network:
    return sj.Network.critical("tanh", depth, _near(rng, 0.05))


def _plain_mpmath(network: sj.Network, point: float) -> float:
    """Seconds for findroot over quad on (1.23), from symjac's own float64 root."""
    law, layer = network.spectrum(), network.model.runs[0][0]
    with mpmath.workdps(50):
        q, weight_var = network.variances(digits=50)[0], mpmath.mpf(layer.weight_var.evalf(50))
        depth, expected = network.depth, law.pdf(point, digits=50)

        def argument(m: mpmath.mpc) -> mpmath.mpc:
            return weight_var * m * ((1 + m) / (m * point)) ** (mpmath.mpf(1) / depth)

        def residual(m: mpmath.mpc) -> mpmath.mpc:
            w = argument(m)
            cuts = [-mpmath.inf, 0, mpmath.inf]
            return m - mpmath.quad(lambda t: mpmath.npdf(t) * w / (mpmath.cosh(mpmath.sqrt(q) * t) ** 4 - w), cuts)

        roots = []
        start = mpmath.mpc(law.mgf(1 / point))
        elapsed = seconds(lambda: roots.append(mpmath.findroot(residual, (start, start * (1 + 1e-12)))))
        assert abs(roots[0].imag / (mpmath.pi * point) / expected - 1) < 1e-40
    return elapsed


def _against_pdf(build: Callable[[], sj.Network], name: str) -> Iterator[Comparison]:
    def timed(call: Callable[[sj.Law, np.ndarray], object]) -> float:
        def run() -> None:
            law = build().spectrum()
            call(law, np.linspace(0.001, 0.999, 2000) * law.support()[1])

        return seconds(run, 11)

    pdf = timed(lambda law, points: law.pdf(points))
    yield Comparison(f"{name}: 2,000 values of cdf", timed(lambda law, points: law.cdf(points)), "pdf", pdf, 1 / 3)
    levels = np.linspace(0.505, 0.995, 100)
    yield Comparison(f"{name}: 100 quantiles", timed(lambda law, _: law.icdf(levels)), "2,000 densities", pdf, 1)


def _depth(rng: Rng) -> Iterator[Comparison]:
    levels = np.linspace(-3, -0.5, 200)

    def density(network: sj.Network) -> object:
        return network.spectrum().log().pdf(levels * network.depth)

    shallow, deep = (seconds(lambda d=depth: density(_critical_tanh(rng, d)), 5) for depth in (10, 10_000))
    yield Comparison("Equal tanh layers, depth 10,000", deep, "depth 10", shallow, 1 / 1.5)
    shallow, deep = (
        seconds(lambda d=depth: density(sj.Network("tanh", d, list(rng.uniform(1, 2, d)), 0.05)))
        for depth in (100, 1000)
    )
    yield Comparison("Different tanh layers, depth 1,000", deep, "10 × depth 100", 10 * shallow, 1 / 1.2)


def _worst(task: str, limit: float, times: dict[str, float]) -> Comparison:
    slowest = max(times, key=times.__getitem__)
    note = f"{task}: slowest is {slowest}; median {median(times.values()):.2g} s"
    return Comparison(note, times[slowest], f"{limit:g} s", limit, 1)


def _every_activation(rng: Rng) -> Iterator[Comparison]:
    import matplotlib.pyplot as plt

    def law(name: str, depth: int) -> sj.Law:
        return sj.Network(name, depth, _near(rng, 1.5), _near(rng, 0.1)).spectrum()

    plt.close(law("linear", 1).plot().figure)
    times = {name: seconds(lambda n=name: plt.close(law(n, 32).plot().figure)) for name in NAMED}
    yield _worst("Plot at depth 32", 1, times)
    quantities: dict[str, Callable[[sj.Law], object]] = {
        "pdf": lambda law: law.pdf(law.mean(), digits=30),
        "cdf": lambda law: law.cdf(law.mean(), digits=30),
        "icdf": lambda law: law.icdf("0.9", digits=30),
        "top edge": lambda law: law.support(digits=30),
        "moment": lambda law: law.moment(4, digits=30),
        "stieltjes": lambda law: law.stieltjes(1j, digits=30),
    }
    times = {
        f"{quantity} of {name}": seconds(lambda n=name, c=call: c(law(n, 10)))
        for name in NAMED
        for quantity, call in quantities.items()
    }
    yield _worst("30 digits at depth 10, cold", 2, times)


def comparisons(rng: Rng) -> Iterator[Comparison]:
    yield _relu(rng, 10_000, 30)
    yield _relu(rng, 1000, 10)
    points = np.linspace(0.01, 110, 1000)
    ours = seconds(lambda: _critical_tanh(rng).spectrum().pdf(points), 7)
    simulated = seconds(lambda: _critical_tanh(rng).simulate(1000, rng))
    yield Comparison("Critical tanh, depth 32, 1,000 densities", ours, "simulating width 1,000", simulated, 20)
    ours = seconds(lambda: _critical_tanh(rng).spectrum().pdf(points[::10], digits=50), 3) / 100
    peer = median(_plain_mpmath(_critical_tanh(rng), point) for point in (1.0, 20.0, 80.0))
    yield Comparison("The same at 50 digits, each of 100", ours, "mpmath findroot over quad", peer, 100)
    ours = seconds(lambda: _critical_tanh(rng).spectrum().pdf(1, digits=1000))
    yield Comparison(f"One value at 1,000 digits (process peak {peak_megabytes():.0f} MB)", ours, "60 s", 60, 1)
    yield from _against_pdf(lambda: _critical_tanh(rng), "Critical tanh")
    yield from _depth(rng)
    yield from _every_activation(rng)
