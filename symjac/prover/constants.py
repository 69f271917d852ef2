"""The signs of terms with no symbols, and the way back from terms to SymPy.

A ball that excludes 0 proves a sign, and only algebra proves a zero: first the prover's own, and then the
rewritings of `symbolic.constants`.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import sympy as sp
from flint import arb

from symjac.errors import InputError, PrecisionError
from symjac.inputs import guards
from symjac.inputs.translation import ELEMENTARY
from symjac.numerics.multi import Balls
from symjac.numerics.precision import ladder
from symjac.prover.algebra import elementary, expanded, reduces_to_zero
from symjac.prover.enclosures import Box, ball, ball_sign
from symjac.prover.terms import SWITCHES, UNDEFINED, ZERO, Term, branch, rewritten, substituted, switch_test
from symjac.prover.work import TooLarge, Work
from symjac.symbolic.constants import try_sign

SHORT_BITS, LONG_BITS = 128, 1024

_LONGEST_REWRITTEN = 60  # parts of a term; SymPy's time on more has no bound
_AT_A_ROOT = 20_000  # units of work to refine a root for the longest balls
_REWRITING = 100_000  # units of work that SymPy's attempt counts for


def long_ball(term: Term) -> arb:
    with Balls(LONG_BITS).working():
        return ball(term, {})


def constant_sign(term: Term, work: Work, *, thorough: bool = True) -> int | None:
    """The sign of a constant if it is defined, or None if that can't be settled. Only ``thorough`` asks SymPy."""
    if term.value is not None:
        return (term.value > 0) - (term.value < 0)
    work.spend(4 * len(term.nodes))
    if sign := ball_sign(ball(term, {})):
        return sign
    if term.has_switch:
        term = rewritten(term, lambda node: _decided(node, work))
    if term is UNDEFINED or term.has_switch:
        return None
    if sign := ball_sign(long_ball(term)):
        return sign
    for zero in _known_zeros(term):
        work.spend(_AT_A_ROOT)
        term = substituted(term, {zero: ZERO, -zero: ZERO})
    if reduces_to_zero(term, Box({}), work):
        return 0
    with suppress(TooLarge):
        if any(long_ball(expanded(term / zero, work)).is_finite() for zero in _known_zeros(term)):
            return 0  # it is a finite multiple of that zero
        plain = expanded(elementary(term, Box({}), work), work)  # what cancels exactly is gone from this
        for ar in ladder(Balls(LONG_BITS), most_bits=4 * LONG_BITS):
            with ar.working():
                if (sign := ball_sign(ball(plain, {}))) or plain is ZERO or plain is UNDEFINED:
                    return None if plain is UNDEFINED else sign
    # SymPy knows no more of a root that the prover isolated, and would first refine it to thousands of digits.
    if thorough and len(term.nodes) <= _LONGEST_REWRITTEN and not any(_known_zeros(term)):
        work.spend(_REWRITING)
        with suppress(InputError, PrecisionError):
            return try_sign(to_sympy(term))
    return None


def _known_zeros(term: Term) -> Iterator[Term]:
    """For each root in a term that the prover has isolated, the value of its function there."""
    for node in term.nodes:
        function = getattr(getattr(node.data[0], "recipe", None), "term", None) if node.head == "constant" else None
        if isinstance(function, Term):
            yield substituted(function, dict.fromkeys(function.symbols, node))


def _decided(node: Term, work: Work) -> Term:
    if node.head not in SWITCHES or (test := switch_test(node)).has_switch:
        return node
    sign = constant_sign(test, work)
    return node if sign is None else branch(node, sign)


def to_sympy(term: Term, symbols: Mapping[Term, sp.Expr] = {}) -> sp.Expr:
    """The expression of a term that has no ``cases`` left once those on constants are decided."""
    term = rewritten(term, lambda node: node if node.symbols else _decided(node, Work())) if term.has_switch else term
    built = dict(symbols)
    for node in term.nodes:
        if node not in built:
            built[node] = _expression(node, [built[part] for part in node.args])
    return built[term]


def _expression(node: Term, operands: list[sp.Expr]) -> sp.Expr:
    """One node as a SymPy expression, built by the constructors that guard against huge or misjudged constants."""
    match node.head:
        case "+" | "number":
            return sp.Add(*(sp.Rational(weight) * part for weight, part in zip(node.data, [1, *operands], strict=True)))
        case "*":
            return sp.Mul(*map(guards.power, operands, map(sp.Rational, node.data)))
        case "symbol":
            return sp.Symbol(node.data[0], real=True)
        case "constant":
            return node.data[0]
        case "pi":
            return sp.pi
        case "max":
            return guards.extremum(sp.Max, *operands)
        case "cases" | "undefined" | "mean" | "rgamma":
            raise InputError("A formula has no value there, or depends on a case that is not settled.")
    build = guards.exponential if ELEMENTARY[node.head] in guards.EXPONENTIALS else guards.call
    return build(ELEMENTARY[node.head], *operands)
