"""The inverse question: which initialisation gives a spectrum of the wanted width?"""

from dataclasses import dataclass
from typing import Any

from symjac import limits
from symjac.api.criticality import CriticalPoint, rounded
from symjac.api.networks import Network
from symjac.formulas.formula import read
from symjac.inputs.exact import variance, whole
from symjac.numerics.precision import check_digits
from symjac.propagation.criticality import isometric


@dataclass(frozen=True, init=False, repr=False)
class Isometry(Network):
    """A critical orthogonal network, with the numbers that initialise it."""

    point: CriticalPoint

    @property
    def weight_var(self) -> Any:
        return self.point.weight_var

    @property
    def bias_var(self) -> Any:
        return self.point.bias_var

    @property
    def q(self) -> Any:
        return self.point.q

    def __repr__(self) -> str:
        return f"{super().__repr__()} at {self.point}"


def isometry(activation: Any, depth: Any, spectrum_var: Any, *, digits: int | None = None) -> Isometry:
    """The critical orthogonal network whose squared singular values have mean 1 and this variance.

    If there is none, the `InputError` says why. ``digits`` applies to its ``weight_var``, ``bias_var`` and ``q``.

    >>> net = isometry("erf", depth=128, spectrum_var=0.25)
    >>> round(net.q, 6), round(net.spectrum().variance(), 10)
    (0.016641, 0.25)
    """
    depth, digits = whole(depth, "depth", most=limits.DEPTH), check_digits(digits)
    point = isometric(read(activation).require_numeric(), depth, variance(spectrum_var, "spectrum_var", zero_ok=True))
    network = Isometry._at(point, depth, "orthogonal")
    object.__setattr__(network, "point", rounded(point, digits))
    return network
