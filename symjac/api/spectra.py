"""`Law`: a spectrum as a value, and the two ways to multiply laws."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from symjac.errors import InputError
from symjac.free.distribution.distribution import Distribution
from symjac.free.distribution.scales import Scale
from symjac.free.nodes.ensembles import gaussian_matrix
from symjac.free.nodes.factors import FixedProduct, JointProduct, Product
from symjac.free.solve import transforms
from symjac.free.solve.solver import Solver
from symjac.inputs.exact import Numbers
from symjac.numerics.precision import deliver

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from symjac.derivations.products import ProductDerivation

_SQUARE_GAUSSIAN = FixedProduct(((gaussian_matrix(sp.S.One, sp.S.One), sp.S.One),))


@dataclass(frozen=True, repr=False)
class Law(Distribution):
    """A law of eigenvalues λ, which are squared singular values, or of `singular_values` or their `log`."""

    def __repr__(self) -> str:
        return f"<Law of {self.scale.name}>"

    def derive(self) -> "ProductDerivation":
        """The exact S-transform, equation, moments, edges and atoms of the law of the eigenvalues."""
        from symjac.derivations.products import ProductDerivation

        return ProductDerivation(_eigenvalue_product(self))

    def plot(self, ax: "Axes | None" = None, *, samples: Any = None, log: bool | None = None, **style: Any) -> "Axes":
        """Draw the density with its atoms marked, on a logarithmic axis if the law needs one.

        ``samples``, such as `Network.simulate` returns, are eigenvalues whatever this law is of, and are drawn as
        a histogram. ``style`` goes to the curve, as in ``label=`` or ``color=``.
        """
        from symjac.plots.spectra import plot_law

        return plot_law(self, ax, samples, log, style)


@dataclass(frozen=True, repr=False)
class Diamond(Law):
    """ν_K ◇ ν_R, which remembers its first operand."""

    first: Product = field(kw_only=True)

    def subordination(self, zeta: Any, *, digits: int | None = None) -> tuple[Any, Any]:
        """The pair (h, k) that solves (3.11) and (3.12) at ζ. On the positive axis, the limit from above."""
        points, solver = Numbers(zeta, "zeta", complex_ok=True), Solver(self.product)
        if np.any(points.exact == 0):
            raise InputError("zeta must not be 0.")
        pair = deliver(
            lambda ar: transforms.subordination(ar, self.product, self.first, points.to(ar), solver), digits, "h or k"
        )
        h, k = (np.asarray(part).item() if not points.shape else part for part in pair)
        return h, k


def _eigenvalue_product(law: Any) -> Product:
    if not isinstance(law, Law) or law.scale != Scale():
        raise InputError(f"This needs a law of eigenvalues, from sj.laws or Network.spectrum(); got {law!r}.")
    return law.product


def free_product(*laws: Law) -> Law:
    """The free multiplicative convolution a ⊠ b ⊠ ...: S-transforms multiply."""
    if not laws:
        raise InputError("free_product needs at least one law.")
    return Law(JointProduct(tuple(map(_eigenvalue_product, laws))))


def diamond(slopes: Law, earlier: Law) -> Diamond:
    """Pastur's ν_K ◇ ν_R = ν_K ⊠ ν_R ⊠ MP(1): one more Gaussian layer, with slope law ν_K, after ν_R.

    >>> from symjac import laws
    >>> round(diamond(laws.bernoulli("1/2"), laws.point_mass(2)).moment(2), 12)
    3.0
    """
    first = _eigenvalue_product(slopes)
    return Diamond(JointProduct((first, _eigenvalue_product(earlier), _SQUARE_GAUSSIAN)), first=first)
