"""Kernels and Gram matrices at data-set size, beside neural-tangents.

The peer needs an old JAX, so it runs in an environment of its own: set SYMJAC_PEER_PYTHON to that
interpreter. Without it, only symjac is timed.
"""

import json
import os
import subprocess
import tempfile
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import symjac as sj
from benchmarks.harness import Comparison, seconds

DEPTH, DIMENSION, BIAS_VAR = 10, 50, 0.05
PEER = "neural-tangents"

# Its 100-point rule for tanh needs 50 GB for 1,000 points at once, so that kernel goes in 100 equal blocks.
# Five of them are timed.
PEER_SCRIPT = """
import json, sys, time
import jax, numpy as np
jax.config.update("jax_enable_x64", True)
from neural_tangents import stax

path, name, depth, weight_var, bias_var = json.loads(sys.argv[1])
points = np.load(path)
activation = {"erf": stax.Erf, "relu": stax.Relu, "gelu": stax.Gelu}.get(
    name, lambda: stax.ElementwiseNumerical(jax.numpy.tanh, deg=100)
)
dense = lambda: stax.Dense(1, W_std=weight_var**0.5, b_std=bias_var**0.5)
kernel = stax.serial(*[layer for _ in range(depth) for layer in (dense(), activation())], dense())[2]
compiled = jax.jit(lambda first, second: kernel(first, second, ("nngp", "ntk")))
blocks = np.split(points, max(1, len(points) // 100))
calls = [(a, b) for a in blocks for b in blocks] if name == "tanh" else [(points, None)]
jax.block_until_ready(compiled(*calls[0]))
start = time.perf_counter()
for call in calls[:5]:
    jax.block_until_ready(compiled(*call))
print((time.perf_counter() - start) * len(calls) / len(calls[:5]))
"""


def peer_seconds(points: np.ndarray, name: str, weight_var: float) -> float | None:
    """The peer's time for both kernels, once it has compiled them."""
    if not (python := os.environ.get("SYMJAC_PEER_PYTHON")):
        return None
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "points.npy", points)
        task = json.dumps([str(path), name, DEPTH, weight_var, BIAS_VAR])
        run = subprocess.run([python, "-c", PEER_SCRIPT, task], stdout=subprocess.PIPE, text=True, check=True)
    return float(run.stdout.split()[-1])


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    def cloud(count: int) -> np.ndarray:
        return rng.standard_normal((count, DIMENSION))

    def kernel_seconds(points: np.ndarray, name: str) -> float:
        """Each run has a network of its own."""
        return seconds(lambda: sj.Network(name, DEPTH, rng.uniform(1.45, 1.55), BIAS_VAR).kernels(points), 3)

    for name in ("erf", "relu", "gelu"):
        points = cloud(2000)
        task = f"kernels, {name}, 2,000 points"
        yield Comparison(task, kernel_seconds(points, name), PEER, peer_seconds(points, name, 1.5), 10)

    points = cloud(1000) * rng.uniform(0.5, 2, (1000, 1))
    tanh = peer_seconds(points, "tanh", 1.5)
    yield Comparison("kernels, tanh, 1,000 points of differing norms", kernel_seconds(points, "tanh"), PEER, tanh, 50)

    g = sj.gram(cloud(10_000), "softplus", DEPTH, normalize=True)
    tracemalloc.start()
    size, peak = g.terminal.nbytes, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Comparison("gram, softplus, 10,000 points: peak GB", peak / 1e9, "3 times the result", 3 * size / 1e9, 1)

    g = sj.gram(cloud(100), "softplus", 5, normalize=True, digits=50)
    taken = seconds(lambda: (g.terminal, g.least_eigenvalue()))
    yield Comparison("gram, softplus, 100 points, 50 digits, least eigenvalue", taken, "limit", 10, 1)
