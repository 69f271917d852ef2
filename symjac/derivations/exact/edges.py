"""The edges of the density, exactly. Algebra lists the candidates, and the solver says which are edges."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flint
import mpmath
import sympy as sp

from symjac import limits
from symjac.derivations.exact.elimination import eliminated
from symjac.derivations.exact.splitting import Split
from symjac.derivations.trials import solved, trial_values
from symjac.derivations.values import assigned, held
from symjac.errors import NoClosedForm, PrecisionError
from symjac.free.nodes.factors import FixedProduct
from symjac.numerics.polynomials import rational
from symjac.numerics.precision import multi
from symjac.symbols import m

MOST_DEGREE = 200
MOST_ELIMINATED = 36  # the time of a discriminant grows as the sixth power of this degree
_SHALLOW = 4  # up to this degree, an edge reads better as a root than as a function of one
_NUMERICAL = "The law's intervals() gives the edges to any number of digits."
_NO_FORMULA = f"The edges are roots of a polynomial with no formula. {_NUMERICAL}"

Candidate = tuple[sp.Expr, Callable[[], sp.Expr]]  # a formula or a close number, and how to write it exactly


def _real_roots(coefficients: list[sp.Expr]) -> list[Candidate]:
    """Of a polynomial with these coefficients, highest first."""
    if len(coefficients) == 2:
        roots = [-coefficients[1] / coefficients[0]]
    elif len(coefficients) == 3:
        a, b, c = coefficients
        roots = [(-b + sign * sp.sqrt(sp.factor(b * b - 4 * a * c))) / (2 * a) for sign in (-1, 1)]
    elif all(number.is_Rational for number in coefficients):
        return _rational_roots(flint.fmpq_poly([flint.fmpq(c.p, c.q) for c in reversed(coefficients)]))
    else:
        raise NoClosedForm(_NO_FORMULA)
    return [(root, lambda root=root: root) for root in roots]  # type: ignore[misc]


def _rational_roots(polynomial: Any) -> list[Candidate]:
    limits.at_most(polynomial.degree(), MOST_DEGREE, "the degree of the edges' polynomial")
    found: list[Candidate] = []
    for factor, _ in polynomial.factor()[1]:
        coefficients = [rational(c) for c in reversed(factor.coeffs())]
        if factor.degree() <= 2:
            found += _real_roots(coefficients)
            continue
        with multi(400).working():
            roots = sorted(root.real.mid() for root, _ in factor.complex_roots() if root.imag == 0)
        exact = sp.Poly(coefficients, sp.Symbol("t"))
        found += [
            (sp.Float(mpmath.mp.make_mpf(root._mpf_), 110), lambda i=i, exact=exact: sp.CRootOf(exact, i))  # type: ignore[misc]
            for i, root in enumerate(roots)
        ]
    return found


def _image(candidate: Candidate, function: Callable[[sp.Expr], sp.Expr]) -> Candidate:
    near, exact = candidate
    return function(near), lambda: function(exact())


def _location(split: Split, point: sp.Expr) -> sp.Expr:
    """λ(m) at a point, with the factors that its powers share cancelled."""
    powers = [(point, sp.S.NegativeOne), *((1 + point / root, e) for root, e in split.location_powers.items())]
    growth = split.exponential(point)
    if point.has(sp.CRootOf, sp.Float) or not all(exponent.is_integer for _, exponent in powers):
        return sp.Mul(*(held(base, exponent) ** exponent for base, exponent in powers), sp.exp(growth))
    exponents: dict[sp.Expr, sp.Expr] = {}
    for base, exponent in powers:
        for factor in sp.Mul.make_args(sp.factor(base)):
            inner, power = factor.as_base_exp() if factor.is_Pow and factor.exp.is_Integer else (factor, 1)
            is_negative = assigned(inner, trial_values(inner.free_symbols)).is_negative
            for part in (sp.S.NegativeOne, -inner) if is_negative else (inner,):
                exponents[part] = exponents.get(part, 0) + power * exponent
    return _multiplied_out(sp.Mul(*(held(b, e) ** e for b, e in exponents.items()))) * sp.exp(sp.factor(growth))


def _multiplied_out(number: sp.Expr) -> sp.Expr:
    """A product of a few surds as a + b√c."""
    exponents = [power.exp for power in number.atoms(sp.Pow)]
    is_short = all(exponent.is_number and abs(exponent) <= 4 for exponent in exponents)
    return sp.expand(sp.radsimp(number)) if is_short and number.count_ops() < 40 else number


def _explicit_candidates(split: Split) -> list[Candidate]:
    """λ(m) where its derivative vanishes, and at m = ∞."""
    explicit, powers = split.explicit, split.location_powers
    limits.at_most(len(powers), MOST_DEGREE, "the degree of the edges' polynomial")
    if len(powers) > 3 and not all(root.is_Rational for root in powers):
        raise NoClosedForm(_NO_FORMULA)
    fractions = [(-1, m), (explicit.drift, 1), (explicit.jumps, (1 + m) ** 2), *((e, a + m) for a, e in powers.items())]
    top, bottom = sp.Poly(0, m), sp.Poly(1, m)
    for weight, pole in (pair for pair in fractions if pair[0] != 0):
        top, bottom = top * sp.Poly(pole, m) + bottom * sp.Poly(weight, m), bottom * sp.Poly(pole, m)
    coefficients = (top.quo(sp.Poly(1 + m)) if explicit.jumps != 0 and 1 in powers else top).all_coeffs()
    roots = _real_roots(coefficients) if len(coefficients) > 1 else []
    found = [_image(root, partial(_location, split)) for root in roots]
    if explicit.drift == 0 and sum(powers.values()) == 1:
        farthest = sp.exp(explicit.jumps) / sp.Mul(*(root**exponent for root, exponent in powers.items()))
        found.append((farthest, lambda: farthest))
    return found


def _parametric_candidates(split: Split) -> list[Candidate]:
    """With one law, m and λ are rational in u = 1/w, and λ's logarithmic derivative has one degree at any depth."""
    [(factor, count)], u = split.laws, sp.Symbol("t")
    own = sum(mass * at / (u - at) for at, mass in factor.law.atoms)
    powers = [(own * factor.width, -1), (own * u / (1 + own), count)]
    powers += [(1 + own * factor.width / root, exponent) for root, exponent in split.location_powers.items()]
    exponents: dict[sp.Expr, sp.Expr] = {}
    for base, exponent in powers:
        for part in sp.Mul.make_args(sp.factor(base)):
            inner, power = part.as_base_exp() if part.is_Pow else (part, 1)
            exponents[inner] = exponents.get(inner, sp.S.Zero) + power * exponent

    def location(point: sp.Expr) -> sp.Expr:
        values = ((base.subs(u, point), exponent) for base, exponent in exponents.items() if exponent != 0)
        return sp.Mul(*(held(value, exponent) ** exponent for value, exponent in values))

    # A factor that cancels marks m = ∞, where an edge can be too.
    change = sp.numer(sp.together(sum(exponent * base.diff(u) / base for base, exponent in exponents.items())))
    polynomial = sp.Poly(change * sp.Mul(*(base for base, exponent in exponents.items() if exponent == 0)), u)
    roots = _real_roots(polynomial.all_coeffs()) if polynomial.degree() > 0 else []
    return [_image(root, location) for root in roots]


