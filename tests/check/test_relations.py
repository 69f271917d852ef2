import pickle
import re

import numpy as np
import pytest
import sympy as sp

import symjac as sj
from symjac.check import identity, inequality
from symjac.inputs.syntax import parse
from symjac.symbols import mu, n, q, x

POSITIVE = {"x": (0, sp.oo)}


@pytest.mark.parametrize(
    ("relation", "domain"),
    [
        ("tanh(x) <= x", POSITIVE),
        ("exp(x) >= 1 + x", None),
        ("log(x) <= x - 1", POSITIVE),
        ("x*log(x) >= -1/e", POSITIVE),
        ("sin(x) >= x - x^3/6", POSITIVE),
        ("sin(x) >= 2*x/pi", {"x": (0, "pi/2")}),
        ("sin(x)*cos(x) <= 1/2", None),
        ("sin(x)/x <= 1", None),
        ("-1 < erf(x) < 1", None),
        ("abs(x + sin(x)) <= 2*abs(x)", None),
        ("relu(x) < softplus(x) <= relu(x) + log(2)", None),
        ("sigmoid(x)*(1 - sigmoid(x)) <= 1/4", None),
        ("gelu(x) >= -0.17", None),
        ("erfc(x) <= exp(-x^2)", POSITIVE),
        ("cosh(x) <= exp(x^2/2)", None),
        ("(x^2 - 2)^2 + 1e-60 > 0", None),
        ("(sqrt(1 - rho^2) + (pi - acos(rho))*rho)/pi >= rho", {"rho": (-1, 1)}),
        ("2/pi*asin(2*q/(1 + 2*q)) < 1", None),
        ("2^n >= n + 1", None),
        ("x^2 >= x", {"x": sp.Integers}),
        ("exp((x + y)/2) <= (exp(x) + exp(y))/2", None),
        ("abs(softplus(x) - softplus(y)) <= abs(x - y)", None),
        ("exp(pi) > pi^e", None),
        ("x^2 + y^2 + z^2 >= x*y + y*z + z*x", None),
        ("sqrt(x*y) <= (x + y)/2", {"x": (0, sp.oo), "y": (0, sp.oo)}),
        ("abs(x + y) <= abs(x) + abs(y)", None),
        ("abs(relu(x) - relu(y)) <= abs(x - y)", None),
        ("(a*c + b*d)^2 <= (a^2 + b^2)*(c^2 + d^2)", None),
        ("sin(x) + cos(y) < 2.1 - x*y/100", {"x": (0, 2), "y": (0, 2)}),
        (sp.tanh(x) < x, {x: sp.Interval.Lopen(0, 1)}),
        (mu[1] + 1 / mu[1] >= 2, None),
        ("abs(tanh(x) - tanh(y)) <= abs(x - y)", None),
    ],
)
def test_true_inequalities_are_proved(relation, domain):
    assert inequality(relation, domain).status == "proved"


@pytest.mark.parametrize(
    ("relation", "domain"),
    [
        ("tanh(x) <= x", None),
        ("exp(x) > 1 + x", None),
        ("sin(x) < 1", {"x": (0, 3)}),
        ("(x^2 - 2)^2 - 1e-60 >= 0", None),
        ("1 > 1.0001*exp(-1e12*(x - 0.7311)^2)", {"x": (0, 1)}),
        ("x*log(x) >= -0.3678794411", POSITIVE),
        ("sin(x) >= x - x^3/6 + 1e-40*x", POSITIVE),
        ("log(x) < 100", POSITIVE),
        ("1/x > 0", {"x": (-1, 1)}),
        ("heaviside(x) >= 1", POSITIVE),
        ("q > 0", {"q": (-1, 1)}),
        ("2^n > n^2", None),
        ("x != 0.3", {"x": (0, 1)}),
        ("x^2 + y^2 >= 2.0001*x*y", None),
        ("exp(pi*sqrt(163)) >= 262537412640768744", None),
    ],
)
def test_a_false_inequality_fails_at_its_witness(relation, domain):
    claim = inequality(relation, domain)
    assert claim.status == "refuted"
    left, sign, right = re.split(r" ([<>!]=?) ", relation)
    gap = parse(f"{left} - ({right})")
    gap = gap.subs({symbol: claim.witness[symbol] for symbol in gap.free_symbols}).evalf(20, maxn=500)
    assert sp.Rel(gap, 0, sign) == sp.false
    for name, (low, high) in (domain or {}).items():
        assert low <= claim.witness[name] <= high


def random_formula(rng, depth):
    if depth == 0:
        return x * sp.Rational(int(rng.integers(-8, 9)) or 1, 4) + sp.Rational(int(rng.integers(-4, 5)), 4)
    a, b = random_formula(rng, depth - 1), random_formula(rng, int(rng.integers(depth)))
    options = [
        lambda: a + b, lambda: a * b, lambda: a / (1 + b**2), lambda: sp.tanh(a), lambda: sp.exp(-(a**2)),
        lambda: sp.log(1 + sp.exp(a)), lambda: sp.erfc(a), lambda: sp.atan(a) - b, lambda: sp.sin(a),
        lambda: sp.sqrt(1 + a**2), lambda: sp.sech(a) * b, lambda: sp.Max(a, b, evaluate=False),
    ]  # fmt: skip
    return options[rng.integers(len(options))]()


