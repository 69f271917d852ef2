"""Seeded properties: text means what Python's own arithmetic makes of it, and nonsense is an InputError."""

import math
import random
from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy as sp

import symjac as sj
from symjac.formulas.formula import read
from symjac.inputs.exact import exact
from symjac.inputs.syntax import parse
from symjac.symbols import x

UNARY = [
    ("tanh({})", math.tanh),
    ("ArcTan({})", math.atan),
    ("ERF({})", math.erf),
    ("Abs({})", abs),
    ("(-{})", lambda u: -u),
    ("({})^2", lambda u: u * u),
    ("sqrt(1 + ({})**2)", lambda u: math.hypot(1, u)),
    ("relu({})", lambda u: max(u, 0)),
    ("hard_tanh({})", lambda u: min(max(u, -1), 1)),
    ("elu({})", lambda u: u if u > 0 else math.expm1(u)),
]
BINARY = [
    ("({} + {})", lambda u, v: u + v),
    ("({} − {})", lambda u, v: u - v),
    ("({}*{})", lambda u, v: u * v),
    ("({}/(2 + tanh({})))", lambda u, v: u / (2 + math.tanh(v))),
    ("MAX({}, {})", max),
    ("min({},{})", min),
    ("({0} if {0} > {1} else {1})", max),
    ("Piecewise(({0}, {0} <= {1}), ({1}, True))", min),
]


def draw(rng, depth):
    """A formula's text, and the same function built from Python's floats."""
    if depth == 0:
        slope, shift = rng.choice([-2, -0.5, 1, 1.5]), round(rng.uniform(-1, 1), 2)
        return f"({slope}*{rng.choice('xX')} + {shift})", lambda t: slope * t + shift
    parts = [draw(rng, rng.randrange(depth)) for _ in range(rng.choice([1, 2]))]
    template, function = rng.choice(UNARY if len(parts) == 1 else BINARY)
    return template.format(*(text for text, _ in parts)), lambda t: function(*(f(t) for _, f in parts))


@pytest.mark.parametrize("seed", range(60))
def test_pieces_of_a_random_formula_have_its_values(seed):
    rng = random.Random(seed)
    text, function = draw(rng, 4)
    pieces = read(f"x/7 + {text}").pieces
    for point in (rng.gauss(0, 1.5) for _ in range(12)):
        (piece,) = (p for p in pieces if float(p.lower) < point < float(p.upper))
        value = float(piece.value.evalf(20, subs={x: point}))
        assert value == pytest.approx(point / 7 + function(point), abs=1e-11), text


TOKENS = """
    x x x 0 1 2 9 0.5 1e9 1j a pi I True None + - * / ^ ** ( ( ) ) , < > == & | ~ not and if else [ ] { }
    . : ; = ' " \\ # @ % lambda for in await yield tanh( max( abs( log( sqrt( exp( piecewise( where( relu(
    clip( and( sign( heaviside( __import__( é ² \x00
""".split()  # noqa: SIM905


def test_any_string_is_an_activation_or_an_input_error():
    rng, accepted = random.Random(1), 0
    for _ in range(6000):
        text = " ".join(rng.choices(TOKENS, k=rng.randint(1, 7)))
        try:
            read(text + ")" * (text.count("(") - text.count(")")))
            accepted += 1
        except sj.InputError:
            pass
    assert 10 < accepted < 1000


@pytest.mark.parametrize(
    "template",
    [
        "open({path!r}, 'w')",
        "__import__('pathlib').Path({path!r}).touch()",
        "x + [open({path!r}, 'w') for _ in (1,)][0]",
        "tanh(x, **{{'a': open({path!r}, 'w')}})",
        "tanh(\"open({path!r}, 'w')\")",
        "f\"{{open({path!r}, 'w')}}\"",
    ],
)
def test_text_is_never_run(template, tmp_path):
    text = template.format(path=str(tmp_path / "touched"))
    for call in (sj.activation, lambda t: sj.Network("relu", weight_var=t)):
        with pytest.raises(sj.InputError):
            call(text)
    assert not list(tmp_path.iterdir())


def test_powers_bind_as_in_mathematics():
    assert parse("-x^2 + 2^3^2 + 2*x^-1") == -(x**2) + 512 + 2 / x


def test_a_cube_root_is_real():
    assert parse("cbrt(-8)") == -2


@pytest.mark.parametrize(
    "value",
    [0.05, "0.05", " 5e-2 ", "1/20", Fraction(1, 20), Decimal("0.050"), np.float64(0.05), np.float32(0.05),
     np.array(0.05), sp.Float(0.05), sp.Rational(1, 20), "sqrt(1/400)"],
    ids=repr,
)  # fmt: skip
def test_a_float_means_the_shortest_decimal_that_prints_it(value):
    assert exact(value, "q") == sp.Rational(1, 20)


def test_an_mpf_means_its_binary_value():
    assert exact(mpmath.mpf(0.05), "q") == sp.Rational(*(0.05).as_integer_ratio())


@pytest.mark.parametrize("raised, plain", [("10²³", "10^23"), ("x⁻¹ + x⁴", "1/x + x^4"), ("xⁿ⁺¹", "x^(n + 1)")])
def test_a_run_of_superscripts_is_one_exponent(raised, plain):
    assert parse(raised) == parse(plain)
    with pytest.raises(sj.InputError):
        parse("x²2")
