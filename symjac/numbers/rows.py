"""Several arrays that share their first axis, handled as one table."""

from typing import Self

import numpy as np

from symjac.numbers.arithmetic import Values


class Rows:
    """A base for dataclasses whose fields are all such arrays."""

    def __getitem__(self, rows: Values) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
