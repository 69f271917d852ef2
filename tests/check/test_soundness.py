"""Statements that invite a false verdict, by the way in which they do."""

import math
import threading
from fractions import Fraction

import mpmath
import pytest
import sympy as sp
from check import generated

import symjac as sj
from symjac.check import identity, induction, inequality, least_eigenvalue, psd
from symjac.check.statements import relations
from symjac.check.statements.verdicts import Verdict
from symjac.prover import rules
from symjac.prover.regions import TRIVIAL
from symjac.symbols import mu, n, q, x

UNIT = {"x": (0, 1)}
MACHIN = "(4*atan(1/5) - atan(1/239) - pi/4)"
j, t = sp.symbols("j t")
k = sp.Symbol("k", integer=True, nonnegative=True)


def test_generated_statements_get_no_false_verdict_even_without_the_referee():
    counts, false = generated.run(range(64), veto=False)
    assert false == []
    assert {key[:2] for key in counts} >= {
        (kind, verdict)
        for kind in ("inequality", "identity", "induction", "matrix")
        for verdict in ("proved", "refuted")
    }


@pytest.mark.slow
def test_the_referee_agrees_with_the_prover_on_generated_statements():
    assert generated.run(range(100, 1100), veto=True)[1] == []


def test_the_generated_statements_catch_a_careless_prover(monkeypatch):
    monkeypatch.setattr(rules, "_bisected", lambda *_: TRIVIAL)
    assert any(generated.run([seed], veto=False)[1] for seed in range(200))


@pytest.mark.parametrize(
    ("relation", "domain"),
    [
        ("exp(acos(0.99999999)) <= 1", None),
        ("x + log(1 + exp(-200)) <= x", None),
        ("(abs(x + y) > 10000) <= 0", None),
        ("where(log(x) > 300, 1, 0) <= 0", {"x": (1, sp.oo)}),
        ("sinc(x) < 1", None),
        ("0^(x*y*z) < 1", {"x": (0, 1), "y": (1, 2), "z": (1, 2)}),
        ("x < 1 or x > 1", None),
        ("(x^2 - 2)^2 - 1e-60 >= 0", None),
        ("cos(x) != x", None),
        (sp.Piecewise((-1, sp.Contains(x, sp.Interval(0, 1))), (1, True)) + x**2 / 2 > 0, None),
    ],
)
def test_an_inequality_that_fails_on_a_small_set_or_by_a_little_is_refuted(relation, domain):
    assert inequality(relation, domain).status == "refuted"


def test_a_constant_that_sympy_takes_for_zero_keeps_its_size():
    c = "cos(acos(0.99999999)/2)"
    claim = least_eigenvalue([[1, c], [c, 1]], digits=20)
    with mpmath.workdps(60):
        assert claim.bounds[0] <= 1 - mpmath.sqrt(mpmath.mpf("0.999999995")) <= claim.bounds[1]
    assert claim.status == psd([[1, c], [c, 1]], strict=True).status == "proved"
    assert inequality("sqrt(acos(x)^2) > 0", {"x": (0, "1-10^-50")}).status == "proved"


def test_a_zero_that_algebra_misses_is_not_a_difference():
    assert identity(f"x*{MACHIN}", f"y*{MACHIN}").status == "supported"
    assert inequality(f"1/{MACHIN}^2 > 0").status == "undecided"


@pytest.mark.parametrize("relation", ["log(x) + x > log(x)", "x^3/x > 0", "0/x + x > 0", "exp(log(x)) > 0"])
def test_a_pole_that_cancels_is_still_left_out(relation):
    claim = inequality(relation, UNIT)
    assert (claim.status, claim.scope) == (
        "proved",
        "0 ≤ x ≤ 1, wherever both sides are finite, which leaves out x = 0",
    )


@pytest.mark.parametrize(
    "relation", ["log(x) + 1 > log(x)", "0*sqrt(x) >= 0", "sqrt(x)^2 >= x", "1/sqrt(x) > 0", "x^x >= -9"]
)
def test_a_part_that_is_not_real_counts_even_if_it_cancels(relation):
    claim = inequality(relation, {"x": (-1, 1)})
    assert claim.status == "undecided" and "not real at" in claim.detail


def test_a_branch_needs_a_value_only_where_it_is_taken():
    claim = inequality("(log(x) if x > 0 else 0) <= abs(x)")
    assert (claim.status, claim.scope) == ("proved", "all real x")


