"""`Network`: a deep random network in the limit of wide layers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import sympy as sp

from symjac import limits
from symjac.api.criticality import locate
from symjac.api.specification import at_variance, read_runs, specify
from symjac.api.spectra import Law
from symjac.boundary import public
from symjac.errors import InputError
from symjac.formulas.formula import read
from symjac.gaussian.means import power_mean
from symjac.inputs.exact import variance, whole
from symjac.jacobian.product import JacobianProduct
from symjac.model.containers import series
from symjac.model.leaves import Linear
from symjac.model.network import Model
from symjac.numerics.arithmetic import Floats
from symjac.numerics.precision import deliver, deliver_exact, to_text
from symjac.propagation.criticality import Critical
from symjac.propagation.fixed_points import Stability, stability
from symjac.propagation.variances import variances
from symjac.simulation.networks import jacobian_eigenvalues
from symjac.symbolic.computed import Computed

if TYPE_CHECKING:
    from symjac.api.kernels import Kernels
    from symjac.derivations.networks import NetworkDerivation


@public
@dataclass(frozen=True, init=False)
class Network:
    """y^l = W^l x^(l-1) + b^l and x^l = φ(y^l), for l = 1..depth.

    Weights are N(0, weight_var/n_(l-1)), or √weight_var times a Haar orthogonal matrix. Biases are
    N(0, bias_var). ``input_var`` is |x^0|²/n_0, or "fixed_point". ``widths`` lists n_0..n_L, of which only
    the ratios matter. A list gives one value for each layer. Symbols are allowed, for `derive` alone.
    """

    model: Model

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
        object.__setattr__(self, "model", specify(activation, depth, weight_var, bias_var, input_var, weights, widths))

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
        runs = read_runs(point.formula, depth, point.weight_var, point.bias_var, weights, widths)
        return cls.of_model(at_variance(runs, point.q, input_var))

    @classmethod
    def of_model(cls, model: Model) -> Self:
        """The network with this tree of layers."""
        network = object.__new__(cls)
        object.__setattr__(network, "model", model)
        return network

    architecture = property(lambda self: self.model)  # FORWARD

    def __repr__(self) -> str:
        model, runs = self.model, self.model.runs

        def shown(values: list[Any]) -> str:
            if len(set(values)) > 1:
                return "[...]"
            return f"{float(values[0]):.10g}" if isinstance(values[0], Computed) else str(values[0])

        parts = [
            shown([repr(layer.formula.label) for layer, _ in runs]),
            f"depth={model.depth}",
            f"weight_var={shown([layer.weight_var for layer, _ in runs])}",
            f"bias_var={shown([layer.bias_var for layer, _ in runs])}",
            f"input_var={model.input_var if model.fixed_point is None else repr('fixed_point')}",
            f"weights={shown([repr(layer.weights) for layer, _ in runs])}",
        ]
        text = f"Network({', '.join(parts)}{', widths=[...]' * any(layer.width_in != 1 for layer, _ in runs)})"
        if self.stability is None:
            return text
        q, input_var = (
            to_text(self._number(model.fixed_point, "q"), self._digits),
            to_text(self.input_var, self._digits),
        )
        return f"{text} at the {self.stability} fixed point q={q}, which needs input_var={input_var}"

    @property
    def _digits(self) -> int | None:
        return None

    def _number(self, value: sp.Expr, name: str) -> Any:
        return deliver_exact(value, self._digits, name) if value.is_number else value

    def _of_linear_layers(self, name: str) -> Any:
        linear = [layer for layer in self.model.leaves if isinstance(layer, Linear)]
        numbers = {value: self._number(value, name) for value in {getattr(layer, name) for layer in linear}}
        if len(numbers) == 1:
            return next(iter(numbers.values()))
        layers = (layer for block in self.model.require_shallow().tree.unrolled() for layer in block.leaves())
        return tuple(numbers[getattr(layer, name)] for layer in layers if isinstance(layer, Linear))

    @property
    def depth(self) -> Any:
        """L, the number of weight matrices."""
        return int(self.model.depth) if self.model.depth.is_number else self.model.depth

    @property
    def weight_var(self) -> Any:
        """σw² as a number, or a tuple of one for each layer if they differ. A symbol stays a symbol.

        >>> round(Network.critical("tanh", depth=8, bias_var=0.05).weight_var, 6)
        1.760955
        """
        return self._of_linear_layers("weight_var")

    @property
    def bias_var(self) -> Any:
        """σb², in the same way."""
        return self._of_linear_layers("bias_var")

    @property
    def input_var(self) -> Any:
        """|x^0|²/n_0. At a fixed point q it is E φ(√q γ)², and real inputs must be scaled to it."""
        model = self.model
        if model.fixed_point is None or not self._is_numeric:
            return self._number(model.input_var, "input_var")
        # The model's own (q - σb²)/σw² may cancel.
        formula, q = model.formulas[0], model.fixed_point
        return deliver(lambda ar: power_mean(ar, formula, ar.number(q), 2), self._digits, "input_var")

    @property
    def _is_numeric(self) -> bool:
        """But for its depth."""
        return not (set(self.model.symbols) - self.model.depth.free_symbols or self.model.formulas[0].is_generic)

    @property
    def stability(self) -> Stability | None:
        """For a network at a fixed point: "stable", "marginal" or "unstable", as σw² d/dq E φ² is below 1, 1 or above.

        Inputs of any other variance drift away from an unstable one. For other networks it is None.

        >>> Network.critical("gelu", depth=8, bias_var=0.05).stability
        'unstable'
        """
        if self.model.fixed_point is None or not self._is_numeric:
            return None
        layer = self.model.runs[0][0]
        return stability(layer.formula, layer.weight_var, self.model.fixed_point)

    def variances(self, *, digits: int | None = None) -> Any:
        """q^1..q^L, the variances of the preactivations.

        >>> Network("relu", depth=3, weight_var=4).variances()
        array([ 4.,  8., 16.])
        """
        return deliver(lambda ar: variances(ar, self.model), digits, "A layer's variance")

    def derive(self) -> "NetworkDerivation":
        """The exact route from φ to the functional equation of Corollary 3.7."""
        from symjac.derivations.networks import NetworkDerivation

        return NetworkDerivation(self.model)

    def spectrum(self) -> Law:
        """The limiting law of the eigenvalues of J Jᵀ, which are the squared singular values."""
        return Law(JacobianProduct(self.model.require_numeric()))

    def kernels(self, points: Any, others: Any = None, *, digits: int | None = None) -> "Kernels":
        """The NNGP and NTK kernels between the rows of ``points`` and those of ``others`` (or themselves)."""
        from symjac.api.kernels import kernels_of

        last = self.model.require_numeric().require_shallow().runs[-1][0]
        return kernels_of(series(self.model.tree, Linear(None, last.weight_var, last.bias_var)), points, others, digits)

    def simulate(self, width: int = 1000, seed: int | np.random.Generator | None = None) -> Floats:
        """The eigenvalues of J Jᵀ, ascending, for one real network whose last layer has this width.

        Float64 rounds away eigenvalues below about 1e-30 of the largest.
        """
        return jacobian_eigenvalues(self.model, whole(width, "width", most=limits.WIDTH), generator(seed))


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed must be a non-negative integer or a NumPy generator; got {seed!r}.") from None
