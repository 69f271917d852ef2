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
_PEER_ERROR = 0.1  # that its quadrature may have, and above which the two sides can't be computing the same kernel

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
    print(json.dumps([(time.perf_counter() - start) * len(points) / len(sets[0]), float(found.nngp[0, 1])]))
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


def peer_seconds(tasks: list[KernelTask]) -> list[float | None]:
    """The peer's time for each task, once one of its entries has been compared with symjac's."""
    if not (python := os.environ.get("SYMJAC_PEER_PYTHON")):
        return [None] * len(tasks)
    given = json.dumps([WEIGHT_VAR, BIAS_VAR, tasks], default=np.ndarray.tolist)
    run = subprocess.run(
        [python, "-Wignore", "-c", _SCRIPT], input=given, stdout=subprocess.PIPE, text=True, check=True
    )
    results = [json.loads(line) for line in run.stdout.splitlines()]
    for task, (_, entry) in zip(tasks, results, strict=True):
        nngp = task._replace(points=task.points[:2]).kernels().nngp
        if not abs(entry - nngp[0, 1]) < _PEER_ERROR * np.sqrt(nngp[0, 0] * nngp[1, 1]):
            raise RuntimeError(f"The peer's {task.activation} kernel has {entry} where symjac's has {nngp[0, 1]}.")
    return [taken for taken, _ in results]


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    def cloud(count: int) -> np.ndarray:
        return rng.standard_normal((count, DIMENSION))

    closed = [KernelTask(name, cloud(2000), DEPTH) for name in ("erf", "relu", "gelu")]
    tanh = KernelTask("tanh", cloud(1000) * rng.uniform(0.5, 2, (1000, 1)), DEPTH, degree=100, rows=10)
    *closed_times, tanh_time = peer_seconds([*closed, tanh])
    for task, peer in zip(closed, closed_times, strict=True):
        yield Comparison(f"kernels, {task.activation}, 2,000 points", task.seconds(rng), PEER, peer, 10)
    extrapolated = f"{PEER}, degree 100, from 10 rows"
    yield Comparison("kernels, tanh, 1,000 points of differing norms", tanh.seconds(rng), extrapolated, tanh_time, 50)

    g = sj.gram(cloud(10_000), "softplus", DEPTH, normalize=True)
    tracemalloc.start()
    size, peak = g.terminal.nbytes, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Comparison("gram, softplus, 10,000 points: peak GB", peak / 1e9, "3 times the result", 3 * size / 1e9, 1)

    g = sj.gram(cloud(100), "softplus", 5, normalize=True, digits=50)
    taken = seconds(lambda: (g.terminal, g.least_eigenvalue()))
    yield Comparison("gram, softplus, 100 points, 50 digits, least eigenvalue", taken, "limit", 10, 1)
