"""Kernels on low-dimensional and wide-ranged data, beside neural-tangents with its rule of degree 25.

symjac is at its full accuracy, which that rule is far from. The peer runs as in `kernels`.
"""

import json
import os
import subprocess
import tracemalloc
from collections.abc import Iterator

import numpy as np

import symjac as sj
from benchmarks.harness import Comparison, seconds

DEPTH, WEIGHT_VAR, BIAS_VAR = 3, 1.5, 0.05
PEER = "neural-tangents, degree 25"
SMOOTH = ("tanh", "sigmoid", "softplus", "silu", "mish", "gelu_tanh")
KINKED = ("elu", "selu", "softsign", "hard_tanh", "relu6", "hard_sigmoid", "hard_swish")
FIXED_MEGABYTES = 100

# The whole matrix would take several GB, so one block of 100 rows is timed, and counts for all.
PEER_SCRIPT = """
import json, sys, time
import jax, numpy as np
jax.config.update("jax_enable_x64", True)
from neural_tangents import stax

points, name, depth, weight_var, bias_var = json.load(sys.stdin)
points, function = np.array(points), getattr(jax.nn, {"gelu_tanh": "gelu", "softsign": "soft_sign"}.get(name, name))
dense = lambda: stax.Dense(1, W_std=weight_var**0.5, b_std=bias_var**0.5)
layers = [layer for _ in range(depth) for layer in (dense(), stax.ElementwiseNumerical(function, deg=25))]
kernel = stax.serial(*layers, dense())[2]
compiled = jax.jit(lambda first, second: kernel(first, second, ("nngp", "ntk")))
jax.block_until_ready(compiled(points[:100], points))
start = time.perf_counter()
jax.block_until_ready(compiled(points[:100], points))
print((time.perf_counter() - start) * len(points) / 100)
"""


def peer_seconds(points: np.ndarray, name: str) -> float | None:
    if not (python := os.environ.get("SYMJAC_PEER_PYTHON")):
        return None
    task = json.dumps([points.tolist(), name, DEPTH, WEIGHT_VAR, BIAS_VAR])
    run = subprocess.run([python, "-c", PEER_SCRIPT], input=task, stdout=subprocess.PIPE, text=True, check=True)
    return float(run.stdout.split()[-1])


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    def kernels(points: np.ndarray, name: str) -> np.ndarray:
        """Each run has a network of its own."""
        return sj.Network(name, DEPTH, WEIGHT_VAR * rng.uniform(0.97, 1.03), BIAS_VAR).kernels(points).ntk

    line, cloud = np.linspace(-3, 3, 500)[:, None], rng.standard_normal((600, 4))
    tasks = [(name, line, "500 points on [-3, 3]") for name in (*SMOOTH, *KINKED)]
    tasks += [("tanh", 10 * line, "500 points on [-30, 30]"), ("elu", cloud, "600 points in 4-D")]
    for name, points, where in tasks:
        taken = seconds(lambda points=points, name=name: kernels(points, name), 3)
        yield Comparison(f"kernels, {name}, {where}", taken, PEER, peer_seconds(points, name), 10)

    tracemalloc.start()
    size, peak = 2 * kernels(cloud, "elu").nbytes / 1e6, tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    allowed = f"3 times the result, and {FIXED_MEGABYTES} MB"
    yield Comparison("kernels, elu, 600 points in 4-D: peak MB", peak, allowed, 3 * size + FIXED_MEGABYTES, 1)
