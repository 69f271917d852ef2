"""The density as a formula. It is Im m/(πλ) on the curve where λ(m) is real and Im m > 0."""

from contextlib import suppress
from typing import Any

import sympy as sp

from symjac.derivations.elimination import eliminated
from symjac.derivations.splitting import Split
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.deferred import Deferred, Subject, ordered
from symjac.numbers.errors import InputError, NoClosedForm
from symjac.numbers.evaluation import evaluator
from symjac.numbers.precision import multi
from symjac.numbers.roots import solve_bracketed
from symjac.symbols import lam, m, t, z


class ParametricDensity(Deferred):
    """The density is ``pdf`` at λ = ``location``, for ``parameter`` in ``interval``.

    It is also a function of λ like any other: substitute for λ, and ``evalf`` solves for the parameter.
    """

    is_nonnegative, parameter = True, t

    @property
    def location(self) -> sp.Expr:
        return self.subject.content[0].subs(self.values, simultaneous=True)

    @property
    def pdf(self) -> sp.Expr:
        return self.subject.content[1].subs(self.values, simultaneous=True) / (sp.pi * self.location)

    @property
    def interval(self) -> tuple[sp.Expr, sp.Expr]:
        return sp.S.Zero, self.subject.content[2].subs(self.values, simultaneous=True)

    def _parts(self, printer: Any) -> list[str]:
        return [printer._print(part) for part in (self.pdf, *self.operands, self.location, self.interval[1])]

    def _sympystr(self, printer: Any) -> str:
        return "{} where {} = {}, 0 < t < {}".format(*self._parts(printer))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        text = r"{} \quad\text{{where}}\quad {} = {}, \quad 0 < t < {}".format(*self._parts(printer))
        return rf"\left({text}\right)^{{{exp}}}" if exp else text

    def in_arithmetic(self, ar: Arithmetic, point: Values) -> Values:
        location, pdf = evaluator(self.location, t), evaluator(self.pdf, t)
        end = self.interval[1]
        # A tiny λ lies about as close to the interval's end, where λ(t) is at its lowest.
        octaves = abs(ar.log(point / location(ar, ar.number(end) / 2))) * 2
        with multi(ar.bits + 64 + int(min(float(octaves), 20_000))).working() as work:
            target, last = work.log(work.number(self.operands[0])), work.number(end)

            def excess(at: Values, _: Any = None) -> Values:
                return work.log(location(work, at)) - target

            ends = work.settle(work.array([last * (1 - 2**8 * work.eps), last * work.two_to(-ar.bits)]))
            low, high = excess(ends)
            if not low < 0 < high:
                return work.number(0)
            return pdf(work, solve_bracketed(work, excess, ends[:1], ends[1:]))[0]


def _curve(split: Split) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
    """λ over the mean, Im m, and the last t, for the products whose curve has a formula."""
    explicit, sin = split.explicit, sp.sin
    powers = dict(explicit.powers)
    if split.laws or explicit.drift != 0 or (powers and explicit.jumps != 0):
        return None
    if explicit.jumps != 0:  # λ = exp(v u)/u for u = m/(1 + m), so arg u = v Im u = t
        v, cot = explicit.jumps, sp.cos(t) / sin(t)
        return v * sin(t) / t * sp.exp(t * cot), v * t / ((v - t * cot) ** 2 + t**2), sp.pi
    if list(powers) == [1]:  # t = arg(1 + m), and arg m = (L + 1) t
        depth = powers[1]
        ahead, behind = sin((depth + 1) * t), sin(depth * t)
        return ahead ** (depth + 1) / (sin(t) * behind**depth), ahead * sin(t) / behind, sp.pi / (depth + 1)
    unit = powers.pop(1, 0)
    if len(powers) != 1:
        return None
    [(p, depth)] = powers.items()
    if (p - 1).is_positive or (depth - 1).is_negative:
        return None
    if unit == 0:  # m = r exp(it) - p sees the segment [-1, 0] under the angle L t, a quadratic in r
        half = (sin(t) * sp.cos(depth * t) / sin(depth * t) + (2 * p - 1) * sp.cos(t)) / 2
        r = half + sp.sqrt(half**2 + p * (1 - p))
        ratio = r * sin(t) / (sin(depth * t) * (r**2 - 2 * p * r * sp.cos(t) + p**2))
        return (r / p) ** depth * ratio, r * sin(t), sp.pi / depth
    if unit == -depth:  # u = (m + p)/(1 + m) has the argument t, and u - p has L t
        ahead, behind = sin(depth * t), sin((depth - 1) * t)
        r = p * ahead / behind
        height = (1 - p) * r * sin(t) / (1 - 2 * r * sp.cos(t) + r**2)
        return (1 - p) * ahead**depth / (p * sin(t) * behind ** (depth - 1)), height, sp.pi / depth
    return None


def _closed(split: Split) -> sp.Expr | None:
    """From the quadratic formula, when P has degree at most 2 in m."""
    sizes = [*split.location_powers.values(), *(count for _, count in split.laws)]
    if not all(size.is_Integer for size in sizes) or sum(map(abs, sizes)) > 8:
        return None
    with suppress(NoClosedForm, InputError):
        ring, polynomial = eliminated(split)
        if polynomial.degrees()[1] <= 2:
            a, b, c = [0, 0, *sp.Poly(ring.expression(polynomial), m).all_coeffs()][-3:]
            if a == 0:
                return sp.S.Zero
            scale = lam ** int(polynomial.degrees()[0])
            square, leading = (
                sp.factor(part.subs(z, 1 / lam)) for part in ((4 * a * c - b * b) * scale**2, a * scale)
            )
            return sp.Piecewise((sp.sqrt(square) / (2 * sp.pi * lam * abs(leading)), square > 0), (0, True))
    return None


def exact_density(split: Split) -> sp.Expr:
    """The density of the continuous part, as an expression in λ > 0."""
    if (closed := _closed(split)) is not None:
        return closed
    if (curve := _curve(split)) is None:
        raise NoClosedForm(
            "This density has no closed or parametric form. The law's pdf gives it to any digits."
        )
    content = sp.Tuple(split.explicit.mean * curve[0], *curve[1:])
    return ParametricDensity.of(Subject("density", content, ordered(content.free_symbols - {t})), lam)