def test_identities_and_matrices_are_checked_to_be_real():
    assert identity("abs(sqrt(x))", "sqrt(x)").witness == {x: -1}
    assert identity("abs(sqrt(x + 1e9))", "sqrt(x + 1e9)").status == "refuted"
    assert identity("sqrt(x)^2", "x").status == "supported"
    assert psd([["log(x) - log(x) + 1"]]).status == "undecided"
    assert "finite" in psd([["x/x"]]).scope
    with pytest.raises(sj.InputError, match="real"):
        psd([["1 + 0*sqrt(-2)"]])


def test_complex_parts_may_add_up_to_a_real_side():
    assert inequality("(1 + I)^4 < -1").status == "proved"
    assert inequality("x + I*1e-60 >= x").status == "undecided"


def test_an_identity_is_checked_on_every_face():
    assert identity("0^x*a*b", 0, dict.fromkeys("xab", (0, 1))).witness["x"] == 0


def test_assumptions_are_modelled_or_refused():
    nonzero = sp.Symbol("k", real=True, nonzero=True)
    claim = inequality(sp.exp(nonzero) > 1 + nonzero)
    assert (claim.status, claim.scope) == ("proved", "all real k, k ≠ 0")
    for assumption in ("even", "prime", "irrational", "imaginary"):
        with pytest.raises(sj.InputError, match="assumption"):
            identity(sp.Symbol("k", **{assumption: True}), 1)


@pytest.mark.parametrize(
    ("left", "right", "domain"),
    [
        (sp.Sum(1 / j**2, (j, 1, sp.oo)), "pi^2/6", None),
        (sp.Sum((-1) ** j / j, (j, 1, sp.oo)), "-log(2)", None),
        (sp.Sum(1 / (j * (j + 1)), (j, 1, sp.oo)), 1, None),
        (sp.Sum(j * x**j / sp.factorial(j), (j, 1, sp.oo)), "x*exp(x)", None),
        (sp.Sum(j * sp.binomial(k, j), (j, 1, k)), k * 2 ** (k - 1), None),
        (sp.Sum(j, (j, k, 2 * k)), 3 * k * (k + 1) / 2, None),
        (sp.Product(j, (j, 1, n)), sp.factorial(n), None),
        (sp.binomial(n + 1, k + 1), sp.binomial(n, k) + sp.binomial(n, k + 1), None),
        (sp.Derivative(sp.atan2(t, x), x), -t / (x**2 + t**2), {t: (1, 2)}),
    ],
)
def test_a_classical_identity_is_proved_and_its_twin_is_not(left, right, domain):
    assert identity(left, right, domain).status == "proved"
    assert not identity(left + sp.Rational(1, 10**20), right, domain).ok


def test_a_series_must_converge_and_a_binomial_have_no_negative_top():
    assert identity(sp.Sum(x**j, (j, 0, sp.oo)), "1/(1 - x)", {x: (-1, 0)}).status != "proved"
    assert identity(sp.Sum(j * x**j / (j + 1), (j, 0, sp.oo)), "1/(1 - x) + log(1 - x)/x", {x: -1}).status != "proved"
    assert identity(sp.binomial(k - 1, k), 0).witness == {k: 0}


def test_a_derivative_needs_the_lower_ones():
    assert "wherever both sides are finite" in identity(sp.Derivative(sp.sqrt(t**2), t, 2), 0).scope


def test_a_closed_form_of_a_sum_is_checked():
    assert identity(sp.Sum(sp.binomial(k, j) * (-1) ** j, (j, 0, k)), 0).witness == {k: 0}
    geometric = sp.Sum(x**j, (j, 0, k))
    assert identity(geometric, "(1 - x^(k + 1))/(1 - x)", {x: sp.Interval.open(0, 1)}).status == "proved"
    assert identity(sp.Sum(j, (j, 1, x)), "x*(x + 1)/2").status != "proved"


@pytest.mark.parametrize(
    "call",
    [
        lambda: inequality("x*e >= x", {"x": (0, 1), "e": (0, 1)}),
        lambda: inequality("x >= 0", {"x": sp.FiniteSet(0, 1)}),
        lambda: inequality("x >= 0", {"x": range(0, 9, 2)}),
        lambda: inequality("x >= 0", {"x": (0, 1), x: (-1, 0)}),
        lambda: identity(sp.Dummy("t"), sp.Dummy("t")),
        lambda: induction(0, x + mu[n], sp.Eq(x, n * mu[n])),
        lambda: induction(0, "x + 1", "x <= n", domain={"n": (0, 5)}),
        lambda: induction(0, x + sp.Symbol("n", positive=True), "x >= 0"),
        lambda: inequality(sp.Piecewise((1, sp.Contains(x, sp.Integers)), (0, True)) + x**2 > 0),
        lambda: inequality("1/(x - x) > 0"),
    ],
)
def test_what_is_not_modelled_is_refused(call):
    with pytest.raises(sj.InputError):
        call()


