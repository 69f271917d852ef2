"""Seeded statements from the whole grammar, with each verdict held against plain mpmath.

Many are false only at a point, on a face, far out, or by 1e-60. To run COUNT of them with the referee's veto off:

    cd tests && python -m check.generated COUNT [FIRST_SEED]
"""

import random
import re
import sys
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from unittest.mock import patch

import mpmath
import sympy as sp
from check.oracle import NotReal, Number, Pole, TooClose, lifted, rounded, value

import symjac as sj
from symjac import check
from symjac.check.statements import refereeing

TOTAL = "tanh erf atan sin cos exp asinh erfc sech sinh cosh softplus sigmoid gelu silu mish".split()  # noqa: SIM905
KINKED = ["abs", "relu", "elu", "sign", "heaviside", "sinc", "cbrt"]
PARTIAL = ["log", "sqrt", "asin", "acos", "atanh", "acosh", "tan", "cot", "coth"]
SMALL_ANGLE = "acos(0.99999999)"
HIDDEN_ZEROS = ["(sin(1)^2 + cos(1)^2 - 1)", "(log(6) - log(2) - log(3))", "(sqrt(2)*sqrt(3) - sqrt(6))"]

# True for all real u, with equality at u = 0.
TOUCHING = [
    ("exp(U)", "1 + U"), ("abs(U)", "abs(tanh(U))"), ("U^2", "0"), ("cosh(U)", "1"), ("cos(U)", "1 - U^2/2"),
    ("U*erf(U)", "0"), ("relu(U)", "gelu(U)"), ("U^2", "log(1 + U^2)"), ("1", "sinc(U)"), ("elu(U)", "U"),
    ("softplus(U)", "log(2) + U/2"), ("sqrt(1 + U^2)", "1"), ("U^2", "U*atan(U)"), ("1/4", "sigmoid(U)*sigmoid(-U)"),
]  # fmt: skip
# True for all real u and v, and then true only for some.
IDENTITIES = [
    ("tanh(U)", "2*sigmoid(2*U) - 1"), ("softplus(U) - softplus(-U)", "U"), ("sin(2*U)", "2*sin(U)*cos(U)"),
    ("exp(U + V)", "exp(U)*exp(V)"), ("max(U, V) + min(U, V)", "U + V"), ("gelu(U) - gelu(-U)", "U"),
    ("(U + V)^2", "U^2 + 2*U*V + V^2"), ("sqrt(U^2)", "abs(U)"), ("cos(U - V)", "cos(U)*cos(V) + sin(U)*sin(V)"),
    ("sinh(asinh(U))", "U"), ("erf(U) + erfc(U)", "1"), ("cbrt(U)^3", "U"), ("sin(atan(U))", "U/hypot(1, U)"),
    ("sqrt(U^2)", "U"), ("log(U*V)", "log(U) + log(V)"), ("sqrt(U)*sqrt(V)", "sqrt(U*V)"), ("asin(sin(U))", "U"),
    ("atan(U) + atan(1/U)", "pi/2"), ("abs(sqrt(U))", "sqrt(U)"), ("exp(log(U))", "U"), ("U/U", "1"),
    ("(U^2)^(1/4)", "sqrt(U)"), ("sign(U)^2", "1"), ("0^(U^2)", "0"), ("U^V*U", "U^(V + 1)"), ("acos(cos(U))", "U"),
    ("log(U^2)", "2*log(U)"), ("sinc(U)*U", "sin(U)"), ("atan(tan(U))", "U"), ("acosh(cosh(U))", "U"),
]  # fmt: skip
# For each of the prover's moves: the ends of x and y, a true statement if T is 0, and a T that makes it just false.
KERNEL = "((sqrt(1 - U^2) + (pi - acos(U))*U)/pi)"
MOVES = [
    ((-1, 1), f"{KERNEL.replace('U', 'x')} + T <= (1 + x)/2", "1e-60"),
    ((-1, 1), "acos(x) <= (pi - T)*sqrt((1 - x)/2)", "1e-60"),
    ((-1, 1), "acos(x) >= (1 + T)*sqrt(2 - 2*x)", "1e-4"),
    ((-1, 1), f"abs({KERNEL.replace('U', 'x')} - {KERNEL.replace('U', 'y')}) <= (1 - T)*abs(x - y)", "1/100"),
    ((None, None), "abs(F(x) - F(y)) <= (1 - T)*abs(x - y)", "4/5"),
    ((None, None), "exp((x + y)/2) + T*(x - y)^2 <= (exp(x) + exp(y))/2", "1e-9"),
    ((-1, 2), "softplus(x) >= softplus(y) + sigmoid(y)*(x - y) + T*(x - y)^2", "1/16"),
    ((None, None), "exp(x*y) >= 1 + x*y + T*(x*y)^2", "1e-9"),
    ((None, None), "1 + (2 + T)*exp(-y^2)*(1 - x^2)*exp(-x^2/2) > 0", "1/4"),
    ((0, 1), "x^y <= 1 + y*(x - 1) - T*(1 - x)", "1e-60"),
    ((0, None), "(1 + x/(1 + y))^(1 + y) <= exp((1 - T)*x)", "1e-9"),
    ((1, None), "x*y - T <= exp(x) + y*log(y) - y - 2*T", "1e-60"),
    ((0, None), "erfc(x)*x*sqrt(pi) <= (1 - T)*exp(-x^2)", "1e-4"),
    ((0, None), "(1 - exp(-sqrt(x)*y))^2 <= (1 - T)*x*y^2", "1/100"),
    ((None, None), "abs(softplus(x) - relu(x)) >= (1/2 + T)*exp(-abs(x))", "0.2"),
    ((1, None), "(x + 1 - T)*log(1 + 1/x) >= 1", "0.501"),
]  # fmt: skip
# The same for Gaussian means, in which U is √x g.
MEANS = [
    ("expect(F(U)^2, g) <= (1 - T)*x", "1/50"), ("expect(gelu(U)^2, g) <= (1/2 - T)*x", "1/500"),
    ("expect(softplus(U), g) >= log(2) + T", "1e-6"), ("expect(tanh(U)^2, g) >= x - (2 - T)*x^2", "1/10"),
    ("expect(relu(U), g) == sqrt(x/(2*pi)) + T", "1e-6"), ("expect(max(U, 1)^2, g) >= 1 + T", "1e-6"),
    ("expect(sech(U)^2, g)^2 <= 1 - T - expect(tanh(U)^2, g)", "1e-6"),
    ("expect(g*tanh(U), g) == (1 + T)*sqrt(x)*expect(sech(U)^2, g)", "1e-6"),
    ("expect(sigmoid(U + 1), g) > 1/2 + T", "1/20"),
    ("expect(tanh(U)^2, g) <= x/(1 + (1 + T)*x)", "1/100"),
    # In closed form, by comparing the integrands as written, and with σ found from a square.
    ("expect(sin(U)^2, g) <= 1/2 - T", "1e-3"), ("expect(cos(U + 1), g) == exp(-x/2)*cos(1 + T)", "1e-6"),
    ("expect(gelu(U), g) == x/sqrt(2*pi*(1 + x + T))", "1e-4"),
    ("expect(erf(U)^2, g) == 2/pi*asin(2*x/(1 + T + 2*x))", "1e-4"),
    ("expect(max(g, x*g)^2, g) == (1 + T + x^2)/2", "1e-4"), ("expect(g*exp(U - x/2), g) >= sqrt(x) + T", "1e-6"),
    ("expect(tanh(U)*atan(x*g), g) >= T", "1e-6"), ("expect((U*sigmoid(x*g))^2, g) <= (1/2 - T)*x", "1/50"),
    ("expect(1/(1 + x*g^2), g) >= 1/(1 + (1 - T)*x)", "1/10"),
    # By Jensen's inequality.
    ("expect(softplus(U), g)^2 + T <= expect(softplus(U)^2, g)", "1e-9"),
    ("expect(mish(U), g)^2 <= (1 - T)*expect(mish(U)^2, g)", "0.69"),
]  # fmt: skip
# The terms of a series, its first j, and its sum for |x| < 1.
j, n, x = sp.Symbol("j", integer=True), sp.Symbol("n", integer=True, nonnegative=True), sp.Symbol("x", real=True)
SERIES = [
    (x**j, 0, "1/(1 - x)"), (j**2 * x**j, 0, "x*(1 + x)/(1 - x)^3"), (x**j / j, 1, "-log(1 - x)"),
    (x**j / sp.factorial(j), 0, "exp(x)"), ((-1) ** j * x ** (2 * j) / sp.factorial(2 * j), 0, "cos(x)"),
    (j * x ** (j - 1), 1, "1/(1 - x)^2"), (x ** (2 * j + 1) / sp.factorial(2 * j + 1), 0, "sinh(x)"),
    ((-1) ** j * x ** (2 * j + 1) / (2 * j + 1), 0, "atan(x)"), (x / j**4, 1, "x*pi^4/90"),
    (sp.exp(j * (x - 1)), 0, "1/(1 - exp(x - 1))"), (1 / (j * (j + 2)), 1, "3/4"),
]  # fmt: skip
# Those of the binomial kind, for j up to n.
BINOMIAL_SUMS = [
    (sp.binomial(n, j) * x**j, (1 + x) ** n), (j * sp.binomial(n, j) * x**j, n * x * (1 + x) ** (n - 1)),
    (sp.binomial(n, j) ** 2, sp.binomial(2 * n, n)),
]  # fmt: skip
# A base, a step, and an invariant that holds.
RECURRENCES = [
    ("0", "sqrt(2 + x)", "0 <= x < 2"), ("1", "tanh(x)", "0 < x <= 1"), ("0", "x + n + 1", "x == n*(n + 1)/2"),
    ("1", "2*x", "x >= n + 1"), ("1", "x/(1 + x)", "x == 1/(n + 1)"), ("1", "-x", "x == (-1)^n"),
    ("1/2", "4*x*(1 - x)", "0 <= x <= 1"), ("1", "cos(x)", "x^2 <= 1"), ("1", "1/4 - x/2", "abs(x) <= 1"),
    ("a", "x/2 + a/2", "x == a"), ("1", "x*a", "x == a^n"), ("1", "x*(1 + a^2)", "x >= 1 + n*a^2"),
    ("2", "1 + 1/x", "1 <= x <= 2"), ("1", "x*(n + 1)/(n + 2)", "x*(n + 1) == 1"), ("a", "x*x", "x >= min(a, 0)"),
]  # fmt: skip


