"""Proofs of a table's cells. A cell is proved if its true value lies within one unit of its last printed digit.

Each quantity is enclosed in balls, by the routes of `symjac.check`, and the ball is compared with the cell's text.
"""

from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any

from flint import arb

from symjac.api.spectra import Law
from symjac.check.bounds import MOST_DIGITS, working_bits
from symjac.check.spectra import claims
from symjac.errors import PrecisionError, SymjacError
from symjac.gaussian.enclosed.moments import enclosed_mean, proved_pieces
from symjac.inputs.exact import exact
from symjac.numerics.arithmetic import Arithmetic
from symjac.numerics.multi import Balls
from symjac.numerics.precision import ladder
from symjac.propagation.variances import layer_variance
from symjac.tables.quantities import Column, gain

_SPARE_DIGITS = 3  # asked of an enclosure beyond the cell's, so that it fits inside one unit
_MOST_DOUBLINGS = 2  # of the precision, for a value that cancels or lies far out in a tail
_QUANTILES = ("quantile", "lowest")


def _mean(ar: Arithmetic, subject: Any, value_power: int, slope_power: int = 0) -> arb:
    phi, q = subject
    return enclosed_mean(ar, phi.formula, ar.number(q), value_power, slope_power)


def _critical(name: str, ar: Arithmetic, point: Any) -> arb:
    proved_pieces(point.exact.formula)
    return ar.number(getattr(point.exact, name))


def _layer_variance(ar: Arithmetic, net: Any, layer: str | None = None) -> arb:
    return ar.number(layer_variance(net.model, net.depth if layer is None else int(layer)))


def _moment(ar: Arithmetic, law: Law, order: str = "1") -> arb:
    return law.spectrum.moments(ar, int(order))[-1] if int(order) else arb(1)


def _claimed(check: Callable[..., Any], ar: Arithmetic, law: Law, *point: Any) -> arb:
    """The bounds of one of the checks on a law, to about the digits that this arithmetic was chosen for."""
    claim = check(law, *point, digits=min(MOST_DIGITS, (ar.bits - working_bits(0)) * 3 // 10 + _SPARE_DIGITS))
    if claim.bounds is None:
        raise PrecisionError(claim.detail)
    return arb(claim.bounds[0]).union(arb(claim.bounds[1]))


_ENCLOSURES: dict[str, Callable[..., arb]] = {
    "activation_mean": partial(_mean, value_power=1),
    "second_moment": partial(_mean, value_power=2),
    "slope_moment": lambda ar, subject, order: _mean(ar, subject, 0, 2 * int(order)),
    "c_sigma": partial(gain, centred=False, root=False),
    "gain_rms": partial(gain, centred=False, root=True),
    "gain_sd": partial(gain, centred=True, root=True),
    **{f"critical_{name}": partial(_critical, name) for name in ("weight_var", "bias_var", "q")},
    "layer_variance": _layer_variance,
    "last_variance": _layer_variance,
    "mean": _moment,
    "moment": _moment,
    "variance": lambda ar, law: _moment(ar, law, "2") - _moment(ar, law) ** 2,
    "highest": partial(_claimed, claims.top_edge),
    "mass_at_zero": lambda ar, law: _claimed(claims.cdf, ar, law, 0),
    "pdf": partial(_claimed, claims.pdf),
    "logpdf": lambda ar, law, point: _claimed(claims.pdf, ar, law, point).log(),
    "cdf": partial(_claimed, claims.cdf),
    "ccdf": lambda ar, law, point: 1 - _claimed(claims.cdf, ar, law, point),
}


def _holds(ar: Arithmetic, column: Column, subject: Any, low: Fraction, high: Fraction) -> bool | None:
    """Whether the true value lies between these ends, or None if this precision doesn't tell."""
    if column.name in _QUANTILES:  # the least x with F(x) ≥ p, or with F(x) > 0 if p is 0
        p = exact(column.arguments[0], "p") if column.arguments else 0
        below, above = (_claimed(claims.cdf, ar, subject, end) for end in (low, high))
        is_passed = above >= ar.number(p) if p else above > 0
        return True if is_passed and (low == 0 or below == 0 or below < ar.number(p)) else None
    ball = _ENCLOSURES[column.name](ar, subject, *column.arguments)
    if ball < ar.number(low) or ball > ar.number(high):
        return False
    return True if ar.number(low) <= ball <= ar.number(high) else None


def verdict(column: Column, subject: Any, cell: str, digits: int) -> bool | None:
    """True if the number in a cell is proved, False if it is disproved, and None if it is neither."""
    number = Decimal(cell)
    if not number.is_finite() or column.name not in (*_ENCLOSURES, *_QUANTILES):
        return None
    unit = Fraction(10) ** (number.adjusted() + 1 - digits) if number else 0
    bits = working_bits(digits)
    for ar in ladder(Balls(bits), most_bits=bits * 2**_MOST_DOUBLINGS):
        try:
            with ar.working():
                found = _holds(ar, column, subject, Fraction(number) - unit, Fraction(number) + unit)
        except SymjacError:
            return None
        if found is not None:
            return found
    return None
