"""Real networks at several widths, and the rate at which a statistic of theirs falls.

Simulation can support a rate, but not settle it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from symjac.api.spectra import Law
from symjac.check.pastur.network import ExaminedNetwork, in_range
from symjac.errors import PrecisionError
from symjac.free.solve.transforms import mgf
from symjac.jacobian.product import JacobianProduct
from symjac.numerics.arithmetic import Floats
from symjac.numerics.float64 import FLOAT
from symjac.propagation.variances import variances
from symjac.reports.claims import Claim, Status
from symjac.simulation.networks import forward

SIMULATED_LAYERS = 6
TRIALS = 80
_FIRST_WIDTH = 24  # of the widest layer in the smallest networks, unless that leaves another under two units
_FITTED_WIDTHS = 4  # each is twice the one before
_MOST_UNEQUAL = 128  # a ratio of widths, beyond which the widest layer is too slow to simulate
_RESAMPLES = 200  # of the bootstrap
_SIGMAS = 3  # standard errors by which a fitted exponent may miss
_PREASYMPTOTIC = 0.2  # by which a fitted exponent may fall short, relative to the claimed one, at these widths
_ROUNDING = 1e-12  # a statistic this small is an exact 0


@dataclass(frozen=True)
class DrawnNetwork:
    """One real network. Eigenvalues and slopes are in units in which their limiting means are 1."""

    eigenvalues: Floats
    decoupled: Floats  # the eigenvalues with its own slopes and another network's weights
    variances: Floats  # of each layer's preactivations
    slopes: list[Floats]  # each layer's K


def stieltjes(eigenvalues: Floats) -> float:
    """At -1."""
    return float(np.mean(1 / (eigenvalues + 1)))


def _eigenvalues(gates: list[Floats], weights: list[Floats]) -> Floats:
    steps = [gate[:, None] * matrix for gate, matrix in zip(gates, weights, strict=True)]
    jacobian = np.linalg.multi_dot(steps[::-1]) if len(steps) > 1 else steps[0]
    return np.linalg.eigvalsh(jacobian @ jacobian.T)


class Experiment:
    """Draws of a network's first layers, with the limits that they should approach."""

    def __init__(self, net: ExaminedNetwork, rng: np.random.Generator) -> None:
        self.rng, self.depth = rng, min(net.depth, SIMULATED_LAYERS)
        self.model, self.scope = net.first(self.depth), net.layers_scope(self.depth)
        links = net.chain.links[: self.depth]
        shares = [float(share) for layer in self.model.dense_layers() for share in (layer.width_in, layer.width_out)]
        if max(shares) > _MOST_UNEQUAL * min(shares):
            raise PrecisionError("The widths are too unequal to simulate at several sizes. Pass simulate=False.")
        self.first_width = math.ceil(max(_FIRST_WIDTH / max(shares), 2 / min(shares)))
        self.variances = variances(FLOAT, self.model)
        self.slope_means = np.array([link.law.moments(FLOAT, 1)[0] for link in links])
        self.gains = self.slope_means * [FLOAT.number(link.scale) for link in links]
        mean = in_range(self.gains.prod())
        self.stieltjes = mean * Law(JacobianProduct(self.model)).stieltjes(-mean).real
        pairs = zip(links, self.slope_means, strict=True)
        self.slope_stieltjes = np.array([1 + mgf(FLOAT, link.law, -1 / own)[0].real for link, own in pairs])
        self._draws: dict[int, list[DrawnNetwork]] = {}

    def draws(self, width: int) -> list[DrawnNetwork]:
        if width not in self._draws:
            self._draws[width] = []
            networks = (list(forward(self.model, width, self.rng)) for _ in range(TRIALS + 1))
            for other, own in pairwise(networks):
                gates = [layer.slopes / np.sqrt(gain) for layer, gain in zip(own, self.gains, strict=True)]
                real, decoupled = (_eigenvalues(gates, [layer.weights for layer in net]) for net in (own, other))
                seen = np.array([np.mean(layer.preactivations**2) for layer in own])
                slopes = [layer.slopes**2 / mean for layer, mean in zip(own, self.slope_means, strict=True)]
                self._draws[width].append(DrawnNetwork(real, decoupled, seen, slopes))
        return self._draws[width]

    def rate(
        self, name: str, what: str, measure: Callable[[DrawnNetwork], Any], exponent: float, moment: int = 0
    ) -> Claim:
        """That a measure's root mean square, or its central ``moment``, is O(n^exponent). ``what`` describes that.

        A rate that falls short is measured once more, on networks twice as wide.
        """
        for first in (self.first_width, 2 * self.first_width):
            widths = first * 2 ** np.arange(_FITTED_WIDTHS)
            samples = np.array([[measure(draw) for draw in self.draws(width)] for width in widths.tolist()]).T
            status, detail, figures = self._fitted(widths, samples, exponent, moment)
            if status == Status.SUPPORTED:
                break
        scope = f"{TRIALS} networks at each width from {widths[0]} to {widths[-1]}, {self.scope}"
        return Claim(name, status, scope, f"{what} {detail}", evidence=figures)

    def _fitted(self, widths: Any, samples: Floats, claimed: float, moment: int) -> tuple[Status, str, dict[str, Any]]:
        """``samples`` has a row for each trial and a column for each width. Errors come from the bootstrap."""

        def statistic(trials: Floats) -> Floats:
            if moment:
                return np.mean((trials - trials.mean(axis=0)) ** moment, axis=0)
            return np.sqrt(np.mean(trials**2, axis=0))

        picks = self.rng.integers(len(samples), size=(len(samples), _RESAMPLES, len(widths)))
        values, resampled = statistic(samples), statistic(samples[picks, np.arange(len(widths))])
        figures = {"widths": widths.tolist(), "values": values.tolist(), "errors": resampled.std(axis=0).tolist()}
        negligible = _ROUNDING ** (moment or 1)
        if values[-1] <= negligible:
            return Status.SUPPORTED, "vanishes to rounding at the largest width.", figures | {"claimed": claimed}
        # A share of the eigenvalues moves in steps of 1/n, so a sample may have no spread at all.
        logarithms = np.log(np.maximum([values, *resampled], (0.1 / widths) ** 4 if moment == 4 else negligible))
        rate, *others = np.polyfit(np.log(widths), logarithms.T, 1)[0].tolist()
        error = float(np.std(others))
        detail = f"goes from {values[0]:.1e} to {values[-1]:.1e}, as n^({rate:.2f} ± {error:.2f}), "
        detail += f"against the claimed n^({claimed:g})."
        figures |= {"claimed": claimed, "rate": rate, "error": error}
        if rate - _SIGMAS * error <= claimed * (1 - _PREASYMPTOTIC) and rate + error < 0:
            return Status.SUPPORTED, detail, figures
        return Status.UNDECIDED, f"{detail} These widths may be too small for this network.", figures
