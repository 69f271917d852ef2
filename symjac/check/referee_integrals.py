"""The referee's integrals: FLINT's quadrature on a written tree, and a bound on a Gaussian tail.

FLINT bounds its error by the integrand's size on complex balls, and asks that it be analytic there. A switch is
analytic on a ball on which the real part of its test keeps one sign.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from flint import acb, arb

from symjac.inputs.translation import BINDERS
from symjac.inputs.written import RELATIONS, Written

_MOST_NODES = 20_000
_NAN, _INFINITY, _ZERO, _ONE = acb(arb.nan()), arb.pos_inf(), arb(0), arb(1)
_NO_CUT = ("exp", "sin", "cos", "sinh", "cosh", "tanh", "erf", "erfc", "erfi", "gamma")
_BOUNDED = ("sin", "cos", "tanh", "erf", "erfc", "atan")  # by 2


class Size(NamedTuple):
    """A function of a real t with |t| ≥ 1 lies in [low, high], and is at most c |t|^k exp(b |t|) in size."""

    c: arb
    k: arb = _ZERO
    b: arb = _ZERO
    low: arb = -_INFINITY
    high: arb = _INFINITY


class RealIntegrand:
    """A tree as a function of one of its symbols. ``fixed`` gives the value of a part that is free of that symbol."""

    def __init__(self, body: Written, name: str, fixed: Callable[[Written], acb]) -> None:
        self.body, self.fixed = body, fixed
        self.moving = {part for part in body.walk() if any(leaf.label == name for leaf in part.walk())}

    def integral(self, low: acb, high: acb, bits: int, *, is_gaussian: bool = False) -> acb:
        """FLINT's enclosure of the body's integral, against the normal density if ``is_gaussian``."""
        errors: list[BaseException] = []

        def integrand(t: acb, analytic: bool) -> acb:
            try:
                value = acb(0) if errors else self._value(self.body, t, analytic, {})
            except BaseException as error:  # it can't pass through FLINT, so it is raised afterwards
                errors.append(error)
                return acb(0)
            return value * (-t * t / 2).exp() / (2 * arb.pi()).sqrt() if is_gaussian else value

        tolerance = arb(2) ** -bits
        result = acb.integral(
            integrand, low, high, rel_tol=tolerance, abs_tol=tolerance, eval_limit=_MOST_NODES, depth_limit=4 * bits
        )
        if errors:
            raise errors[0]
        return result

    def gaussian_mean(self, bits: int) -> acb:
        """Past R, t^k ≤ R^k exp(k (t - R)/R), so each tail is at most c R^k exp(bR - R²/2)/(R - b - k/R)."""
        c, k, b, *_ = self._size(self.body)
        reach = (2 * b + 2 * k.sqrt() + arb(1.5 * bits).sqrt() + 1).mid().ceil()
        tail = 2 * c * reach**k * (b * reach - reach * reach / 2).exp() / (reach - b - k / reach)
        if not (tail.is_finite() and reach < 2**12):
            return _NAN
        halves = (self.integral(acb(low), acb(low + reach), bits, is_gaussian=True) for low in (-reach, _ZERO))
        total = sum(halves, acb(arb(0, 1) * tail))
        return acb(total.real) if total.is_finite() else _NAN

    def _truth(self, node: Written, value: Callable[[Written], acb]) -> bool | None:
        if node.head in RELATIONS:
            gap = value(node.args[1]) - value(node.args[0])
            if gap.is_zero():
                return node.head in ("<=", "==")
            return None if gap.real.contains(0) else node.head == "!=" or (node.head != "==" and gap.real > 0)
        truths = [self._truth(part, value) for part in node.args]
        known = {"truth": node.label, "and": all(truths), "or": any(truths), "not": not any(truths)}
        return None if None in truths else known[node.head]

    def _value(self, node: Written, t: acb, analytic: bool, known: dict[Written, acb]) -> acb:
        """The node on a ball of t. With ``analytic`` it is NaN unless analytic there, as FLINT's rule requires."""

        def value(part: Written) -> acb:
            if part not in known:
                known[part] = self._value(part, t, analytic, known)
            return known[part]

        if node not in self.moving:
            return found if (found := self.fixed(node)).imag.is_zero() else _NAN
        if node.head == "symbol":
            return t
        if node.head == "if":
            if (truth := self._truth(node.args[0], value)) is not None:
                return value(node.args[1 if truth else 2])
            return _NAN if analytic else value(node.args[1]).union(value(node.args[2]))
        if node.head in BINDERS or not all(value(part).is_finite() for part in node.args):
            return _NAN
        u, *others = map(value, node.args)
        match node.head:
            case "+" | "*":
                return reduce(operator.add if node.head == "+" else operator.mul, others, u)
            case "abs" | "max":
                return reduce(lambda a, b: a.real_max(b, analytic=analytic), others or [-u], u)
            case "^" if others[0].is_exact() and others[0].real.is_integer() and node.args[1] not in self.moving:
                return u ** others[0]
            case "^" | "log" if u.real > 0:
                return u ** others[0] if others else u.log()
            case "^" if not analytic and u.real.mid() >= 0 and others[0].real > 0:  # at the end of a root's domain
                return acb(arb(0, 1) * u.abs_upper() ** others[0].real)
            case "atan" | "asinh" if abs(u.imag) < 1:
                return getattr(u, node.head)()
        return getattr(u, node.head)() if node.head in _NO_CUT else _NAN

    def _size(self, node: Written) -> Size:
        """A bound on a node's growth along the real line, from those of its operands."""
        if node.head == "undefined":
            return Size(_INFINITY)
        if node not in self.moving:
            value = self.fixed(node).real
            return Size(value.abs_upper(), low=value.lower(), high=value.upper())
        if node.head == "symbol":
            return Size(_ONE, _ONE)
        if node.head not in (*_NO_CUT, *_BOUNDED, "+", "*", "^", "if", "abs", "max", "log", "asinh"):
            return Size(_INFINITY)
        u, *_ = parts = [self._size(part) for part in node.args[node.head == "if" :]]
        c, k, b, lows, highs = zip(*parts, strict=True)
        match node.head:
            case "+":
                return Size(sum(c, _ZERO).upper(), max(k), max(b), sum(lows, _ZERO).lower(), sum(highs, _ZERO).upper())
            case "if" | "max":
                return Size(max(c), max(k), max(b), (max if node.head == "max" else min)(lows), max(highs))
            case "*":
                signs = [1 if part.low >= 0 else -1 if part.high <= 0 else 0 for part in parts]
                sign = reduce(operator.mul, signs)
                ends = _ZERO if sign > 0 else -_INFINITY, _ZERO if sign < 0 else _INFINITY
                return Size(reduce(operator.mul, c).upper(), sum(k, _ZERO).upper(), sum(b, _ZERO).upper(), *ends)
            case "^" if node.args[1] not in self.moving:
                e = self.fixed(node.args[1]).real
                low = _ZERO if u.low >= 0 or (e / 2).is_integer() else -_INFINITY
                if e > 0:
                    return Size(
                        (u.c**e).upper(), (u.k * e).upper(), (u.b * e).upper(), (u.low**e).lower() if u.low > 0 else low
                    )
                return Size((u.low**e).upper() if u.low > 0 and e < 0 else _INFINITY, low=low)
            case "exp" if u.high.is_finite():
                return Size(u.high.exp().upper(), low=_ZERO)
            case "exp" | "cosh" | "sinh" if u.k <= 1 and u.b == 0:
                return Size(_ONE, _ZERO, u.c, {"exp": _ZERO, "cosh": _ONE, "sinh": -_INFINITY}[node.head])
            case "log" if u.low > 0:
                return Size((abs(u.low.log()) + abs(u.c.log()) + u.k + u.b).upper(), _ONE)
            case "abs" | "asinh":
                return Size(*u[:3], _ZERO if node.head == "abs" else -_INFINITY)
        if node.head in _BOUNDED:
            return Size(arb(2))
        return Size(_INFINITY, low={"exp": _ZERO, "cosh": _ONE}.get(node.head, -_INFINITY))
