"""The shape in which a formula is printed. Its value, and the expression that users get, stay as they are.

Sums are grouped where that makes them clearly shorter, as in L (μ_2/μ_1² - 1), and their terms rise in degree.
A product is split into a fraction whose square roots are joined: SymPy's √2/(2√q) is 1/√(2q).
"""

from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from symjac.symbolic.computed import Computed
from symjac.symbols import weight_var, z

_WORTHWHILE = 0.85  # a regrouped sum must be at most this long, beside the original
_LONG_NUMBER = 32  # bits, from which a number counts as several signs
_MOST_REGROUPED = 60  # terms of a sum
_MOST_FACTORED_DEGREE = 12

Power = tuple[sp.Expr, sp.Expr]  # a base and its exponent


@lru_cache(maxsize=4096)
def size(expression: sp.Basic) -> int:
    """The number of symbols, numbers and functions that are printed."""
    if expression.is_Rational and (bits := max(abs(expression.p), expression.q).bit_length()) > _LONG_NUMBER:
        return min(bits, 4 * _LONG_NUMBER) // 8
    if isinstance(expression, Computed) and not expression.recipe.names():  # it prints as its leading digits
        return _LONG_NUMBER // 4
    if not expression.args or expression.is_symbol:
        return int(expression != -1)
    return sum(map(size, expression.args)) + int(expression.is_Function)


def _product(*factors: sp.Expr) -> sp.Expr:
    """With no number multiplied into a sum."""
    scale, rest = sp.Mul(*(f.as_coeff_Mul()[0] for f in factors)), sp.Mul(*(f.as_coeff_Mul()[1] for f in factors))
    return sp.Mul(scale, rest, evaluate=False) if rest.is_Add and scale != 1 else scale * rest


def _is_monomial(factor: sp.Expr) -> bool:
    base, exponent = factor.as_base_exp()
    return bool(
        factor.is_Rational or (base.is_symbol and exponent.is_Integer and 0 < exponent <= _MOST_FACTORED_DEGREE)
    )


def _grouped(terms: tuple[sp.Expr, ...], outside: set[sp.Expr]) -> sp.Expr:
    """The sum by its functions, roots and powers of the ``outside`` symbols, with each coefficient factored."""
    groups: dict[sp.Expr, list[sp.Expr]] = {}
    for term in terms:
        inner, outer = sp.sift(sp.Mul.make_args(term), lambda f: _is_monomial(f) and not f.has(*outside), binary=True)
        groups.setdefault(sp.Mul(*outer), []).append(sp.Mul(*inner))
    coefficients = ((sp.Add(*parts), outer) for outer, parts in groups.items())
    return sp.Add(
        *(
            _product(min(sp.factor_terms(inner), sp.factor(inner), key=size) if inner.is_Add else inner, o)
            for inner, o in coefficients
        )
    )


@lru_cache(maxsize=1024)
def regrouped(total: sp.Add) -> sp.Expr:
    """The shortest of a few groupings of a sum, if it is clearly shorter."""
    if len(total.args) > _MOST_REGROUPED or total.has(sp.Order, sp.Float):
        return total
    common = set.intersection(*({f for f in sp.Mul.make_args(term) if not f.is_Rational} for term in total.args))
    outsides: list[set[sp.Expr]] = [set()]
    if len(total.args) > 2:
        outsides += [{symbol} for symbol in sorted(total.free_symbols, key=str)]
    forms = [_grouped(total.args, outside) for outside in outsides]
    if common:
        rests = (sp.Mul(*(f for f in sp.Mul.make_args(term) if f not in common)) for term in total.args)
        forms.insert(0, sp.Mul(*common, sp.Add(*rests), evaluate=False))
    best = min(forms, key=size)
    return best if size(best) <= _WORTHWHILE * size(total) else total


def is_subtracted(term: sp.Expr) -> bool:
    return bool(as_quotient(term).is_negative if term.is_Mul else term.is_Number and term < 0)


def _degree(term: sp.Expr) -> float:
    powers = (factor.as_base_exp() for factor in sp.Mul.make_args(term) if not factor.is_number)
    return sum(float(abs(exponent)) if exponent.is_Rational else 1 for _, exponent in powers)


def ordered_terms(total: sp.Add) -> list[sp.Expr]:
    """Plain terms by rising degree, then those with functions. A sum that is no series starts with a positive term."""

    def key(term: sp.Expr) -> tuple[object, ...]:
        bare = term.as_coeff_Mul()[1]
        return (
            term.is_Order,
            len(term.atoms(sp.Function)),
            bool(term.atoms(sp.Add)),
            _degree(term),
            size(bare),
            str(bare),
        )

    terms = sorted(total.args, key=key)
    first = 0 if total.has(sp.Order) else next((i for i, term in enumerate(terms) if not is_subtracted(term)), 0)
    return [terms.pop(first), *terms]


