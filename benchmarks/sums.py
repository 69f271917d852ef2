"""The spectra of residual networks and of free sums. Each figure includes the set-up of a law not seen before."""

import importlib.util
from collections.abc import Iterator

import numpy as np

import symjac as sj
from benchmarks.harness import Comparison, seconds
from symjac.layers import LayerNorm, Linear, Repeat, Residual


def _residual_networks(rng: np.random.Generator) -> Iterator[Comparison]:
    def network(blocks: int, *, equal: bool = False) -> sj.Network:
        """LayerNorm sees a growing variance, so the blocks differ. With another after each, they are all equal."""
        branch = LayerNorm(), Linear(4, round(rng.uniform(1.95, 2.05), 5)), "gelu", Linear(1)
        body = (Residual(*branch, scale=f"1/sqrt({blocks})"), LayerNorm()) if equal else (Residual(*branch),)
        return sj.sequential(Repeat(blocks, *body))

    def densities(own: sj.Network) -> object:
        law = own.spectrum()
        return law.pdf(np.linspace(0.001, 0.999, 1000) * law.support()[1])

    task, simulation = "12 pre-LayerNorm GELU blocks", seconds(lambda: network(12).simulate(1000, seed=0))
    ours = seconds(lambda: densities(network(12)), 5)
    yield Comparison(f"{task}, 1,000 densities", ours, "simulating width 1,000", simulation, 20)
    yield Comparison(
        "The same, one at 30 digits", seconds(lambda: network(12).spectrum().pdf(1, digits=30)), "2 s", 2, 1
    )
    many = seconds(lambda: densities(network(120)))
    yield Comparison("The same with 120 different blocks", many, "10 × 12 blocks", 10 * ours, 1 / 1.2)
    few, many = (seconds(lambda n=blocks: densities(network(n, equal=True)), 5) for blocks in (10, 10_000))
    yield Comparison("10,000 equal blocks", many, "10 blocks", few, 1 / 1.5)


def _deformed_wigner(rng: np.random.Generator) -> Comparison:
    locations, masses, points, peer = [1, 3.5, 6], [0.25, 0.25, 0.5], np.linspace(-1, 8, 10_000), None

    def density(deviation: float) -> object:
        return sj.free_sum(sj.laws.mixture(locations, masses), sj.laws.semicircle(deviation**2)).pdf(points)

    ours = seconds(lambda: density(round(rng.uniform(0.7, 0.8), 4)), 11)
    if importlib.util.find_spec("freealg"):
        from freealg.distributions import DeformedWigner

        assert np.median(np.abs(DeformedWigner(locations, masses, 0.75).density(points) - density(0.75))) < 0.01
        peer = seconds(lambda: DeformedWigner(locations, masses, rng.uniform(0.7, 0.8)).density(points), 3)
    return Comparison("Three atoms ⊞ a semicircle, 10,000 densities", ours, "freealg", peer, 50)


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    yield from _residual_networks(rng)
    yield _deformed_wigner(rng)
