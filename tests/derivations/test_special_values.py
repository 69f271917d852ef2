"""Generic formulas at special values of their symbols, and derivations at ties."""

import math

import mpmath
import pytest
import sympy as sp
from sympy import Rational

import symjac as sj
from symjac import check
from symjac.layers import LayerNorm, Linear, Repeat, Residual
from symjac.symbols import L, m, n, q, q_u, q_v, z


def value_or_refusal(compute):
    try:
        return compute()
    except (sj.InputError, sj.NoClosedForm):
        return None


def test_the_power_law_of_a_leak_is_refused_where_the_leak_closes():
    d = sj.Network("leaky_relu(x, a)", 2).derive()
    exponent, [a] = d.power_law(), d.symbols
    assert exponent.subs(a, Rational(1, 3)) == exponent.subs(a, 1) == Rational(-2, 3)
    for call in (lambda: d.evaluate(exponent, a=0), lambda: d.evaluate(2 * exponent, a=0), lambda: exponent.subs(a, 0)):
        with pytest.raises(sj.InputError, match="derive again"):
            call()


@pytest.mark.parametrize("weights", ["gaussian", "orthogonal"])
@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("leaky_relu(x, a)", [0, 1, -1, "1/3", "sin(1)^2 + cos(1)^2 - 1"]),
        ("elu(x, a)", [0, "1/2"]),
        ("x + a*tanh(x)", [0, "1/2"]),
        pytest.param("x - clip(x, -a, a)", [0, "1/2"], marks=pytest.mark.slow),
        pytest.param("a*x + hard_tanh(x)", [0, -1, "-1/2", "1/2"], marks=pytest.mark.slow),
    ],
)
def test_a_generic_formula_gives_the_special_networks_value_or_none(text, values, weights):
    def derived(activation):
        return sj.Network(activation, 2, 1, "1/10", weights=weights).derive()

    generic, answered = derived(text), 0
    for value in values:
        special = derived(sj.activation(text, a=value))
        for name in ("power_law", "edges", "atoms"):
            got = value_or_refusal(lambda: generic.evaluate(getattr(generic, name)(), a=value))  # noqa: B023
            if got is None:
                continue
            answered, expected = answered + 1, special.evaluate(getattr(special, name)())
            if name == "atoms":
                got, expected = (sum(sorted(atom for atom in atoms if atom[1] > 0), ()) for atoms in (got, expected))
            if name != "edges" or expected:  # an interval may shrink to a point
                assert got == pytest.approx(expected, abs=1e-12), (name, value)
    assert answered


def test_one_mass_of_a_list_of_atoms_is_refused_too():
    d = sj.Network("leaky_relu(x, a)", 1, weights="orthogonal").derive()
    assert d.evaluate(d.atoms()[0][1], a=0.5) == 0.5
    with pytest.raises(sj.InputError, match="derive again"):
        d.evaluate(d.atoms()[0][1], a=-1)


@pytest.mark.parametrize(("weights", "member"), [("gaussian", "power_law"), ("orthogonal", "edges")])
def test_a_formula_in_the_depth_is_refused_for_one_layer_if_it_fails_there(weights, member):
    d, three = (sj.Network("relu", depth, 2, weights=weights).derive() for depth in (L, 3))
    assert d.evaluate(getattr(d, member)(), L=3) == pytest.approx(three.evaluate(getattr(three, member)()))
    with pytest.raises(sj.InputError, match="another case"):
        d.evaluate(getattr(d, member)(), L=1)


def test_the_lower_edge_is_not_kept_when_another_layer_has_the_least_rank():
    def network(variance):
        return sj.Network(["hard_tanh", "linear"], weight_var=[variance, 1], widths=[1, 2, 2])

    d, answers = network(sj.symbols.weight_var).derive(), []
    for variance in ("1/4", 100):
        got = value_or_refusal(lambda: d.evaluate(d.edges()[0], weight_var=variance))  # noqa: B023
        answers.append(got)
        assert got is None or got == pytest.approx(network(variance).spectrum().intervals()[0][0])


def test_the_growth_of_the_edge_is_refused_where_the_layers_are_isometries():
    d = sj.Network("leaky_relu(x, a)", L, weights="orthogonal").derive()
    assert d.evaluate(d.edge_growth(), a="1/2", L=3) > 0
    with pytest.raises(sj.InputError, match="derive again"):
        d.evaluate(d.edge_growth(), a=1, L=3)


def test_an_order_of_zero_is_not_put_into_a_formula_for_positive_orders():
    f = sj.activation("relu").derive()
    assert f.slope_moment(n) == sp.S.Half and f.slope_moment(0) == 1
    with pytest.raises(sj.InputError, match="positive"):
        f.evaluate(f.slope_moment(n), n=0)


