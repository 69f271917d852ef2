"""Multiprecision and ball arithmetic on flint. The only module that touches global precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import cache
from itertools import chain
from operator import attrgetter, methodcaller
from typing import Any, Self

import flint
import mpmath
import numpy as np
import sympy as sp
from flint import acb, acb_mat, arb, arb_mat
from mpmath.libmp import from_man_exp

from symjac.errors import LostPrecision
from symjac.numerics.arithmetic import LOCK, Arithmetic, Floats, Mask, Numeric, Real, Reals, Unary
from symjac.numerics.evaluation import constant

_FAR_OUT = 2**30  # below this FLINT evaluates erfc

_complex, _angle = np.frompyfunc(acb, 2, 1), np.frompyfunc(arb.atan2, 2, 1)
_real, _imag = np.frompyfunc(attrgetter("real"), 1, 1), np.frompyfunc(attrgetter("imag"), 1, 1)


def _erfc(u: Any) -> Any:
    """Far out FLINT only bounds it, at any precision. There erfc u = exp(-u²) U(1/2, 1/2, u²)/√π."""
    if (value := u.erfc()).rel_accuracy_bits() > 0 or not (isinstance(u, arb) and u > _FAR_OUT):
        return value
    return (-u * u).exp() * (u * u).hypgeom_u(0.5, 0.5) / arb.pi().sqrt()


@cache
def _method(name: str) -> Any:
    each = np.frompyfunc(_erfc if name == "erfc" else methodcaller(name), 1, 1)

    def apply(values: Any) -> Any:
        try:
            return each(values)
        except AttributeError:  # np.where and np.minimum let plain numbers in
            return each(values + arb(0))

    return apply


def _midpoints(values: Any) -> Any:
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


class FlintArithmetic(Arithmetic):
    """What `Multi` and `Balls` share: NumPy arrays of FLINT's numbers, at a working precision."""

    def __init__(self, bits: int) -> None:
        self.bits = bits

    @contextmanager
    def working(self) -> Iterator[Self]:
        with LOCK, np.errstate(all="ignore"), mpmath.workprec(self.bits):
            saved, flint.ctx.prec = flint.ctx.prec, self.bits
            try:
                yield self
            finally:
                flint.ctx.prec = saved

    def longer(self, bits: int) -> Self:
        return type(self)(bits)

    @property
    def pi(self) -> Real:
        return arb.pi()

    def two_to(self, exponent: int) -> Real:
        return arb((1, exponent))

    def number(self, value: Any) -> Real:
        if type(value) is int:  # first, since exact inner products come by the million
            return arb(value)
        if isinstance(value, arb | acb):
            return value
        if isinstance(value, sp.Rational | Fraction):
            return self.settle(arb(flint.fmpq(int(value.numerator), int(value.denominator))))
        if isinstance(value, sp.Expr):
            return self.settle(constant(self, value))
        if isinstance(value, complex):
            return acb(value.real, value.imag)
        if isinstance(value, mpmath.mpc):
            return acb(arb(value.real), arb(value.imag))
        return arb(value.item() if isinstance(value, np.generic) else value)

    def array(self, values: Any) -> Any:
        array = np.asarray(values)
        convert = arb if array.dtype.kind in "if" else self.number
        return np.fromiter(map(convert, array.ravel().tolist()), object, array.size).reshape(array.shape)

    def zeros(self, shape: int | tuple[int, ...], *, is_complex: bool = False) -> Any:
        return np.full(shape, acb(0) if is_complex else arb(0), dtype=object)

    def floats(self, values: Numeric) -> Floats:
        return np.asarray(values, dtype=object).astype(float)

    def complex(self, real: Any, imag: Any = 0.0) -> Any:
        return _complex(real, imag)

    def real(self, values: Any) -> Any:
        return _real(values)

    def imag(self, values: Any) -> Any:
        return _imag(values)

    def conj(self, values: Any) -> Any:
        return _complex(_real(values), -_imag(values))

    def angle(self, real: Any, imag: Any) -> Any:
        return _angle(self.settle(imag), self.settle(real))

    def isfinite(self, values: Numeric) -> Mask:
        return np.asarray(_method("is_finite")(values), dtype=bool)

    def power(self, values: Any, exponent: int) -> Any:
        # flint's own power is NaN on a real ball that contains 0.
        if exponent <= 1:
            return values if exponent == 1 else values * 0 + 1 if exponent == 0 else self.power(1 / values, -exponent)
        half = self.power(values, exponent // 2)
        return half * half * values if exponent % 2 else half * half

    def matmul(self, left: Any, right: Any) -> Any:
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

    def pack(self, matrices: Reals) -> Reals:
        *batch, rows, columns = matrices.shape
        each = (arb_mat(rows, columns, entries) for entries in matrices.reshape(-1, rows * columns).tolist())
        return np.fromiter(each, object).reshape(batch)

    def times_packed(self, left: Reals, *packed: Reals) -> list[Reals]:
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


class Balls(FlintArithmetic):
    """Every result encloses the true value. A comparison is True only when it is certain."""

    is_rigorous = True


class Multi(FlintArithmetic):
    """Floating point of any length and unbounded range: balls whose radii are dropped on `settle`."""

    def settle(self, values: Any) -> Any:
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