class Quotient(NamedTuple):
    """± Π above / Π below. Every exponent in it is positive, or looks so."""

    is_negative: bool
    above: list[Power]
    below: list[Power]


def _factors(product: sp.Expr) -> list[sp.Expr]:
    return [part for factor in product.args for part in _factors(factor)] if product.is_Mul else [product]


def _regrouped_factors(base: sp.Expr) -> list[sp.Expr]:
    if not base.is_Add or (shorter := regrouped(base)) == base:
        return [base]
    return [part for factor in _factors(shorter) for part in _regrouped_factors(factor)]


def _place(power: Power) -> tuple[object, ...]:
    """Numbers come first, then symbols, roots, sums and functions."""
    base, exponent = power
    kinds = [base.is_Atom and base.is_number and exponent != sp.S.Half, base.is_symbol and exponent != sp.S.Half]
    rank = [*kinds, base.is_Add and exponent != sp.S.Half, exponent == sp.S.Half, True].index(True)
    among_symbols = base != weight_var, base != z, base.is_symbol and "^" in str(base)  # c_σ K^h
    return not (base.is_Rational and exponent == 1), rank, among_symbols, size(base), str(base)


def _join_roots(above: list[Power], below: list[Power]) -> None:
    """√a √b = √(ab) needs all but one of the radicands to be positive, and √a/√b = √(a/b) needs b to be."""
    roots = [[base for base, exponent in side if exponent == sp.S.Half] for side in (above, below)]
    doubtful = [sum(not base.is_positive for base in side) for side in roots]
    if sum(doubtful) > 1 or sum(map(len, roots)) < 2:
        return
    for side in (above, below):
        side[:] = [power for power in side if power[1] != sp.S.Half]
    if all(roots) and not doubtful[1] and all(base.is_Atom for side in roots for base in side):
        roots = [[*roots[0], *(sp.Pow(base, -1, evaluate=False) for base in roots[1])], []]
    for side, bases in zip((above, below), roots, strict=True):
        side += [(sp.Mul(*bases, evaluate=False), sp.S.Half)] if bases else []


def _content(total: sp.Add, scale: sp.Rational) -> sp.Rational:
    """The number to take out of a sum: 2 from 2 + 2m, 1/2 from 1/2 + a/2, and 1/9 from 9 (1 - w/9)."""
    content = total.primitive()[0]
    is_common = all(term.as_coeff_Mul(rational=True)[0].q == content.q for term in total.args)
    return content if is_common or scale.p % content.q == 0 else sp.S.One


def as_quotient(product: sp.Expr) -> Quotient:
    """A product or a power, in the order of print."""
    above: list[Power] = []
    below: list[Power] = []
    scale = sp.S.One
    for factor in _factors(product):
        base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
        for part in _regrouped_factors(base) if exponent in (1, -1) else [base]:
            if part.is_Rational and exponent in (1, -1):
                scale *= part**exponent
                continue
            part, power = (part.base, part.exp * exponent) if part.is_Pow and exponent in (1, -1) else (part, exponent)
            if part.is_Add and power.is_Integer and all(map(is_subtracted, part.args)):
                part, scale = -part, scale * (-1) ** power
            is_below = is_subtracted(power)
            (below if is_below else above).append((part, -power if is_below else power))
    for side, sign in ((below, -1), (above, 1)):
        for index, (base, exponent) in enumerate(side):
            if base.is_Add and exponent == 1:
                content = _content(base, scale**sign)
                is_turned = (
                    scale < 0 and side is above and any(t.is_Rational and t < 0 for t in base.args)
                )  # -(x - 2) is 2 - x
                content = -content if is_turned else content
                scale, side[index] = scale * content**sign, (sp.Add(*(t / content for t in base.args)), exponent)
    for base, exponent in list(above):
        if exponent == sp.S.Half and base.is_Integer and scale.q % base == 0:  # √2/2 is 1/√2
            scale *= base
            above.remove((base, exponent))
            below.append((base, exponent))
    _join_roots(above, below)
    above += [(sp.Integer(abs(scale.p)), sp.S.One)] if abs(scale.p) != 1 else []
    below += [(sp.Integer(scale.q), sp.S.One)] if scale.q != 1 else []
    return Quotient(scale.p < 0, sorted(above, key=_place), sorted(below, key=_place))
