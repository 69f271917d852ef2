"""A trial gives values to a derivation's symbols, and turns comparisons at those values into claims."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import mpmath
import sympy as sp

from symjac.derivations.exact.expressions import Assignment
from symjac.derivations.values import as_number, evaluate
from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.numerics.precision import GUARD_BITS, as_mpmath, bits_for, check_digits, multi
from symjac.reports.claims import Claim, Status

GUARD_DIGITS = 5  # each route is asked for these beyond the digits on which the two must agree

Result = TypeVar("Result")


def once(compute: Callable[[], Result]) -> Callable[[], Result]:
    """A computation that several claims share. It runs once, even if it fails."""
    outcome: list[Any] = []

    def shared() -> Result:
        if not outcome:
            try:
                outcome.append(compute())
            except PrecisionError as error:
                outcome.append(error)
        if isinstance(outcome[0], PrecisionError):
            raise outcome[0]
        return outcome[0]

    return shared


class Comparison(NamedTuple):
    """A formula's value, and the other route's. They must agree beside the latter, or beside ``scale`` if larger."""

    formula: Any
    reference: Any
    scale: Any = 0


@dataclass(frozen=True)
class TrialRun:
    """Values for the symbols, and the digits to which two routes must agree."""

    values: Assignment
    digits: int
    is_quick: bool = False  # whether a formula is evaluated at one precision, with no second to check it

    def __post_init__(self) -> None:
        if (digits := check_digits(self.digits)) is None:
            raise InputError("verify needs a number of digits, such as digits=30.")
        object.__setattr__(self, "digits", digits)

    @property
    def working(self) -> int:
        return self.digits + GUARD_DIGITS

    @property
    def tolerance(self) -> mpmath.mpf:
        return mpmath.mpf(10) ** -self.digits

    def run(self, claims: Callable[["TrialRun"], Iterable[Claim]]) -> tuple[Claim, ...]:
        """Agreement with another route needs no second precision. A difference is confirmed with one."""
        with multi(2 * bits_for(self.working)).working():
            quick = tuple(claims(replace(self, is_quick=True)))
            return tuple(claims(self)) if any(claim.status == Status.REFUTED for claim in quick) else quick

    def longer(self, digits: int) -> "TrialRun":
        """The same trial with these digits more."""
        return replace(self, digits=self.digits + digits)

    def exact(self, formula: sp.Expr) -> sp.Expr:
        return as_number(formula, self.values)

    def value(self, formula: sp.Expr, **more: sp.Expr) -> Any:
        if self.is_quick:
            with suppress(LostPrecision), multi(bits_for(self.digits) + GUARD_BITS).working() as ar:
                value = as_mpmath(ar.number(as_number(formula, self.values | more)), self.working)
                return value.real if value.imag == 0 else value
        return evaluate(formula, self.values | more, self.working)

    def claim(
        self, name: str, route: str, compare: Callable[[], Iterable[Comparison]], where: str = "", through: str = ""
    ) -> Claim:
        """Supported if every comparison agrees, refuted by the first that doesn't, and undecided if a route fails.

        ``route`` names the other side, and ``through`` describes it at more length.
        """
        settings = (f"{symbol} = {value}" for symbol, value in self.values.items() if "[" not in symbol)
        scope = ", ".join(filter(None, [where, *settings]))
        try:
            for got, expected, scale in compare():
                if not abs(got - expected) <= max(abs(expected), scale) * self.tolerance:
                    detail, witness = f"Differs from {through or route}.", {"formula": got, route: expected}
                    return Claim(name, Status.REFUTED, scope, detail, witness=witness, digits=self.digits)
        except PrecisionError as error:
            return Claim(name, Status.UNDECIDED, scope, str(error))
        return Claim(name, Status.SUPPORTED, scope, f"Agrees with {through or route} to {self.digits} digits.")


def against_limit(
    trial: TrialRun, formulas: list[Any], steps: Iterable[list[Any]], scales: list[Any]
) -> list[Comparison]:
    """Formulas' values against a limit. Its steps go on until they agree with those, or else must settle."""

    def agree(first: list[Any], second: list[Any]) -> bool:
        triples = zip(first, second, scales, strict=True)
        return all(abs(a - b) <= abs(scale) * trial.tolerance / 10 for a, b, scale in triples)

    taken = []
    for step in steps:
        taken.append(step)
        if agree(formulas, step):
            break
    else:
        if not agree(*taken[-2:]):
            raise PrecisionError("The solver's values approach their limit too slowly to be compared.")
    return [*map(Comparison, formulas, taken[-1], scales)]
