"""Gaussian means inside terms: how one is brought to the form E h(σ g + μ), and how it is compared pointwise.

A ``mean`` term has the operands v = σ² and μ, and as its data an `Averaged` function h and an order n. Its value is
F_n(v, μ), the nth derivative in μ of E h(√v g + μ). So E He_n(g) h(σ g + μ) = σⁿ F_n.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from fractions import Fraction
from math import comb, prod
from typing import Any

from flint import arb

from symjac.prover.algebra import by_powers, coefficients, distributed
from symjac.prover.calculus import derivative, is_continuous_at_zero
from symjac.prover.enclosures import Box
from symjac.prover.terms import (
    HALF,
    ONE,
    PI,
    SWITCHES,
    ZERO,
    Averaged,
    Term,
    X,
    cases,
    mean,
    product,
    substituted,
    switch_test,
    total,
)
from symjac.prover.work import Work
from symjac.symbolic.intervals import INFINITY, Interval


def normal_moments(centre: Any, variance: Any, count: int) -> list[Any]:
    """E (centre + √variance g)^j / j! for j < count, in any arithmetic. The variance may be negative."""
    moments = [centre * 0 + 1, centre]
    for j in range(2, count):
        moments.append((centre * moments[-1] + variance * moments[-2]) / j)
    return moments[:count]


def _even_moment(k: int) -> int:
    """E g^k"""
    return 0 if k % 2 else prod(range(1, k, 2))


def _lines(body: Term, g: Term, work: Work) -> Iterator[tuple[Term, Term]]:
    """Guesses at σ and μ, from the parts of the body that are linear in g. Constant factors are left to h."""
    yield ONE, ZERO
    for node in reversed(body.nodes):
        for part in (switch_test(node),) if node.head in SWITCHES else node.args if node.head != "+" else ():
            match coefficients(part, g, work) if g in part.symbols else None:
                case [b, a]:
                    (size, _), *others = a.summands()
                    spread = a if others else product(pair for pair in size.factors() if pair[0].symbols)
                    scale = a / spread
                    yield spread, b / scale if b.symbols else ZERO


def _standard_form(body: Term, g: Term, work: Work) -> tuple[Term, Term, Term] | None:
    """h, σ and μ such that the body is h(σ g + μ), where h has no symbol but X."""
    for spread, shift in _lines(body, g, work):
        h = substituted(body, {g: (X - shift) / spread})
        if h.symbols <= {X} and distributed(substituted(h, {X: spread * g + shift}) - body, work) is ZERO:
            return h, spread, shift
    return None


def _half_moment(k: int) -> Term:
    """E |g|^k"""
    return prod(range(k - 1, 0, -2)) * ((2 * PI**-1) ** HALF if k % 2 else ONE)


def _of_even_polynomial(h: Term, v: Term, work: Work) -> Term | None:
    """E h(√v g), if the even part of h is a polynomial in |x|, as ReLU's is."""
    even = Box({X: Interval(arb(0), INFINITY)}).decided(h + substituted(h, {X: -X})) / 2
    powers = by_powers(even, X, work)
    if any(c.symbols or k < 0 or k % 1 for k, c in powers.items()):
        return None
    value = total((c * _half_moment(int(k)) * v ** (k / 2), 1) for k, c in powers.items())
    return cases(v, value, substituted(h, {X: ZERO}), value) if h.has_switch else value


def _hermite_mean(function: Averaged, n: int, spread: Term, shift: Term) -> Term:
    """E He_n(g) h(σ g + μ). Where it may jump at σ = 0, that is a case of its own."""
    value = mean(function, n, spread**2, shift) * spread**n
    if is_continuous_at_zero(function, n):
        return value
    return cases(spread, value, ZERO if n else mean(function, 0, ZERO, shift), value)


