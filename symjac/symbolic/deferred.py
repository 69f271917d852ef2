"""SymPy functions that stand for a computation on some object, such as a law or a network.

The object's symbols are arguments of the function, so ``subs`` reaches them.
"""

from dataclasses import dataclass
from typing import Any

import sympy as sp

from symjac.symbolic.computed import Recipe
from symjac.symbolic.special import Evaluated


@dataclass(frozen=True)
class _Held(Recipe):
    content: Any


class Subject(sp.AtomicExpr):
    """Any hashable object as a leaf of an expression, with a name and the symbols that it depends on."""

    is_number = is_commutative = True
    name: str
    content: Any
    symbols: tuple[sp.Symbol, ...]

    def __new__(cls, name: str, content: Any, symbols: tuple[sp.Symbol, ...] = ()) -> "Subject":
        self = super().__new__(cls)
        self.name, self.content, self.symbols = name, content, symbols
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.name, self.content, self.symbols

    def _hashable_content(self) -> tuple[Any, ...]:
        return self.name, _Held(self.content)

    def _sympystr(self, printer: Any) -> str:
        return self.name


class Deferred(Evaluated, sp.Function):
    """Its arguments are a `Subject`, its own operands, and a value for each of the subject's symbols."""

    is_commutative = True

    @classmethod
    def of(cls, subject: Subject, *operands: sp.Expr) -> sp.Expr:
        return cls(subject, *operands, *subject.symbols)

    @property
    def subject(self) -> Subject:
        return self.args[0]

    @property
    def operands(self) -> tuple[sp.Expr, ...]:
        return self.args[1 : len(self.args) - len(self.subject.symbols)]

    @property
    def values(self) -> dict[sp.Symbol, sp.Expr]:
        return dict(zip(self.subject.symbols, self.args[1 + len(self.operands) :], strict=True))

    def names(self) -> tuple[str, str]:
        """The function's name in text and in LaTeX."""
        raise NotImplementedError

    def _listed(self, printer: Any) -> str:
        groups = (self.operands, self.values.values())
        return "; ".join(", ".join(map(printer._print, group)) for group in groups if group)

    def _sympystr(self, printer: Any) -> str:
        return f"{self.names()[0]}({self._listed(printer)})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return rf"{self.names()[1]}\left({self._listed(printer)}\right)" + (f"^{{{exp}}}" if exp else "")


def ordered(symbols: Any) -> tuple[sp.Symbol, ...]:
    return tuple(sorted(symbols, key=str))
