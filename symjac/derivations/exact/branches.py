"""Functions whose values come from the solver: the S-transform of any node, on its first branch or on the solution's.

A factor's z(m) is the inverse of its m(w). Where its law has separate clusters, m(w) takes one value at several
points, and only the product's z tells which of them the solution is at.
"""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import sympy as sp

from symjac.derivations.exact.transforms import Sigma, assigned_product, mgf, real_if_possible
from symjac.errors import InputError
from symjac.free.distribution.distribution import Distribution
from symjac.free.nodes.node import Node
from symjac.free.nodes.product import Product, merge
from symjac.free.spectrum import Spectrum
from symjac.inputs.exact import exact
from symjac.numerics.arithmetic import Arithmetic, Complex
from symjac.numerics.precision import as_mpmath, climb
from symjac.symbolic.deferred import Deferred, Subject

Settings = tuple[tuple[sp.Symbol, sp.Expr], ...]

_SAME_BRANCH = 1e-7  # two branches are closer than this only beside the point where they meet
_SPARE_STEPS = 16  # of the secant method, beyond those that double the digits


def _given(product: Product, values: Settings) -> Product:
    return assigned_product(product, {str(symbol): value for symbol, value in values})


class NodeSigma(Deferred):
    """σ(m) = z(m)/m of the node that the subject holds, at its own size, on the branch through m = 0."""

    def names(self) -> tuple[str, str]:
        return f"sigma_{self.subject.name}", rf"\sigma_{{{self.subject.name}}}"

    def in_arithmetic(self, ar: Arithmetic) -> Complex:
        node, m = replace(self.subject.content, width=sp.S.One), ar.number(*self.operands)
        spectrum = Spectrum(_given(merge(node), tuple(self.values.items())))
        return real_if_possible(ar, m, spectrum.s_transform(ar, ar.array([m]))[0] / (1 + m))


class SolutionSigma(Deferred):
    """A factor's σ(m), on the branch that the product's solution is on at z.

    The subject holds the product. The operands are σ on its first branch, m, z and the implicit factor's index.
    """

    @property
    def _node(self) -> Any:
        return self.subject.content.implicit[self.operands[3]][0]

    names = NodeSigma.names

    def _listed(self, printer: Any) -> str:
        first, argument = self.operands[:2]
        return first._listed(printer) if isinstance(first, Sigma | NodeSigma) else str(printer._print(argument))

    def _eval_nseries(self, variable: sp.Symbol, n: int, logx: Any = None, cdir: int = 0) -> sp.Expr:
        return self.operands[0]._eval_nseries(variable, n, logx, cdir)

    def _eval_as_leading_term(self, variable: sp.Symbol, logx: Any = None, cdir: int = 0) -> sp.Expr:
        return self.operands[0].as_leading_term(variable)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr | None:
        """From m_K(m σ) = m, which holds on every branch. A sum's stays unevaluated."""
        if self._node.own_law is None:
            return None
        argument, unknown, w = self.operands[1], sp.Dummy(), sp.Dummy()
        forward = mgf(self._node.own_law, w, self.subject.name).subs(self.values, simultaneous=True)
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
        root = _nearest_inverse(ar, Distribution(replace(node, width=sp.S.One)), height, start)  # type: ignore[type-var]
        return ar.number(first) if root is None else root / height


@lru_cache(maxsize=32)
def _solution(subject: Subject, values: Settings, point: sp.Expr) -> tuple[tuple[Node, Complex], ...]:
    """Each factor's w at z = ``point``, to a few digits. All the σ of one equation share it."""
    spectrum = Spectrum(_given(subject.content, values))
    return tuple(climb(lambda ar: spectrum.subordinate(ar, point), most_bits=200).items())


def _nearest_inverse(ar: Arithmetic, law: Distribution, height: Complex, w: Complex) -> "Complex | None":
    """The secant method for m(w) = ``height``. None if it finds nothing, as when m is far from m(z)."""
    digits = ar.bits // 3

    def excess(point: Complex) -> Complex:
        value = law.mgf(as_mpmath(point, digits), digits=digits)
        return ar.number(exact(value, "m", complex_ok=True)) - height

    step = -w * _SAME_BRANCH
    before = excess(w + step)
    for _ in range(_SPARE_STEPS + ar.bits.bit_length()):
        now = excess(w)
        step, before = ar.settle(step * now / (before - now)), now
        w = ar.settle(w - step)
        if abs(step) < abs(w) * ar.two_to(-ar.bits * 2 // 3):
            return w
    return None
