"""Inverse functions that follow the solution m(z) from one of their branches to the next."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from symjac.derivations.transforms import Sigma, mgf, sigma
from symjac.errors import InputError, LostPrecision
from symjac.free.nodes.factors import Diagonal, Factor, FixedProduct
from symjac.free.transform.measure import Discrete, Measure, SlopeLaw, gathered, slope_law
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import multi
from symjac.symbolic.deferred import Deferred, Subject
from symjac.symbols import m, z

Settings = tuple[tuple[sp.Symbol, sp.Expr], ...]

_SAME = 1e-7  # two branches are closer than this only beside the point where they meet


class FollowingSigma(Deferred):
    """σ_K(m) on the branch that a product's solution is on at z.

    Where a law has separate clusters, m_K takes one value at several points, and only z tells them apart.
    The subject holds the product's factors. The operands are σ_K on its first branch, m, z and the law's index.
    """

    @classmethod
    def at(cls, subject: Subject, index: int) -> sp.Expr:
        factor, _ = subject.content[index]
        return cls.of(subject, sigma(factor.law, m / factor.width, subject.name), m / factor.width, z, index)

    @property
    def _factor(self) -> Diagonal:
        return self.subject.content[self.operands[3]][0]

    names = Sigma.names

    def _listed(self, printer: Any) -> str:
        first, argument = self.operands[:2]
        return first._listed(printer) if isinstance(first, Sigma) else str(printer._print(argument))

    def _eval_nseries(self, variable: sp.Symbol, n: int, logx: Any = None, cdir: int = 0) -> sp.Expr:
        return self.operands[0]._eval_nseries(variable, n, logx, cdir)

    def _eval_as_leading_term(self, variable: sp.Symbol, logx: Any = None, cdir: int = 0) -> sp.Expr:
        return self.operands[0].as_leading_term(variable)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        """From m_K(m σ) = m, which holds on every branch."""
        argument, unknown, w = self.operands[1], sp.Dummy(), sp.Dummy()
        forward = mgf(self._factor.law, w, self.subject.name).subs(self.values, simultaneous=True)
        excess = forward.subs(w, argument * unknown) - argument
        return (-excess.diff(symbol) / excess.diff(unknown)).subs(unknown, self)

    def in_arithmetic(self, ar: Arithmetic) -> Values:
        first, argument, point, _ = self.operands
        values, height = tuple(self.values.items()), ar.number(argument)
        factor = _numerical(self._factor, values)
        start = _solution(self.subject, values, point).get(factor) if point != 0 and height != 0 else None
        if start is None:
            return ar.number(first)
        start = ar.number(start)
        start = ar.conj(start) if ar.imag(start) * ar.imag(height) < 0 else start
        with suppress(InputError):
            if abs(ar.number(first) * height - start) < _SAME * abs(start):
                return ar.number(first)
        root = _nearest_inverse(ar, factor.law, height, start)
        return ar.number(first) if root is None else root / height


def _numerical(factor: Any, values: Settings) -> Any:
    """A factor with these values for its symbols."""
    if not isinstance(factor, Diagonal):
        return replace(factor, mean=factor.mean.subs(values))
    if isinstance(law := factor.law, SlopeLaw):
        return replace(factor, law=slope_law(law.formula.given(dict(values)), law.q.subs(values)))
    if isinstance(law, Discrete):
        return replace(factor, law=Discrete(gathered([(at.subs(values), mass) for at, mass in law.atoms])))
    return factor


@lru_cache(maxsize=32)
def _solution(subject: Subject, values: Settings, point: sp.Expr) -> dict[Factor, Values]:
    """Each law's w at z = ``point``, to a few digits."""
    from symjac.free.solve.equation import equation
    from symjac.free.solve.solver import Solver
    from symjac.free.solve.transforms import solve_off_axis

    product = FixedProduct(tuple((_numerical(f, values), count.subs(values)) for f, count in subject.content))
    for ar in (FLOAT, multi(128)):
        with ar.working(), suppress(LostPrecision):
            solution = solve_off_axis(Solver(product), ar, ar.array([point]), np.arange(1))
            if solution.found.all():
                return dict(zip(equation(ar, product).diagonals, solution.w[:, 0], strict=True))
    raise LostPrecision("the solver did not converge on the right branch; z may be at an edge")


def _nearest_inverse(ar: Arithmetic, law: Measure, height: Values, w: Values) -> Values:
    """Newton's method for m_K(w) = ``height``. None if it finds nothing, as when m is far from m(z)."""
    from symjac.free.solve import transforms

    for _ in range(16 + ar.bits.bit_length()):
        [value], [slope] = transforms.mgf(ar, law, ar.array([w]))
        step = (value - height) / slope
        w = ar.settle(w - step)
        if abs(step) < abs(w) * ar.two_to(-ar.bits * 2 // 3):
            return w
    return None
