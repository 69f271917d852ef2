"""The two shapes that most of Pastur's claims take: margins that must be positive, and values that must agree."""

from dataclasses import replace
from typing import Any

from flint import acb, arb

from symjac.check.bounds import as_bounds
from symjac.check.pastur.network import ExaminedNetwork
from symjac.errors import PrecisionError
from symjac.numerics.multi import to_mpmath
from symjac.reports.claims import Claim, Status

Place = dict[str, Any]  # where a number was taken; it becomes the witness


def all_positive(name: str, scope: str, what: str, margins: list[tuple[arb, Place]], slack: float = 0.0) -> Claim:
    """That every margin is positive. With ``slack``, one that is within it of 0 may be an equality."""
    if not all(margin.is_finite() for margin, _ in margins):
        raise PrecisionError("An enclosure is infinite.")
    least, where = min(margins, key=lambda pair: pair[0].lower())
    status = Status.PROVED if least > 0 else Status.SUPPORTED if least > -slack else Status.UNDECIDED
    detail = f"In ball arithmetic, on solutions enclosed by Krawczyk's test. The least {what}, at layer "
    bounds = as_bounds(least.lower(), min(margin.upper() for margin, _ in margins), 6)
    claim = Claim(name, status, scope, f"{detail}{where['layer']}:", bounds=bounds, digits=4)
    for margin, place in margins:
        if margin < 0:
            return replace(claim, status=Status.REFUTED, detail=f"The least {what} is negative.", witness=place)
    return claim


def all_agree(name: str, scope: str, what: str, net: ExaminedNetwork, pairs: list[tuple[Any, Any, Place]]) -> Claim:
    """That each enclosure from the layers agrees with the product formula's value."""
    errors = [abs(acb(ball) / net.ar.number(value) - 1) for ball, value, _ in pairs]
    for error, (ball, value, place) in zip(errors, pairs, strict=True):
        if error > arb(10) ** (1 - net.digits):
            witness = place | {"layer by layer": to_mpmath(ball, 64), "product formula": value}
            return Claim(name, Status.REFUTED, scope, f"{what} differ at the witness.", witness=witness)
    status = Status.SUPPORTED if all(error < arb(10) ** (3 - net.digits) for error in errors) else Status.UNDECIDED
    worst = max(float(error.upper()) for error in errors)
    return Claim(name, status, scope, f"{what} agree to a relative {worst:.1e}.", evidence={"error": worst})
