"""`gram` and `Gram`: the population Gram matrices of a fully connected or residual network."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import mpmath
import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symjac import limits
from symjac.api.kernels import deliver_matrices, handed_out
from symjac.api.samples import generator
from symjac.boundary import public
from symjac.errors import InputError, PrecisionError
from symjac.formulas.formula import Formula, read
from symjac.inputs.exact import exact, variance, whole
from symjac.kernels.eigenvalues import least_eigenvalue
from symjac.kernels.grams import Entries
from symjac.kernels.matrices import symmetric
from symjac.kernels.points import Points
from symjac.kernels.reading import read_points
from symjac.messages import shorten
from symjac.model.gram_network import GramNetwork
from symjac.numerics.arithmetic import Arithmetic, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import check_digits, converge, deliver
from symjac.simulation.networks import DrawnGram, draw_gram
from symjac.symbolic.constants import sign

if TYPE_CHECKING:
    from symjac.derivations.grams import GramDerivation

_UNIT_TOLERANCE = 1e-6  # by which a row's norm may miss 1, as data normalised in float32 does
_PLOTTED_DEPTHS = 16  # each costs a matrix and its eigenvalue


@public
@dataclass(frozen=True, eq=False)
class Gram:
    """The matrices of one data set in one network, each made when it is asked for. Build one with `gram`.

    >>> g = gram([[1, 0], ["3/5", "4/5"]], "relu", depth=2, c_res="1/2")
    >>> g.size, g.depth, g.c_res, g.c_sigma, g.formula.label
    (2, 2, 1/2, None, 'relu')
    >>> g.rows
    ((1, 0), (3/5, 4/5))
    >>> g.terminal.round(6)
    array([[0.03125 , 0.015604],
           [0.015604, 0.03125 ]])
    """

    points: Points
    network: GramNetwork
    digits: int | None

    def __repr__(self) -> str:
        precision = "" if self.digits is None else f", {self.digits} digits"
        kind = "fully connected" if self.c_res is None else f"residual, c_res={self.c_res}"
        return f"<Gram of {self.size} points: {self.formula.label}, depth {self.depth}, {kind}{precision}>"

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Gram, (self.points, self.network, self.digits)

    @property
    def formula(self) -> Formula:
        """The activation σ."""
        return self.network.formula

    @property
    def depth(self) -> int:
        """H, the number of layers."""
        return self.network.depth

    @property
    def c_res(self) -> sp.Expr | None:
        """A residual branch has the scale c_res/H. None for a fully connected network."""
        return self.network.c_res

    @property
    def c_sigma(self) -> sp.Expr | None:
        """The factor c_σ on a layer's Gram matrix, or None for the default, 1/E σ(γ)²."""
        return self.network.c_sigma

    @property
    def size(self) -> int:
        """The number of points."""
        return len(self.points)

    @property
    def rows(self) -> tuple[tuple[sp.Expr, ...], ...]:
        """The points as given, exactly. They stand for their directions."""
        return self.points.rows

    def at(self, digits: int | None) -> "Gram":
        """The same matrices to so many ``digits``, or in float64 for None.

        >>> mpmath.nstr(gram([[1, 0], [0, 1]], "relu", depth=2).at(20).layer(1)[0, 1], 20)  # 1/π
        '0.31830988618379067154'
        """
        return replace(self, digits=check_digits(digits))

    def at_depth(self, depth: int) -> "Gram":
        """The same points in a network of another ``depth``.

        >>> gram([[1, 0], [0, 1]], "relu").at_depth(5)
        <Gram of 2 points: relu, depth 5, fully connected>
        """
        return replace(self, network=replace(self.network, depth=_read_depth(depth)))

    def _numeric(self) -> GramNetwork:
        self.formula.require_numeric()
        return self.network

    def _matrix(self, layer: int) -> NDArray[Any]:
        network, points = self._numeric(), self.points

        def diagonal_and_upper(ar: Arithmetic) -> Reals:
            entries = Entries(ar, network, layer)
            upper, _ = entries.at(points.correlations(ar, *np.triu_indices(self.size, 1)))
            return np.append(ar.number(1), upper) * entries.state().variance

        def precise(digits: int) -> Reals:
            found = converge(diagonal_and_upper, digits, lambda values: values[0])
            return symmetric(found[1:], found[0], self.size)

        return deliver_matrices(
            lambda: Entries(FLOAT, network, layer).float_matrix(points),
            precise,
            lambda ar: Entries(ar, network, layer).state().variance,
            self.size**2,
            self.digits,
        )

    def layer(self, h: int) -> Any:
        """K^h = c_σ E σ(G_i) σ(G_j) with G ~ N(0, K^(h-1)), or S^h in a residual network, for 0 ≤ ``h`` < depth.

        >>> gram([[1, 0], [0, 1]], "relu", depth=3).layer(2)[0].round(6)
        array([1.      , 0.493731])
        """
        return handed_out(self._matrix(self.network.layer_number(h)))

    def mean(self, h: int) -> Any:
        """b^h, the mean feature of each point at the layer ``h``, times the root of the width.

        It is 0 at the input, and √c_σ E σ(G_i) in a fully connected network.

        >>> gram([[1, 0], [0, 1]], "relu", depth=2).mean(1).round(6)  # 1/√π
        array([0.56419, 0.56419])
        """
        network, layer = self._numeric(), self.network.layer_number(h)
        value = deliver(lambda ar: Entries(ar, network, layer).state().mean, self.digits, "The mean", use_float=False)
        return np.full(self.size, value) if self.digits is None else [value] * self.size

    @cached_property
    def _terminal(self) -> NDArray[Any]:
        return self._matrix(self.depth)

    @property
    def terminal(self) -> Any:
        """K^H = c_σ K^(H-1) E σ'(G_i) σ'(G_j), the Gram matrix of the gradients in the last layer's weights.

        After a residual layer, α² S^(H-1) takes the place of c_σ K^(H-1).
        """
        return handed_out(self._terminal)

    @cached_property
    def _least(self) -> Any:
        return least_eigenvalue(self._numeric(), self.points, self.digits)

    def least_eigenvalue(self) -> Any:
        """The least eigenvalue of the terminal matrix, with all its promised digits however small it is.

        >>> f"{gram([[1, 0], [1, 1e-10]], 'relu').least_eigenvalue():.6e}"  # the angle over π
        '3.183099e-11'
        """
        return self._least

    def derive(self) -> "GramDerivation":
        """The entries as SymPy expressions in ρ = <x_i, x_j>.

        >>> gram([[1, 0], [0, 1]], "relu", depth=2).derive().layer(1)
        rho*asin(rho)/pi + rho/2 + sqrt(1 - rho**2)/pi
        """
        from symjac.derivations.grams import GramDerivation

        return GramDerivation(self.network)

    def simulate(self, width: int = 10_000, seed: int | np.random.Generator | None = None) -> DrawnGram:
        """``.layers``, ``.means`` and ``.terminal`` of one real network of this ``width``, drawn from ``seed``.

        >>> g = gram([[1, 0], [0, 1]], "relu")
        >>> bool(abs(g.simulate(4000, seed=0).terminal - g.terminal).max() < 0.1)
        True
        """
        width = whole(width, "width", most=limits.SIMULATED_FEATURES // self.size)
        return draw_gram(self._numeric(), self.points.directions, width, generator(seed))

    def plot_matrix(self, ax: Any = None, layer: int | None = None) -> Any:
        """A heat map of the terminal matrix, or of a ``layer``, on the axes ``ax`` or new ones. Returns the axes.

        >>> gram([[1, 0], [0, 1]], "relu", depth=2).plot_matrix(layer=1).get_title()
        'Layer 1'
        """
        from symjac.plots.spectra import new_axes

        ax = ax or new_axes()
        matrix = self._terminal if layer is None else self._matrix(self.network.layer_number(layer))
        unit = matrix[0, 0] if not 1e-300 < matrix[0, 0] < 1e300 else 1
        edges = 0.5, self.size + 0.5
        image = ax.imshow((matrix / unit).astype(float), cmap="viridis", extent=(*edges, *edges[::-1]))
        ax.figure.colorbar(image, ax=ax, label="" if unit == 1 else f"× {mpmath.nstr(unit, 3)}")
        ax.set(title="Terminal matrix" if layer is None else f"Layer {layer}", xlabel="point", ylabel="point")
        ax.locator_params(integer=True)
        return ax

    def plot_least_eigenvalue(self, ax: Any = None, **style: Any) -> Any:
        """log₁₀ of the least eigenvalue, in networks of each depth up to this one's.

        It draws on the axes ``ax`` or new ones, and returns them. ``style`` goes to Matplotlib's ``plot``.

        >>> gram([[1, 0], [0, 1]], "relu", depth=3).plot_least_eigenvalue(color="black").get_xlabel()
        'depth'
        """
        from symjac.plots.spectra import new_axes

        ax, depths = ax or new_axes(), np.unique(np.linspace(1, self.depth, _PLOTTED_DEPTHS).round().astype(int))
        heights = np.array([_log_least(self.at_depth(depth)) for depth in depths.tolist()])
        shown = np.isfinite(heights)
        ax.plot(depths[shown], heights[shown], **{"marker": "o", "markersize": 4, **style})
        missing = {"exactly 0": np.isinf(heights), "too small to compute": np.isnan(heights)}
        notes = [f"{why} at depth {', '.join(map(str, depths[at]))}" for why, at in missing.items() if at.any()]
        ax.text(0.02, 0.02, "\n".join(notes), transform=ax.transAxes, fontsize="small", wrap=True)
        ax.set(title="Least eigenvalue", xlabel="depth", ylabel=r"$\log_{10} \lambda_{\min}$")
        ax.locator_params(axis="x", integer=True)
        return ax


def _log_least(matrices: Gram) -> float:
    for digits in (None, 3):  # the second reaches beyond the range of float64
        try:
            return float(mpmath.log10(least_eigenvalue(matrices._numeric(), matrices.points, digits, tolerance=1e-3)))
        except PrecisionError:
            continue
    return np.nan


def _read_depth(depth: Any) -> int:
    return whole(depth, "depth", most=limits.DISTINCT_LAYERS)


def _require_directions(points: Points, normalize: bool) -> None:
    if points.is_zero.any():
        raise InputError(f"Row {points.is_zero.argmax() + 1} of points is zero, so it has no direction. Remove it.")
    logs = points.log_norms
    astray = np.flatnonzero(np.abs(np.expm1(np.minimum(logs, 1))) > _UNIT_TOLERANCE * (1 + 1e-9))
    if astray.size and not normalize:
        norm = mpmath.nstr(mpmath.exp(logs[astray[0]]), 8)
        more = f" ({astray.size:,} of the {len(points):,} rows are off)" if astray.size > 1 else ""
        raise InputError(
            f"Row {astray[0] + 1} of points has norm {norm}, not 1{more}. "
            "Pass normalize=True (--normalize) to use the rows' directions."
        )


@public
def gram(
    points: Any,
    activation: Any,
    depth: Any = 1,
    *,
    c_res: Any = None,
    c_sigma: Any = None,
    normalize: bool = False,
    digits: int | None = None,
) -> Gram:
    """The population Gram matrices of a fully connected network or, with ``c_res``, a residual one.

    From K⁰ = <x_i, x_j>, a layer gives K^h = c_σ E σ(G_i) σ(G_j), with G ~ N(0, K^(h-1)) and σ the ``activation``.
    ``c_sigma`` is 1/E σ(γ)² by default. With ``c_res``, each layer after the first is x + (c_res/depth) σ(W x).

    ``points`` has one point to a row. Rows within 1e-6 of unit norm are taken as directions, and with ``normalize`` so
    are all others. With ``digits``, the results are mpmath's.

    >>> gram([[1, 0], [0, 1]], "relu", depth=2).layer(1).round(6)  # 1/π off the diagonal
    array([[1.     , 0.31831],
           [0.31831, 1.     ]])
    """
    if c_res is not None and not sign(c_res := exact(c_res, "c_res")) == sign(1 - c_res) == 1:
        raise InputError(f"c_res must lie strictly between 0 and 1, or be None for no skip connections; got {c_res}.")
    if not isinstance(normalize, bool | np.bool_):
        raise InputError(f"normalize must be True or False; got {shorten(normalize)}.")
    network = GramNetwork(
        read(activation), _read_depth(depth), c_res, None if c_sigma is None else variance(c_sigma, "c_sigma")
    )
    data = Points(read_points(points, "points"))
    _require_directions(data, normalize)
    return Gram(data, network, check_digits(digits))
