"""`Network`: a deep random network in the limit of wide layers."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import sympy as sp

from symjac import limits
from symjac.api.criticality import locate
from symjac.api.fixed_points import FixedPoint, fixed_point_of
from symjac.api.samples import generator
from symjac.api.specification import at_variance, read_runs, specify, written
from symjac.api.spectra import Law
from symjac.boundary import public
from symjac.errors import InputError
from symjac.formulas.formula import read
from symjac.gaussian.means import power_mean
from symjac.inputs.exact import Numbers, variance, whole
from symjac.jacobian.product import JacobianProduct, read_side
from symjac.messages import shorten
from symjac.model.containers import linear_layers, series
from symjac.model.layer import Layer
from symjac.model.leaves import Linear
from symjac.model.network import Model
from symjac.numerics.arithmetic import Arithmetic, Floats, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.precision import deliver, deliver_exact, to_text
from symjac.progress import counted
from symjac.propagation.criticality import Critical
from symjac.propagation.fixed_points import Stability, stability
from symjac.propagation.variances import variances
from symjac.simulation.networks import default_width, jacobian_eigenvalues
from symjac.symbolic.constants import sign

if TYPE_CHECKING:
    from symjac.api.kernels import Kernels

_MOST_LISTED = 8  # values of one argument in a heading


@public
@dataclass(frozen=True, init=False)
class Network:
    """y^l = W^l x^(l-1) + b^l and x^l = φ(y^l), for l = 1..depth.

    Weights are N(0, weight_var/n_(l-1)), or √weight_var times a Haar orthogonal matrix. Biases are
    N(0, bias_var). ``input_var`` is |x^0|²/n_0, or "fixed_point". ``widths`` lists n_0..n_L, of which only
    the ratios matter. A list gives one value for each layer. Symbols are allowed, for `derive` alone.
    `sequential` builds any other architecture.

    >>> Network("relu", depth=8, weight_var=2).spectrum().moment(2)
    17.0
    """

    model: Model
    is_shorthand: bool  # made by this class, whose kernels add a read-out, and not by `sequential`
    _chosen_by: ClassVar[dict[str, sp.Expr] | None] = None  # the arguments that pick a critical network's point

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
        model = specify(activation, depth, weight_var, bias_var, input_var, weights, widths)
        vars(self).update(model=model, is_shorthand=True)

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

        It keeps the equation that defines its variances, so it serves any number of digits. ``activation``, ``depth``,
        ``weights`` and ``widths`` are those of `Network`. ``input_var`` is only for ReLU and its kin, which keep any.

        >>> round(Network.critical("tanh", depth=8, bias_var=0.05).spectrum().mean(), 9)
        1.0
        """
        point = locate(read(activation), bias_var, q)
        if point.q is not None and input_var not in (None, "fixed_point"):
            raise InputError("A critical network's input is at the fixed point: drop input_var.")
        free_input = variance(1 if input_var in (None, "fixed_point") else input_var, "input_var", symbols=True)
        network = cls._at(point, depth, weights, widths, free_input)
        chosen_by = {"bias_var": point.bias_var} if q is None else {"q": point.q}
        vars(network)["_chosen_by"] = {"input_var": free_input} if point.q is None else chosen_by
        return network

    @classmethod
    def _at(cls, point: Critical, depth: Any, weights: Any, widths: Any = None, input_var: Any = sp.S.One) -> Self:
        runs = read_runs(point.formula, depth, point.weight_var, point.bias_var, weights, widths)
        return cls.of_model(at_variance(runs, point.q, input_var), is_shorthand=True)

    @classmethod
    def of_model(cls, model: Model, *, is_shorthand: bool = False) -> Self:
        """The network with this ``model``, or tree of layers. With ``is_shorthand`` its kernels add a read-out.

        >>> Network.of_model(Network("relu", depth=8).model)
        sequential(Repeat(8, Linear(1), 'relu'))
        """
        network = object.__new__(cls)
        vars(network).update(model=model, is_shorthand=is_shorthand)
        return network

    def __repr__(self) -> str:
        """A call that `read_network` reads back. At a fixed point, a comment says what the inputs must be."""
        return self._call() + self._remark("  # ") if self.is_shorthand else str(self.model)

    def __str__(self) -> str:
        """For a heading: with a critical network's variances in place of what defines them, and no long lists."""
        return written(self.model, most=_MOST_LISTED) + self._remark(" ") if self.is_shorthand else str(self.model)

    def _call(self) -> str:
        return written(self.model, self._chosen_by)

    def _remark(self, separator: str) -> str:
        if self.stability is None:
            return ""
        q, input_var = (
            to_text(self._number(self.model.fixed_point, "q"), self._digits),
            to_text(self.input_var, self._digits),
        )
        return f"{separator}at the {self.stability} fixed point q={q}, which needs input_var={input_var}"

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
        return tuple(numbers[getattr(layer, name)] for layer in linear_layers(self.model.require_shallow().tree))

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The layers, as `sequential` takes them.

        >>> Network("relu", depth=8, weight_var=2).layers
        (Repeat(8, Linear(1, weight_var=2), 'relu'),)
        """
        return self.model.tree.layers

    @property
    def depth(self) -> Any:
        """L, the number of weight matrices.

        >>> Network("tanh", widths=[784, 512, 10]).depth
        2
        """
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
        """σb², in the same way.

        >>> Network("tanh", bias_var=[0, 0.5]).bias_var
        (0.0, 0.5)
        """
        return self._of_linear_layers("bias_var")

    @property
    def input_var(self) -> Any:
        """|x^0|²/n_0. At a fixed point q it is E φ(√q γ)², and real inputs must be scaled to it.

        >>> round(Network.critical("tanh", depth=8, bias_var=0.05).input_var, 4)
        0.2953
        """
        model = self.model
        if model.fixed_point is None or not self._is_numeric or model.formulas[0].is_homogeneous:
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
        """q^1..q^L, the variances of the outputs of the `Linear` layers: q^l = σw² E φ(√q^(l-1) γ)² + σb².

        >>> Network("relu", depth=3, weight_var=4).variances()
        array([ 4.,  8., 16.])
        """
        return deliver(lambda ar: variances(ar, self.model), digits, "A layer's variance")

    def correlations(self, c: Any, *, gap: bool = False, digits: int | None = None) -> Any:
        """c^1..c^L at the outputs of the `Linear` layers, for two inputs of equal norm whose cosine is ``c``.

        In a plain network, c^(l+1) = (σw² E φ(u) φ(v) + σb²)/q^(l+1). The error is relative to 1. ``gap=True`` gives
        1 - c^l instead, with its own relative accuracy however small it is. An array ``c`` adds its own axes.

        >>> Network("relu", depth=3, weight_var=2).correlations(0).round(6)
        array([0.      , 0.31831 , 0.493731])
        """
        from symjac.propagation.correlations import correlations

        model, given = self.model.require_numeric().require_shallow(), Numbers(c, "c")
        inputs, lowest = list(given.exact.flat), 2 * model.input_mean**2 - model.input_var
        if any(sign(1 - c * c) < 0 or sign(c * model.input_var - lowest) < 0 for c in inputs):
            raise InputError(
                f"c is a cosine, so it must lie in [{lowest / model.input_var if model.input_mean else -1}, 1]."
            )

        def compute(ar: Arithmetic) -> Reals:
            found = correlations(ar, model, inputs, gaps=bool(gap))
            if gap:  # a gap that is not 0 at one layer is not 0 at the next, unless it has underflowed
                ar.require_range(found[np.maximum.accumulate(ar.floats(found) > 0)], "a gap")
            return found.reshape(len(found), *given.shape)

        return deliver(compute, digits, "A gap", scale=abs if gap else lambda values: values * 0 + 1)

    def fixed_point(self, *, digits: int | None = None) -> FixedPoint:
        """`symjac.fixed_point` for equal layers: the one at which this network stands, or else the one it runs into.

        >>> point = Network.critical("tanh", bias_var=0.05).fixed_point()
        >>> point.phase, point.xi_c
        ('critical', inf)
        """
        return fixed_point_of(self.model, digits)

    @property
    def _with_read_out(self) -> Model:
        model = self.model
        return (
            replace(model, tree=series(*self.layers, model.runs[-1][0].linear), fixed_point=None)
            if self.is_shorthand
            else model
        )

    def derive(self, of: str = "spectrum", *, side: str = "output", assume_free: bool = False) -> Any:
        """The exact route from φ to the functional equation of Corollary 3.7.

        ``side`` and ``assume_free`` are those of `spectrum`.
        ``derive("kernels")`` gives the recursions of the variance, the correlation and the kernels instead.

        >>> Network("relu", depth="L", weight_var=2).derive().variance()
        2*L
        """
        from symjac.derivations.kernels import KernelDerivation
        from symjac.derivations.networks import NetworkDerivation

        if of not in ("spectrum", "kernels"):
            raise InputError(f"A network derives its 'spectrum' or its 'kernels'; got {shorten(of)}.")
        if of == "kernels":
            return KernelDerivation(self._with_read_out)
        return NetworkDerivation(self.model, read_side(side), assume_free)

    @cached_property
    def _laws(self) -> dict[JacobianProduct, Law]:
        return {}  # a law keeps what it learns, which repeated calls of `spectrum` should share

    def spectrum(self, *, side: str = "output", assume_free: bool = False) -> Law:
        """The limiting law of the eigenvalues of J Jᵀ, which are the squared singular values.

        ``side="input"`` gives that of Jᵀ J. Where diagonal factors meet through a skip they are not free, and the
        network is refused unless ``assume_free=True``, which gives the literature's approximate formula.

        >>> Network("linear", widths=[2, 1]).spectrum(side="input").atoms()
        [(0.0, 0.5)]
        """
        product = JacobianProduct(self.model.require_numeric(), read_side(side), assume_free)
        return self._laws.setdefault(product, Law(product))

    def kernels(
        self, points: Any, others: Any = None, *, ntk: bool = True, diagonal: bool = False, digits: int | None = None
    ) -> "Kernels":
        """The NNGP and NTK kernels between the rows of ``points`` and those of ``others`` (or themselves).

        From K = <x, x'>/d, a `Linear` layer gives K → σw² K + σb² and Θ → σw² Θ + K, and an activation gives
        K → E φ(u) φ(v) and Θ → Θ E φ'(u) φ'(v). ``Network(...)`` adds a read-out with its last layer's variances,
        and `sequential` adds none. ``ntk=False`` leaves out the NTK, which halves the work, and ``diagonal=True`` gives
        only each point's kernel with itself.

        >>> Network("relu", weight_var=2).kernels([[1, 1], [1, -1]]).nngp.round(6)
        array([[2.     , 0.63662],
               [0.63662, 2.     ]])
        """
        from symjac.api.kernels import kernels_of

        self.model.require_numeric().require_shallow()
        return kernels_of(self._with_read_out, points, others, digits, ntk=ntk, diagonal=diagonal)

    def feature_spectrum(self, data: Law | None = None, points: Any = 1, *, centre: bool = False) -> Law:
        """The limiting eigenvalues of X^L X^Lᵀ/n_L, the Gram matrix of n points' features, when n grows with the width.

            ν_l = MP(n/n_l) ⊠ (E φ² - b² q^l + b² σw² ν_(l-1)),   with b = E φ'

        ``points`` is n, in the units of the widths. ``data`` is the law of X Xᵀ/n_0 for nearly orthogonal inputs of
        equal norm, and its mean is their variance. By default they are Gaussian. There must be no biases, and no mean
        in an activation before the last. ``centre=True`` subtracts those means.

        >>> round(Network("relu", depth=2, weight_var=2).feature_spectrum(points="1/2", centre=True).mean(), 6)
        0.464701
        """
        from symjac.api.features import feature_spectrum

        return feature_spectrum(self.model, data, points, centre)

    def simulate(
        self,
        width: int | None = None,
        seed: int | np.random.Generator | None = None,
        *,
        trials: int = 1,
        side: str = "output",
    ) -> Floats:
        """The eigenvalues of J Jᵀ, ascending, of ``trials`` real networks together.

        ``width`` is the output's. By default, widths that are whole numbers and reach 100, such as 784-512-512-10,
        are drawn as written, and otherwise the output has 1,000 units. ``side="input"`` gives Jᵀ J. Float64 rounds
        away eigenvalues below about 1e-30 of the largest.

        >>> Network("tanh", widths=[784, 512, 512, 10]).simulate(seed=0, trials=3).shape
        (30,)
        """
        width = default_width(self.model) if width is None else whole(width, "width", most=limits.WIDTH)
        trials, rng, side = whole(trials, "trials", most=limits.POINTS // width), generator(seed), read_side(side)
        return np.sort(
            np.concatenate(
                [jacobian_eigenvalues(self.model, width, rng, side) for _ in counted(range(trials), "networks")]
            )
        )
