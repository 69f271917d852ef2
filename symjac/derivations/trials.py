"""Values for a derivation's symbols, at which its formulas are held against numbers from another route."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import mpmath
import sympy as sp

from symjac.derivations.values import evaluate, numerical_sides
from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.formulas.formula import Formula
from symjac.formulas.splitting import trial_parameters
from symjac.free.nodes.factors import Product
from symjac.numerics.precision import GUARD_BITS, as_mpmath, bits_for, check_digits, multi
from symjac.reports.claims import Claim, Status

GUARD_DIGITS = 5
_USUAL = {"weight_var": sp.Rational(3, 2), "bias_var": sp.Rational(1, 10), "q": sp.Rational(7, 10)}

Pairs = Iterable[tuple[Any, Any]]  # a formula's value, and the other route's


def trial_values(symbols: Iterable[sp.Symbol], formulas: Iterable[Formula] = ()) -> dict[str, Any]:
    """Unremarkable values by name. These activations' parameters get those at which their kinks were ordered."""
    values = trial_parameters(sp.Tuple(*symbols))
    values |= {symbol: sp.Integer(5) for symbol in values if symbol.is_integer}
    for formula in formulas:
        values |= trial_parameters(formula.expression)
    return {str(symbol): _USUAL.get(str(symbol), value) for symbol, value in values.items()}


def solved(product: Product) -> Any:
    """The numerical law. Deriving alone never pays for the solver's import."""
    from symjac.free.distribution.distribution import Distribution

    return Distribution(product)


@dataclass(frozen=True)
class Trial:
    """Values for the symbols, and the digits to which two routes must agree."""

    values: dict[str, Any]
    digits: int
    is_quick: bool = False  # whether a formula is evaluated at one precision, with no second to check it

    def __post_init__(self) -> None:
        if check_digits(self.digits) is None:
            raise InputError("verify needs a number of digits, such as digits=30.")

    @property
    def working(self) -> int:
        return self.digits + GUARD_DIGITS

    def run(self, claims: Callable[["Trial"], Iterable[Claim]]) -> tuple[Claim, ...]:
        """Agreement with another route needs no second precision. Anything less is tried again with one."""
        quick = tuple(claims(replace(self, is_quick=True)))
        return quick if all(claim.status == Status.SUPPORTED for claim in quick) else tuple(claims(self))

    def value(self, formula: sp.Expr, **more: Any) -> Any:
        if self.is_quick:
            [number] = numerical_sides(formula, self.values | more)
            with suppress(LostPrecision), multi(bits_for(self.digits) + GUARD_BITS).working() as ar:
                value = as_mpmath(ar.number(number), self.working)
                return value.real if value.imag == 0 else value
        return evaluate(formula, self.values | more, self.working)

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
                        name, Status.REFUTED, scope, f"Differs from {route}.", witness=witness, digits=self.digits
                    )
        return Claim(name, Status.SUPPORTED, scope, f"Agrees with {route} to {self.digits} digits.")
