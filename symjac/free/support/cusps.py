"""Whether two intervals of the support have parted, where they are about to.

There z(m) has a point of inflection on the real line, and the complex solutions beside it are all but real. The
intervals have parted if z rises with m at that point, and they touch in a cusp of the density if it is level.
"""

from dataclasses import dataclass

import numpy as np

from symjac.free.solve.equation import ProductEquation
from symjac.free.solve.real import hold, stretch
from symjac.free.support.edges import Edge
from symjac.numerics.arithmetic import Complexes

_ALMOST_REAL = 1 / 8  # this near the real line, on the scale of every unknown's range, z is a cubic in v or 1/v
_NODES = np.array([-1.5, -0.5, 0.5, 1.5])  # none is at the centre, which by symmetry may be a passage
_SHRINK = 8  # of the nodes' spacing, in each round
_CLEAR = 2**14  # rounding errors; the walk along a gap needs a rise of several times its `nearness`


@dataclass(frozen=True)
class Inflection:
    """With neither of these, the intervals are clearly joined."""

    in_gap: Complexes | None = None  # a solution in the gap between them
    cusp: Edge | None = None  # where they touch, as far as this arithmetic can tell


def inflection_near(eq: ProductEquation, x: Complexes) -> Inflection | None:
    """What the real solutions say beside this complex one. None if no point of inflection is near."""
    ar, v, logs = eq.ar, x[0], eq.log_z(x)
    side = 1 if abs(v[0]) < 1 else -1
    t = v if side > 0 else 1 / v
    # At a passage, t and some unknowns' distances from 0 or from a singular point pass through 0, as whole powers.
    ranges = eq.tree.ranges(ar.real(x))
    stretches = stretch(ar, ar.complex(ar.real(x)), ranges) - 1
    is_passing = np.asarray(stretches > 1, dtype=bool) & ~ranges.at_support & (np.arange(len(x)) > 0)[:, None]
    is_lower = abs(ar.real(x)) - ranges.lower < 1 / ranges.inverse_upper - abs(ar.real(x))
    origins = np.where(
        is_passing, np.where(is_lower | (ranges.inverse_upper == 0), ranges.lower, 1 / ranges.inverse_upper), 0
    )
    slopes = np.concatenate([1 + 0 * x[:1], logs.slopes]) * side * (x / (x - origins))
    powers, stretches = np.round(ar.floats(ar.real(slopes))).astype(int), np.where(is_passing, 0, stretches)
    roughness = (abs(slopes - powers) + abs(slopes) * stretches + abs(logs.slope)) * abs(ar.imag(t) / t)
    if not np.all(roughness < _ALMOST_REAL):
        return None
    centre, width = ar.real(t)[0], abs(ar.imag(t))[0]
    for _ in range(ar.bits // 3):
        ratios = (centre + width * ar.array(_NODES)) / t
        scaled = np.stack(
            [own * ar.power(ratios, int(power)) for own, power in zip(x - origins, powers[:, 0], strict=True)]
        )
        start = ar.settle(ar.real(origins + scaled * (1 + (slopes - powers) * (ratios - 1))))
        real, logs, found = hold(eq, ar.complex(start), eq.tree.ranges(start), 0, 16 * ar.eps)
        if not found.all() or logs.turns.any():
            return None
        nodes = ar.real(t * ratios)
        rises = ar.settle(ar.real(logs.slope) / nodes)  # ±d log z/dt, with the sign of dz/dm
        noise = _CLEAR * ar.eps * (logs.slope_size / abs(nodes)).max()
        if rises[best := int(np.argmax(rises))] > noise:
            return Inflection(in_gap=real[:, best : best + 1])
        inner, outer = (rises[1] + rises[2]) / 2, (rises[0] + rises[3]) / 2
        bend, tilt = (outer - inner) / 2, (27 * (rises[2] - rises[1]) - (rises[3] - rises[0])) / 24
        if abs(bend) + abs(inner) < noise:
            log_z = ar.settle(logs.size + ar.real(logs.shift))
            return Inflection(cusp=Edge(-(log_z[1] + log_z[2]) / 2, abs(log_z[2] - log_z[1]) + 16 * ar.eps, "soft"))
        move = -tilt / (2 * bend)
        if not (bend < 0 and abs(move) < 4):
            return None
        if abs(move) < 1 and inner + tilt * move / 2 < bend:
            return Inflection()
        centre, width = ar.settle(centre + move * width), ar.settle(width / (_SHRINK if abs(move) < 1 else 1))
    return None