def expectation(body: Term, g: Term, averaged: Callable[[Term], Averaged | None], work: Work) -> Term | None:
    """E body, if it is a sum of terms c g^k h(σ g + μ), in each of which h is shown to have a mean."""
    is_polynomial = all(node.head in ("+", "*", "symbol") for node in body.nodes if g in node.symbols)
    if not is_polynomial and (form := _standard_form(body, g, work)) and (function := averaged(form[0])):
        exactly = _of_even_polynomial(form[0], form[1] ** 2, work) if form[2] is ZERO else None
        return exactly or _hermite_mean(function, 0, form[1], form[2])
    groups = defaultdict(list)
    for part, weight in distributed(body, work).summands():
        powers = dict(part.factors())
        k = int(powers.pop(g)) if powers.get(g, -1) > 0 and powers[g] % 1 == 0 else 0
        outside = product(pair for pair in powers.items() if g not in pair[0].symbols)
        if (form := _standard_form(product(p for p in powers.items() if g in p[0].symbols), g, work)) is None:
            return None
        groups[outside, k, *form[1:]].append((form[0], weight))
    results = []
    for (outside, k, spread, shift), summands in groups.items():
        if (h := total(summands)).value is not None:
            results.append((outside * h, Fraction(_even_moment(k))))
            continue
        lead = h.summands()[-1][1]
        if (function := averaged(h / lead)) is None:
            return None
        for n in range(k % 2, k + 1, 2):  # g^k = Σ C(k, n) E g^(k - n) He_n(g)
            value = _hermite_mean(function, n, spread, shift)
            results.append((outside * value, lead * comb(k, n) * _even_moment(k - n)))
    return total(results)


def _hermite(n: int, y: Term, v: Term) -> Term:
    """He_n(y/√v)/√vⁿ"""
    return total(
        (y ** (n - 2 * j) * v ** (j - n), (-1) ** j * comb(n, 2 * j) * _even_moment(2 * j)) for j in range(n // 2 + 1)
    )


def integrands(term: Term, y: Term, work: Work) -> Iterator[tuple[Term, Term]]:
    """Pairs (f, v) such that the term is the mean of f over y = √v |g|, wherever v > 0.

    They exist if the term is linear in means with one variance v. A derivative of F may fall on h or on the
    density, and a power of v may stay as it is or become one of y.
    """
    means = [node for node in term.nodes if node.head == "mean"]
    if not means or len({node.args[0] for node in means}) > 1:
        return
    v, rest, weighted = means[0].args[0], term, []
    for node in means:
        powers = by_powers(rest, node, work)
        if set(powers) - {0, 1}:
            return
        rest = powers.get(Fraction(0), ZERO)
        weighted.append((powers.get(Fraction(1), ZERO), node))
    if any(node.head == "mean" for part in (rest, *(weight for weight, _ in weighted)) for node in part.nodes):
        return
    moments = {Fraction(k, 2): y**k / _half_moment(k) for k in range(1, 17)}
    in_y = total((c * moments.get(k, v**k), 1) for k, c in by_powers(rest, v, work).items())
    for on_density in (0, 1, -1):
        sides = [
            (weight * _integrand(node, side, on_density, work), HALF) for weight, node in weighted for side in (y, -y)
        ]
        yield from ((total(sides) + other, v) for other in dict.fromkeys((in_y, rest)))


def _integrand(node: Term, y: Term, on_density: int, work: Work) -> Term:
    """A function of y = √v g whose mean is F_n, with some of its derivatives left on the density, if h allows that.

    With -1, a factor x of h becomes a derivative too, by Stein's E x f(x) = v E f'(x).
    """
    (function, n), (v, shift) = node.data, node.args
    if on_density < 0 and not n and shift is ZERO and function.derivative(1):
        powers = by_powers(function.derivative(0), X, work)
        if all(k >= 1 and k % 1 == 0 for k in powers):
            return v * substituted(derivative(total((c * X ** (k - 1), 1) for k, c in powers.items()), X), {X: y})
    moved = max(0, n - max(0, on_density))
    moved = moved if function.derivative(moved) else 0
    return substituted(function.derivative(moved), {X: shift + y}) * _hermite(n - moved, y, v)
