"""The named activations. A name is only a formula: to add one, add a line to `NAMED`."""

from functools import partial
from typing import Any

import sympy as sp

from symjac.inputs.guards import call, exponential, extremum, piecewise, relation

_HALF = sp.Rational(1, 2)
_ONE = sp.S.One
_exp = partial(exponential, sp.exp)
_log, _tanh = partial(call, sp.log), partial(call, sp.tanh)
_above, _below = partial(relation, sp.Gt), partial(relation, sp.Lt)


def _exponential_below_zero(u: sp.Expr, height: sp.Expr, width: sp.Expr = _ONE) -> sp.Expr:
    return piecewise((u, _above(u, 0)), (height * (_exp(u / width) - 1), True))


def _clip(u: sp.Expr, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    return piecewise((low, _below(u, low)), (high, _above(u, high)), (u, True))


def _sigmoid(u: sp.Expr) -> sp.Expr:
    return 1 / (1 + _exp(-u))


def _softplus(u: sp.Expr, beta: sp.Expr = _ONE) -> sp.Expr:
    return _log(1 + _exp(beta * u)) / beta


def _hard_sigmoid(u: sp.Expr) -> sp.Expr:
    return piecewise((0, _below(u, -3)), (1, _above(u, 3)), (u / 6 + _HALF, True))


def _silu(u: sp.Expr, beta: sp.Expr = _ONE) -> sp.Expr:
    return u * _sigmoid(beta * u)


def _leaky(u: sp.Expr, slope: sp.Expr) -> sp.Expr:
    return piecewise((u, _above(u, 0)), (slope * u, True))


def _shrink(u: sp.Expr, width: sp.Expr, shift: sp.Expr) -> sp.Expr:
    return piecewise((u - shift, _above(u, width)), (u + shift, _below(u, -width)), (0, True))


# PyTorch defines SELU by these decimals.
_SELU_ALPHA = sp.Rational("1.6732632423543772848170429916717")
_SELU_SCALE = sp.Rational("1.0507009873554804934193349852946")
_LEAK = sp.Rational(1, 100)

NAMED: dict[str, Any] = {
    "linear": lambda u: u,
    "relu": lambda u: extremum(sp.Max, u, sp.S.Zero),
    "leaky_relu": lambda u, negative_slope=_LEAK: _leaky(u, negative_slope),
    "prelu": lambda u, init=_HALF / 2: _leaky(u, init),
    "rrelu": lambda u, lower=_ONE / 8, upper=_ONE / 3: _leaky(u, (lower + upper) / 2),  # as it is in evaluation
    "relu6": lambda u: _clip(u, sp.S.Zero, sp.Integer(6)),
    "hard_tanh": lambda u, min_val=-_ONE, max_val=_ONE: _clip(u, min_val, max_val),
    "hard_sigmoid": _hard_sigmoid,
    "hard_swish": lambda u: u * _hard_sigmoid(u),
    "tanh": lambda u: _tanh(u),
    "erf": lambda u: call(sp.erf, u),
    "sin": lambda u: call(sp.sin, u),
    "sigmoid": _sigmoid,
    "softplus": _softplus,
    "softsign": lambda u: u / (1 + call(sp.Abs, u)),
    "elu": lambda u, alpha=_ONE: _exponential_below_zero(u, alpha),
    "celu": lambda u, alpha=_ONE: _exponential_below_zero(u, alpha, alpha),
    "selu": lambda u, alpha=_SELU_ALPHA, scale=_SELU_SCALE: scale * _exponential_below_zero(u, alpha),
    "gelu": lambda u: u * (1 + call(sp.erf, u / sp.sqrt(2))) / 2,
    "gelu_tanh": lambda u: u * (1 + _tanh(sp.sqrt(2 / sp.pi) * (u + sp.Rational("0.044715") * u**3))) / 2,
    "silu": _silu,
    "mish": lambda u: u * _tanh(_softplus(u)),
    "log_sigmoid": lambda u: -_softplus(-u),
    "soft_shrink": lambda u, lambd=_HALF: _shrink(u, lambd, lambd),
    "tanh_shrink": lambda u: u - _tanh(u),
}
# These jump, unless their parameters close the gap. With names they are refused for that reason, and not as unknown.
JUMPING: dict[str, Any] = {
    "hard_shrink": lambda u, lambd=_HALF: _shrink(u, lambd, sp.S.Zero),
    "threshold": lambda u, threshold=_ONE, value=sp.S.Zero: piecewise((u, _above(u, threshold)), (value, True)),
}
ALIASES = {"swish": "silu", "identity": "linear", "expit": "sigmoid", "gelu_new": "gelu_tanh"}
PARAMETER_ALIASES = {"slope": "negative_slope"}
