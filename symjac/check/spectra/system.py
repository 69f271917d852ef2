"""A law's equations at a point λ > 0 of the real axis, with their root and its branch proved.

The equations are the nodes' own, from `Product.equations`, together with z = m S(m)/(1 + m) at z = 1/λ. Here they run
in balls, and Krawczyk's test proves a simple root, which therefore moves analytically with z.

There are many roots. The theorem on subordination says which is the law's: for Im z > 0 there is exactly one at which
each product's equation holds between principal logarithms, its m and w are in the half-plane of its z, and each sum's
subordination functions are in that of their argument. If the root moves into that class as z moves up, it is the
limit from above of the law's own.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add, mul
from typing import NamedTuple

import numpy as np
import sympy as sp
from flint import acb, acb_mat, arb

from symjac.check.spectra.transforms import EnclosedLaw
from symjac.errors import LostPrecision, PrecisionError
from symjac.formulas.extremes import value_range
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.product import Product
from symjac.free.sums.node import Sum
from symjac.free.transform.measure import Measure
from symjac.numerics.arithmetic import Arithmetic, Complex
from symjac.numerics.krawczyk import Jet, enclose_root
from symjac.numerics.precision import multi

_OFF_BRANCH = "The root could not be proved to be on the law's own branch."


class EnclosedPoint(NamedTuple):
    """The density of log λ at a point, and the masses on its two sides."""

    density: arb
    below: arb
    above: arb
    diagonals: Sequence[tuple[Measure, arb]] = ()  # the laws that are in no sum, each with its Re w


def is_single(product: Product) -> bool:
    """Whether z is one implicit factor's w times a number, as for one orthogonal layer, with or without dropout."""
    if [count for _, count in product.implicit] != [1] or product.shape.drift != 0 or product.shape.jumps != 0:
        return False
    return product.z_powers == {product.implicit[0][0].width: 1}


def proved_point(ar: Arithmetic, product: Product, eigenvalue: arb, guess: Sequence[Complex]) -> EnclosedPoint:
    """The values of the law's own solution at z = 1/λ + i0, from a guess that is right to rounding.

    The guess has m, and then the unknowns of `Product.equations`. The density is exactly 0 at a real root.
    """
    root, laws = _proved_root(ar, product, eigenvalue, guess)
    m, z = root[0], acb(1 / eigenvalue)
    branch = _Branch(ar, iter(root[1:]), iter(laws))
    parts = list(branch.product(product, m, Jet(z, z), sp.S.One))
    # In a gap every angle is a whole number of half turns, so that the masses are exact.
    exact = sp.Add(*(weight * int(turns.unique_fmpz()) for weight, turns in parts if turns.is_integer()))
    rest = sum((ar.number(weight) * turns for weight, turns in parts if not turns.is_integer()), arb(0))
    return EnclosedPoint(
        m.value.imag / arb.pi(), ar.number(1 - exact) - rest, ar.number(exact) + rest, branch.outermost
    )


