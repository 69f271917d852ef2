"""Kernels and Gram matrices at data-set size, beside neural-tangents.

The peer needs an old JAX, so it runs in an environment of its own: set SYMJAC_PEER_PYTHON to that interpreter.
Without it, only symjac is timed. One process serves all the tasks of a topic, and compiling is not counted.
"""

import json
import os
import subprocess
import tracemalloc
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import symjac as sj
from benchmarks.harness import Comparison, seconds

DEPTH, DIMENSION, WEIGHT_VAR, BIAS_VAR = 10, 50, 1.5, 0.05
PEER = "neural-tangents"
_PEER_ERROR = 0.5  # that its quadrature may have, and above which the two sides can't be computing the same kernel

_SCRIPT = """
import json, sys, time
import jax, numpy as np
jax.config.update("jax_enable_x64", True)
from jax import nn, numpy as jnp
from neural_tangents import stax

CLOSED = {"erf": stax.Erf, "relu": stax.Relu, "gelu": stax.Gelu}
SPELLED_OUT = {
    "linear": lambda x: x,
    "prelu": lambda x: nn.leaky_relu(x, 1 / 4),
    "rrelu": lambda x: nn.leaky_relu(x, 11 / 48),
    "erf": jax.scipy.special.erf,
    "sin": jnp.sin,
    "softsign": nn.soft_sign,
    "gelu": lambda x: nn.gelu(x, approximate=False),
    "gelu_tanh": nn.gelu,
    "soft_shrink": lambda x: x - jnp.clip(x, -0.5, 0.5),
    "tanh_shrink": lambda x: x - jnp.tanh(x),
}
weight_var, bias_var, tasks = json.load(sys.stdin)
for name, points, depth, degree, rows in tasks:
    function = SPELLED_OUT.get(name) or getattr(nn, name)
    activation = lambda: stax.ElementwiseNumerical(function, deg=degree) if degree else CLOSED[name]()
    dense = lambda: stax.Dense(1, W_std=weight_var**0.5, b_std=bias_var**0.5)
    kernel = stax.serial(*[layer for _ in range(depth) for layer in (dense(), activation())], dense())[2]
    points = jnp.array(points)
    sets = (points[:rows], points) if rows else (points, None)
    compiled = jax.jit(lambda first, second: kernel(first, second, ("nngp", "ntk")))
    jax.block_until_ready(compiled(*sets))
    start = time.perf_counter()
    found = jax.block_until_ready(compiled(*sets))
    taken = (time.perf_counter() - start) * len(points) / len(sets[0])
    print(json.dumps([taken, found.nngp[0].tolist(), found.ntk[0].tolist()]))
"""


class KernelTask(NamedTuple):
    """Both kernels of one data set with itself."""

    activation: str
    points: np.ndarray
    depth: int
    degree: int | None = None  # of the peer's Gauss-Hermite rule, or None for its closed form
    rows: int | None = None  # that the peer is timed on, where its rule would take too much memory for all

    def kernels(self, weight_var: float = WEIGHT_VAR) -> sj.Kernels:
        return sj.Network(self.activation, self.depth, weight_var, BIAS_VAR).kernels(self.points)

    def seconds(self, rng: np.random.Generator) -> float:
        """symjac's time. Each run has a network of its own."""
        return seconds(lambda: self.kernels(WEIGHT_VAR * rng.uniform(0.97, 1.03)), 3)


def _name_with_error(task: KernelTask, first_rows: list[list[float]]) -> str:
    """The peer's name and, for a quadrature, its worst error in the first row of either kernel, beside the diagonal."""
    ours = task.kernels()
    nngp, ntk = (
        np.max(np.abs(row - matrix[0]) / np.sqrt(matrix[0, 0] * np.diag(matrix)))
        for row, matrix in zip(first_rows, (ours.nngp, ours.ntk), strict=True)
    )
    if not nngp < _PEER_ERROR:
        raise RuntimeError(f"The peer's {task.activation} kernel differs from symjac's by {nngp:.2g}.")
    return f"{PEER}, degree {task.degree}, error {max(nngp, ntk):.0e}" if task.degree else PEER


def peer_results(tasks: list[KernelTask]) -> list[tuple[str, float | None]]:
    """The peer's name and time for each task, once its kernels have been compared with symjac's."""
    if not (python := os.environ.get("SYMJAC_PEER_PYTHON")):
        return [(PEER, None)] * len(tasks)
    given = json.dumps([WEIGHT_VAR, BIAS_VAR, tasks], default=np.ndarray.tolist)
    run = subprocess.run(
        [python, "-Wignore", "-c", _SCRIPT], input=given, stdout=subprocess.PIPE, text=True, check=True
    )
    results = [json.loads(line) for line in run.stdout.splitlines()]
    return [(_name_with_error(task, rows), taken) for task, (taken, *rows) in zip(tasks, results, strict=True)]


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    def cloud(count: int) -> np.ndarray:
        return rng.standard_normal((count, DIMENSION))

    closed = [KernelTask(name, cloud(2000), DEPTH) for name in ("erf", "relu", "gelu")]
    tanh = KernelTask("tanh", cloud(1000) * rng.uniform(0.5, 2, (1000, 1)), DEPTH, degree=100, rows=10)
    *closed_peers, tanh_peer = peer_results([*closed, tanh])
    for task, peer in zip(closed, closed_peers, strict=True):
        yield Comparison(f"kernels, {task.activation}, 2,000 points", task.seconds(rng), *peer, 10)
    yield Comparison("kernels, tanh, 1,000 points of differing norms", tanh.seconds(rng), *tanh_peer, 50)

    g = sj.gram(cloud(10_000), "softplus", DEPTH, normalize=True)
    tracemalloc.start()
    size, peak = g.terminal.nbytes, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Comparison("gram, softplus, 10,000 points: peak GB", peak / 1e9, "3 times the result", 3 * size / 1e9, 1)

    g = sj.gram(cloud(100), "softplus", 5, normalize=True, digits=50)
    taken = seconds(lambda: (g.terminal, g.least_eigenvalue()))
    yield Comparison("gram, softplus, 100 points, 50 digits, least eigenvalue", taken, "limit", 10, 1)
