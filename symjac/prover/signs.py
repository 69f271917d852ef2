"""Proofs that an expression is positive, or zero, wherever it is defined in a region.

Every rule is sound on its own. Numerical searches only suggest where to cut and what to try.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache

import sympy as sp
from sympy.functions.elementary.hyperbolic import HyperbolicFunction
from sympy.polys.polyerrors import BasePolynomialError

from symjac.formulas.singularities import JUMPS, SWITCHES, singularities
from symjac.numerics.multi import Balls
from symjac.prover.bisection import Bisection, Touch
from symjac.prover.regions import (
    TRIVIAL,
    UNKNOWN,
    Finding,
    Point,
    Region,
    Span,
    cut_at,
    every,
    generic_points,
    parts_at_zeros,
    ranges_at,
    simple_points,
    used,
    without,
)
from symjac.prover.switches import branch, substituted, tests
from symjac.symbolic.constants import try_sign
from symjac.symbolic.intervals import Ranges
from symjac.symbolic.vanishing import is_small, is_undefined, vanishes

Settle = Callable[[sp.Expr, Region], Finding]

_ALGEBRA = Finding(True, frozenset({"exact algebra"}))
_LONGEST_FACTORED = 400  # operations
_DEEPEST = 4  # rules that rest on rules


@lru_cache(maxsize=256)
def _factorings(expression: sp.Expr) -> list[sp.Expr]:
    forms = [expression]
    for form in (expression, expression.rewrite(HyperbolicFunction, sp.exp)):
        if is_small(form, _LONGEST_FACTORED):
            try:
                forms.append(sp.factor(form))
            except (BasePolynomialError, NotImplementedError):
                continue
    return [form for form in dict.fromkeys(forms) if form.is_Mul or form.is_Pow or isinstance(form, sp.exp)]


class Prover:
    """One attempt at a proof, with a bounded amount of work."""

    def __init__(self, boxes: int = 12_000) -> None:
        self.boxes, self.goals, self.depth = boxes, 600, 0

    def positive(self, expression: sp.Expr, region: Region, strict: bool) -> Finding:
        """``expression`` > 0, or ≥ 0 unless ``strict``."""
        return self.by_cases(expression, region, lambda f, part: self._smooth_positive(f, part, strict))

    def zero(self, expression: sp.Expr, region: Region) -> Finding:
        return self.by_cases(expression, region, self._smooth_zero)

    def sign(self, expression: sp.Expr, region: Region, strict: bool) -> int | None:
        """The sign that an expression keeps: 0 only if it vanishes throughout."""
        region = used(expression, region)
        with Balls(128).working() as ar:
            seen = {ranges_at(ar, point)(expression).sign for point in generic_points(region, 8)}
        if seen == {0} and self.zero(expression, region).proved:
            return 0
        candidates = (sign for sign in (1, -1) if -sign not in seen)
        return next((s for s in candidates if self.positive(s * expression, region, strict).proved), None)

    def nonzero(self, expression: sp.Expr, region: Region) -> bool:
        return bool(self.sign(expression, region, True))

    def is_analytic(self, expression: sp.Expr, region: Region) -> bool:
        """Whether an expression has no switch, pole or branch point in the region."""
        conditions = singularities(expression)
        return conditions is not None and all(
            self.sign(inner, region, True) in ((1,) if is_cut else (1, -1)) for inner, is_cut in conditions
        )

    # Cases

    def by_cases(self, expression: sp.Expr, region: Region, settle: Settle) -> Finding:
        """Cut the region until Abs, Max, Piecewise and their kin are decided, and settle each part."""
        self.goals -= 1
        if self.goals < 0 or is_undefined(expression):
            return UNKNOWN
        nodes = sp.postorder_traversal(expression)
        for switch in dict.fromkeys(n for n in nodes if isinstance(n, SWITCHES) and n.free_symbols):
            jumps = isinstance(switch, JUMPS)
            signs = {test: self.sign(test, region, jumps) for test in tests(switch)}
            undecided = [test for test, sign in signs.items() if sign is None]
            if not undecided:
                return self.by_cases(substituted(expression, {switch: branch(switch, signs)}), region, settle)
            for test in undecided:
                if parts := parts_at_zeros(test, region):
                    return self._on_parts(expression, parts, settle).by("cases")
        return settle(expression, used(expression, region))

    def _on_parts(self, expression: sp.Expr, parts: list[tuple[Point, Region]], settle: Settle) -> Finding:
        def on(change: Point, part: Region) -> Finding:
            changed = substituted(expression, change)
            if is_undefined(changed):
                return TRIVIAL  # a cut through a pole, where nothing is claimed
            return self.by_cases(changed, part, settle).through(change, part)

        return every(on(change, part) for change, part in parts)

    # Zero

    def _smooth_zero(self, expression: sp.Expr, region: Region) -> Finding:
        with Balls(256).working() as ar:
            for point in (*simple_points(region, 12), *generic_points(region, 4)):
                ranges = ranges_at(ar, point)
                if ranges(expression).sign and ranges.regular:
                    return Finding(False, point=point)
        signed = {
            symbol: side * sp.Dummy(positive=True)
            for symbol, span in region.items()
            for side, end in ((1, span.low), (-1, -span.high))
            if end.is_finite and try_sign(end) in (0, 1)
        }
        if vanishes(expression.xreplace(signed)):
            return _ALGEBRA
        if not region or self.depth >= 2 or not self.is_analytic(expression, region):
            return UNKNOWN
        symbol, span = next(iter(region.items()))
        parts = (expression.subs(symbol, span.samples()[0]), expression.diff(symbol))
        with self._deeper():
            both = every((self.zero(part, region) for part in parts), patient=False)
        return both.sufficient("a derivative that vanishes")

    # Positive

    @contextmanager
    def _deeper(self, levels: int = 1) -> Iterator[None]:
        self.depth += levels
        try:
            yield
        finally:
            self.depth -= levels

    def _smooth_positive(self, expression: sp.Expr, region: Region, strict: bool) -> Finding:
        if not region:
            sign = try_sign(expression)
            method = "exact algebra" if expression.is_Rational or sign == 0 else "interval arithmetic"
            return UNKNOWN if sign is None else TRIVIAL.by(method) if sign >= strict else Finding(False, point={})
        quick = self._by_sampling(expression, region, strict)
        if quick.is_final:
            return quick
        cheap, dear = (
            [self._by_factors, self._by_period],
            [self._by_square, self._by_isolation, self._by_slope, self._by_diagonal, self._by_inversion],
        )
        rules = [*cheap, self._by_bisection, *dear] if len(region) == 1 else [*cheap, *dear, self._by_bisection]
        for rule in rules:
            if self.depth < _DEEPEST or rule == self._by_bisection:
                with self._deeper():
                    finding = rule(expression, region, strict)
                if finding.is_final:
                    return finding
        return UNKNOWN

    def _by_sampling(self, expression: sp.Expr, region: Region, strict: bool) -> Finding:
        with Balls(256).working() as ar:
            values = Ranges(ar, {symbol: span.closure(ar) for symbol, span in region.items()})(expression)
            if values.low > 0 or (values.low >= 0 and not strict):
                return TRIVIAL.by("interval arithmetic")
            unsure = []
            for point in simple_points(region, 40):
                ranges = ranges_at(ar, point)
                sign = ranges(expression).sign
                if sign < 0 and ranges.regular:
                    return Finding(False, point=point)
                if sign == 0:
                    unsure.append(point)
            flat = not any(ranges_at(ar, point)(expression).sign for point in generic_points(region, 2))
        for point in unsure[:4] if strict else ():
            if try_sign(substituted(expression, point)) == 0:
                return Finding(False, point=point)
        return self._smooth_zero(expression, region).sufficient("exact algebra") if flat and not strict else UNKNOWN

    def _by_factors(self, expression: sp.Expr, region: Region, strict: bool) -> Finding:
        for form in _factorings(expression):
            powers = [factor.as_base_exp() for factor in sp.Mul.make_args(form)]
            if sum(bool(base.free_symbols) for base, _ in powers) == 1 and all(e == 1 for _, e in powers):
                continue  # a constant times the same problem
            total: int | None = 1
            for base, exponent in powers:
                if not (exponent.is_Integer and exponent.is_even and (exponent < 0 or not strict)):
                    sign = self.sign(base, region, strict and not exponent.is_negative)
                    known = sign == 1 or (sign == -1 and exponent.is_Integer)
                    total = total * (1 if sign == 1 else sign ** abs(exponent)) if known and sign and total else None
                if total is None:
                    break
            if total == 1:
                return TRIVIAL.by("the signs of factors")
        return UNKNOWN

    def _by_period(self, expression: sp.Expr, region: Region, strict: bool) -> Finding:
        for symbol, span in region.items():
            waves = [wave.args[0].diff(symbol) for wave in expression.atoms(sp.sin, sp.cos) if wave.has(symbol)]
            if waves and all(rate.is_Rational for rate in waves) and (span.high - span.low).is_infinite:
                period = 2 * sp.pi * sp.ilcm(1, *(rate.q for rate in waves))
                if expression.subs(symbol, symbol + period).expand() == expression.expand():
                    start = (
                        span.high - 3 * period if span.high.is_finite else span.low if span.low.is_finite else -period
                    )
                    whole_period = {**region, symbol: Span(start, start + 3 * period / 2)}
                    return self.positive(expression, whole_period, strict).by("periodicity")
        return UNKNOWN

    def _by_bisection(self, expression: sp.Expr, region: Region, strict: bool) -> Finding:
        def settle(part: sp.Expr, box: Region) -> Finding:
            with self._deeper(-1):  # the parts are the same problem
                return self._smooth_positive(part, box, strict)

        bisection = Bisection(expression, region, strict)
        try:
            if len(region) == 1:
                self._touch_at_round_points(expression, region)
            # In several variables nothing but plain intervals reaches infinity, and they succeed soon or never.
            is_vast = len(region) > 1 and any((span.high - span.low).is_infinite for span in region.values())
            return bisection.run(min(self.boxes, 4000 if self.depth == 1 else 100 if is_vast else 600))
        except Touch as touch:
            return self._on_parts(expression, cut_at(region, touch.symbol, [touch.point]), settle)
        finally:
            self.boxes -= bisection.boxes

    @staticmethod
    def _touch_at_round_points(expression: sp.Expr, region: Region) -> None:
        ((symbol, span),) = region.items()
        for point in (sp.S.Zero, sp.S.One, sp.S.NegativeOne):
            value = substituted(expression, {symbol: point})
            if point in span and (is_undefined(value) or try_sign(value) == 0):
                raise Touch(symbol, point)

    def _by_square(self, expression: sp.Expr, region: Region, strict: bool) -> Finding:
        """a v² + b v + c with a > 0 and b² ≤ 4ac."""
        for symbol in region if len(region) > 1 else ():
            polynomial = expression.as_poly(symbol)
            if polynomial is not None and polynomial.degree() == 2:
                a, b, c = polynomial.all_coeffs()
                if self.sign(a, region, True) == 1:
                    rest = without(region, symbol)
                    finding = self.positive(sp.expand(4 * a * c - b * b), rest, strict)
                    finding = finding.through({symbol: -b / (2 * a)}, rest).by("completing the square")
                    if finding.proved or (finding.point and finding.point[symbol] in region[symbol]):
                        return finding
        return UNKNOWN

    def _by_isolation(self, expression: sp.Expr, region: Region, strict: bool) -> Finding:
        """Solve for a logarithm, a root or an absolute value, and undo it."""
        expression = expression.rewrite([sp.Max, sp.Min], sp.Abs)
        roots = {power for power in expression.atoms(sp.Pow) if power.exp == sp.S.Half}
        unknown = sp.Dummy(real=True)
        for term in sorted(expression.atoms(sp.log, sp.Abs) | roots, key=sp.default_sort_key):
            linear = expression.xreplace({term: unknown})
            factor, rest = linear.diff(unknown), linear.subs(unknown, 0)
            if not term.free_symbols or factor.has(unknown, *SWITCHES) or is_undefined(rest):
                continue
            for goals in self._isolated(term, factor, rest, region):
                finding = every((self.positive(goal, region, strict) for goal in goals), patient=False)
                if finding.proved:
                    return finding.by("undoing a logarithm, root or absolute value")
        return UNKNOWN

    def _isolated(self, term: sp.Expr, factor: sp.Expr, rest: sp.Expr, region: Region) -> list[list[sp.Expr]]:
        """Lists of expressions, such that if all in one list are positive, so is factor · term + rest."""
        inner, is_log = term.args[0], isinstance(term, sp.log)
        options = [[rest + factor * inner, rest - factor * inner]] if isinstance(term, sp.Abs) else []
        sign = self.sign(factor, region, is_log)
        if not sign:
            return options
        if is_log:
            return [[sp.expand(sign * (inner - sp.exp(sp.expand(-rest / factor))))]]
        gap = sp.expand(rest**2 - factor**2 * term**2)
        return [[rest, gap], *options] if sign < 0 else [*options, [-gap], [rest]]

    def _by_slope(self, expression: sp.Expr, region: Region, strict: bool) -> Finding:
        """The expression is at least 0 at one end of a span, and rises from there."""
        if self.depth > 3 or not self.is_analytic(expression, region):
            return UNKNOWN
        for symbol, span in reversed(list(region.items())):
            for end, inwards in ((span.low, 1), (span.high, -1)):
                if end.is_finite and self._extends(expression, symbol, end, region):
                    start, slope = expression.subs(symbol, end), inwards * expression.diff(symbol)
                    goals = ((slope, strict), (start, False))
                    finding = every((self.positive(goal, region, s) for goal, s in goals), patient=False)
                    if finding.proved:
                        return finding.by("monotonicity")
        return UNKNOWN

    def _by_diagonal(self, expression: sp.Expr, region: Region, strict: bool) -> Finding:
        """For two sides that meet where two symbols are equal, as in convexity."""
        if len(region) == 1 or self.depth > 1 or not (parts := parts_at_zeros(expression, region)):
            return UNKNOWN
        with self._deeper(-1):
            return self._on_parts(expression, parts, lambda f, part: self._smooth_positive(f, part, strict))

    def _by_inversion(self, expression: sp.Expr, region: Region, strict: bool) -> Finding:
        """Bring infinity to 1, for two sides that meet only there."""
        (symbol, span), share = next(iter(region.items())), sp.Dummy("t", positive=True)
        if len(region) > 1 or self.depth > 1 or span.low.is_infinite == span.high.is_infinite:
            return UNKNOWN
        inverted = sp.together(expression.subs(symbol, span.at(share)), deep=True)
        return self._by_slope(inverted, {share: Span(sp.S.Zero, sp.S.One)}, strict)

    def _extends(self, expression: sp.Expr, symbol: sp.Symbol, end: sp.Expr, region: Region) -> bool:
        """Whether substituting an end gives the limit there: no denominator vanishes on that face."""
        conditions = singularities(expression) or ()
        return not is_undefined(expression.subs(symbol, end)) and all(
            self.nonzero(inner.subs(symbol, end), without(region, symbol)) for inner, is_cut in conditions if not is_cut
        )
