"""`shape`: activations that are scaled and shifted so that a deep network keeps its inputs apart."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import sympy as sp

from symjac import limits
from symjac.api.activations import Activation
from symjac.api.networks import Network
from symjac.boundary import public
from symjac.errors import InputError, PrecisionError
from symjac.formulas.derivatives import derivative
from symjac.formulas.formula import Formula, from_expression, read
from symjac.formulas.integrands import in_derivatives, integrand
from symjac.formulas.pieces import is_analytic_at
from symjac.formulas.shape import vanishing_order
from symjac.formulas.spellings import name_in
from symjac.inputs.exact import exact, whole
from symjac.inputs.guards import substitute
from symjac.messages import shorten
from symjac.model.containers import Repeat, read_layers, series
from symjac.model.layer import Layer
from symjac.model.leaves import Linear
from symjac.numerics.arithmetic import Arithmetic, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import bits_for, check_digits, deliver, multi, to_text
from symjac.propagation.shaping import targets
from symjac.propagation.shaping.affine import LEAST_SCANNED, chosen, refined
from symjac.symbolic import constants
from symjac.symbols import x

_DEFAULTS = {"zeta": "1.5", "tau": "0.3", "eta": "0.9"}  # those of the two papers
_RANGES = {"zeta": (1, sp.oo), "tau": (0, sp.oo), "eta": (0, 1)}
_NEAR_DKS = {("tat", sp.atan(x)): -0.4, ("tat", sp.asinh(x)): -1}  # where dks's β at depth 50 is not the nearest to 0
_GUARD_DIGITS = 8  # γ and the depth magnify the parameters' errors in the conditions
_MOST_EXTRA_BITS = 256  # beyond those asked for, before the conditions count as too ill-conditioned
_RELU_SWITCH = 1 / (math.pi - 1)  # C'(1) - 1 of a centred ReLU, below which its kink must move to the left


@public
@dataclass(frozen=True)
class Shaping:
    """ψ(x) = gamma (φ(alpha x + beta) + delta), from `shape`. ``negative_slope`` is None unless φ is a leaky ReLU.

    >>> shape("softplus", 50)
    Shaping(method='dks', alpha=0.32662517..., beta=0.40937396..., gamma=5.0948428..., delta=-0.93128430..., ...)
    """

    method: str
    alpha: Any
    beta: Any
    gamma: Any
    delta: Any
    negative_slope: Any
    _base: Formula = field(repr=False)
    _digits: int | None = field(repr=False)

    @cached_property
    def activation(self) -> Activation:
        """ψ, with its parameters written as decimals.

        >>> round(shape("tanh", 50).activation.second_moment(), 9)
        1.0
        """
        is_relu = _slope_ratio(_without_offset(self._base)[1]) == 0  # which doesn't meet the condition on E x ψ ψ'
        return Activation(replace(self._formula(), shaped_by=None if is_relu else self.method))

    def _formula(self) -> Formula:
        numbers = (self.alpha, self.beta, self.gamma, self.delta, self.negative_slope or 0)
        alpha, beta, gamma, delta, slope = (to_text(number, self._digits or 17) for number in numbers)
        inner = f"{alpha}*x + {beta}"
        if self.negative_slope is not None:
            inner, name = f"x, {slope}", "leaky_relu"
        elif not (name := name_in(self._base.label) or ""):
            shifted = substitute(self._base.expression, {x: exact(alpha, "alpha") * x + exact(beta, "beta")})
            return from_expression(exact(gamma, "gamma") * (shifted + exact(delta, "delta")), None)
        return read(f"{gamma}*({name}({inner}) + {delta})".replace("+ -", "- "))


def _tree(depth: Any, formula: Formula, method: str) -> Layer:
    if not isinstance(layers := depth.layers if isinstance(depth, Network) else depth, Layer | list | tuple):
        return Repeat(whole(depth, "depth", most=limits.DEPTH), Linear(), formula)
    targets.require_shapeable(tree := series(*read_layers([layers], "shape")), keeps_centred=method == "dks")
    if not targets.activation_count(tree):
        raise InputError("The network has no activation to shape.")
    return tree


def _target(name: str, given: dict[str, Any]) -> sp.Expr:
    if others := [key for key, value in given.items() if value is not None and key != name]:
        raise InputError(f"This method's target for this activation is {name}, and not {others[0]}.")
    target, (low, high) = exact(_DEFAULTS[name] if given[name] is None else given[name], name), _RANGES[name]
    if not constants.compare(low, target) < 0 < constants.compare(high, target):
        raise InputError(f"{name} must be between {low} and {high}; got {shorten(given[name])}.")
    return target


def _slope_ratio(formula: Formula) -> sp.Expr | None:
    """a, if φ is a multiple of leaky_relu(x, a)."""
    is_leaky = formula.is_homogeneous and formula.kinks and formula.pieces[1].slope != 0
    return formula.pieces[0].slope / formula.pieces[1].slope if is_leaky else None


def _without_offset(formula: Formula) -> tuple[sp.Expr, Formula]:
    """φ's constant term, which only moves δ and would cost digits, and the rest."""
    offset, rest = formula.expression.as_independent(x, as_Add=True)
    return offset, formula if offset == 0 else from_expression(rest, formula.label)


def _has_infinite_curvature(formula: Formula) -> bool:
    curved = [(derivative(piece.slope), piece) for piece in formula.pieces if not piece.is_linear]
    ends = [(bend, end, side) for bend, p in curved for end, side in ((p.lower, 1), (p.upper, -1)) if end.is_finite]
    singular = (end for end in ends if not is_analytic_at(*end[:2]))
    return bool(integrand(formula, in_derivatives("phi''"))[1]) or any(
        vanishing_order(*end) <= -0.5 for end in singular
    )


