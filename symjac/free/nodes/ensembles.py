"""The kinds of weight matrix. To add one, add an entry to `WEIGHTS`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symjac.free.nodes.explicit import Explicit, gaussian_matrix
from symjac.free.nodes.node import Node


@dataclass(frozen=True)
class Ensemble:
    """A random matrix W in the limit and at a finite size. The two share no formula, so each checks the other."""

    factor: Callable[[sp.Expr, sp.Expr], Node]  # of W Wᵀ, from weight_var and the columns over the product's size
    draw: Callable[[np.random.Generator, int, int], NDArray[np.float64]]  # rows × columns, at weight_var = 1
    square_only: bool = False


def _draw_gaussian(rng: np.random.Generator, rows: int, columns: int) -> NDArray[np.float64]:
    return rng.standard_normal((rows, columns)) / np.sqrt(columns)


def _draw_orthogonal(rng: np.random.Generator, rows: int, columns: int) -> NDArray[np.float64]:
    basis, triangle = np.linalg.qr(rng.standard_normal((rows, columns)))
    return basis * np.sign(np.diag(triangle))  # QR alone is not Haar distributed


GAUSSIAN = "gaussian"  # the kind that Pastur's proof is about

WEIGHTS = {
    GAUSSIAN: Ensemble(gaussian_matrix, _draw_gaussian),
    "orthogonal": Ensemble(lambda variance, _: Explicit(variance), _draw_orthogonal, square_only=True),
}
