"""`simulation`: a claimed Gram matrix against real networks, which share no formula with it."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from symjac import limits
from symjac.api.grams import Gram
from symjac.api.samples import generator
from symjac.boundary import public
from symjac.check.gram_lemma.enclosed import EnclosedGram
from symjac.check.matrix_entries import square_array
from symjac.errors import InputError, PrecisionError
from symjac.gaussian.dual.pairs import Pairs
from symjac.gaussian.means import power_mean
from symjac.inputs.exact import Numbers, whole
from symjac.numerics.float64 import FLOAT
from symjac.reports.claims import Claim, Status

_FALSE_ALARM = 1e-6  # the chance of refuting a true matrix
_BIAS = 4  # a real network is off by about this many times depth/width, relative to the diagonal
_MOST_SCATTER = 0.05  # relative variance of a real network's diagonal, beyond which its mean isn't near the wide limit


def _scatter(g: Gram, layer: int, width: int) -> float:
    """That variance, were no layer to amplify it: each adds E σ⁴/(E σ²)² over the width, and the last that of σ'.

    Where it is large, the mean rests on values that are too rare to be drawn, and the trials' spread says nothing.
    """
    with FLOAT.working() as ar, suppress(PrecisionError, InputError):
        states = g.network.states(ar, Pairs(ar, g.formula), None)
        total = 0.0
        for h, state in zip(range(1, layer + 1), states, strict=False):
            powers = [(0, 2 * k) if h == g.depth else (2 * k, 0) for k in (1, 2)]
            second, fourth = (power_mean(ar, g.formula, state.variance, *power) for power in powers)
            total += float(fourth / second / second)
        return total / width
    return math.inf


@public
def simulation(
    g: Any, matrix: Any = None, *, layer: int | None = None, width: int = 20_000, trials: int = 32, seed: Any = 0
) -> Claim:
    """Whether ``matrix`` is the mean terminal matrix, or the mean ``layer``, of real networks like ``g``'s.

    ``matrix`` is by default ``g``'s own. It is held against ``trials`` networks of this ``width``, which are drawn
    from ``seed``. A refutation's witness is the entry that is furthest off. If the networks are too narrow for their
    mean to be near the wide limit, the claim is undecided.

    >>> import symjac as sj
    >>> simulation(sj.gram([[1, 0], [0, 1]], "relu"), [[1, 0.5], [0.5, 1]], width=2000).status
    'refuted'
    """
    from scipy.special import stdtrit

    enclosed, rng, width = EnclosedGram(g), generator(seed), whole(width, "width", most=limits.SIMULATED_FEATURES)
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
    scatter = draws[:, 0, 0].var() / (scale * scale or math.nan)  # the bias is of its order too
    scores = np.maximum(np.abs(claimed - mean) - _BIAS * np.fmax(layer / width, scatter) * scale, 0) / error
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
    if scores.max() <= allowed and scatter < _MOST_SCATTER:
        return Claim(name, Status.SUPPORTED, scope, detail, evidence=worst)
    if scatter < _MOST_SCATTER and _scatter(g, layer, width) < _MOST_SCATTER:
        return Claim(name, Status.REFUTED, scope, detail, witness=worst)
    detail += " These networks are too narrow to be near the wide limit. Raise width."
    return Claim(name, Status.UNDECIDED, scope, detail, evidence=worst)
