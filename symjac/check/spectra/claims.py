"""`pdf`, `cdf` and `top_edge`: a law's values on the real axis, with proved bounds.

The ordinary solver finds a root, and `system` proves it. Nothing that the solver computes is trusted.
"""

import math
from collections.abc import Callable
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
from symjac.check.spectra.level_sets import LevelSet
from symjac.check.spectra.system import Guess, ProvedRoot, is_single
from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.free.distribution.scales import Scale
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.product import Product, merge
from symjac.free.spectrum import Spectrum
from symjac.free.transform.measure import Measure, SlopeLaw
from symjac.gaussian.enclosed.moments import proved_integrand, proved_pieces
from symjac.inputs.exact import exact
from symjac.inputs.guards import call, power
from symjac.messages import shorten
from symjac.numerics.arithmetic import Arithmetic
from symjac.numerics.evaluation import evaluator
from symjac.numerics.precision import bits_for, multi
from symjac.reports.claims import Claim
from symjac.symbolic.constants import try_sign
from symjac.symbolic.intervals import rational
from symjac.symbols import x

MOST_FACTORS = 200  # distinct ones, each with an unknown and a proved quadrature rule
_MOST_EXTRA_BITS = 2000  # for a root that is very close to the real axis, or to the end of its range
_UPPER_SHARE = sp.Rational(1, 1024)  # of the margin about an edge, which leaves room for the lower bound by w

_ROOT = "Krawczyk's test on the equations of subordination, with the root proved to be the limit from above."
_EDGE = "No mass lies above the upper bound, and some lies above the lower one. " + _ROOT


@dataclass(frozen=True)
class _Subject:
    """A law, with its factors as they were written. None is merged with another that it only equals to rounding."""

    spectrum: Spectrum
    product: Product
    scale: Scale

    @staticmethod
    def of(law: Any) -> "_Subject":
        law = law.spectrum() if isinstance(law, Network) else law
        if not isinstance(law, Law):
            raise InputError(f"Expected a law, from sj.laws or Network.spectrum(), or a Network; got {shorten(law)}.")
        product = merge(law.product)
        limits.at_most(len(product.nodes), MOST_FACTORS, "the distinct factors of a law whose values are proved")
        return _Subject(Spectrum(product), product, law.scale)

    def eigenvalue(self, point: sp.Expr) -> sp.Expr:
        """λ at a value of the law's own variable. It is negative below that variable's range."""
        if self.scale.logarithmic:
            return call(sp.exp, point / self.scale.power)
        return point if try_sign(point) == -1 else power(point, sp.Rational(1 / self.scale.power))

    def at(self, ar: Arithmetic, eigenvalue: sp.Expr) -> ProvedRoot | LevelSet:
        """The density of log λ, and the mass above λ, for λ > 0."""
        for law in self.product.laws:
            if isinstance(law, SlopeLaw):
                proved_pieces(law.formula)
        if self.product.is_atomic:
            atoms = [(_sign(at - eigenvalue), ar.number(mass)) for at, mass in self.product.positive_atoms()]
            return LevelSet(arb(0), sum((mass for side, mass in atoms if side > 0), arb(0)))
        if is_single(self.product) and (own := self.product.implicit[0][0].own_law):
            return LevelSet.of(ar, own, ar.number(eigenvalue / self.product.explicit.mean))
        # The box about the root has half the bits, and must keep clear of the axis and of the poles of the equation.
        extra = self._guess(ar.bits, eigenvalue)[1]
        if extra > _MOST_EXTRA_BITS:
            raise PrecisionError("The point is too far out in a tail.")
        with ar.longer(32 * math.ceil(max(ar.bits + extra - 16, 2 * extra + 48) / 32)).working() as longer:
            return ProvedRoot(longer, self.product, longer.number(eigenvalue), self._guess(longer.bits, eigenvalue)[0])

    def _guess(self, bits: int, eigenvalue: sp.Expr) -> tuple[Guess, float]:
        """The solver's root, and the bits by which it comes near the real axis, a pole, or the end of m's range."""
        with multi(bits).working() as ar:
            axis = self.spectrum.solver().on_axis(ar, ar.log(ar.array([eigenvalue])), np.arange(1))
            if not axis.found.all():
                raise LostPrecision("The solver found no root to prove. The point may be an edge or an atom.")
            unknowns, m = axis.solution.x[:, 0], axis.m[0]
            sizes = [abs(axis.rest[0]), 1 / abs(m), *(abs(own.imag / own) for own in unknowns[:1] if own.imag != 0)]
            own = axis.eq.by_node(unknowns)
            for node, w in own.items():
                sizes += [abs(w.imag / w)] if w.imag != 0 and not is_single(self.product) else []
                sizes += [1 / abs(w * node.law.moments(ar, 1)[0])] if isinstance(node, Diagonal) else []
            return (m, {node: (w, ()) for node, w in own.items()}), -float(min(arb(1), *sizes).log()) / math.log(2)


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
        if (side := _sign(eigenvalue := subject.eigenvalue(point))) == 0:
            raise PrecisionError("The equations have no root at 0.")
        return arb(0) if side < 0 else subject.scale.density(subject.at(ar, eigenvalue).density, ar.number(point))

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
        if (side := _sign(eigenvalue := subject.eigenvalue(point))) > 0:
            return 1 - subject.at(ar, eigenvalue).mass_above
        ranks = [ar.number(rank) for rank in subject.product.ranks]  # the least is the mass away from 0
        return arb(0) if side < 0 else 1 - reduce(arb.min, ranks)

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
        product = subject.product
        if product.is_atomic:
            return _on_scale(ar, subject, reduce(arb.max, (ar.number(at) for at, _ in product.positive_atoms())))
        top = Law(product, spectrum=subject.spectrum).support(digits=digits + 10)[1]
        if top == math.inf:
            raise PrecisionError("The support seems to be unbounded.")
        size = min(1, abs(math.log(top)) + 10.0**-digits) if subject.scale.logarithmic else 1
        margin = sp.Rational(size) / 2 ** (bits_for(digits) + 3)
        lower, upper = (rational(ar.number(top)) * (1 + share * margin) for share in (-1, _UPPER_SHARE))
        above = subject.at(ar, upper)
        if not (above.mass_above == 0 and above.density == 0):
            raise PrecisionError("Some mass may lie above the edge that the solver found.")
        # Each w/z rises with z, and w stays below 1/sup K all the way to the edge. So the edge is at least λ w sup K.
        floors = (
            [w * _highest_value(ar, node.law) for node, w in above.diagonals] if isinstance(above, ProvedRoot) else []
        )
        if not any(ar.number(upper) * floor > ar.number(lower) for floor in floors):
            below = subject.at(ar, lower)
            if not (below.mass_above > 0 or below.density > 0):
                raise PrecisionError("No mass could be proved just below the edge that the solver found.")
        return _on_scale(ar, subject, ar.number(lower).union(ar.number(upper)))

    return _claim("top edge", _EDGE, law, digits, enclose)


def _on_scale(ar: Arithmetic, subject: _Subject, eigenvalue: arb) -> arb:
    return eigenvalue if subject.scale == Scale() else subject.scale.from_log(ar, eigenvalue.log())
