"""The lemmas about finite networks, measured. Simulation can support a rate, but not settle it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from symjac.check.subjects import Subject
from symjac.measures.transforms import mgf
from symjac.numbers.arithmetic import FLOAT
from symjac.numbers.errors import PrecisionError
from symjac.propagation.variances import variances
from symjac.reports.claims import Claim, Status
from symjac.simulation.networks import Array, DrawnLayer, forward

SIMULATED_LAYERS = 6
WIDTH = 40  # of the widest layer in the smallest networks, unless that leaves another under two units
_DOUBLINGS = 3
_MOST_UNEQUAL = 128
TRIALS = 80
_RESAMPLES = 200
_SIGMAS = 3
_PREASYMPTOTIC = 0.2  # by which a fitted exponent may fall short, relative to the claimed one, at these widths
_ROUNDING = 1e-12

Statistic = Callable[[Array], Array]  # over the first axis, which runs over trials


@dataclass(frozen=True)
class Rate:
    """An exponent fitted to a statistic at several widths, with bootstrap errors."""

    widths: Array
    values: Array
    errors: Array
    exponent: float
    error: float

    @staticmethod
    def fitted(widths: Any, samples: Array, statistic: Statistic, floor: Array, rng: np.random.Generator) -> "Rate":
        """``samples`` has a row for each trial and a column for each width."""
        picks = rng.integers(len(samples), size=(len(samples), _RESAMPLES, len(widths)))
        values, resampled = statistic(samples), statistic(samples[picks, np.arange(len(widths))])
        slopes = np.polyfit(np.log(widths), np.log(np.maximum([values, *resampled], floor)).T, 1)[0]
        return Rate(widths, values, resampled.std(axis=0), float(slopes[0]), float(slopes[1:].std()))

    def claim(self, name: str, what: str, bound: float, scope: str, negligible: float) -> Claim:
        figures = {name: getattr(self, name).tolist() for name in ("widths", "values", "errors")} | {"claimed": bound}
        if self.values[-1] <= negligible:
            return Claim(
                name,
                Status.SUPPORTED,
                scope,
                f"{what} vanishes to rounding at the largest width.",
                evidence=figures,
            )
        holds = self.exponent - _SIGMAS * self.error <= bound * (1 - _PREASYMPTOTIC) and self.exponent < 0
        detail = (
            f"{what} goes from {self.values[0]:.1e} to {self.values[-1]:.1e}, as n^({self.exponent:.2f} ± "
            f"{self.error:.2f}), against the claimed n^({bound:g})."
        )
        detail += "" if holds else " These widths may be too small for this network."
        figures |= {"rate": self.exponent, "error": self.error}
        return Claim(name, Status.SUPPORTED if holds else Status.UNDECIDED, scope, detail, evidence=figures)


def _independent(layer: DrawnLayer, kind: str, weight_var: float, rng: np.random.Generator) -> Array:
    """Weights that are independent of the layer's slopes: they act on its input by a fresh draw.

    They differ from its own by rank two at most, so the comparison has little noise.
    """
    if not layer.inputs.any():
        return layer.weights
    direction = layer.inputs / np.abs(layer.inputs).max()
    direction /= np.linalg.norm(direction)
    old, new = layer.weights @ direction, rng.standard_normal(len(layer.weights))
    if kind == "gaussian":
        return layer.weights + np.outer(new * np.sqrt(weight_var / len(direction)) - old, direction)
    mirror = old - new * np.linalg.norm(old) / np.linalg.norm(new)
    return layer.weights - np.outer(2 * mirror / (mirror @ mirror), mirror @ layer.weights)


def _eigenvalues(steps: list[Array]) -> Array:
    jacobian = np.linalg.multi_dot(steps[::-1]) if len(steps) > 1 else steps[0]
    return np.linalg.eigvalsh(jacobian @ jacobian.T)


class Experiment:
    """Real networks with the subject's first layers, in units in which each limiting mean is 1."""

    def __init__(self, subject: Subject) -> None:
        self.depth = min(subject.depth, SIMULATED_LAYERS)
        self.architecture, laws = (
            subject.first(self.depth),
            [link.law for link in subject.chain.links[: self.depth]],
        )
        self.layers = list(self.architecture.layers())
        self.weight_vars = [float(layer.weight_var) for layer in self.layers]
        self.widest = float(max(max(layer.width_in, layer.width_out) for layer in self.layers))
        with FLOAT.working() as ar:
            self.variances = variances(ar, self.architecture)
            self.means = np.array([law.moments(ar, 1)[0] for law in laws])
            if not self.means.all():
                raise PrecisionError("A layer's slopes are all 0.")
            # E 1/(1 + K/E K): a bounded, continuous test function of each slope law.
            self.tests = np.array(
                [1 + mgf(ar, law, -1 / mean)[0].real for law, mean in zip(laws, self.means, strict=True)]
            )

    def trial(self, width: int, rng: np.random.Generator) -> list[Any]:
        drawn = list(forward(self.architecture, width, rng))
        gates = [
            (d.slopes / np.sqrt(mean * scale))[:, None]
            for d, mean, scale in zip(drawn, self.means, self.weight_vars, strict=True)
        ]
        copies = [
            _independent(d, layer.weights, scale, rng)
            for d, layer, scale in zip(drawn, self.layers, self.weight_vars, strict=True)
        ]
        real, decoupled = (
            _eigenvalues([g * w for g, w in zip(gates, weights, strict=True)])
            for weights in ([d.weights for d in drawn], copies)
        )
        stieltjes = np.mean(1 / (real + 1))
        seen = np.array([np.mean(d.preactivations**2) for d in drawn])
        drift = np.log(seen[self.variances > 0] / self.variances[self.variances > 0] + 1e-300)
        tests = [np.mean(1 / (1 + d.slopes**2 / mean)) for d, mean in zip(drawn, self.means, strict=True)]
        mass = np.mean((real > 0.37) & (real < 2.3))
        return [
            stieltjes - np.mean(1 / (decoupled + 1)),
            stieltjes,
            mass,
            np.abs(drift).max(initial=0),
            np.abs(tests - self.tests).max(),
        ]


