"""`jacobian`: the claims in Pastur's proof, for one network. To add one, write a function under `@step`."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import mpmath
import numpy as np
import sympy as sp
from flint import acb, arb

from symjac.api.networks import Network, generator
from symjac.api.spectra import Law
from symjac.check import hypotheses
from symjac.check.bounds import as_bounds, read_digits
from symjac.check.chains import Chain, absolute_slope
from symjac.check.corollaries import corollary_claims, determinant_identity
from symjac.check.definiteness import Question
from symjac.check.finite_size import finite_size_claims
from symjac.check.subjects import ORDER, Subject
from symjac.measures.base import Measure
from symjac.measures.transforms import mgf
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.errors import InputError, PrecisionError
from symjac.numbers.multi import to_mpmath
from symjac.numbers.syntax import shorten
from symjac.propagation.enclosures import enclosed
from symjac.reports.claims import Claim, Report, Status
from symjac.spectrum.jacobian import JacobianProduct

Step = Callable[[Subject], Iterable[Claim]]
Margin = tuple[arb, dict[str, Any]]  # a number that should be positive, and where it was taken

STEPS: list[tuple[str, Step]] = []


def step(label: str) -> Callable[[Step], Step]:
    """Add claims to the report. ``label`` names them if they can't be computed."""

    def register(function: Step) -> Step:
        STEPS.append((label, function))
        return function

    return register


def _positive(name: str, scope: str, what: str, margins: list[Margin], *, slack: float = 0.0) -> Claim:
    """That every margin is positive. With ``slack``, one that is within it of 0 may be an equality."""
    least, where = min(
        margins, key=lambda margin: margin[0].lower() if margin[0].is_finite() else arb.neg_inf()
    )
    if not least.is_finite():
        raise PrecisionError("An enclosure is infinite.")
    bounds = as_bounds(least.lower(), min(margin.upper() for margin, _ in margins), 6)
    for margin, place in margins:
        if margin < 0:
            return Claim(
                name,
                Status.REFUTED,
                scope,
                f"{what} is negative at the witness.",
                bounds=bounds,
                witness=place,
                digits=4,
            )
    status = Status.PROVED if least > 0 else Status.SUPPORTED if least > -slack else Status.UNDECIDED
    detail = f"In ball arithmetic, on solutions enclosed by Krawczyk's test. The least {what}, at layer {where['layer']}:"
    return Claim(name, status, scope, detail, bounds=bounds, digits=4)


@step("Theorem 2.1's hypotheses")
def _hypotheses(subject: Subject) -> Iterator[Claim]:
    layers = [layer for layer, _ in subject.whole.runs]
    formulas = list(dict.fromkeys(layer.formula for layer in layers))
    for formula in formulas:
        for claim in (
            hypotheses.bounded(formula, 0, "φ"),
            hypotheses.bounded(formula, 1, "φ"),
            hypotheses.not_constant(formula, "φ"),
        ):
            yield replace(claim, name=f"{claim.name} for {formula.label}") if len(formulas) > 1 else claim
    for name, key, other in (
        ("the weights are Gaussian", "weights", {layer.weights for layer in layers} - {"gaussian"}),
        ("the widths are equal", "width ratio", {layer.width_out / layer.width_in for layer in layers} - {1}),
    ):
        witness = {key: min(other)} if other else None
        detail = (
            "The paper has only this case; the claims below are checked all the same."
            if other
            else "By construction."
        )
        yield hypotheses.hypothesis(
            name, Status.REFUTED if other else Status.PROVED, detail, "every layer", witness=witness
        )