def test_sympy_decides_no_zero_when_values_are_put_in():
    f, tiny = sj.activation("relu").derive(), "acos(0.99999999)"
    assert f.evaluate(f.second_moment, q=tiny) == pytest.approx(float(mpmath.acos("0.99999999")) / 2, rel=1e-7)
    assert f.evaluate(sp.exp(sp.acos(q)) - 1, q="0.99999999") == pytest.approx(1.41431356826e-4, rel=1e-9)
    assert f.evaluate(sp.tanh(sp.acos(q_u / q_v)), q_u="0.99999999", q_v=1) == pytest.approx(1.41421355e-4, rel=1e-7)


@pytest.mark.parametrize(
    "source",
    [
        sj.Network("relu", 1, 2, widths=[2, 1]),
        sj.Network("relu", 1, 2, widths=[1, 2]),
        sj.Network("relu", 2, 2, widths=[1, 2, 2]),
        sj.Network("relu", 2, 2, weights="orthogonal"),
        sj.Network("leaky_relu(x, 1/2)", 2, weights="orthogonal"),
        sj.Network("relu", 1, weights="orthogonal"),
        sj.Network("linear", 2, weights="orthogonal"),
        sj.free_product(sj.laws.bernoulli("1/3"), sj.laws.bernoulli("2/3")),
        sj.free_product(sj.laws.bernoulli("1/3"), sj.laws.marchenko_pastur(3)),
    ],
    ids=repr,
)
def test_edges_and_verify_hold_at_ties_of_ranks_and_masses(source):
    d = source.derive()
    law = source.spectrum() if isinstance(source, sj.Network) else source
    assert d.evaluate(d.edges()) == pytest.approx(list(sum(law.intervals(), ())))
    report = d.verify(digits=15)
    assert report.ok, str(report)


def test_a_sum_of_symbolic_length_is_added_up_however_small_its_first_terms_are():
    f = sj.activation("sin(30*x)").derive()
    assert f.evaluate(f.slope_moment(n), n=3, q=1) == pytest.approx(30**6 * 5 / 16)


def test_a_relu_layer_that_halves_the_width_has_marchenko_pasturs_edges():
    assert sj.Network("relu", 1, 2, widths=[2, 1]).derive().edges() == [Rational(1, 2), Rational(9, 2)]


def test_functions_that_are_computed_by_quadrature_serve_no_proof():
    f = sj.activation("tanh").derive()
    point = {q: 1, z: Rational(-1, 10), m: Rational(1, 10), q_u: 1, q_v: 1, sj.symbols.cov: Rational(1, 2)}
    for formula in (f.mgf, f.s_transform, f.dual, f.slope_dual):
        number = formula.subs(point)
        near = Rational(str(number.evalf(30)))
        claim = value_or_refusal(lambda: check.inequality(sp.Lt(number, near + 1, evaluate=False)))  # noqa: B023
        assert claim is None or claim.status == "undecided"


def test_a_users_symbol_is_never_taken_for_a_variable_of_the_formulas():
    d = sj.Network("leaky_relu(x, 0.5)", 2, "w").derive()
    assert list(map(str, d.unknowns)) == ["m", "ww"]
    for call in (
        sj.Network("relu", 2, "z").derive,
        sj.laws.marchenko_pastur("m").derive,
        sj.Network("relu", 3, "t").derive().density,
        lambda: sj.Network("relu", 2, 2, "q_u").derive("kernels"),
    ):
        with pytest.raises(sj.InputError, match="Rename"):
            call()


def test_a_value_is_not_captured_by_the_index_of_a_sum_or_a_product():
    d = sj.laws.marchenko_pastur("c").derive()
    for formula in (d.subs(d.moment("n"), c="j"), d.moment("n").subs("c", sp.Symbol("j"))):
        assert d.evaluate(formula, n=3, j=2) == 1 + 3 * 2 + 2**2
    block = Residual(LayerNorm(), Linear(weight_var=2), "relu", Linear(), scale="a")
    d = sj.sequential(Repeat("L", block)).derive()
    assert d.evaluate(d.subs(d.mean(), a="l"), L=3, l=2) == 1 + 3 * 2**2  # the product telescopes


def test_special_values_are_caught_inside_an_array():
    d = sj.Network("leaky_relu(x, a)", 2, 2, weights="orthogonal").derive()
    assert d.evaluate(d.atoms(), a=[0.25, 0.5]) == []
    with pytest.raises(sj.InputError, match="another form"):
        d.evaluate(d.atoms(), a=[0.5, -1])


