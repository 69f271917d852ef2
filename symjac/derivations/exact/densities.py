"""The density as a formula. It is Im m/(πλ) on the curve where λ(m) = 1/z(m) is real and Im m > 0.

If P(m, z) is a quadratic in m, its root gives a closed form. If S has at most two powers, the angles that m makes
with their poles give the curve, and so λ and the density, as functions of one angle t.
"""

from contextlib import suppress
from typing import Any

import sympy as sp

from symjac.derivations.exact.generic import symbolic_sign
from symjac.derivations.exact.polynomial import eliminated
from symjac.derivations.exact.transforms import symbols_in
from symjac.errors import InputError, NoClosedForm
from symjac.free.nodes.product import Product
from symjac.numerics.arithmetic import Arithmetic, Real, Reals
from symjac.numerics.evaluation import evaluator
from symjac.numerics.precision import multi
from symjac.numerics.roots import solve_bracketed
from symjac.symbolic.deferred import Deferred, Subject, ordered
from symjac.symbols import Named, lam, m, t, z

RADIUS = Named("r", "r")  # a radius on the curve, which is not a user's parameter r
_MOST_QUADRATIC_FACTORS = 8  # with more powers than this in z(m), P is no quadratic
_MOST_OCTAVES = 20_000  # of extra precision for a tiny λ


class ParametricDensity(Deferred):
    """The density is ``pdf`` at λ = ``location``, for ``parameter`` in ``interval``.

    It is also a function of λ like any other: substitute for λ, and ``evalf`` solves for the parameter.
    """

    is_nonnegative, parameter = True, t

    def names(self) -> tuple[str, str]:
        return "rho", r"\rho"

    def parts(self) -> sp.Tuple:
        """The density, λ, the last t, and the r(t) that the first two are written in."""
        return self.subject.content.subs(self.values, simultaneous=True)

    @property
    def pdf(self) -> sp.Expr:
        return self.parts()[0].subs(RADIUS, self.parts()[3])

    @property
    def location(self) -> sp.Expr:
        return self.parts()[1].subs(RADIUS, self.parts()[3])

    @property
    def interval(self) -> tuple[sp.Expr, sp.Expr]:
        return sp.S.Zero, self.parts()[2]

    def _lines(self, printer: Any) -> list[str]:
        pdf, location, end, radius = map(printer._print, self.parts())
        radii = [f"r = {radius}"] if self.parts().has(RADIUS) else []
        return [pdf, f"{printer._print(*self.operands)} = {location}", *radii, f"0 < t < {end}"]

    def _sympystr(self, printer: Any) -> str:
        pdf, *conditions = self._lines(printer)
        return f"({pdf} where {', '.join(conditions)})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        pdf, *conditions = self._lines(printer)
        where = r", \\[1ex] &".join(conditions)
        text = rf"\begin{{aligned}} &{pdf}, \quad\text{{where}} \\[1ex] &{where} \end{{aligned}}"
        return rf"\left({text}\right)^{{{exp}}}" if exp else text

    def in_arithmetic(self, ar: Arithmetic) -> Real:
        if self.parts().has(sp.nan, sp.zoo):  # one orthogonal layer, or a gate that is always open
            return ar.number(0)
        location, pdf = evaluator(self.location, t), evaluator(self.pdf, t)
        point, end = ar.number(*self.operands), self.interval[1]
        # A tiny λ lies about as close to the interval's end, where λ(t) is at its lowest.
        octaves = abs(ar.log(point / location(ar, ar.number(end) / 2))) * 2
        with multi(ar.bits + 64 + int(min(float(octaves), _MOST_OCTAVES))).working() as work:
            target, last = work.log(work.number(self.operands[0])), work.number(end)

            def excess(at: Reals, _: Any = None) -> Reals:
                return work.log(location(work, at)) - target

            ends = work.settle(work.array([last * (1 - 2**8 * work.eps), last * work.two_to(-ar.bits)]))
            low, high = excess(ends)
            if not low < 0 < high:
                return work.number(0)
            return pdf(work, solve_bracketed(work, excess, ends[:1], ends[1:]))[0]


