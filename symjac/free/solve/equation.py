"""The equation of one law in one arithmetic: z as a function of the unknowns x = (v, w_1, w_2, ...).

`nodes.product_stack` has the formula. Here it is the whole tree's, with one value of log z for each point.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symjac.free.nodes.node import Node
from symjac.free.nodes.product import Product
from symjac.free.nodes.product_stack import LogZ, ProductStack
from symjac.free.nodes.stack import Label, Stack
from symjac.numerics.arithmetic import Arithmetic, Complex, Complexes, Indices, Mask, Real, Reals
from symjac.numerics.rows import Columns

_SETTLED = 2**10  # rounding errors
_NUDGE = 2.0**-30  # relative; it decides only on which side of the axis each unknown moves


@dataclass
class Targets(Columns):
    """log z = size + i (angle + π turns), on the closed upper half-plane."""

    size: Reals
    angle: Reals
    turns: Indices

    @classmethod
    def at_angle(cls, ar: Arithmetic, size: Reals, angle: float = 0.0, turns: int = 0) -> "Targets":
        return cls(size, ar.array(np.full(len(size), angle)), np.full(len(size), turns))

    def argument(self, ar: Arithmetic) -> Reals:
        return ar.settle(self.angle + ar.pi * self.turns)


class ProductEquation:
    """A merged product as numbers. Arrays of unknowns have a row for each unknown and a column for each point."""

    def __init__(self, ar: Arithmetic, product: Product) -> None:
        self.ar, self.product, self.tree = ar, product, ProductStack(ar, [product])
        self.rank: Real = self.tree.rank[0, 0]  # c, the mass away from 0
        self.zero_mass: Real = self.tree.zero_mass[0, 0]
        self.labels, self.integrals, self.confine = self.tree.labels, self.tree.integrals, self.tree.confine

    @property
    def log_mean(self) -> Real:
        return self.tree.log_mean[0, 0]

    @property
    def spread(self) -> Real:
        """Every unknown is nearly proportional to z while |m| is well below the reciprocal of this."""
        return self.tree.spread[0, 0]

    @property
    def steepness(self) -> float:
        """A guess at the power of 1/(m + c) like which z grows, for the scale of the lower tail."""
        return max(1.0, float(1 - self.tree.m_exponent[0, 0] - self.tree.powers.counts.sum()))

    @property
    def only_leaf(self) -> Stack | None:
        """The stack of one leaf, if the product is a multiple of it, with or without more mass at 0.

        So it is for one orthogonal layer.
        """
        tree = self.tree
        is_single = tree.m_exponent[0, 0] == 0 and not len(tree.powers.owners) and not tree.has_exponential
        return tree.groups[0].stack if is_single and tree.groups[0].stack.is_direct else None

    @property
    def log_multiple(self) -> Real:
        """The logarithm of the number that the `only_leaf` is multiplied by."""
        return self.tree.log_scale[0, 0] - self.ar.log(self.tree.groups[0].widths)[0, 0]

    def mgf(self, x: Complexes) -> tuple[Complexes, Complexes]:
        """m and m + c."""
        m, rest = self.tree.mgf(x)
        return m[0], rest[0]

    def start(self, m: Complexes, rest: Complexes) -> Complexes:
        """A guess at the unknowns for real m, on the branch through m = 0."""
        return self.tree.start(*(self.ar.complex(self.ar.real(part))[None] for part in (m, rest)))

    def log_z(self, x: Complexes) -> LogZ:
        *own, residuals, shifts, slopes = vars(self.tree.log_z(x)).values()
        return LogZ(*(rows[0] for rows in own), residuals, shifts, slopes)  # type: ignore[call-arg]

    def steps(self, logs: LogZ, step: Complexes) -> Complexes:
        """Newton's step in the logarithm of each unknown, given that in log v."""
        steps = np.concatenate([step[None], logs.shifts + logs.slopes * step]) if len(logs.shifts) else step[None]
        return self.ar.settle(steps)

    def rates(self, logs: LogZ, slope: Complexes | None = None) -> Complexes:
        """d log x/d log z for each unknown; or the derivative in another coordinate, which has this slope in log v."""
        first = 1 / (logs.slope if slope is None else slope)[None]
        return self.ar.settle(np.concatenate([first, logs.slopes * first]))

    def is_limit_from_above(self, x: Complexes, logs: LogZ, sign: int = 1) -> Mask:
        """For real solutions at z of this sign: whether each unknown moves into its own half-plane when z does.

        For a product of leaves this is dz/dm > 0. The equation has other real roots, and they fail it.
        """
        ar, rates = self.ar, self.ar.real(self.rates(logs)) * sign
        rates = rates / abs(rates).max(axis=0)
        if sign < 0:  # as z → -∞ some unknowns settle, and the signs of their rates are rounding's
            rates = np.where(abs(rates) > _SETTLED * ar.eps, rates, 0 * rates)
        nudged = ar.settle(x * ar.complex(1 + 0 * rates, rates * _NUDGE))
        return np.asarray((self.confine(nudged) == nudged).all(axis=0), dtype=bool)

    def by_node(self, x: Complexes) -> dict[Node, Complex]:
        """The w of each implicit factor, from the unknowns at one point."""
        rows = {node: row for row, (_, node) in enumerate(self.labels)}
        return {node: x[rows[node]] for node, _ in self.product.implicit}

    def rows_in(self, others: Sequence[Label]) -> list[int]:
        """Each unknown's row among those of another arithmetic.

        One whose node was merged there with earlier ones takes the row of the last unknown with its role.
        """
        theirs = {label: row for row, label in enumerate(others)}
        latest = {role: row for row, (role, _) in reversed(list(enumerate(others)))}
        rows = []
        for label in self.labels:
            latest[label[0]] = theirs.get(label, latest.get(label[0], 0))
            rows.append(latest[label[0]])
        return rows
