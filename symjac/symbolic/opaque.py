"""Constants that SymPy would misjudge, sealed in atoms whose signs and digits come from balls.

SymPy finds the sign of f(c) by rounding c to a few bits and applying f. Where f magnifies that rounding the answer
is noise: it takes acos(0.99999999), which is 1.4e-4, for 0, and its constructors then act on that belief. `seal`
puts each such value out of its reach. What is left, such as √2 or tanh(1), it evaluates correctly at any precision.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from symjac.errors import SymjacError
from symjac.numerics.arithmetic import Arithmetic, Real
from symjac.numerics.evaluation import constant
from symjac.numerics.float64 import FLOAT
from symjac.numerics.operations import operation
from symjac.numerics.precision import ladder
from symjac.numerics.stable import RECIPROCALS
from symjac.symbolic.computed import Computed, NumberAtom

FIRST_BITS = 128
MOST_BITS = 16_384  # a number that cancels to under 1e-4900 of its terms is taken as unsettled
_GUARDED_GAIN = 2**5  # SymPy gives a function's argument five bits more than it wants of the value


@lru_cache(maxsize=4096)
def enclosure(number: sp.Expr, accuracy: int, most_bits: int = MOST_BITS) -> Any:
    """A ball around a constant, with this many correct bits if ``most_bits`` of precision can give them.

    It is None if the constant has a part that balls don't serve.
    """
    from symjac.numerics.multi import Balls

    for ar in ladder(Balls(max(FIRST_BITS, 2 * accuracy)), most_bits=max(most_bits, 4 * accuracy)):
        with ar.working():
            try:
                ball = ar.number(number)
            except SymjacError:
                return None
        if ball.is_finite() and ball.rel_accuracy_bits() >= accuracy:
            break
    return ball


class Opaque(NumberAtom):
    """A constant that prints as its ``content``, which SymPy never sees.

    >>> angle = seal(sp.acos(1 - sp.Rational(1, 10**8)))
    >>> angle, angle.is_positive, angle.evalf(5)
    (acos(99999999/100000000), True, 0.00014142)
    """

    content: sp.Expr
    encloses = True

    def __new__(cls, content: sp.Expr) -> "Opaque":
        self = super().__new__(cls)
        self.content = content
        return self

    def __getnewargs__(self) -> tuple[sp.Expr]:
        return (self.content,)

    def _hashable_content(self) -> tuple[sp.Expr]:
        return (self.content,)

    def _ball(self, bits: int) -> Any:
        """The value to this many bits. A computed part makes it an estimate, since enclosing that is slow."""
        if not self.content.has(Computed):
            return enclosure(self.content, bits)
        with FLOAT.longer(bits + FIRST_BITS).working() as ar:
            return ar.number(self.content)

    def in_arithmetic(self, ar: Arithmetic) -> Real:
        ball = None if self.content.has(Computed) else enclosure(self.content, ar.bits)
        if ball is None:
            return constant(ar, self.content)
        return ar.array([0 if ball.contains(0) and ball.is_finite() else ball])[0] if ar.is_float else ball

    def _eval_is_real(self) -> bool | None:
        ball = self._ball(1)
        return True if ball is not None and ball.is_finite() and ball.imag.is_zero() else None

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        """SymPy reads signs from this, so a value that balls can't tell from 0 has none."""
        from symjac.numerics.multi import to_mpmath

        ball = self._ball(prec)
        if ball is None or not ball.is_finite() or ball.rel_accuracy_bits() < prec:
            return None
        return sp.Expr._from_mpmath(to_mpmath(ball, prec), prec)

    def __float__(self) -> float:
        with FLOAT.working():
            return float(self.in_arithmetic(FLOAT))

    def _sympystr(self, printer: Any) -> str:
        text = str(printer._print(self.content))
        return text if self.content.is_Function else f"({text})"

    def _latex(self, printer: Any) -> str:
        text = str(printer._print(self.content))
        return text if self.content.is_Function else rf"\left({text}\right)"


def _magnifies_rounding(node: sp.Expr) -> bool:
    """Whether the condition number |c f'(c)/f(c)| of a function at a constant is more than SymPy allows for."""
    if node.func in RECIPROCALS or not all(atom.is_comparable for atom in node.atoms(Opaque)):
        return True
    step = operation(node)
    if step is None or node.func in (sp.exp, sp.Abs) or hasattr(node, "in_arithmetic"):  # these mind their errors
        return False
    with FLOAT.working():
        try:
            argument = constant(FLOAT, node.args[0])
        except SymjacError:
            return True
        value = step.value(FLOAT, argument)
        magnified = step.error(value, [argument], [abs(argument)])
        return not (0 < abs(value) < np.inf and magnified <= _GUARDED_GAIN * abs(value))


@lru_cache(maxsize=8192)
def seal(node: Any) -> Any:
    """An expression in which every function value that SymPy would misjudge is `Opaque`."""
    if not node.args or not node.has(sp.Function):
        return node
    arguments = tuple(map(seal, node.args))
    if arguments != node.args:
        node = node.func(*arguments)
    return Opaque(node) if node.is_Function and node.is_number and _magnifies_rounding(node) else node
