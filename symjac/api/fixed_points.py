"""`fixed_point`: signal propagation in a very deep plain network."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import mpmath
import sympy as sp

from symjac.api.specification import specify
from symjac.boundary import public
from symjac.errors import InputError
from symjac.formulas.formula import Formula, read
from symjac.inputs.exact import require_numbers, variance
from symjac.model.network import Model
from symjac.model.weights import GAUSSIAN
from symjac.numerics.arithmetic import Arithmetic, Reals
from symjac.numerics.precision import check_digits, deliver, deliver_exact, to_text
from symjac.propagation.depth_scales import DeepLimit, Phase, depth_scale
from symjac.propagation.fixed_points import Stability, attracting_variance

if TYPE_CHECKING:
    from symjac.derivations.kernels import KernelDerivation


@public
@dataclass(frozen=True)
class FixedPoint:
    """Where a deep network's signal settles. Get one from `fixed_point`, which has the formulas.

    >>> fixed_point("relu", weight_var=1, bias_var=1)
    FixedPoint(q=2.000000000, chi=0.5000000000, c=1.000000000, chi_c=0.5000000000, xi_q=1.442695041, ...)
    """

    NUMBERS: ClassVar = ("q", "chi", "c", "chi_c", "xi_q", "xi_c")  # those that are printed, in order

    q: Any  # None if every variance is fixed, as for critical ReLU
    chi: Any
    c: Any  # None if no correlation attracts, as when a smooth activation's signal vanishes
    gap: Any  # 1 - c, with its own relative accuracy
    chi_c: Any
    xi_q: Any
    xi_c: Any
    phase: Phase
    stability: Stability  # of the variance at q
    digits: int | None = field(repr=False)
    exact: DeepLimit = field(repr=False)

    def __repr__(self) -> str:
        values = ((name, getattr(self, name)) for name in self.NUMBERS)
        shown = ", ".join(f"{name}={v if v is None else to_text(v, self.digits)}" for name, v in values)
        return f"FixedPoint({shown}, phase={self.phase!r})"

    def derive(self) -> "KernelDerivation":
        """The maps of the variance and the correlation, and their gains, as formulas.

        >>> fixed_point("relu", weight_var=1, bias_var=1).derive().chi
        1/2
        """
        from symjac.derivations.kernels import KernelDerivation

        exact = self.exact
        return KernelDerivation(specify(exact.formula, 2, exact.weight_var, exact.bias_var, 1, GAUSSIAN, None))


@public
def fixed_point(
    activation: Any, weight_var: Any = 1, bias_var: Any = 0, *, input_var: Any = None, digits: int | None = None
) -> FixedPoint:
    """The variance q and the correlation c at which two inputs settle under ``activation``, and their depth scales.

        q = σw² E φ(√q γ)² + σb²        χ = σw² E φ'²              ξ_q = -1/log(σw² d/dq E φ²)
        c = (σw² E φ(u) φ(v) + σb²)/q   χ_c = σw² E φ'(u) φ'(v)    ξ_c = -1/log χ_c

    The phase is "ordered", "critical" or "chaotic" as χ is below 1, 1 or above, and c < 1 only in the last. q is the
    fixed point that attracts. Where several do, ``input_var`` decides between them.

    >>> p = fixed_point("tanh", weight_var=2.5, bias_var=0.05)
    >>> p.phase, round(p.c, 9), round(p.xi_c, 7)
    ('chaotic', 0.446804232, 11.7955975)
    """
    formula, digits = read(activation).require_numeric(), check_digits(digits)
    weight_var, bias_var = variance(weight_var, "weight_var"), variance(bias_var, "bias_var", zero_ok=True)
    start = None if input_var is None else weight_var * variance(input_var, "input_var", zero_ok=True) + bias_var
    return _at(formula, weight_var, bias_var, attracting_variance(formula, weight_var, bias_var, start), digits)


def fixed_point_of(model: Model, digits: Any) -> FixedPoint:
    """See `Network.fixed_point`."""
    settings = {(a.formula, a.weight_var, a.bias_var) for a, _ in model.runs} if model.is_plain else ()
    if len(settings) != 1:
        raise InputError("A fixed point needs a plain network whose layers have one activation and the same variances.")
    [(formula, weight_var, bias_var)], q = settings, model.fixed_point
    require_numbers("The network", weight_var, bias_var, model.first_variance)
    if q is None:
        q = attracting_variance(formula.require_numeric(), weight_var, bias_var, model.first_variance)
    return _at(formula.require_numeric(), weight_var, bias_var, q, check_digits(digits))


def _at(formula: Formula, weight_var: sp.Expr, bias_var: sp.Expr, q: sp.Expr | None, digits: int | None) -> FixedPoint:
    limit = DeepLimit(formula, weight_var, bias_var, sp.S.One if q is None else q)
    infinite = {"xi_q": limit.stability == "marginal", "xi_c": limit.phase == "critical" or limit.at_origin}

    def compute(ar: Arithmetic) -> Reals:
        c, gap, chi_c = limit.correlation(ar)
        gains = {"xi_q": limit.variance_gain(ar), "xi_c": chi_c}
        scales = (ar.number(0) if infinite[name] else depth_scale(ar, gain) for name, gain in gains.items())
        return ar.array([limit.chi(ar), c, gap, chi_c, *scales])

    found = deliver(compute, digits, "A depth scale or a gain")
    chi, c, gap, chi_c, *scales = found if digits else found.tolist()
    xi_q, xi_c = (
        (mpmath.inf if digits else math.inf) if is_infinite else scale
        for is_infinite, scale in zip(infinite.values(), scales, strict=True)
    )
    if limit.at_origin in ("linear", "flat"):  # every c is fixed, or its map is not that of the slopes
        c = gap = None
    if limit.at_origin == "flat":
        chi_c = xi_c = None
    rounded = None if q is None else deliver_exact(q, digits, "q")
    return FixedPoint(rounded, chi, c, gap, chi_c, xi_q, xi_c, limit.phase, limit.stability, digits, limit)
