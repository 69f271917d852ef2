"""A data set: its rows as given, their lengths, and the angles between them.

An inner product loses a small angle, so the gap 1 - |ρ| comes from the first of these that is accurate for it: the
inner product of the unit rows, half their squared distance, or Lagrange's identity on the exact rows.
"""

import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

import mpmath
import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symjac.errors import LostPrecision
from symjac.gaussian.dual.correlation import Correlation, reciprocal
from symjac.inputs.exact import exact
from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Mask, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.precision import multi
from symjac.symbolic.constants import is_zero, known_sign, sign

PARALLEL = 1e170  # the cotangent that stands for ρ = 1: its gap is 0 in float64
_LEAST_GAP = 1e-300  # stands for every smaller gap but 0
CHORD_GAP = 2.0**-7  # a smaller gap is measured as a distance, not from an inner product
EXACT_GAP = 2.0**-30  # and a smaller one still from the exact rows
_ROUNDED_GAP = 2.0**-104  # what rounding leaves between parallel rows
_ROUNDED_HEIGHT = 1e-12  # and, with room to spare, between their projections
_MOST_GAIN = 2.0**12  # of a rounding error, by centring a row in float64
_MOST_TOTAL_GAIN = 2.0**15  # and by that and the layers after it
_MOST_CHORD_CELLS = 2**20  # coordinates of differences that are held at once
_FARTHEST_OCTAVE = 450  # of a length whose square float64 holds with room to spare


def _expanded(number: int | sp.Expr) -> int | sp.Expr:
    """An exact number, with a 0 in disguise written as 0."""
    if isinstance(number, int):
        return number
    number = sp.expand(number)
    return 0 if known_sign(number) == 0 else number