def _root_mean_square(samples: Array) -> Array:
    return np.sqrt(np.mean(samples**2, axis=0))


def _central(order: int) -> Statistic:
    return lambda samples: np.mean((samples - samples.mean(axis=0)) ** order, axis=0)


# In the order of a trial: the claim, its statistic in words and in code, its degree, and the exponent.
_LEMMAS: tuple[tuple[str, str, Statistic, int, float], ...] = (
    (
        "Lemma 3.3: an independent D changes the mean Stieltjes transform by O(n^(-1/2))",
        "The root mean square of the change in f(-ξ), which bounds the change in its mean,",
        _root_mean_square,
        1,
        -0.5,
    ),
    (
        "Lemma 3.9: the Stieltjes transform at -ξ has variance O(1/(n ξ²))",
        "At ξ = the spectrum's mean, ξ² times the variance",
        _central(2),
        2,
        -1,
    ),
    (
        "Lemma 3.9: the mass of an interval has fourth central moment O(1/n²)",
        "For 0.37 to 2.3 times the mean, it",
        _central(4),
        4,
        -2,
    ),
    (
        "Lemma 3.11: a finite network's variances converge to q^l",
        "The worst layer's error in log q^l",
        _root_mean_square,
        1,
        -0.5,
    ),
    (
        "Lemma 3.11: its slope laws converge to those of K^l",
        "The worst layer's error in E 1/(1 + K/E K)",
        _root_mean_square,
        1,
        -0.5,
    ),
)


def finite_size_claims(subject: Subject) -> Iterator[Claim]:
    if (rng := subject.rng) is None:
        return
    experiment = Experiment(subject)
    narrowest = float(min(min(layer.width_in, layer.width_out) for layer in experiment.layers))
    if experiment.widest > _MOST_UNEQUAL * narrowest:
        raise PrecisionError("The widths are too unequal to simulate at several sizes. Pass simulate=False.")
    first = math.ceil(max(WIDTH / experiment.widest, 2 / narrowest))
    widths = first * 2 ** np.arange(_DOUBLINGS + 1)
    with FLOAT.working():
        samples = np.array([[experiment.trial(int(width), rng) for width in widths] for _ in range(TRIALS)])
    scope = f"{TRIALS} networks at each width from {widths[0]} to {widths[-1]}, {subject.scope_of(experiment.depth)}"
    for column, (name, what, statistic, degree, bound) in enumerate(_LEMMAS):
        # A mass moves in steps of 1/n, so a resample may have no spread at all.
        floor = (_ROUNDING if degree < 4 else 0.1 / widths) ** degree * np.ones(len(widths))
        yield Rate.fitted(widths, samples[..., column], statistic, floor, rng).claim(
            name, what, bound, scope, _ROUNDING**degree
        )
