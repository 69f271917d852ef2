"""Truncated power series over any exact ring, with the interface of flint's own series."""

from collections.abc import Iterable
from typing import Any

from flint import fmpq


class Series:
    """A series known to ``prec`` terms. Coefficients need only +, * and multiplication by a fraction.

    >>> Series([0, 1, -1], prec=5).reversion().coefficients
    [0, 1, 1, 2, 5]
    """

    def __init__(self, coefficients: Iterable[Any], prec: int) -> None:
        self.coefficients = [*coefficients, *[0] * prec][:prec]
        self.prec = prec

    def __getitem__(self, power: int) -> Any:
        return self.coefficients[power]

    def __add__(self, other: Any) -> "Series":
        other = other if isinstance(other, Series) else Series([other], self.prec)
        return Series((a + b for a, b in zip(self.coefficients, other.coefficients, strict=True)), self.prec)

    def __mul__(self, other: Any) -> "Series":
        if not isinstance(other, Series):
            return Series((a * other for a in self.coefficients), self.prec)
        return Series((_convolved(self, other, j, 0) for j in range(self.prec)), self.prec)

    def derivative(self) -> "Series":
        return Series((self[j] * j for j in range(1, self.prec)), self.prec)

    def integral(self) -> "Series":
        return Series([0, *(self[j] * fmpq(1, j + 1) for j in range(self.prec))], self.prec)

    def exp(self) -> "Series":
        """For a series that starts with 0."""
        rates, result = Series((self[j] * j for j in range(self.prec)), self.prec), [1]
        for j in range(1, self.prec):
            result.append(_convolved(rates, result, j, 1) * fmpq(1, j))
        return Series(result, self.prec)

    def log(self) -> "Series":
        """For a series that starts with 1."""
        rates: list[Any] = []
        for j in range(self.prec - 1):
            rates.append(self[j + 1] * (j + 1) + _convolved(self, rates, j, 1) * -1)
        return Series(rates, self.prec).integral()

    def reversion(self) -> "Series":
        """The functional inverse of a series that starts with 0, 1, by Lagrange's formula."""
        logarithm = Series(self.coefficients[1:], self.prec).log().coefficients
        powers = ((Series(logarithm, j) * -j).exp()[j - 1] * fmpq(1, j) for j in range(1, self.prec))
        return Series([0, *powers], self.prec)


def _convolved(left: Any, right: Any, power: int, start: int) -> Any:
    return sum(left[j] * right[power - j] for j in range(start, power + 1) if left[j])