def _curve(product: Product) -> tuple[sp.Expr, ...] | None:
    """λ over the mean, Im m, the last t and r(t), for the products whose curve has a formula."""
    explicit, sin = product.explicit, sp.sin
    powers = dict(explicit.powers)
    if product.implicit or explicit.drift != 0 or (powers and explicit.jumps != 0):
        return None
    if explicit.jumps != 0:  # λ = exp(v u)/u for u = m/(1 + m), so arg u = v Im u = t
        v, cot = explicit.jumps, sp.cos(t) / sin(t)
        return v * sin(t) / t * sp.exp(t * cot), v * t / ((v - t * cot) ** 2 + t**2), sp.pi, 0
    if list(powers) == [1]:  # t = arg(1 + m), and arg m = (L + 1) t
        depth = powers[1]
        ahead, behind = sin((depth + 1) * t), sin(depth * t)
        return (ahead ** (depth + 1) / (sin(t) * behind**depth), ahead * sin(t) / behind, sp.pi / (depth + 1), 0)
    unit = powers.pop(1, 0)
    if len(powers) != 1:
        return None
    [(p, depth)] = powers.items()
    if symbolic_sign(1 - p) != 1 or not (depth.is_integer or symbolic_sign(depth - 1) == 1) or depth.is_negative:
        return None
    if unit == 0:  # m = r exp(it) - p sees the segment [-1, 0] under the angle L t, a quadratic in r
        half = (sin(t) * sp.cos(depth * t) / sin(depth * t) + (2 * p - 1) * sp.cos(t)) / 2
        ratio = RADIUS * sin(t) / (sin(depth * t) * (RADIUS**2 - 2 * p * RADIUS * sp.cos(t) + p**2))
        return (RADIUS / p) ** depth * ratio, RADIUS * sin(t), sp.pi / depth, half + sp.sqrt(half**2 + p * (1 - p))
    if unit == -depth:  # u = (m + p)/(1 + m) has the argument t, and u - p has L t
        ahead, behind = sin(depth * t), sin((depth - 1) * t)
        location = (1 - p) * ahead**depth / (p * sin(t) * behind ** (depth - 1))
        height = (1 - p) * RADIUS * sin(t) / (1 - 2 * RADIUS * sp.cos(t) + RADIUS**2)
        return location, height, sp.pi / depth, p * ahead / behind
    return None


def _closed(product: Product) -> sp.Expr | None:
    """From the quadratic formula, when P has degree at most 2 in m."""
    sizes = [*product.z_powers.values(), *(count for _, count in product.implicit)]
    if not all(size.is_Integer for size in sizes) or sum(map(abs, sizes)) > _MOST_QUADRATIC_FACTORS:
        return None
    with suppress(NoClosedForm, InputError):
        ring, polynomial = eliminated(product)
        if polynomial.degrees()[1] <= 2:
            a, b, c = [0, 0, *sp.Poly(ring.expression(polynomial), m).all_coeffs()][-3:]
            if a == 0:
                return sp.S.Zero
            scale = lam ** int(polynomial.degrees()[0])
            square, leading = (sp.factor(part.subs(z, 1 / lam)) for part in ((4 * a * c - b * b) * scale**2, a * scale))
            return sp.Piecewise((sp.sqrt(square) / (2 * sp.pi * lam * abs(leading)), square > 0), (0, True))
    return None


def exact_density(product: Product) -> sp.Expr:
    """The density of the continuous part, as an expression in λ > 0."""
    if (closed := _closed(product)) is not None:
        return closed
    if (curve := _curve(product)) is None:
        raise NoClosedForm("This density has no closed or parametric form. The law's pdf gives it to any digits.")
    if str(t) in map(str, symbols_in(product)):
        raise InputError("The symbol t is the parameter of this density. Rename it.")
    location = product.explicit.mean * curve[0]
    content = sp.Tuple(curve[1] / (sp.pi * location), location, *curve[2:])
    return ParametricDensity.of(Subject("density", content, ordered(content.free_symbols - {t, RADIUS})), lam)
