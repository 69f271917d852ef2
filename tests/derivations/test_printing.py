"""Formulas as they are printed, and the documents that hold them."""

import random
import re
import unicodedata

import pytest
import sympy as sp
from sympy.parsing.sympy_parser import implicit_multiplication, parse_expr, standard_transformations

import symjac as sj
from symjac.derivations.document.printing import as_latex, as_text, latex_width
from symjac.layers import LayerNorm, Linear
from symjac.symbols import L, m, mu, q, weight_var, z

a, b = sp.symbols("a b", positive=True)


def drawn(rng, depth):
    if depth == 0:
        return rng.choice([a, b, q, sp.pi, sp.Integer(rng.choice([-2, -1, 2, 3])), sp.Rational(rng.randint(-3, 5), 4)])
    left, right = drawn(rng, depth - 1), drawn(rng, rng.randrange(depth))
    positive = 1 + rng.choice([a, 2 * q, b * q])
    return rng.choice(
        [
            left + right,
            left - right,
            left * right,
            sp.expand(left * (right + a)),
            left / positive ** rng.choice([1, 2, sp.S.Half, sp.Rational(3, 2), b]),
            left * sp.sqrt(rng.choice([2 * q, 2 / sp.pi, positive, 1 / (6 * a)])),
            left / (-a - b),
            left * rng.choice([sp.exp, sp.erf, sp.sin])(right / 8),
        ]
    )


def read_back(text):
    """The terminal's text, by the usual rules for reading mathematics."""
    text = re.sub(r"√(\d+|\w)", r"√(\1)", text.replace("π", "P")).replace("√", " sqrt")
    text = re.sub(r"(\d)([a-zP])", r"\1 \2", text).replace("²", "^2").replace("³", "^3").replace("·", "*")
    names = {"a": a, "b": b, "q": q, "P": sp.pi, "e": sp.E}
    return parse_expr(text.replace("^", "**"), names, (*standard_transformations, implicit_multiplication))


def read_latex(latex):
    latex = re.sub(r"\\(left|right|mathopen\{\}|,|Bigl|Bigr|begin\{aligned\}\[t\]|end\{aligned\}|\\)|&", " ", latex)
    latex = re.sub(r"\\operatorname\{(\w+)\}", r" \1", latex).replace(r"\pi", " P ")
    latex = re.sub(r"\\(times|cdot)", "*", latex).replace(r"\sqrt", " sqrt")
    while r"\frac" in latex:  # each group is closed from the inside out
        latex = re.sub(r"\\frac\{([^{}]*)\}\{([^{}]*)\}", r" ((\1)/(\2)) ", latex)
        latex = re.sub(r"(?<=[t^])\{([^{}]*)\}", r"(\1)", latex)
    return read_back(re.sub(r"\) *\(", ")*(", latex.replace("{", "(").replace("}", ")").replace("\\", " ")))


def test_what_is_printed_has_the_value_of_the_formula():
    rng, point, tried = random.Random(1), {a: 0.3, b: 0.8, q: 1.7}, 0
    for _ in range(40):
        formula = drawn(rng, 3)
        if re.search(r"sin[²³^]", text := as_text(formula)):
            continue
        tried += 1
        for printed in (read_back(text), read_latex(as_latex(formula)), read_latex(as_latex(formula, room=20))):
            assert float(printed.subs(point)) == pytest.approx(float(formula.subs(point)), abs=1e-9), text
    assert tried > 30


@pytest.mark.parametrize(
    ("formula", "text", "latex"),
    [
        (-L + L * mu[2] / mu[1] ** 2, "L (μ_2/μ_1² - 1)", r"L \left(\frac{\mu_{2}}{\mu_{1}^{2}} - 1\right)"),
        (sp.asin(q), "arcsin(q)", r"\arcsin(q)"),
        (1 / sp.sqrt(2 * q), "1/√(2q)", r"\frac{1}{\sqrt{2 q}}"),
        (q - 2 * q**2 + sp.O(q**3), "q - 2q² + O(q³)", r"q - 2 q^{2} + O\left(q^{3}\right)"),
        (weight_var**L, "σw^(2L)", r"\sigma_w^{2 L}"),
        (1 / (a / 2 + sp.S.Half), "2/(1 + a)", r"\frac{2}{1 + a}"),
        (sp.Symbol("leaknorm") * a, "a leaknorm", r"a \text{leaknorm}"),
        (sp.Rational("1.987654321"), "1.987654321", "1.987654321"),
        (sp.Rational("0.0123") * sp.Rational("1.0001") ** L, "0.0123 · 1.0001^L", r"0.0123 \cdot 1.0001^{L}"),
        (2**a * 3**b, "2^a · 3^b", r"2^{a} \cdot 3^{b}"),
        (1 + a * sp.Piecewise((b, q > 1)), "1 + a (b if q > 1)", r"1 + a\,(b \quad\text{if } q > 1)"),
    ],
)
def test_terms_are_ordered_and_factored_as_in_print(formula, text, latex):
    assert (as_text(formula), as_latex(formula)) == (text, latex)