def _coprime(ratios: list[tuple[int, int]]) -> tuple[Fraction, tuple[int, ...]]:
    """Pairs of a numerator and a denominator, as a factor times coprime integers that start with a positive one."""
    common = math.lcm(*{below for _, below in ratios})
    numbers = [above * (common // below) for above, below in ratios]
    divisor = math.gcd(*numbers) * (-1 if next(filter(None, numbers), 0) < 0 else 1)
    return Fraction(divisor, common), tuple(number // (divisor or 1) for number in numbers)


def _exact_primitive(row: list[sp.Expr]) -> tuple[sp.Expr, tuple[Any, ...]]:
    """An exact row as a factor times coprime integers or, if its ratios are irrational, a vector that starts with 1."""
    first = next((cell for cell in row if cell != 0), sp.S.Zero)
    ratios = [ratio if (ratio := cell / (first or 1)).is_Rational else sp.expand(sp.radsimp(ratio)) for cell in row]
    if not all(ratio.is_Rational for ratio in ratios):
        return first, tuple(ratios)
    factor, numbers = _coprime([(ratio.p, ratio.q) for ratio in ratios])
    return first * factor, numbers


def _cotangents(gaps: Floats, signs: Floats) -> Floats:
    """cot(θ/2) from 1 - |ρ| and the sign of ρ."""
    large = np.where(gaps >= _LEAST_GAP, np.sqrt((2 - gaps) / gaps), PARALLEL)
    return np.where(signs > 0, large, 1 / large)


def is_tiny_angle(cotangents: Floats) -> Mask:
    """Whether 1 - |ρ| is below `EXACT_GAP`."""
    return (cotangents > math.sqrt(2 / EXACT_GAP)) | (cotangents < math.sqrt(EXACT_GAP / 2))


def has_underflowed(inputs: Correlation) -> Mask:
    """Whether a float64 gap only stands in for one that is smaller still."""
    return (inputs.distance > 0) & (inputs.distance < 2 * _LEAST_GAP)


class Points:
    """Rows from `read_points`. Exact work is done only for the rows that need it.

    A row is centred exactly if, at unit length, it has less than ``least_spread`` about its mean.
    """

    def __init__(self, table: NDArray[Any], least_spread: float = 1 / _MOST_GAIN) -> None:
        self.table, self.least_spread = table, least_spread
        self.table.flags.writeable = False
        self._whole: dict[int, tuple[Any, tuple[Any, ...]]] = {}

    def __len__(self) -> int:
        return len(self.table)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Points, (self.table,)

    @cached_property
    def rows(self) -> tuple[tuple[sp.Expr, ...], ...]:
        return tuple(tuple(exact(cell, "points") for cell in row) for row in self.table)

    def _primitive(self, index: int) -> tuple[Any, tuple[Any, ...]]:
        """A row as a factor times a vector that parallel rows share: coprime integers, if it can be."""
        if index not in self._whole:
            row = self.table[index].tolist()
            if self.table.dtype == object:
                self._whole[index] = _exact_primitive(row)
            else:
                self._whole[index] = _coprime([Decimal(repr(cell)).as_integer_ratio() for cell in row])
        return self._whole[index]

    def _vectors(self, indices: Any) -> NDArray[Any]:
        return np.array([self._primitive(index)[1] for index in indices], dtype=object)

    def _signs(self, indices: Any) -> Indices:
        return np.array([sign(self._primitive(index)[0]) or 1 for index in indices])

    @cached_property
    def _polar(self) -> tuple[Floats, Floats, Floats]:
        """Unit rows, and each row's length as a number near 1 and a power of two."""
        if self.table.dtype == object:
            with multi(64).working() as ar:
                balls = ar.array(self.table)
                exponents = np.array([mpmath.mag(max(abs(row))) if any(row != 0) else 0 for row in balls])
                scaled = ar.floats(balls * ar.array([ar.two_to(-int(e)) for e in exponents])[:, None])
        else:
            exponents = np.frexp(np.abs(self.table).max(axis=1))[1]
            scaled = np.ldexp(self.table, -exponents[:, None])
        lengths = np.linalg.norm(scaled, axis=1)
        return scaled * reciprocal(lengths)[:, None], lengths, exponents

    @property
    def directions(self) -> Floats:
        """Unit rows in float64. A zero row stays zero."""
        return self._polar[0]

    @cached_property
    def is_constant(self) -> Mask:
        """The rows whose coordinates are all equal."""
        return (self.table == self.table[:, :1]).all(axis=1)

    @cached_property
    def centred(self) -> "Points":
        """The directions less their means, in float64. Where that cancels, the exact row is centred."""
        rows = (self.directions - self.directions.mean(axis=1, keepdims=True)) * ~self.is_constant[:, None]
        if (flat := np.flatnonzero((np.linalg.norm(rows, axis=1) < self.least_spread) & ~self.is_constant)).size:
            vectors, dimension = self._vectors(flat.tolist()), rows.shape[1]
            with multi(64).working() as ar:
                lengths = ar.sqrt(ar.array((vectors * vectors).sum(axis=1, keepdims=True))) * dimension
                spreads = ar.array(vectors * dimension - vectors.sum(axis=1, keepdims=True))
                rows[flat] = ar.floats(spreads / lengths) * self._signs(flat.tolist())[:, None]
            if np.abs(rows[flat]).max(axis=1).min() < 2.0**-_FARTHEST_OCTAVE:
                raise LostPrecision("a point's spread is near the end of float64's range")
        return _Centred(rows - rows.mean(axis=1, keepdims=True), self)  # what rounding has left of a large mean

    def bearing(self, growth: float) -> "Points":
        """The same points, with `centred` rows accurate enough for a network that magnifies an angle this much."""
        spreads, least = np.exp(self.centred.log_norms), min(growth / _MOST_TOTAL_GAIN, 1 / 2)
        return Points(self.table, least) if np.any((self.least_spread <= spreads) & (spreads < least)) else self

    def less_means(self) -> "Points":
        """The rows themselves less their means, in float64."""
        return Points(self.centred.table * self._lengths[:, None])

    def centred_cotangents(self, left: Indices, right: Indices, rho: Floats) -> Floats:
        """The `cotangents` of pairs of `centred` rows, from the cosines ``rho`` before centring unless that cancels."""
        means, gains = self.directions.mean(axis=1), reciprocal(np.exp(self.centred.log_norms))
        gain = gains[left] * gains[right]
        rho = (rho - self.table.shape[1] * means[left] * means[right]) * gain
        result, close = np.sqrt((1 + rho) / (1 - rho)), np.flatnonzero(1 - abs(rho) < CHORD_GAP * gain)
        result[close] = self.centred.pair_cotangents(left[close], right[close])
        return result

    @property
    def is_zero(self) -> Mask:
        return self._polar[1] == 0

    @property
    def log_norms(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self._polar[1]) + self._polar[2] * math.log(2)

    @cached_property
    def _lengths(self) -> Floats:
        if np.abs(self._polar[2]).max() > _FARTHEST_OCTAVE:
            raise LostPrecision("a point's length is near the end of float64's range")
        return np.ldexp(*self._polar[1:])

    def mean_squares(self, ar: Arithmetic, indices: Any) -> Reals:
        """|x|²/d."""
        if ar.is_float:
            return self._lengths[indices] ** 2 / self.table.shape[1]
        factors, vectors = ar.array([self._primitive(index)[0] for index in indices]), self._vectors(indices)
        return ar.settle(factors * factors * ar.array((vectors * vectors).sum(axis=1)) / self.table.shape[1])

    def means(self, ar: Arithmetic, indices: Indices) -> Reals:
        """The mean of each row's coordinates."""
        if ar.is_float:
            return self._lengths[indices] * self.directions[indices].mean(axis=1)
        totals = (self._primitive(index)[0] * sum(self._primitive(index)[1]) for index in indices)
        return ar.settle(ar.array(list(totals)) / self.table.shape[1])

    def exact_products(self, left: Indices, right: Indices) -> tuple[NDArray[Any], NDArray[Any]]:
        """Exact p and s with ρ = p/√s, for each pair of rows."""
        used, index = np.unique(np.append(left, right), return_inverse=True)
        vectors, signs = self._vectors(used.tolist()), self._signs(used.tolist())
        first, second, squares = index[: len(left)], index[len(left) :], (vectors * vectors).sum(axis=1)
        if len(used) ** 2 < 16 * len(left) and set(map(type, vectors.flat)) == {int}:
            from flint import fmpz_mat

            matrix = fmpz_mat(vectors.tolist())
            products = np.array(list(map(int, (matrix * matrix.transpose()).entries())), dtype=object)
            dots = products[first * len(used) + second]
        else:
            dots = np.array([vectors[i] @ vectors[j] for i, j in zip(first, second, strict=True)], dtype=object)
        return dots * (signs[first] * signs[second]).astype(object), squares[first] * squares[second]

    def correlations(self, ar: Arithmetic, left: Indices, right: Indices) -> Correlation:
        """The cosines between pairs of rows, from exact arithmetic, in multiprecision or in balls."""
        if not len(left):
            return Correlation.of(ar.zeros(0))
        dots, squares = self.exact_products(left, right)
        areas, dots = list(map(_expanded, squares - dots * dots)), ar.array(list(map(_expanded, dots)))
        to_unit = reciprocal(ar.sqrt(ar.array(squares)))
        rho = dots * to_unit
        distance = ar.array(areas) * to_unit * to_unit / (1 + abs(rho))
        return Correlation.near_end(rho, np.where((rho > 0) | (rho < 0), distance, 1 - abs(rho)))

    def cotangents(self, rows: Indices, columns: Indices, *, upper: bool) -> Floats:
        """cot(θ/2) for the angles θ between these rows and columns. With ``upper``, NaN on and below the diagonal.

        It stays in float64, so an angle carries an absolute error of one rounding, as the rows themselves do.
        """
        rho = self.directions[rows] @ self.directions[columns].T
        if upper:
            rho[np.tri(len(rows), dtype=bool)] = np.nan
        result = 1 + rho
        np.sqrt(np.divide(result, 1 - rho, out=result), out=result)
        if max(np.fmax.reduce(rho, axis=None), -np.fmin.reduce(rho, axis=None)) > 1 - CHORD_GAP:
            i, j = np.nonzero(np.abs(rho) > 1 - CHORD_GAP)
            result[i, j] = self.pair_cotangents(rows[i], columns[j])
        return result

    def pair_cotangents(self, left: Indices, right: Indices) -> Floats:
        """The same for single pairs of rows, from the chord to the nearer end."""
        result, step = np.empty(len(left)), 1 + _MOST_CHORD_CELLS // self.table.shape[1]
        for some in (slice(start, start + step) for start in range(0, len(left), step)):
            first, second = self.directions[left[some]], self.directions[right[some]]
            signs = np.copysign(1, np.einsum("ij,ij->i", first, second))
            chords = first - signs[:, None] * second
            gaps = np.einsum("ij,ij->i", chords, chords) / 2
            result[some] = _cotangents(np.where(gaps < _ROUNDED_GAP, 0, gaps), signs)
        return result

    @cached_property
    def _first_copies(self) -> Indices:
        """For each row, and then for its negative, the first of all these that equals it."""
        first: dict[tuple[Any, ...], int] = {}
        rows = (tuple(row.tolist()) for table in (self.table, -self.table) for row in table)
        return np.array([first.setdefault(row, index) for index, row in enumerate(rows)]).reshape(2, -1)

    def differ(self, left: Indices, right: Indices) -> Mask:
        """Whether the two rows of each pair differ in more than their sign."""
        return (self._first_copies[:, left] != self._first_copies[0, right]).all(axis=0)

    def sharpened(self, left: Indices, right: Indices, cotangents: Floats) -> Floats:
        """The `cotangents` of these pairs of rows, with each tiny angle taken from the exact rows."""
        result, tiny = cotangents.copy(), np.flatnonzero(is_tiny_angle(cotangents))
        for some in np.array_split(tiny, 1 + len(tiny) * self.table.shape[1] // _MOST_CHORD_CELLS):
            if some.size and (differ := some[self.differ(left[some], right[some])]).size:
                with multi(64).working() as ar:
                    gaps = self.correlations(ar, left[differ], right[differ]).distance
                    gaps = np.maximum(ar.floats(gaps), _LEAST_GAP * (gaps > 0))
                result[differ] = _cotangents(gaps, cotangents[differ] - 1)
        return result

    @cached_property
    def _heights(self) -> Floats:
        """Parallel rows project alike, so few others need an exact look."""
        return np.abs(self.directions @ np.cos(np.arange(1, self.table.shape[1] + 1) ** 2))

    def parallel_pairs(self) -> list[tuple[int, int, int]]:
        """(i, j, sign) for each row i that is an exact multiple of an earlier row, the first being j."""
        order = np.argsort(self._heights)
        close = np.flatnonzero(np.diff(self._heights[order]) < _ROUNDED_HEIGHT)
        first: dict[tuple[Any, ...], int] = {}
        suspects = np.union1d(order[close], order[close + 1]).tolist()
        pairs = [(i, first.setdefault(self._primitive(i)[1], i)) for i in suspects]
        return [(i, j, int(self._signs([i, j]).prod())) for i, j in pairs if i != j]

    def near_copies(self, rows: range, columns: range) -> tuple[Indices, Indices]:
        """The pairs of rows that are equal up to sign but for a difference that float64 may round away."""
        keys = self._heights + self.log_norms
        left, right = np.nonzero(np.abs(keys[rows, None] - keys[columns]) < _ROUNDED_HEIGHT)
        left, right = left + rows.start, right + columns.start
        left, right = left[differ := self.differ(left, right)], right[differ]
        are_parallel = np.isin(self.pair_cotangents(left, right), [PARALLEL, 1 / PARALLEL])
        return left[are_parallel], right[are_parallel]

    def rank(self, indices: Any) -> int:
        """The exact rank of these rows."""
        from flint import fmpz_mat

        vectors = self._vectors(indices)
        if set(map(type, vectors.flat)) == {int}:
            return int(fmpz_mat(vectors.tolist()).rank())
        return int(sp.Matrix(vectors.tolist()).rank(iszerofunc=is_zero))


class _Centred(Points):
    """Rounded directions of the centred rows of ``whole``, whose exact angles come from those rows."""

    def __init__(self, table: Floats, whole: Points) -> None:
        super().__init__(table)
        self.whole = whole

    def _primitive(self, index: int) -> tuple[Any, tuple[Any, ...]]:
        factor, vector = self.whole._primitive(index)
        total = sum(vector)
        return factor, tuple(cell * len(vector) - total for cell in vector)

    def differ(self, left: Indices, right: Indices) -> Mask:
        return self.whole.differ(left, right)
