"""Exact algebra on terms: each is a quotient of polynomials in the parts that are not rational operations.

The polynomials are FLINT's. Their generators are tied by exp(a + b) = exp(a) exp(b), by the addition formulas with
cos² = 1 - sin², and by (b^(1/q))^q = b. A numerator that reduces to 0 proves a zero. A denominator is a product of
numerators that the term divides by, so it is not 0 wherever the term is defined.
"""

from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from functools import partial, reduce
from math import floor, gcd, lcm

from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx, fmpz

from symjac.prover.enclosures import Box
from symjac.prover.terms import HALF, ONE, PI, ZERO, Term, function, number, product, rewritten, total
from symjac.prover.work import BUILDING, TooLarge, Work

Quotient = tuple[fmpq_mpoly, fmpq_mpoly]
Factors = list[tuple[Term, int]]

_HIGHEST_MULTIPLE = 64  # exp(a u) and exp(b u) are powers of one generator, if no higher than this
_MOST_PRODUCTS = 400_000  # of coefficients, in one product of polynomials
_MOST_MONOMIALS = 2000  # of a polynomial that becomes a term again
_LARGEST_FACTORED = 300, 128, 4000  # monomials, total degree, and bits of a coefficient


def _flint(value: Fraction) -> fmpq:
    return fmpq(value.numerator, value.denominator)


def _python(value: fmpq) -> Fraction:
    return Fraction(int(value.p), int(value.q))


def _from_polynomial(polynomial: fmpq_mpoly, meanings: list[Term], divisor: Term = ONE) -> Term:
    if len(polynomial) > _MOST_MONOMIALS:
        raise TooLarge
    return total(
        (product([(divisor, -1), *((m, int(k)) for m, k in zip(meanings, powers, strict=False) if k)]), _python(c))
        for powers, c in polynomial.terms()
    )


