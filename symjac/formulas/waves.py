"""Periods, from algebra alone: a formula is periodic if x enters it only through waves of commensurate frequencies."""

from collections.abc import Sequence
from functools import lru_cache

import sympy as sp
from flint import fmpz_mat

from symjac.errors import PrecisionError
from symjac.formulas.derivatives import derivative
from symjac.inputs.guards import call
from symjac.messages import shorten
from symjac.symbolic.constants import try_sign
from symjac.symbolic.intervals import rational
from symjac.symbolic.opaque import enclosure
from symjac.symbols import x

_PHASE_BITS = 1024
WAVES = (sp.sin, sp.cos, sp.tan, sp.cot, sp.sec, sp.csc)


def has_waves(expression: sp.Expr) -> bool:
    return any(wave.has(x) for wave in expression.atoms(*WAVES))


def _as_fraction(ratio: sp.Expr) -> sp.Rational | None:
    """A ratio of frequencies if it is rational, as log 9/log 3 is.

    It is None if it is no fraction with a denominator under 2^`_PHASE_BITS`. Two such waves come that close to any
    two phases.
    """
    if ratio.is_Rational or not ratio.is_number:
        return ratio if ratio.is_Rational else None
    if (ball := enclosure(ratio, 3 * _PHASE_BITS)) is not None:
        guess = (middle := rational(ball.real)).limit_denominator(2**_PHASE_BITS)
        if abs(guess - middle) > rational(ball.real.rad()):
            return None
        if try_sign(ratio - guess) == 0:
            return guess
    raise PrecisionError(f"Can't tell whether the ratio of frequencies {shorten(ratio)} is rational.")


def are_unrelated(periods: Sequence[sp.Expr]) -> bool:
    """Whether Σ n_k/P_k ≠ 0 for all whole n_k, not all 0, up to about 2^`_PHASE_BITS`.

    By Kronecker's theorem such waves come that close to any phases. A relation would be a short vector of the lattice
    below, and the first vector of a reduced basis is within a factor 2^count of the shortest.

    >>> are_unrelated([sp.S.One, sp.sqrt(2), sp.pi]), are_unrelated([sp.S.One, sp.sqrt(2), 1 / (1 + sp.sqrt(2))])
    (True, False)
    """
    bits = 2 * _PHASE_BITS * len(periods)
    if None in (balls := [enclosure(periods[0] / length, 2 * bits) for length in periods]):
        return False
    rows = [[*(int(i == k) for i in range(len(balls))), int(rational(b.real) * 2**bits)] for k, b in enumerate(balls)]
    return bool(max(map(abs, fmpz_mat(rows).lll().tolist()[0])) > 2 ** (_PHASE_BITS + len(periods)))


@lru_cache(maxsize=1024)
def period(expression: sp.Expr) -> sp.Expr | None:
    """A period, though not always the least.

    >>> period(sp.sin(2 * x) + sp.exp(sp.cos(3 * x))), period(sp.sin(x) + sp.sin(sp.sqrt(2) * x))
    (2*pi, None)
    """
    frequencies = []

    def hidden(wave: sp.Expr) -> sp.Expr:
        """Inner waves are hidden first, so a phase may be a multiple of x plus something periodic."""
        if (frequency := derivative(wave.args[0])).has(x, sp.Dummy):
            return wave
        frequencies.append(frequency)
        return sp.Dummy()

    if not has_waves(expression) or expression.replace(lambda u: isinstance(u, WAVES) and u.has(x), hidden).has(x):
        return None
    first, *others = sorted(frequencies, key=sp.default_sort_key)
    ratios = [_as_fraction(other / first) for other in others]
    if None in ratios:
        return None
    return 2 * sp.pi / call(sp.Abs, first) * sp.ilcm(1, 1, *(ratio.q for ratio in ratios if ratio))
