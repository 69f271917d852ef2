"""`jacobian`: the claims in Pastur's proof, for one network, in the order of the paper's argument.

To add a claim, write a function here that yields it, under ``@step``.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import mpmath
import numpy as np
import sympy as sp
from flint import arb

from symjac.api.networks import Network
from symjac.api.samples import generator
from symjac.api.spectra import Law
from symjac.boundary import public
from symjac.check import hypotheses
from symjac.check.bounds import read_digits
from symjac.check.definiteness import Question
from symjac.check.pastur import algebra
from symjac.check.pastur.equations import LawTransform
from symjac.check.pastur.finite_size import DrawnNetwork, Experiment, stieltjes
from symjac.check.pastur.network import ORDER, ExaminedNetwork, in_range
from symjac.check.pastur.verdicts import all_agree, all_positive
from symjac.check.spectra.claims import top_edge
from symjac.errors import InputError, PrecisionError
from symjac.jacobian.product import JacobianProduct
from symjac.messages import shorten
from symjac.model.weights import GAUSSIAN, WEIGHTS
from symjac.numerics.arithmetic import Complex
from symjac.numerics.float64 import FLOAT
from symjac.numerics.multi import to_mpmath
from symjac.reports.claims import Claim, Report, Status
from symjac.symbolic import constants

Stage = Callable[[ExaminedNetwork], Iterable[Claim]]

_EDGE_DIGITS = 6  # of the enclosed top edge
_MOST_ENCLOSED_LAWS = 4  # each costs a proved quadrature; with more, the edge is only computed

STEPS: dict[Stage, str] = {}


def step(label: str) -> Callable[[Stage], Stage]:
    """Add a function's claims to the report. If they can't be computed, one undecided claim has this label."""

    def register(function: Stage) -> Stage:
        STEPS[function] = label
        return function

    return register


@public
def jacobian(net: Any, digits: int | None = None, *, seed: Any = 0, simulate: bool = True) -> Report:
    """Each checkable claim in Pastur's proof of Theorem 2.1, for the network ``net``.

    Algebra is proved for all laws, and inequalities in ball arithmetic at stated points. Numerical
    comparisons use ``digits`` (20 by default). The finite-size lemmas are measured on real networks, drawn from
    ``seed``, unless ``simulate`` is off.

    >>> import symjac as sj
    >>> report = jacobian(sj.Network("relu", depth=2, weight_var=2), simulate=False)
    >>> report.ok, report["1 - AB > 0"].status
    (True, 'proved')
    """
    if not isinstance(net, Network):
        raise InputError(f"Expected a Network; got {shorten(net)}.")
    digits = max(10, read_digits(20 if digits is None else digits))
    examined = ExaminedNetwork(net.model.require_numeric(), digits, generator(seed) if simulate else None)
    claims: list[Claim] = []
    for function, label in STEPS.items():
        try:
            with examined.ar.working():
                claims.extend(function(examined))
        except PrecisionError as error:
            claims.append(Claim(label, Status.UNDECIDED, examined.scope(), str(error)))
    return Report(f"Pastur's proof for {net!r}", tuple(claims))


@step("Theorem 2.1's hypotheses")
def _hypotheses(net: ExaminedNetwork) -> Iterator[Claim]:
    """Theorem 2.1 assumes a bounded φ that is not constant, a bounded φ', Gaussian weights and equal widths."""
    layers = [layer for layer, _ in net.whole.runs]
    formulas = list(dict.fromkeys(layer.formula for layer in layers))
    for formula in formulas:
        bounds = (hypotheses.bounded(formula, order, "φ") for order in (0, 1))
        for claim in (*bounds, hypotheses.not_constant(formula, "φ")):
            yield replace(claim, name=f"{claim.name} for {formula.label}") if len(formulas) > 1 else claim
    ratios = [layer.width_out / layer.width_in for layer in layers]
    for name, key, others in (
        ("the weights are Gaussian", "weights", {layer.weights for layer in layers} - {GAUSSIAN}),
        ("the widths are equal", "width ratio", {ratio for ratio in ratios if constants.compare(ratio, 1)}),
    ):
        claim = Claim(name, Status.PROVED, "every layer", "By construction.", "hypothesis")
        detail = "The paper has only this case; the claims below are checked all the same."
        yield (
            replace(claim, status=Status.REFUTED, detail=detail, witness={key: min(others, key=str)})
            if others
            else claim
        )


