"""The one zero of a term in a narrow bracket, as an exact constant that serves any precision.

The prover cuts a region where a switch turns, and that may be at no number with a name. An analytic term that changes
its sign in a bracket, and whose slope is never 0 there, has just one zero in it, which defines the number.
"""

from dataclasses import dataclass
from fractions import Fraction

import sympy as sp
from flint import arb

from symjac.numerics.arithmetic import Arithmetic, Real
from symjac.numerics.krawczyk import narrowed
from symjac.numerics.multi import Balls
from symjac.prover.calculus import derivative
from symjac.prover.constants import to_sympy
from symjac.prover.enclosures import Box, ball, ball_sign, fraction
from symjac.prover.terms import Term, constant, number
from symjac.prover.work import Work
from symjac.symbolic.computed import Computed, Recipe
from symjac.symbolic.intervals import Interval
from symjac.symbols import x

_HALVINGS = 400  # at most, to narrow a bracket
_NARROW_BITS = 56  # that the ends of a bracket share
_STEADY_BITS = 24  # that the slope keeps on it, so that Newton's method converges at once


@dataclass(frozen=True)
class IsolatedZero(Recipe):
    """``term`` is analytic between the ends, changes its sign there, and has a slope that is never 0."""

    term: Term
    ends: tuple[Fraction, Fraction]
    encloses = True

    def value(self, ar: Arithmetic) -> Real:
        """By the interval Newton method, each step of which keeps the zero inside."""
        (t,) = self.term.symbols
        with Balls(ar.bits + 64).working():
            around, slope = arb.union(*(ball(number(end), {}) for end in self.ends)), derivative(self.term, t)
            around = narrowed(lambda at: ball(self.term, {t: at}), lambda on: ball(slope, {t: on}), around)
        return ar.array([around])[0]

    def vanishing(self) -> sp.Expr:
        return to_sympy(self.term, dict.fromkeys(self.term.symbols, x))


def _is_steady(term: Term, around: arb) -> bool:
    (t,) = term.symbols
    return term.is_smooth and ball(derivative(term, t), {t: around}).rel_accuracy_bits() >= _STEADY_BITS


def zero_between(term: Term, below: arb, above: arb, work: Work) -> Term | None:
    """A simple zero of a term in one symbol, between a point where it is negative and one where it is positive."""
    (t,) = term.symbols
    with Balls(_HALVINGS + 64).working():
        ends = {-1: below.mid(), 1: above.mid()}
        for _ in range(_HALVINGS):
            work.spend(4 * len(term.nodes))
            if (around := arb.union(*ends.values())).rel_accuracy_bits() >= _NARROW_BITS and _is_steady(term, around):
                break
            middle = (ends[-1] + (ends[1] - ends[-1]) * 0.499).mid()  # the very middle may be the zero
            if not (sign := ball_sign(ball(term, {t: middle}))):
                return None
            ends[sign] = middle
        else:
            return None
        box = Box({t: Interval.around(*ends.values())})
        if not all(ball_sign(ball(term, {t: end})) == sign for sign, end in ends.items()):
            return None
        if not (box.is_analytic(term) and box.range(derivative(term, t)).sign):
            return None
        return constant(Computed(IsolatedZero(term, (fraction(ends[-1]), fraction(ends[1])))))
