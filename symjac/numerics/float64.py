"""The arithmetic of NumPy's float64. What leaves its range raises `LostPrecision`, for a longer one to take over."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.numerics.arithmetic import LOCK, SMALLEST_FLOAT, Arithmetic, Floats, Mask, Numeric, Real, Reals, Unary
from symjac.numerics.evaluation import constant


class Float64(Arithmetic):
    """Its one instance is `FLOAT`."""

    bits = 53
    is_float = True
    negligible = 1e-270

    @contextmanager
    def working(self) -> Iterator[Self]:
        with LOCK, np.errstate(all="ignore"):
            yield self

    def longer(self, bits: int) -> Arithmetic:
        from symjac.numerics.multi import Multi  # FLINT loads only when it is needed

        return Multi(bits)

    def require_range(self, values: Numeric, what: str, *, margin: float = 1e28, zero_ok: bool = False) -> None:
        size = np.abs(values)
        inside = (size >= SMALLEST_FLOAT * margin) & (size <= np.finfo(float).max / margin)
        if not np.all(inside | (size == 0) if zero_ok else inside):
            raise LostPrecision(f"{what} is outside the range of float64")

    @property
    def pi(self) -> Real:
        return np.pi

    def two_to(self, exponent: int) -> Real:
        return np.ldexp(1.0, exponent)

    def number(self, value: Any) -> Real:
        try:
            if isinstance(value, sp.Rational):
                rounded: Any = value.p / value.q
            elif isinstance(value, sp.Expr):
                rounded = constant(self, value)
            else:
                rounded = value if isinstance(value, complex) else float(value)
        except OverflowError:
            rounded = np.inf
        if not SMALLEST_FLOAT <= abs(rounded) < np.inf and value not in (0, np.inf, -np.inf, sp.S.Zero):
            raise LostPrecision("a parameter is outside the range of float64")
        return np.array(rounded)[()]

    def array(self, values: Any) -> Any:
        array = np.asarray(values)
        if array.dtype != object:
            return array.astype(np.result_type(array.dtype, float), copy=False)
        rounded = [self.number(v) if not hasattr(v, "mid") else _plain(v) for v in array.flat]
        return np.array(rounded).reshape(array.shape)

    def zeros(self, shape: int | tuple[int, ...], *, is_complex: bool = False) -> Any:
        return np.zeros(shape, dtype=complex if is_complex else float)

    def floats(self, values: Numeric) -> Floats:
        return np.asarray(values, dtype=float)

    def complex(self, real: Any, imag: Any = 0.0) -> Any:
        result = np.empty(np.broadcast(real, imag).shape, dtype=complex)
        result.real, result.imag = real, imag
        return result

    def real(self, values: Any) -> Any:
        return values.real

    def imag(self, values: Any) -> Any:
        return values.imag

    def conj(self, values: Any) -> Any:
        return np.conj(values)

    def angle(self, real: Any, imag: Any) -> Any:
        return np.arctan2(imag, real)

    def isfinite(self, values: Numeric) -> Mask:
        return np.isfinite(values)

    def power(self, values: Any, exponent: int) -> Any:
        return values**exponent

    def matmul(self, left: Any, right: Any) -> Any:
        return left @ right

    def pack(self, matrices: Reals) -> Reals:
        return matrices

    def times_packed(self, left: Reals, *packed: Reals) -> list[Reals]:
        return [left @ right for right in packed]

    def function(self, name: str) -> Unary:
        if name in ("erf", "erfc", "erfi", "gamma"):
            import scipy.special

            return getattr(scipy.special, name)
        if name == "sech":
            return lambda values: 1 / np.cosh(values)
        if name == "log1p":
            return _log1p
        return getattr(np, name)


def _plain(ball: Any) -> float | complex:
    return complex(ball) if hasattr(ball, "arg") else float(ball)


def _log1p(values: Any) -> Any:
    if not np.iscomplexobj(values):
        return np.log1p(values)
    import scipy.special  # NumPy's complex log1p is plain log(1 + z)

    return scipy.special.log1p(values)


FLOAT = Float64()