@step("(3.14), (3.103)")
def _signs(net: ExaminedNetwork) -> Iterator[Claim]:
    margins = [(z.imag / abs(z), at.place) for at in net.off_axis for z in (at.h, -at.k, at.zeta)]
    name = "(3.14), (3.103): Im h Im ζ > 0 and Im k Im ζ < 0"
    yield all_positive(name, net.scope(net.off_axis), "of Im h/|h|, -Im k/|k| and Im ζ/|ζ|", margins)
    margins = []
    for at in net.on_axis:
        share = at.k.real / (net.slope_moments[at.layer - 1][1].sqrt() * at.ratio)
        reach = -at.zeta.real * at.h.real / net.moments[at.layer - 1][1]
        margins += [(margin, at.place) for margin in (share, 1 - share, reach, 1 - reach)]
    name = "(3.14), (3.103): 0 < ξ h(-ξ) ≤ ∫λ ν_R and 0 < k(-ξ) ≤ √(E K²)"
    yield all_positive(name, net.scope(net.on_axis), "relative margin", margins)


@step("(3.110), (3.111)")
def _uniqueness(net: ExaminedNetwork) -> Iterator[Claim]:
    """The Jacobian Δ of the equations for (h, k) has |Δ| ≥ 1 - AB = C Im ζ/Im h > 0, at each point off the axis."""
    yield algebra.determinant_identity()
    name, scope, gaps, determinants = "(3.110): 1 - AB > 0", net.scope(net.off_axis), [], []
    for at in net.off_axis:
        big_a = at.law.absolute_square(-at.h * at.scale) * at.scale**2 * at.ratio
        # Partial fractions turn B and C into imaginary parts of s g_R(s) and g_R(s), at s = ζ/k.
        point = at.zeta / at.k
        big_b, big_c = (value.imag / (point.imag * abs(at.k) ** 2) for value in (point * at.earlier, at.earlier))
        gap = 1 - big_a * big_b
        if not gap.overlaps(big_c * at.zeta.imag / at.h.imag):
            yield Claim(name, Status.REFUTED, scope, "1 - AB differs from C Im ζ/Im h.", witness=at.place)
            return
        gaps.append((gap, at.place))
        determinants.append((abs(at.determinant) - gap, at.place))
    yield all_positive(name, scope, "1 - AB, which agrees with C Im ζ/Im h", gaps)
    name = "(3.108), (3.111): |Δ| ≥ 1 - AB, so the solution is locally unique"
    yield all_positive(name, scope, "|Δ| - (1 - AB)", determinants, slack=1e-12)


def _with_atom(transform: LawTransform, atom: float, share: float) -> LawTransform:
    def mixed(w: Complex) -> tuple[Complex, Complex]:
        (value, slope), u = transform(w), 1 / (1 - atom * w)
        return (1 - share) * value + share * atom * w * u, (1 - share) * slope + share * atom * u * u

    return mixed


@step("Lemma 3.12 (ii)")
def _continuity(net: ExaminedNetwork) -> Iterator[Claim]:
    """Numerical evidence: as less mass is moved to a far atom, the solution moves less in proportion."""
    zeta, equations = complex(FLOAT.number(net.points[0])), net.chain.equations(FLOAT)
    start = equations.at(zeta, net.chain.solve(zeta).h)

    def move(index: int, share: float) -> float:
        transforms = list(equations.transforms)
        transforms[index] = _with_atom(transforms[index], 10 * net.chain.laws[index].moments(FLOAT, 1)[0], share)
        moved = replace(equations, transforms=transforms).newton(zeta, start.h, 1e-12)
        if moved is None:
            raise PrecisionError("No solution was found beside the first.")
        return float(abs(moved.h[-1] / start.h[-1] - 1) + abs(moved.k[-1] / start.k[-1] - 1))

    moves = {law: [move(index, share) for share in (1e-4, 1e-6, 1e-8)] for law, index in (("ν_K", -1), ("ν_R", -2))}
    shrinks = all(c < b / 10 + 1e-11 and b < a / 10 + 1e-11 for a, b, c in moves.values())
    listed = "; ".join(f"{', '.join(f'{size:.1e}' for size in sizes)} for {law}" for law, sizes in moves.items())
    detail = f"Moving a share 1e-4, 1e-6 and 1e-8 of a layer's slope law to a far atom moves (h, k) by {listed}."
    name = "Lemma 3.12 (ii): (h, k) is continuous in ν_K and ν_R"
    yield Claim(name, Status.SUPPORTED if shrinks else Status.UNDECIDED, f"ζ = {net.points[0]}", detail, evidence=moves)


