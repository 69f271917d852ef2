"""The operations that an expression is made of: each one's value in any arithmetic, and its error in float64."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from symjac.numerics.arithmetic import Arithmetic, Numeric
from symjac.numerics.stable import Expm1, Log1p, Logistic, LogOnePlusExp, TanhShrink

TINY = 5e-324  # the error of a float that underflows

Several = Sequence[Numeric]


class Operation(NamedTuple):
    value: Callable[..., Numeric]  # from an arithmetic and the arguments
    error: Callable[[Numeric, Several, Several], Numeric]  # to first order, from the value, the arguments and theirs


# |f'(u)|, from u and f(u): how much of the argument's error reaches the value.
_GAINS: dict[Any, Callable[[Any, Any], Any]] = {
    **dict.fromkeys((sp.exp, sp.cosh, sp.sech), lambda u, f: abs(f)),
    **dict.fromkeys((sp.sin, sp.cos), lambda u, f: np.sqrt(abs(1 - f * f))),
    **dict.fromkeys((sp.asin, sp.acos, sp.acosh), lambda u, f: 1 / np.sqrt(abs(1 - u * u) + 1e-17)),
    **dict.fromkeys((sp.erf, sp.erfc), lambda u, f: 1.2 * abs(np.exp(-u * u))),
    Expm1: lambda u, f: abs(f + 1),
    sp.log: lambda u, f: 1 / abs(u),
    Log1p: lambda u, f: 1 / abs(1 + u),
    Logistic: lambda u, f: abs(f * (1 - f)),
    LogOnePlusExp: lambda u, f: abs(np.expm1(-f)),
    TanhShrink: lambda u, f: abs(u - f) ** 2,
    sp.tan: lambda u, f: abs(1 + f * f),
    sp.sinh: lambda u, f: 1 + abs(f),
    sp.tanh: lambda u, f: abs(1 - f * f),
    sp.atan: lambda u, f: 1 / abs(1 + u * u),
    sp.asinh: lambda u, f: 1 / np.sqrt(abs(1 + u * u)),
    sp.atanh: lambda u, f: 1 / abs(1 - u * u),
    sp.erfi: lambda u, f: 1.2 * abs(np.exp(u * u)),
    sp.gamma: lambda u, f: abs(f) * (1 / abs(u) + np.log(2 + abs(u))),
}


def _log_one_plus_exp(ar: Arithmetic, u: Numeric) -> Numeric:
    return np.logaddexp(0.0, u) if ar.is_float and np.isrealobj(u) else ar.function("log1p")(ar.exp(u))


def _tanh_shrink(ar: Arithmetic, u: Numeric) -> Numeric:
    """Below 1 it is (u cosh u - sinh u)/cosh u, whose series Σ 2k u^(2k + 1)/(2k + 1)! has no negative term."""
    plain = u - ar.function("tanh")(u)
    if not ar.is_float:  # a ball shows what it has lost
        return plain
    series = np.polyval([2 * k / math.factorial(2 * k + 1) for k in range(9, 0, -1)], u * u)
    return np.where(abs(u) < 1, u * u * u * series / np.cosh(u), plain)[()]


_COMPOSITES: dict[Any, Callable[..., Numeric]] = {
    Logistic: lambda ar, u: 1 / (1 + ar.exp(-u)),
    LogOnePlusExp: _log_one_plus_exp,
    TanhShrink: _tanh_shrink,
}


def operation(node: sp.Expr) -> Operation | None:
    """The outermost operation of an expression, if it is one that every arithmetic has."""
    if node.is_Add:
        return Operation(lambda ar, *terms: reduce(np.add, terms), _summed_error)
    if node.is_Mul:
        return Operation(lambda ar, *factors: reduce(np.multiply, factors), _product_error)
    if node.is_Pow:
        return Operation(_power(node), partial(_power_error, bool(node.exp.is_Integer)))
    if isinstance(node, sp.Abs):
        return Operation(lambda ar, u: abs(u), _summed_error)
    if node.func in _GAINS:
        name, gain = node.func.__name__.lower(), _GAINS[node.func]
        return Operation(
            _COMPOSITES.get(node.func, lambda ar, u: ar.function(name)(u)),
            lambda f, arguments, errors: errors[0] * gain(arguments[0], f) + 2.0**-52 * abs(f),
        )
    if node.is_Function and hasattr(node, "in_arithmetic") and not hasattr(node, "operands"):
        return Operation(partial(own_value, node), _summed_error if hasattr(node, "passes_error") else _relative_error)
    return None


def require_service(ar: Arithmetic, node: sp.Expr) -> None:
    """Refuse balls unless one of our SymPy objects declares, by ``encloses``, that it bounds all its errors."""
    if not getattr(node, "encloses", False):
        ar.require_estimates(node)


def own_value(node: sp.Expr, ar: Arithmetic, *arguments: Numeric) -> Numeric:
    """The value of one of our SymPy objects, by its ``in_arithmetic``."""
    require_service(ar, node)
    return node.in_arithmetic(ar, *arguments)


def _power(node: sp.Pow) -> Callable[..., Numeric]:
    is_constant = node.is_number
    top, bottom = (node.exp.p, node.exp.q) if node.exp.is_Rational else (0, 0)

    def power(ar: Arithmetic, base: Numeric, exponent: Numeric) -> Numeric:
        if bottom == 1:
            return ar.power(base, top)
        if is_constant and ar.imag(base) == 0 and ar.real(base) < 0:
            base = ar.complex(ar.real(base))  # the principal power
        return ar.power(ar.sqrt(base), top) if bottom == 2 else base**exponent

    return power


def _summed_error(value: Numeric, arguments: Several, errors: Several) -> Numeric:
    return sum(errors)


def _relative_error(value: Numeric, arguments: Several, errors: Several) -> Numeric:
    return abs(value) * (2.0**-50 + sum(e / (abs(a) + TINY) for a, e in zip(arguments, errors, strict=True)))


def _product_error(value: Numeric, factors: Several, errors: Several) -> Numeric:
    size, error = abs(factors[0]), errors[0]
    for factor, own in zip(map(abs, factors[1:]), errors[1:], strict=True):
        size, error = size * factor, error * (factor + own) + size * own + TINY
    return error


def _power_error(is_whole: bool, value: Numeric, arguments: Several, errors: Several) -> Numeric:
    (base, exponent), size = arguments, abs(arguments[0]) + TINY
    gain = abs(exponent) * errors[0] / size + (0.0 if is_whole else errors[1] * abs(np.log(size)))
    at_zero = 0.0 if np.all(base) else np.where(base == 0, errors[0] ** abs(exponent), 0.0)
    return abs(value) * gain + at_zero
