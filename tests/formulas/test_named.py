import re
from inspect import signature
from pathlib import Path

import mpmath as mp
import pytest
import sympy as sp
from named_definitions import DEFINITIONS

import symjac as sj
from symjac.formulas.named import ALIASES, JUMPING, NAMED
from symjac.symbols import x

WITH_PARAMETERS = [
    ("leaky_relu", {"negative_slope": "0.3"}),
    ("leaky_relu", {"negative_slope": 2}),
    ("hard_tanh", {"min_val": -2, "max_val": 3}),
    ("softplus", {"beta": 4}),
    ("elu", {"alpha": 2}),
    ("celu", {"alpha": 2}),
    ("celu", {"alpha": -1}),
]


def test_every_name_has_an_independent_definition():
    assert set(DEFINITIONS) == set(NAMED), "Define each name in tests/named_definitions.py too."


def test_the_manual_lists_every_name_and_its_parameters():
    page = (Path(__file__).parents[2] / "docs" / "activations.md").read_text(encoding="utf-8")
    rows = [line.split("|") for line in page.splitlines() if line.startswith("| `")]
    listed = {name: row[3] for row in rows for name in re.findall(r"`(\w+)`", row[1])}
    assert set(listed) == {*NAMED, *ALIASES, *JUMPING, "generic"}, "Give each name a row in docs/activations.md."
    for name, build in NAMED.items():
        assert all(f"`{parameter}`" in listed[name] for parameter in list(signature(build).parameters)[1:]), name


@pytest.mark.parametrize(("name", "parameters"), [(name, {}) for name in DEFINITIONS] + WITH_PARAMETERS)
def test_values_and_slopes_are_pytorchs(name, parameters):
    pieces = sj.activation(name, **parameters).formula.pieces

    def definition(v):
        return DEFINITIONS[name](v, **parameters)

    with mp.workdps(50):
        for point in (sp.Rational(k, 7) + sp.Rational(1, 100) for k in range(-52, 53, 5)):
            (piece,) = (p for p in pieces if p.lower < point < p.upper)
            value, slope = (mp.mpf(e.subs(x, point).evalf(50)) for e in (piece.value, piece.slope))
            at = mp.mpf(point.p) / point.q
            assert abs(value - definition(at)) < 1e-40
            assert abs(slope - mp.diff(definition, at)) < 1e-35


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("LeakyReLU", "leaky_relu"),
        ("hard-tanh", "hard_tanh"),
        (" Hard Swish ", "hard_swish"),
        ("swish", "silu"),
        ("GELU(X)", "gelu"),
        ("normcdf(x)", "(1 + erf(x/sqrt(2)))/2"),
        ("LeakyReLU(0.2)", "leaky_relu(x, 1/5)"),
        ("Hardtanh(-2, 2.5)", "clamp(x, min=-2, max=2.5)"),
        ("clamp(x, min=0)", "relu"),
        ("logaddexp(x, 0)", "softplus"),
        ("GELU(approximate='tanh')", "gelu_tanh"),
        ("GELU(approximate='none')", "gelu"),
        ("ReLU(inplace=True)", "relu"),
        ("nn.Tanh()", "tanh"),
        ("LeakyReLU(negative_slope=0.2, inplace=True)", "max(x, x/5)"),
        ("Softplus(beta=2.0, threshold=20.0)", "softplus(x, 2)"),
        ("PReLU(num_parameters=1)", "max(x, x/4)"),
        ("Softshrink(0.3)", "x - clip(x, -0.3, 0.3)"),
        ("Threshold(threshold=0.5, value=0.5)", "max(x, 1/2)"),
        ("LogSigmoid", "-softplus(-x)"),
        ("ArcTan", "atan(x)"),
        ("square", "x^2"),
        ("leaky_relu(negative_slope=0.01)", "leaky_relu"),
    ],
)
def test_spellings_mean_the_same(spelling, name):
    assert sj.activation(spelling) == sj.activation(name)


def test_a_parameter_may_be_called_lam():
    assert sj.activation("lam*sin(x)", lam=2) == sj.activation("2*sin(x)")
    assert list(map(float, sj.table("lam*relu(x)", ["mean"], lam=[2, 4])["mean"])) == pytest.approx([2, 8])