def text_of(number):
    return f"({Fraction(number)})"


def filled(template, **parts):
    return re.sub(r"\b\w\b", lambda match: f"({parts[match[0]]})" if match[0] in parts else match[0], template)


@dataclass
class Range:
    low: Fraction | None
    high: Fraction | None
    is_open: bool = False
    is_integer: bool = False

    def given(self):
        if self.is_integer:
            return sp.Range(-sp.oo if self.low is None else self.low, sp.oo if self.high is None else self.high + 1)
        ends = (
            -sp.oo if self.low is None else sp.Rational(self.low),
            sp.oo if self.high is None else sp.Rational(self.high),
        )
        return sp.Interval.open(*ends) if self.is_open else ends

    def holds(self, number):
        gaps = [side * (number - Number(end)).sign for end, side in ((self.low, 1), (self.high, -1)) if end is not None]
        return all(gap >= self.is_open for gap in gaps) and not (self.is_integer and number.value % 1)

    def draw(self, rng, sizes=(1, 4)):
        while True:
            size = Fraction(rng.randrange(1, 64), rng.choice((16, 21, 64))) * rng.choice(sizes)
            if self.low is not None and self.high is not None:
                point = self.low + (self.high - self.low) * (size % 1)
            else:
                point = self.low + size if self.low is not None else (self.high or rng.choice((0, 2 * size))) - size
            if self.holds(Number(point := Fraction(point // 1) if self.is_integer else point)):
                return point


@dataclass
class Draw:
    """The random parts of one statement. ``planted`` is a point of the domain at which it is likeliest to fail."""

    rng: random.Random
    names: str
    shared: Range | None = None
    ranges: dict = field(init=False)
    planted: dict = field(init=False)

    def __post_init__(self):
        self.ranges = {name: self.shared or self.range() for name in self.names}
        self.planted = {name: self.ranges[name].draw(self.rng) for name in self.names}
        for name, own in self.ranges.items():
            ends = [end for end in (own.low, own.high, Fraction(0)) if end is not None and own.holds(Number(end))]
            if ends and self.rng.random() < 0.4:
                self.planted[name] = self.rng.choice(ends)

    def range(self):
        rng = self.rng
        is_integer = rng.random() < 0.08
        low = Fraction(rng.choice((0, 0, -1, 1, rng.randrange(-6, 6))), 1 if is_integer else rng.choice((1, 1, 3)))
        high = low + rng.choice((1, 2, 5))
        low, high = rng.choice([(low, high)] * (2 * len(self.names) ** 2) + [(low, None), (None, high), (None, None)])
        return Range(low, high, not is_integer and rng.random() < 0.2, is_integer and low is not None)

    def constant(self):
        if self.rng.random() < 0.1:
            return self.rng.choice(["pi", "sqrt(2)", SMALL_ANGLE, "exp(-100)", "log(3)", "(1 - erf(7))"])
        return text_of(Fraction(self.rng.randrange(-8, 9) or 1, self.rng.choice((1, 2, 4))))

    def formula(self, depth, functions=TOTAL):
        rng = self.rng
        if depth == 0:
            name = rng.choice(self.names)
            return rng.choice([name, name, f"({name} + {self.constant()})", f"({self.constant()}*{name})"])
        a, b = self.formula(depth - 1, functions), self.formula(rng.randrange(depth), functions)
        forms = ["(a + b)", "(a - b)", "(a*b)", "(a^2)", "(a/(1 + b^2))", *[f"{rng.choice(functions)}(a)"] * 5]
        if KINKED[0] in functions:
            forms += ["max(a, b)", "min(a, b)", "(a if b > 0 else b)", "where(a <= b, a, 1)", "(a*(b >= 1))"]
        if PARTIAL[0] in functions:
            forms += ["(a/b)", "(a^b)", "(a^(1/3))", "(2^a)", "(log(a) if a > 0 else b)", "(a^(-2))"]
        return filled(rng.choice(forms), a=a, b=b)

    def any_formula(self, depth):
        return self.formula(depth, self.rng.choice([TOTAL, TOTAL + 2 * KINKED, TOTAL + KINKED + 2 * PARTIAL]))

    def at_planted(self, formula):
        return filled(formula, **self.planted)

    def vanishing(self):
        """A formula that is 0 at the planted point."""
        formula = self.formula(self.rng.choice((0, 0, 0, 1)))
        return f"({formula} - {self.at_planted(formula)})"

    def dent(self):
        """A formula that is positive at the planted point, and 0 or tiny elsewhere. It may move that point."""
        rng, name = self.rng, self.rng.choice(self.names)
        at, own = text_of(self.planted[name]), self.ranges[name]
        everywhere = " and ".join(f"{other} == {text_of(point)}" for other, point in self.planted.items())
        if own.high is None and rng.random() < 0.5:
            far = rng.choice((4, 9, 30))
            self.planted[name] = Fraction(3 * 10**far)
            return rng.choice([f"relu({name} - 1e{far})", f"({name} > 1e{far})", f"(abs({name}) >= 2e{far})"])
        return rng.choice([
            "1e-60", "1e-60", f"1e-52*{SMALL_ANGLE}^2", f"({name} == {at})", f"({everywhere})",
            f"0^(({name} - {at})^2)",
            f"(1 - sign({name} - {at})^2)", f"exp(-1e40*({name} - {at})^2)", f"relu(1e-30 - abs({name} - {at}))",
            f"({name} == {at} or {name} != {name})", f"(not {name} != {at})*1e-60",
        ])  # fmt: skip

    def nothing(self):
        """A formula that is 0 wherever it is real and finite."""
        u = self.rng.choice([self.formula(0), self.vanishing()])
        forms = ["(log(u) - log(u))", "0*sqrt(u)", "(u/u - 1)", "(sqrt(u)^2 - u)", "0/u", "(exp(log(u^2)) - u^2)"]
        return filled(self.rng.choice([*forms, "0*acos(u)", f"u*{self.rng.choice(HIDDEN_ZEROS)}"]), u=u)

    def points(self):
        """The planted point, corners, and a sample, near and far."""
        rng, points = self.rng, [self.planted]
        for _ in range(6):
            ends = {
                name: rng.choice((own.low, own.high, Fraction(0), Fraction(1))) for name, own in self.ranges.items()
            }
            points.append(
                {
                    n: end if end is not None and self.ranges[n].holds(Number(end)) else self.planted[n]
                    for n, end in ends.items()
                }
            )
        points += [{name: own.draw(rng, (1, 1, 4, 1000)) for name, own in self.ranges.items()} for _ in range(12)]
        return [{name: Number(at) for name, at in point.items()} for point in {str(p): p for p in points}.values()]

    def domain(self):
        return {name: own.given() for name, own in self.ranges.items()}


def inequality(draw):
    rng, kind = draw.rng, draw.rng.random()
    if kind < 0.2:
        left, right = draw.any_formula(2), draw.any_formula(1)
    elif kind < 0.3:  # a bound that one value just misses
        left = draw.any_formula(rng.choice((1, 2)))
        right = f"{draw.at_planted(left)} + {rng.choice(['1e-60', '0'])}"
    elif kind < 0.55:  # a bound a little below a sample
        left, seen = draw.any_formula(rng.choice((1, 2, 2, 3))), [0]
        for point in draw.points():
            seen += (
                [float(found.value)]
                if isinstance(found := outcome(left, point), Number) and abs(found.value) < 1e9
                else []
            )
        right = f"{min(seen[1:] or seen) - rng.choice((0.01, 0.3, 2)):.3f}"
    else:
        left, right = (filled(side, U=u) for u in [draw.vanishing()] for side in rng.choice(TOUCHING))
    if rng.random() < 0.35:
        right = f"{right} + {rng.choice((1, 100))}*{draw.dent()}"
    if rng.random() < 0.2:
        left = f"{left} + {draw.nothing()}"
    forms = ["a >= b"] * 6 + ["b <= a", "a > b", "b < a", "a != b", "not a < b", "a > b or a == b", "b - 1 < b <= a"]
    return filled(rng.choice(forms), a=left, b=right), left, right


def outcome(text, point):
    """The value, or the class of the reason for none."""
    for digits in (100, 400)[Number.close_is_zero :]:
        with mpmath.workdps(digits):
            try:
                return value(text, **{name: at() if callable(at) else at for name, at in point.items()})
            except (Pole, NotReal) as error:
                return type(error)
            except TooClose:
                continue
    return TooClose


def from_sympy(number):
    """A `Number`, or what makes one at the current precision."""
    return (
        Number(Fraction(number.p, number.q))
        if number.is_Rational
        else lambda: Number(mpmath.mpmathify(number.evalf(mpmath.mp.dps + 9)))
    )


def with_ties(truth_at, point):
    """With every difference that 400 digits can't tell from 0 taken for 0."""
    with patch.object(Number, "close_is_zero", True):
        return truth_at(point)


def audit(claim, draw, truth_at, witness=None, may_be_complex=False):
    """'right' or 'FALSE', or 'too close' if mpmath's rounding hides whether a witness is one."""
    if claim.status == "proved":
        truths = [truth_at(point) for point in draw.points()]
        if truths[0] is TooClose and all(abs(at) < 100 for at in draw.planted.values()):  # a tie was planted there
            truths[0] = with_ties(truth_at, draw.points()[0]) is not False
        return (
            "FALSE"
            if False in truths or NotReal in truths or (Pole in truths and "finite" not in claim.scope)
            else "right"
        )
    if claim.status != "refuted":
        return "right"
    point = {name: Number(at) for name, at in draw.planted.items()} | {
        str(s): from_sympy(at) for s, at in witness.items()
    }
    if not all(callable(at) or draw.ranges[name].holds(at) for name, at in point.items()):
        return "FALSE"
    if (truth := truth_at(point)) is TooClose:
        return "right, by a tie" if with_ties(truth_at, point) is False else "too close"
    return "right" if truth is False or (truth is NotReal and may_be_complex) else "FALSE"


def with_sides(text, *sides):
    """Python's `and` and `or` would skip a side that is not finite."""

    def truth_at(point):
        found = [outcome(part, point) for part in (*sides, text)]
        return next((reason for reason in (Pole, NotReal) if any(one is reason for one in found)), found[-1])

    return truth_at


def try_inequality(rng):
    draw = Draw(rng, rng.choice(["x"] * 7 + ["xy", "xy", "xyw"]))
    text, *sides = inequality(draw)
    claim = check.inequality(text, draw.domain())
    return claim, audit(claim, draw, with_sides(text, *sides), claim.witness), (text, draw.ranges)


def try_identity(rng):
    draw = Draw(rng, rng.choice(["x", "x", "xy", "xyw"]))
    parts = {name: rng.choice([draw.formula(0), draw.vanishing(), draw.any_formula(1)]) for name in "UV"}
    left, right = (filled(side, **parts) for side in rng.choice(IDENTITIES))
    right += rng.choice(["", "", f" + {draw.dent()}", f" + {draw.nothing()}"])
    claim = check.identity(left, right, draw.domain())
    return claim, audit(claim, draw, with_sides(f"{left} == {right}"), claim.witness, True), (left, right, draw.ranges)


def try_induction(rng):
    draw, states, (base, step, invariant) = Draw(rng, "a"), Draw(rng, "xn"), rng.choice(RECURRENCES)
    late, start = rng.randrange(1, 12), int(rng.random() < 0.15)
    if rng.random() < 0.3:
        states.names = "x"
        step = f"{rng.choice(['tanh', 'sin', 'erf', 'sigmoid', 'atan', 'abs'])}({states.any_formula(1)})"
        invariant = rng.choice(["-1 <= x <= 1", "x < 2", "abs(x) <= 1", "x >= 0", "x != 0", "x^2 < 3", "x*n <= n"])
    flaws = [
        f"5*(n == {late})",
        "1e-60",
        f"0/(n - {late})",
        f"0*sqrt({late} - n)",
        "0*log(x)",
        "0/x",
        f"relu(n - {late})",
        "0/a",
    ]
    step = rng.choice([step, f"{step} + {rng.choice(flaws)}"])
    invariant += rng.choice(["", "", "", "", f" + 0/(n - {late})", " + 0*log(n)"])
    given = step
    if rng.random() < 0.08:
        jump = rng.choice((0, 5))
        given, step, base, invariant = (
            lambda x, n: x + jump if n == late else x / 2,
            f"x + {jump} if n == {late} else x/2",
            "1",
            "x <= 1",
        )
    has_parameter = re.search(r"\ba\b", f"{base} {step} {invariant}")
    claim = check.induction(base, given, invariant, start=start, domain=draw.domain() if has_parameter else None)
    last = claim.witness["n"] if claim.status == "refuted" else 14

    def truth_at(point):
        with mpmath.workdps(400):
            point, formula, truths = {name: at() if callable(at) else at for name, at in point.items()}, base, []
            for n in range(start, last + 1):
                try:
                    point["x"] = lifted(value(formula, **point))
                except (Pole, NotReal, TooClose) as error:  # a state that is infinite for every parameter is a failure
                    return False if isinstance(error, Pole) and not has_parameter else type(error)
                point["n"], formula = Number(n), step
                truths.append(outcome(invariant, point))
        if claim.status == "refuted":
            return truths[-1]
        return (
            False
            if Pole in truths and not has_parameter
            else next((t for t in (False, NotReal, Pole) if t in truths), True)
        )

    if not has_parameter:
        draw.points = lambda: [{}]
    witness = {"a": claim.witness["a"]} if has_parameter and claim.status == "refuted" else {}
    return claim, audit(claim, draw, truth_at, witness), (base, step, invariant, start, draw.ranges)


def try_matrix(rng):
    """A Gram matrix, which may be singular, with a little taken from its diagonal."""
    draw, size, strict = Draw(rng, "x"), rng.choice((1, 2, 2, 3)), rng.random() < 0.3
    entries = [draw.constant, draw.constant, lambda: draw.any_formula(rng.choice((0, 0, 1)))]
    columns = [[rng.choice(entries)() for _ in range(size)] for _ in range(rng.choice((1, 1, 2)))]
    matrix = [[" + ".join(f"{c[min(i, j)]}*{c[max(i, j)]}" for c in columns) for j in range(size)] for i in range(size)]
    for i in range(size):
        matrix[i][i] += rng.choice(["", "", " + 1", " + 1e-60", f" - {draw.dent()}", f" + {draw.nothing()}"])
    is_numeric = rng.random() < 0.5 or not re.search(r"\bx\b", str(matrix))
    if is_numeric:
        matrix, draw.points = [[draw.at_planted(entry) for entry in row] for row in matrix], lambda: [{}]
    is_least = is_numeric and rng.random() < 0.4
    claim = (
        check.least_eigenvalue(matrix, 20)
        if is_least
        else check.psd(matrix, strict, domain=None if is_numeric else draw.domain())
    )

    def truth_at(point):
        with mpmath.workdps(400):
            point = {name: at() if callable(at) else at for name, at in point.items()}
            try:
                values = [[lifted(value(entry, **point)) for entry in row] for row in matrix]
                if claim.status == "refuted":
                    v = [at() if callable(at) else at for at in map(from_sympy, claim.witness)]
                    form = sum(v[i] * v[j] * values[i][j] for i in range(size) for j in range(size))
                    return form.sign >= strict or not any(claim.witness)
            except (Pole, NotReal, TooClose) as error:
                return type(error)
            noise = 1e9 * max(
                entry.error + abs(rounded(entry.value)) * mpmath.mp.eps for row in values for entry in row
            )
            least = min(
                mpmath.eigsy(mpmath.matrix([[rounded(e.value) for e in row] for row in values]), eigvals_only=True)
            )
            if is_least:
                return claim.bounds[0] - noise <= least <= claim.bounds[1] + noise
            if strict and all(isinstance(entry.value, Fraction) for row in values for entry in row):
                return sp.Matrix([[entry.value for entry in row] for row in values]).is_positive_definite
            return least >= -noise

    return claim, audit(claim, draw, truth_at, claim.evidence), (matrix, strict, draw.ranges)


def try_twin(rng, draw, template, flaw):
    """Half of these are false by construction, so a proof of one is false whatever the sample shows."""
    is_false = rng.random() < 0.5
    text = filled(template, T=flaw if is_false else "0", U="sqrt(x)*g").replace(
        "F(", rng.choice(["tanh(", "sin(", "atan("])
    )
    claim = check.inequality(text, draw.domain())
    finding = "FALSE" if is_false and claim.status == "proved" else audit(claim, draw, with_sides(text), claim.witness)
    return claim, finding, (text, draw.ranges)


def try_move(rng):
    ends, template, flaw = rng.choice(MOVES)
    own = Range(*(None if end is None else Fraction(end) for end in ends))
    return try_twin(rng, Draw(rng, "xy", own), template, flaw)


def try_mean(rng):
    draw = Draw(rng, "x", Range(Fraction(0), None))
    draw.points = lambda: [{"x": Number(draw.planted["x"])}]  # each costs a quadrature
    return try_twin(rng, draw, *rng.choice(MEANS))


def try_sum(rng):
    """A twin starts one term later or is a little off, or has an x at which the series diverges."""
    flaw, domain = rng.choice([None, None, "start", "value", "domain"]), {x: ("-1/2", "2/3")}
    if rng.random() < 0.7 or flaw == "domain":
        (term, first, total), last = rng.choice(SERIES[:3] if flaw == "domain" else SERIES), sp.oo
        total = sp.sympify(total, locals={"x": x})
    else:
        (term, total), first, last = rng.choice(BINOMIAL_SUMS), 0, n
    skipped = rng.choice((0, 1, 2)) if last == sp.oo else rng.choice((0, 1))
    total -= sum(term.subs(j, first + k) for k in range(skipped)) + sp.Integer(int(flaw == "value")) / 10**50
    if flaw == "start":
        total += term.subs(j, first + skipped + 1)
    left, domain = sp.Sum(term, (j, first + skipped, last)), {x: (-2, 0)} if flaw == "domain" else domain
    claim = check.identity(left, total, domain if left.has(x) else None)
    is_wrong = claim.status == ("proved" if flaw else "refuted")
    return claim, "FALSE" if is_wrong else "right", (left, total, domain)


KINDS = [try_inequality] * 11 + [try_identity] * 4 + [try_induction] * 2 + [try_matrix] * 3
KINDS = [*KINDS, try_move, *KINDS, try_move, *KINDS, try_move, try_mean, try_mean, try_sum]


def run(seeds, *, veto):
    """Counts of (kind, verdict, audit), and the statements that get a false verdict or a crash."""
    counts, false = Counter(), []
    with patch.object(refereeing, "refereed", refereeing.refereed if veto else lambda verdict, *_, **__: verdict):
        for seed in seeds:
            kind = KINDS[seed % len(KINDS)]
            try:
                claim, finding, statement = kind(random.Random(seed))
            except sj.InputError:
                counts[kind.__name__[4:], "refused", "right"] += 1
                continue
            except Exception as error:
                false.append((seed, repr(error)))
                continue
            counts[kind.__name__[4:], claim.status.value, finding] += 1
            if finding == "FALSE" or refereeing.OVERRULED in claim.detail:
                false.append((seed, statement, claim))
    return counts, false


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    counts, false = Counter(), []
    for start in range(first, first + count, 500):
        more, found = run(range(start, min(start + 500, first + count)), veto=False)
        counts, false = counts + more, false + found
        print(f"up to seed {start + 499}:", *(seed for seed, *_ in found), flush=True)
    for key, number in sorted(counts.items()):
        print(f"{number:6}", *key)
    print(*false, f"{len(false)} false verdicts or crashes in {count} statements", sep="\n")
    sys.exit(bool(false))
