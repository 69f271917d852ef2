"""Points on the edge of chaos."""

from dataclasses import dataclass, field
from typing import Any

from symjac.boundary import public
from symjac.errors import InputError
from symjac.formulas.formula import Formula, read
from symjac.inputs.exact import variance
from symjac.numerics.precision import check_digits, deliver_exact, to_text
from symjac.propagation import criticality
from symjac.propagation.criticality import Critical
from symjac.propagation.fixed_points import Stability, stability
from symjac.symbols import q as FIXED_VARIANCE


@dataclass(frozen=True)
class CriticalPoint:
    """σw², σb² and the fixed variance q* with χ = 1. ``q`` is None if every variance is fixed (ReLU).

    >>> point = critical_point("tanh", bias_var=0.05)
    >>> round(point.q, 6), point.stable, point.marginal
    (0.570048, True, False)
    """

    weight_var: Any
    bias_var: Any
    q: Any
    stability: Stability  # of the variance recursion at q
    digits: int | None = field(repr=False)
    exact: Critical = field(repr=False)

    @property
    def stable(self) -> bool:
        """Whether σw² d/dq E φ² < 1 at q, so that other variances are drawn to it."""
        return self.stability == "stable"

    @property
    def marginal(self) -> bool:
        """Whether σw² d/dq E φ² = 1 at q."""
        return self.stability == "marginal"

    def __repr__(self) -> str:
        values = {"weight_var": self.weight_var, "bias_var": self.bias_var, "q": self.q}
        shown = ", ".join(f"{name}={v if v is None else to_text(v, self.digits)}" for name, v in values.items())
        return f"CriticalPoint({shown}, stability={self.stability!r})"


def rounded(point: Critical, digits: int | None) -> CriticalPoint:
    values = {"weight_var": point.weight_var, "bias_var": point.bias_var, "q": point.q}
    weight_var, bias_var, q = (v if v is None else deliver_exact(v, digits, name) for name, v in values.items())
    return CriticalPoint(weight_var, bias_var, q, stability(point.formula, point.weight_var, point.q), digits, point)


def locate(formula: Formula, bias_var: Any, q: Any, *, symbols: bool = True) -> Critical:
    """The one critical point with this σb² (0 if neither is given) or q*. Symbols give formulas."""
    if q is not None and bias_var is not None:
        raise InputError("Give bias_var or q, not both: on the edge of chaos each fixes the other.")
    name, value = ("bias_var", 0 if bias_var is None else bias_var) if q is None else ("q", q)
    given = variance(value, name, zero_ok=True, symbols=symbols)
    if formula.is_homogeneous and q is None and not given.is_number:
        raise InputError(f"{formula.label} is critical only at bias_var = 0, so bias_var can't be a symbol.")
    if formula.is_homogeneous or (given.is_number and not formula.parameters and not formula.is_generic):
        return criticality.only(formula, given) if q is None else criticality.with_variance(formula, given)
    from symjac.derivations.exact.criticality import critical_curve

    # A given σb² leaves q* a symbol, which `evaluate` solves for.
    fixed = FIXED_VARIANCE if q is None else given
    weight_var, on_curve = critical_curve(formula, fixed)
    return Critical(formula, weight_var, given if q is None else on_curve, fixed)


@public
def critical_point(activation: Any, bias_var: Any = None, *, q: Any = None, digits: int | None = None) -> CriticalPoint:
    """The critical point of an ``activation`` with this ``bias_var``, or with this fixed variance ``q``.

    It solves χ = σw² E φ'(√q γ)² = 1 and q = σw² E φ(√q γ)² + σb². None or several is an `InputError`.

    >>> critical_point("tanh", bias_var=0.05)
    CriticalPoint(weight_var=1.760954640, bias_var=0.05000000000, q=0.5700478816, stability='stable')
    """
    digits = check_digits(digits)
    return rounded(locate(read(activation).require_numeric(), bias_var, q, symbols=False), digits)


@public
def critical_points(activation: Any, bias_var: Any = 0, *, digits: int | None = None) -> list[CriticalPoint]:
    """Every `critical_point` of an ``activation`` with this ``bias_var``, by rising q. The list may be empty.

    >>> len(critical_points("tanh", 0.05)), critical_points("softplus", 0.05)
    (1, [])
    """
    digits = check_digits(digits)
    points = criticality.with_bias(read(activation).require_numeric(), variance(bias_var, "bias_var", zero_ok=True))
    return [rounded(point, digits) for point in points]
