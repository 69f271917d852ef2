"""Gaussian means inside terms: how one is brought to the form E h(σ g + μ), and how it is compared pointwise.

A ``mean`` term has the operands v = σ² and μ, and as its data an `Averaged` function h and an order n. Its value is
F_n(v, μ), the nth derivative in μ of E h(√v g + μ). So E He_n(g) h(σ g + μ) = σⁿ F_n.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from math import comb, prod
from typing import Any

from symjac.prover.algebra import by_powers, coefficients, distributed
from symjac.prover.calculus import derivative, is_continuous_at_zero
from symjac.prover.closed_means import PIECEWISE_POLYNOMIAL, Mean, closed_mean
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
from symjac.prover.work import TooLarge, Work


def normal_moments(centre: Any, variance: Any, count: int) -> list[Any]:
    """E (centre + √variance g)^j / j! for j < count, in any arithmetic. The variance may be negative."""
    moments = [centre * 0 + 1, centre]
    for j in range(2, count):
        moments.append((centre * moments[-1] + variance * moments[-2]) / j)
    return moments[:count]


def _even_moment(k: int) -> int:
    """E g^k"""
    return 0 if k % 2 else prod(range(1, k, 2))


def _is_parameter(term: Term) -> bool:
    """Whether a term must stay outside h: it has symbols other than X, or is itself known only as a mean."""
    return bool(term.symbols - {X}) or any(node.head == "mean" for node in term.nodes)


def _lines(body: Term, g: Term, work: Work) -> Iterator[tuple[Term, Term]]:
    """Guesses at σ and μ, from the parts of the body that are linear in g or in g². Constant factors are left to h."""
    yield ONE, ZERO
    for node in reversed(body.nodes):
        for part in (switch_test(node),) if node.head in SWITCHES else node.args if node.head != "+" else ():
            match coefficients(part, g, work) if g in part.symbols else None:
                case [b, *middle, a] if middle in ([], [ZERO]):
                    (size, _), *others = a.summands()
                    spread = a if others else product(pair for pair in size.factors() if _is_parameter(pair[0]))
                    yield (spread**HALF, ZERO) if middle else (spread, b / a * spread if _is_parameter(b) else ZERO)


def _standard_form(body: Term, g: Term, work: Work) -> tuple[Term, Term, Term] | None:
    """h, σ and μ such that the body is h(σ g + μ), where h has no symbol but X."""
    for spread, shift in _lines(body, g, work):
        h = substituted(body, {g: (X - shift) / spread})
        if not _is_parameter(h) and distributed(substituted(h, {X: spread * g + shift}) - body, work) is ZERO:
            return h, spread, shift
    return None


def _half_moment(k: int) -> Term:
    """E |g|^k"""
    return prod(range(k - 1, 0, -2)) * ((2 * PI**-1) ** HALF if k % 2 else ONE)


def _hermite_mean(function: Averaged, n: int, spread: Term, shift: Term) -> Term:
    """E He_n(g) h(σ g + μ). Where it may jump at σ = 0, that is a case of its own."""
    value = mean(function, n, spread**2, shift) * spread**n
    if is_continuous_at_zero(function, n):
        return value
    return cases(spread, value, ZERO if n else mean(function, 0, ZERO, shift), value)


def expectation(body: Term, g: Term, averaged: Callable[[Term], Averaged | None], work: Work) -> Mean | None:
    """E body. Terms with means in them can be compared pointwise, so only an algebraic closed form comes first."""
    if all(node.head in PIECEWISE_POLYNOMIAL for node in body.nodes if g in node.symbols):
        found = closed_mean(body, g, work)
        if found and not any(node.head in ("erf", "exp") for node in {*found[0].nodes} - {*body.nodes}):
            return found
    with suppress(TooLarge):
        if found := _in_standard_forms(body, g, averaged, work):
            return found
    return closed_mean(body, g, work)


def _in_standard_forms(body: Term, g: Term, averaged: Callable[[Term], Averaged | None], work: Work) -> Mean | None:
    """E body, if it is a sum of terms c g^k h(σ g + μ), in each of which h is shown to have a mean."""
    is_polynomial = all(node.head in ("+", "*", "symbol") for node in body.nodes if g in node.symbols)
    if not is_polynomial and (form := _standard_form(body, g, work)) and (function := averaged(form[0])):
        return _hermite_mean(function, 0, form[1], form[2]), [form[1] ** 2]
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
    return total(results), [spread**2 for _, _, spread, _ in groups]


def _hermite(n: int, y: Term, v: Term) -> Term:
    """He_n(y/√v)/√vⁿ"""
    return total(
        (y ** (n - 2 * j) * v ** (j - n), (-1) ** j * comb(n, 2 * j) * _even_moment(2 * j)) for j in range(n // 2 + 1)
    )


def _linear_parts(term: Term, parts: Sequence[Term], work: Work) -> tuple[Term, list[Term]] | None:
    """c and the c_i in term = c + Σ c_i parts[i], if none of them holds one of the parts."""
    weights = []
    for part in parts:
        powers = by_powers(term, part, work)
        if set(powers) - {0, 1}:
            return None
        term = powers.get(Fraction(0), ZERO)
        weights.append(powers.get(Fraction(1), ZERO))
    return None if any(part in c.nodes for c in (term, *weights) for part in parts) else (term, weights)


def grows_at_most_exponentially(body: Term, g: Term, box: Box, work: Work) -> bool:
    """Whether, at each point of a box of its other symbols, a body is at most C exp(b |g|) in size."""
    tame: set[Term] = set()
    for node in body.nodes:
        if g not in node.symbols or node is g or box.range(node).is_bounded:
            is_tame = True
        elif node.head == "*":
            is_tame = all(b in tame if e > 0 else g not in b.symbols or box.range(b).sign for b, e in node.factors())
        elif node.head in ("exp", "sinh", "cosh"):
            is_tame = len(coefficients(node.args[0], g, work) or ()) == 2
        else:
            is_slow = node.head in ("+", "asinh", *SWITCHES) or (node.head == "log" and box.range(node.args[0]).sign)
            is_tame = bool(is_slow) and tame.issuperset(node.args)
        if is_tame:
            tame.add(node)
    return body in tame


def written_integrands(term: Term, bodies: dict[Term, Term], y: Term, work: Work) -> Iterator[Term]:
    """Functions of y = |g| whose mean is a term that is linear in some symbols, each the mean of its body in y."""
    if linear := _linear_parts(term, list(bodies), work):
        rest, weights = linear
        f = total((weight * body, HALF) for weight, body in zip(weights, bodies.values(), strict=True))
        yield from dict.fromkeys(f + substituted(f, {y: -y}) + rest * one for one in (ONE, y**2))


def integrands(term: Term, y: Term, work: Work) -> Iterator[tuple[Term, Term]]:
    """Pairs (f, v) such that the term is the mean of f over y = √v |g|, wherever v > 0.

    They exist if the term is linear in means with one variance v. A derivative of F may fall on h or on the
    density, and a power of v may stay as it is or become one of y.
    """
    means = [node for node in term.nodes if node.head == "mean"]
    if len({node.args[0] for node in means}) != 1 or not (linear := _linear_parts(term, means, work)):
        return
    v, rest, weighted = means[0].args[0], linear[0], list(zip(linear[1], means, strict=True))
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
