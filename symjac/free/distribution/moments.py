"""Moments and expectations of X = factor · g + shift, each by the route that suits it.

- Whole powers of λ, and polynomials, come from the series of the S-transform.
- E log λ adds over the factors.
- Higher powers of log λ, and other positive powers of λ, are integrals over the negative m.
- Negative powers and formulas are integrals against the density, or for one diagonal along its own curve.
- A law of atoms alone is a finite sum.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symjac.errors import HeavyTail, InputError, LostPrecision, PrecisionError
from symjac.formulas.derivatives import derivative
from symjac.formulas.pieces import Piece, one_sided
from symjac.formulas.shape import limit
from symjac.formulas.singularities import SWITCHES
from symjac.free.distribution.atom_table import AtomTable
from symjac.free.distribution.expectation import continuous_part
from symjac.free.distribution.fractional import SteepStep, log_moments, mean_log_terms, power_moment
from symjac.free.distribution.quantiles import Quantiles
from symjac.free.distribution.scales import LawScale
from symjac.free.distribution.ties import require_true_tie, tie_width
from symjac.free.nodes.explicit import Explicit
from symjac.free.spectrum import Spectrum
from symjac.free.transform.measure import Divergent, Measure
from symjac.gaussian.single.panels import octave
from symjac.inputs.exact import Numbers
from symjac.inputs.guards import substitute
from symjac.numerics.arithmetic import Arithmetic, Floats, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.evaluation import evaluator
from symjac.numerics.precision import EXTRA_BITS_CEILING, SHORTEST_MULTI, climb, deliver_each, require_accuracy
from symjac.symbolic.constants import compare, is_real, ordered, sign
from symjac.symbolic.vanishing import is_undefined
from symjac.symbols import x

_TERM_ERROR = 2**9  # of a computed moment or integral, in units of eps
_ERROR_MARGIN = 2**12  # on the estimated error of an integral against the density
_BULK_LEVELS = np.array([0.02, 0.11, 0.29, 0.47, 0.67, 0.87, 0.98])  # off the round levels at which gaps lie
_FEW_ATOMS = 32
_PLACE_ERROR = 4  # of an atom's place, in units of eps
_SATURATING = {sp.tanh: 1, sp.coth: 1, sp.erf: 2, sp.erfc: 2}  # each is within about exp(-2 |u|^this) of its limit
_SATURATED = 1e6  # an argument beyond which any of them is at its limit in every arithmetic
_LEAST_MARGIN = sp.Rational(1, 8)  # from an order at which the integral over negative m diverges, in float64
_LOG = LawScale(logarithmic=True)


def _value_at(function: sp.Expr, place: sp.Expr, sides: tuple[int, ...]) -> sp.Expr | None:
    """f at an atom. Where it has no value, as x log x has none at 0, it is its one limit from these sides."""
    if not is_undefined(value := substitute(function, {x: place})) and is_real(value):
        return value
    with suppress(PrecisionError):
        if len(limits := {one_sided(function, place, side) for side in sides}) == 1:
            return limits.pop()
    return None


@dataclass(frozen=True, eq=False)
class Moments:
    """``table`` is the law's table if it has no density."""

    spectrum: Spectrum
    scale: LawScale
    table: AtomTable | None

    @property
    def needs_pieces(self) -> bool:
        """Whether a formula is to be evaluated piece by piece, and not just at a few exact atoms."""
        return not self.table or len(self.table.masses) > _FEW_ATOMS

    def uncancelled(
        self, ar: Arithmetic, total: Reals, size: Reals, given: Iterable[sp.Expr] = (), degree: int = 2
    ) -> Reals:
        """A sum whose terms add up to ``size``. What is left of it by rounding alone may be a true 0.

        That is a tie between the law's parameters and the ``given`` numbers.
        """
        total, error = ar.settle(total), _TERM_ERROR * ar.eps * size
        require_accuracy(ar, error, abs(total), "a sum cancels")
        if np.any(is_zero := abs(total) < error):
            require_true_tie(ar, self.spectrum, self.scale, given, degree)
        return np.where(is_zero, 0 * total, total)[()]

    def atoms(self, ar: Arithmetic) -> tuple[Sequence[sp.Expr], Reals]:
        """Each atom's exact λ and its mass, in ascending order of X."""
        if self.table:
            return self.table.eigenvalues, self.table.column(ar, "mass")
        atoms = [(sp.S.Zero, self.spectrum.support(ar).zero_mass)] * self._has_atom_at_zero(ar)
        atoms += ordered(self.spectrum.product(ar).positive_atoms(), key=lambda atom: atom[0])
        atoms = atoms[:: -1 if self.scale.falls else 1]
        return [at for at, _ in atoms], ar.array([mass for _, mass in atoms])

    def places(self, ar: Arithmetic) -> Reals:
        """X at each of those atoms."""
        return self.table.column(ar, "place") if self.table else self.scale.from_exact(ar, self.atoms(ar)[0])

    def _has_atom_at_zero(self, ar: Arithmetic) -> bool:
        return bool(0 in self.table.eigenvalues if self.table else self.spectrum.support(ar).zero_mass != 0)

    @cached_property
    def _bulk(self) -> Floats:
        """Some quantiles of log λ, given that λ > 0."""
        levels = 1 - (1 - _BULK_LEVELS) * max(climb(lambda ar: float(self.spectrum.support(ar).rank)), 1e-12)
        job = Quantiles(self.spectrum, _LOG, Numbers(levels, "p"), rounded=True)
        return np.asarray(deliver_each(job, levels.shape, None, "A quantile"))

    def of_power(self, ar: Arithmetic, power: sp.Expr) -> Real:
        """E λ^power for a real power."""
        if power.is_Integer and power >= 0:
            return self.spectrum.moments(ar, int(power), first=int(power))[0] if power else ar.number(1)
        if sign(power) < 0 and self._has_atom_at_zero(ar):
            return ar.number(math.inf)
        if self.table:
            pairs = [pair for pair in zip(self.table.eigenvalues, self.table.masses, strict=True) if pair[0] != 0]
            eigenvalues, masses = (ar.array(column) for column in zip(*pairs, strict=True))
            total = (masses * ar.exp(ar.number(power) * ar.log(eigenvalues))).sum()
        else:
            try:
                total = self._of_real_power(ar, power)
            except Divergent:
                if sign(power) > 0:
                    raise
                return ar.number(math.inf)
        ar.require_range(total, "a moment", margin=1)
        return total

    def _of_real_power(self, ar: Arithmetic, power: sp.Expr) -> Real:
        """If z(m) has a pole of an order above 1 at m = -c, the mass below λ is at least λ^(1/order)."""
        if sign(power) > 0:
            if compare(power, 1) < 0 or compare(power - math.floor(power), _LEAST_MARGIN) > 0:
                with suppress(HeavyTail, SteepStep):  # this integral needs some higher moments
                    return power_moment(ar, self.spectrum, power)
        elif self.spectrum.product(ar).shape.jumps != 0:  # the mass below λ is about 1/|log λ|
            raise Divergent
        elif (order := sp.Rational(float(self.spectrum.summary(ar).tree.origin_order[0, 0]))) > 1:
            if compare(power * order, -1) <= 0:
                raise Divergent
            if self._own_law(ar):  # along its own curve, the integrand is singular at a zero of the slope
                if compare(1 + power * order, _LEAST_MARGIN) < 0:
                    raise PrecisionError(f"For one slope law with a zero, the order {power} is too near to -1/{order}.")
                return power_moment(ar, self.spectrum, power)
        moments = self if self.scale == LawScale() else Moments(self.spectrum, LawScale(), None)
        return moments.of_formula(ar, x**power, [Piece(sp.S.Zero, sp.oo, x**power)])

    def _of_logs(self, ar: Arithmetic, order: int) -> list[Real]:
        """E (log λ)^k for k = 1..order."""
        with suppress(SteepStep):
            if order > 1:
                return log_moments(ar, self.spectrum, order)
            terms = ar.array(mean_log_terms(ar, self.spectrum.product(ar)))
            return [self.uncancelled(ar, terms.sum(), abs(terms).sum() + 1)]
        moments = Moments(self.spectrum, _LOG, None)
        return [moments.of_formula(ar, x**k, [Piece(-sp.oo, sp.oo, x**k)]) for k in range(1, order + 1)]

    def _of_g(self, ar: Arithmetic, orders: range) -> list[Real]:
        """E g^k for each k ≥ 0."""
        if self.scale.logarithmic:
            if self.spectrum.product(ar).shape.jumps != 0:  # the mass below λ is about 1/|log λ|
                return [ar.number((-1) ** k * math.inf) for k in orders]
            found = [ar.number(1), *self._of_logs(ar, orders[-1])]
            return [found[k] * ar.number(self.scale.power**k) for k in orders]
        if self.scale.power == 1 and len(orders) > 1:
            return [ar.number(1), *self.spectrum.moments(ar, orders[-1])][orders[0] :]
        return [self.of_power(ar, sp.Rational(self.scale.power * k)) for k in orders]

    def whole(self, ar: Arithmetic, order: int) -> Real:
        """E X^order for order ≥ 1, by the binomial theorem."""
        factor, shift = self.scale.factor, self.scale.shift
        if self.scale.logarithmic and self._has_atom_at_zero(ar):
            return ar.number((-sign(factor)) ** order * math.inf)
        if self.table and self.scale != LawScale():
            terms = self.table.column(ar, "mass") * ar.power(self.table.column(ar, "place"), order)
        else:
            orders = range(order if shift == 0 else 0, order + 1)
            moments = self._of_g(ar, orders)
            if not ar.isfinite(moments[-1]):
                return moments[-1] if sign(factor) ** order > 0 else -moments[-1]
            terms = ar.array([math.comb(order, k) * factor**k * shift ** (order - k) for k in orders]) * moments
        ar.require_range(abs(terms).sum(), "a moment", margin=1, zero_ok=self.scale.logarithmic)
        return self.uncancelled(ar, terms.sum(), abs(terms).sum(), degree=max(order, 2))

    def variance(self, ar: Arithmetic) -> Real:
        if self.scale.logarithmic and self._has_atom_at_zero(ar):
            return ar.number(math.inf)
        if self.scale.bare == LawScale():
            variance = self.spectrum.variance(ar)
        elif self.table:
            variance = AtomTable(self.spectrum.product(ar), self.scale.bare).variance(ar)
        else:
            mean, second = self._of_g(ar, range(1, 3))
            if not ar.isfinite(second):
                return second
            variance, error = ar.settle(second - mean * mean), 2 * _TERM_ERROR * ar.eps * second
            require_accuracy(ar, error, variance, "the variance cancels")
            if not error < variance:
                raise LostPrecision("the variance cancels")
        scaled = variance * ar.number(self.scale.factor**2)
        ar.require_range(scaled, "the variance", margin=1, zero_ok=variance == 0)
        return scaled

    def _at_atoms(self, ar: Arithmetic, function: sp.Expr, pieces: Sequence[Piece]) -> tuple[Real, Real]:
        """The sum of f times the mass over the atoms, and its size, which counts what rounding their places does to f.

        At or near the end of a piece, f is taken exactly.
        """
        eigenvalues, masses = self.atoms(ar)
        values, blurs = np.full(len(masses), None), ar.zeros(len(masses))
        for piece in pieces if len(masses) > _FEW_ATOMS else ():
            places = self.places(ar)
            margin = ar.sqrt(ar.eps) * abs(places)
            inside = (places - margin > ar.number(piece.lower)) & (places + margin < ar.number(piece.upper))
            if inside.any():
                values[inside] = evaluator(piece.value, x)(ar, places[inside])
                blurs[inside] = abs(evaluator(x * derivative(piece.value), x)(ar, places[inside]))
        for row in (row for row, value in enumerate(values) if value is None):
            place = self.scale.exact(eigenvalues[row])
            if place in (sp.oo, -sp.oo):
                value = limit(pieces[0 if place < 0 else -1].value if pieces else function, sign(place))
            else:
                value = _value_at(
                    function, place, (-1 if self.scale.falls else 1,) if eigenvalues[row] == 0 else (-1, 1)
                )
            if value is None or not is_real(value):
                raise InputError(f"The function is not real and finite at the law's atom at {float(place):.6g}.")
            values[row] = ar.number(value)
        terms, blur = ar.array(values) * masses, (masses * blurs).sum() * _PLACE_ERROR / _TERM_ERROR
        return terms.sum() + ar.number(0), abs(terms).sum() + blur + ar.number(0)

    def _own_law(self, ar: Arithmetic) -> Measure | None:
        """The law of a diagonal that λ is a multiple of."""
        product = self.spectrum.product(ar)
        if len(product.implicit) != 1 or product.shape != Explicit(sp.S.One):
            return None
        ((node, count),) = product.implicit
        return node.own_law if count == node.width == 1 else None

    def _continuous_part(self, ar: Arithmetic, function: sp.Expr, pieces: Sequence[Piece]) -> tuple[Real, Real]:
        """A multiple of one diagonal has a density with singularities inside, and its own variable has none."""
        if law := self._own_law(ar):
            multiple = self.spectrum.product(ar).explicit.mean
            try:
                return law.continuous_mean(ar, substitute(function, {x: self.scale.exact(multiple * x)}))
            except (LostPrecision, Divergent):
                raise
            except (InputError, PrecisionError) as error:  # such as kinks of f that recur along a periodic slope
                if isinstance(error, HeavyTail):
                    raise Divergent from None
        total, size, estimate = continuous_part(ar, self.spectrum, self.scale, pieces, self._bulk)
        # Beside an infinite density the solver leaves more than rounding of a true 0, so the size counts that too.
        noise = 0 if ar.is_float else min(_ERROR_MARGIN * estimate, tie_width(ar) * size)
        return total, size + noise / (_TERM_ERROR * ar.eps)

    def _numbers_in(self, ar: Arithmetic, formulas: Sequence[sp.Expr]) -> Iterator[sp.Expr]:
        """The formulas, and for each sum in them a number as small as its least term is beside its greatest.

        A function such as tanh is a sum of its limit and a rest, which may be tiny all over the law.
        """
        yield from formulas
        with ar.longer(SHORTEST_MULTI).working() as own:
            logs = np.empty(0) if self.table else self._bulk
            places = np.append(self.scale.from_log(own, own.array(logs)), self.places(own))
            for terms in [formulas, *(part.args for formula in formulas for part in formula.atoms(sp.Add))]:
                smooth = (evaluator(term, x)(own, places) for term in terms if not term.has(*SWITCHES))
                sizes = [np.nanmax(octave(own, abs(values)), initial=-np.inf) for values in smooth]
                if finite := [size for size in sizes if np.isfinite(size)]:
                    yield sp.S.Half ** min(math.ceil(max(finite) - min(finite)), EXTRA_BITS_CEILING)
            for part in (part for formula in formulas for part in formula.atoms(*_SATURATING)):
                if not part.has(*SWITCHES):
                    least = np.nanmin(own.floats(abs(evaluator(part.args[0], x)(own, places))), initial=_SATURATED)
                    yield sp.S.Half ** min(math.ceil(3 * least ** _SATURATING[part.func]), EXTRA_BITS_CEILING)

    def of_polynomial(self, ar: Arithmetic, polynomial: sp.Expr) -> Real:
        """E p(X), where X is linear in λ."""
        coefficients = sp.Poly(substitute(polynomial, {x: self.scale.exact(x)}), x).all_coeffs()[::-1]
        terms = ar.array(coefficients) * ar.array([1, *self.spectrum.moments(ar, len(coefficients) - 1)])
        ar.require_range(abs(terms).sum(), "an expectation", margin=1)
        return self.uncancelled(ar, terms.sum(), abs(terms).sum(), self._numbers_in(ar, [polynomial]), len(terms))

    def of_formula(self, ar: Arithmetic, function: sp.Expr, pieces: Sequence[Piece]) -> Real:
        """E f(X), given the analytic pieces of f over the support."""
        total, size = self._at_atoms(ar, function, pieces)
        if not self.table:
            integral, integral_size = self._continuous_part(ar, function, pieces)
            total, size = total + integral, size + integral_size
        ar.require_range(size, "an expectation", zero_ok=self.table is not None)
        return self.uncancelled(ar, total, size, self._numbers_in(ar, [piece.value for piece in pieces] or [function]))
