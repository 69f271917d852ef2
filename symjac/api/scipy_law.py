"""A law as one of SciPy's distributions."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

from scipy.integrate import quad
from scipy.stats import rv_continuous

from symjac.errors import InputError, PrecisionError
from symjac.numerics.arithmetic import Floats
from symjac.numerics.float64 import FLOAT

_LEVEL_ERROR = 1e-11  # relative, of a mass that the solver finds
_TIE = 4 * FLOAT.eps  # relative, between a level and a mass that it was rounded from
_TOLERANCE = 1e-8  # of a quadrature, beside the integral of the absolute value
_ROUGHLY = {"epsabs": 0, "epsrel": 0.1}  # for that integral
_MISSED_MASS = 10 * _TOLERANCE


class ScipyLaw(rv_continuous):  # type: ignore[misc]
    """It hands each question to a `Law`. SciPy's own formulas would leave out the atoms, or cancel."""

    def __init__(self, law: Any, **_: Any) -> None:
        low, high = law.support()
        super().__init__(a=low, b=high, name=repr(law))
        self.law = law

    def _updated_ctor_param(self) -> dict[str, Any]:
        return {"law": self.law}

    def _open_support_mask(self, x: Floats) -> Any:
        """SciPy takes the cdf to be 0 at the lower end without asking, which would lose an atom there."""
        return (x == self.a) | (self.a < x) & (x < self.b)

    def _pdf(self, x: Floats) -> Any:
        return self.law.pdf(x)

    def _logpdf(self, x: Floats) -> Any:
        return self.law.logpdf(x)

    def _cdf(self, x: Floats) -> Any:
        return self.law.cdf(x)

    def _sf(self, x: Floats) -> Any:
        return self.law.ccdf(x)

    def _ppf(self, p: Floats) -> Any:
        return self.law.icdf(p)

    def _isf(self, p: Floats) -> Any:
        """1 - p loses the digits of a small p. The mirrored law keeps them, and just above p it avoids a tie."""
        values = self.law.icdf(1 - p)
        is_off = abs(self.law.ccdf(values) - p) > _LEVEL_ERROR * p
        values[is_off] = 0 - (-self.law).icdf((p[is_off] * (1 + _TIE)).clip(max=1))
        return values

    def _munp(self, order: int) -> Any:
        return self.law.moment(int(order))

    def _stats(self, moments: str = "mv") -> tuple[Any, ...]:
        mean, skew, kurtosis = self.law.mean(), None, None
        variance = self.law.variance() if set(moments) - {"m"} else None
        if variance in (0, math.inf):
            skew = kurtosis = math.nan
        elif variance and set(moments) & {"s", "k"}:
            centred = self.law - self.law.mean(digits=20 + math.ceil(math.log10(1 + abs(mean) / math.sqrt(variance))))
            skew = centred.moment(3) / variance**1.5
            kurtosis = centred.moment(4) / variance**2 - 3 if "k" in moments else None
        return mean, variance, skew, kurtosis

    def _entropy(self) -> Any:
        if self.law.atoms():
            raise InputError("A law with an atom has no differential entropy.")
        return -self.expect(self.law.logpdf)

    def expect(
        self,
        func: Callable[[float], float] | None = None,
        args: tuple[()] = (),
        loc: float = 0,
        scale: float = 1,
        lb: float | None = None,
        ub: float | None = None,
        conditional: bool = False,
        **options: Any,
    ) -> float:
        """SciPy's quadrature on each interval of the density, plus the atoms. It must find the law's mass."""
        law, f, low, high = self.law, func or float, -math.inf if lb is None else lb, math.inf if ub is None else ub
        atoms = {at: mass for at, mass in law.atoms() if low <= at <= high}
        ends = [(max(a, low), min(b, high)) for a, b in law.intervals() if max(a, low) < min(b, high)]
        between = law.ccdf(low) - law.ccdf(high) if law.cdf(low) > 0.5 else law.cdf(high) - law.cdf(low)
        whole = max(between + atoms.get(low, 0), 0)
        if conditional and not whole:
            raise InputError(f"The law has no mass between {low} and {high}, so there is nothing to condition on.")
        unit = whole if conditional else 1  # divided out first, since the quadrature's tolerance is absolute
        density = cache(lambda t: math.exp(law.logpdf(t)) / unit)
        found = sum(atoms.values()) / unit + sum(quad(density, a, b, full_output=True)[0] for a, b in ends)
        if not abs(found - whole / unit) < _MISSED_MASS:
            raise PrecisionError("SciPy's quadrature can't resolve this law. Use the law's own expect, with a formula.")
        weighted = cache(lambda t: density(t) and f(t) * density(t))
        size = sum(quad(lambda t: abs(weighted(t)), a, b, full_output=True, **_ROUGHLY)[0] for a, b in ends)
        options.setdefault("epsabs", _TOLERANCE * size or _TOLERANCE)  # SciPy's own would pass any tiny integral
        total = sum(mass / unit * f(at) for at, mass in atoms.items())
        total += sum(quad(weighted, a, b, **options)[0] for a, b in ends)
        return float(total / found if conditional else total)