def test_a_long_formula_is_broken_into_lines_that_fit():
    latex = as_latex(sum((k * k + 1) * q**k for k in range(30)) / (1 + q), room=50)
    lines = latex.removeprefix(r"\begin{aligned}[t]").removesuffix(r"\end{aligned}").replace("&", "").split(r"\\")
    assert len(lines) > 2 and max(map(latex_width, lines)) <= 50


@pytest.mark.parametrize("room", [10, 14, 20])
def test_a_subtracted_group_keeps_its_brackets_when_lines_are_broken(room):
    point = {a: 0.3, b: 0.8, q: 1.7}
    for formula in (sp.exp(q) - 6 - a * b - a * q, sp.erf(q) + sp.sin(q) - 2 * a * b - 2 * a - 2 * b - 2):
        for whole in (formula, sp.Add(formula, sp.Mul(-1, a + q, evaluate=False), evaluate=False)):
            assert float(read_latex(as_latex(whole, room=room)).subs(point)) == pytest.approx(float(whole.subs(point)))


def test_a_broken_modulus_or_condition_is_still_mathematics():
    long = sum((k * k + 1) * q**k for k in range(8)) - a
    assert re.findall(r"\\Big[lr].|operatorname", as_latex(sp.Abs(long), room=30)) == [r"\Bigl|", r"\Bigr|"]
    conditional = as_latex(b - sp.Piecewise((long, q > 1)), room=30)
    assert "Piecewise" not in conditional and r"\text{if } q > 1\Bigr)" in conditional


def test_a_repeated_mass_is_named_once_and_the_results_come_last():
    d = sj.Network.critical("hard_tanh", L, q=q, weights="orthogonal").derive()
    assert str(d).count("erf") == d.latex().count("erf") == 1 and str(d).count("arXiv") == 1
    results = [line.text for line in d.steps[-1].formulas]
    assert {"m_1 = 1", "Var λ = L (1/p - 1)", "ν({0}) = 1 - p"} <= set(results)
    gaussian = sj.Network.critical("hard_tanh", L, q=q).derive().steps[-1].formulas
    assert "λ_+" in [line.name for line in gaussian]


def test_prose_is_typeset_and_a_slope_is_written_once():
    d = sj.Network.critical("gelu", 4, 0.3).derive()
    assert "ensuremath" not in d.latex() and d.latex().count(r"\operatorname{erf}") == 2  # in φ and in φ'
    assert "_star" not in str(d) and "weight_var" not in str(d)


def test_the_results_are_the_solvers():
    network = sj.Network("tanh", 3, 1.5, 0.05)
    law, lines = network.spectrum(), network.derive().steps[-1].formulas
    shown = {line.text.split(" ≈")[0].split(" =")[0]: float(line.text.rpartition(" ")[2]) for line in lines}
    expected = [law.mean(), law.variance(), law.support()[1]]
    assert [shown["m_1"], shown["Var λ"], shown["λ_+"]] == pytest.approx(expected, rel=1e-7)


def test_steps_are_chosen_by_number_or_by_title():
    d = sj.Network("relu", 3, 2).derive()
    chosen = d.select(1, "results")
    assert chosen.steps == (d.steps[0], d.steps[-1])
    first = sj.Network.critical("hard_tanh", L, q=q).derive().select("results").steps[0].formulas
    assert [line.text for line in first[:3]] == ["m_1 = 1", "p = erf(1/√(2q))", "Var λ = L/p"]
    with pytest.raises(sj.InputError, match="The steps are"):
        d.select(99)


