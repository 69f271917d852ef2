import mpmath as mp
import pytest
import sympy as sp
from named_definitions import DEFINITIONS

import symjac as sj
from symjac.formulas.named import NAMED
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


def test_every_name_has_a_definition_here():
    assert set(DEFINITIONS) == set(NAMED)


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
        ("leaky_relu(negative_slope=0.01)", "leaky_relu"),
    ],
)
def test_letter_case_and_punctuation_dont_matter(spelling, name):
    assert sj.activation(spelling) == sj.activation(name)
