"""The named activations against the definitions in PyTorch's manual, written here in mpmath."""

import mpmath as mp
import pytest
import sympy as sp

import symjac as sj
from symjac.formulas.named import NAMED
from symjac.symbols import x


def softplus(v, beta=1):
    return mp.log(1 + mp.exp(beta * v)) / beta


def relu6(v):
    return min(max(0, v), 6)


def selu(v):
    alpha, scale = mp.mpf("1.6732632423543772848170429916717"), mp.mpf("1.0507009873554804934193349852946")
    return scale * (max(0, v) + min(0, alpha * mp.expm1(v)))


DEFINITIONS = {
    "linear": lambda v: v,
    "relu": lambda v: max(0, v),
    "leaky_relu": lambda v, negative_slope="0.01": max(0, v) + mp.mpf(negative_slope) * min(0, v),
    "relu6": relu6,
    "hard_tanh": lambda v, min_val=-1, max_val=1: min(max(v, min_val), max_val),
    "hard_sigmoid": lambda v: mp.mpf(relu6(v + 3)) / 6,
    "hard_swish": lambda v: v * relu6(v + 3) / 6,
    "tanh": lambda v: (mp.exp(v) - mp.exp(-v)) / (mp.exp(v) + mp.exp(-v)),
    "erf": lambda v: 2 * mp.ncdf(v * mp.sqrt(2)) - 1,
    "sin": mp.sin,
    "sigmoid": mp.sigmoid,
    "softplus": softplus,
    "softsign": lambda v: v / (1 + abs(v)),
    "elu": lambda v, alpha=1: v if v > 0 else alpha * mp.expm1(v),
    "celu": lambda v, alpha=1: max(0, v) + min(0, alpha * mp.expm1(v / alpha)),
    "selu": selu,
    "gelu": lambda v: v * mp.ncdf(v),
    "gelu_tanh": lambda v: v / 2 * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (v + mp.mpf("0.044715") * v**3))),
    "silu": lambda v: v * mp.sigmoid(v),
    "mish": lambda v: v * mp.tanh(softplus(v)),
}
WITH_PARAMETERS = [
    ("leaky_relu", {"negative_slope": "0.3"}),
    ("leaky_relu", {"negative_slope": 2}),
    ("hard_tanh", {"min_val": -2, "max_val": 3}),
    ("softplus", {"beta": 4}),
    ("elu", {"alpha": 2}),
    ("celu", {"alpha": 2}),
    ("celu", {"alpha": -1}),
]


def test_every_name_has_a_definition_here():
    assert set(DEFINITIONS) == set(NAMED)


@pytest.mark.parametrize(("name", "parameters"), [(name, {}) for name in DEFINITIONS] + WITH_PARAMETERS)
def test_values_and_slopes_are_pytorchs(name, parameters):
    pieces = sj.activation(name, **parameters).formula.pieces

    def definition(v):
        return DEFINITIONS[name](v, **parameters)

    with mp.workdps(50):
        for point in (sp.Rational(k, 7) + sp.Rational(1, 100) for k in range(-52, 53, 5)):
            (piece,) = (p for p in pieces if p.lower < point < p.upper)
            value, slope = (mp.mpf(e.subs(x, point).evalf(50)) for e in (piece.value, piece.slope))
            at = mp.mpf(point.p) / point.q
            assert abs(value - definition(at)) < 1e-40
            assert abs(slope - mp.diff(definition, at)) < 1e-35


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("LeakyReLU", "leaky_relu"),
        ("hard-tanh", "hard_tanh"),
        (" Hard Swish ", "hard_swish"),
        ("swish", "silu"),
        ("GELU(X)", "gelu"),
        ("leaky_relu(negative_slope=0.01)", "leaky_relu"),
    ],
)
def test_letter_case_and_punctuation_dont_matter(spelling, name):
    assert sj.activation(spelling) == sj.activation(name)
