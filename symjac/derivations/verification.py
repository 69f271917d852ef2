"""What `verify` claims: an activation's formulas against quadrature, and a product's against the solver."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import sympy as sp

from symjac.derivations.transforms import mgf_integral, sigma
from symjac.derivations.trials import Trial
from symjac.derivations.values import Equation, numerical_sides
from symjac.errors import InputError, NoClosedForm
from symjac.formulas.formula import Formula, read
from symjac.formulas.pieces import Piece
from symjac.free.nodes.factors import Diagonal
from symjac.free.transform.measure import slope_law
from symjac.gaussian.closed.integrals import gaussian_integral
from symjac.gaussian.closed.pairs import Dual, SlopeDual
from symjac.gaussian.closed.singles import mean_form
from symjac.gaussian.single.means import power_mean
from symjac.inputs.exact import exact
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.precision import deliver
from symjac.reports.claims import Claim
from symjac.symbolic.deferred import Subject
from symjac.symbols import cov, m, mu, n, q, q_u, q_v, x, z

if TYPE_CHECKING:
    from symjac.derivations.activations import ActivationDerivation
    from symjac.derivations.products import ProductDerivation

STAND_IN = "tanh"  # for the generic activation


def stand_in_moments(trial: Trial) -> dict[str, Any]:
    return {str(mu[k]): mean_form(read(STAND_IN), 0, 2 * k).subs(q, trial.values["q"]) for k in (1, 2, 3, 4)}


def _numeric(formula: Formula, trial: Trial) -> Formula:
    return formula.given({symbol: trial.values[str(symbol)] for symbol in formula.parameters})


def mean_claims(derivation: "ActivationDerivation", trial: Trial, variance: sp.Expr) -> Iterator[Claim]:
    """E φ, E φ² and the slope's moments against quadrature."""
    formula = derivation.formula
    forms = {
        "E φ": (derivation.mean, (1, 0)),
        "E φ²": (derivation.second_moment, (2, 0)),
        "μ_1": (derivation.slope_moment(1), (0, 2)),
        "μ_2": (derivation.slope_moment(2), (0, 4)),
        "μ_n at n = 3": (derivation.slope_moment(n), (0, 6)),
    }
    where = "" if "q" in trial.values else f"q = {variance}"

    def pairs(form: sp.Expr, powers: tuple[int, int]) -> list[tuple[Any, Any]]:
        def quadrature(ar: Arithmetic) -> Values:
            return power_mean(ar, _numeric(formula, trial), ar.number(variance), *powers, method="quadrature")

        return [(trial.value(form, q=variance, n=sp.Integer(3)), deliver(quadrature, trial.working, "A mean"))]

    for name, entry in forms.items():
        yield trial.claim(f"{name} of {formula.label}", "quadrature", partial(pairs, *entry), where)


def activation_claims(derivation: "ActivationDerivation", trial: Trial) -> Iterator[Claim]:
    """All of an activation's formulas against quadrature."""
    yield from mean_claims(derivation, trial, trial.values["q"])
    numeric = _numeric(derivation.formula, trial)
    point = (2 * sp.I - 1) / 20 / derivation.slope_moment(2) * derivation.slope_moment(1)
    subject, law = Subject("phi", numeric), slope_law(numeric, trial.values["q"])

    def claim(name: str, formula: sp.Expr, reference: sp.Expr, **at: Any) -> Claim:
        return trial.claim(name, "quadrature", lambda: [(trial.value(formula, **at), trial.value(reference, **at))])

    for order in (1, 2):
        weight = sp.hermite_prob(order, x / sp.sqrt(q)) / sp.sqrt(order)
        parts = [gaussian_integral(Piece(p.lower, p.upper, p.value * weight), q) for p in numeric.pieces]
        # One is added to each, since a coefficient may vanish.
        yield claim(f"Hermite coefficient {order}", 1 + derivation.hermite(order), 1 + sp.Add(*parts))
    for name, formula, kind in (("dual", derivation.dual, Dual), ("slope dual", derivation.slope_dual, SlopeDual)):
        if not isinstance(formula, kind):  # else it is the quadrature itself
            yield claim(name, formula, kind.of(subject, q_u, q_v, cov))
    at = exact(Trial(trial.values, 1).value(point), "z", complex_ok=True)
    yield claim("m_K", derivation.mgf, mgf_integral(law, z), z=at)
    height = exact(trial.value(mgf_integral(law, z), z=at), "m", complex_ok=True)
    yield claim("S_K", derivation.s_transform, (1 + m) * z / m, z=at, m=height)


