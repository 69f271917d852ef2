"""The correlation of two inputs of equal norm: c^(l+1) = (σw² E φ(u) φ(v) + σb²)/q^(l+1), in any tree of layers."""

from dataclasses import replace
from functools import partial

import numpy as np
import sympy as sp

from symjac.errors import InputError
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.pairs import Pairs
from symjac.model.layer import Layer
from symjac.model.network import Model
from symjac.model.signal import Kernel, Setting, Signal
from symjac.numerics.arithmetic import Arithmetic, Reals
from symjac.propagation.variances import variances


def correlations(ar: Arithmetic, model: Model, inputs: list[sp.Expr], *, gaps: bool) -> Reals:
    """A row for each `Linear` layer's output, of c or, with ``gaps``, of 1 - c. ``inputs`` are the exact cosines."""
    rows: list[Reals] = []
    known = variances(ar, model)  # which stay at a fixed point that repels, and notice if rounding is amplified
    if np.any(known == 0):
        raise InputError("A layer's variance is 0, so its correlation is 0/0. Raise input_var or bias_var.")

    def step(leaf: Layer, signal: Signal) -> Signal:
        if len(rows) == len(known):  # what follows the last `Linear` layer is not wanted, and may be infinite
            return signal
        if not leaf.depth:
            return leaf.propagate(signal)
        correlation = (signal := leaf.propagate(signal)).correlation.settled(ar)
        rows.append(correlation.gap if gaps else correlation.rho)
        return replace(signal, kernel=Kernel(known[len(rows) - 1], correlation))

    start = Correlation(*(ar.array([sign * c + shift for c in inputs]) for sign, shift in ((1, 0), (-1, 1), (1, 1))))
    mean = ar.number(model.input_mean) if model.reduced.reads_mean else None
    signal = Signal(Setting(ar, partial(Pairs, ar)), Kernel(ar.number(model.input_var), start), mean)
    model.reduced.walk(replace(signal, is_constant=model.has_constant_input), step)
    return np.array(rows)
