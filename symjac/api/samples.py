"""A law beside samples: the distance sup |F_n - F|, with an allowance for the samples' rounding."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from symjac.errors import InputError
from symjac.free.distribution.distribution import Distribution
from symjac.inputs.exact import Numbers, variance
from symjac.messages import shorten
from symjac.numerics.arithmetic import Floats
from symjac.numerics.float64 import FLOAT


@dataclass(frozen=True)
class Discrepancy:
    """How far samples are from a law. It has no p-value, since eigenvalues are not independent draws.

    ``distance`` is the largest gap between their distribution functions, and ``location`` is where it occurs.
    Each of the ``count`` eigenvalues was allowed to be off by ``floor``.

    >>> import symjac as sj
    >>> found = sj.laws.bernoulli("1/2").compare([0, 1, 1, 1])
    >>> found.distance, found.location, found.count
    (0.25, 1.0, 4)
    """

    distance: float
    location: float
    floor: float
    count: int


def generator(seed: Any) -> np.random.Generator:
    """The ``seed=`` argument, validated."""
    try:
        return np.random.default_rng(seed.tolist() if hasattr(seed, "tolist") else seed)
    except (TypeError, ValueError):
        raise InputError(f"seed must be a non-negative integer or a NumPy generator; got {shorten(seed)}.") from None


def format_eps(values: Any) -> float:
    """The gap between 1 and the next number, in the format that a user's array was computed in."""
    return min(_stored_eps(values), 2.0**-23)  # nothing is solved in half precision


def _stored_eps(values: Any) -> float:
    """The same in the format that it is held in: NumPy's or PyTorch's, of an array or of a list's first entry."""
    while isinstance(values, list | tuple) and values:
        values = values[0]
    name = str(getattr(values, "dtype", "")).removeprefix("torch.")
    return 2.0 ** -{"bfloat16": 7, "float16": 10, "float32": 23}.get(name, 52)


def read_samples(law: Distribution, samples: Any) -> Floats:
    """Values of the law's own variable, ascending. A logarithm may be infinite."""
    with FLOAT.working():
        values = np.sort(np.ravel(Numbers(samples, "samples", infinite=law.scale.logarithmic).to(FLOAT)))
    if not values.size:
        raise InputError("samples is empty.")
    return values


def _ranges(law: Distribution, values: Floats, floor: Any, samples: Any) -> tuple[Floats, Floats, float]:
    """The range that each sample stands for. Rounding acts on the eigenvalues, before any root or logarithm."""
    scale = law.scale
    is_eigenvalue = abs(scale.power) == 1 and not scale.logarithmic
    with FLOAT.working():
        g = (values - float(scale.shift)) / float(scale.factor)
        eigenvalues = values if is_eigenvalue else np.exp(scale.to_log(FLOAT, g if scale.logarithmic else np.abs(g)))
        if floor is None:  # a backward stable solver is this accurate beside the largest eigenvalue
            share = max((64 + 16 * math.sqrt(len(values))) * format_eps(samples), _stored_eps(samples))
            floor = share * np.abs(eigenvalues).max()
        ends = np.stack([eigenvalues - floor, eigenvalues + floor])
        if not is_eigenvalue:
            ends = np.sort(
                np.where(ends > 0, scale.from_log(FLOAT, np.log(ends)), np.inf if scale.falls else -np.inf), 0
            )
            # A negative root stands for 0 if rounding explains it, and otherwise for nothing but itself.
            ends = np.where(
                scale.logarithmic | (g >= 0) | ((eigenvalues <= floor) & bool(scale.power > 0)), ends, values
            )
    if not math.isfinite(floor):
        raise InputError("The samples' eigenvalues are outside the range of float64.")
    return np.minimum(ends[0], values), np.maximum(ends[1], values), float(floor)


def discrepancy(law: Distribution, samples: Any, floor: Any) -> Discrepancy:
    """The least sup |F_n - F| that the samples allow, if each may move within its range."""
    values, allowed = (
        read_samples(law, samples),
        None if floor is None else float(variance(floor, "floor", zero_ok=True)),
    )
    low, high, floor = _ranges(law, values, allowed, samples)
    atoms = np.array([at for at, _ in law.atoms()])
    if atoms.size:  # samples on one atom share their range, which saves as many slow values beside it
        nearest = atoms[np.minimum(np.searchsorted(atoms, low), len(atoms) - 1)]
        for atom in np.unique(nearest[(low <= nearest) & (nearest <= high)]):
            rows = (nearest == atom) & (low <= atom) & (atom <= high)
            low[rows], high[rows], values[rows] = low[rows].min(), high[rows].max(), atom
    # The limit from the left is taken beyond the four units in the last place by which a call may move its input.
    with FLOAT.working():
        points = np.concatenate([np.where(np.isfinite(low), low - 8 * np.spacing(abs(low)), low), high])
    distinct, rows = np.unique(points, return_inverse=True)
    before, through = np.split(np.asarray(law.cdf(distinct))[rows], 2)
    ranks = np.arange(len(values))
    gaps = np.maximum(np.where(low == -np.inf, 0, before) - ranks / len(values), (ranks + 1) / len(values) - through)
    return Discrepancy(max(float(gaps.max()), 0.0), float(values[gaps.argmax()]), floor, len(values))
