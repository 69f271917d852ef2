"""A law beside samples: how far they are from it, and the law as one of SciPy's distributions."""

import math
from collections.abc import Callable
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
    dtype = getattr(values, "dtype", "float64")  # NumPy's or PyTorch's
    return float(np.finfo(np.float32 if str(dtype).endswith(("float16", "float32")) else float).eps)


def read_samples(law: Distribution, samples: Any) -> Floats:
    """Values of the law's own variable, ascending. A logarithm may be infinite."""
    with FLOAT.working():
        values = np.sort(np.ravel(Numbers(samples, "samples", infinite=law.scale.logarithmic).to(FLOAT)))
    if not values.size:
        raise InputError("samples is empty.")
    return values


def _ranges(law: Distribution, values: Floats, floor: Any, eps: float) -> tuple[Floats, Floats, float]:
    """The range that each sample stands for. Rounding acts on the eigenvalues, before any root or logarithm."""
    scale = law.scale
    is_eigenvalue = abs(scale.power) == 1 and not scale.logarithmic
    with FLOAT.working():
        g = (values - float(scale.shift)) / float(scale.factor)
        eigenvalues = values if is_eigenvalue else np.exp(scale.to_log(FLOAT, g if scale.logarithmic else np.abs(g)))
        if floor is None:  # a backward stable solver is this accurate beside the largest eigenvalue
            floor = (64 + 16 * math.sqrt(len(values))) * eps * np.abs(eigenvalues).max()
        ends = np.stack([eigenvalues - floor, eigenvalues + floor])
        if not is_eigenvalue:
            ends = np.sort(
                np.where(ends > 0, scale.from_log(FLOAT, np.log(ends)), np.inf if scale.falls else -np.inf), 0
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
    low, high, floor = _ranges(law, values, allowed, format_eps(samples))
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


def scipy_distribution(law: Distribution) -> Any:
    """A frozen ``rv_continuous`` that hands each question to the law."""
    from scipy.integrate import quad
    from scipy.stats import rv_continuous

    class FreeLaw(rv_continuous):  # type: ignore[misc]
        def _pdf(self, x: Floats) -> Any:
            return law.pdf(x)

        def _logpdf(self, x: Floats) -> Any:
            return law.logpdf(x)

        def _cdf(self, x: Floats) -> Any:
            return law.cdf(x)

        def _sf(self, x: Floats) -> Any:
            return law.ccdf(x)

        def _ppf(self, p: Floats) -> Any:
            return law.icdf(p)

        def expect(
            self,
            func: Callable[[float], float] | None = None,
            args: tuple[()] = (),
            loc: float = 0,
            scale: float = 1,
            lb: float | None = None,
            ub: float | None = None,
            conditional: bool = False,
            **options: Any,
        ) -> float:
            """SciPy's quadrature on each interval of the density, plus the atoms."""
            f, low, high = func or float, -math.inf if lb is None else lb, math.inf if ub is None else ub
            atoms = [(at, mass) for at, mass in law.atoms() if low <= at <= high]
            ends = [(max(a, low), min(b, high)) for a, b in law.intervals() if max(a, low) < min(b, high)]
            total = sum(mass * f(at) for at, mass in atoms)
            total += sum(quad(lambda t: f(t) * law.pdf(t), a, b, **options)[0] for a, b in ends)
            return float(total / (law.cdf(high) - law.cdf(low) + dict(atoms).get(low, 0) if conditional else 1))

        def _entropy(self) -> Any:
            if law.atoms():
                raise InputError("A law with an atom has no differential entropy.")
            return super()._entropy()

        def _munp(self, order: int) -> Any:
            return law.moment(int(order))

        def _stats(self, moments: str = "mv") -> tuple[Any, ...]:
            return law.mean(), law.variance() if set(moments) - {"m"} else None, None, None

    low, high = law.support()
    # SciPy takes the cdf to be 0 at the lower end without asking, which would lose an atom there.
    return FreeLaw(a=np.nextafter(low, -np.inf) if law.cdf(low) > 0 else low, b=high, name=repr(law))()
