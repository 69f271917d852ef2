"""(3.10)-(3.12) applied layer after layer, with no use of S-transforms or of the product formula.

Write g(ζ) = ∫ λ ν(dλ)/(λ - ζ) = 1 + ζ f(ζ). For one layer, (3.12) gives k from h, (3.11) says h k = g_R(ζ/k),
and (3.10) says g_M(ζ) = h k. So each layer asks the one before it for its value at ζ/k, and the unknowns are
one h for each layer. A layer that is c times as wide as its input has c k in place of k, and g_M = h k / c.
"""

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import sympy as sp
from flint import acb, acb_mat, arb

from symjac.measures.base import Discrete, Measure
from symjac.measures.transforms import mgf
from symjac.numbers.arithmetic import FLOAT, Arithmetic, Values
from symjac.numbers.errors import LostPrecision, PrecisionError
from symjac.numbers.precision import multi
from symjac.propagation.enclosures import K, enclosed, law_mean

Transform = Callable[[Arithmetic, Measure, Values], tuple[Values, Values]]  # m_K(w) and m_K'(w)

UNIT_MASS = Discrete(((sp.S.One, sp.S.One),))
_W, _REAL, _IMAG = sp.Dummy("w"), sp.Dummy("a", real=True), sp.Dummy("b", real=True)
_MOST_STRIDES = 400


@dataclass(frozen=True)
class Link:
    """One Gaussian layer, whose ν_K is the law of ``scale`` × K."""

    law: Measure
    scale: sp.Expr = sp.S.One
    ratio: sp.Expr = sp.S.One  # of its width to its input's


def _number(ar: Arithmetic, number: sp.Expr) -> Values:
    return enclosed(ar, number) if ar.is_rigorous else ar.number(number)


def _ceiling(w: acb) -> arb:
    """At least |K/(1 - wK)| = 1/|1/K - w| for all K > 0."""
    distance = max(w.imag.abs_lower(), (-w.real).lower())
    if not distance > 0:
        raise PrecisionError("A pole of the integrand can't be separated from the support.")
    return (1 / distance).upper()


def enclosed_mgf(ar: Arithmetic, law: Measure, w: acb) -> tuple[acb, acb]:
    ceiling, ratio = _ceiling(w), K / (1 - _W * K)
    first, second = (law_mean(ar, law, ratio**power, {_W: w}, ceiling**power) for power in (1, 2))
    return w * first, first + w * second


def absolute_slope(ar: Arithmetic, link: Link, h: acb) -> arb:
    """Pastur's A = ∫ λ² ν_K/|hλ + 1|²."""
    scale = enclosed(ar, link.scale)
    w, square = -h * scale, K**2 / ((1 - _REAL * K) ** 2 + (_IMAG * K) ** 2)
    mean = law_mean(ar, link.law, square, {_REAL: w.real, _IMAG: w.imag}, _ceiling(w) ** 2)
    return mean * scale * scale * enclosed(ar, link.ratio)


@dataclass(frozen=True)
class System:
    """The equations at one value of h, with an entry for each layer."""

    h: Values
    k: Values
    k_slope: Values  # dk/dh
    zeta: Values  # the point at which the layer is asked for its value
    earlier: Values  # g_R(ζ/k)
    base_slope: Values  # the derivative of the first layer's g_R
    jacobian: Values

    @property
    def residual(self) -> Values:
        return self.h * self.k - self.earlier


