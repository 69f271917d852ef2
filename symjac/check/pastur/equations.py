"""(3.10)-(3.12) applied layer after layer, with no use of S-transforms or of the product formula.

Write g(ζ) = ∫ λ ν(dλ)/(λ - ζ) = 1 + ζ f(ζ). For one layer, (3.12) gives k from h, (3.11) says h k = g_R(ζ/k),
and (3.10) says g_M(ζ) = h k. So each layer asks the one before it for its value at ζ/k, and the unknowns are
one h for each layer. A layer that is c times as wide as its input has c k in place of k, and g_M = h k / c.
"""

import cmath
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import sympy as sp
from flint import acb, acb_mat, arb, arb_series

from symjac.check.spectra.transforms import EnclosedLaw
from symjac.errors import LostPrecision, PrecisionError
from symjac.free.solve.transforms import mgf
from symjac.free.transform.measure import Discrete, Measure, slope_law
from symjac.gaussian.enclosed.moments import proved_pieces
from symjac.model.network import Model
from symjac.numerics.arithmetic import Arithmetic, Complex, Complexes, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.krawczyk import contracted
from symjac.numerics.multi import series_length
from symjac.propagation.variances import layer_variance

LawTransform = Callable[[Complex], tuple[Complex, Complex]]  # a law's m(w) and m'(w)

UNIT_MASS = Discrete(((sp.S.One, sp.S.One),))
_MOST_STRIDES = 400  # along the path from far away
_NEWTON_STEPS = 8  # a start that needs more is given up, for a shorter stride
_LEEWAY = 2.0**-16  # of a float64 guess, relative to its size
_FAR = 12  # the path starts at |ζ| = exp(12) times the mean, where h = -E λ/ζ is a good guess


def _box_around(w: complex) -> acb:
    """A box that holds the true value of this guess, and keeps clear of the positive axis."""
    radius = abs(w) * _LEEWAY
    return acb(arb(w.real, radius), arb(w.imag, radius if w.real < 0 else min(radius, abs(w.imag) / 2)))


@dataclass(frozen=True)
class Link:
    """One Gaussian layer, whose ν_K is the law of ``scale`` × K."""

    law: Measure
    scale: sp.Expr = sp.S.One
    ratio: sp.Expr = sp.S.One  # of its width to its input's


@dataclass(frozen=True)
class Chain:
    """ν_K^L ◇ ... ◇ ν_K^1 ◇ ``base``."""

    links: tuple[Link, ...]
    base: Measure = UNIT_MASS

    @staticmethod
    def of(model: Model) -> "Chain":
        """A network's layers, with Gaussian weights whatever it has."""
        links = []
        for number, layer in enumerate(model.dense_layers(), 1):
            proved_pieces(layer.formula)
            law = slope_law(layer.formula, layer_variance(model, number))
            links.append(Link(law, layer.weight_var, layer.width_out / layer.width_in))
        return Chain(tuple(links))

    @property
    def laws(self) -> list[Measure]:
        return [self.base, *(link.law for link in self.links)]

    def equations(self, ar: Arithmetic, transforms: Sequence[LawTransform] | None = None) -> "ChainEquations":
        """``transforms`` are those of `laws`. By default they are computed to rounding."""
        scale, ratio = ar.array([[link.scale, link.ratio] for link in self.links]).T
        return ChainEquations(scale, ratio, transforms or [partial(mgf, ar, law) for law in self.laws])

    def means(self) -> Reals:
        """The first moment of the base, and of the law after each layer, in float64."""
        scales = [1, *(FLOAT.number(link.scale) for link in self.links)]
        return np.cumprod([law.moments(FLOAT, 1)[0] * scale for law, scale in zip(self.laws, scales, strict=True)])

    def solve(self, zeta: complex) -> "System":
        """In float64, for Im ζ > 0 or ζ < 0."""
        if not (cmath.isfinite(zeta) and (zeta.imag > 0 or zeta.real < 0)):
            raise PrecisionError("ζ is too large, or too close to [0, ∞), for float64 to start the enclosure.")
        with FLOAT.working():
            return self.equations(FLOAT).follow_path(zeta, self.means())

    def enclose(self, ar: Arithmetic, points: Sequence[sp.Expr]) -> tuple[list["System"], list[EnclosedLaw]]:
        """The solution in balls at each of these values of ζ, and the `laws` as they were enclosed for them."""
        guesses = [self.solve(complex(FLOAT.number(zeta))) for zeta in points]
        arguments: dict[Measure, list[complex]] = {}
        for law, column in zip(self.laws, np.transpose([guess.arguments for guess in guesses]), strict=True):
            arguments.setdefault(law, []).extend(column.tolist())
        enclosed = {
            law: EnclosedLaw(ar, law, [*map(_box_around, dict.fromkeys(own))]) for law, own in arguments.items()
        }
        equations = self.equations(ar, [enclosed[law].mgf for law in self.laws])
        systems = [equations.enclose(ar, zeta, guess.h) for zeta, guess in zip(points, guesses, strict=True)]
        return systems, [enclosed[law] for law in self.laws]