@step("(3.14), (3.103)")
def _signs(subject: Subject) -> Iterator[Claim]:
    margins = [
        (part, at.place)
        for at in subject.off_axis
        for part in (at.h.imag / abs(at.h), -at.k.imag / abs(at.k), at.zeta.imag / abs(at.zeta))
    ]
    yield _positive(
        "(3.14), (3.103): Im h Im ζ > 0 and Im k Im ζ < 0",
        subject.scope(subject.off_axis),
        "of Im h/|h|, -Im k/|k| and Im ζ/|ζ|",
        margins,
    )
    margins = []
    for at in subject.on_axis:
        link, h, k = subject.chain.links[at.layer - 1], at.h.real, at.k.real
        ceiling = subject.slope_moments(link)[1].sqrt() * enclosed(subject.ar, link.ratio)
        share, reach = k / ceiling, -at.zeta.real * h / subject.moments[at.layer - 1][1]
        margins += [(margin, at.place) for margin in (share, 1 - share, reach, 1 - reach)]
    name = "(3.14), (3.103): 0 < ξ h(-ξ) ≤ ∫λ ν_R and 0 < k(-ξ) ≤ √(E K²)"
    yield _positive(name, subject.scope(subject.on_axis), "relative margin", margins)


@step("(3.110), (3.111)")
def _uniqueness(subject: Subject) -> Iterator[Claim]:
    yield determinant_identity()
    gaps, determinants = [], []
    for at in subject.off_axis:
        # Partial fractions turn B and C into imaginary parts of the earlier law's g(s) and s g(s), at s = ζ/k.
        point, big_a = at.zeta / at.k, absolute_slope(subject.ar, subject.chain.links[at.layer - 1], at.h)
        big_b, big_c = (
            value.imag / (point.imag * abs(at.k) ** 2) for value in (point * at.earlier, at.earlier)
        )
        gap = 1 - big_a * big_b
        if not gap.overlaps(big_c * at.zeta.imag / at.h.imag):
            yield Claim(
                "(3.110): 1 - AB > 0",
                Status.REFUTED,
                "one point",
                "1 - AB differs from C Im ζ/Im h.",
                witness=at.place,
            )
            return
        gaps.append((gap, at.place))
        determinants.append((abs(at.determinant) - gap, at.place))
    scope = subject.scope(subject.off_axis)
    yield _positive("(3.110): 1 - AB > 0", scope, "1 - AB, which agrees with C Im ζ/Im h", gaps)
    yield _positive(
        "(3.108), (3.111): |Δ| ≥ 1 - AB, so the solution is locally unique",
        scope,
        "|Δ| - (1 - AB)",
        determinants,
        slack=1e-12,
    )


def _contaminated(chain: Chain, layer: int, share: float) -> Callable[[Arithmetic, Measure, Values], Any]:
    """`mgf`, with this share of one layer's law moved to an atom at ten times its mean."""
    target = chain.links[layer].law

    def transform(ar: Arithmetic, law: Measure, w: Values) -> tuple[Values, Values]:
        value, slope = mgf(ar, law, w)
        if law is not target:
            return value, slope
        atom = 10 * law.moments(ar, 1)[0]
        return (1 - share) * value + share * atom * w / (1 - atom * w), (1 - share) * slope + share * atom / (
            1 - atom * w
        ) ** 2

    return transform


@step("Lemma 3.12 (ii)")
def _continuity(subject: Subject) -> Iterator[Claim]:
    links = subject.chain.links[-2:] if subject.depth > 1 else subject.chain.links * 2
    chain = Chain((*subject.chain.links[:-2], *(replace(link, law=replace(link.law)) for link in links)))  # type: ignore[type-var]
    zeta, shares = complex(subject.points[0]), (1e-4, 1e-6, 1e-8)
    start, moves = chain.solve(zeta), {}
    for name, layer in (("ν_K", -1), ("ν_R", -2)):
        moved = (chain.solve(zeta, _contaminated(chain, layer, share)) for share in shares)
        moves[name] = [float(abs(s.h[-1] / start.h[-1] - 1) + abs(s.k[-1] / start.k[-1] - 1)) for s in moved]
    shrinks = all(c < b / 10 + 1e-11 and b < a / 10 + 1e-11 for a, b, c in moves.values())
    listed = "; ".join(
        f"{', '.join(f'{move:.1e}' for move in found)} for {name}" for name, found in moves.items()
    )
    detail = (
        f"Moving a share 1e-4, 1e-6 and 1e-8 of a layer's slope law to a far atom moves (h, k) by {listed}."
    )
    status = Status.SUPPORTED if shrinks else Status.UNDECIDED
    yield Claim(
        "Lemma 3.12 (ii): (h, k) is continuous in ν_K and ν_R",
        status,
        f"ζ = {subject.points[0]}",
        detail,
        evidence=moves,
    )


