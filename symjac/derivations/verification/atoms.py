"""Atoms, measured as poles of the solver's Stieltjes transform f, with no rule for where they are or what they weigh.

    ε Im f(a + iε) = ∫ ε²/((λ - a)² + ε²) ν(dλ)    and    ξ f(-ξ) = ∫ ξ/(λ + ξ) ν(dλ)

fall to the mass at a as ε → 0, and to the mass at 0 as ξ → 0.
"""

import math
from collections.abc import Iterator
from contextlib import suppress

import mpmath
import numpy as np
import sympy as sp

from symjac.derivations.verification.trials import Comparison, TrialRun, against_limit
from symjac.errors import PrecisionError
from symjac.free.distribution.distribution import Distribution
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.product import Product, merge
from symjac.free.transform.measure import Discrete, Measure, gathered
from symjac.inputs.exact import exact
from symjac.numerics.arithmetic import Floats, Mask
from symjac.symbolic.powers import held

LEAST_SOUGHT = 1 / 100  # the search for an atom that no formula lists finds any of this mass
_SEARCHED_DECADES = 8  # below the mean
_GATHERED_DIGITS = 6  # of the place at which a law's continuous part is gathered
_FLOAT_RANGE = 1e250  # the search runs in float64, so the mean must be within this factor of 1
_RESOLVED = 1e-9  # the least width of an interval that float64 surely tells from a point
_ZOOM, _ZOOMS = 8, 10  # the search splits a cell into so many, so many times


def _with_atoms_alone(law: Measure) -> Measure:
    """The law with its continuous part, and all else away from 0, gathered near its mean. That keeps its rank."""
    if law.is_discrete:
        return law
    mean = Distribution(Diagonal(law)).mean(digits=_GATHERED_DIGITS)
    place = exact(mpmath.nstr(mean, _GATHERED_DIGITS), "a mean") / law.positive_mass
    return Discrete(gathered([(sp.S.Zero, law.zero_mass), (place, law.positive_mass)]))


def _masses_at_zero(trial: TrialRun, product: Product) -> Iterator[list[mpmath.mpf]]:
    """The atom at 0 depends on the ranks alone, and no quadrature need follow ξ down to where it shows.

    The mass below ξ falls about like ξ^(1/factors), which sets the first ξ. Each later one has 8 times its decades.
    """
    law = Distribution(product.mapped(lambda number: number, _with_atoms_alone))
    mean, factors = exact(mpmath.nstr(law.mean(digits=1), 1), "the mean"), sum(count for _, count in product.nodes)
    masses = []
    for decades in (sp.ceiling(2 * trial.working * (factors + 1) * 8**k) for k in range(3)):
        masses.append(1 + law.mgf(-(held(sp.Integer(10), decades) ** decades) / mean, digits=trial.working))
        yield masses[-1:]
    if masses[-2] - masses[-1] > trial.tolerance:  # the density reaches 0, with much of its mass lower still
        for power in (12, trial.working, trial.working + 5):  # that mass may fall as slowly as 1/log λ
            yield [law.log().cdf(-(10**power), digits=trial.working)]


def _masses_at(trial: TrialRun, law: Distribution, location: sp.Expr) -> Iterator[list[mpmath.mpf]]:
    for decades in ((trial.working // 2 + 1) * 2**k for k in range(4)):
        centre = exact(trial.longer(decades).value(location), "an atom")
        offset = centre / 10**decades
        yield [law.stieltjes(centre + sp.I * offset, digits=trial.working).imag * trial.value(offset)]


def _intervals(trial: TrialRun, law: Distribution) -> Floats:
    """Those of the density, in log λ. One with no width at the trial's digits is an atom that the solver has met."""
    found: list[tuple[float, float]] = []
    with suppress(PrecisionError):  # the solver refuses a part of the support that no precision tells from a point
        rough = law.log().intervals()
        found = [(low, high) for low, high in rough if high - low > _RESOLVED]
        if len(found) < len(rough):
            found = [(a, b) for a, b in law.log().intervals(digits=trial.working) if b - a > trial.tolerance]
    return np.reshape(np.array(found, dtype=float), (-1, 2))


def _unlisted(trial: TrialRun, law: Distribution, mean: float, listed: Floats) -> Floats:
    """Places off the density's intervals where mass gathers at a point. ``listed`` has rows (location, mass).

    Cells of log λ are split again and again, and those are dropped in which ε Im f shows little mass.
    """
    intervals = _intervals(trial, law)
    width = 1 / _ZOOM
    cells = math.log(mean) + np.arange(-_SEARCHED_DECADES * math.log(10), width - math.log(LEAST_SOUGHT), width)

    def inside(margin: float) -> Mask:
        within = (cells[:, None] > intervals[:, 0] + margin) & (cells[:, None] < intervals[:, 1] - margin)
        return np.asarray(within.any(axis=1))

    for _ in range(_ZOOMS):
        if not (cells := cells[~inside(width)]).size:
            return cells
        points = np.exp(cells) * (1 + 1j * width)
        rest = law.stieltjes(points) - (listed[:, 1] / (listed[:, 0] - points[:, None])).sum(axis=1)
        heavy = cells[points.imag * rest.imag > LEAST_SOUGHT / 2]
        cells = (heavy[:, None] + width * ((np.arange(_ZOOM) + 1 / 2) / _ZOOM - 1 / 2)).ravel()
        width /= _ZOOM
    return np.exp(cells[~inside(-_ZOOM * width / LEAST_SOUGHT)])


def atom_comparisons(
    trial: TrialRun, law: Distribution, atoms: list[tuple[sp.Expr, sp.Expr]], mean: mpmath.mpf
) -> Iterator[Comparison]:
    """The formulas' mass against the measured one: at 0, at each listed place, and wherever else there is some."""
    found: dict[sp.Expr, mpmath.mpf] = {sp.S.Zero: mpmath.mpf(0)}
    for location, mass in atoms:
        same = (at for at in found if abs(trial.value(at - location)) <= trial.value(at) * trial.tolerance)
        place = next(same, location)
        found[place] = found.get(place, 0) + trial.value(mass)
    for place, mass in found.items():
        masses = _masses_at_zero(trial, merge(law.product)) if place == 0 else _masses_at(trial, law, place)
        yield from against_limit(trial, [mass], masses, [1])
    listed = np.array([(float(trial.value(place)), float(mass)) for place, mass in found.items()])
    if 1 / _FLOAT_RANGE < mean < _FLOAT_RANGE and np.isfinite(listed).all():
        for place in _unlisted(trial, law, float(mean), listed)[:1]:
            yield Comparison(0, law.stieltjes(place * (1 + 1e-7j)).imag * place * 1e-7, 1)
