"""Several arrays that share an axis, handled as one table."""

from typing import Self

import numpy as np

from symjac.numerics.arithmetic import Indices, Mask


class Rows:
    """A base for dataclasses whose fields are arrays that share their first axis."""

    def __getitem__(self, rows: Indices | Mask | slice | int) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


class Columns:
    """A base for dataclasses whose fields are arrays that share their last axis."""

    def __getitem__(self, index: Indices | Mask | slice | int) -> Self:
        return type(self)(*(array[..., index] for array in vars(self).values()))

    def __setitem__(self, index: Indices | Mask | slice | int, other: Self) -> None:
        for array, values in zip(vars(self).values(), vars(other).values(), strict=True):
            array[..., index] = values

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in fields))
