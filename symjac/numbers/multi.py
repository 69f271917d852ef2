"""Multiprecision and ball arithmetic on flint. The only module that touches global precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import cache
from itertools import chain
from operator import attrgetter, methodcaller
from typing import Any

import flint
import mpmath
import numpy as np
import sympy as sp
from flint import acb, acb_mat, arb, arb_mat
from mpmath.libmp import from_man_exp
from numpy.typing import NDArray

from symjac.numbers.arithmetic import LOCK, Arithmetic, Mask, Unary, Values
from symjac.numbers.errors import LostPrecision

_complex, _angle = np.frompyfunc(acb, 2, 1), np.frompyfunc(arb.atan2, 2, 1)
_real, _imag = np.frompyfunc(attrgetter("real"), 1, 1), np.frompyfunc(attrgetter("imag"), 1, 1)


@cache
def _method(name: str) -> Any:
    each = np.frompyfunc(methodcaller(name), 1, 1)

    def apply(values: Values) -> Values:
        try:
            return each(values)
        except AttributeError:  # np.where and np.minimum let plain numbers in
            return each(values + arb(0))

    return apply


def _midpoints(values: Values) -> Values:
    """The most frequent method, spelt out because that is twice as fast."""
    try:
        if not isinstance(values, np.ndarray):
            return values.mid()
        return np.fromiter([ball.mid() for ball in values.flat], object, values.size).reshape(values.shape)[()]
    except AttributeError:
        return _method("mid")(values)


@contextmanager
def series_length(terms: int) -> Iterator[None]:
    """Let flint's power series keep this many terms; it cuts them silently otherwise."""
    with LOCK:
        saved, flint.ctx.cap = flint.ctx.cap, terms
        try:
            yield
        finally:
            flint.ctx.cap = saved


class Balls(Arithmetic):
    """Every result encloses the true value. A comparison is True only when it is certain."""

    is_float = False
    is_rigorous = True
    negligible = 0.0

    def __init__(self, bits: int) -> None:
        self.bits = bits

    @contextmanager
    def working(self) -> Iterator[Arithmetic]:
        with LOCK, np.errstate(all="ignore"), mpmath.workprec(self.bits):
            saved, flint.ctx.prec = flint.ctx.prec, self.bits
            try:
                yield self
            finally:
                flint.ctx.prec = saved

    @property
    def pi(self) -> Values:
        return arb.pi()

    def two_to(self, exponent: int) -> Values:
        return arb((1, exponent))

    def number(self, value: Any) -> Values:
        if isinstance(value, arb | acb):
            return value
        if isinstance(value, sp.Rational | Fraction):
            return self.settle(arb(flint.fmpq(int(value.numerator), int(value.denominator))))
        if isinstance(value, sp.Expr):
            from symjac.numbers.evaluation import constant

            return self.settle(constant(self, value))
        if isinstance(value, complex):
            return acb(value.real, value.imag)
        if isinstance(value, mpmath.mpc):
            return acb(arb(value.real), arb(value.imag))
        return arb(value.item() if isinstance(value, np.generic) else value)

    def array(self, values: Any) -> Values:
        array = np.asarray(values)
        convert = arb if array.dtype.kind in "if" else self.number
        return np.fromiter(map(convert, array.ravel().tolist()), object, array.size).reshape(array.shape)

    def zeros(self, shape: int | tuple[int, ...], *, is_complex: bool = False) -> Values:
        return np.full(shape, acb(0) if is_complex else arb(0), dtype=object)

    def floats(self, values: Values) -> NDArray[np.float64]:
        return np.asarray(values, dtype=object).astype(float)

    def complex(self, real: Values, imag: Values = 0.0) -> Values:
        return _complex(real, imag)

    def real(self, values: Values) -> Values:
        return _real(values)

    def imag(self, values: Values) -> Values:
        return _imag(values)

    def conj(self, values: Values) -> Values:
        return _complex(_real(values), -_imag(values))

    def angle(self, real: Values, imag: Values) -> Values:
        return _angle(self.settle(imag), self.settle(real))

    def isfinite(self, values: Values) -> Mask:
        return np.asarray(_method("is_finite")(values), dtype=bool)

    def power(self, values: Values, exponent: int) -> Values:
        # flint's own power is NaN on a real ball that contains 0.
        if exponent <= 1:
            return values if exponent == 1 else values * 0 + 1 if exponent == 0 else self.power(1 / values, -exponent)
        half = self.power(values, exponent // 2)
        return half * half * values if exponent % 2 else half * half

    def matmul(self, left: Values, right: Values) -> Values:
        if left.ndim < 2 or right.ndim < 2 or not left.size or not right.size:
            return left @ right
        if left.ndim > 2 or right.ndim > 2:
            batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
            left, right = (np.broadcast_to(side, batch + side.shape[-2:]) for side in (left, right))
            products = [self.matmul(left[index], right[index]) for index in np.ndindex(batch)]
            return np.stack(products).reshape(batch + products[0].shape)
        entries = left.ravel().tolist(), right.ravel().tolist()
        try:
            product = arb_mat(*left.shape, entries[0]) * arb_mat(*right.shape, entries[1])
        except TypeError:
            product = acb_mat(*left.shape, entries[0]) * acb_mat(*right.shape, entries[1])
        return np.fromiter(product.entries(), dtype=object).reshape(left.shape[0], right.shape[1])

    def pack(self, matrices: Values) -> Values:
        *batch, rows, columns = matrices.shape
        each = (arb_mat(rows, columns, entries) for entries in matrices.reshape(-1, rows * columns).tolist())
        return np.fromiter(each, object).reshape(batch)

    def times_packed(self, left: Values, *packed: Values) -> list[Values]:
        *batch, rows, inner = left.shape
        lefts = [arb_mat(rows, inner, entries) for entries in left.reshape(-1, rows * inner).tolist()]
        products = []
        for rights in packed:
            pairs = zip(lefts, np.broadcast_to(rights, batch).flat, strict=True)
            entries = chain.from_iterable((one * other).entries() for one, other in pairs)
            products.append(np.fromiter(entries, object).reshape(*batch, rows, -1))
        return products

    def function(self, name: str) -> Unary:
        return _method(name)


class Multi(Balls):
    """Floating point of any length and unbounded range: balls whose radii are dropped on `settle`."""

    is_rigorous = False

    def settle(self, values: Values) -> Values:
        return _midpoints(values)


def to_mpmath(ball: Any, bits: int) -> Any:
    """A ball's midpoint as an mpf or mpc of the given length, whatever ``mp.dps`` is."""

    def parts(real: Any) -> Any:
        if real.is_finite():
            return from_man_exp(*map(int, real.mid().man_exp()), bits, "n")
        if real.is_nan() or not real.rad().is_finite():
            raise LostPrecision("a result is not a number")
        return (mpmath.inf if real > 0 else mpmath.ninf)._mpf_

    if isinstance(ball, acb):
        return mpmath.mp.make_mpc((parts(ball.real), parts(ball.imag)))
    return mpmath.mp.make_mpf(parts(ball))
