"""The inverse question: which initialisation gives a spectrum of the wanted width?"""

from dataclasses import dataclass, field
from typing import Any

import sympy as sp

from symjac import limits
from symjac.api.criticality import CriticalPoint, rounded
from symjac.api.networks import Network
from symjac.boundary import public
from symjac.formulas.formula import read
from symjac.inputs.exact import variance, whole
from symjac.model.layer import as_call
from symjac.numerics.precision import check_digits
from symjac.propagation.criticality import isometric


@dataclass(frozen=True, init=False, repr=False)
class Isometry(Network):
    """A critical orthogonal network, with the numbers that initialise it.

    >>> round(isometry("erf", depth=128, spectrum_var=0.25).q, 6)
    0.016641
    """

    point: CriticalPoint
    _spectrum_var: sp.Expr = field(compare=False)

    def _call(self) -> str:
        arguments = [self.model.formulas[0].label, self.depth, self._spectrum_var]
        return as_call("isometry", arguments, digits=(self._digits, None))

    @property
    def _digits(self) -> int | None:
        return self.point.digits

    @property
    def q(self) -> Any:
        """The fixed variance, or None if every variance is fixed."""
        return self.point.q


@public
def isometry(activation: Any, depth: Any, spectrum_var: Any, *, digits: int | None = None) -> Isometry:
    """The critical orthogonal network whose squared singular values have mean 1 and this variance.

    It solves depth · (μ_2/μ_1² - 1) = spectrum_var for the fixed variance q, where μ_k = E φ'(√q γ)^(2k) for the
    ``activation`` φ.

    If there is none, the `InputError` says why. Its inputs must have the variance ``input_var``, and if its
    ``stability`` is not "stable", any others drift away from it. ``digits`` applies to these numbers, and to its
    ``weight_var``, ``bias_var`` and ``q``.

    >>> net = isometry("erf", depth=128, spectrum_var=0.25)
    >>> round(net.q, 6), round(net.spectrum().variance(), 10)
    (0.016641, 0.25)
    """
    depth, digits = whole(depth, "depth", most=limits.DEPTH), check_digits(digits)
    formula, spread = read(activation).require_numeric(), variance(spectrum_var, "spectrum_var", zero_ok=True)
    point = isometric(formula, depth, spread)
    network = Isometry._at(point, depth, "orthogonal")
    vars(network).update(point=rounded(point, digits), _spectrum_var=spread)
    return network