def moment_claims(derivation: "ProductDerivation", trial: Trial, law: Any) -> Iterator[Claim]:
    moment = partial(law.moment, digits=trial.working)
    yield trial.claim(
        "moments 1 to 4", "the solver", lambda: ((trial.value(derivation.moment(k)), moment(k)) for k in (1, 2, 3, 4))
    )
    yield trial.claim(
        "variance", "the solver", lambda: [(trial.value(derivation.variance()), law.variance(digits=trial.working))]
    )


def transform_claims(derivation: "ProductDerivation", trial: Trial, law: Any) -> Iterator[Claim]:
    # A point with m near -1/10 + i/20, or less, where every inverse is on its principal branch.
    mean, second = (exact(law.moment(k, digits=3), "moment") for k in (1, 2))
    point = sp.Rational(str((mean / second / 20).evalf(2))) * (sp.I - 2)
    height = law.mgf(point, digits=trial.working + 5)
    at, where = {"z": point, "m": exact(height, "m", complex_ok=True)}, f"z = {point.evalf(3)}"

    def sides(equation: sp.Eq, **more: Any) -> tuple[Any, Any]:
        return trial.value(equation.rhs, **at, **more), trial.value(equation.lhs, **at, **more)

    def system() -> Iterator[tuple[Any, Any]]:
        laws = [factor for factor, _ in derivation.factors if isinstance(factor, Diagonal)]
        formulas = sp.Tuple(*(m / f.width * sigma(f.law, m / f.width) for f in laws))
        [inverses] = numerical_sides(formulas, trial.values | at)
        values = (exact(trial.value(inverse), "w", complex_ok=True) for inverse in inverses)
        points = dict(zip(map(str, derivation.unknowns[1:]), values, strict=True))
        return (sides(equation, **points) for equation in derivation.system)

    def polynomial() -> list[tuple[Any, Any]]:
        return [sides(Equation(-form.subs(z, 0), form - form.subs(z, 0)))]

    inverses = [Equation(z, derivation.inverse_mgf), Equation((1 + m) * z / m, derivation.s_transform)]
    yield trial.claim("functional equation", "the solver", lambda: [sides(derivation.equation)], where)
    yield trial.claim("inverse and S-transform", "the solver", lambda: map(sides, inverses), where)
    yield trial.claim("system of integrals", "the solver", system, where)
    with suppress(NoClosedForm, InputError):
        form = derivation.polynomial()
        yield trial.claim("polynomial", "the solver", polynomial, where)


def shape_claims(derivation: "ProductDerivation", trial: Trial, law: Any) -> Iterator[Claim]:
    def matched(formulas: list[Any], numbers: list[Any]) -> list[tuple[Any, Any]]:
        flat = [*chain(*numbers)]
        return [(len(formulas), len(flat)), *zip(formulas, flat, strict=False)]

    atoms = sorted(atom for pair in derivation.atoms() if (atom := [*map(trial.value, pair)])[1] > 0)
    yield trial.claim("atoms", "the solver", lambda: matched([*chain(*atoms)], law.atoms(digits=trial.working)))
    with suppress(NoClosedForm, InputError):
        edges, intervals = derivation.edges(), law.intervals(digits=trial.working)
        if intervals:
            yield trial.claim("edges", "the solver", lambda: matched([*map(trial.value, edges)], intervals))
    with suppress(NoClosedForm):
        density = derivation.density()
        points = [(3 * exact(a, "a") + exact(b, "b")) / 4 for a, b in law.intervals(digits=6)]
        pairs = ((trial.value(density, **{"lambda": p}), law.pdf(p, digits=trial.working)) for p in points)
        if points:
            yield trial.claim("density", "the solver", lambda: pairs, "a point in each interval")
