"""A derivation's formulas, held against numbers that come by another route."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import mpmath
import sympy as sp

from symjac.derivations.values import evaluate
from symjac.expectations.single import power_mean
from symjac.formulas.formula import Formula
from symjac.measures.factors import Product
from symjac.numbers.errors import InputError, PrecisionError
from symjac.numbers.precision import bits_for, check_digits, deliver, multi
from symjac.reports.claims import Claim, Status

GUARD_DIGITS = 5

Pairs = Iterable[tuple[Any, Any]]  # a formula's value, and the other route's


def solved(product: Product) -> Any:
    """The numerical law. Deriving alone never pays for the solver's import."""
    from symjac.measures.distribution import Distribution

    return Distribution(product)


@dataclass(frozen=True)
class Trial:
    """Values for the symbols, and the digits to which two routes must agree."""

    values: dict[str, Any]
    digits: int

    def __post_init__(self) -> None:
        if check_digits(self.digits) is None:
            raise InputError("verify needs a number of digits, such as digits=30.")

    @property
    def working(self) -> int:
        return self.digits + GUARD_DIGITS

    def value(self, formula: sp.Expr, **more: Any) -> Any:
        return evaluate(formula, self.values | more, self.working)

    def quadrature(self, formula: Formula, q: sp.Expr, *powers: int) -> Any:
        return deliver(
            lambda ar: power_mean(ar, formula, ar.number(q), *powers, method="quadrature"),
            self.working,
            "A mean",
        )

    def claim(self, name: str, route: str, pairs: Callable[[], Pairs], where: str = "") -> Claim:
        """Supported if every pair agrees, and refuted by the first that doesn't."""
        settings = (f"{symbol} = {value}" for symbol, value in self.values.items() if "[" not in symbol)
        scope = ", ".join(filter(None, [where, *settings]))
        try:
            values = list(pairs())
        except PrecisionError as error:
            return Claim(name, Status.UNDECIDED, scope, str(error))
        with multi(bits_for(self.working)).working():
            for got, expected in values:
                if not abs(got - expected) <= abs(expected) * mpmath.mpf(10) ** -self.digits:
                    witness = {"formula": got, route: expected}
                    return Claim(
                        name,
                        Status.REFUTED,
                        scope,
                        f"Differs from {route}.",
                        witness=witness,
                        digits=self.digits,
                    )
        return Claim(name, Status.SUPPORTED, scope, f"Agrees with {route} to {self.digits} digits.")