def _leaky(ar: Arithmetic, network: Layer, target: sp.Expr, method: str) -> Reals:
    """Scaling the input of a leaky ReLU changes nothing, so its negative slope a is chosen instead.

    E φ² = E φ'² = (1 + a²)/2 and E φ = (1 - a)/√(2π). DKS then needs (1 - a)²/(1 + a²) = π (1 - 1/C'(1)).
    """
    if method == "tat":
        slope = targets.leaky_slope(ar, network, target)
    else:
        excess = targets.local_slope_excess(ar, network, target)
        if not (bend := ar.pi * excess / (1 + excess)) < 1:
            raise InputError("No leaky ReLU is nonlinear enough for this zeta. Lower it, or make the network deeper.")
        slope = (1 - bend) / (1 + ar.sqrt(bend * (2 - bend)))
    mean = (1 - slope) / ar.sqrt(2 * ar.pi) if method == "dks" else 0 * slope
    return ar.array([1, 0, 1 / ar.sqrt((1 + slope * slope) / 2 - mean * mean), -mean, slope])


def _affine(
    formula: Formula, local: Callable[[Arithmetic], Real], method: str, near: float, most_bits: int
) -> Callable[..., Reals]:
    with FLOAT.working() as floats:
        target = float(local(floats))
    offset, formula = _without_offset(formula)
    is_relu = _slope_ratio(formula) == 0
    if is_relu:  # only β/α matters, so one condition must go: that on E x ψ ψ'
        start = (max(0.3, min(8 * target, 2)), 1.0, 0) if target < _RELU_SWITCH else (1.0, -1.0, 0)
    else:
        start = chosen(formula, target, curved=method == "tat", near=near)

    def compute(ar: Arithmetic) -> Reals:
        if ar.bits > most_bits:
            raise PrecisionError(f"Can't solve the conditions for {shorten(formula.label)} to this accuracy.")
        # A weak nonlinearity is a small difference of moments, which takes bits of its own.
        with (
            ar if target > LEAST_SCANNED else multi(ar.bits - 32 * math.floor(math.log2(target) / 8))
        ).working() as longer:
            found = refined(longer, formula, local(longer), start, moves_beta=not is_relu)
            found = found._replace(delta=found.delta - longer.number(offset))
        return ar.array(list(found))

    return compute


@public
def shape(
    activation: Any,
    depth: Any,
    method: str = "dks",
    *,
    zeta: Any = None,
    tau: Any = None,
    eta: Any = None,
    near: Any = None,
    digits: int | None = None,
) -> Shaping:
    """Shape an ``activation`` φ into ψ(x) = gamma (φ(alpha x + beta) + delta).

    The layers have weight_var = 1 and no bias, and q = 1. Either ``method`` asks for E ψ² = 1 and E x ψ ψ' = 1. In a
    chain of L layers, with C the correlation map,

    - ``"dks"``, Deep Kernel Shaping, also asks for E ψ = 0 and (E ψ'²)^L = ``zeta`` = 1.5;
    - ``"tat"``, Tailored Activation Transformations, for E ψ'² = 1 and L E ψ''² = ``tau`` = 0.3, or for a leaky ReLU
      the negative slope with which the network's C(0) = ``eta`` = 0.9.

    ``depth`` is L, or a `Network`, a layer or a list of layers, in which ψ is to replace every activation. Of
    several solutions, the one with alpha > 0 and beta nearest to ``near`` is returned. By default that is 0, but
    for TAT of atan and asinh it is such that the solution at depth 50 is that of the dks package.

    >>> shaped = shape("tanh", depth=50, method="tat")
    >>> round(shaped.alpha, 7), round(shaped.beta, 7)
    (0.0816552, 0.5258489)
    """
    formula, digits = read(activation).require_numeric(), check_digits(digits)
    if (method := str(method).lower()) not in ("dks", "tat"):
        raise InputError(f"method must be 'dks' or 'tat'; got {shorten(method)}.")
    network, given, ratio = _tree(depth, formula, method), {"zeta": zeta, "tau": tau, "eta": eta}, _slope_ratio(formula)
    near = _NEAR_DKS.get((method, formula.expression), 0) if near is None else near
    near, working = float(exact(near, "near")), digits and min(digits + _GUARD_DIGITS, limits.DIGITS)
    if ratio is not None and constants.sign(ratio) > 0:
        target = _target("zeta" if method == "dks" else "eta", given)
        values = deliver(lambda ar: _leaky(ar, network, target, method), working, "ψ", use_float=False)
        alpha, beta, gamma, delta, slope = values if digits else values.tolist()
        return Shaping(method, alpha, beta, gamma, delta, slope, formula, working)
    if method == "tat" and formula.kinks and _has_infinite_curvature(formula):
        raise InputError(
            f"The slope of {shorten(formula.label)} jumps or bends too sharply, so E ψ''² is infinite. TAT takes a "
            "smooth activation, or leaky_relu."
        )
    target = _target("zeta" if method == "dks" else "tau", given)
    local = targets.local_slope_excess if method == "dks" else targets.local_curvature
    compute = _affine(
        formula,
        lambda ar: local(ar, network, target),
        method,
        near,
        bits_for(working or 15) + _MOST_EXTRA_BITS,
    )
    values = deliver(compute, working, "ψ")
    alpha, beta, gamma, delta = values if digits else values.tolist()
    return Shaping(method, alpha, beta, gamma, delta, None, formula, working)
