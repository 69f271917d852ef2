"""`jacobian`: the claims in Pastur's proof, for one network. A claim comes from a function in `STEPS`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from flint import arb

from symjac.api.networks import Network, generator
from symjac.check import hypotheses, theorem
from symjac.check.bounds import as_bounds, read_digits
from symjac.check.chains import Chain, absolute_slope
from symjac.check.corollaries import corollary_claims, determinant_identity
from symjac.check.finite_size import finite_size_claims
from symjac.check.subjects import Subject
from symjac.measures.base import Measure
from symjac.measures.transforms import mgf
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.errors import InputError, PrecisionError
from symjac.numbers.syntax import shorten
from symjac.propagation.enclosures import enclosed
from symjac.reports.claims import Claim, Report, Status

Margin = tuple[arb, dict[str, Any]]  # a number that should be positive, and where it was taken


def _positive(name: str, scope: str, what: str, margins: list[Margin], *, slack: float = 0.0) -> Claim:
    """That every margin is positive. With ``slack``, one that is within it of 0 may be an equality."""
    least, where = min(margins, key=lambda margin: margin[0].lower() if margin[0].is_finite() else arb.neg_inf())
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
    detail = (
        f"In ball arithmetic, on solutions enclosed by Krawczyk's test. The least {what}, at layer {where['layer']}:"
    )
    return Claim(name, status, scope, detail, bounds=bounds, digits=4)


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
            "The paper has only this case; the claims below are checked all the same." if other else "By construction."
        )
        yield hypotheses.hypothesis(
            name, Status.REFUTED if other else Status.PROVED, detail, "every layer", witness=witness
        )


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


def _uniqueness(subject: Subject) -> Iterator[Claim]:
    yield determinant_identity()
    gaps, determinants = [], []
    for at in subject.off_axis:
        # Partial fractions turn B and C into imaginary parts of s g_R(s) and g_R(s), at s = ζ/k.
        point, big_a = at.zeta / at.k, absolute_slope(subject.ar, subject.chain.links[at.layer - 1], at.h)
        big_b, big_c = (value.imag / (point.imag * abs(at.k) ** 2) for value in (point * at.earlier, at.earlier))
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


def _continuity(subject: Subject) -> Iterator[Claim]:
    links = subject.chain.links[-2:] if subject.depth > 1 else subject.chain.links * 2
    chain = Chain((*subject.chain.links[:-2], *(replace(link, law=replace(link.law)) for link in links)))  # type: ignore[type-var]
    zeta, shares = complex(subject.points[0]), (1e-4, 1e-6, 1e-8)
    start, moves = chain.solve(zeta), {}
    for name, layer in (("ν_K", -1), ("ν_R", -2)):
        moved = (chain.solve(zeta, _contaminated(chain, layer, share)) for share in shares)
        moves[name] = [float(abs(s.h[-1] / start.h[-1] - 1) + abs(s.k[-1] / start.k[-1] - 1)) for s in moved]
    shrinks = all(c < b / 10 + 1e-11 and b < a / 10 + 1e-11 for a, b, c in moves.values())
    listed = "; ".join(f"{', '.join(f'{move:.1e}' for move in found)} for {name}" for name, found in moves.items())
    detail = f"Moving a share 1e-4, 1e-6 and 1e-8 of a layer's slope law to a far atom moves (h, k) by {listed}."
    status = Status.SUPPORTED if shrinks else Status.UNDECIDED
    yield Claim(
        "Lemma 3.12 (ii): (h, k) is continuous in ν_K and ν_R",
        status,
        f"ζ = {subject.points[0]}",
        detail,
        evidence=moves,
    )


# In the order of the paper's argument. The label names a step whose claims can't be computed.
STEPS: dict[str, Callable[[Subject], Iterable[Claim]]] = {
    "Theorem 2.1's hypotheses": _hypotheses,
    "(3.14), (3.103)": _signs,
    "(3.110), (3.111)": _uniqueness,
    "Lemma 3.12 (ii)": _continuity,
    "Corollary 3.7": lambda subject: corollary_claims(),
    "Theorem 2.1, at points": theorem.induction_at_points,
    "Theorem 2.1, by moments": theorem.induction_by_moments,
    "(2.17), (2.19)": theorem.top_edge,
    "Lemmas 3.3, 3.9 and 3.11": finite_size_claims,
}


def jacobian(net: Any, digits: int | None = None, *, seed: Any = 0, simulate: bool = True) -> Report:
    """Each checkable claim in Pastur's proof of Theorem 2.1, for this network.

    Algebra is proved for all laws, and inequalities in ball arithmetic at stated points. Numerical
    comparisons use ``digits`` (20 by default). The finite-size lemmas are measured on real networks unless
    ``simulate`` is off.
    """
    if not isinstance(net, Network):
        raise InputError(f"Expected a Network; got {shorten(net)}.")
    subject = Subject(
        net.architecture.require_numeric(),
        max(10, read_digits(20 if digits is None else digits)),
        generator(seed) if simulate else None,
    )
    claims: list[Claim] = []
    for label, function in STEPS.items():
        try:
            with subject.ar.working():
                claims.extend(function(subject))
        except PrecisionError as error:
            claims.append(Claim(label, Status.UNDECIDED, subject.layers_scope, str(error)))
    return Report(f"Pastur's proof for {net!r}", tuple(claims))
