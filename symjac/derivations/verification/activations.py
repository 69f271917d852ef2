"""An activation's formulas against the reference quadrature, and its closed duals against the two-point one."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import accumulate

import mpmath
import sympy as sp

from symjac.derivations.exact.expressions import assigned_formula
from symjac.derivations.verification.reference import Mean, gaussian_means
from symjac.derivations.verification.trials import Comparison, TrialRun, once
from symjac.formulas.formula import Formula
from symjac.gaussian.dual.deferred import Dual, SlopeDual
from symjac.inputs.exact import exact
from symjac.model.network import Dense, Model
from symjac.model.weights import GAUSSIAN
from symjac.numerics.arithmetic import Reals
from symjac.numerics.precision import multi
from symjac.propagation.variances import layer_variance
from symjac.reports.claims import Claim
from symjac.symbolic.deferred import Subject
from symjac.symbols import cov, m, q_u, q_v, z

_MOST_INTEGRATED_LAYERS = 4
ROUTE = "quadrature"
MEANS = {  # each integrand, from φ, φ' and γ at the nodes
    "E φ": lambda value, slope, gamma: value,
    "E φ²": lambda value, slope, gamma: value * value,
    "μ_1": lambda value, slope, gamma: slope * slope,
    "μ_2": lambda value, slope, gamma: (square := slope * slope) * square,
    "μ_n at n = 3": lambda value, slope, gamma: (square := slope * slope) * square * square,
    "Hermite coefficient 1": lambda value, slope, gamma: value * gamma,
    "Hermite coefficient 2": lambda value, slope, gamma: value * (gamma * gamma - 1) / (gamma[0] * 0 + 2).sqrt(),
}


def mean_claims(trial: TrialRun, formula: Formula, forms: Mapping[str, sp.Expr], q: sp.Expr) -> Iterator[Claim]:
    """The ``forms``, which have the names of `MEANS`, at the variance q."""

    @once
    def means() -> dict[str, Mean]:
        def functions(*at_nodes: Reals) -> list[Reals]:
            return [MEANS[name](*at_nodes) for name in forms]

        numeric = assigned_formula(formula, trial.values)
        return dict(zip(forms, gaussian_means(numeric, q, functions, trial.working), strict=True))

    def compare(name: str) -> list[Comparison]:
        return [Comparison(trial.value(forms[name], q=q, n=sp.Integer(3)), *means()[name])]

    for name in forms:
        title = name if name.startswith("Hermite") else f"{name} of {formula.label}"
        yield trial.claim(title, ROUTE, partial(compare, name), "" if "q" in trial.values else f"q = {q}")


def variance_claim(trial: TrialRun, model: Model) -> Claim:
    """(2.5) at the first and the last step of a plain network. The formulas and the solver both start from its q^l."""

    def dense(number: int) -> Dense:
        ends = accumulate(count for _, count in model.runs)
        return next(layer for (layer, _), end in zip(model.runs, ends, strict=True) if number <= end)

    def compare() -> Iterator[Comparison]:
        for number in {2, int(model.depth)}:
            if (before := layer_variance(model, number - 1)) != 0:
                formula, layer = dense(number - 1).formula, dense(number)
                [(second, _)] = gaussian_means(formula, before, lambda *at: [MEANS["E φ²"](*at)], trial.working)
                expected = trial.value(layer.weight_var) * second + trial.value(layer.bias_var)
                yield Comparison(trial.value(layer_variance(model, number)), expected)

    return trial.claim("the layers' q", ROUTE, compare, "the second and the last")


def layer_moments(trial: TrialRun, model: Model) -> tuple[mpmath.mpf, mpmath.mpf] | None:
    """The mean and the second moment of J Jᵀ from a plain network's layers alone, if few of them differ.

    The mean is Π σw² μ_1. The variance over its square is Σ r_l (μ_2/μ_1² - 1), plus a term for each matrix.
    """
    is_settled = model.fixed_point is not None or not model.tree.reads_signal
    if (len(model.runs) if is_settled else model.depth) > _MOST_INTEGRATED_LAYERS:
        return None
    mean, spread = mpmath.mpf(1), mpmath.mpf(0)
    for number, (layer, count) in enumerate(model.runs if is_settled else ((a, 1) for a in model.dense_layers()), 1):
        q = sp.S.One if layer.formula.has_fixed_slope_law else layer_variance(model, 1 if is_settled else number)
        if q == 0 or layer.weights not in (GAUSSIAN, "orthogonal"):
            return None
        digits = trial.working + len(str(count))
        (first, _), (second, _) = gaussian_means(
            layer.formula, q, lambda *at: [MEANS[k](*at) for k in ("μ_1", "μ_2")], digits
        )
        gain, into, out = (
            trial.longer(len(str(count))).value(n) for n in (layer.weight_var, layer.width_in, layer.width_out)
        )
        matrix = 1 / into - (0 if layer.weights == GAUSSIAN else 1 / max(into, out))
        mean, spread = (
            mean * (gain * first) ** int(count),
            spread + int(count) * ((second / first**2 - 1) / out + matrix),
        )
    return mean, mean * mean * (1 + spread)


def dual_claims(trial: TrialRun, formula: Formula, dual: sp.Expr, slope_dual: sp.Expr) -> Iterator[Claim]:
    """A dual that is not closed at these values is the quadrature itself, so nothing is claimed of it."""
    subject = Subject("phi", assigned_formula(formula, trial.values))

    def compare(form: sp.Expr, kind: type[Dual]) -> list[Comparison]:
        def at(*arguments: sp.Expr) -> mpmath.mpf:
            return trial.value(kind.of(subject, *arguments))

        got, expected = trial.value(form), at(q_u, q_v, cov)
        if abs(got - expected) <= abs(expected) * trial.tolerance:
            return [Comparison(got, expected)]
        return [Comparison(got, expected, mpmath.sqrt(at(q_u, q_u, q_u) * at(q_v, q_v, q_v)))]  # it may be 0

    for name, form, kind in (("dual", dual, Dual), ("slope dual", slope_dual, SlopeDual)):
        if not trial.exact(form).has(Dual):
            yield trial.claim(name, ROUTE, partial(compare, form, kind))


def transform_claims(trial: TrialRun, formula: Formula, mgf: sp.Expr, s_transform: sp.Expr) -> Iterator[Claim]:
    """m_K and S_K at a point with m near -1/20 + i/10, or less, where the inverse is on its first branch."""

    @once
    def point() -> dict[str, sp.Expr]:
        numeric, q = assigned_formula(formula, trial.values), trial.values["q"]
        (first, _), (second, _) = gaussian_means(numeric, q, lambda *at: [MEANS[k](*at) for k in ("μ_1", "μ_2")], 2)
        at = exact(mpmath.nstr(first / second / 20, 2), "z") * (2 * sp.I - 1)

        def integrand(value: Reals, slope: Reals, gamma: Reals) -> list[Reals]:
            term = slope * slope * w
            return [term / (1 - term)]

        w = multi(mpmath.mp.prec).number(sp.expand(at))
        [(height, _)] = gaussian_means(numeric, q, integrand, trial.working)
        return {"z": at, "m": exact(height, "m", complex_ok=True)}

    def compare(form: sp.Expr, expected: sp.Expr) -> list[Comparison]:
        return [Comparison(trial.value(form, **point()), trial.value(expected, **point()))]

    yield trial.claim("m_K", ROUTE, partial(compare, mgf, m))
    yield trial.claim("S_K", ROUTE, partial(compare, s_transform, (1 + m) * z / m))
