"""A law's equations at a point λ > 0 of the real axis, with their root and its branch proved.

The unknowns of a product are its m, and one w for each factor that has no closed form. At z = 1/λ they solve

    log z = log m - log(1 + m) + Σ n log S(m),      S = w (width + m)/m,      m_node(w) = m/width.

A sum of ρ has, for each summand, a product of its own at a point z_i, whose m is u_i:

    Σ n u_i + shift y + variance y² = m/width,      y = w (1 + m/width)^(1+ρ) = ±z_i (1 + u_i)^(1+ρ).

These have many roots. The theorem on subordination says which is the law's: for Im z > 0 there is exactly one at
which the logarithms are principal, each product's m and w are in the half-plane of its z, and each sum's subordination
functions are in that of their argument. Krawczyk's test proves a simple root on the axis, which therefore moves
analytically with z. If it moves into that class as z moves up, it is the limit from above of the law's own.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from flint import acb, acb_mat, arb

from symjac.check.spectra.transforms import EnclosedLaw
from symjac.errors import LostPrecision, PrecisionError
from symjac.formulas.extremes import value_range
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.node import Node
from symjac.free.nodes.product import Product
from symjac.free.sums.node import Sum
from symjac.numerics.arithmetic import Arithmetic, Complex
from symjac.numerics.krawczyk import Jet, enclose_root
from symjac.numerics.precision import multi


def _side(jet: Jet) -> int:
    """The half-plane, ±1, that a number is in once z has moved up a little; 0 if that is not proved.

    The gradient of a real number is here its derivative in log z.
    """
    height = acb(jet.gradient).real if jet.value.imag == 0 else jet.value.imag
    return int(height > 0) - int(height < 0)


def _angle(number: acb, side: int) -> arb:
    """The principal argument, as the limit from one side if the number is real."""
    return side * number.arg() if number.imag == 0 else number.arg()


def is_single(product: Product) -> bool:
    """Whether z is one implicit factor's w times a number, as for one orthogonal layer, with or without dropout."""
    if [count for _, count in product.implicit] != [1] or product.shape.drift != 0 or product.shape.jumps != 0:
        return False
    return product.z_powers == {product.implicit[0][0].width: 1}


