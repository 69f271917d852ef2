"""Theorem 2.1: the law built layer by layer against the product formula, and the bound on its edge."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import mpmath
import numpy as np
import sympy as sp
from flint import acb, arb

from symjac.api.spectra import Law
from symjac.check import hypotheses
from symjac.check.definiteness import Question
from symjac.check.subjects import ORDER, Subject
from symjac.numbers.errors import PrecisionError
from symjac.numbers.multi import to_mpmath
from symjac.propagation.enclosures import enclosed
from symjac.reports.claims import Claim, Status
from symjac.spectrum.jacobian import JacobianProduct


def _agreement(
    name: str, scope: str, what: str, subject: Subject, pairs: list[tuple[Any, Any, dict[str, Any]]]
) -> Claim:
    """Enclosures from the layers, against the product formula's values."""
    errors = [(abs(acb(ball) / subject.ar.number(value) - 1), ball, value, place) for ball, value, place in pairs]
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


def induction_at_points(subject: Subject) -> Iterator[Claim]:
    law, last = (
        Law(JacobianProduct(subject.gaussian)),
        [at for at in (*subject.off_axis, *subject.on_axis) if at.layer == subject.depth],
    )
    ratio = enclosed(subject.ar, subject.chain.links[-1].ratio)
    values = law.stieltjes([at.point for at in last], digits=subject.digits)
    pairs = [((at.h * at.k / ratio - 1) / at.zeta, value, at.place) for at, value in zip(last, values, strict=True)]
    name = "Theorem 2.1: (3.10)-(3.12) layer by layer give the Stieltjes transform of (2.4)"
    yield _agreement(
        name,
        subject.scope(last),
        "(hk - 1)/ζ from the nested equations and f(ζ) from the product of S-transforms",
        subject,
        pairs,
    )


def induction_by_moments(subject: Subject) -> Iterator[Claim]:
    laws, scope, pairs, masses = subject.moments[1:], subject.layers_scope, [], []
    for layer, moments in enumerate(laws, 1):
        law = Law(JacobianProduct(subject.first(layer)))
        pairs += [
            (moments[j], law.moment(j, digits=subject.digits), {"layer": layer, "order": j})
            for j in range(1, ORDER + 1)
        ]
        far = -float(moments[1]) * 1e12
        masses.append((-far * law.stieltjes(far), {"layer": layer}))
    what = (
        f"The first {ORDER} moments, from solving each layer's equations as power series and from the "
        "product of S-transforms,"
    )
    yield _agreement("Theorem 2.1: (3.10)-(3.12) layer by layer give the moments of (2.4)", scope, what, subject, pairs)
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
                return replace(found, name=name, detail=f"At layer {layer}, scaled to a unit diagonal: {found.detail}")
            singular += [-found.bounds[0]] * (found.status != Status.PROVED)  # type: ignore[index]
    if not singular:
        return Claim(
            name,
            Status.PROVED,
            scope,
            "Both (m_(i+j)) and (m_(i+j+1)) are positive definite in ball arithmetic.",
        )
    detail = (
        f"{len(singular)} of them can't be told from singular, as for a law of few atoms; no eigenvalue is "
        f"below {mpmath.nstr(-max(singular), 2)}."
    )
    return Claim(name, Status.SUPPORTED if max(singular) < 1e-12 else Status.UNDECIDED, scope, detail)


def top_edge(subject: Subject) -> Iterator[Claim]:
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