@pytest.mark.parametrize(
    ("source", "call", "message"),
    [
        (sj.activation("tanh(a*x)"), lambda f: f.subs(f.second_moment, a="x"), "variable of an integral"),
        (sj.activation("tanh"), lambda f: f.subs(f.series("second_moment"), q=0.1), "removeO"),
        (sj.activation("tanh"), lambda f: f.evaluate(f.series("second_moment"), q=0.1), "removeO"),
        (sj.activation("relu"), lambda f: f.subs(f.dual, q_u="q", q_v="q", cov="2*q"), "covariance"),
        (sj.activation("max(x, a*x)"), lambda f: f.evaluate(f.expect("phi > 1/3"), a=0, q=1), "doesn't hold"),
        (sj.laws.marchenko_pastur("c"), lambda d: d.subs(c="z"), "variable of the derivation"),
        (sj.Network("generic", "L"), lambda d: d.subs(mu=[1, 2]), "into a formula"),
        (sj.Network("generic", "L"), lambda d: d.subs(mu=[]), "takes a list"),
        (sj.Network("relu", "L"), lambda d: d.subs(d.mean(), mu=[1, 2]), "no symbol mu"),
        (sj.activation("tanh(a*x)"), lambda f: f.subs(f.series("second_moment"), a="1/q"), "coefficients"),
        (sj.activation("tanh(a*x)"), lambda f: f.subs(f.series("second_moment"), q="a"), "coefficients"),
    ],
)
def test_values_that_would_change_the_meaning_of_a_formula_are_refused(source, call, message):
    with pytest.raises(sj.InputError, match=message):
        call(source.derive())


@pytest.mark.parametrize(("name", "order"), [("relu", 3), ("softplus", 5), ("x^2", 4), ("max(x, a*x)", 3)])
def test_a_hermite_coefficient_of_symbolic_order_vanishes_past_a_polynomial_part(name, order):
    f = sj.activation(name).derive()
    assert f.evaluate(f.hermite("n"), n=order, q=2, **{str(a): 0.5 for a in f.symbols}) == 0


def test_a_hermite_coefficient_of_symbolic_order_keeps_its_other_values():
    f = sj.activation("relu").derive()
    expected = [1, (1 / math.pi) ** 0.5, 0, -((1 / (12 * math.pi)) ** 0.5)]
    assert f.evaluate(f.hermite("n"), n=[1, 2, 3, 4], q=4) == pytest.approx(expected, rel=1e-13, abs=0)
    assert f.hermite(2 * n + 1).subs({n: 0, q: 4}).evalf() == pytest.approx(1, rel=1e-13)


@pytest.mark.parametrize("order", ["k", "j", sp.Symbol("j", nonnegative=True, integer=True)])
def test_a_hermite_coefficient_holds_at_the_order_zero_under_any_name(order):
    f = sj.activation("x + 1").derive()
    assert f.evaluate(f.hermite(order), q=4, **{str(order): [0, 1, 2]}) == pytest.approx([1, 2, 0], abs=0)


@pytest.mark.parametrize(("value", "message"), [(0, "k must be positive"), (1.5, "k must be a whole number")])
def test_an_order_that_is_named_k_is_still_an_order(value, message):
    d = sj.Network("relu", depth=2).derive()
    with pytest.raises(sj.InputError, match=message):
        d.evaluate(d.moment("k"), k=value)


@pytest.mark.parametrize(
    ("sign", "p", "atoms"),
    [(1, "1/4", {2: "3/4", 3: "1/4"}), (-1, "1/4", {-2: "3/4", -1: "1/4"}), (1, 1, {3: 1}), (-1, 1, {-1: 1})],
)
def test_a_term_that_its_values_make_constant_only_shifts_the_sum(sign, p, atoms):
    d = sj.free_sum(sj.laws.bernoulli("p"), sign * sj.laws.bernoulli("r", "a")).derive().subs(p=p, r=1, a=2)
    assert d.moments(3) == [sum(Rational(mass) * at**k for at, mass in atoms.items()) for k in (1, 2, 3)]
    assert "The density lives" not in str(d)
    assert d.verify().ok


@pytest.mark.parametrize("sign", [1, -1])
def test_a_gate_that_is_always_open_moves_the_edges_of_a_sum(sign):
    d = sj.free_sum(sj.laws.marchenko_pastur(), sign * sj.laws.bernoulli("r")).derive().subs(r=1)
    assert list(d.edges()) == [sign, 4 + sign] and d.verify().ok
