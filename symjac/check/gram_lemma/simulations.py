"""`simulation`: a claimed Gram matrix against real networks, which share no formula with it."""

from typing import Any

import numpy as np

from symjac.api.networks import generator
from symjac.check.gram_lemma.enclosed import EnclosedGram
from symjac.check.matrix_entries import square_array
from symjac.errors import InputError
from symjac.inputs.exact import Numbers, whole
from symjac.numerics.float64 import FLOAT
from symjac.reports.claims import Claim, Status

_FALSE_ALARM = 1e-6  # the chance of refuting a true matrix
_BIAS = 4  # a real network is off by about this many times depth/width, relative to the diagonal


def simulation(
    g: Any, matrix: Any = None, *, layer: int | None = None, width: int = 20_000, trials: int = 32, seed: Any = 0
) -> Claim:
    """Whether ``matrix`` is the mean terminal matrix, or the mean ``layer``, of real networks like ``g``'s.

    ``matrix`` is by default ``g``'s own. A refutation's witness is the entry that is furthest off.
    """
    from scipy.special import stdtrit

    enclosed, rng = EnclosedGram(g), generator(seed)
    layer, trials = enclosed.layer_number(layer), whole(trials, "trials", least=8, most=10_000)
    if matrix is None:
        matrix = g.at(None).terminal if layer == g.depth else g.at(None).layer(layer)
    claimed = Numbers(square_array(matrix), "matrix").to(FLOAT)
    if len(claimed) != g.size:
        raise InputError(f"matrix has {len(claimed)} rows, but there are {g.size} points.")
    networks = (g.simulate(width, rng) for _ in range(trials))
    draws = np.array([(*drawn.layers, drawn.terminal)[layer] for drawn in networks])
    mean, scale = draws.mean(axis=0), draws[:, 0, 0].mean()
    error = draws.std(axis=0, ddof=1) / np.sqrt(trials) + 1e-10 * scale + 1e-300
    scores = np.maximum(np.abs(claimed - mean) - _BIAS * layer * scale / width, 0) / error
    allowed = -stdtrit(trials - 1, _FALSE_ALARM / (g.size * (g.size + 1)))
    i, j = np.unravel_index(scores.argmax(), scores.shape)
    worst = {
        "row": int(i),
        "column": int(j),
        "claimed": float(claimed[i, j]),
        "simulated": float(mean[i, j]),
        "standard_error": float(error[i, j]),
    }
    detail = (
        f"The worst entry is {scores.max():.1f} standard errors of {error[i, j]:.1e} off; chance allows {allowed:.1f}."
    )
    name, scope = (f"the matrix is {enclosed.name(layer)} of real networks", f"{trials} networks of width {width}")
    if scores.max() > allowed:
        return Claim(name, Status.REFUTED, scope, detail, witness=worst)
    return Claim(name, Status.SUPPORTED, scope, detail, evidence=worst)
