"""`pdf`, `cdf` and `top_edge`: a law's values on the real axis, with proved bounds.

The ordinary solver finds a root, and `system` proves it. Nothing that the solver computes is trusted.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp
from flint import arb

from symjac import limits
from symjac.api.networks import Network
from symjac.api.spectra import Law
from symjac.boundary import public
from symjac.check.bounds import read_digits, report_bounds
from symjac.check.spectra.level_sets import level_set
from symjac.check.spectra.system import EnclosedPoint, is_single, proved_point
from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.free.distribution.scales import LawScale
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.product import Product, merge
from symjac.free.spectrum import Spectrum
from symjac.free.transform.measure import Measure, SlopeLaw
from symjac.gaussian.enclosed.moments import proved_integrand, proved_pieces
from symjac.inputs.exact import exact
from symjac.inputs.guards import call, power
from symjac.messages import shorten
from symjac.numerics.arithmetic import Arithmetic, Complex
from symjac.numerics.evaluation import evaluator
from symjac.numerics.precision import bits_for, multi
from symjac.reports.claims import Claim
from symjac.symbolic.constants import try_sign
from symjac.symbolic.intervals import rational
from symjac.symbols import x

MOST_FACTORS = 200  # distinct ones, each with an unknown and a proved quadrature rule
_MOST_EXTRA_BITS = 4000  # for a root that is very close to the real axis, or to the end of its range
_UPPER_SHARE = sp.Rational(1, 1024)  # of the margin about an edge, which leaves room for the lower bound by w

_ROOT = "Krawczyk's test on the equations of subordination, with the root proved to be the limit from above."
_EDGE = "No mass lies above the upper bound, and some lies above the lower one. " + _ROOT


@dataclass(frozen=True)
class _Subject:
    """A law, with its factors as they were written. None is merged with another that it only equals to rounding."""

    spectrum: Spectrum
    product: Product
    scale: LawScale

    @staticmethod
    def of(law: Any) -> "_Subject":
        law = law.spectrum() if isinstance(law, Network) else law
        if not isinstance(law, Law):
            raise InputError(f"Expected a law, from sj.laws or Network.spectrum(), or a Network; got {shorten(law)}.")
        product = merge(law.product)
        limits.at_most(len(product.nodes), MOST_FACTORS, "the distinct factors of a law whose values are proved")
        return _Subject(Spectrum(product), product, law.scale)

    @property
    def falls(self) -> bool:
        """Whether the law's own variable X falls as λ rises."""
        return _sign(self.scale.factor) * self.scale.power < 0

    def reduced(self, point: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """The g of `LawScale`, and λ, at a value of X. Past the ends of X's range, λ is negative or infinite."""
        g = (point - self.scale.shift) / self.scale.factor
        if self.scale.logarithmic:
            return g, call(sp.exp, g / self.scale.power)
        if (side := _sign(g)) > 0:
            return g, power(g, sp.Rational(1 / self.scale.power))
        return g, sp.Integer(side) if self.scale.power > 0 else sp.oo

    def place(self, ar: Arithmetic, eigenvalue: arb) -> arb:
        """X at a positive λ."""
        return eigenvalue if self.scale == LawScale() else self.scale.from_log(ar, eigenvalue.log())

    def at(self, ar: Arithmetic, eigenvalue: sp.Expr) -> EnclosedPoint:
        """The values at a λ > 0. An atom there counts as above it if X falls, and otherwise as below."""
        for law in self.product.laws:
            if isinstance(law, SlopeLaw):
                proved_pieces(law.formula)
        if self.product.is_atomic:
            atoms = self.product.positive_atoms()
            above = sp.Add(*(mass for at, mass in atoms if _sign(at - eigenvalue) + self.falls > 0))
            return EnclosedPoint(arb(0), ar.number(1 - above), ar.number(above))
        if is_single(self.product) and (own := self.product.implicit[0][0].own_law):
            width = self.product.implicit[0][0].width  # the rest of the mass is at 0
            found = level_set(ar, own, ar.number(eigenvalue * width / self.product.explicit.mean))
            density, below, above = (ar.number(width) * value for value in found[:3])
            return EnclosedPoint(density, below + ar.number(1 - width), above)
        if (bits := self._guess(ar.bits, eigenvalue)[1]) > ar.bits + _MOST_EXTRA_BITS:
            raise PrecisionError("The point is too far out in a tail.")
        with ar.longer(32 * math.ceil(bits / 32)).working() as longer:
            guess = self._guess(longer.bits, eigenvalue)[0]
            return proved_point(longer, self.product, longer.number(eigenvalue), guess)

    def _guess(self, bits: int, eigenvalue: sp.Expr) -> tuple[list[Complex], float]:
        """The solver's root, and the precision in which its proof is likely to give these bits.

        The box about the root has half of that precision. It must keep clear of the real axis and of the ends of m's
        range, and be wider than the quadrature's error, which grows with w. In the lower tail, the mass is about as
        small as the distance d from m to its end, and is a difference of angles that are known to width²/d².
        """
        with multi(bits).working() as ar:
            axis = self.spectrum.solver().on_axis(ar, ar.log(ar.array([eigenvalue])), np.arange(1))
            if not axis.found.all():
                raise LostPrecision("The solver found no root to prove. The point may be an edge or an atom.")
            guess = [axis.m[0], *(row[0] for row in axis.eq.tree.unknowns(axis.solution.x, 0))]
            nodes = axis.eq.by_node(axis.solution.x[:, 0]).items()
            tail = _bits_of([1 / axis.rest[0]])
            lost = max(tail, _bits_of([guess[0], *(own / own.imag for own in guess if own.imag != 0)]))
            lost += _bits_of(w * node.law.moments(ar, 1)[0] for node, w in nodes if isinstance(node, Diagonal))
            return guess, max(bits + max(lost, 3 * tail) - 16, 2 * lost + 48)


def _bits_of(numbers: Iterable[Complex]) -> float:
    """Of the whole part of the largest."""
    return float(max([arb(1), *(abs(number).mid() for number in numbers)]).log()) / math.log(2)


def _sign(number: sp.Expr) -> int:
    if (sign := try_sign(number)) is None:
        raise PrecisionError(f"The sign of {shorten(number)} can't be proved.")
    return sign


def _claim(name: str, method: str, law: Any, digits: Any, enclose: Callable[[Arithmetic], arb]) -> Claim:
    (claim,) = report_bounds(name, shorten(law), method, digits, lambda ar: {name: enclose(ar)})
    return claim


@public
def pdf(law: Any, x: Any, digits: int = 30) -> Claim:
    """Proved bounds on the density Im m(1/x + i0)/(πx) of a law, or of a network's spectrum, at the point ``x``.

    The claim's ``bounds`` agree to ``digits``, and are both 0 in a gap. At an edge it is undecided.

    >>> import symjac as sj
    >>> pdf(sj.laws.marchenko_pastur(), 2, digits=8).to_dict()["bounds"]  # 1/(2π)
    ['0.1591549430', '0.1591549431']
    """
    subject, point = _Subject.of(law), exact(x, "x")

    def enclose(ar: Arithmetic) -> arb:
        g, eigenvalue = subject.reduced(point)
        if eigenvalue == 0:
            raise PrecisionError("The equations have no root where λ is 0.")
        if eigenvalue in (-1, sp.oo):
            return arb(0)
        return subject.at(ar, eigenvalue).density / subject.scale.speed(ar, ar.number(g))

    return _claim(f"pdf({point})", _ROOT, law, digits, enclose)


@public
def cdf(law: Any, x: Any, digits: int = 30) -> Claim:
    """Proved bounds on P(X ≤ x), atoms included, for a law or a network's spectrum.

    The mass above λ is -E arg(1 - zλ')/π at z = 1/λ + i0. The claim's ``bounds`` agree to ``digits``.

    >>> import symjac as sj
    >>> cdf(sj.laws.marchenko_pastur(), 2, digits=8).to_dict()["bounds"]  # 1/2 + 1/π
    ['0.8183098861', '0.8183098862']
    """
    subject, point = _Subject.of(law), exact(x, "x")

    def enclose(ar: Arithmetic) -> arb:
        eigenvalue = subject.reduced(point)[1]
        if eigenvalue == 0 and not subject.falls:
            return reduce(arb.max, (ar.number(1 - rank) for rank in subject.product.ranks))
        if eigenvalue in (-1, 0, sp.oo):
            return arb(int(subject.falls == (eigenvalue != sp.oo)))
        found = subject.at(ar, eigenvalue)
        return (found.above if subject.falls else found.below).nonnegative_part()

    return _claim(f"cdf({point})", _ROOT, law, digits, enclose)


def _highest_value(ar: Arithmetic, law: Measure) -> arb:
    """A lower bound on the top of a diagonal's support: its atoms, and its values beside each kink and far out."""
    found = [ar.number(at) for at, mass in law.atoms if ar.number(mass) > 0]
    for piece in proved_integrand(law.formula, 0, 2) if isinstance(law, SlopeLaw) else ():
        low, high = ar.number(piece.lower), ar.number(piece.upper)
        far = (side * ar.two_to(j) for j in (8, 16, ar.bits) for side in (-1, 1))
        points = (low + ar.eps * (16 + 16 * abs(low)), high - ar.eps * (16 + 16 * abs(high)), *far)
        found += [evaluator(piece.value, x).plain(ar, point) for point in points if low < point < high]
    return max((value.lower() for value in found if value.is_finite()), default=arb(0))


@public
def top_edge(law: Any, digits: int = 30) -> Claim:
    """Proved bounds on the highest point of the support, which may be an atom, of a law or a network's spectrum.

    The claim's ``bounds`` agree to ``digits``. It is undecided if the support is unbounded.

    >>> import symjac as sj
    >>> top_edge(sj.Network("linear", depth=2), digits=8).to_dict()["bounds"]  # 3³/2²
    ['6.749999999', '6.750000001']
    """
    subject, digits = _Subject.of(law), read_digits(digits)

    def enclose(ar: Arithmetic) -> arb:
        """Prove that no mass lies just above the solver's edge, and that some lies beyond a point just below it."""
        product = subject.product
        if subject.falls:
            raise PrecisionError("The top of a reflected or inverted law is a bottom edge, which is not covered.")
        if product.is_atomic:
            return subject.place(ar, reduce(arb.max, (ar.number(at) for at, _ in product.positive_atoms())))
        top = Law(product, spectrum=subject.spectrum).support(digits=digits + 20)[1]
        if top == math.inf:
            raise PrecisionError("The support seems to be unbounded.")
        place, near = (subject.place(ar, ar.number(top) * factor) for factor in (1, 1.001))
        size = min(1.0, float(abs(place) / (near - place)) / 1000 + 2.0**-30)  # where X is small, λ needs more digits
        margin = sp.Rational(size) / 2 ** (bits_for(digits) + 3)
        lower, upper = (rational(ar.number(top)) * (1 + share * margin) for share in (-1, _UPPER_SHARE))
        outside = subject.at(ar, upper)
        if not (outside.above == 0 and outside.density == 0):
            raise PrecisionError("Some mass may lie above the edge that the solver found.")
        # Each w/z rises with z, and w stays below 1/sup K all the way to the edge. So the edge is at least λ w sup K.
        floors = (w * _highest_value(ar, law) for law, w in outside.diagonals)
        if not any(ar.number(upper) * floor > ar.number(lower) for floor in floors):
            inside = subject.at(ar, lower)
            if not (inside.above > 0 or inside.density > 0):
                raise PrecisionError("No mass could be proved just below the edge that the solver found.")
        return subject.place(ar, ar.number(lower).union(ar.number(upper)))

    return _claim("top edge", _EDGE, law, digits, enclose)