@step("Corollary 3.7")
def _corollary(subject: Subject) -> Iterator[Claim]:
    return corollary_claims()


def _agreement(
    name: str, scope: str, what: str, subject: Subject, pairs: list[tuple[Any, Any, dict[str, Any]]]
) -> Claim:
    """Enclosures from the layers, against the product formula's values."""
    errors = [
        (abs(acb(ball) / subject.ar.number(value) - 1), ball, value, place) for ball, value, place in pairs
    ]
    for error, ball, value, place in errors:
        if error > arb(10) ** (1 - subject.digits):
            witness = place | {"layer by layer": to_mpmath(ball, 64), "product formula": value}
            return Claim(name, Status.REFUTED, scope, f"{what} differ at the witness.", witness=witness)
    worst = max(error.upper() for error, *_ in errors)
    status = Status.SUPPORTED if worst < arb(10) ** (3 - subject.digits) else Status.UNDECIDED
    return Claim(
        name,
        status,
        scope,
        f"{what} agree to a relative {float(worst):.1e}.",
        evidence={"error": float(worst)},
    )


@step("Theorem 2.1, at points")
def _induction_at_points(subject: Subject) -> Iterator[Claim]:
    law, last = (
        Law(JacobianProduct(subject.gaussian)),
        [at for at in (*subject.off_axis, *subject.on_axis) if at.layer == subject.depth],
    )
    ratio = enclosed(subject.ar, subject.chain.links[-1].ratio)
    values = law.stieltjes([at.point for at in last], digits=subject.digits)
    pairs = [
        ((at.h * at.k / ratio - 1) / at.zeta, value, at.place) for at, value in zip(last, values, strict=True)
    ]
    name = "Theorem 2.1: (3.10)-(3.12) layer by layer give the Stieltjes transform of (2.4)"
    yield _agreement(
        name,
        subject.scope(last),
        "(hk - 1)/ζ from the nested equations and f(ζ) from the product of S-transforms",
        subject,
        pairs,
    )


@step("Theorem 2.1, by moments")
def _induction_by_moments(subject: Subject) -> Iterator[Claim]:
    laws, scope, pairs, masses = subject.moments[1:], subject.layers_scope, [], []
    for layer, moments in enumerate(laws, 1):
        law = Law(JacobianProduct(subject.first(layer)))
        pairs += [
            (moments[j], law.moment(j, digits=subject.digits), {"layer": layer, "order": j})
            for j in range(1, ORDER + 1)
        ]
        far = -float(moments[1]) * 1e12
        masses.append((-far * law.stieltjes(far), {"layer": layer}))
    what = f"The first {ORDER} moments, from solving each layer's equations as power series and from the product of S-transforms,"
    yield _agreement(
        "Theorem 2.1: (3.10)-(3.12) layer by layer give the moments of (2.4)", scope, what, subject, pairs
    )
    error, place = max(((abs(mass - 1), place) for mass, place in masses), key=lambda pair: pair[0])
    detail = f"The mass is the limit of ξ f(-ξ), which is within {error:.1e} of 1 at ξ = 1e12 times the mean."
    yield Claim(
        "Theorem 2.1: each law has mass 1",
        Status.SUPPORTED if error < 1e-9 else Status.REFUTED,
        scope,
        detail,
        witness=None if error < 1e-9 else place,
    )
    yield _hankel(subject, laws)


