"""`Network`: a deep random network in the limit of wide layers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from symjac import limits
from symjac.api.criticality import locate
from symjac.api.specification import at_variance, specify
from symjac.api.spectra import Law
from symjac.errors import InputError
from symjac.formulas.formula import read
from symjac.inputs.exact import variance, whole
from symjac.jacobian.product import JacobianProduct
from symjac.model.architecture import Architecture
from symjac.numerics.precision import deliver
from symjac.propagation.criticality import Critical
from symjac.propagation.variances import variances
from symjac.simulation.networks import jacobian_eigenvalues
from symjac.symbolic.computed import Computed

if TYPE_CHECKING:
    from symjac.api.kernels import Kernels
    from symjac.derivations.networks import NetworkDerivation


@dataclass(frozen=True, init=False)
class Network:
    """y^l = W^l x^(l-1) + b^l and x^l = φ(y^l), for l = 1..depth.

    Weights are N(0, weight_var/n_(l-1)), or √weight_var times a Haar orthogonal matrix. Biases are
    N(0, bias_var). ``input_var`` is |x^0|²/n_0, or "fixed_point". ``widths`` lists n_0..n_L, of which only
    the ratios matter. A list gives one value for each layer. Symbols are allowed, for `derive` alone.
    """

    architecture: Architecture

    def __init__(
        self,
        activation: Any,
        depth: Any = None,
        weight_var: Any = 1,
        bias_var: Any = 0,
        input_var: Any = 1,
        weights: Any = "gaussian",
        widths: Any = None,
    ) -> None:
        architecture = specify(activation, depth, weight_var, bias_var, input_var, weights, widths)
        object.__setattr__(self, "architecture", architecture)

    @classmethod
    def critical(
        cls,
        activation: Any,
        depth: Any = None,
        bias_var: Any = None,
        *,
        q: Any = None,
        input_var: Any = None,
        weights: Any = "gaussian",
        widths: Any = None,
    ) -> Self:
        """The network with χ = 1 whose input is at the fixed point, chosen by ``bias_var`` or by ``q``.

        It keeps the equation that defines its variances, so it serves any number of digits.
        """
        point = locate(read(activation), bias_var, q)
        if point.q is not None and input_var not in (None, "fixed_point"):
            raise InputError("A critical network's input is at the fixed point: drop input_var.")
        free_input = variance(1 if input_var in (None, "fixed_point") else input_var, "input_var", symbols=True)
        return cls._at(point, depth, weights, widths, free_input)

    @classmethod
    def _at(cls, point: Critical, depth: Any, weights: Any, widths: Any = None, input_var: Any = 1) -> Self:
        network = cls(point.formula, depth, point.weight_var, point.bias_var, 1, weights, widths)
        object.__setattr__(network, "architecture", at_variance(network.architecture.runs, point.q, input_var))
        return network

    def __repr__(self) -> str:
        runs = self.architecture.runs

        def shown(values: list[Any]) -> str:
            if len(set(values)) > 1:
                return "[...]"
            return f"{float(values[0]):.10g}" if isinstance(values[0], Computed) else str(values[0])

        input_var = self.architecture.input_var if self.architecture.fixed_point is None else "'fixed_point'"
        parts = [
            shown([repr(layer.formula.label) for layer, _ in runs]),
            f"depth={self.architecture.depth}",
            f"weight_var={shown([layer.weight_var for layer, _ in runs])}",
            f"bias_var={shown([layer.bias_var for layer, _ in runs])}",
            f"input_var={input_var}",
            f"weights={shown([repr(layer.weights) for layer, _ in runs])}",
        ]
        return f"Network({', '.join(parts)}{', widths=[...]' * any(layer.width_in != 1 for layer, _ in runs)})"

    @property
    def depth(self) -> Any:
        depth = self.architecture.depth
        return int(depth) if depth.is_number else depth

    def variances(self, *, digits: int | None = None) -> Any:
        """q^1..q^L, the variances of the preactivations.

        >>> Network("relu", depth=3, weight_var=4).variances()
        array([ 4.,  8., 16.])
        """
        return deliver(lambda ar: variances(ar, self.architecture), digits, "A layer's variance")

    def derive(self) -> "NetworkDerivation":
        """The exact route from φ to the functional equation of Corollary 3.7."""
        from symjac.derivations.networks import NetworkDerivation

        return NetworkDerivation(self.architecture)

    def spectrum(self) -> Law:
        """The limiting law of the eigenvalues of J Jᵀ, which are the squared singular values."""
        return Law(JacobianProduct(self.architecture.require_numeric()))

    def kernels(self, points: Any, others: Any = None, *, digits: int | None = None) -> "Kernels":
        """The NNGP and NTK kernels between the rows of ``points`` and those of ``others`` (or themselves)."""
        from symjac.api.kernels import network_kernels

        return network_kernels(self.architecture, points, others, digits)

    def simulate(self, width: int = 1000, seed: int | np.random.Generator | None = None) -> NDArray[np.float64]:
        """The eigenvalues of J Jᵀ, ascending, for one real network whose last layer has this width.

        Float64 rounds away eigenvalues below about 1e-30 of the largest.
        """
        return jacobian_eigenvalues(self.architecture, whole(width, "width", most=limits.WIDTH), generator(seed))


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed must be a non-negative integer or a NumPy generator; got {seed!r}.") from None