def test_symbols_are_reached_and_replaced_by_name():
    d = sj.Network("leaky_relu(x, a)", L, weight_var).derive()
    assert d.subs(d.mean(), a=0.5, depth=2) == 25 * weight_var**2 / 64
    assert d.subs(d.mean(), weight_var="2/(1 + a^2)").simplify() == 1
    with pytest.raises(sj.InputError, match="no symbol bias_var"):
        d.subs(d.mean(), bias_var=1)
    assert d.mean().diff(d.symbol("a")) != 0
    assert sj.Network("relu", L, 2).derive().equation.subs("L", 1) == sp.Eq(m, z * (1 + m) * (1 + 2 * m))
    for call in (lambda: d.subs(d.power_law(), a=0), lambda: d.subs(d.atoms(), a=0), lambda: d.subs(d.mean(), b=1)):
        with pytest.raises(sj.InputError):
            call()


@pytest.mark.parametrize(
    ("depth", "c_res", "count"), [(1, None, 3), (1, 0.5, 3), (2, 0.5, 4), (5, None, 5), (5, 0.5, 5)]
)
def test_a_gram_recursion_shows_only_the_layers_that_it_has(depth, c_res, count):
    d = sj.gram([[1, 0], [0, 1]], "relu", depth=depth, c_res=c_res).derive()
    assert len(d.steps) == count and ("α" in str(d)) == (c_res is not None and depth > 1)


@pytest.mark.parametrize(
    ("source", "line"),
    [
        (sj.activation("c*x"), "E φ(u) φ(v) = c c̃²"),
        (sj.activation("hard_tanh(p*x)"), "μ_1 = p p̃²"),
        (sj.laws.fuss_catalan("n"), "m_n = binomial(n (1 + ñ), n - 1)/n"),
        (sj.Network("relu", 3, "L"), "m_1 = L̃³/8"),
        (sj.laws.marchenko_pastur("c"), "Var λ = c"),
    ],
    ids=repr,
)
def test_a_parameter_gets_a_tilde_if_the_steps_use_its_letter(source, line):
    lines = [own.text for step in source.derive().steps for own in step.formulas]
    assert unicodedata.normalize("NFD", line) in lines


def test_a_shifted_law_is_derived_in_its_own_variable():
    lines = {line.text for step in sj.laws.semicircle("v").derive().steps for line in step.formulas}
    assert {"m = v y²", "λ_+ = 2√v", "ρ(λ) = √(4v - λ²)/(2π v)"} <= lines


@pytest.mark.parametrize(
    "network",
    [
        sj.Network("clip(x, -1, 3) + clip(x, -1, 1)", 1, 2),
        sj.Network.critical("clip(x, -3, 1) + clip(x, 0, 1)", 2, q=2),
        sj.sequential(Linear(), "clip(x, -1, 2)", LayerNorm(), Linear(weight_var=4), "clip(x, -1, 2)"),
    ],
    ids=["one layer", "critical", "a mass in two layers"],
)
def test_the_printed_definitions_give_the_mass_at_zero_and_the_mean(network):
    lines = {line.name: line for step in network.derive().steps for line in step.formulas}

    def value(formula):
        names = {name: lines.get(as_text(name)) or lines["q^(1)"] for name in formula.free_symbols}
        given = {name: line.value if line.right.is_Symbol else value(line.right) for name, line in names.items()}
        return formula.xreplace(given)

    law = network.spectrum()
    assert float(value(lines["ν({0})"].right)) == pytest.approx(law.atoms()[0][1])
    assert float(value(lines["m_1"].right)) == pytest.approx(law.mean())


def test_dots_follow_the_leading_digits_of_a_long_fraction():
    scale = sp.Rational("1.0507009873554804934193349852946")
    assert (as_text(scale), as_latex(-scale)) == ("1.05070098735...", r"-1.05070098735\ldots")
    assert as_text(1 - sp.Rational(1, 10**30)) == "0.999999999999..."
    assert as_text(sp.Rational(2, 3 * 10**60)) == "6.66666666666...e-61"


def test_the_first_layer_of_a_gram_recursion_names_its_gain():
    d = sj.gram([[1, 0], [0, 1]], "gelu", depth=3, c_res=0.5).derive()
    entry, mean = d.steps[2].formulas
    assert entry.text.startswith("S^1_ij = c_σ F(1, ρ) = c_σ (") and d.steps[-1].formulas[0].text.count("= α² S^") == 1
    point = {"rho": 0.3, "c_σ": d.c_sigma}
    for line, member in ((entry, d.layer(1)), (mean, d.mean(1))):
        printed = line.right.xreplace({name: point[name.name] for name in line.right.free_symbols})
        assert float(printed) == pytest.approx(d.evaluate(member, rho=0.3))
