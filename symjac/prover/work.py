"""The budget of a proof. Work is counted, and not timed, so a verdict is the same on every machine."""

from collections.abc import Iterator
from contextlib import contextmanager

MOST_WORK = 4_000_000  # of one check; a unit is about one operation on balls
RANGE, SERIES, BUILDING = 12, 12, 40  # units for one part of a term: its range, its Taylor series, or to build it


class Exhausted(Exception):
    """The budget is spent."""


class TooLarge(Exception):
    """A number or a polynomial would be too large to write out."""


class Work:
    """What is left to spend."""

    def __init__(self, units: int = MOST_WORK) -> None:
        self._left, self._reserved = units, 0

    @property
    def left(self) -> int:
        return self._left - self._reserved

    @contextmanager
    def at_most(self, units: int) -> Iterator[None]:
        """A scope that may spend only this much of it."""
        outer, self._reserved = self._reserved, max(self._reserved, self._left - units)
        try:
            yield
        finally:
            self._reserved = outer

    def spend(self, units: int) -> None:
        self._left -= units
        if self._left < self._reserved:
            raise Exhausted
