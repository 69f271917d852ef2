"""`Activation`: a function and its Gaussian expectations."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from symjac import limits
from symjac.boundary import public
from symjac.errors import InputError
from symjac.formulas.formula import Formula, read
from symjac.formulas.integrands import in_derivatives
from symjac.formulas.tracing import Tracer
from symjac.formulas.values import values_at
from symjac.gaussian.expressions import expression_mean, hermite_coefficient
from symjac.gaussian.means import check_method, power_mean
from symjac.inputs.exact import Numbers, whole
from symjac.inputs.guards import piecewise, substitute
from symjac.numerics.precision import deliver
from symjac.symbols import x

if TYPE_CHECKING:
    import torch
    from matplotlib.axes import Axes

    from symjac.derivations.activations import ActivationDerivation


def _with_symbols(points: Any) -> sp.Expr | None:
    """An argument that is an expression in symbols, or that stands for one while a callable is traced."""
    points = points._sympy_() if isinstance(points, Tracer) else points
    return points if isinstance(points, sp.Expr) and points.free_symbols else None


def _variances(q: Any) -> Numbers:
    if np.any((variances := Numbers(q, "q")).signs < 0):
        raise InputError("q is a variance, so it must be zero or positive.")
    return variances


@public
@dataclass(frozen=True)
class Activation:
    """An activation φ. Build one with `activation`.

    Expectations are over x = √q γ, with γ a standard normal. Each takes a variance ``q`` or an array of them, and
    ``digits`` for that many correct digits. With ``method="quadrature"`` it doesn't use closed forms.

    >>> phi = activation("relu")
    >>> phi(2.0), round(phi.second_moment(3), 12)
    (2.0, 1.5)
    """

    formula: Formula

    def __repr__(self) -> str:
        return f"activation({self.formula.label!r})"

    def _repr_latex_(self) -> str:
        from symjac.derivations.document.printing import as_latex

        return rf"$\varphi(x) = {as_latex(self.expression)}$"

    @property
    def expression(self) -> sp.Expr:
        """φ(x), in SymPy.

        >>> activation("silu").expression
        x/(1 + exp(-x))
        """
        return self.formula.expression

    @property
    def kinks(self) -> tuple[sp.Expr, ...]:
        """The points at which φ's formula is not analytic, in ascending order.

        >>> activation("hard_swish").kinks
        (-3, 3)
        """
        return self.formula.kinks

    def __call__(self, points: Any, *, digits: int | None = None) -> Any:
        """φ at ``points``, a number or an array. A SymPy expression with symbols gives an expression.

        >>> activation("relu6")([-1, 2.5, 7])
        array([0. , 2.5, 6. ])
        """
        if (symbolic := _with_symbols(points)) is not None:
            return substitute(self.expression, {x: symbolic})
        return values_at(self.formula, points, digits, slope=False)

    def slope(self, points: Any, *, digits: int | None = None) -> Any:
        """φ' at ``points``, a number or an array. At a kink it is the mean of the slopes on either side.

        >>> activation("relu").slope([-1, 0, 1])
        array([0. , 0.5, 1. ])
        """
        if (symbolic := _with_symbols(points)) is not None:
            return substitute(piecewise(*((p.slope, x < p.upper) for p in self.formula.pieces)), {x: symbolic})
        return values_at(self.formula, points, digits, slope=True)

    def derive(self) -> "ActivationDerivation":
        """Its Gaussian expectations as formulas.

        >>> activation("erf").derive().slope_moment()
        (4/pi)**n/sqrt(4*n*q + 1)
        """
        from symjac.derivations.activations import ActivationDerivation

        return ActivationDerivation(self.formula)

    def _power_mean(self, q: Any, powers: tuple[int, int], digits: int | None, method: str, what: str) -> Any:
        variances, formula, method = _variances(q), self.formula.require_numeric(), check_method(method)
        return deliver(lambda ar: power_mean(ar, formula, variances.to(ar), *powers, method=method), digits, what)

    def mean(self, q: Any = 1, *, digits: int | None = None, method: str = "auto") -> Any:
        """E φ(√q γ).

        >>> round(activation("relu").mean(), 9)
        0.39894228
        """
        return self._power_mean(q, (1, 0), digits, method, "E φ")

    def second_moment(self, q: Any = 1, *, digits: int | None = None, method: str = "auto") -> Any:
        """E φ(√q γ)².

        >>> round(activation("relu").second_moment(3), 12)
        1.5
        """
        return self._power_mean(q, (2, 0), digits, method, "E φ²")

    def slope_moment(self, order: int, q: Any = 1, *, digits: int | None = None, method: str = "auto") -> Any:
        """μ_order = E φ'(√q γ)^(2 order).

        >>> round(activation("tanh").slope_moment(2), 9)
        0.341509207
        """
        order = whole(order, "order", least=0, most=limits.ORDER)
        return self._power_mean(q, (0, 2 * order), digits, method, f"μ_{order}")

    def expect(self, expression: Any, q: Any = 1, *, digits: int | None = None) -> Any:
        """The mean at x = √q γ of an expression in x, q, phi, phi', phi'', ...

        Where φ' jumps, φ'' has a delta, which counts. Its square has no mean, and is refused.

        >>> round(activation("tanh").expect("phi''^2", 0.7), 9)
        0.317412082
        >>> round(activation("relu").expect("phi''"), 9)
        0.39894228
        """
        variances, formula, written = _variances(q), self.formula.require_numeric(), in_derivatives(expression)
        return deliver(lambda ar: expression_mean(ar, formula, written, variances), digits, f"E {expression}")

    def hermite(self, order: int, q: Any = 1, *, digits: int | None = None) -> Any:
        """a_order = E φ(√q γ) He_order(γ)/√order!, so that Σ a_k² ρ^k is the dual at the correlation ρ.

        >>> round(activation("relu").hermite(2), 9), activation("softplus").hermite(3)
        (0.282094792, 0.0)
        """
        order, variances = whole(order, "order", least=0, most=limits.ORDER), _variances(q)
        formula = self.formula.require_numeric()
        return deliver(lambda ar: hermite_coefficient(ar, formula, order, variances), digits, f"a_{order}")

    def dual(self, q_u: Any, q_v: Any, cov: Any, *, digits: int | None = None, method: str = "auto") -> Any:
        """E φ(u) φ(v), for centred Gaussians with the variances ``q_u`` and ``q_v`` and the covariance ``cov``.

        >>> round(activation("relu").dual(1, 1, 0), 9)
        0.159154943
        """
        from symjac.api.duals import dual

        return dual(self.formula, q_u, q_v, cov, slope=False, digits=digits, method=method)

    def slope_dual(self, q_u: Any, q_v: Any, cov: Any, *, digits: int | None = None, method: str = "auto") -> Any:
        """E φ'(u) φ'(v), for centred Gaussians with the variances ``q_u`` and ``q_v`` and the covariance ``cov``.

        >>> round(activation("relu").slope_dual(1, 1, 0), 9)
        0.25
        """
        from symjac.api.duals import dual

        return dual(self.formula, q_u, q_v, cov, slope=True, digits=digits, method=method)

    def plot(self, ax: "Axes | None" = None, *, span: Any = None, slope: bool = True, **style: Any) -> "Axes":
        """Draw φ, and with ``slope`` φ' dashed, over ``span`` = (low, high). ``style`` goes to Matplotlib's ``plot``.

        >>> ax = activation("gelu").plot()
        """
        from symjac.plots.activations import plot_activation

        return plot_activation(self.formula.require_numeric(), ax, span, slope, style)

    def to_torch(self) -> "torch.nn.Module":
        """φ as a PyTorch module with no parameters. `activation` reads it back as this very activation.

        >>> activation("x*tanh(x)").to_torch()  # doctest: +SKIP
        FormulaModule(x*tanh(x))
        """
        from symjac.formulas.torch_module import FormulaModule

        return FormulaModule(self.formula.require_numeric())


@public
def activation(source: Any, /, **parameters: Any) -> Activation:
    """An activation φ(x). ``source`` is its name, a formula in x, a SymPy expression or a callable.

    Keywords give values to its ``parameters``. A callable is traced to a formula. It may use arithmetic, comparisons
    and the elementwise functions of NumPy, SymPy and PyTorch, or be a PyTorch module that does.

    >>> activation("leaky_relu", negative_slope=0.1) == activation("Max(x, x/10)")
    True
    >>> activation(lambda v: v * np.tanh(np.log1p(np.exp(v))))
    activation('mish')
    """
    return Activation(read(source, **parameters))
