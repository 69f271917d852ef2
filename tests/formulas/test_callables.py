"""Functions of NumPy, SciPy and SymPy as activations."""

import math
import random

import numpy as np
import pytest
import scipy.special
import sympy as sp

import symjac as sj


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (np.tanh, "tanh"),
        (np.arcsinh, "asinh"),
        (scipy.special.expit, "sigmoid"),
        (abs, "abs"),
        (lambda v: v * scipy.special.ndtr(v), "x*ndtr(x)"),
        (lambda v: np.maximum(0.1 * v, v), "leaky_relu(0.1)"),
        (lambda v: max(min(v, 1), -1), "hard_tanh"),
        (lambda v: v * (v > 0), "relu"),
        (lambda v: np.where((v > -1) & (v < 1), v, np.sign(v)), "hard_tanh"),
        (lambda v: np.clip(v, 0, None) ** 2, "relu(x)^2"),
        (lambda v: 0 if v < 0 else v if v < 6 else 6, "relu6"),
        (lambda v: np.float64(2) / (1 + 2**-v), "2/(1 + 2^-x)"),
        (lambda v: np.sinc(v) + v, "sinc(pi*x) + x"),
        (lambda v: v + sp.erf(v / sp.sqrt(2)), "x + erf(x/sqrt(2))"),
        (lambda v: v * sj.activation("tanh")(v), "x*tanh(x)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_callable_is_the_formula_that_it_computes(function, text):
    phi = sj.activation(function)
    assert phi == sj.activation(text) == sj.activation(phi.formula.label)


def test_a_network_takes_a_callable():
    assert sj.Network(np.tanh, depth=3).spectrum().mean() == sj.Network("tanh", depth=3).spectrum().mean()


def endless(v):
    while v > 0:
        v = v - 1
    return v


@pytest.mark.parametrize(
    ("function", "pattern"),
    [
        (math.tanh, "math module"),
        (lambda v: v - np.mean(v), "doesn't know mean"),
        (lambda v: v / v.sum(), "doesn't know x.sum"),
        (lambda v: v * np.array([1, 2]), "differs from unit to unit"),
        (lambda v: np.tanh(np.asarray(v)), "into an array"),
        (lambda v: v * random.random(), "was traced to"),
        (lambda v: np.tanh(v) if isinstance(v, float | np.ndarray) else v, "was traced to"),
        (lambda v: np.sqrt(v) ** 2, "gives nan"),
        (lambda v: v / (1 + np.max(np.abs(v))), "reduces over the units"),
        (lambda v: v + np.min(v, 0), "reduces over the units"),
        (lambda v: v + (v > 1), "jumps"),
        (lambda u, v: u, "missing 1 required"),
        (lambda v: None, "returns None"),
        (endless, "branches"),
    ],
)
def test_what_cannot_be_traced_is_refused(function, pattern):
    with pytest.raises(sj.InputError, match=pattern):
        sj.activation(function)