def test_an_unknown_node_is_undecided():
    derived = sj.activation("tanh").derive()
    unknown = [sp.Sum(1 / j, (j, 1, sp.oo)), sp.Derivative(sp.Heaviside(x), x), sp.Function("f")(x)]
    for part in (*unknown, derived.dual, derived.mgf, derived.s_transform):
        assert inequality(sp.Ge(part**2, 0, evaluate=False)).status == "undecided"
    assert identity(sp.Integral(sp.Abs(t - sp.S.One / 3), (t, 0, 1)), "5/18").status == "supported"


def test_an_induction_needs_real_finite_states_and_invariants():
    assert not induction(7, "x*n/(n+1)", "x == 1/n").ok
    assert not induction(1, "2*I*x", "x^2 <= 1").ok
    assert not induction(1, "x + 0/(n - 500)", "x == 1").ok
    assert induction(0, x + 1 - sp.sign(n), "x <= 0").witness["n"] == 1
    assert not induction(1, sp.Abs(q) - 2, sp.Le(q, 1)).ok  # SymPy has dropped the absolute value


def test_each_branch_of_a_python_function_is_followed():
    assert induction(0, lambda x, n: x + 5 if n == 3 else x, "x <= 1").witness["n"] == 4
    assert induction(0, lambda x, n: x + 5 * (n == 3), "x <= 1").witness["n"] == 4
    assert induction(0, lambda x, n: x + 5 if n in (500, 600) else x, "x <= 1").status == "undecided"
    assert induction(0, lambda x: sp.sqrt(2 + x), lambda x: 0 <= x < 2).status == "proved"
    assert induction(1, lambda x: x / 2 if x > 1 else max(x, Fraction(1, 3)), "0 < x <= 2").status == "proved"


def counting(x, calls=[]):  # noqa: B006
    calls.append(x)
    return x + (len(calls) > 500)


def forgiving(x, n):
    try:
        return x + (math.floor(n) == 500)
    except TypeError:
        return x


@pytest.mark.parametrize(
    "step",
    [
        counting,
        forgiving,
        lambda x, n: x + (isinstance(n, int) and n == 500),
        lambda x, n: x + {500: 1}.get(n, 0),
        lambda x, n: x + (f"{n}" == "500"),
        lambda x, n: x + (sp.sqrt(n) == 30),
    ],
)
def test_a_function_that_can_hide_a_branch_is_not_proved(step):
    assert induction(0, step, "x <= 0").status == "undecided"


def test_the_referee_overrules_a_wrong_prover(monkeypatch):
    def verdict_with(wrong, relation, domain=None):
        monkeypatch.setattr(relations, "by_prover", lambda *_: wrong)
        return inequality(relation, domain).status

    proof = Verdict(sj.check.Status.PROVED, "")
    for relation in ("x > 0", "x < 1", "x != 0.37", "sin(9*x) >= 0", "sqrt(x - 1/2) >= 0"):
        assert verdict_with(proof, relation, UNIT) == "undecided"
    assert verdict_with(proof, "x >= 0", UNIT) == "proved"
    for relation, at in (("x >= 0", 0), ("x >= 0", -1), ("x/x < 0", 0), ("x^2 <= 1/2", 1 / sp.sqrt(2))):
        assert verdict_with(Verdict(sj.check.Status.REFUTED, "", {"x": sp.S(at)}), relation, UNIT) == "undecided"
    assert verdict_with(Verdict(sj.check.Status.REFUTED, "", {"x": 1 / sp.sqrt(2)}), "x^2 != 1/2", UNIT) == "refuted"


def test_a_check_stops_when_its_work_is_spent(monkeypatch):
    monkeypatch.setattr(relations, "Work", lambda whole=relations.Work: whole(3000))
    claim = inequality("gelu(x) >= -0.17")
    assert claim.status == "undecided" and "budget" in claim.detail


