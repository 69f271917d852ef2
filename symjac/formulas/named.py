"""The named activations. A name is only a formula: to add one, add a line to `NAMED`."""

from functools import partial
from typing import Any

import sympy as sp

from symjac.inputs.guards import exponential, extremum, piecewise

_HALF = sp.Rational(1, 2)
_ONE = sp.S.One
_exp = partial(exponential, sp.exp)


def _exponential_below_zero(u: sp.Expr, height: sp.Expr, width: sp.Expr = _ONE) -> sp.Expr:
    return piecewise((u, u > 0), (height * (_exp(u / width) - 1), True))


def _clip(u: sp.Expr, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    return piecewise((low, u < low), (high, u > high), (u, True))


def _sigmoid(u: sp.Expr) -> sp.Expr:
    return 1 / (1 + _exp(-u))


def _softplus(u: sp.Expr, beta: sp.Expr = _ONE) -> sp.Expr:
    return sp.log(1 + _exp(beta * u)) / beta


def _hard_sigmoid(u: sp.Expr) -> sp.Expr:
    return piecewise((0, u < -3), (1, u > 3), (u / 6 + _HALF, True))


def _silu(u: sp.Expr, beta: sp.Expr = _ONE) -> sp.Expr:
    return u * _sigmoid(beta * u)


# PyTorch defines SELU by these decimals.
_SELU_ALPHA = sp.Rational("1.6732632423543772848170429916717")
_SELU_SCALE = sp.Rational("1.0507009873554804934193349852946")
_LEAK = sp.Rational(1, 100)

NAMED: dict[str, Any] = {
    "linear": lambda u: u,
    "relu": lambda u: extremum(sp.Max, u, sp.S.Zero),
    "leaky_relu": lambda u, negative_slope=_LEAK: piecewise((u, u > 0), (negative_slope * u, True)),
    "relu6": lambda u: _clip(u, sp.S.Zero, sp.Integer(6)),
    "hard_tanh": lambda u, min_val=-_ONE, max_val=_ONE: _clip(u, min_val, max_val),
    "hard_sigmoid": _hard_sigmoid,
    "hard_swish": lambda u: u * _hard_sigmoid(u),
    "tanh": lambda u: sp.tanh(u),
    "erf": lambda u: sp.erf(u),
    "sin": lambda u: sp.sin(u),
    "sigmoid": _sigmoid,
    "softplus": _softplus,
    "softsign": lambda u: u / (1 + sp.Abs(u)),
    "elu": lambda u, alpha=_ONE: _exponential_below_zero(u, alpha),
    "celu": lambda u, alpha=_ONE: _exponential_below_zero(u, alpha, alpha),
    "selu": lambda u, alpha=_SELU_ALPHA, scale=_SELU_SCALE: scale * _exponential_below_zero(u, alpha),
    "gelu": lambda u: u * (1 + sp.erf(u / sp.sqrt(2))) / 2,
    "gelu_tanh": lambda u: u * (1 + sp.tanh(sp.sqrt(2 / sp.pi) * (u + sp.Rational("0.044715") * u**3))) / 2,
    "silu": _silu,
    "mish": lambda u: u * sp.tanh(_softplus(u)),
}
ALIASES = {"swish": "silu", "identity": "linear", "expit": "sigmoid", "gelu_new": "gelu_tanh"}
PARAMETER_ALIASES = {"slope": "negative_slope"}