@pytest.mark.parametrize("seed", range(12))
def test_a_bound_just_past_a_sampled_value_is_never_proved(seed):
    rng = np.random.default_rng(seed)
    formula, points = random_formula(rng, 2), [sp.Rational(j, 8) for j in range(-23, 24)]
    least = min(formula.subs(x, point).evalf(30) for point in points)
    bound = sp.Rational(str(least)) + sp.Rational(1, 10**20)
    assert inequality(sp.Ge(formula, bound, evaluate=False), {x: (-3, 3)}).status == "refuted"


@pytest.mark.parametrize("relation", ["sqrt(x) >= 0", "exp(I*x) >= 0", "exp(log(x - 5)/3) >= 0", "asin(2*x) < 2"])
def test_nothing_is_proved_where_a_formula_is_not_real(relation):
    assert inequality(relation, {"x": (-1, 1)}).status == "undecided"


@pytest.mark.parametrize(
    ("a", "b", "domain"),
    [
        ("sin(3*x)", "3*sin(x) - 4*sin(x)^3", None),
        ("softplus(x) - softplus(-x)", "x", None),
        ("gelu(x) - gelu(-x)", x, None),
        ("atan(x) + atan(1/x)", "pi/2", {"x": sp.Interval.open(0, sp.oo)}),
        ("asin(x) + acos(x)", "pi/2", {"x": (-1, 1)}),
        ("max(x, y) + min(x, y)", "x + y", None),
        ("sqrt(x^2)", "x", POSITIVE),
        ("sqrt(2) + sqrt(3)", "sqrt(5 + 2*sqrt(6))", None),
        ("exp(I*x)", "cos(x) + I*sin(x)", None),
        ("(-1)^(2*n)", 1, None),
        (sp.Sum(x, (x, 1, n)), "n*(n + 1)/2", None),
        (sp.Matrix([[1, q], [0, 1]]) ** 2, sp.Matrix([[1, 2 * q], [0, 1]]), None),
    ],
)
def test_true_identities_are_proved(a, b, domain):
    assert identity(a, b, domain).status == "proved"


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("x", "x + 1e-200"),
        ("x", "x + exp(-10000)"),
        ("atan(x) + atan(1/x)", "pi/2"),
        ("sin(pi*x)", "0"),
        ("max(x - 1000, 0)", "0"),
        ("asin(sin(x))", "x"),
        ("exp(I*x)", "cos(x)"),
    ],
)
def test_a_false_identity_fails_at_its_witness(a, b):
    claim = pickle.loads(pickle.dumps(identity(a, b)))
    assert claim.status == "refuted"
    assert (parse(a) - parse(b)).subs(claim.witness).evalf(10) != 0


def test_agreement_to_many_digits_is_only_support():
    assert identity("4*atan(1/5) - atan(1/239)", "pi/4").status == "supported"
    assert identity(sp.Integral(sp.exp(-(x**2)), (x, 0, 1)), "sqrt(pi)*erf(1)/2").status == "supported"
    assert identity(sp.Integral(sp.exp(-(x**2)), (x, 0, 1)), "erf(1)").status == "refuted"


def test_an_infinite_limit_of_integration_is_not_an_infinite_value():
    second = sj.activation("tanh").derive().second_moment
    assert identity(second, "q/2", {q: (1, 2)}).status == "refuted"
    assert inequality(sp.Lt(second, 0, evaluate=False)).status == "refuted"


def test_a_relation_that_sympy_decided_is_neither_proved_nor_refuted():
    assert inequality(sp.exp(x) > 0, {x: (0, 1)}).status == "supported"
    assert inequality(sp.exp(sp.acos(1 - sp.Rational(1, 10**8))) <= 1, {x: (0, 1)}).status != "proved"
    assert inequality(sp.exp(x) < 0).status == "undecided"


def test_a_symbols_assumptions_are_its_domain():
    y = sp.Symbol("x", positive=True)
    claim = inequality(sp.tanh(y) < y)
    assert (claim.status, claim.scope) == ("proved", "all real x > 0")
    assert inequality(sp.tanh(x) < x).witness[x] <= 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: inequality("__import__('os')"), "function|allowed"),
        (lambda: inequality("x + 1"), "must be a relation"),
        (lambda: inequality(1 < 2), "already evaluated"),
        (lambda: inequality("x > 0", {"x": (1, 0)}), "empty"),
        (lambda: inequality("x > 0", {"y": (0, 1)}), "domain names y"),
        (lambda: inequality("x > 0", (0, 1)), "must map symbols"),
        (lambda: inequality(q > 0, {q: (-1, 1)}), "declared"),
        (lambda: inequality(q > 0, {"q": (-1, 1)}), "declared"),
        (lambda: identity("x > 0", 1), "number or a formula"),
        (lambda: identity(sp.eye(2), 1), "one shape"),
    ],
)
def test_bad_statements_are_refused(call, message):
    with pytest.raises(sj.InputError, match=message):
        call()
