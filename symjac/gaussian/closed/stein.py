"""Expectations of terms in one or two Gaussian variables, by three rules.

An exponential tilts the Gaussian into another. Stein's lemma, E x_i F = μ_i E F + Σ_j Σ_ij E ∂_j F, lowers
a power. The derivative of a switch is a density, so it conditions the Gaussian on that switch's argument
being zero. What is left at the end is the mean of at most two signs.
"""

from collections import Counter
from itertools import product

import sympy as sp

from symjac.gaussian.closed.algebra import Algebra, Form
from symjac.gaussian.closed.terms import MOST_DEGREE, MOST_TERMS, OutsideClass, Switch, Terms
from symjac.symbolic.special import BivariateNormal

Placed = tuple[int, Switch]  # a switch, and the variable that it is a function of


class NormalLaw:
    """A normal law, perhaps degenerate, that remembers the expectations taken under it."""

    def __init__(self, algebra: Algebra, mean: list[Form], covariance: list[list[Form]]) -> None:
        self.algebra, self.mean, self.covariance = algebra, mean, covariance
        self._moments: dict[tuple[tuple[int, ...], tuple[Placed, ...]], Form] = {}
        self._tilts: dict[tuple[int, sp.Expr, sp.Expr], tuple[Form, NormalLaw]] = {}
        self._conditions: dict[Placed, tuple[Form, NormalLaw]] = {}

    def _updated(self, i: int, shift: Form, shrink: Form) -> "NormalLaw":
        column = self.covariance[i]
        mean = [centre + shift * c for centre, c in zip(self.mean, column, strict=True)]
        rows = zip(self.covariance, column, strict=True)
        covariance = [[e - shrink * c * d for e, d in zip(row, column, strict=True)] for row, c in rows]
        return NormalLaw(self.algebra, mean, covariance)

    def tilted(self, i: int, decay: sp.Expr, rate: sp.Expr) -> tuple[Form, "NormalLaw"]:
        """The mean of exp(-decay x_i² + rate x_i), and the law weighted by it."""
        if decay == 0 and rate == 0:
            return self.algebra.one, self
        if (i, decay, rate) not in self._tilts:
            a, b = self.algebra.form(decay), self.algebra.form(rate)
            centre, variance = self.mean[i], self.covariance[i][i]
            widening = 2 * a * variance + 1
            exponent = (b * b * variance / 2 + b * centre - a * centre * centre) / widening
            weight = self.algebra.form(sp.exp(exponent.expression())) / widening.sqrt()
            self._tilts[i, decay, rate] = (weight, self._updated(i, (b - 2 * a * centre) / widening, 2 * a / widening))
        return self._tilts[i, decay, rate]

    def _argument(self, placed: Placed) -> tuple[Form, Form, Form]:
        """A switch's slope, and the mean and variance of its argument."""
        i, switch = placed
        slope = self.algebra.form(switch.slope)
        return (slope, slope * self.mean[i] + switch.offset, slope * slope * self.covariance[i][i] + switch.noise)

    def _conditioned(self, placed: Placed) -> tuple[Form, "NormalLaw"]:
        """The mean of a switch's derivative, and the law weighted by that derivative."""
        if placed not in self._conditions:
            slope, centre, variance = self._argument(placed)
            height = sp.sqrt(2 / sp.pi) * sp.exp((-centre * centre / variance / 2).expression())
            law = self._updated(placed[0], -slope * centre / variance, slope * slope / variance)
            self._conditions[placed] = slope * height / variance.sqrt(), law
        return self._conditions[placed]

    def moment(self, powers: tuple[int, ...], switches: tuple[Placed, ...]) -> Form:
        """E Π x_i^powers_i × the switches."""
        if (powers, switches) not in self._moments:
            i = next((i for i, power in enumerate(powers) if power), None)
            value = self._signs(switches) if i is None else self._stein(i, _lowered(powers, i), switches)
            self._moments[powers, switches] = value
        return self._moments[powers, switches]

    def _stein(self, i: int, powers: tuple[int, ...], switches: tuple[Placed, ...]) -> Form:
        total = self.mean[i] * self.moment(powers, switches) if self.mean[i] else self.algebra.zero
        column = self.covariance[i]
        for j, power in enumerate(powers):
            if power and column[j]:
                total += column[j] * power * self.moment(_lowered(powers, j), switches)
        for placed, count in Counter(switches).items():
            if column[placed[0]]:
                weight, law = self._conditioned(placed)
                at = switches.index(placed)
                total += column[placed[0]] * count * weight * law.moment(powers, switches[:at] + switches[at + 1 :])
        return total

    def _signs(self, switches: tuple[Placed, ...]) -> Form:
        """The mean of a product of switches."""
        algebra = self.algebra
        if not switches:
            return algebra.one
        if len(switches) > 1:
            for at, (i, _) in enumerate(switches):
                others = switches[:at] + switches[at + 1 :]
                if not any(self.covariance[i][j] for j, _ in others):
                    return self._signs(switches[at : at + 1]) * self.moment((0,) * len(self.mean), others)
        slopes, centres, variances = zip(*map(self._argument, switches), strict=True)
        if len(switches) % 2 and not any(centres):
            return algebra.zero
        if len(switches) > 2:
            raise OutsideClass
        scales = [variance.sqrt() for variance in variances]
        ends = [(centre / scale).expression() for centre, scale in zip(centres, scales, strict=True)]
        singles = algebra.form(sum(sp.erf(end / sp.sqrt(2)) for end in ends))
        if len(switches) == 1:
            return singles
        rho = slopes[0] * slopes[1] * self.covariance[switches[0][0]][switches[1][0]] / (scales[0] * scales[1])
        return algebra.form(BivariateNormal(*ends, rho.expression())) * 4 - singles - 1

    def expect(self, *functions: Terms) -> Form:
        """E Π f_i(x_i), for real functions."""
        degree = sum(max((term.power for term in terms), default=0) for terms in functions)
        if degree > MOST_DEGREE // len(functions) ** 2 or len(functions[0]) ** len(functions) > MOST_TERMS:
            raise OutsideClass
        total = self.algebra.zero
        for choice in product(*(terms.items() for terms in functions)):
            law, weight = self, self.algebra.one
            for i, (term, coefficient) in enumerate(choice):
                mass, law = law.tilted(i, term.a, term.b)
                weight *= mass * coefficient
            switches = tuple((i, switch) for i, (term, _) in enumerate(choice) for switch in term.switches)
            total += weight * law.moment(tuple(term.power for term, _ in choice), switches)
        return total


def _lowered(powers: tuple[int, ...], i: int) -> tuple[int, ...]:
    return (*powers[:i], powers[i] - 1, *powers[i + 1 :])


def written(form: Form) -> sp.Expr:
    """A real result, with erfc in place of erf wherever that makes it shorter."""
    form = form.real()
    for function in form.functions():
        if function.func in (sp.erf, sp.erfc):
            other = sp.erfc if function.func == sp.erf else sp.erf
            form = min(form, form.replaced({function: 1 - other(*function.args)}), key=lambda f: len(f.terms))
    return form.expression()
