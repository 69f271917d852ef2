"""Steps, their layouts, and the check of the formulas."""

import json
import pickle
import shutil
import subprocess

import pytest
import sympy as sp

import symjac as sj
from symjac.derivations.activations import ActivationDerivation
from symjac.derivations.document.printing import as_latex
from symjac.derivations.networks import NetworkDerivation
from symjac.symbols import L, bias_var, q, weight_var, x

HOSTILE = sp.Symbol(r"\input{nowhere}_%$<b>", positive=True)
SOURCES = [
    sj.Network("relu", L, weight_var),
    sj.Network("Max(x, a*x)", 2, widths=[1, 2, 3]),
    sj.Network("tanh", 2, 1.5, 0.05),
    sj.Network.critical("generic", L, weights="orthogonal"),
    sj.Network.critical("hard_tanh", L, bias_var),
    sj.Network.critical("erf", 8, 0.05),
    sj.Network(["relu", "selu"], weight_var=[1, 2], weights=["gaussian", "orthogonal"]),
    sj.Network("hard_tanh", 14, 1.5, 0.1),
    sj.Network(sp.Max(x, 0) * HOSTILE, 2),
    sj.laws.deep_orthogonal("1/4", "bernoulli"),
    sj.diamond(sj.laws.from_density("2*x", (0, 1)), sj.laws.mixture([1, 2, 5])),
    sj.activation("erf"),
    sj.activation("tanh"),
    pytest.param(sj.activation("selu"), marks=pytest.mark.slow),
]


@pytest.mark.parametrize("source", SOURCES, ids=repr)
def test_every_formula_agrees_with_quadrature_and_the_solver(source):
    report = source.derive().verify(digits=20)
    assert report.ok and len(report) >= 2, str(report)


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs pdflatex")
@pytest.mark.slow
def test_the_latex_compiles(tmp_path):
    first, *others = (getattr(source, "values", [source]) for source in SOURCES)
    extra = [sj.Network("relu", L, 2).derive().density().pdf, sj.activation("erf(x + 1)*sin(x)").derive().second_moment]
    others.append([sj.Network("tanh", weight_var=[1.1234567 + layer / 7 for layer in range(12)])])
    body = "".join(
        [*(source.derive().latex() for [source] in others), *(rf"\[{as_latex(e, room=60)}\]" for e in extra)]
    )
    document = first[0].derive().latex(document=True).replace(r"\end{document}", body + r"\end{document}")
    (tmp_path / "all.tex").write_text(document, encoding="ascii")
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "all.tex"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        errors="replace",
    )
    assert run.returncode == 0, run.stdout[-1500:]
    assert r"Overfull \hbox" not in run.stdout


@pytest.mark.parametrize("source", SOURCES[:3] + SOURCES[-4:-2], ids=repr)
def test_a_derivation_that_has_been_shown_can_be_pickled(source):
    d = source.derive()
    shown = str(d)
    assert str(pickle.loads(pickle.dumps(d))) == shown


def test_a_users_symbol_stays_text():
    d = sj.Network(sp.Max(x, 0) * HOSTILE, 2).derive()
    assert r"\input{" not in d.latex() and "<b>" not in d._repr_markdown_()


def test_the_steps_are_plain_data_too():
    d = sj.Network("relu", 3, 2).derive()
    last = json.loads(json.dumps(d.to_dict()))["steps"][-2]["formulas"][0]
    assert (last["name"], last["formula"]) == ("m", "z*(m + 1)*(2*m + 1)**3")
    assert (last["name"], last["formula"]) in [row[2:4] for row in d.sheet().rows]


@pytest.mark.parametrize(
    ("network", "failing"),
    [
        (sj.Network("tanh", 2), []),
        (sj.Network("relu", 2), ["φ is bounded"]),
        (sj.Network("Max(x, 0)**2", 2), ["φ is bounded", "φ' is bounded"]),
        (sj.Network("erf", 2, weights="orthogonal"), ["the weights and biases are Gaussian"]),
        (sj.Network("hard_tanh", widths=[1, 2]), ["the widths are equal"]),
    ],
    ids=repr,
)
def test_the_hypotheses_that_fail_are_listed(network, failing):
    assert [h.statement for h in network.derive().hypotheses if not h.holds] == failing


NUDGE = 1 + sp.Rational(1, 10**25)


@pytest.mark.parametrize(
    ("name", "corrupted", "claim"),
    [
        ("moment", lambda d, k: NetworkDerivation.moment(d, k) * NUDGE ** int(k == 3), "moments 1 to 4"),
        ("edges", lambda d: [edge * NUDGE for edge in NetworkDerivation.edges(d)], "edges"),
        ("atoms", lambda d: [], "atoms"),
        ("density", lambda d: NetworkDerivation.density(d) * NUDGE, "density"),
        ("equation", property(lambda d: sj.Network("relu", 3, 2 * NUDGE).derive().equation), "functional equation"),
    ],
)
def test_verify_refutes_a_corrupted_formula_and_no_other(name, corrupted, claim):
    kind = type("Corrupted", (NetworkDerivation,), {name: corrupted})
    report = kind(sj.Network("relu", 3, 2).model).verify(digits=30)
    assert [(failure.name, failure.status) for failure in report.failures] == [(claim, "refuted")]


def test_verify_refutes_a_corrupted_expectation():
    class Corrupted(ActivationDerivation):
        second_moment = 2 / sp.pi * sp.asin(2 * q / (NUDGE + 2 * q))

    [failure] = Corrupted(sj.activation("erf").formula).verify(digits=30).failures
    assert failure.name == "E φ² of erf" and set(failure.witness) == {"formula", "quadrature"}


@pytest.mark.parametrize("text", ["max(x, 0)^p", "abs(x)^p"])
def test_a_symbolic_exponent_is_tried_and_evaluated_only_where_the_slope_is_finite(text):
    f = sj.activation(text).derive()
    assert f.verify(digits=8).ok
    with pytest.raises(sj.InputError, match="assume p - 1 >= 0"):
        f.evaluate(f.slope_moment(1), p=0.3, q=1)


@pytest.mark.parametrize(
    ("text", "value", "reason"),
    [
        ("x*exp(-a*x^2)", -1, "grows"),
        ("log(a + exp(x))", -1, "complex"),
        ("hard_tanh(a*x)", 0, "assume"),
        ("max(x - 1, a*x/4)", 4, "kink"),
    ],
)
def test_a_formula_is_not_evaluated_where_its_activation_is_none(text, value, reason):
    f = sj.activation(text).derive()
    assert f.evaluate(f.slope_moment(2), a=2, q=1) == pytest.approx(sj.activation(text, a=2).slope_moment(2), rel=1e-10)
    with pytest.raises(sj.InputError, match=reason):
        f.evaluate(f.slope_moment(2), a=value, q=1)


@pytest.mark.parametrize("text", ["hard_tanh(a*x)", "max(x - 1, a*x)"])
def test_a_kink_may_have_a_symbol_in_its_denominator(text):
    d, law = sj.Network(text, 2, 1.3).derive(), sj.Network(sj.activation(text, a=0.4), 2, 1.3).spectrum()
    assert d.evaluate(d.moment(3), a=0.4) == pytest.approx(law.moment(3), rel=1e-10)
