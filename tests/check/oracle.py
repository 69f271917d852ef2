"""Formulas evaluated by Python itself, in fractions and plain mpmath. It shares no code with symjac."""

import operator
import re
from fractions import Fraction
from functools import cache

import mpmath
from mpmath import mp, mpf


class Pole(Exception):
    pass


class NotReal(Exception):
    pass


class TooClose(Exception):
    """Rounding hides a sign."""


def rounded(value):
    return mpf(value.numerator) / value.denominator if isinstance(value, Fraction) else value


class Number:
    """A fraction for as long as possible, and then an mpf with a rough bound on its error."""

    close_is_zero = False

    def __init__(self, value, error=0):
        self.value, self.error = Fraction(value) if isinstance(value, int | str) else value, error
        if not isinstance(self.value, Fraction):
            self.error += abs(value) * mp.eps * 4
        elif self.value.denominator.bit_length() + self.value.numerator.bit_length() > 20_000:
            self.__init__(rounded(self.value))

    @property
    def sign(self):
        if self.error and not abs(self.value) > 1e6 * self.error:
            if self.close_is_zero:
                return 0
            raise TooClose
        return (self.value > 0) - (self.value < 0)

    def _with(self, operation, other, error):
        if isinstance(self.value, Fraction) and isinstance(other.value, Fraction):
            return Number(operation(self.value, other.value))
        a, b = rounded(self.value), rounded(other.value)
        return Number(operation(a, b), error(abs(a), abs(b)))

    def __add__(self, other):
        other = lifted(other)
        return self._with(operator.add, other, lambda a, b: self.error + other.error + (a + b) * mp.eps)

    def __mul__(self, other):
        other = lifted(other)
        return self._with(operator.mul, other, lambda a, b: self.error * (b + other.error) + a * other.error)

    def __neg__(self):
        return Number(-self.value, self.error)

    def __abs__(self):
        return Number(abs(self.value), self.error)

    def __sub__(self, other):
        return self + -lifted(other)

    def __rsub__(self, other):
        return -self + other

    def __truediv__(self, other):
        other = lifted(other)
        if other.sign == 0:
            raise Pole
        return self * Number(1 / other.value, other.error and other.error / other.value**2)

    def __rtruediv__(self, other):
        return lifted(other) / self

    def __pow__(self, exponent):
        exponent = lifted(exponent)
        if isinstance(exponent.value, Fraction) and exponent.value.denominator == 1 and abs(exponent.value) < 200:
            result = Number(1)
            for _ in range(abs(int(exponent.value))):
                result *= self
            return result if exponent.value >= 0 else 1 / result
        if self.sign == 0:
            return 1 / self if exponent.sign < 0 else Number(int(exponent.sign == 0))
        if self.sign < 0:
            raise NotReal if sin(exponent * pi()).sign else TooClose
        return exp(exponent * log(self))

    __radd__, __rmul__ = __add__, __mul__


for relation in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne):
    setattr(Number, f"__{relation.__name__}__", lambda a, b, compare=relation: compare((a - b).sign, 0))


def lifted(value):
    return value if isinstance(value, Number) else Number(int(value))


def elementary(name, exact=((0, 0),), low=None, high=None, has_poles=False):
    def function(u):
        u = lifted(u)
        for end, side in ((low, -1), (high, 1)):
            if end is not None and (sign := (u - end).sign) in (side, 0 if has_poles else side):
                raise NotReal if sign else Pole
        for at, known in exact if u.close_is_zero or not u.error else ():
            if u == at:
                return Number(known)
        at, compute = rounded(u.value), getattr(mpmath, name)
        error = u.error + abs(at) * mp.eps * 4
        if error > 1e-9 or (abs(at) > 1e6 and name in ("exp", "sinh", "cosh", "erfc") and abs(at) > 1e100):
            raise TooClose
        value = compute(at)
        return Number(value.real, 2 * abs(compute(at - error) - value))

    return function


exp, sin = elementary("exp", ((0, 1),)), elementary("sin")
log, cos = elementary("log", ((1, 0),), low=0, has_poles=True), elementary("cos", ((0, 1),))
tanh, erf, cosh = elementary("tanh"), elementary("erf"), elementary("cosh", ((0, 1),))


def pi():
    return Number(+mp.pi)


def sqrt(u):
    return lifted(u) ** Number("1/2")


def softplus(u):
    return log(1 + exp(u))


def largest(a, b):
    a, b = lifted(a), lifted(b)
    return (a + b + abs(a - b)) / 2 if a.error or b.error else max(a, b)


def expect(f):
    """To about 12 digits, in pieces that follow the scale on which f changes."""
    with mpmath.workdps(20):
        cuts = [0, *(mpf(4) ** j for j in range(-4, 1)), 2, 4, 7, 11]
        found, error = mpmath.quad(
            lambda g: sum(rounded(f(Number(side * g)).value) for side in (1, -1)) * mpmath.npdf(g),
            cuts,
            method="gauss-legendre",
            maxdegree=3,
            error=True,
        )
    return Number(found, (error + abs(found) * 1e-16) / 1e4)  # a sign allows a million times the error


FUNCTIONS = {
    "expect": expect,
    **{name: elementary(name) for name in ("sinh", "atan", "asinh")},
    **{"exp": exp, "log": log, "sin": sin, "cos": cos, "tanh": tanh, "erf": erf, "cosh": cosh, "sqrt": sqrt},
    "erfc": elementary("erfc", ((0, 1),)),
    "asin": elementary("asin", low=-1, high=1),
    "acos": elementary("acos", ((1, 0),), low=-1, high=1),
    "acosh": elementary("acosh", ((1, 0),), low=1),
    "atanh": elementary("atanh", low=-1, high=1, has_poles=True),
    "tan": lambda u: sin(u) / cos(u),
    "cot": lambda u: cos(u) / sin(u),
    "sech": lambda u: 1 / cosh(u),
    "coth": lambda u: 1 / tanh(u),
    "sinc": lambda u: sin(u) / u if u != 0 else Number(1),
    "abs": lambda u: abs(lifted(u)),
    "sign": lambda u: Number(lifted(u).sign),
    "heaviside": lambda u: Number(Fraction(1 + lifted(u).sign, 2)),
    "cbrt": lambda u: lifted(u).sign * abs(lifted(u)) ** Number("1/3"),
    "max": largest,
    "min": lambda a, b: -largest(-lifted(a), -lifted(b)),
    "hypot": lambda a, b: sqrt(a * a + b * b),
    "where": lambda test, yes, no: yes if test else no,
    "relu": lambda u: largest(u, 0),
    "elu": lambda u: u if u > 0 else exp(u) - 1,
    "softplus": softplus,
    "sigmoid": lambda u: 1 / (1 + exp(-u)),
    "silu": lambda u: u / (1 + exp(-u)),
    "gelu": lambda u: u * (1 + erf(u / sqrt(2))) / 2,
    "mish": lambda u: u * tanh(softplus(u)),
    "Number": Number,
}


@cache
def compiled(text):
    source = re.sub(r"(?<![\w.])\d+\.?\d*(e-?\d+)?", r'Number("\g<0>")', text).replace("^", "**")
    source = source.replace("expect(", "expect(lambda g: ").replace(", g)", ")")
    return compile(source, "formula", "eval")


def value(text, **point):
    """That of a formula or a relation, where the symbols are `Number`s."""
    return eval(compiled(text), {**FUNCTIONS, "pi": pi(), **point})
