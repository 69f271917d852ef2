"""The recursions of the NNGP and the NTK, and a fixed point's correlation map and depth scales, as formulas."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import sympy as sp

from symjac.boundary import public
from symjac.derivations.derivation import Derivation
from symjac.derivations.document.activations import activation_name
from symjac.derivations.document.definitions import Definitions
from symjac.derivations.document.kernels import critical_step, fixed_point_step, kernel_steps
from symjac.derivations.document.networks import letters
from symjac.derivations.document.steps import Step, listed, prose
from symjac.derivations.document.tidying import size
from symjac.derivations.exact.criticality import critical_curve
from symjac.derivations.exact.expressions import Assignment
from symjac.derivations.exact.signals import Pair, closed_moments, stages, through
from symjac.derivations.values import check_names, check_parameters
from symjac.errors import InputError, NoClosedForm
from symjac.formulas.formula import Formula
from symjac.gaussian.closed.singles import mean_form
from symjac.model.leaves import Elementwise, Linear
from symjac.model.network import Model
from symjac.numerics.caching import cached_property
from symjac.symbols import Theta, b_u, b_v, bias_var, cov, q, q_u, q_v, rho, weight_var

# A kernel is written out through at most so many maps, and with so many symbols and numbers. SymPy is slow past these.
MOST_NESTED_MAPS, MOST_NESTED_SIZE = 200, 20_000


class KernelMap(NamedTuple):
    """What some layers make of q_u, cov, Theta and b_u, and how many times they do. q_v and b_v go like q_u and b_u.

    >>> import symjac as sj
    >>> sj.Network("linear", depth=8, weight_var=2).derive("kernels").recursion[1]
    KernelMap(times=8, variance=2*q_u, covariance=2*cov, tangent=2*Theta + 2*cov, mean=0)
    """

    times: sp.Expr
    variance: sp.Expr
    covariance: sp.Expr
    tangent: sp.Expr
    mean: sp.Expr


@public
@dataclass(frozen=True, repr=False)
class KernelDerivation(Derivation):
    """Formulas in two inputs' mean squares q_u and q_v, and their mean product cov. From ``net.derive("kernels")``.

    >>> import symjac as sj
    >>> d = sj.Network("erf", depth=sj.symbols.L, weight_var=2).derive("kernels")
    >>> d.recursion[1].times, d.recursion[1].variance
    (L, 4*asin(2*q_u/(2*q_u + 1))/pi)
    >>> d = sj.Network("x^2", depth=1).derive("kernels")
    >>> d.nngp, d.ntk, d.variance_map, d.correlation_map.expand()
    (2*cov**2 + q_u*q_v, 6*cov**2 + q_u*q_v, 3*q**2, 2*rho**2/3 + 1/3)
    >>> d.chi, d.chi_c, d.xi_q, d.xi_c
    (4*q, 4*q*rho, -1/log(Abs(6*q)), -1/log(Abs(4*q*rho)))
    """

    model: Model  # with its read-out, if it has one

    def __post_init__(self) -> None:
        in_layers = sp.Tuple(*(value for _, value in self.model.tree.values() if isinstance(value, sp.Expr)))
        check_names(self.symbols, (q_u, q_v, cov, rho, Theta, b_u, b_v))
        check_names(() if self._is_critical else in_layers.free_symbols, [q])
        for formula in self.model.formulas:
            check_parameters(formula)

    @cached_property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return self.model.symbols

    @property
    def _formulas(self) -> tuple[Formula, ...]:
        return self.model.formulas

    @property
    def _expected_symbols(self) -> set[sp.Symbol]:
        return {q} | {symbol for symbol in (weight_var, bias_var) if (symbol.name, symbol) in self.model.values}

    @property
    def _is_critical(self) -> bool:
        """Whether the variances are those that put a symbolic fixed point q on the edge of chaos."""
        layer = self._layer if q in self.symbols else None
        return layer is not None and layer[1] == critical_curve(layer[0], q)[0]

    def _title(self) -> str:
        names = [activation_name(formula) for formula in letters(self.model)]
        return prose("The kernels of a network" + " with @" * bool(names), listed(names))

    def _steps(self) -> tuple[Step, ...]:
        definitions, names = Definitions(), {}
        if self._layer and self._is_critical:
            pairs = zip(self._layer[1:], (weight_var, bias_var), strict=True)
            names = {value: symbol for value, symbol in pairs if not value.is_Atom}
        steps = kernel_steps(self.model.mapped(lambda value: names.get(value, value)), definitions)
        steps[2:2] = [critical_step()] if names else []
        if self._layer:
            formula, *variances = self._layer
            steps.append(fixed_point_step(mean_form(formula, 0, 2), *(names.get(own, own) for own in variances)))
        return definitions.applied(steps)

    def _given(self, values: Assignment) -> Self:
        return type(self)(self.model.given(values))

    @cached_property
    def recursion(self) -> tuple[KernelMap, ...]:
        """The maps that take the input, with Theta = 0, to the output. Its cov is the NNGP, and its Theta the NTK.

        In a plain network the one that repeats is Σ → σw² E φ(u) φ(v) + σb² and Θ → Σ + σw² Θ E φ'(u) φ'(v).
        """
        pairs = ((times, through(layers, Pair.of(closed_moments))) for layers, times in stages(self.model.reduced))
        return tuple(KernelMap(times, p.variance[0], p.covariance, p.tangent, p.mean[0]) for times, p in pairs)

    @cached_property
    def _output(self) -> Pair:
        pair, every = Pair.of(closed_moments, tangent=sp.S.Zero), stages(self.model.reduced)
        if not (count := sp.Add(*(times for _, times in every))).is_number:
            raise NoClosedForm("A kernel has no formula in a symbolic depth. Its recursion has.")
        for layers in (layers for layers, times in every for _ in range(times)):
            pair = through(layers, pair)
            if count > MOST_NESTED_MAPS or size(pair.tangent) + size(pair.covariance) > MOST_NESTED_SIZE:
                raise InputError("This kernel is too long to write out. Use its recursion, or net.kernels.")
        return pair

    @property
    def nngp(self) -> sp.Expr:
        """The NNGP of the output, with the recursion written out."""
        return self._output.covariance

    @property
    def ntk(self) -> sp.Expr:
        """The NTK of the output, with the recursion written out."""
        return self._output.tangent

    @cached_property
    def _layer(self) -> tuple[Formula, sp.Expr, sp.Expr] | None:
        """φ, σw² and σb², if all the layers after the first matrix are the same."""
        match [layers for layers, _ in stages(self.model.reduced)[1:] if layers[-1].depth]:
            case [(Elementwise() as activation, Linear() as linear), *others]:
                alike = all(
                    len(a) == 2 and a[0] == activation and _variances(a[1]) == _variances(linear) for a in others
                )
                return (activation.formula, linear.weight_var, linear.bias_var) if alike else None
        return None

    def _one_layer(self) -> tuple[Formula, sp.Expr, sp.Expr]:
        if self._layer is None:
            raise NoClosedForm("A fixed point belongs to a plain network of equal layers. Use the recursion.")
        return self._layer

    @property
    def variance_map(self) -> sp.Expr:
        """σw² E φ(√q γ)² + σb², which is q at a fixed point."""
        formula, gain, bias = self._one_layer()
        return gain * mean_form(formula, 2) + bias

    @property
    def correlation_map(self) -> sp.Expr:
        """(σw² E φ(u) φ(v) + σb²)/q', for the variance q and the correlation rho, where q' is the next variance."""
        formula, gain, bias = self._one_layer()
        return (gain * closed_moments(formula).dual(q, q, q * rho) + bias) / self.variance_map

    @property
    def chi(self) -> sp.Expr:
        """χ = σw² E φ'², the slope of the correlation map at 1 for a fixed point q."""
        formula, gain, _ = self._one_layer()
        return gain * mean_form(formula, 0, 2)

    @property
    def chi_c(self) -> sp.Expr:
        """χ_c = σw² E φ'(u) φ'(v), its slope at rho."""
        formula, gain, _ = self._one_layer()
        return gain * closed_moments(formula).slope_dual(q, q, q * rho)

    @property
    def xi_q(self) -> sp.Expr:
        """ξ_q = -1/log|σw² d/dq E φ²|, the depth over which a variance settles."""
        return _depth_scale(self._one_layer()[1] * mean_form(self._one_layer()[0], 2).diff(q))

    @property
    def xi_c(self) -> sp.Expr:
        """ξ_c = -1/log|χ_c|, the depth over which a correlation settles, at the rho that is a stable fixed point."""
        return _depth_scale(self.chi_c)


def _depth_scale(rate: sp.Expr) -> sp.Expr:
    """The depth over which an error that each layer multiplies by this rate shrinks by the factor e."""
    return sp.oo if rate == 1 else -1 / sp.log(sp.Abs(rate, evaluate=False))


def _variances(layer: object) -> tuple[sp.Expr, sp.Expr] | None:
    return (layer.weight_var, layer.bias_var) if isinstance(layer, Linear) else None
