"""Sums, shifts and compressions of laws, as trees.

The solver works on [0, ∞). A law that reaches below 0 is therefore an exact *offset* plus a tree, which lies a little
above 0, so that its lowest edge is the end of an ordinary gap.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import sympy as sp

from symjac.errors import InputError
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.explicit import Explicit
from symjac.free.nodes.halfplane import reflected, upper_half
from symjac.free.nodes.node import Tree
from symjac.free.nodes.product import Product, counted, merge
from symjac.free.spectrum import Spectrum
from symjac.free.sums.node import Sum
from symjac.free.transform.measure import Discrete, gathered
from symjac.numerics.arithmetic import Arithmetic, Complexes, Reals
from symjac.numerics.precision import climb
from symjac.symbolic.constants import ordered, sign

Terms = Iterable[tuple[Tree, sp.Expr]]  # trees with their coefficients
_Summands = list[tuple[Tree, sp.Expr, sp.Expr]]  # trees with their coefficients and counts

_MARGIN = sp.Rational(9, 8)  # an offset is at least this many times as far below 0 as the support can be


def _sign(coefficient: sp.Expr) -> int:
    """A coefficient with symbols is positive, unless their assumptions make it negative."""
    return sign(coefficient) if coefficient.is_number else -1 if coefficient.is_negative else 1


def scaled(tree: Tree, factor: sp.Expr) -> Tree:
    return tree if factor == 1 else Product(((tree, sp.S.One), (Explicit(factor), sp.S.One)))


def _bound(product: Product) -> sp.Expr | None:
    """An upper bound on atoms, Wishart matrices, and their sums and products. Norms multiply, and they add."""
    form = product.explicit
    if form.drift != 0 or form.jumps != 0 or not all(a.is_positive and e.is_integer for a, e in form.powers):
        return None
    factors = [form.mean, *((2 + 2 / a) ** e for a, e in form.powers if not e.is_negative)]  # (1 + 1/√a)² is less
    for node, count in product.implicit:
        if isinstance(node, Diagonal) and node.law.is_discrete and node.width == 1:
            factors.append(sp.Add(*(at for at, _ in node.law.atoms)) ** count)
        elif isinstance(node, Sum) and node.rho == 0 and node.width == 1:
            terms = (copies * _above_support(part) for part, copies in node.parts)
            factors.append(sp.Add(*terms, node.shift, node.variance, 1) ** count)
        else:
            return None
    return sp.Mul(*factors)


def _above_support(tree: Tree) -> sp.Expr:
    """A short rational number above the support, or a rational formula for a law with symbols."""
    if (bound := _bound(merge(tree))) is not None and not bound.is_number:
        return bound

    def log_top(ar: Arithmetic) -> float:
        return float(Spectrum(tree).support(ar).extreme(1).log_position)

    if not math.isfinite(top := climb(log_top) / math.log(2)):
        raise InputError("A law with no top edge can't be subtracted in a sum: the result would have no lowest point.")
    return math.ceil(2 ** (top % 1) * 8) * sp.Integer(2) ** (math.floor(top) - 3)


def _scalar_and_rest(tree: Tree) -> tuple[sp.Expr, list[tuple[Tree, sp.Expr]]]:
    """A tree as a number times other trees. Only products are opened: a network's layers stay unlisted."""
    if not isinstance(tree, Product) or any(count != 1 for _, count in tree.parts):
        if climb(lambda ar: merge(tree, ar)).is_constant:  # as are orthogonal layers with no activation
            return merge(tree).explicit.mean, []
        return sp.S.One, [(tree, sp.S.One)]
    opened = [_scalar_and_rest(part) for part, _ in tree.parts]
    return sp.Mul(*(number for number, _ in opened)), [pair for _, rest in opened for pair in rest]


def _flattened(terms: Terms) -> tuple[_Summands, sp.Expr, sp.Expr]:
    """The summands with their coefficients and counts, the constant, and the semicircle's variance."""
    summands, shift, variance = [], sp.S.Zero, sp.S.Zero
    for tree, coefficient in terms:
        number, rest = _scalar_and_rest(tree)
        factor, only = coefficient * number, rest[0][0] if len(rest) == 1 else None
        if not rest or _sign(factor) == 0:
            shift += factor
        elif isinstance(only, Sum) and only.rho == 0 and only.width == 1:
            for side, parts in ((1, only.parts), (-1, only.subtracted)):
                summands += [(part, side * factor, count) for part, count in parts]
            shift, variance = shift + factor * only.shift, variance + factor**2 * only.variance
        else:
            summands.append((only or Product(tuple(rest)), factor, sp.S.One))
    return summands, shift, variance


def _atoms(tree: Tree) -> list[tuple[sp.Expr, sp.Expr]]:
    """The atoms of a law that has nothing else, with one at 0 that may have no mass."""
    if not (product := climb(lambda ar: merge(tree, ar))).is_atomic:
        return []
    return [*product.positive_atoms(), (sp.S.Zero, 1 - sp.Add(*(mass for _, mass in product.positive_atoms())))]