def test_threads_leave_the_precision_as_it_was():
    before, verdicts = mpmath.mp.prec, []

    def work(a):
        verdicts.append(identity(f"{a}*x*{MACHIN}", 0).status)

    threads = [threading.Thread(target=work, args=(a,)) for a in range(1, 5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert verdicts == ["supported"] * 4 and mpmath.mp.prec == before


def test_a_traced_function_keeps_its_exact_numbers():
    assert induction(0, lambda x, n: Fraction(1, 3) ** n, lambda x, n: x < Fraction(1, 3) or n < 2).witness["n"] == 2
    assert induction(1, lambda x: x / 3, lambda x, n: x == Fraction(1, 3) ** n).status == "proved"
    assert induction(0, lambda x: sp.Integer(x + sp.S(1) / 2), "x == n/2").witness["n"] == 1


def test_sympy_does_not_round_for_the_referee():
    assert identity(sp.floor(sp.tanh(x)), 0, {x: (0, sp.oo)}).status != "refuted"
    assert not identity(sp.floor(sp.tanh(x)), 1, {x: (500, 1000)}).ok
    assert identity(sp.floor(x), 0, UNIT).witness == {x: 1}


def test_and_stops_at_its_first_false_part():
    assert inequality("x != 0 and 1/x^2 > 0").witness == {x: 0}
    assert inequality("x <= 0 or log(x) < x").scope == "all real x"


def test_a_null_vector_may_hold_a_constant_case():
    assert psd([["sign(pi - 3)", "sqrt(2)"], ["sqrt(2)", 2]], strict=True).status == "refuted"


def test_a_number_too_long_to_print_is_refused():
    for relation, domain in (
        ("x < 1e5000", None),
        ("sin(x) < 0.5", {"x": ("1e5000", "1e5001")}),
        (k > 1, {k: (2, "exp(20000)")}),
    ):
        with pytest.raises(sj.InputError, match="digits"):
            inequality(relation, domain)
    assert inequality("x < 10^5000").to_json()


def test_a_bound_index_picks_different_symbols():
    a = sp.IndexedBase("A", real=True)
    assert identity(sp.Sum(a[j], (j, 0, 2)), a[0] + a[1] + a[2]).status == "proved"
    assert inequality(sp.Le(3 * sp.Sum(a[j] ** 2, (j, 0, 2)), sp.Sum(a[j], (j, 0, 2)) ** 2)).status == "refuted"
    for call in (lambda: identity(sp.Sum(a[j], (j, 0, k)), 0), lambda: inequality("X >= x")):
        with pytest.raises(sj.InputError):
            call()


@pytest.mark.parametrize(
    ("infinite", "value"),
    [
        (sp.Sum(1 / j, (j, 1, sp.oo)), 100),
        (sp.Product(1 + 1 / j, (j, 1, sp.oo)), 0),
        (sp.Sum(x * sp.exp(-j * x), (j, 0, sp.oo)), 7),
        (sp.Integral(1 / t, (t, 1, sp.oo)), "40*log(2)"),
        (sp.Integral(sp.exp(-((t - 5000) ** 2)), (t, -sp.oo, sp.oo)), 0),
    ],
)
def test_what_lies_far_out_is_not_overlooked(infinite, value):
    assert identity(infinite, value).status == "undecided"


def test_functions_that_have_short_definitions_are_modelled():
    y = sp.Symbol("y", real=True)
    assert identity(sp.binomial(k + 2, 2), (k + 2) * (k + 1) / 2).status == "proved"
    assert identity(sp.atan2(y, x), sp.atan(y / x), {x: (1, 2)}).status == "proved"
    assert identity(sp.atan2(y, x), sp.atan(y / x)).status == "refuted"
    assert identity(sp.Integral(sp.exp(-(t**2)), (t, -sp.oo, sp.oo)), "sqrt(pi)").status == "supported"


@pytest.mark.slow
def test_a_witness_on_a_steep_flank_has_all_its_digits():
    witness = inequality("(x - 4)*erf(x - 4) != exp(-1e40*(x - 4)^2)", {"x": (3, 4)}).witness[x]
    with mpmath.workdps(80):
        u = mpmath.mpf(witness.evalf(70)) - 4
        assert abs(u * mpmath.erf(u) / mpmath.exp(-(10**40) * u * u) - 1) < 1e-40


def test_a_root_of_a_negative_multiple_is_not_solved_in_terms_of_itself():
    assert identity("cbrt((-x/4)^(x + 2))^3", "(-x/4)^(x + 2)").status != "proved"