def _proved_root(
    ar: Arithmetic, product: Product, eigenvalue: arb, guess: Sequence[Complex]
) -> tuple[list[Jet], list[EnclosedLaw]]:
    """The unknowns with their derivatives in log z, and the diagonals' laws, each in the order of the equations."""
    unknowns, transforms = [m := sp.Dummy("m")], {}

    def fresh(letter: str) -> sp.Symbol:
        unknowns.append(sp.Dummy(letter))
        return unknowns[-1]

    def mgf(law: Measure, w: sp.Expr) -> sp.Expr:
        transforms[value := sp.Dummy()] = law, unknowns.index(w)
        return value

    s_transform, equations = product.equations(m, fresh, mgf)
    z, is_real = m * s_transform / (1 + m), bool(guess[0].imag == 0)
    centres = np.array([acb(own.real if is_real else own).mid() for own in guess])
    radii = (arb(0, (abs(centre) * ar.two_to(-ar.bits // 2)).upper()) for centre in centres)
    offsets = np.array([acb(radius, 0 if is_real else radius) for radius in radii])
    laws = [
        EnclosedLaw(ar, law, [box], _side_of_support(ar, law, box.real) if is_real else 0)
        for law, index in transforms.values()
        for box in [centres[index] + 2 * offsets[index]]
    ]

    def residuals(x: list[Jet]) -> list[Jet]:
        known = dict(zip(unknowns, x, strict=True))
        for (value, (_, index)), law in zip(transforms.items(), laws, strict=True):
            known[value] = x[index].through(*law.mgf(x[index].value))
        others = (_in_balls(ar, one.lhs, known) - _in_balls(ar, one.rhs, known) for one in equations)
        return [_in_balls(ar, z, known) * eigenvalue - 1, *others]

    if (found := enclose_root(residuals, centres, offsets)) is None:
        raise LostPrecision("Krawczyk's test failed. The point may be an edge or an atom, or very close to one.")
    # Only the first residual holds z, and at the root its derivative in log z is -1.
    rates = found[1].solve(acb_mat([[int(row == 0)] for row in range(len(centres))]), nonstop=True).entries()
    return [Jet(value, rate) for value, rate in zip(found[0], rates, strict=True)], laws


def _in_balls(ar: Arithmetic, part: sp.Expr, known: dict[sp.Expr, Jet]) -> Jet:
    """A side of a node's equation, where ``known`` has each symbol."""
    if part in known or not part.free_symbols:
        return known.get(part) or Jet(acb(ar.number(part)))
    if part.is_Pow and not part.exp.free_symbols:
        return _in_balls(ar, part.base, known) ** ar.number(part.exp)
    operands = [_in_balls(ar, operand, known) for operand in part.args]
    if isinstance(part, sp.exp):
        return operands[0].through(value := operands[0].value.exp(), value)
    if not (part.is_Add or part.is_Mul):
        raise PrecisionError(f"An equation that holds {type(part).__name__} can't be enclosed.")
    return reduce(add if part.is_Add else mul, operands)


def _side_of_support(ar: Arithmetic, law: Measure, w: arb) -> int:
    """A guess at the sign that 1 - wK keeps for K ≠ 0, or 0 if it has both. `EnclosedLaw` then proves it."""
    with multi(ar.bits).working() as estimate:
        ends = (end for curve in law.curves for piece in curve.pieces for end in value_range(estimate, piece))
        heights = [*(end * end for end in ends), *(estimate.number(at) for at, _ in law.atoms if at != 0)]
        return 1 if w < 0 or w.mid() * max(heights).mid() < 1 else -int(w.mid() * min(heights).mid() > 1)


def _side(jet: Jet) -> int:
    """The half-plane, ±1, that a number is in once z has moved up a little; 0 if that is not proved."""
    height = acb(jet.gradient).real if jet.value.imag == 0 else jet.value.imag
    return int(height > 0) - int(height < 0)


def _turns(number: acb, side: int) -> arb:
    """The principal argument over π, as the limit from one side if the number is real."""
    if number.imag == 0 and number.real != 0:
        return arb(side if number.real < 0 else 0)
    return number.arg() / arb.pi()


class _Branch:
    """A walk down the tree, which proves that the root is on the law's branch, and gathers the mass above λ.

    That mass is Im T/π, where T = -E log(1 - zλ). Since dT = m d log z, it is a sum over the terms of log z. Each
    method yields its node's terms, as an exact coefficient, with ``weight`` in it, and a ball.
    """

    def __init__(self, ar: Arithmetic, unknowns: Iterator[Jet], laws: Iterator[EnclosedLaw]) -> None:
        self.ar, self.unknowns, self.laws = ar, unknowns, laws
        self.outermost: list[tuple[Measure, arb]] = []

    def product(self, product: Product, m: Jet, z: Jet, weight: sp.Expr) -> Iterator[tuple[sp.Expr, arb]]:
        """The arguments on the two sides of z = m S(m)/(1 + m) must be equal, and not only up to whole turns."""
        number, side, drift, jumps = self.ar.number, _side(z), product.shape.drift, product.shape.jumps
        if not _side(m) == side != 0:
            raise LostPrecision(_OFF_BRANCH)
        height, own_turns, diagonals = m.value.imag / arb.pi(), _turns(m.value, side), []
        excess = own_turns - _turns(z.value, side) - number(drift) * height
        yield from ((weight, height), (-weight * drift, height * m.value.real))
        if jumps != 0:
            excess -= number(jumps) * (pull := (m.value / (1 + m.value)).imag / arb.pi())
            yield from ((weight * jumps, pull), (-weight * jumps, _turns(1 + m.value, side)))
        for root, exponent in product.z_powers.items():
            excess -= number(exponent) * (turns := _turns(number(root) + m.value, side))
            yield from ((-weight * exponent, height), (weight * exponent * root, turns))
        for node, count in product.implicit:
            if not isinstance(node, Diagonal | Sum):
                raise PrecisionError(f"A factor of the kind {type(node).__name__} can't be enclosed.")
            growth, share, w = m * (1 / number(node.width)) + 1, weight * count * node.width, next(self.unknowns)
            if isinstance(node, Sum):
                y, w = w, w / growth ** (1 + node.rho)
                yield from self._sum(node, growth, y, w, side, share)
            else:
                diagonals.append((node.law, w.value.real))
                yield from self._diagonal(node.law, w.value, side, share)
            if _side(w) != side and not is_single(product):  # whose w is z times a positive number
                raise LostPrecision(_OFF_BRANCH)
            excess += number(count) * (_turns(w.value, side) + (turns := _turns(growth.value, side)) - own_turns)
            yield -share, turns
        if not abs(excess) < 1:
            raise LostPrecision(_OFF_BRANCH)
        self.outermost = diagonals  # the outermost product is the last to finish

    def _diagonal(self, law: Measure, w: acb, side: int, weight: sp.Expr) -> Iterator[tuple[sp.Expr, arb]]:
        """Im T = -E arg(1 - wK)."""
        enclosed = next(self.laws)
        if w.imag == 0 and law.is_discrete:
            yield from ((weight * mass, _turns(1 - w * self.ar.number(at), side)) for at, mass in law.atoms)
        elif enclosed.gap_sign:
            yield weight * law.positive_mass, _turns(acb(enclosed.gap_sign), side)
        else:
            yield weight, enclosed.mean_angle(w) * (side if w.imag == 0 else 1) / arb.pi()

    def _sum(self, node: Sum, growth: Jet, y: Jet, w: Jet, side: int, weight: sp.Expr) -> Iterator[tuple[sp.Expr, arb]]:
        """T - (1 + ρ) log(1 + m) adds, where ``growth`` is 1 + m. Each summand is at z_i = ±y/(1 + u_i)^(1+ρ).

        At ρ = 0 the subordination functions are ±1/z_i. At ρ = 1 they are the roots of 1/z_i with one G = √y.
        """
        is_positive, power = w.value.real > 0, 1 + node.rho
        root = (w.value if is_positive else -w.value).sqrt()
        argument = Jet(acb(-side) if is_positive else acb(0, 1)) / w.through(root, root / w.value / 2)  # above the axis
        yield weight * power, _turns(growth.value, side)
        yield -weight * node.variance, y.value.real * y.value.imag / arb.pi()
        for own in node.summands:
            u = next(self.unknowns)
            z = y * own.sign / (u + 1) ** power
            if not (_side(argument * (u + 1) / growth) == 1 if node.rho else _side(z) == own.sign * side):
                raise LostPrecision(_OFF_BRANCH)
            yield from self.product(own.product, u, z, weight * own.count)
            yield -weight * own.count * power, _turns(1 + u.value, _side(z))