def _summed(summands: _Summands, shift: sp.Expr, variance: sp.Expr, *, touches_zero: bool = False) -> Tree:
    """The tree of a sum that is known to be positive. One summand alone is no convolution, and may need no `Sum`."""
    if not summands and variance == 0:
        return Explicit(shift)
    if len(summands) == 1 and summands[0][2] == 1 and variance == 0:
        [(tree, factor, _)] = summands
        if shift == 0:
            return scaled(tree, factor)
        if atoms := _atoms(tree):
            return Diagonal(Discrete(gathered([(factor * at + shift, mass) for at, mass in atoms])))
        law = tree.law if isinstance(tree, Diagonal) and tree.width == 1 else None
        if law and (factor * shift).is_number and (moved := law.affine(factor, shift)):
            return Diagonal(moved)
    parts, subtracted = (
        counted((scaled(tree, side * factor), count) for tree, factor, count in summands if _sign(factor) == side)
        for side in (1, -1)
    )
    return Sum(0, parts, subtracted=subtracted, shift=shift, variance=variance, touches_zero=touches_zero)


def added(terms: Terms, variance: sp.Expr = sp.S.Zero) -> tuple[Tree, sp.Expr]:
    """A tree and an offset that add up to Σ coefficient · λ_i, for free λ_i and a free centred semicircle.

    Constants go into the offset, since a large one would leave the tree's law narrow in log λ.
    """
    summands, shift, own = _flattened(terms)
    for index, (tree, factor, count) in enumerate(summands):
        # Atoms are mirrored, as -λ = (top - λ) - top. Their lowest edge is then at 0, where nothing cancels.
        places = [at for at, _ in atoms if at != 0] if _sign(factor) < 0 and (atoms := _atoms(tree)) else []
        if len(places) == 1 or (places and all(at.is_number for at in places)):
            top = ordered(places)[-1]
            mirror = Diagonal(Discrete(gathered([(top - at, mass) for at, mass in atoms])))
            summands[index], shift = (mirror, -factor, count), shift + factor * count * top
    depths = (-factor * count * _above_support(tree) for tree, factor, count in summands if _sign(factor) < 0)
    radius = 2 * sp.sqrt(variance + own)
    if summands and not radius.is_number:  # SymPy would not cancel the root out of the moments
        radius = 1 + variance + own
    depth = _MARGIN * sp.Add(radius, *depths)
    if not summands and depth == 0:  # a constant
        return (Explicit(shift), sp.S.Zero) if shift.is_positive else (Explicit(sp.S.One), shift - 1)
    return _summed(summands, depth, variance + own), shift - depth


def semicircle(variance: sp.Expr) -> tuple[Tree, sp.Expr]:
    """A tree and an offset that add up to the centred semicircle law."""
    return added((), variance)


def shifted(tree: Tree, shift: sp.Expr, *, touches_zero: bool = False) -> Tree:
    """The tree of λ + shift. Its support must be above 0, or else it ``touches_zero``, with no atom there."""
    summands, own, variance = _flattened([(tree, sp.S.One)])
    return _summed(summands, own + shift, variance, touches_zero=touches_zero)


def without_constant_terms(tree: Tree) -> Tree:
    """The same law with its sums built again, since values for symbols can make a term a constant, or 0."""
    if isinstance(tree, Product):
        return Product(tuple((without_constant_terms(part), count) for part, count in tree.parts))
    if not (isinstance(tree, Sum) and tree.rho == 0 and tree.width == 1):
        return tree
    summands, shift = [], tree.shift
    for own in tree.summands:
        if 0 in own.product.ranks:
            continue
        if (product := merge(part := without_constant_terms(own.product))).is_constant:
            shift += own.sign * own.count * product.explicit.mean
        else:
            summands.append((part, sp.Integer(own.sign), own.count))
    if not summands and shift == 0 and tree.variance == 0:
        raise InputError("At these values a sum is a constant. Give the law its values first, and derive again.")
    return _summed(summands, shift, tree.variance, touches_zero=tree.touches_zero)


def r_transform(ar: Arithmetic, tree: Tree, factor: sp.Expr, shift: sp.Expr, y: Complexes) -> tuple[Complexes, Reals]:
    """R(y) for factor · λ + shift, and the size of its terms: R adds, and that of a X is a R(a y).

    A real y stands for the limit from above.
    """
    summands, own_shift, variance = _flattened([(tree, factor)])
    points, below = upper_half(ar, np.ravel(y))
    terms = [0 * points + ar.number(shift + own_shift), points * ar.number(variance)]
    for part, coefficient, count in summands:
        is_turned, scale = np.full(len(points), _sign(coefficient) < 0), abs(ar.number(coefficient))
        values = Spectrum(part).r_transform(ar, np.where(is_turned, -ar.conj(points), points) * scale)
        terms.append(reflected(ar, values, is_turned) * ar.number(coefficient * count))
    total, size = np.sum(terms, axis=0), np.sum(np.abs(terms), axis=0)
    return reflected(ar, total, below).reshape(np.shape(y)), size.reshape(np.shape(y))


def compressed(tree: Tree, share: sp.Expr) -> Tree:
    """The law of a corner with this share of the rows and columns, in a random basis: S(share · m), or R(share · y)."""
    summands, shift, variance = _flattened([(tree, sp.S.One)])
    if share == 1 or not (summands or variance != 0):
        return tree
    if isinstance(tree, Explicit) and tree.jumps == 0:
        return replace(tree, powers=tuple((root / share, e) for root, e in tree.powers), drift=tree.drift * share)
    if isinstance(tree, Diagonal):
        return replace(tree, width=tree.width / share)
    return _summed([(own, factor * share, count / share) for own, factor, count in summands], shift, variance * share)