@dataclass(frozen=True)
class System:
    """The equations at one value of h, with an entry for each layer."""

    h: Complexes
    k: Complexes
    k_slope: Complexes  # dk/dh
    zeta: Complexes  # the point at which the layer is asked for its value
    earlier: Complexes  # g_R(ζ/k)
    base_slope: Complex  # the derivative of the first layer's g_R
    jacobian: Complexes
    arguments: Complexes  # at which the base's transform and then each layer's were taken

    @property
    def residual(self) -> Complexes:
        return self.h * self.k - self.earlier


@dataclass(frozen=True)
class ChainEquations:
    """A chain's equations in one arithmetic."""

    scale: Reals
    ratio: Reals
    transforms: Sequence[LawTransform]

    def at(self, zeta: Complex, h: Complexes) -> System:
        def transformed(index: int, w: Complex) -> list[Complex]:
            return [np.asarray(part)[()] for part in self.transforms[index](w)]

        w = -h * self.scale
        m, m_slope = np.transpose([transformed(layer, own) for layer, own in enumerate(w, 1)])
        k, product_slope = -self.ratio * m / h, self.ratio * self.scale * m_slope
        k_slope = (product_slope - k) / h
        points = zeta / np.cumprod(k[::-1])[::-1]  # where each layer asks the one before
        base, base_slope = transformed(0, 1 / points[0])
        base_slope /= points[0] * points[0]
        jacobian = np.diag(product_slope) - np.diag((product_slope / self.ratio)[:-1], -1)
        jacobian[0] += base_slope * points[0] * k_slope / k
        earlier, arguments = np.append(-base, -m[:-1]), np.append(1 / points[0], w)
        return System(h, k, k_slope, np.append(points[1:], zeta), earlier, base_slope, jacobian, arguments)

    def newton(self, zeta: complex, h: Complexes, tolerance: float = 1e-8) -> System | None:
        """In float64 and in log h: the solution near h, if there is one in Pastur's class. Its h is a step ahead."""
        for _ in range(_NEWTON_STEPS):
            try:
                system = self.at(zeta, h)
                step = np.linalg.solve(system.jacobian * h, system.residual)
            except (LostPrecision, np.linalg.LinAlgError):
                return None
            h = h * np.exp(-step)
            in_class = (h.real > 0) if zeta.imag == 0 else (h.imag > 0) & (system.zeta.imag > 0)
            if not (np.abs(step).max() < 2 and in_class.all()):
                return None
            # Beside the real axis, the small imaginary part must have settled too.
            if np.abs(step).max() < tolerance and (zeta.imag == 0 or all(abs(step.imag) < h.imag / abs(h) / 8)):
                return replace(system, h=h)
        return None

    def follow_path(self, zeta: complex, means: Reals) -> System:
        """In float64, from far away, where h is about -E λ/ζ."""

        def point(logarithm: complex) -> complex:
            return cmath.exp(logarithm) if zeta.imag else complex(-math.exp(logarithm.real))

        target = cmath.log(zeta)
        corner = complex(target.real, max(target.imag, math.pi / 2))
        at, stride = complex(max(corner.real, math.log(means[-1]) + _FAR), corner.imag), 8.0
        gains = means[1:] / means[:-1] * self.ratio
        system = self.newton(point(at), -means[:-1] * np.cumprod(gains[::-1])[::-1] / gains / point(at), 0.03)
        for _ in range(_MOST_STRIDES):
            if system is None or stride < 1e-9:
                break
            goal = corner if at.real > corner.real else target
            ahead = goal if abs(goal - at) <= stride else at + stride * (goal - at) / abs(goal - at)
            push = np.eye(len(gains))[0] * system.base_slope * system.zeta[0] / system.k[0]
            guess = system.h * np.exp(np.linalg.solve(system.jacobian * system.h, push) * (ahead - at))
            found = self.newton(zeta, guess) if ahead == target else self.newton(point(ahead), guess, stride / 100)
            if found is not None and ahead == target:
                return found
            at, system, stride = (at, system, abs(ahead - at) / 3) if found is None else (ahead, found, stride * 1.6)
        raise PrecisionError(f"No solution of (3.11) and (3.12) was found at ζ = {zeta:.6g} to start the enclosure.")

    def enclose(self, ar: Arithmetic, zeta: sp.Expr, guess: Complexes) -> System:
        """The solution in balls, by Krawczyk's test."""
        point, centre = acb(ar.number(zeta)), ar.array(guess)
        for _ in range(ar.bits.bit_length()):  # Newton's method, until one more step will give all the digits
            centre = ar.complex(ar.real(centre)) if point.imag == 0 else centre
            at_centre = self.at(point, centre)
            residuals, jacobian = acb_mat(at_centre.residual[:, None].tolist()), acb_mat(at_centre.jacobian.tolist())
            step = np.array(jacobian.solve(residuals, nonstop=True, algorithm="precond").entries())
            if (radius := max(ball.abs_upper() for ball in step / centre)) < ar.two_to(20 - ar.bits // 2):
                break
            centre = ar.function("mid")(centre - step)
        square = acb(arb(0, 1), arb(0, 1))
        offsets = np.array([square * (abs(own) * (4 * radius + 4 * ar.eps)).upper() for own in at_centre.h])
        centre, on_box = at_centre.h, self.at(point, at_centre.h + offsets)
        if (steps := contracted(residuals, jacobian, acb_mat(on_box.jacobian.tolist()), offsets)) is None:
            raise PrecisionError(f"Krawczyk's test failed at ζ = {zeta}, which may be too near the spectrum's edge.")
        h = centre + steps
        if point.imag == 0:  # the box is its own mirror image, so its only root is real
            h = ar.complex(ar.real(h))
        k = at_centre.k + on_box.k_slope * (h - centre)  # by the mean value theorem
        points = np.append(point / np.cumprod(k[:0:-1])[::-1], point)
        if not np.all(ar.real(h) > 0 if point.imag == 0 else (ar.imag(h) > 0) & (ar.imag(points) > 0)):
            raise PrecisionError(f"The root at ζ = {zeta} could not be proved to lie in the class (3.14).")
        return replace(on_box, h=h, k=k, zeta=points, earlier=np.append(h[0] * k[0], (h * k / self.ratio)[:-1]))


def next_moments(earlier: list[arb], slopes: list[arb], ratio: arb) -> list[arb]:
    """m_0, m_1, ... after a layer, from those before it and E K, E K², ...: the equations as power series in 1/ζ."""

    def composed(coefficients: list[arb], argument: arb_series) -> arb_series:
        return sum((argument**j * c for j, c in enumerate(coefficients) if j), arb_series([coefficients[0]]))

    with series_length(len(earlier)):
        z, minus_h = arb_series([0, 1]), arb_series([0])
        for _ in earlier:  # each pass fixes one more term
            integral = composed(slopes, minus_h)  # ∫ λ ν_K/(hλ + 1)
            m = minus_h * integral
            minus_h = z * composed(earlier[1:], z * integral * ratio)
    return [arb(1), *(m[j] for j in range(1, len(earlier)))]