@dataclass(frozen=True)
class Chain:
    """ν_K^L ◇ ... ◇ ν_K^1 ◇ ``base``."""

    links: tuple[Link, ...]
    base: Measure = UNIT_MASS

    def system(self, ar: Arithmetic, transform: Transform, zeta: Values, h: Values) -> System:
        scale, ratio = (
            np.array([_number(ar, getattr(link, name)) for link in self.links]) for name in ("scale", "ratio")
        )
        pairs = [transform(ar, link.law, w) for link, w in zip(self.links, -h * scale, strict=True)]
        m, m_slope = (np.array([np.asarray(pair[i])[()] for pair in pairs]) for i in (0, 1))
        k, product_slope = -ratio * m / h, ratio * scale * m_slope
        k_slope = (product_slope - k) / h
        points = zeta / np.cumprod(k[::-1])[::-1]  # where each layer asks the one before
        base, base_slope = (np.asarray(part)[()] for part in transform(ar, self.base, 1 / points[0]))
        base_slope = base_slope / (points[0] * points[0])
        jacobian = np.diag(product_slope) - np.diag((product_slope / ratio)[:-1], -1)
        jacobian[0] += base_slope * points[0] * k_slope / k
        return System(h, k, k_slope, np.append(points[1:], zeta), np.append(-base, -m[:-1]), base_slope, jacobian)

    def means(self, ar: Arithmetic) -> Values:
        """The first moment of the base, and of the law after each layer."""
        factors = [link.law.moments(ar, 1)[0] * ar.number(link.scale) for link in self.links]
        return np.cumprod([self.base.moments(ar, 1)[0], *factors])

    def _newton(self, transform: Transform, zeta: complex, h: Values) -> System | None:
        """The solution near h, if Newton's method in log h finds one in Pastur's class."""
        for _ in range(8):
            try:
                system = self.system(FLOAT, transform, zeta, h)
                step = np.linalg.solve(system.jacobian * h, system.residual)
            except (LostPrecision, np.linalg.LinAlgError):
                return None
            h = h * np.exp(-step)
            in_class = (h.real > 0) if zeta.imag == 0 else (h.imag > 0) & (system.zeta.imag > 0)
            if not (np.abs(step).max() < 2 and in_class.all()):
                return None
            if np.abs(step).max() < 1e-7:
                return self.system(FLOAT, transform, zeta, h)
        return None

    def solve(self, zeta: complex, transform: Transform = mgf) -> System:
        """In float64, for Im ζ > 0 or ζ < 0: along a path from far away, where h is about -E λ/ζ."""
        with FLOAT.working() as ar:
            means, target = self.means(ar), cmath.log(zeta)
            corner = complex(target.real, max(target.imag, math.pi / 2))
            at = complex(max(corner.real, math.log(means[-1]) + 14), corner.imag)

            def point(logarithm: complex) -> complex:
                return cmath.exp(logarithm) if zeta.imag else complex(-math.exp(logarithm.real))

            gains = means[1:] / means[:-1] * [float(link.ratio) for link in self.links]
            system = self._newton(transform, point(at), -means[:-1] * np.cumprod(gains[::-1])[::-1] / gains / point(at))
            stride = 4.0
            for _ in range(_MOST_STRIDES):
                if system is None or stride < 1e-9:
                    break
                if at == target:
                    return system
                goal = corner if at.real > corner.real else target
                ahead = goal if abs(goal - at) <= stride else at + stride * (goal - at) / abs(goal - at)
                push = np.eye(len(gains))[0] * system.base_slope * system.zeta[0] / system.k[0]
                tangent = np.linalg.solve(system.jacobian * system.h, push)
                found = self._newton(transform, point(ahead), system.h * np.exp(tangent * (ahead - at)))
                at, system, stride = (at, system, stride / 3) if found is None else (ahead, found, stride * 1.6)
        raise PrecisionError(
            f"No solution of (3.11) and (3.12) was found at ζ = {zeta:.6g} to start the enclosure from."
        )

    def _refined(self, bits: int, zeta: sp.Expr) -> Values:
        start = self.solve(complex(zeta))
        with multi(bits).working() as ar:
            h = ar.array(start.h)
            for _ in range(max(1, math.ceil(math.log2(bits / 40)))):
                system = self.system(ar, mgf, ar.number(zeta), h)
                h = ar.settle(h - _inverse(system.jacobian) @ system.residual)
            return h if start.zeta[-1].imag else ar.complex(ar.real(h))

    def enclose(self, ar: Arithmetic, zeta: sp.Expr) -> System:
        """Krawczyk: if h - Y F(h) + (I - Y F'(X)) (X - h) lies inside X, then X holds exactly one root."""
        centre, point = self._refined(ar.bits, zeta), acb(ar.number(zeta))
        radius = abs(centre) * ar.two_to(-ar.bits * 2 // 3)
        offsets = np.array([acb(arb(0, r.upper()), arb(0, r.upper())) for r in radius])
        box = centre + offsets
        at_centre, on_box = (self.system(ar, enclosed_mgf, point, h) for h in (centre, box))
        inverse = _inverse(at_centre.jacobian)
        contraction = np.eye(len(box), dtype=int).astype(object) - inverse @ on_box.jacobian
        h = centre - inverse @ at_centre.residual + contraction @ offsets
        if not all(outer.contains_interior(inner) for outer, inner in zip(box, h, strict=True)):
            raise PrecisionError(f"Krawczyk's test failed at ζ = {zeta}, which may be too near the spectrum's edge.")
        if point.imag == 0:  # the box is its own mirror image, so its only root is real
            h = ar.complex(ar.real(h))
        # The mean value theorem carries k from the centre to the root.
        k = at_centre.k + on_box.k_slope * (h - centre)
        points = np.append(point / np.cumprod(k[:0:-1])[::-1], point)
        ratios = np.array([enclosed(ar, link.ratio) for link in self.links])
        earlier = np.append(h[0] * k[0], (h * k / ratios)[:-1])
        in_class = ar.real(h) > 0 if point.imag == 0 else (ar.imag(h) > 0) & (ar.imag(points) > 0)
        if not np.all(in_class):
            raise PrecisionError(f"The root at ζ = {zeta} could not be proved to lie in the class (3.14).")
        return System(h, k, on_box.k_slope, points, earlier, on_box.base_slope, on_box.jacobian)


def _inverse(matrix: Values) -> Values:
    """An approximate one, with exact entries."""
    identity = acb_mat(np.eye(len(matrix), dtype=int).tolist())
    return np.array(acb_mat(matrix.tolist()).mid().solve(identity, algorithm="approx").mid().tolist())
