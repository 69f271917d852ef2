"""The arithmetics that algorithms are written over, so that each is written once.

Values are NumPy arrays or scalars: float64 here, and flint's ``arb`` and ``acb`` objects in `multi`.
Operators, indexing, ``np.where``, ``np.maximum``, ``abs`` and ``.sum()`` work in all of them. Everything
else, ``.real``, ``.imag`` and the constant ``1j`` included, goes through the arithmetic's methods.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symjac.numbers.caching import cached_property
from symjac.numbers.errors import LostPrecision

Values = Any  # an array or a scalar of some arithmetic
Mask = NDArray[np.bool_]
Unary = Callable[[Values], Values]

LOCK = threading.RLock()  # over global precision, and over the caches that computations share
SMALLEST_FLOAT = float(np.finfo(float).tiny)


class Arithmetic:
    """float64, and the interface that the longer arithmetics override."""

    bits = 53
    is_float = True
    is_rigorous = False
    negligible = 1e-270  # values this small are about to underflow, and need no relative accuracy

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and getattr(other, "bits", None) == self.bits

    def __hash__(self) -> int:
        return hash((type(self), self.bits))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.bits})"

    @contextmanager
    def working(self) -> Iterator["Arithmetic"]:
        """The scope in which to compute. Overflow and NaN are for the algorithm to notice."""
        with LOCK, np.errstate(all="ignore"):
            yield self

    @cached_property
    def eps(self) -> Values:
        return self.two_to(1 - self.bits)

    @property
    def pi(self) -> Values:
        return np.pi

    def two_to(self, exponent: int) -> Values:
        return np.ldexp(1.0, exponent)

    def number(self, value: Any) -> Values:
        """An exact number (SymPy, int, Fraction, or a float taken literally), rounded."""
        try:
            if isinstance(value, sp.Rational):
                rounded: Any = value.p / value.q
            elif isinstance(value, sp.Expr):
                from symjac.numbers.evaluation import constant

                rounded = constant(self, value)
            else:
                rounded = value if isinstance(value, complex) else float(value)
        except OverflowError:
            rounded = np.inf
        if not SMALLEST_FLOAT <= abs(rounded) < np.inf and value not in (0, np.inf, -np.inf, sp.S.Zero):
            raise LostPrecision("a parameter is outside the range of float64")
        return np.array(rounded)[()]

    def array(self, values: Any) -> Values:
        """An array of exact numbers, floats, or numbers of any arithmetic, in this one."""
        array = np.asarray(values)
        if array.dtype != object:
            return array.astype(np.result_type(array.dtype, float), copy=False)
        rounded = [self.number(v) if not hasattr(v, "mid") else _plain(v) for v in array.flat]
        return np.array(rounded).reshape(array.shape)

    def zeros(self, shape: int | tuple[int, ...], *, is_complex: bool = False) -> Values:
        return np.zeros(shape, dtype=complex if is_complex else float)

    def floats(self, values: Values) -> NDArray[np.float64]:
        """Real values as float64, for decisions that need no accuracy. They may over- or underflow."""
        return np.asarray(values, dtype=float)

    def settle(self, values: Values) -> Values:
        """Forget accumulated error radii. An iteration calls this on each new iterate."""
        return values

    def complex(self, real: Values, imag: Values = 0.0) -> Values:
        result = np.empty(np.broadcast(real, imag).shape, dtype=complex)
        result.real, result.imag = real, imag
        return result

    def real(self, values: Values) -> Values:
        return values.real

    def imag(self, values: Values) -> Values:
        return values.imag

    def conj(self, values: Values) -> Values:
        return np.conj(values)

    def angle(self, real: Values, imag: Values) -> Values:
        return np.arctan2(imag, real)

    def isfinite(self, values: Values) -> Mask:
        return np.isfinite(values)

    def power(self, values: Values, exponent: int) -> Values:
        return values**exponent

    def matmul(self, left: Values, right: Values) -> Values:
        return left @ right

    def pack(self, matrices: Values) -> Values:
        """A stack of real matrices, made ready for many calls of `times_packed`. Only its leading axes are indexed."""
        return matrices

    def times_packed(self, left: Values, *packed: Values) -> list[Values]:
        """A stack of matrices times each packed stack. Outside float64 it must be real."""
        return [left @ right for right in packed]

    def function(self, name: str) -> Unary:
        """An elementwise function by its flint name: exp, log1p, atan, sech, erfc, ..."""
        if name in ("erf", "erfc", "erfi", "gamma"):
            import scipy.special

            return getattr(scipy.special, name)
        if name == "sech":
            return lambda values: 1 / np.cosh(values)
        if name == "log1p":
            return _log1p
        return getattr(np, name)

    def exp(self, values: Values) -> Values:
        return self.function("exp")(values)

    def log(self, values: Values) -> Values:
        return self.function("log")(values)

    def sqrt(self, values: Values) -> Values:
        return self.function("sqrt")(values)


def _plain(ball: Any) -> float | complex:
    return complex(ball) if hasattr(ball, "arg") else float(ball)


def _log1p(values: Values) -> Values:
    if not np.iscomplexobj(values):
        return np.log1p(values)
    import scipy.special  # NumPy's complex log1p is plain log(1 + z)

    return scipy.special.log1p(values)


FLOAT = Arithmetic()