def _hankel(subject: Subject, laws: list[list[arb]]) -> Claim:
    name, scope = (
        "Theorem 2.1: each law has positive semidefinite Hankel matrices",
        f"{subject.layers_scope}, moments to order {ORDER}",
    )
    singular = []
    for layer, moments in enumerate(laws, 1):
        for shift in (0, 1):
            size = (ORDER - shift) // 2 + 1
            roots = [moments[2 * i + shift].mid().sqrt().mid() for i in range(size)]
            matrix = np.array(
                [[moments[i + j + shift] / (roots[i] * roots[j]) for j in range(size)] for i in range(size)]
            )
            found = Question(False, scope).in_balls(subject.ar, matrix)
            if found.status == Status.REFUTED:
                return replace(
                    found, name=name, detail=f"At layer {layer}, scaled to a unit diagonal: {found.detail}"
                )
            singular += [-found.bounds[0]] * (found.status != Status.PROVED)  # type: ignore[index]
    if not singular:
        return Claim(
            name,
            Status.PROVED,
            scope,
            "Both (m_(i+j)) and (m_(i+j+1)) are positive definite in ball arithmetic.",
        )
    detail = f"{len(singular)} of them can't be told from singular, as for a law of few atoms; no eigenvalue is below {mpmath.nstr(-max(singular), 2)}."
    return Claim(name, Status.SUPPORTED if max(singular) < 1e-12 else Status.UNDECIDED, scope, detail)


@step("(2.17), (2.19)")
def _top_edge(subject: Subject) -> Iterator[Claim]:
    name, ar, logarithm = "(2.17), (2.19): the top edge is at most Π ‖W‖² sup φ'²", subject.ar, arb(0)
    for layer, length in subject.whole.runs:
        slope = hypotheses.supremum(layer.formula, 1)
        if slope.bound is None:
            if slope.diverges_at is None:
                raise PrecisionError("No bound on φ' was proved.")
            yield Claim(
                name,
                Status.PROVED,
                "every layer",
                "φ' is unbounded, so the bound is infinite and says nothing.",
            )
            return
        norm = (1 + sp.sqrt(layer.width_out / layer.width_in)) ** 2 if layer.weights == "gaussian" else 1
        logarithm += enclosed(ar, norm * layer.weight_var * slope.bound**2).log() * int(length)
    edge = Law(JacobianProduct(subject.whole)).log().support()[1]
    figures = {"edge": mpmath.exp(edge), "bound": to_mpmath(logarithm.exp(), 53)}
    holds = edge <= float(logarithm) + 1e-9 * max(1, abs(edge)) and math.isfinite(edge)
    detail = "The edge is {} and the bound {}, with ‖W‖² = 4σw² for square Gaussian weights.".format(
        *(mpmath.nstr(v, 8) for v in figures.values())
    )
    yield Claim(
        name,
        Status.SUPPORTED if holds else Status.REFUTED,
        "every layer",
        detail,
        witness=None if holds else figures,
        evidence=figures,
    )


@step("Lemmas 3.3, 3.9 and 3.11")
def _finite_size(subject: Subject) -> Iterable[Claim]:
    return () if subject.rng is None else finite_size_claims(subject, subject.rng)


def jacobian(net: Any, digits: int | None = None, *, seed: Any = 0, simulate: bool = True) -> Report:
    """Each checkable claim in Pastur's proof of Theorem 2.1, for this network.

    Algebra is proved for all laws, and inequalities in ball arithmetic at stated points. Numerical comparisons
    use ``digits`` (20 by default). The finite-size lemmas are measured on real networks unless ``simulate`` is off.
    """
    if not isinstance(net, Network):
        raise InputError(f"Expected a Network; got {shorten(net)}.")
    subject = Subject(
        net.architecture.require_numeric(),
        max(10, read_digits(20 if digits is None else digits)),
        generator(seed) if simulate else None,
    )
    claims: list[Claim] = []
    for label, function in STEPS:
        try:
            with subject.ar.working():
                claims.extend(function(subject))
        except PrecisionError as error:
            claims.append(Claim(label, Status.UNDECIDED, subject.layers_scope, str(error)))
    return Report(f"Pastur's proof for {net!r}", tuple(claims))
