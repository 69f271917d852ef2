"""Gauss-Legendre rules for E f(√q γ) h_k(γ) whose error is proved, for all k < N at once.

h_k are the orthonormal Hermite polynomials. On a panel of half-width w, if the integrand is analytic and at
most M on the Bernstein ellipse of parameter ρ, n nodes err by at most 64 w M ρ^(2 - 2n) / (15 (ρ² - 1)).
Analyticity is itself proved: no pole or branch cut may meet any of the complex boxes that cover the ellipse.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
import sympy as sp
from flint import acb, arb

from symjac.expectations.panels import legendre_rule
from symjac.expectations.quadrature import Integrand
from symjac.formulas.pieces import Piece
from symjac.formulas.singularities import singularities
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.errors import PrecisionError
from symjac.numbers.evaluation import evaluator
from symjac.prover.growth import Tail
from symjac.prover.intervals import INFINITY, Interval, Ranges, rational
from symjac.symbols import x

_RHO = 4
_LONG_AXIS, _SHORT_AXIS = (_RHO + 1 / _RHO) / 2, (_RHO - 1 / _RHO) / 2
_ACROSS = (-0.75, -0.25, 0.25, 0.75)
_MOST_PANELS = 6000
_FARTHEST = 2.0**14  # standard deviations


@dataclass(frozen=True)
class Panel:
    """Exact ends in units of √q, with the formula that holds between them and its number of nodes."""

    value: sp.Expr
    left: arb
    right: arb
    order: int

    def nodes(self, ar: Arithmetic) -> tuple[Values, Values]:
        """Nodes, and weights that include the Gaussian density."""
        nodes, weights = legendre_rule(ar, self.order)
        half = (self.right - self.left) / 2
        nodes = nodes * half + (self.left + half)
        return nodes, weights * ar.exp(nodes * nodes / -2) * (half / (2 * ar.pi).sqrt())


def kernel_bound(terms: int, left: arb, right: arb, height: arb) -> arb:
    """At least |h_k(z)| times the Gaussian density, for k < terms, left ≤ Re z ≤ right and |Im z| ≤ height.

    Each term of Mehler's Σ |h_k(z)|² r^k = exp(r x²/(1 + r) + r y²/(1 - r)) / √(1 - r²) is at most the sum.
    """
    r = arb(1 - max(float(height) / (float(height) + math.sqrt(terms)), 1 / terms))
    near = abs(Interval(left.lower(), right.upper())).low
    exponent = (height * height / (1 - r) - near * near / (1 + r)) / 2
    return (exponent.exp() / (r ** (terms - 1) * (1 - r * r).sqrt() * 2 * arb.pi()).sqrt()).upper()


@lru_cache(maxsize=512)
def _tame(value: sp.Expr, side: int) -> sp.Expr:
    """The same real function, with 1 + exp(u) as exp(u) (1 + exp(-u)) where u grows, for wide balls."""

    def large(node: sp.Expr) -> sp.Expr | None:
        rising = [t for t in sp.Add.make_args(node) if isinstance(t, sp.exp) and (side * t.args[0].diff(x)).is_positive]
        return rising[0] if node.is_Add and rising and not (node - rising[0]).has(x) else None

    def rewritten(node: sp.Expr) -> sp.Expr:
        if isinstance(node, sp.log) and (term := large(node.args[0])) is not None:
            return term.args[0] + sp.log(1 + (node.args[0] - term) / term)
        if node.is_Pow and node.exp.is_Integer and (term := large(node.base)) is not None:
            return term**node.exp * (1 + (node.base - term) / term) ** node.exp
        return node

    return value.replace(lambda node: node.is_Pow or isinstance(node, sp.log), rewritten)


class BoundedRule:
    """Panels for a piecewise formula in x and ``parameters``, and a bound on all that they miss.

    A formula with parameters comes with a ``ceiling`` on its size for real x.
    """

    def __init__(
        self,
        ar: Arithmetic,
        integrand: Integrand,
        q: arb,
        terms: int = 1,
        parameters: Mapping[sp.Symbol, Values] | None = None,
        ceiling: arb | None = None,
    ) -> None:
        self.ar, self.q, self.scale, self.terms = ar, q, q.sqrt(), terms
        self.parameters, self.ceiling = dict(parameters or {}), ceiling
        self.panels: list[Panel] = []
        self.error = arb(0)
        halves = [half for piece in integrand if piece.value != 0 for half in self._halves(piece)]
        self.tolerance = max((self._typical(*half[:3]) for half in halves), default=arb(0)) * ar.eps
        for value, start, end, side in halves:
            self._cover(value, start, end, side)

    def values(self, value: sp.Expr, nodes: Values) -> Values:
        """A formula at √q times the nodes."""
        return evaluator(value, x, *self.parameters).plain(self.ar, nodes * self.scale, *self.parameters.values())

    def _halves(self, piece: Piece) -> Iterator[tuple[sp.Expr, arb, arb, int]]:
        """The parts of a piece on each side of 0: the formula, the inner and outer ends, and the side."""
        for side, inner, outer in ((1, piece.lower, piece.upper), (-1, piece.upper, piece.lower)):
            start, end = (
                self.ar.number(side * at) / self.scale if at.is_finite else float(side * at) * INFINITY
                for at in (inner, outer)
            )
            if not end <= 0:
                if not (end > 0 and (start <= 0 or start > 0)):
                    raise PrecisionError("A kink can't be told from 0.")
                yield _tame(piece.value, side), side * (start if start > 0 else arb(0)), side * end, side

    def _typical(self, value: sp.Expr, start: arb, end: arb) -> arb:
        """A rough size of the integral. It sets the tolerance, and no bound rests on it."""
        reach = (end - start) / (1 + abs(end - start) / 3) if end.is_finite() else arb(3 if end > 0 else -3)
        shares = self.ar.array([0.003, 0.11, 0.37, 0.83, *(1.2 ** np.arange(1, 30))])
        nodes = start + shares[shares < (end - start) / reach] * reach
        sizes = abs(self.values(value, nodes)) * self.ar.exp(nodes * nodes / -2) * abs(reach) / 8
        return max((size.upper() for size in sizes if size.is_finite()), default=arb(0))

    def _size(self, value: sp.Expr, left: arb, right: arb) -> arb:
        """A bound on the integral over a real interval that needs no analyticity."""
        size = self.ceiling
        if size is None:
            size = abs(Ranges(self.ar, {x: Interval.around(left * self.scale, right * self.scale)})(value)).high
        return size * (right - left) * kernel_bound(self.terms, left, right, arb(0))

    def _beyond(self, value: sp.Expr, side: int, distance: arb) -> arb:
        """A bound on the integral past a distance. With Hermite polynomials, by Cauchy and Schwarz."""
        power, start = 1 if self.terms == 1 else 2, (distance * self.scale).lower()
        if self.ceiling is not None:
            return self.ceiling * (distance / arb(2).sqrt()).erfc().root(power)
        if not start >= 2:
            return INFINITY
        tail = Tail(self.ar, x, start)
        growth = tail.growth(value.subs(x, side * x))
        order = tuple(power * part for part in growth.order)
        order = (order[0] - rational((1 / (2 * self.q)).lower()), *order[1:])
        decay = tail.decay(order)
        if not (decay > 0 and growth.factor.is_bounded):
            return INFINITY
        mass = abs(growth.factor).high ** power * tail.scale(order) / (decay * (2 * arb.pi() * self.q).sqrt())
        return mass.upper() if power == 1 else mass.upper().sqrt()

    def _cover(self, value: sp.Expr, start: arb, end: arb, side: int) -> None:
        near, far = (side * start).upper(), (side * end).lower()
        for kink in (start, end):  # a kink is known only to within a ball
            if not kink.is_exact():
                self.error += self._size(value, kink.lower(), kink.upper())
        if not far.is_finite():
            far = (near + 4).floor()
            while not (rest := self._beyond(value, side, far)) <= self.tolerance:
                far = (far * 1.125 + 1).floor()
                if far > _FARTHEST + 4 * near and far * self.scale > 64:
                    raise PrecisionError(
                        "No bound on the activation's growth could be proved that makes its Gaussian tail small."
                    )
            self.error += rest
        cuts = [
            near,
            *(arb(c) for c in (*range(2, 32, 2), *(2**j for j in range(5, 64))) if near < c < far),
            far,
        ]
        pending = [tuple(sorted((side * a, side * b))) for a, b in pairwise(cuts)]
        for _ in range(_MOST_PANELS):
            if not pending:
                return
            left, right = pending.pop()
            if not self._accept(value, left, right):
                middle = ((left + right) / 2).mid()
                if not left < middle < right:
                    break
                pending += [(left, middle), (middle, right)]
        raise PrecisionError(
            "The integrand could not be bounded: it has a singularity on the real line, or varies too fast."
        )

    def _accept(self, value: sp.Expr, left: arb, right: arb) -> bool:
        size = self._size(value, left, right)
        if size <= self.tolerance:
            self.error += size
            return True
        half = (right - left) / 2
        centre, width, height = left + half, half * _LONG_AXIS, half * _SHORT_AXIS
        size = self._complex_size(value, centre, width, height) * kernel_bound(
            self.terms, centre - width, centre + width, height
        )
        bound = size * half * 64 * _RHO**2 / (15 * (_RHO**2 - 1))
        needed = float((bound.upper() / self.tolerance).log()) / (2 * math.log(_RHO)) if bound.is_finite() else math.inf
        if not needed < self.ar.bits / 3 + 2 * math.sqrt(self.terms) + 8:
            return False
        step = 8 if needed < 48 else 32  # few orders, so that their nodes are shared
        order = step * math.ceil(max(needed, 1) / step)
        self.panels.append(Panel(value, left, right, order))
        self.error += bound / arb(_RHO) ** (2 * order)
        return True

    def _complex_size(self, value: sp.Expr, centre: arb, width: arb, height: arb) -> arb:
        """A bound on a rectangle, or infinity unless the formula is analytic there."""
        conditions = singularities(value)
        if conditions is None:
            raise PrecisionError(f"The singularities of {value} are not known, so it can't be enclosed.")
        rows = _ACROSS if self.parameters else _ACROSS[2:]  # a real formula is symmetric about the axis
        cell = acb(arb(0, width / 4), arb(0, height / 4))
        cells = np.array([cell + acb(centre + a * width, b * height) for a in _ACROSS for b in rows], dtype=object)
        for inner, is_cut in conditions:
            balls = self.values(inner, cells)
            if not all(
                ball.is_finite() and (ball.real > 0 or ball.imag != 0 or (not is_cut and ball.real < 0))
                for ball in balls
            ):
                return INFINITY
        balls = self.values(value, cells)
        return max(ball.abs_upper() for ball in balls) if self.ar.isfinite(balls).all() else INFINITY

    def mean(self) -> Values:
        """E f(√q γ)."""
        total = arb(0)
        for panel in self.panels:
            nodes, weights = panel.nodes(self.ar)
            total += (self.values(panel.value, nodes) * weights).sum()
        slack = arb(0, self.error)
        return total + (acb(slack, slack) if isinstance(total, acb) else slack)
