"""Taylor coefficients in balls, and the enclosure of a function on a short interval that they give.

    f(c + h) ∈ Σ_{k<n} f^(k)(c)/k! h^k + f^(n)([c - r, c + r])/n! h^n    for |h| ≤ r.

Plain interval arithmetic overestimates by a multiple of r wherever terms cancel, and this by a multiple of r^n.
Call these inside the scope of a `Balls` arithmetic.
"""

from collections.abc import Callable
from functools import lru_cache, partial, reduce
from operator import add, mul
from typing import Any

import sympy as sp
from flint import arb, arb_poly, arb_series

from symjac.numerics.arithmetic import Arithmetic
from symjac.numerics.stable import Expm1, Log1p, stabilise
from symjac.symbolic.intervals import Ranges
from symjac.symbols import x

_DEGREE = 7  # of an enclosure; flint keeps ten terms of a series unless it is told otherwise


def _inverse(u: arb_series) -> arb_series:
    return u.inv() if len(u) else u + arb.nan()  # flint raises on the series 0


def whole_power(exponent: int, u: arb_series) -> arb_series:
    """By squaring, since flint's own power is NaN on a ball that contains 0."""
    if exponent < 0:
        return whole_power(-exponent, _inverse(u))
    if exponent <= 1:
        return u if exponent else 0 * u + 1
    half = whole_power(exponent // 2, u)
    return half * half * u if exponent % 2 else half * half


def _integrated(value: Callable[[arb], arb], slope: Callable[[arb_series], arb_series]) -> Any:
    """f(u) = f(u_0) + ∫ f'(u) du, which keeps small coefficients accurate where f(u_0) is not small."""
    return lambda u: (slope(u) * u.derivative()).integral() + value(u[0]) if u.prec > 1 else u * 0 + value(u[0])


def _sech(u: arb_series) -> arb_series:
    decay = (-u if u[0].mid() > 0 else u).exp()
    return 2 * decay * (1 + decay * decay).inv()


SERIES_OF: dict[type, Callable[[arb_series], arb_series]] = {
    **{
        getattr(sp, name): getattr(arb_series, name)
        for name in ["exp", "log", "sin", "cos", "tan", "atan", "asin", "acos"]
    },
    **{getattr(sp, name): getattr(arb_series, name) for name in ["erf", "erfc", "erfi", "gamma"]},
    sp.sech: _sech,
    sp.cosh: lambda u: (u.exp() + (-u).exp()) / 2,
    sp.sinh: lambda u: (u.exp() - (-u).exp()) / 2,
    Expm1: _integrated(arb.expm1, arb_series.exp),
    Log1p: _integrated(arb.log1p, lambda u: _inverse(1 + u)),
    sp.tanh: _integrated(arb.tanh, lambda u: whole_power(2, _sech(u))),
    sp.asinh: _integrated(arb.asinh, lambda u: (1 + u * u).rsqrt()),
    sp.acosh: _integrated(arb.acosh, lambda u: (u * u - 1).rsqrt()),
    sp.atanh: _integrated(arb.atanh, lambda u: _inverse(1 - u * u)),
}


Step = Callable[..., arb_series]


def _step(node: sp.Expr) -> tuple[Step, tuple[sp.Expr, ...]]:
    """The outermost operation on series, and its arguments."""
    if node.is_Add or node.is_Mul:
        return partial(_fold, add if node.is_Add else mul), node.args
    if node.is_Pow and node.exp.is_Integer:
        return partial(whole_power, node.exp.p), (node.base,)
    if node.is_Pow:
        return lambda base, exponent: (exponent * base.log()).exp(), node.args
    return (SERIES_OF[type(node)], node.args) if type(node) in SERIES_OF else (arb.nan, ())


def _fold(operation: Callable[[Any, Any], Any], *parts: Any) -> Any:
    return reduce(operation, parts)


@lru_cache(maxsize=1024)
def _program(expression: sp.Expr) -> list[tuple[sp.Expr, Step | None, list[int]]]:
    """Each distinct part after its arguments, with its step and their places. A constant, and x, have no step."""
    places: dict[sp.Expr, int] = {}
    program: list[tuple[sp.Expr, Step | None, list[int]]] = []

    def place(node: sp.Expr) -> int:
        if node not in places:
            step, arguments = _step(node) if node.args and node.has(x) else (None, ())
            program.append((node, step, [place(argument) for argument in arguments]))
            places[node] = len(program) - 1
        return places[node]

    place(stabilise(expression))
    return program


@lru_cache(maxsize=4096)
def _constant(ar: Arithmetic, node: sp.Expr) -> arb:
    return Ranges(ar, {}).of(node).ball


def _run(
    ar: Arithmetic,
    expression: sp.Expr,
    centre: arb,
    count: int,
    sharpen: Callable[[int, arb_series], None] | None = None,
) -> list[arb_series]:
    """The series of every part. Each may be sharpened, in place, before it is used."""
    parts: list[arb_series] = []
    for node, step, sources in _program(expression):
        if step is None:
            part = arb_series([centre, 1] if node == x else [_constant(ar, node)], prec=count)
        else:
            part = step(*(parts[source] for source in sources))
            # A product with the series 0 would hide an undefined part, so one such part ends the run.
            if not (isinstance(part, arb_series) and part[0].is_finite() and part[count - 1].is_finite()):
                return [arb_series([arb.nan()] * count, prec=count)] * len(_program(expression))
            if sharpen and node.is_Add:
                sharpen(len(parts), part)
        parts.append(part)
    return parts


def coefficients(ar: Arithmetic, expression: sp.Expr, centre: arb, count: int) -> list[arb]:
    """f^(k)/k! for k < count, at every point of a ball. They are not finite unless f is real and analytic there."""
    series = _run(ar, expression, centre, count)[-1]
    return [series[k] for k in range(count)]


def taylor_form(ar: Arithmetic, expression: sp.Expr, centre: arb, radius: arb) -> arb_poly:
    """A polynomial in h that encloses f(centre + h) for |h| ≤ radius, and whose derivative encloses f'."""
    central, steps = _run(ar, expression, centre, _DEGREE), arb(0, radius)

    def form(place: int, wide: arb_series) -> arb_poly:
        return arb_poly([*(central[place][k] for k in range(_DEGREE)), wide[_DEGREE]])

    def sharpen(place: int, wide: arb_series) -> None:
        """A sum that cancels would spoil every function of it, so its own Taylor form replaces its value."""
        if (value := form(place, wide)(steps)).rad() < wide[0].rad():
            wide[0] = value

    return form(-1, _run(ar, expression, centre + steps, _DEGREE + 1, sharpen)[-1])
