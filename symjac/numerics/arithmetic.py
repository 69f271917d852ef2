"""The interface of an arithmetic, over which each algorithm is written once.

There are three arithmetics, and none is a kind of another:

- `float64.FLOAT` is fast, and has a bounded range;
- `multi.Multi` is floating point of any length, with an unbounded range;
- `multi.Balls` gives enclosures, and serves only the code that bounds all its errors.

Numbers are NumPy arrays or scalars: of floats in the first, and of FLINT's ``arb`` and ``acb`` in the others.
Operators, indexing, ``np.where``, ``np.maximum``, ``abs`` and ``.sum()`` work in all three. Everything else,
``.real``, ``.imag`` and the constant ``1j`` included, goes through the arithmetic's methods.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from symjac.errors import PrecisionError
from symjac.numerics.caching import cached_property

if TYPE_CHECKING:
    from flint import acb, arb
else:
    acb = arb = Any  # FLINT loads only when it is needed

Real: TypeAlias = arb  # one real number of an arithmetic; float64 uses np.float64 in the same way
Complex: TypeAlias = acb  # one complex number, or np.complex128
Reals = NDArray[Any]  # an array of `Real`
Complexes = NDArray[Any]  # an array of `Complex`
Numeric: TypeAlias = NDArray[Any] | arb  # for elementwise code, which takes one number or many, real or complex
Floats = NDArray[np.float64]  # float64 whatever the arithmetic, for decisions that need no accuracy
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Unary = Callable[[Any], Any]

LOCK = threading.RLock()  # over global precision, and over the caches that computations share
SMALLEST_FLOAT = float(np.finfo(float).tiny)


class Arithmetic(ABC):
    """A number format with its elementary operations. Compute inside ``with ar.working():``."""

    bits: int
    is_float = False
    is_rigorous = False
    negligible = 0.0  # values this small are about to underflow, and need no relative accuracy

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and getattr(other, "bits", None) == self.bits

    def __hash__(self) -> int:
        return hash((type(self), self.bits))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.bits})"

    @abstractmethod
    def working(self) -> AbstractContextManager[Self]:
        """The scope in which to compute. It holds the lock, and leaves overflow and NaN to the algorithm."""

    @abstractmethod
    def longer(self, bits: int) -> "Arithmetic":
        """The arithmetic of this length that makes the same promise: balls for balls, and otherwise `Multi`."""

    def require_estimates(self, method: object) -> None:
        """Refuse balls on behalf of a method whose error is estimated and not bounded."""
        if self.is_rigorous:
            raise PrecisionError(f"{method} is known from an error estimate, not from an enclosure.")

    def require_range(self, values: Numeric, what: str, *, margin: float = 1e28, zero_ok: bool = False) -> None:
        """Hand over to a longer arithmetic if a value is within a factor ``margin`` of overflow or underflow."""
        return None  # only float64 has a range to leave

    @cached_property
    def eps(self) -> Real:
        """The gap between 1 and the next number."""
        return self.two_to(1 - self.bits)

    @property
    @abstractmethod
    def pi(self) -> Real: ...

    @abstractmethod
    def two_to(self, exponent: int) -> Real: ...

    @abstractmethod
    def number(self, value: Any) -> Real:
        """An exact number (SymPy, int, Fraction, or a float taken literally), rounded."""

    @abstractmethod
    def array(self, values: Any) -> Any:
        """An array of exact numbers, floats, or numbers of any arithmetic, in this one."""

    @abstractmethod
    def zeros(self, shape: int | tuple[int, ...], *, is_complex: bool = False) -> Any: ...

    @abstractmethod
    def floats(self, values: Numeric) -> Floats:
        """Real values as float64. They may overflow or underflow."""

    def settle(self, values: Numeric) -> Any:
        """Forget the error radii that `Multi` has gathered. An iteration calls this on each new iterate."""
        return values

    @abstractmethod
    def complex(self, real: Numeric, imag: Numeric = 0.0) -> Any: ...

    @abstractmethod
    def real(self, values: Numeric) -> Any: ...

    @abstractmethod
    def imag(self, values: Numeric) -> Any: ...

    @abstractmethod
    def conj(self, values: Numeric) -> Any: ...

    @abstractmethod
    def angle(self, real: Numeric, imag: Numeric) -> Any:
        """The principal argument of ``real + i imag``."""

    @abstractmethod
    def isfinite(self, values: Numeric) -> Mask: ...

    @abstractmethod
    def power(self, values: Numeric, exponent: int) -> Any: ...

    @abstractmethod
    def matmul(self, left: Numeric, right: Numeric) -> Any: ...

    @abstractmethod
    def pack(self, matrices: Reals) -> Reals:
        """A stack of real matrices, made ready for many calls of `times_packed`. Only its leading axes are indexed."""

    @abstractmethod
    def times_packed(self, left: Reals, *packed: Reals) -> list[Reals]:
        """A stack of matrices times each packed stack. Outside float64 it must be real."""

    @abstractmethod
    def function(self, name: str) -> Unary:
        """An elementwise function by its FLINT name: exp, log1p, atan, sech, erfc, ..."""

    def exp(self, values: Numeric) -> Any:
        return self.function("exp")(values)

    def log(self, values: Numeric) -> Any:
        return self.function("log")(values)

    def sqrt(self, values: Numeric) -> Any:
        return self.function("sqrt")(values)
