"""The kinds of weight matrix. To add one, add an entry to `WEIGHTS`.

W Wᵀ has S = 1/(σw² (1 + r m)) for independent entries, where r is the product's size over the columns, and S = 1/σw²
for orthogonal rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from symjac.errors import InputError
from symjac.free.nodes.explicit import Explicit, gaussian_matrix
from symjac.messages import shorten, suggestion
from symjac.numerics.arithmetic import Floats


@dataclass(frozen=True)
class Ensemble:
    """A random matrix W in the limit and at a finite size. The two share no formula, so each checks the other."""

    factor: Callable[[sp.Expr, sp.Expr], Explicit]  # of W Wᵀ, from σw² and the columns over the product's size
    draw: Callable[[np.random.Generator, int, int], Floats]  # rows × columns, with entries of variance 1/columns
    square_only: bool = False
    is_isometry: bool = False  # whether a tall W has orthogonal columns, so that W Wᵀ is a projection


def _draw_gaussian(rng: np.random.Generator, rows: int, columns: int) -> Floats:
    return rng.standard_normal((rows, columns)) / np.sqrt(columns)


def _draw_orthogonal(rng: np.random.Generator, rows: int, columns: int) -> Floats:
    basis, triangle = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    basis = basis * np.sign(np.diag(triangle))  # QR alone is not Haar distributed
    return basis.T if rows < columns else basis * np.sqrt(rows / columns)


GAUSSIAN = "gaussian"  # the kind that Pastur's proof is about

WEIGHTS = {
    GAUSSIAN: Ensemble(gaussian_matrix, _draw_gaussian),
    "orthogonal": Ensemble(lambda variance, _: Explicit(variance), _draw_orthogonal, is_isometry=True),
}


def read_weights(weights: Any) -> str:
    """A user's name for a kind of weights, as a key of `WEIGHTS`."""
    if not isinstance(weights, str) or weights.lower() not in WEIGHTS:
        hint = suggestion(str(weights), list(WEIGHTS))
        raise InputError(f"weights must be {' or '.join(map(repr, WEIGHTS))}; got {shorten(weights)}.{hint}")
    return weights.lower()
