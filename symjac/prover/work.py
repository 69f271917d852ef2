"""The budget of a proof. Work is counted, and not timed, so a verdict is the same on every machine."""

MOST_WORK = 4_000_000  # of one check; a unit is about one operation on balls
RANGE, SERIES, BUILDING = 12, 12, 40  # units for one part of a term: its range, its Taylor series, or to build it


class Exhausted(Exception):
    """The budget is spent."""


class TooLarge(Exception):
    """A number or a polynomial would be too large to write out."""


class Work:
    """What is left to spend. A part of a proof may get a ``share`` of it."""

    def __init__(self, units: int = MOST_WORK, whole: "Work | None" = None) -> None:
        self.left, self.whole = units, whole

    def share(self, units: int) -> "Work":
        return Work(units, self)

    def spend(self, units: int) -> None:
        self.left -= units
        if self.whole is not None:
            self.whole.spend(units)
        if self.left < 0:
            raise Exhausted
