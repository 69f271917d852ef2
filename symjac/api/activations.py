"""`Activation`: a function and its Gaussian expectations."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from symjac import limits
from symjac.boundary import public
from symjac.errors import InputError
from symjac.formulas.formula import Formula, read
from symjac.formulas.values import values_at
from symjac.gaussian.means import check_method, power_mean
from symjac.inputs.exact import Numbers, whole
from symjac.inputs.guards import piecewise, substitute
from symjac.numerics.precision import deliver
from symjac.symbols import x

if TYPE_CHECKING:
    from symjac.derivations.activations import ActivationDerivation


@public
@dataclass(frozen=True)
class Activation:
    """An activation φ. Expectations are over √q γ, with γ a standard normal. Build one with `activation`."""

    formula: Formula

    def __repr__(self) -> str:
        return f"activation({self.formula.label!r})"

    def _repr_latex_(self) -> str:
        from symjac.derivations.document.printing import as_latex

        return rf"$\varphi(x) = {as_latex(self.expression)}$"

    @property
    def expression(self) -> sp.Expr:
        return self.formula.expression

    @property
    def kinks(self) -> tuple[sp.Expr, ...]:
        """The points at which φ is not analytic."""
        return self.formula.kinks

    def __call__(self, points: Any, *, digits: int | None = None) -> Any:
        """φ at a number or an array. A SymPy expression with symbols gives an expression.

        >>> activation("relu6")([-1, 2.5, 7])
        array([0. , 2.5, 6. ])
        """
        if isinstance(points, sp.Expr) and points.free_symbols:
            return substitute(self.expression, {x: points})
        return values_at(self.formula, points, digits, slope=False)

    def slope(self, points: Any, *, digits: int | None = None) -> Any:
        """φ', in the same way. At a kink it is the mean of the slopes on either side."""
        if isinstance(points, sp.Expr) and points.free_symbols:
            return substitute(piecewise(*((p.slope, x < p.upper) for p in self.formula.pieces)), {x: points})
        return values_at(self.formula, points, digits, slope=True)

    def derive(self) -> "ActivationDerivation":
        """Its Gaussian expectations as formulas.

        >>> activation("erf").derive().slope_moment()
        (4/pi)**n/sqrt(4*n*q + 1)
        """
        from symjac.derivations.activations import ActivationDerivation

        return ActivationDerivation(self.formula)

    def _power_mean(self, q: Any, powers: tuple[int, int], digits: int | None, method: str, what: str) -> Any:
        variances, formula, method = Numbers(q, "q"), self.formula.require_numeric(), check_method(method)
        if np.any(variances.signs < 0):
            raise InputError("q is a variance, so it must be zero or positive.")
        return deliver(lambda ar: power_mean(ar, formula, variances.to(ar), *powers, method=method), digits, what)

    def mean(self, q: Any = 1, *, digits: int | None = None, method: str = "auto") -> Any:
        """E φ."""
        return self._power_mean(q, (1, 0), digits, method, "E φ")

    def second_moment(self, q: Any = 1, *, digits: int | None = None, method: str = "auto") -> Any:
        """E φ².

        >>> round(activation("relu").second_moment(3), 12)
        1.5
        """
        return self._power_mean(q, (2, 0), digits, method, "E φ²")

    def slope_moment(self, order: int, q: Any = 1, *, digits: int | None = None, method: str = "auto") -> Any:
        """μ_order = E φ'^(2 order)."""
        order = whole(order, "order", least=0, most=limits.ORDER)
        return self._power_mean(q, (0, 2 * order), digits, method, f"μ_{order}")

    def dual(self, q_u: Any, q_v: Any, cov: Any, *, digits: int | None = None, method: str = "auto") -> Any:
        """E φ(u) φ(v), for centred Gaussians with these variances and this covariance."""
        from symjac.api.duals import dual

        return dual(self.formula, q_u, q_v, cov, slope=False, digits=digits, method=method)

    def slope_dual(self, q_u: Any, q_v: Any, cov: Any, *, digits: int | None = None, method: str = "auto") -> Any:
        """E φ'(u) φ'(v)."""
        from symjac.api.duals import dual

        return dual(self.formula, q_u, q_v, cov, slope=True, digits=digits, method=method)


@public
def activation(source: Any, /, **parameters: Any) -> Activation:
    """An activation from its name, a formula in x or a SymPy expression, with parameters by keyword.

    >>> activation("leaky_relu", negative_slope=0.1) == activation("Max(x, x/10)")
    True
    """
    return Activation(read(source, **parameters))