class Ring:
    """The generators of one term, and that term as a quotient of polynomials in them."""

    def __init__(self, term: Term, work: Work) -> None:
        self.work = work
        work.spend(BUILDING * len(term.nodes))
        # For each (kind, part): the exponents of the part, or its multiples inside exp or inside sin and cos.
        self._uses: dict[tuple[str, Term], set[Fraction]] = defaultdict(set)
        self._visited: set[Term] = set()
        self._visit(term)
        self._units = {(*key, use): unit for key, uses in self._uses.items() for use, unit in self._common(key, uses)}
        slots = list(dict.fromkeys((kind, part, unit) for (kind, part, _), unit in self._units.items()))
        # Outer generators come first, and cos before sin, so that each relation leads with its own generator.
        names = [(name, part, unit) for kind, part, unit in reversed(slots) for name in kind.split()]
        self._context = fmpq_mpoly_ctx.get(("v", max(1, len(names))), "lex")
        self._generators = dict(zip(names, self._context.gens(), strict=False))
        self._meanings = {
            key: key[1] ** key[2] if key[0] == "power" else function(key[0], key[1] * key[2]) for key in names
        }
        self._one = self._context.constant(1)
        self._known: dict[Term, Quotient] = {}
        self._relations = {
            key: generator**2 + self._generators["sin", *key[1:]] ** 2 - 1
            for key, generator in self._generators.items()
            if key[0] == "cos"
        }
        top, bottom = map(self._reduced, self._quotient(term))
        if bottom.is_zero():
            raise TooLarge  # it is nowhere defined, and has no such form
        common = top.gcd(bottom) * bottom.leading_coefficient()
        self.top, self.bottom = top / common, bottom / common

    def _visit(self, node: Term) -> None:
        if node in self._visited or node.head == "number":
            return
        self._visited.add(node)
        if node.head in ("+", "*"):
            for part in node.args:
                self._visit(part)
            for base, exponent in node.factors():
                if exponent.denominator > 1:
                    self._uses["power", base] |= {exponent % 1, Fraction(1)}
        elif node.head in ("exp", "sin", "cos"):
            for part, multiple in node.args[0].summands():
                self._uses["exp" if node.head == "exp" else "cos sin", part].add(abs(multiple))
        else:
            self._uses["power", node].add(Fraction(1))

    @staticmethod
    def _common(key: tuple[str, Term], uses: set[Fraction]) -> Iterable[tuple[Fraction, Fraction]]:
        """For each use, the unit of which it is a whole multiple."""
        unit = Fraction(gcd(*(use.numerator for use in uses)), lcm(*(use.denominator for use in uses)))
        is_related = max(uses) <= _HIGHEST_MULTIPLE * unit
        if key[0] == "power" and not is_related:
            raise TooLarge
        return ((use, unit if is_related else use) for use in sorted(uses))

    def _times(self, a: fmpq_mpoly, b: fmpq_mpoly) -> fmpq_mpoly:
        if len(a) * len(b) > _MOST_PRODUCTS:
            raise TooLarge
        self.work.spend(1 + len(a) * len(b) // 8)
        return a * b

    def _raised(self, quotient: Quotient, exponent: int) -> Quotient:
        if abs(exponent) > 16 * _HIGHEST_MULTIPLE:
            raise TooLarge
        top, bottom = (reduce(self._times, [part] * abs(exponent), self._one) for part in quotient)
        return (top, bottom) if exponent > 0 else (bottom, top)

    def _product(self, a: Quotient, b: Quotient) -> Quotient:
        return self._times(a[0], b[0]), self._times(a[1], b[1])

    def _sum(self, a: Quotient, b: Quotient) -> Quotient:
        if a[1].is_zero() or b[1].is_zero():
            raise TooLarge
        common = a[1].gcd(b[1])
        left, right = b[1] / common, a[1] / common
        return self._times(a[0], left) + self._times(b[0], right), self._times(a[1], left)

    def _quotient(self, node: Term) -> Quotient:
        if node not in self._known:
            self._known[node] = self._convert(node)
        return self._known[node]

    def _convert(self, node: Term) -> Quotient:
        """A node as a quotient of polynomials in the generators. Exponentials and waves of sums are multiplied out."""
        one = self._one
        if node.head == "number":
            return one * node.fast_data[0], one
        if node.head == "+":
            parts = ((self._quotient(part), _flint(weight)) for part, weight in node.summands())
            return reduce(self._sum, ((top * weight, bottom) for (top, bottom), weight in parts))
        if node.head == "*":
            return reduce(self._product, (self._power(base, exponent) for base, exponent in node.factors()))
        if node.head not in ("exp", "sin", "cos"):
            unit = self._units["power", node, Fraction(1)]
            return self._generators["power", node, unit] ** unit.denominator, one
        kind = "exp" if node.head == "exp" else "cos sin"
        multiples = [(part, c, self._units[kind, part, abs(c)]) for part, c in node.args[0].summands()]
        if kind == "exp":
            powers = (self._raised((self._generators[kind, p, unit], one), int(c / unit)) for p, c, unit in multiples)
            return reduce(self._product, powers)
        cosine, sine, times = one, one * 0, self._times
        for part, multiple, unit in multiples:
            c, s = (
                self._generators["cos", part, unit],
                self._generators["sin", part, unit] * (1 if multiple > 0 else -1),
            )
            for _ in range(int(abs(multiple) / unit)):
                cosine, sine = times(cosine, c) - times(sine, s), times(sine, c) + times(cosine, s)
        return cosine if node.head == "cos" else sine, one

    def _power(self, base: Term, exponent: Fraction) -> Quotient:
        top, bottom = self._quotient(base)
        whole = self._raised((top, bottom), exponent // 1)
        if exponent.denominator == 1:
            return whole
        unit = self._units["power", base, exponent % 1]
        root, degree = self._generators[key := ("power", base, unit)], unit.denominator
        if top != root**degree and key not in self._relations:
            # The generator stands for the root times the base's denominator, which makes its relation monic.
            self._relations[key] = root**degree - self._times(top, self._raised((bottom, self._one), degree - 1)[0])
            self._meanings[key] *= self.term(bottom)
        return self._product(whole, self._raised((root, bottom), int(exponent % 1 / unit)))

    def _reduced(self, polynomial: fmpq_mpoly) -> fmpq_mpoly:
        for index, key in enumerate(self._generators):
            if (relation := self._relations.get(key)) is not None:
                rounds = max(0, polynomial.degrees()[index]) // relation.degrees()[index]
                if len(polynomial) * min(len(relation) ** rounds, (rounds + 1) ** len(relation)) > _MOST_PRODUCTS:
                    raise TooLarge
                polynomial %= relation
                self.work.spend(len(polynomial))
        return polynomial

    def term(self, polynomial: fmpq_mpoly, divisor: Term = ONE) -> Term:
        """A sum of monomials, each over the divisor."""
        self.work.spend(BUILDING * min(len(polynomial), _MOST_MONOMIALS))
        return _from_polynomial(polynomial, list(self._meanings.values()), divisor)

    def factors(self) -> Factors:
        """Irreducible factors, with their exponents. The first is a rational."""
        scale, found = Fraction(1), []
        for polynomial, side in ((self.top, 1), (self.bottom, -1)):
            height = max((c.height_bits() for c in polynomial.coeffs()), default=0)
            sizes = len(polynomial), polynomial.total_degree(), height
            if all(size <= most for size, most in zip(sizes, _LARGEST_FACTORED, strict=True)):
                self.work.spend(len(polynomial) * max(1, int(polynomial.total_degree())) * 4)
                content, parts = polynomial.factor()
            else:
                content, parts = fmpq(1), [(polynomial, 1)]
            scale *= _python(content) ** side
            found += [(self.term(part), side * int(exponent)) for part, exponent in parts]
        return [(number(scale), 1), *found]


def expanded(term: Term, work: Work) -> Term:
    """A sum of monomials over one denominator. Terms that algebra finds equal have the same form."""
    if not term.args:
        return term
    ring = Ring(term, work)
    return ring.term(ring.top, ring.term(ring.bottom))


def distributed(term: Term, work: Work) -> Term:
    """With products of sums multiplied out, and with denominators and the arguments of functions as they are."""
    if term.head == "+":
        return total((distributed(part, work), weight) for part, weight in term.summands())
    result = ONE
    for base, exponent in term.factors():
        if base.head != "+" or exponent.denominator > 1 or not 0 < exponent <= _HIGHEST_MULTIPLE:
            others, times = [(base**exponent, Fraction(1))], 1
        else:
            others, times = distributed(base, work).summands(), int(exponent)
        for _ in range(times):
            if (count := len(result.summands()) * len(others)) > _MOST_MONOMIALS:
                raise TooLarge
            work.spend(BUILDING * count)
            result = total((a * b, c * d) for a, c in result.summands() for b, d in others)
    return result


def by_powers(term: Term, base: Term, work: Work) -> dict[Fraction, Term]:
    """Coefficients c_k with term = Σ c_k base^k. They may hold the base inside a function or a denominator."""
    groups = defaultdict(list)
    for part, weight in distributed(term, work).summands():
        powers = dict(part.factors())
        groups[powers.pop(base, Fraction(0))].append((product(powers.items()), weight))
    return {exponent: total(group) for exponent, group in groups.items()}


def coefficients(term: Term, variable: Term, work: Work) -> list[Term] | None:
    """[c_0, c_1] or [c_0, c_1, c_2], if a term is linear or quadratic in a symbol."""
    if any(variable in node.symbols and node.head not in ("+", "*", "symbol") for node in term.nodes):
        return None
    try:
        found = by_powers(term, variable, work)
    except TooLarge:
        return None
    if not {0} < {0, *found} <= {0, 1, 2} or any(variable in c.symbols for c in found.values()):
        return None
    return [found.get(Fraction(k), ZERO) for k in range(int(max(found)) + 1)]


def separated_roots(term: Term, box: Box) -> Term:
    """The same inside the box, with a root of a product of positive factors as a product of roots."""

    def separate(node: Term) -> Term:
        bases = [
            (base.factors() if all(box.inner_sign(b) > 0 for b, _ in base.factors()) else [(base, 1)], e)
            for base, e in node.factors()
        ]
        return product((b, k * e) for parts, e in bases for b, k in parts)

    return rewritten(term, lambda node: separate(node) if node.head == "*" else node)


def logarithm(u: Term, box: Box) -> Term:
    """log u, as a sum if u is a product of factors that are positive inside the box."""
    (part, weight), *others = u.summands()
    if others or weight < 0 or not all(box.inner_sign(base) > 0 for base, _ in part.factors()):
        return function("log", u)
    return total(
        (function("log", base), exponent) for base, exponent in [(number(weight), Fraction(1)), *part.factors()]
    )


def elementary(term: Term, box: Box, work: Work) -> Term:
    """The same on the open box, with few kinds of function, and with their arguments in a standard form."""
    return rewritten(term, partial(_standard, box, work))


def _signed_factors(term: Term, box: Box, work: Work) -> Factors:
    """Factors that are positive inside the box, and a last one that holds those whose signs are not evident."""
    (scale, _), *others = Ring(term, work).factors()
    value, positive, rest = scale.data[0], [], []
    for part, side in ((abs(value.numerator), 1), (value.denominator, -1)):
        primes = fmpz(part).factor() if 0 < part < 2**64 else [(part, 1)]
        positive += [(number(int(prime)), side * int(count)) for prime, count in primes]
    for factor, exponent in others:
        if sign := box.inner_sign(factor):
            positive.append((factor * sign, exponent))
            value *= sign ** abs(exponent)
        else:
            rest.append((factor, exponent))
    return [*positive, (product(rest) * ((value > 0) - (value < 0)), 1)]


def _standard(box: Box, work: Work, node: Term) -> Term:
    """One node in the functions that the ring knows: sinh, cosh and tanh by exp, their inverses by log, and so on."""
    if node.head == "+":  # with new operands, a constructor may have drawn out a sign or a number
        return node
    if node.head == "*":
        whole = [(base, exponent) for base, exponent in node.factors() if exponent.denominator == 1]
        roots = [(_signed_factors(base, box, work), e) for base, e in node.factors() if e.denominator > 1]
        return product([*whole, *((part, count * e) for parts, e in roots for part, count in parts)])
    if len(node.args) != 1:
        return node
    u, again = expanded(node.args[0], work), partial(_standard, box, work)

    def of(name: str, argument: Term) -> Term:
        return total((again(part), weight) for part, weight in function(name, argument).summands())

    match node.head:
        case "sinh" | "cosh":
            return (of("exp", u) + of("exp", -u) * (1 if node.head == "cosh" else -1)) * HALF
        case "tanh":
            return 1 - 2 * (of("exp", 2 * u) + 1) ** -1
        case "erfc":
            return 1 - function("erf", u)
        case "acos":
            return PI / 2 - function("asin", u)
        case "asinh" | "acosh":
            return of("log", u + again((u**2 + (1 if node.head == "asinh" else -1)) ** HALF))
        case "atanh":
            return (of("log", 1 + u) - of("log", 1 - u)) * HALF
        case "log":
            return total((function("log", part), count) for part, count in _signed_factors(u, box, work))
        case "exp":
            logs = [(part, weight) for part, weight in u.summands() if part.head == "log"]
            return function("exp", u - total(logs)) * product((part.args[0], weight) for part, weight in logs)
        case "sin" | "cos":
            return _wave(node.head, u)
        case "gamma" | "rgamma":  # Γ(u) = Γ(u + 1)/u, up to a constant part of 8
            steps = max(0, min(32, 8 - floor(dict(u.summands()).get(ONE, 0))))
            side = 1 if node.head == "gamma" else -1
            is_finite = side > 0 or box.inner_sign(u + steps) > 0
            shifted = (function("gamma", u + steps), side) if is_finite else (function("rgamma", u + steps), 1)
            return product([shifted, *((u + k, -side) for k in range(steps))])
    return function(node.head, u)


def _wave(name: str, angle: Term) -> Term:
    """By the addition formulas, with multiples of π and inverse functions taken out of the angle."""
    cosine, sine = ONE, ZERO
    special = [(p, k) for p, k in angle.summands() if p is PI or (p.head in ("asin", "atan") and k in range(-4, 5))]
    turns = [(function("cos", rest), function("sin", rest)) for rest in (angle - total(special),)]
    for part, multiple in special:
        if part is PI:
            turns.append((function("cos", PI * multiple), function("sin", PI * multiple)))
        else:
            u = part.args[0] * (1 if multiple > 0 else -1)
            pair = ((1 - u**2) ** HALF, u) if part.head == "asin" else ((1 + u**2) ** -HALF, u * (1 + u**2) ** -HALF)
            turns += [pair] * abs(int(multiple))
    for c, s in turns:
        cosine, sine = cosine * c - sine * s, sine * c + cosine * s
    return cosine if name == "cos" else sine


def reduces_to_zero(term: Term, box: Box, work: Work) -> bool:
    """Whether algebra shows a term to be 0 wherever it is defined inside the box."""
    for rounds in range(3):  # a rewriting can uncover roots and logarithms that another one simplifies
        try:
            term = elementary(term, box, work) if rounds else term
            if Ring(term, work).top.is_zero():
                return True
        except TooLarge:
            continue
    return False


def minor_sums(matrix: list[list[Term]], work: Work) -> list[Term]:
    """The sums of the principal minors of each size, by Faddeev and LeVerrier's recursion."""
    size, parts = (
        len(matrix),
        list(dict.fromkeys(p for row in matrix for e in row for p, _ in e.summands() if p is not ONE)),
    )
    context = fmpq_mpoly_ctx.get(("v", max(1, len(parts))), "lex")
    generators, zero = {ONE: context.constant(1), **dict(zip(parts, context.gens(), strict=False))}, context.constant(0)
    a = [[sum((generators[part] * _flint(c) for part, c in entry.summands()), zero) for entry in row] for row in matrix]
    power, sums = a, []
    for k in range(1, size + 1):
        trace = sum((power[i][i] for i in range(size)), zero) / k
        work.spend(BUILDING * len(trace) + size * sum(len(entry) for row in power for entry in row))
        sums.append(_from_polynomial(trace, parts))
        rest = [[trace * int(i == j) - power[i][j] for j in range(size)] for i in range(size)]
        power = [[sum((a[i][h] * rest[h][j] for h in range(size)), zero) for j in range(size)] for i in range(size)]
    return sums
