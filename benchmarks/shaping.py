"""Shaping at depth 50, once the activation is read, against DeepMind's dks."""

import importlib.util
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import symjac as sj
from benchmarks.harness import Comparison, seconds

NAMES = {
    "tanh": "tanh",
    "softplus": "softplus",
    "sigmoid": "sigmoid",
    "silu": "swish",
    "gelu": "gelu_exact",
    "elu": "elu",
}
DEPTH = 50


def _chain(start: float, layer: Callable[[float], float]) -> float:
    for _ in range(DEPTH):
        start = layer(start)
    return start


def _peer(name: str, method: str) -> float | None:
    if not all(map(importlib.util.find_spec, ("dks", "autograd"))):
        return None
    dks = importlib.import_module("dks.base.activation_transform")
    return seconds(lambda: dks.get_transformed_activations([name], method.upper(), subnet_max_func=_chain))


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    sj.shape("erf", DEPTH), _peer("erf", "dks")  # both load their modules and their quadrature nodes
    for name, method in [*((name, "dks") for name in NAMES), ("tanh", "tat")]:
        phi = sj.activation(name)
        ours = seconds(partial(sj.shape, phi, DEPTH, method))
        yield Comparison(f"{method.upper()} of {name} at depth {DEPTH}", ours, "dks", _peer(NAMES[name], method), 10)