class _Unknowns:
    """Where each unknown starts, and the box about it in which the root is to be proved."""

    def __init__(self, ar: Arithmetic, guess: Sequence[Complex]) -> None:
        self.ar, self.is_real, self.guesses = ar, bool(guess[0].imag == 0), iter(guess)
        self.centres: list[acb] = []

    def add(self, divisor: acb | int = 1) -> int:
        """The index of a new unknown, which starts at the next guess over the divisor."""
        centre = next(self.guesses) / divisor
        self.centres.append(acb(centre.real if self.is_real else centre).mid())
        return len(self.centres) - 1

    def offset(self, index: int) -> acb:
        radius = arb(0, (abs(self.centres[index]) * self.ar.two_to(-self.ar.bits // 2)).upper())
        return acb(radius) if self.is_real else acb(radius, radius)


class _Product:
    """The equations of one product, and of all that is under it."""

    def __init__(self, unknowns: _Unknowns, product: Product) -> None:
        ar, shape = unknowns.ar, product.shape
        self.m, self.drift, self.jumps = unknowns.add(), ar.number(shape.drift), ar.number(shape.jumps)
        self.log_mean = sum((ar.number(count) * ar.number(form.mean).log() for form, count in product.closed), arb(0))
        self.powers = [(ar.number(root), ar.number(exponent)) for root, exponent in product.z_powers.items()]
        self.factors = [(_factor(unknowns, node, self.m), int(count)) for node, count in product.implicit]
        self.is_single = is_single(product)  # then w is z times a positive number, and is on its side without a test

    def _logarithms(self, x: list[Jet]) -> Iterator[tuple[arb | int, Jet]]:
        """z is the product of these powers, and of the exponentials."""
        m = x[self.m]
        yield 1 - sum(count for _, count in self.factors), m
        for root, exponent in self.powers:
            yield -exponent, m * (1 / root) + 1
        for factor, count in self.factors:
            yield count, x[factor.w]
            yield count, m + factor.width

    def _exponent(self, m: Jet) -> Jet:
        exponent = m * -self.drift - self.log_mean
        return exponent if self.jumps.is_zero() else exponent - m * self.jumps / (m + 1)

    def residuals(self, x: list[Jet], z: Jet) -> list[Jet]:
        """The product's own equation, and then those of its factors."""
        terms = [*self._logarithms(x), (-1, z)]
        total = sum((base.log() * exponent for exponent, base in terms), self._exponent(x[self.m]))
        if z.value.imag == 0 and x[self.m].value.imag == 0:  # the half turns are counted in `is_on_branch`
            total = Jet(acb(total.value.real), total.gradient)
        return [total, *(residual for factor, _ in self.factors for residual in factor.residuals(x, x[self.m]))]

    def is_on_branch(self, x: list[Jet], z: Jet) -> bool:
        side, m = _side(z), x[self.m]
        if m.value.imag == 0:  # each negative base adds a half turn, and they must cancel
            negative = [exponent for exponent, base in (*self._logarithms(x), (-1, z)) if not base.value.real > 0]
            if not arb(sum(negative)).is_zero():
                return False
        own = [m] if self.is_single else [m, *(x[factor.w] for factor, _ in self.factors)]
        return all(_side(jet) == side != 0 for jet in own) and all(f.is_on_branch(x, m, side) for f, _ in self.factors)

    def mean_angle(self, x: list[Jet], side: int) -> arb:
        """Im T = -E arg(1 - zλ). Since dT = m d log z, it is a sum over the terms of log z."""
        m = x[self.m].value
        total = m.imag - self.drift * (m * m).imag / 2
        if not self.jumps.is_zero():
            total -= self.jumps * (_angle(1 + m, side) - (m / (1 + m)).imag)
        for root, exponent in self.powers:
            total -= exponent * (m.imag - root * _angle(root + m, side))
        for factor, count in self.factors:
            total += count * factor.width * (factor.mean_angle(x, x[self.m], side) - _angle(factor.width + m, side))
        return total


class _Diagonal:
    """m_K(w) = m/width, by proved quadrature."""

    def __init__(self, unknowns: _Unknowns, node: Diagonal) -> None:
        ar, self.node, self.w, self.width = unknowns.ar, node, unknowns.add(), unknowns.ar.number(node.width)
        box = unknowns.centres[self.w] + 2 * unknowns.offset(self.w)
        self.law = EnclosedLaw(ar, node.law, [box], unknowns.is_real and _seems_beyond(ar, node, box.real))

    def residuals(self, x: list[Jet], m: Jet) -> list[Jet]:
        return [x[self.w].through(*self.law.mgf(x[self.w].value)) * self.width - m]

    def is_on_branch(self, x: list[Jet], m: Jet, side: int) -> bool:
        return True

    def mean_angle(self, x: list[Jet], m: Jet, side: int) -> arb:
        w = x[self.w].value
        return self.law.mean_angle(w) * (side if w.imag == 0 else 1)


def _seems_beyond(ar: Arithmetic, node: Diagonal, w: arb) -> bool:
    """A guess at whether 1/w is negative or above the law's support. `EnclosedLaw` then proves it."""
    with multi(ar.bits).working() as estimate:
        ends = (end for curve in node.law.curves for piece in curve.pieces for end in value_range(estimate, piece))
        heights = [*(end * end for end in ends), *(estimate.number(at) for at, _ in node.law.atoms)]
        return bool(w < 0 or w.mid() * max(heights).mid() < 1)


class _Sum:
    """The summands' u add up at equal y."""

    def __init__(self, unknowns: _Unknowns, node: Sum, m: int) -> None:
        ar, self.rho = unknowns.ar, node.rho
        self.width, self.shift, self.variance = map(ar.number, (node.width, node.shift, node.variance))
        self.w = unknowns.add((1 + unknowns.centres[m] / self.width) ** (1 + self.rho))
        self.summands = [(_Product(unknowns, own.product), ar.number(own.count), own.sign) for own in node.summands]

    def _growth(self, m: Jet) -> Jet:
        return (m + 1) * (m + 1) if self.rho else m + 1

    def _points(self, x: list[Jet], m: Jet) -> tuple[Jet, list[Jet]]:
        """y, and each summand's z."""
        y = x[self.w] * self._growth(m * (1 / self.width))
        return y, [y * sign / self._growth(x[own.m]) for own, _, sign in self.summands]

    def residuals(self, x: list[Jet], m: Jet) -> list[Jet]:
        y, points = self._points(x, m)
        total = sum((x[own.m] * count for own, count, _ in self.summands), y * self.shift + y * y * self.variance)
        inner = (own.residuals(x, z) for (own, _, _), z in zip(self.summands, points, strict=True))
        return [total * self.width - m, *chain.from_iterable(inner)]

    def is_on_branch(self, x: list[Jet], m: Jet, side: int) -> bool:
        """At ρ = 0 the subordination functions are ±1/z_i. At ρ = 1 they are the roots of 1/z_i with one G = √y."""
        w, points = x[self.w], self._points(x, m)[1]
        is_positive = w.value.real > 0
        root = (w.value if is_positive else -w.value).sqrt()
        argument = Jet(acb(-side) if is_positive else acb(0, 1)) / w.through(root, root / w.value / 2)  # above the axis
        for (own, _, sign), z in zip(self.summands, points, strict=True):
            subordinate = argument * (x[own.m] + 1) / (m * (1 / self.width) + 1)
            if not ((_side(subordinate) == 1 if self.rho else _side(z) == sign * side) and own.is_on_branch(x, z)):
                return False
        return True

    def mean_angle(self, x: list[Jet], m: Jet, side: int) -> arb:
        """T - (1 + ρ) log(1 + m) adds."""
        y, points = self._points(x, m)
        total = (1 + self.rho) * _angle(self.width + m.value, side) - self.variance * (y.value * y.value).imag / 2
        for (own, count, _), z in zip(self.summands, points, strict=True):
            total += count * (own.mean_angle(x, _side(z)) - (1 + self.rho) * _angle(1 + x[own.m].value, _side(z)))
        return total


def _factor(unknowns: _Unknowns, node: Node, m: int) -> _Diagonal | _Sum:
    if isinstance(node, Diagonal):
        return _Diagonal(unknowns, node)
    if isinstance(node, Sum):
        return _Sum(unknowns, node, m)
    raise PrecisionError(f"A factor of the kind {type(node).__name__} can't be enclosed.")


class ProvedRoot:
    """The limit from above of the law's own solution at z = 1/λ, from a guess that is right to rounding.

    The guess has m, and then the unknowns of `Product.equations`.
    """

    def __init__(self, ar: Arithmetic, product: Product, eigenvalue: arb, guess: Sequence[Complex]) -> None:
        unknowns, z = _Unknowns(ar, guess), Jet(acb(1 / eigenvalue))
        self._tree = tree = _Product(unknowns, product)
        offsets = np.array([unknowns.offset(index) for index in range(len(unknowns.centres))])
        if (found := enclose_root(lambda x: tree.residuals(x, z), np.array(unknowns.centres), offsets)) is None:
            raise LostPrecision("Krawczyk's test failed. The point may be an edge or an atom, or very close to one.")
        root, jacobian = found
        # The first equation is the only one that holds z, as -log z.
        rates = jacobian.solve(acb_mat([[int(row == 0)] for row in range(len(root))]), nonstop=True).entries()
        self._x = [Jet(value, rate) for value, rate in zip(root, rates, strict=True)]
        if not tree.is_on_branch(self._x, Jet(z.value, z.value)):
            raise LostPrecision("The root could not be proved to be on the law's own branch.")

    @property
    def density(self) -> arb:
        """That of log λ, which is Im m/π. It is exactly 0 at a real root."""
        return self._x[self._tree.m].value.imag / arb.pi()

    @property
    def mass_above(self) -> arb:
        return self._tree.mean_angle(self._x, 1) / arb.pi()

    @property
    def diagonals(self) -> list[tuple[Diagonal, arb]]:
        """The product's own diagonal factors, each with the real part of its w."""
        factors = (factor for factor, _ in self._tree.factors if isinstance(factor, _Diagonal))
        return [(factor.node, self._x[factor.w].value.real) for factor in factors]
