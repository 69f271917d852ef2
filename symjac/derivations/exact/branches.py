"""Functions whose values come from the solver: inverses that follow the solution, and the S-transform of any node."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import sympy as sp

from symjac.derivations.exact.transforms import Sigma, assigned_product, mgf, real_if_possible, sigma
from symjac.errors import InputError
from symjac.free.nodes.node import Node
from symjac.free.nodes.product import Product, merge
from symjac.free.solve import transforms
from symjac.free.spectrum import Spectrum
from symjac.free.transform.measure import Measure
from symjac.numerics.arithmetic import Arithmetic, Complex
from symjac.numerics.precision import climb
from symjac.symbolic.deferred import Deferred, Subject
from symjac.symbols import m, z

Settings = tuple[tuple[sp.Symbol, sp.Expr], ...]

_SAME_BRANCH = 1e-7  # two branches are closer than this only beside the point where they meet
_SPARE_NEWTON_STEPS = 16  # beyond those that double the digits


def _given(product: Product, values: Settings) -> Product:
    return assigned_product(product, {str(symbol): value for symbol, value in values})


class NodeTransform(Deferred):
    """S(m) of the node that the subject holds, on the branch through m = 0."""

    def names(self) -> tuple[str, str]:
        return self.subject.name, f"S_{{{self.subject.name[1:]}}}"

    def in_arithmetic(self, ar: Arithmetic) -> Complex:
        spectrum, point = (
            Spectrum(_given(merge(self.subject.content), (*self.values.items(),))),
            ar.number(*self.operands),
        )
        return real_if_possible(ar, point, spectrum.s_transform(ar, ar.array([point]))[0])


class FollowingSigma(Deferred):
    """σ_K(m) on the branch that a product's solution is on at z.

    Where a law has separate clusters, m_K takes one value at several points, and only z tells them apart.
    The subject holds the product. The operands are σ_K on its first branch, m, z and the implicit factor's index.
    """

    @classmethod
    def at(cls, subject: Subject, index: int) -> sp.Expr:
        node, _ = subject.content.implicit[index]
        return cls.of(subject, sigma(node.own_law, m / node.width, subject.name), m / node.width, z, index)

    @property
    def _node(self) -> Node:
        return self.subject.content.implicit[self.operands[3]][0]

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
        forward = mgf(self._node.laws[0], w, self.subject.name).subs(self.values, simultaneous=True)
        excess = forward.subs(w, argument * unknown) - argument
        return (-excess.diff(symbol) / excess.diff(unknown)).subs(unknown, self)

    def in_arithmetic(self, ar: Arithmetic) -> Complex:
        first, argument, point, _ = self.operands
        values, height = tuple(self.values.items()), ar.number(argument)
        [(node, _)] = _given(merge(self._node), values).nodes
        start = dict(_solution(self.subject, values, point)).get(node) if point != 0 and height != 0 else None
        if start is None:
            return ar.number(first)
        start = ar.number(start)
        start = ar.conj(start) if ar.imag(start) * ar.imag(height) < 0 else start
        with suppress(InputError):
            if abs(ar.number(first) * height - start) < _SAME_BRANCH * abs(start):
                return ar.number(first)
        root = _nearest_inverse(ar, node.laws[0], height, start)
        return ar.number(first) if root is None else root / height


@lru_cache(maxsize=32)
def _solution(subject: Subject, values: Settings, point: sp.Expr) -> tuple[tuple[Node, Complex], ...]:
    """Each diagonal's w at z = ``point``, to a few digits. All the σ_K of one equation share it."""
    spectrum = Spectrum(_given(subject.content, values))
    return tuple(climb(lambda ar: spectrum.subordinate(ar, point), most_bits=200).items())


def _nearest_inverse(ar: Arithmetic, law: Measure, height: Complex, w: Complex) -> "Complex | None":
    """Newton's method for m_K(w) = ``height``. None if it finds nothing, as when m is far from m(z)."""
    for _ in range(_SPARE_NEWTON_STEPS + ar.bits.bit_length()):
        [value], [slope] = transforms.mgf(ar, law, ar.array([w]))
        step = (value - height) / slope
        w = ar.settle(w - step)
        if abs(step) < abs(w) * ar.two_to(-ar.bits * 2 // 3):
            return w
    return None
