"""`gram` and `Gram`: the population Gram matrices of a fully connected or residual network."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import mpmath
import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symjac import limits
from symjac.api.kernels import frozen, handed_out, require_precise_size
from symjac.api.networks import generator
from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.formulas.formula import Formula, read
from symjac.gaussian.dual.pairs import Pairs
from symjac.inputs.exact import exact, variance, whole
from symjac.kernels.eigenvalues import least_eigenvalue
from symjac.kernels.entries import Entries, symmetric
from symjac.kernels.points import Points
from symjac.kernels.reading import read_table
from symjac.kernels.recursion import Recursion
from symjac.messages import shorten
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.caching import cached_property
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import FLOAT_DIGITS, as_float, check_digits, converge, deliver, multi
from symjac.simulation.grams import DrawnGram, draw_gram

if TYPE_CHECKING:
    from symjac.derivations.grams import GramDerivation

_UNIT_TOLERANCE = 1e-6
_PLOTTED_DEPTHS = 16


@dataclass(frozen=True, eq=False)
class Gram:
    """The matrices of one data set in one network, each made when it is asked for. Build one with `gram`."""

    points: Points
    recursion: Recursion
    digits: int | None

    def __repr__(self) -> str:
        precision = "" if self.digits is None else f", {self.digits} digits"
        kind = "fully connected" if self.c_res is None else f"residual, c_res={self.c_res}"
        return f"<Gram of {self.size} points: {self.formula.label}, depth {self.depth}, {kind}{precision}>"

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Gram, (self.points, self.recursion, self.digits)

    @property
    def formula(self) -> Formula:
        return self.recursion.formula

    @property
    def depth(self) -> int:
        return self.recursion.depth

    @property
    def c_res(self) -> sp.Expr | None:
        """None for a fully connected network."""
        return self.recursion.c_res

    @property
    def c_sigma(self) -> sp.Expr | None:
        """None for the default, 1/E σ(γ)²."""
        return self.recursion.c_sigma

    @property
    def size(self) -> int:
        return len(self.points)

    @property
    def rows(self) -> tuple[tuple[sp.Expr, ...], ...]:
        """The points as given, exactly. They stand for their directions."""
        return self.points.rows

    def at(self, digits: int | None) -> "Gram":
        """The same matrices at another precision."""
        return replace(self, digits=check_digits(digits))

    def at_depth(self, depth: int) -> "Gram":
        """The same points in a network of another depth."""
        return replace(self, recursion=replace(self.recursion, depth=_read_depth(depth)))

    def _numeric(self) -> Recursion:
        self.formula.require_numeric()
        return self.recursion

    def _matrix(self, layer: int) -> NDArray[Any]:
        recursion = self._numeric()
        if self.digits is None:
            try:
                with FLOAT.working():
                    entries = Entries(FLOAT, recursion, layer)
                    diagonal = entries.state().variance
                    matrix = entries.rounded(self.points.rapidities())
                    matrix *= diagonal
                return frozen(matrix, None)
            except LostPrecision:
                pass
            with multi(64).working() as ar:
                as_float(Entries(ar, recursion, layer).state().variance, "The diagonal")
        require_precise_size(self.size**2, self.digits)

        def compute(ar: Arithmetic) -> Values:
            entries = Entries(ar, recursion, layer)
            return np.append(ar.number(1), entries.precise(self.points)) * entries.state().variance

        found = converge(compute, self.digits or FLOAT_DIGITS, lambda values: values[0])
        return frozen(symmetric(found[1:], found[0], self.size), self.digits)

    def layer(self, h: int) -> Any:
        """K^h, or S^h in a residual network, for 0 ≤ h < depth."""
        return handed_out(self._matrix(self.recursion.layer_number(h)))

    def mean(self, h: int) -> Any:
        """b^h, the mean feature of each point, times the root of the width. It is 0 at the input."""
        recursion, layer = self._numeric(), self.recursion.layer_number(h)
        value = deliver(lambda ar: Entries(ar, recursion, layer).state().mean, self.digits, "The mean", use_float=False)
        return np.full(self.size, value) if self.digits is None else [value] * self.size

    @cached_property
    def _terminal(self) -> NDArray[Any]:
        return self._matrix(self.depth)

    @property
    def terminal(self) -> Any:
        """K^H, the Gram matrix of the gradients in the last layer's weights."""
        return handed_out(self._terminal)

    @cached_property
    def _least(self) -> Any:
        return least_eigenvalue(self._numeric(), self.points, self.digits)

    def least_eigenvalue(self) -> Any:
        """Of the terminal matrix, with all its promised digits however small it is."""
        return self._least

    def derive(self) -> "GramDerivation":
        """The entries as SymPy expressions in ρ = <x_i, x_j>."""
        from symjac.derivations.grams import GramDerivation

        return GramDerivation(self.recursion)

    def simulate(self, width: int = 10_000, seed: int | np.random.Generator | None = None) -> DrawnGram:
        """``.layers``, ``.means`` and ``.terminal`` of one real network of this width."""
        width = whole(width, "width", most=limits.SIMULATED_FEATURES // self.size)
        gain = deliver(lambda ar: self._numeric().gain(ar, Pairs(ar, self.formula)), None, "c_sigma")
        c_res = None if self.c_res is None else float(self.c_res)
        return draw_gram(self.formula, self.points.directions, self.depth, gain, c_res, width, generator(seed))

    def plot_matrix(self, ax: Any = None, layer: int | None = None) -> Any:
        """A heat map of the terminal matrix, or of a layer. Returns the axes."""
        from symjac.plots.spectra import new_axes

        ax = ax or new_axes()
        matrix = self._terminal if layer is None else self._matrix(self.recursion.layer_number(layer))
        unit = matrix[0, 0] if not 1e-300 < matrix[0, 0] < 1e300 else 1
        edges = 0.5, self.size + 0.5
        image = ax.imshow((matrix / unit).astype(float), cmap="viridis", extent=(*edges, *edges[::-1]))
        ax.figure.colorbar(image, ax=ax, label="" if unit == 1 else f"× {mpmath.nstr(unit, 3)}")
        ax.set(title="Terminal matrix" if layer is None else f"Layer {layer}", xlabel="point", ylabel="point")
        ax.locator_params(integer=True)
        return ax

    def plot_least_eigenvalue(self, ax: Any = None, **style: Any) -> Any:
        """log₁₀ of the least eigenvalue, in networks of each depth up to this one's. Returns the axes."""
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

    Rows within 1e-6 of unit norm are taken as directions, and with ``normalize`` so are all others.

    >>> gram([[1, 0], [0, 1]], "relu", depth=2).layer(1).round(6)  # 1/π off the diagonal
    array([[1.     , 0.31831],
           [0.31831, 1.     ]])
    """
    if c_res is not None and not 0 < (c_res := exact(c_res, "c_res")) < 1:
        raise InputError(f"c_res must lie strictly between 0 and 1, or be None for no skip connections; got {c_res}.")
    if not isinstance(normalize, bool | np.bool_):
        raise InputError(f"normalize must be True or False; got {shorten(normalize)}.")
    recursion = Recursion(
        read(activation), _read_depth(depth), c_res, None if c_sigma is None else variance(c_sigma, "c_sigma")
    )
    data = Points(read_table(points, "points"))
    _require_directions(data, normalize)
    return Gram(data, recursion, check_digits(digits))
