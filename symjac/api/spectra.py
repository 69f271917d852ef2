"""`Law`: a spectrum as a value, and the two ways to multiply laws."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from symjac.boundary import public
from symjac.errors import InputError
from symjac.free.distribution.distribution import Distribution
from symjac.free.distribution.scales import Scale
from symjac.free.nodes.explicit import gaussian_matrix
from symjac.free.nodes.node import Tree
from symjac.free.nodes.product import Product
from symjac.inputs.exact import Numbers
from symjac.messages import shorten
from symjac.numerics.precision import deliver

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from symjac.derivations.laws import LawDerivation


@public
@dataclass(frozen=True, repr=False)
class Law(Distribution):
    """A law of eigenvalues λ, which are squared singular values, or of `singular_values` or their `log`."""

    def __repr__(self) -> str:
        return f"<Law of {self.scale.name}>"

    def derive(self) -> "LawDerivation":
        """The exact S-transform, equation, moments, edges and atoms of the law of the eigenvalues.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur().derive().s_transform
        1/(m + 1)
        """
        from symjac.derivations.laws import LawDerivation

        return LawDerivation(_tree_of(self))

    def plot(self, ax: "Axes | None" = None, *, samples: Any = None, log: bool | None = None, **style: Any) -> "Axes":
        """Draw the density on ``ax`` or on new axes, and each atom as a stem that the right axis gives the mass of.

        ``samples`` are drawn as a histogram. They are values of this law's own variable: singular values for the law
        of singular values. ``log`` chooses the axis, which by default is logarithmic for a wide law. ``style`` goes
        to the curve, as in ``label=`` or ``color=``.

        >>> import symjac as sj
        >>> net = sj.Network("relu", depth=2, weight_var=2)
        >>> ax = net.spectrum().singular_values().plot(samples=net.simulate(width=100, seed=0) ** 0.5)
        """
        from symjac.plots.spectra import plot_law

        return plot_law(self, ax, samples, log, style)


@public
@dataclass(frozen=True, repr=False)
class Diamond(Law):
    """ν_K ◇ ν_R, which remembers its first operand."""

    first: Tree = field(kw_only=True)

    def subordination(self, zeta: Any, *, digits: int | None = None) -> tuple[Any, Any]:
        """The pair (h, k) at ζ that solves h = ∫ λ ν_R(dλ)/(kλ - ζ) and k = ∫ λ ν_K(dλ)/(hλ + 1): Pastur's (3.11-12).

        On the positive axis it is the limit from above.

        >>> from symjac import laws
        >>> [round(part.real, 9) for part in diamond(laws.point_mass(), laws.point_mass()).subordination(-0.5)]
        [1.0, 0.5]
        """
        points, solver = Numbers(zeta, "zeta", complex_ok=True), self.spectrum.solver()
        if np.any(points.exact == 0):
            raise InputError("zeta must not be 0.")
        pair = deliver(lambda ar: self.spectrum.subordination(ar, self.first, points.to(ar), solver), digits, "h or k")
        h, k = (np.asarray(part).item() if not points.shape else part for part in pair)
        return h, k


def _tree_of(law: Any) -> Tree:
    if not isinstance(law, Law) or law.scale != Scale():
        raise InputError(f"This needs a law of eigenvalues, from sj.laws or Network.spectrum(); got {shorten(law)}.")
    return law.product


def _multiplied(*trees: Tree) -> Product:
    return Product(tuple((tree, sp.S.One) for tree in trees))


@public
def free_product(*laws: Law) -> Law:
    """The free multiplicative convolution a ⊠ b ⊠ ...: S-transforms multiply.

    It is the law of A^(1/2) B A^(1/2) for free matrices A and B with these laws.

    >>> from symjac import laws
    >>> free_product(laws.marchenko_pastur(), laws.marchenko_pastur()).moment(2)
    3.0
    """
    if not laws:
        raise InputError("free_product needs at least one law.")
    return Law(_multiplied(*map(_tree_of, laws)))


@public
def diamond(slopes: Law, earlier: Law) -> Diamond:
    """Pastur's ν_K ◇ ν_R = ν_K ⊠ ν_R ⊠ MP(1): one more Gaussian layer, with slope law ν_K, after ν_R.

    >>> from symjac import laws
    >>> round(diamond(laws.bernoulli("1/2"), laws.point_mass(2)).moment(2), 12)
    3.0
    """
    first = _tree_of(slopes)
    return Diamond(_multiplied(first, _tree_of(earlier), gaussian_matrix(sp.S.One, sp.S.One)), first=first)