def _algebraic_candidates(split: Split) -> list[Candidate]:
    """The values of 1/z at which P has a double root in m, or loses one."""
    numbers = [number for factor, _ in split.laws for atom in factor.law.atoms for number in (*atom, factor.width)]
    if not all(number.is_Rational for number in (*numbers, *sum(split.location_powers.items(), ()))):
        raise NoClosedForm(f"The edges have a formula only for rational slopes, masses and widths. {_NUMERICAL}")
    if len(split.laws) == 1 and split.laws[0][1] + sum(map(abs, split.location_powers.values())) > _SHALLOW:
        return _parametric_candidates(split)
    ring, polynomial = eliminated(split)
    in_z, in_m = map(int, polynomial.degrees()[:2])
    limits.at_most(in_m, MOST_ELIMINATED, "the degree in m of P, for the edges of several slope laws,")
    limits.at_most(in_z * in_m, MOST_DEGREE, "the product of P's degrees, for the edges of several slope laws,")
    name = ring.context.names()[1]
    terms = {powers[0]: c for powers, c in polynomial.resultant(polynomial.derivative(name), name).terms()}
    reversal = flint.fmpq_poly([terms.get(j, 0) for j in range(max(terms), min(terms) - 1, -1)])
    return _rational_roots(reversal // reversal.gcd(reversal.derivative()))


def _chosen(split: Split, candidates: list[Candidate], values: dict[sp.Expr, sp.Expr]) -> list[sp.Expr]:
    """The candidates that are edges when the symbols have these values."""
    intervals = solved(FixedProduct(split.unscaled(values).factors)).intervals(digits=20)
    sized = [(near.subs(values).evalf(30), exact) for near, exact in candidates]
    sized = [(size, exact) for size, exact in sized if size.is_real and size.is_finite]
    edges = []
    for end in (sp.Float(end, 25) for low, high in intervals if low != high for end in (low, high)):
        gaps = [abs(size - end) for size, _ in sized]
        if not end.is_zero and not (gaps and min(gaps) < end * 1e-17):
            raise PrecisionError(f"No exact value matches the edge at {end:.6}. {_NUMERICAL}")
        edges.append(sp.S.Zero if end.is_zero else sized[gaps.index(min(gaps))][1]())
    return edges


def exact_edges(split: Split) -> list[sp.Expr]:
    """The ends of the density's intervals, ascending."""
    if split.laws and not split.is_algebraic:
        raise NoClosedForm(f"The edges have no closed form unless each slope's law is made of atoms. {_NUMERICAL}")
    scale, split = split.explicit.mean, split.unscaled()
    if not all(count.is_number for _, count in split.laws):
        raise NoClosedForm(f"These edges have no formula in a symbolic depth. {_NUMERICAL}")
    candidates = _algebraic_candidates(split) if split.laws else _explicit_candidates(split)
    explicit = split.explicit
    symbols = sp.Tuple(explicit.drift, explicit.jumps, *sum(explicit.powers, ())).free_symbols
    values = {symbol: trial_values(symbols)[str(symbol)] for symbol in symbols}
    edges = _chosen(split, candidates, values)
    for depth in (symbol for symbol in symbols if symbol.is_integer):
        # One layer alone leaves a gap above 0, which a second closes.
        alone = _chosen(split, candidates, values | {depth: sp.S.One})
        edges = [
            edge
            if first == edge
            else sp.Piecewise((_multiplied_out(first.subs(depth, 1)), sp.Eq(depth, 1)), (edge, True))
            for edge, first in zip(edges, alone if len(alone) == len(edges) else edges, strict=True)
        ]
    return [scale * edge for edge in edges]