@step("Corollary 3.7")
def _corollaries(net: ExaminedNetwork) -> Iterator[Claim]:
    return algebra.corollary_claims()


@step("Theorem 2.1, at points")
def _induction_at_points(net: ExaminedNetwork) -> Iterator[Claim]:
    last = [at for at in net.solutions if at.layer == net.depth]
    values = net.law(net.depth).stieltjes([at.point for at in last], digits=net.digits)
    pairs = [((at.h * at.k / at.ratio - 1) / at.zeta, value, at.place) for at, value in zip(last, values, strict=True)]
    name = "Theorem 2.1: (3.10)-(3.12) layer by layer give the Stieltjes transform of (2.4)"
    what = "(hk - 1)/ζ from the nested equations and f(ζ) from the product of S-transforms"
    yield all_agree(name, net.scope(last), what, net, pairs)


@step("Theorem 2.1, by moments")
def _induction_by_moments(net: ExaminedNetwork) -> Iterator[Claim]:
    pairs = [
        (net.moments[layer][order], value, {"layer": layer, "order": order})
        for layer in range(1, net.depth + 1)
        for order, value in enumerate(net.product_moments(layer), 1)
    ]
    what = f"The first {ORDER} moments, from each layer's equations as power series and from the product formula,"
    name = "Theorem 2.1: (3.10)-(3.12) layer by layer give the moments of (2.4)"
    yield all_agree(name, net.scope(), what, net, pairs)


@step("Theorem 2.1, mass 1")
def _mass(net: ExaminedNetwork) -> Iterator[Claim]:
    """For a law of mass M, ξ f(-ξ) + m_1/ξ lies between M and M + m_2/ξ²."""
    name, worst = "Theorem 2.1: each law has mass 1", 0.0
    for layer, (_, first, second, *_) in enumerate(net.moments[1:], 1):
        far = in_range(float(second.sqrt())) * 1e5
        mass = far * net.law(layer).stieltjes(-far) + float(first) / far
        worst = max(worst, abs(mass - 1))
        if not abs(mass - 1) < 1e-9:
            detail = "Far out, ξ f(-ξ) + m_1/ξ is not 1."
            yield Claim(name, Status.REFUTED, net.scope(), detail, witness={"layer": layer, "xi": far, "mass": mass})
            return
    detail = f"At ξ = 1e5 √m_2 the mass is within 1e-10 of ξ f(-ξ) + m_1/ξ, and that is within {worst:.1e} of 1."
    yield Claim(name, Status.SUPPORTED, net.scope(), detail)


