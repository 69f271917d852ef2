"""Poles of 1/(1 - wK) on or beside the path of integration, and their exact share of a panel's integral.

Halving panels never resolves a pole that lies on the path, as it does in thin tails and for one orthogonal
layer. Gauss-Legendre's error on a simple pole is known, so it is added instead. Imaginary parts keep their
relative accuracy, however small they are.

With K = f², a pole p has f(p) = ±1/√w and the residue R = -f(p)/(2f'(p)). On a panel (a, b) with nodes x_j and
weights h_j, quadrature misses

    R ρ(p) (log((b - p)/(a - p)) - Σ_j h_j/(x_j - p)).
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from symjac.free.transform.contour import PathPanels
from symjac.free.transform.rational_sums import ANGLE, CHANGE, AngleLine
from symjac.gaussian.single.mesh import Mesh
from symjac.gaussian.single.panels import last_coefficients, legendre_rule, panel_nodes, panel_order
from symjac.numerics.arithmetic import Arithmetic, Complexes, Indices, Mask, Reals
from symjac.numerics.rows import Rows

_NEAR = 1 / 16  # of a panel's half-width; farther poles cost less to resolve by halving


@dataclass(frozen=True)
class Poles(Rows):
    """Points p with f(p) = ±1/√w, each beside the panel in ``rows``."""

    rows: Indices
    at: Complexes
    root: Complexes  # f(p)
    root_slope: Complexes  # f'(p)

    @property
    def residue(self) -> Complexes:
        return -self.root / (2 * self.root_slope)


def _locate(mesh: Mesh, panels: PathPanels, w: Complexes) -> Poles:
    """The simple poles close to each panel, for the panel's own w, by Newton's method from the nearest node."""
    ar = mesh.ar
    level = 1 / ar.sqrt(w)
    rows, level = np.tile(np.arange(len(w)), 2), np.append(level, -level)
    low, high = panels.root.min(axis=1)[rows], panels.root.max(axis=1)[rows]
    span, height = high - low, ar.real(level)
    near = (abs(ar.imag(level)) < 4 * _NEAR * span) & (height > low - span / 4) & (height < high + span / 4)
    near &= panels.is_monotone()[rows]  # so that each level is met once
    rows, level, span = rows[near], level[near], span[near]
    nearest = np.abs(ar.floats((panels.root[rows] - ar.real(level)[:, None]) / span[:, None])).argmin(axis=1)
    other = np.where(nearest > 0, nearest - 1, 1)
    slope = (panels.root[rows, nearest] - panels.root[rows, other]) / (
        panels.nodes[rows, nearest] - panels.nodes[rows, other]
    )
    at = ar.settle(panels.nodes[rows, nearest] + (level - panels.root[rows, nearest]) / slope)
    half = (panels.right - panels.left)[rows] / 2
    straight = (abs(slope) * half * 6 > span) & (abs(ar.imag(at)) < _NEAR * half)
    rows, level, at, half, slope = (column[straight] for column in (rows, level, at, half, slope))
    found = np.zeros(len(rows), dtype=bool)
    for _ in range(3 + int(np.log2(ar.bits)) if len(rows) else 0):
        slope = mesh.values(panels.piece[rows], at, 1, 8 * abs(slope))
        size = 8 * abs(level) + abs(slope * at) / 16
        step = ar.settle((level - mesh.values(panels.piece[rows], at, floor=size)) / slope)
        at = ar.settle(at + np.where(abs(step) < half, step, 0 * half))
        settled = abs(step) <= half * ar.two_to(-ar.bits * 3 // 5)
        if found.all() or ((settled == found).all() and found.any()):
            break
        found = settled
    centre = (panels.right + panels.left)[rows] / 2
    nodes, weights = panel_nodes(ar, panels.left[rows], panels.right[rows])
    # Beside a node the sum would cancel. The panel's halves have other nodes.
    clear = np.asarray(abs(at[:, None] - nodes) > weights / 8, dtype=bool).all(axis=1)
    keep = found & clear & (abs(ar.real(at) - centre) < 2 * half) & (abs(ar.imag(at)) < 4 * _NEAR * half)
    return Poles(rows[keep], at[keep], level[keep], slope[keep])


def _singular_part(panels: PathPanels, poles: Poles) -> Complexes:
    """residue/(x - p) at the nodes, one pole to a row."""
    return -poles.residue[:, None] / (poles.at[:, None] - panels.nodes[poles.rows])


def _cauchy_corrections(mesh: Mesh, panels: PathPanels, poles: Poles, scales: Reals) -> tuple[Complexes, Complexes]:
    """What quadrature misses of E 1/(1 - wK) at each pole, and w d/dw of that."""
    ar, rows, at, residue = mesh.ar, poles.rows, poles.at, poles.residue
    nodes, weights = panel_nodes(ar, panels.left[rows], panels.right[rows])
    below, above = panels.left[rows] - at, panels.right[rows] - at
    inside = np.asarray((ar.real(below) < 0) & (ar.real(above) > 0), dtype=bool)
    # A real pole is the limit from Im w > 0, which moves it along residue/w.
    height: Reals = np.where(ar.imag(at) == 0, ar.real(residue), ar.imag(at))
    side = np.where(height > 0, 1, -1) * inside
    logarithm = ar.log(above / below * np.where(inside, -1, 1)) + ar.complex(ar.number(0), ar.pi * side)
    inverse = -1 / (at[:, None] - nodes)  # flint is several times faster with the complex operand first
    missed = logarithm - (inverse * weights).sum(axis=1)
    missed_slope = 1 / below - 1 / above - (inverse * inverse * weights).sum(axis=1)
    density = mesh.curve.weight.density(ar, at, scales[rows])
    density_slope = mesh.curve.weight.slope(ar, at, scales[rows])
    bend = mesh.values(panels.piece[rows], at, 2, abs(poles.root_slope / (above - below)))
    residue_slope = -0.5 - residue * bend / poles.root_slope
    change = (residue_slope * density + residue * density_slope) * missed + residue * density * missed_slope
    return residue * density * missed, residue * change


@lru_cache(maxsize=8)
def _logarithmic_weights(ar: Arithmetic) -> Reals:
    """Weights for ∫₀¹ g(t) log t dt at the Legendre nodes, from the moments of the Legendre polynomials."""
    nodes, weights = legendre_rule(ar, panel_order(ar))
    before, current = ar.zeros(len(nodes)) + 1, nodes
    total = -before
    for k in range(1, len(nodes)):
        total = total + current * ((-1) ** (k + 1) * (2 * k + 1)) / (k * (k + 1))
        before, current = current, ar.settle(((2 * k + 1) * nodes * current - k * before) / (k + 1))
    return total * weights / 2


def _angle_corrections(mesh: Mesh, panels: PathPanels, poles: Poles, scales: Reals, rising: Mask) -> Reals:
    """What quadrature misses of E arg(±(x - p)), the angle in [0, π], with + where ``rising``.

    The true value is Im ∫ ρ(x) log(x - p) dx, taken along the two straight lines from p to the panel's ends.
    """
    ar, rows, sign = mesh.ar, poles.rows, np.where(rising, 1, -1)
    height = abs(ar.imag(poles.at))
    at = ar.complex(ar.real(poles.at), -sign * height)
    nodes, weights = legendre_rule(ar, panel_order(ar))
    angles = ar.angle((panels.nodes[rows] - ar.real(at)[:, None]) * sign[:, None], height[:, None])
    total = -(panels.weights[rows, 0] * angles).sum(axis=1)
    for end, direction in ((panels.left, -1), (panels.right, 1)):
        length = end[rows] - at
        along = ar.settle(at[:, None] + length[:, None] * ((nodes + 1) / 2))
        density = mesh.curve.weight.density(ar, along, scales[rows, None])
        logarithm = ar.complex(ar.log(abs(length)), ar.angle(sign * ar.real(length), height))
        mean, weighted = ((density * (weights / 2)).sum(axis=1), (density * _logarithmic_weights(ar)).sum(axis=1))
        total = total + direction * ar.imag(length * (mean * logarithm + weighted))
    return total


def _paired_angle_corrections(mesh: Mesh, panels: PathPanels, w: Complexes, scales: Reals) -> Reals:
    """What quadrature misses of E arg(K - 1/w) where two poles pinch a zero of K; NaN where they are not close.

    At w = ∞ nothing is missed, and the derivative in 1/w is the Cauchy correction. So that is integrated.
    """
    ar = mesh.ar
    nodes, weights = legendre_rule(ar, 2 * (ar.bits // 24 + 1))
    shares, rows = np.tile((nodes + 1) / 2, len(w)), np.repeat(np.arange(len(w)), len(nodes))
    copies = panels[rows]
    poles = _locate(mesh, copies, ar.settle(w[rows] / (shares * shares)))
    others = np.concatenate([copies.nodes, copies.left[:, None], copies.right[:, None]], axis=1)[poles.rows]
    is_close = abs(poles.residue) * 64 < abs(poles.at[:, None] - others).min(axis=1)
    terms = ar.zeros(len(rows))
    np.add.at(terms, poles.rows, ar.imag(_cauchy_corrections(mesh, copies, poles, scales[rows])[0]))
    complete = np.bincount(poles.rows, is_close, len(rows)) == 2
    terms = np.where(complete, terms / shares, ar.array([np.nan]))
    return (terms.reshape(len(w), -1) * weights).sum(axis=1)


def without_poles(
    mesh: Mesh,
    panels: PathPanels,
    w: Complexes,
    scales: Reals,
    line: AngleLine | None,
    is_nearly_real: Mask,
    sums: Complexes,
) -> tuple[Reals, Complexes]:
    """The roughness that is left when each panel's poles are subtracted, and its corrected sums.

    Each panel has its own w, scale and line.
    """
    ar, poles = mesh.ar, _locate(mesh, panels, w)
    if not len(poles.rows):
        return ar.zeros(len(w)) + 1, sums
    counts = np.bincount(poles.rows, minlength=len(w))
    remainder = 1 / (1 - w[:, None] * panels.square)
    size = abs(remainder).mean(axis=1)
    rounding = (panels.weights[:, 0] * abs(remainder * (remainder - 1))).sum(axis=1)[poles.rows]
    singular = _singular_part(panels, poles)
    np.subtract.at(remainder, poles.rows, singular)
    noise, peak = ar.zeros(len(w)), abs(singular).max(axis=1)
    np.add.at(noise, poles.rows, 32 * ar.eps * peak * (1 + peak * (1 + abs(poles.at / poles.residue))))
    roughness = ar.settle(np.maximum(last_coefficients(ar, remainder)[1] - noise, 0) / size)
    missed, change = _cauchy_corrections(mesh, panels, poles, scales)
    # A node's own rounding counts as well, since the pole is placed more finely than that.
    moved = np.minimum(abs(poles.at / poles.residue), 64) / 4
    np.add.at(sums[:, :ANGLE], poles.rows, np.stack([missed, missed, change, rounding * (1 + moved) + abs(change)], 1))
    if line is not None:
        angles = ar.array(np.full(len(w), np.nan))  # where only halving will do
        lone = poles[((counts == 1) & is_nearly_real)[poles.rows]]
        if len(lone.rows):
            rising = np.asarray(ar.real(line.slope[lone.rows] * lone.root * lone.root_slope) > 0, dtype=bool)
            angles[lone.rows] = _angle_corrections(mesh, panels, lone, scales, rising)
        if (pairs := np.flatnonzero(counts == 2)).size:
            paired = _paired_angle_corrections(mesh, panels[pairs], w[pairs], scales[pairs])
            angles[pairs] = np.where(line.slope[pairs] == 1, paired, -paired)
        sums[:, ANGLE] += angles
    usable = (counts > 0) & ar.isfinite(sums[:, CHANGE] + sums[:, -1])
    return np.where(usable, roughness, ar.number(1)), sums
