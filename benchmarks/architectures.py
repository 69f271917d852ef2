"""Residual networks: their kernels beside neural-tangents, as in `benchmarks.kernels`, and a least eigenvalue."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import symjac as sj
from benchmarks.harness import Comparison, seconds
from benchmarks.kernels import DIMENSION, PEER
from symjac.layers import LayerNorm, Linear, Repeat, Residual

BLOCKS = 12

PEER_SCRIPT = """
import json, sys, time
import jax, numpy as np
jax.config.update("jax_enable_x64", True)
from neural_tangents import stax

path, blocks, weight_var = json.loads(sys.argv[1])
points = np.load(path)
branch = stax.serial(stax.LayerNorm(eps=0), stax.Dense(1, W_std=weight_var**0.5), stax.Gelu(), stax.Dense(1))
block = stax.serial(stax.FanOut(2), stax.parallel(branch, stax.Identity()), stax.FanInSum())
kernel = stax.serial(stax.Dense(1), *[block] * blocks, stax.LayerNorm(eps=0), stax.Dense(1))[2]
compiled = jax.jit(lambda first: kernel(first, None, ("nngp", "ntk")))
jax.block_until_ready(compiled(points))
start = time.perf_counter()
jax.block_until_ready(compiled(points))
print(time.perf_counter() - start)
"""


def _peer_seconds(points: np.ndarray) -> float | None:
    if not (python := os.environ.get("SYMJAC_PEER_PYTHON")):
        return None
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "points.npy", points)
        command = [python, "-c", PEER_SCRIPT, json.dumps([str(path), BLOCKS, 2])]
        return float(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()[-1])


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    def network() -> sj.Network:
        block = Residual(LayerNorm(), Linear(4, rng.uniform(1.95, 2.05)), "gelu", Linear(1))
        return sj.sequential(Linear(1), Repeat(BLOCKS, block), LayerNorm(), Linear(1))

    points = rng.standard_normal((2000, DIMENSION))
    taken = seconds(lambda: network().kernels(points), 3)
    yield Comparison("kernels, 12 pre-LayerNorm GELU blocks, 2,000 points", taken, PEER, _peer_seconds(points), 4)

    angles = np.linspace(0, rng.uniform(1, 2), 200)
    arc = sj.gram(np.column_stack([np.cos(angles), np.sin(angles)]), "tanh", 3)
    yield Comparison("least eigenvalue, tanh, 200 points on an arc", seconds(arc.least_eigenvalue), "limit", 10, 1)
