"""Krawczyk's test, which proves that a box holds exactly one root of a system of equations.

Let c be in the box X, and Y any matrix. If c - Y F(c) + (I - Y F'(X)) (X - c) lies in the interior of X, then F has
exactly one root in X, that set holds it, and every matrix in F'(X) is invertible. Call all this in the scope of balls.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from flint import acb, acb_mat, arb, ctx

from symjac.numerics.arithmetic import Complexes


def narrowed(function: Callable[[arb], arb], slope: Callable[[arb], arb], box: arb) -> arb:
    """A real ball X with a root, after interval Newton steps c - f(c)/f'(X) for as long as they halve it."""
    for _ in range(ctx.prec):
        step = box.mid() - function(box.mid()) / slope(box)
        if not (step.is_finite() and step.rad() < box.rad() / 2):
            break
        box = step.intersection(box)
    return box


@dataclass(frozen=True)
class Jet:
    """A complex ball with its derivatives in each unknown, so that a system's Jacobian needs no formula of its own."""

    value: acb
    gradient: Any = 0  # an array, or 0 for a constant

    def through(self, value: acb, slope: acb) -> "Jet":
        """A function of this jet, from its value and its derivative here."""
        return Jet(value, self.gradient * slope)

    def __add__(self, other: Any) -> "Jet":
        other = other if isinstance(other, Jet) else Jet(other)
        return Jet(self.value + other.value, self.gradient + other.gradient)

    def __mul__(self, other: Any) -> "Jet":
        other = other if isinstance(other, Jet) else Jet(other)
        return Jet(self.value * other.value, self.gradient * other.value + other.gradient * self.value)

    def __sub__(self, other: Any) -> "Jet":
        return self + other * -1

    def __truediv__(self, other: "Jet") -> "Jet":
        return self * other**-1

    def __pow__(self, exponent: Any) -> "Jet":
        """The principal power. Unless it is whole, it has no derivative on a ball that straddles its cut."""
        is_off_cut = self.value.real > 0 or self.value.imag != 0
        lower = self.value ** (exponent - 1) if is_off_cut or arb(exponent).is_integer() else acb("nan")
        return self.through(lower * self.value, lower * exponent)


def linearised(system: Callable[[list[Jet]], Sequence[Jet]], point: Sequence[acb]) -> tuple[acb_mat, acb_mat]:
    """A system's residuals as a column, and its Jacobian."""
    directions = np.eye(len(point), dtype=int).astype(object)
    found = system([Jet(value, direction) for value, direction in zip(point, directions, strict=True)])
    return acb_mat([[jet.value] for jet in found]), acb_mat([jet.gradient.tolist() for jet in found])


def contracted(residuals: acb_mat, jacobian: acb_mat, on_box: acb_mat, offsets: Complexes) -> Complexes | None:
    """The only root in c + offsets, less c, from F(c), F'(c) and F' on that box; or None if the test fails."""
    identity = acb_mat(np.eye(len(offsets), dtype=int).tolist())
    try:
        inverse = jacobian.mid().solve(identity, algorithm="approx").mid()
    except ZeroDivisionError:
        return None
    steps = ((identity - inverse * on_box) * acb_mat([[own] for own in offsets]) - inverse * residuals).entries()
    for offset, step in zip(offsets, steps, strict=True):
        is_real = offset.imag == 0 and step.imag == 0
        if not (offset.real.contains_interior(step.real) and (is_real or offset.imag.contains_interior(step.imag))):
            return None
    return np.array(steps)


def enclose_root(
    system: Callable[[list[Jet]], Sequence[Jet]], centre: Complexes, offsets: Complexes
) -> tuple[Complexes, acb_mat] | None:
    """The only root in centre + offsets, and the Jacobian on that box; or None if the test fails.

    The centre is exact. If it and the offsets are real, the system must be real too.

    >>> (root,), _ = enclose_root(lambda x: [x[0] * x[0] - 2], np.array([acb(1.4142)]), np.array([acb(arb(0, 1e-4))]))
    >>> root.contains(acb(2).sqrt())
    True
    """
    _, on_box = linearised(system, (centre + offsets).tolist())
    steps = contracted(*linearised(system, centre.tolist()), on_box, offsets)
    return None if steps is None else (centre + steps, on_box)
