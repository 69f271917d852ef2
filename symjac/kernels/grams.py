"""The matrices of a `GramNetwork`. Every entry is one function of <x_i, x_j>, which is interpolated once."""

import math

import numpy as np

from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.pairs import Pairs
from symjac.kernels.interpolation import Interpolant, at_cotangent
from symjac.kernels.matrices import FloatMatrices
from symjac.kernels.points import Points, has_underflowed
from symjac.model.gram_network import GramNetwork
from symjac.model.signal import Signal
from symjac.numerics.arithmetic import Arithmetic, Floats, Real, Reals
from symjac.numerics.precision import require_accuracy

_LAYER_ERROR = 32  # units of eps for each layer, which add in squares
_SLACK = 700  # times that error, by which an interpolant may be noisy: 2e-11 in float64
_CLOSEST = 2.0**-16  # to ±1. Nearer entries are rare, and nodes among them are costly in multiprecision
_MOST_SAMPLED = 100_000  # entries


class Entries:
    """One layer's entries over its diagonal or, with ``gaps``, 1 minus that, to full relative accuracy."""

    def __init__(self, ar: Arithmetic, network: GramNetwork, layer: int, *, gaps: bool = False) -> None:
        self.ar, self.network, self.layer, self.gaps = ar, network, layer, gaps
        self._pairs = Pairs(ar, network.formula)
        self._tolerance, self._slack = ar.eps * _LAYER_ERROR * math.sqrt(1 + layer), _SLACK / math.sqrt(1 + layer)

    def state(self, inputs: Correlation | None = None) -> Signal:
        """The layer at these inner products. Without any, only its diagonal and mean are computed."""
        state = self.network.state(self.ar, self._pairs, inputs, self.layer)
        self.ar.require_range(state.variance, "the diagonal")
        return state

    def _direct(self, inputs: Correlation) -> Reals:
        """Through every layer, once for each distinct inner product."""
        inputs = inputs.settled(self.ar)
        keys = np.where(inputs.distance == 0, inputs.rho * math.inf, inputs.rho / inputs.distance)
        _, firsts, index = np.unique(self.ar.settle(keys), return_index=True, return_inverse=True)
        found = self.state(inputs[firsts]).correlation.settled(self.ar)
        return (found.gap if self.gaps else found.rho)[index]

    def _smooth_part(self, cotangents: Reals) -> tuple[Reals, Real]:
        """What is interpolated: the entries, or the ratios of their gaps to those of the inputs."""
        inputs = at_cotangent(self.ar, cotangents)
        if not self.gaps:
            entries = self._direct(inputs)
            if self.ar.is_float and (is_least := has_underflowed(inputs)).any():
                at_ends = self._direct(Correlation.of(np.sign(inputs.rho[is_least])))
                require_accuracy(self.ar, abs(entries[is_least] - at_ends), 1, "chaos magnifies a gap that underflows")
            return entries[None], 4 * self._tolerance
        ratios = self._direct(inputs) / inputs.gap
        cancelled = 0 if self.ar.is_float else self.ar.eps / inputs.distance.min()  # a long gap may come from 1 - ρ
        return ratios[None], max(self._tolerance, cancelled) * ratios.min()

    def at(self, inputs: Correlation) -> tuple[Reals, Real]:
        """The values at these inner products, and their error: beside 1 for an entry, and beside itself for a gap."""
        ar, values, left = self.ar, self.ar.zeros(len(inputs.rho)), np.ones(len(inputs.rho), dtype=bool)
        ordinary = np.asarray(inputs.rho != 0, dtype=bool) & (ar.floats(inputs.distance) > _CLOSEST) & (self.layer > 0)
        cotangents = ar.settle(ar.sqrt(inputs.cogap[ordinary] / inputs.gap[ordinary]))
        distinct = np.unique(ar.floats(cotangents))
        sample = distinct[:: 1 + len(distinct) // _MOST_SAMPLED]
        interpolant = Interpolant(
            ar, self._smooth_part, sample[None], len(distinct) / max(1, len(sample)), slack=self._slack
        )
        fitted = ar.zeros((1, len(cotangents)))
        left[ordinary] = interpolant.at(fitted, cotangents)
        values[ordinary] = fitted[0] * inputs.gap[ordinary] if self.gaps else fitted[0]
        if left.any():
            values[left] = self._direct(inputs[left])
        return ar.settle(values), self._tolerance * interpolant.noise

    def float_matrix(self, points: Points) -> Floats:
        """The whole matrix, with its diagonal."""
        everyone = range(len(points))
        matrices = FloatMatrices(1, points, everyone, everyone)
        diagonal = self.state().variance
        matrix = matrices.filled(
            self._smooth_part,
            np.ones((1, len(points))),
            None,
            exactly=True,
            at_nodes=self._smooth_part,
            slack=self._slack,
        )[0]
        matrix *= diagonal  # and not by its root twice, so that repeated points give exactly the diagonal
        return matrix