@step("Theorem 2.1, Hankel matrices")
def _hankel(net: ExaminedNetwork) -> Iterator[Claim]:
    """The m_k are the moments of a law on [0, ∞) only if (m_(i+j)) and (m_(i+j+1)) are positive semidefinite."""
    name = "Theorem 2.1: each law has positive semidefinite Hankel matrices"
    scope, lows = f"{net.scope()}, moments to order {ORDER}", []
    for layer, moments in enumerate(net.moments[1:], 1):
        for shift in (0, 1):
            rows = np.arange((ORDER - shift) // 2 + 1)
            matrix = np.array(moments)[np.add.outer(rows, rows) + shift]
            roots = np.array([entry.sqrt().mid() for entry in matrix.diagonal()])
            found = Question(False, scope).in_balls(net.ar, matrix / np.outer(roots, roots))
            if found.status == Status.REFUTED:
                yield replace(found, name=name, detail=f"At layer {layer}, scaled to a unit diagonal: {found.detail}")
                return
            if found.status != Status.PROVED and found.bounds:
                lows.append(found.bounds[0])
    if not lows:
        detail = "Both (m_(i+j)) and (m_(i+j+1)) are positive definite in ball arithmetic."
        yield Claim(name, Status.PROVED, scope, detail)
    else:
        detail = f"{len(lows)} of them can't be told from singular; no eigenvalue is below {mpmath.nstr(min(lows), 2)}."
        yield Claim(name, Status.SUPPORTED if min(lows) > -1e-12 else Status.UNDECIDED, scope, detail)


@step("(2.17), (2.19)")
def _top_edge(net: ExaminedNetwork) -> Iterator[Claim]:
    """The norm of a product is at most the product of the norms. It is proved if the edge is quick to enclose."""
    name, logarithm = "(2.17), (2.19): the top edge is at most Π ‖W‖² sup φ'²", arb(0)
    for layer, length in net.whole.runs:
        slope = hypotheses.supremum(layer.formula, 1)
        if slope.diverges_at is not None:
            yield Claim(
                name, Status.PROVED, "every layer", "φ' is unbounded, so the bound is infinite and says nothing."
            )
            return
        if slope.bound is None:
            raise PrecisionError("No bound on φ' was proved.")
        weights = WEIGHTS[layer.weights].factor(sp.S.One, layer.width_in / layer.width_out)
        if not (norm := top_edge(Law(weights), _EDGE_DIGITS).bounds):
            raise PrecisionError("The norm of the weights could not be enclosed.")
        gain = net.ar.number(layer.weight_var * slope.bound**2) * arb(norm[0]).union(arb(norm[1]))
        logarithm += gain.log() * int(length)
    law = Law(JacobianProduct(net.whole))
    edge = law.log().support()[1]
    figures = {"edge": mpmath.exp(edge), "bound": to_mpmath(logarithm.exp(), 53)}
    detail = "The edge is {} and the bound {}, with ‖W‖² = 4σw² for square Gaussian weights."
    detail = detail.format(*(mpmath.nstr(figure, 8) for figure in figures.values()))
    claim = Claim(name, Status.SUPPORTED, "every layer", detail, evidence=figures)
    is_quick = net.depth == net.whole.depth and len(set(net.chain.laws[1:])) <= _MOST_ENCLOSED_LAWS
    enclosed = top_edge(law, _EDGE_DIGITS).bounds if is_quick else None
    if enclosed and arb(enclosed[1]).log() < logarithm:
        yield replace(claim, status=Status.PROVED, bounds=enclosed, digits=_EDGE_DIGITS)
    elif math.isfinite(edge) and edge <= float(logarithm.upper()) + 1e-9 * max(1, abs(edge)):
        yield claim
    else:
        yield replace(claim, status=Status.REFUTED, witness=figures)


@step("Lemmas 3.3, 3.9 and 3.11")
def _finite_size(net: ExaminedNetwork) -> Iterator[Claim]:
    """The rates at which real networks of rising width approach the limit, against those that the lemmas give."""
    if net.rng is None:
        return
    real = Experiment(net, net.rng)

    def variance_error(draw: DrawnNetwork) -> float:
        ratios = draw.variances[real.variances > 0] / real.variances[real.variances > 0]
        return np.abs(np.log(ratios + 1e-300)).max(initial=0)

    yield real.rate(
        "Lemma 3.3: an independent D changes the mean Stieltjes transform by O(n^(-1/2))",
        "The root mean square of the change in f(-ξ), which bounds the change in its mean,",
        lambda draw: stieltjes(draw.eigenvalues) - stieltjes(draw.decoupled),
        exponent=-0.5,
    )
    yield real.rate(
        "Lemma 3.9: the Stieltjes transform at -ξ has variance O(1/(n ξ²))",
        "At ξ = the spectrum's mean, ξ² times the variance",
        lambda draw: stieltjes(draw.eigenvalues),
        exponent=-1,
        moment=2,
    )
    yield real.rate(
        "Lemma 3.9: the mass of an interval has fourth central moment O(1/n²)",
        "For 0.37 to 1.1 times the mean, it",
        lambda draw: np.mean((draw.eigenvalues > 0.37) & (draw.eigenvalues < 1.1)),
        exponent=-2,
        moment=4,
    )
    yield real.rate(
        "Lemma 3.11: a finite network's variances converge to q^l",
        "The worst layer's error in log q^l",
        variance_error,
        exponent=-0.5,
    )
    yield real.rate(
        "Lemma 3.11: its slope laws converge to those of K^l",
        "The worst layer's error in E 1/(1 + K/E K)",
        lambda draw: np.abs(list(map(stieltjes, draw.slopes)) - real.slope_stieltjes).max(),
        exponent=-0.5,
    )
    yield real.rate(
        "Theorem 2.1: a finite network's spectrum converges to (2.4)",
        "At ξ = the spectrum's mean, the error in ξ f(-ξ)",
        lambda draw: stieltjes(draw.eigenvalues) - real.stieltjes,
        exponent=-0.5,
    )
