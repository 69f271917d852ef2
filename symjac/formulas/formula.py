"""An activation as the lower layers see it: smooth pieces between kinks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import sympy as sp

from symjac.errors import InputError
from symjac.formulas.pieces import Piece, around_zero, straightened
from symjac.formulas.spellings import ACTIVATION_FUNCTIONS, name_in, parsed, partial_functions, tidied
from symjac.formulas.splitting import Splitter
from symjac.formulas.tracing import traced
from symjac.formulas.validation import validate
from symjac.inputs.exact import adopt, exact, require_numbers
from symjac.inputs.guards import substitute, within_limits
from symjac.messages import plain_name, shorten
from symjac.numerics.caching import cached_property
from symjac.symbolic.vanishing import is_undefined
from symjac.symbols import BY_NAME, Symbol, x

_GENERIC_FUNCTION = sp.Function("phi", real=True)
_RESERVED = {"m", "z", "zeta", "q", "q_u", "q_v", "cov", "rho"}  # the variables of derived formulas


@dataclass(frozen=True, eq=False)
class Formula:
    """Two formulas are equal when their pieces are, however the kinks are spelt.

    >>> read("(x + abs(x))/2") == read("ReLU")
    True
    """

    pieces: tuple[Piece, ...]
    expression: sp.Expr
    label: str  # the name or the text, for messages
    conditions: tuple[Any, ...] = field(default=())  # on the parameters, for these pieces to be right
    shaped_by: str | None = None  # the method whose conditions it stands for, though its parameters are rounded

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Formula) and self.pieces == other.pieces)

    def __hash__(self) -> int:
        return hash(self.pieces)

    @property
    def is_generic(self) -> bool:
        return self.expression.func == _GENERIC_FUNCTION

    @property
    def kinks(self) -> tuple[sp.Expr, ...]:
        return tuple(piece.upper for piece in self.pieces[:-1])

    @property
    def around_zero(self) -> tuple[tuple[Piece, int], ...]:
        """The pieces just below and just above x = 0, each with its side, -1 or 1."""
        return around_zero(self.pieces)

    @cached_property
    def parameters(self) -> frozenset[sp.Symbol]:
        return frozenset(self.expression.free_symbols - {x})

    @cached_property
    def is_piecewise_linear(self) -> bool:
        return all(piece.is_linear for piece in self.pieces)

    @cached_property
    def has_fixed_slope_law(self) -> bool:
        """Whether the law of φ'(√q γ)² is the same for every q."""
        return self.is_piecewise_linear and (self.kinks in ((), (0,)) or len({p.slope**2 for p in self.pieces}) == 1)

    @cached_property
    def is_homogeneous(self) -> bool:
        """Whether φ(cx) = c φ(x) for c > 0, as for ReLU."""
        return self.kinks in ((), (0,)) and all(piece.value == piece.slope * x for piece in self.pieces)

    def powers(self, value_power: sp.Expr | int, slope_power: sp.Expr | int) -> tuple[Piece, ...]:
        """φ^a φ'^b, piece by piece."""
        return tuple(Piece(p.lower, p.upper, p.value**value_power * p.slope**slope_power) for p in self.pieces)

    def given(self, values: Mapping[sp.Symbol, sp.Expr]) -> "Formula":
        """With these values for its parameters, split afresh. Other symbols among them are ignored."""
        return read(self, **{str(s): values[s] for s in self.parameters if values.get(s, s) != s})

    def require_numeric(self) -> "Formula":
        """This formula, if numbers can be computed from it."""
        if self.is_generic:
            raise InputError("The generic activation is for derive() only. Name a real one to get numbers.")
        if self.parameters:
            require_numbers(f"The activation {shorten(self.label)}", *self.parameters)
        return self


def read(source: Any, **parameters: Any) -> Formula:
    """A name, a formula in text, a SymPy expression or a callable, with values for any of its parameters."""
    source = getattr(source, "formula", source)
    if isinstance(source, Formula):
        if not parameters:
            return source
        source = source.expression
    if isinstance(source, sp.Lambda | sp.FunctionClass):
        source = source(x)
    values = tuple((key, exact(value, key, symbols=True)) for key, value in parameters.items())
    if isinstance(source, str | sp.Expr):
        return _read(source, values)
    if not callable(source):
        raise InputError(
            f"activation must be a name such as 'tanh', a formula in x or a function; got {shorten(source)}."
        )
    trace = traced(source)
    formula = _read(trace.name or trace.expression, values)
    trace.confirm(formula.pieces)
    return formula


@lru_cache(maxsize=256)
def _read(source: Any, parameters: tuple[tuple[str, sp.Expr], ...]) -> Formula:
    values = dict(parameters)
    if not isinstance(source, str):
        return from_expression(_bind(adopt(source), values), None)
    text = tidied(source)
    if plain_name(text) == "generic":
        return Formula((Piece(-sp.oo, sp.oo, _GENERIC_FUNCTION(x)),), _GENERIC_FUNCTION(x), "generic")
    if name := name_in(text):
        settings = ", ".join(f"{key}={value}" for key, value in parameters)
        return from_expression(ACTIVATION_FUNCTIONS[name](x, **values), f"{name}(x, {settings})" if values else name)
    expression = parsed(text)
    for part in partial_functions(text):
        if part.has(sp.Piecewise) or expression.has(sp.Piecewise) or not expression.has(part):
            _require_real(_bind(part, {s.name: values[s.name] for s in part.free_symbols if s.name in values}))
    return from_expression(_bind(expression, values), None if values else " ".join(text.split()))


def _require_real(part: sp.Expr) -> None:
    """Refuse a part that is complex or infinite on a whole interval. One with symbols waits for their values."""
    for piece in Splitter(part).pieces(part, -sp.oo, sp.oo) if part.free_symbols <= {x} else ():
        if is_undefined(piece.value):
            raise InputError(f"The activation is not finite between x = {piece.lower} and {piece.upper}.")


def _bind(expression: sp.Expr, values: dict[str, sp.Expr]) -> sp.Expr:
    symbols = {symbol.name: symbol for symbol in expression.free_symbols - {x}}
    values = {BY_NAME[name].name if name in BY_NAME else name: value for name, value in values.items()}  # lam is λ
    if unknown := set(values) - set(symbols):
        raise InputError(f"The activation has no parameter {', '.join(sorted(unknown))}.")
    real = {s: Symbol(name, real=True) for name, s in symbols.items() if s.is_real is None}
    return substitute(expression, real | {symbols[name]: value for name, value in values.items()})


def from_expression(expression: sp.Expr, label: str | None) -> Formula:
    """Find and check the pieces of an expression in our symbol x."""
    if expression.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
        raise InputError("The activation is not finite: check its parameters.")
    if expression.has(sp.floor, sp.ceiling, sp.frac, sp.Mod, sp.DiracDelta):
        raise InputError("The activation jumps, or has infinitely many kinks. It must be continuous.")
    if expression.free_symbols and x not in expression.free_symbols:
        names = ", ".join(sorted(map(str, expression.free_symbols)))
        raise InputError(f"The activation must be a function of x; it has only the symbol {names}.")
    if taken := sorted(_RESERVED & {symbol.name for symbol in expression.free_symbols}):
        raise InputError(
            f"The activation has the unbound symbol {taken[0]}, which has its own meaning in symjac's "
            "formulas. Give it a value or another name."
        )
    splitter = Splitter(within_limits(expression))
    pieces = [straightened(piece) for piece in splitter.pieces(expression, -sp.oo, sp.oo)]
    validate(expression, pieces, splitter)
    return Formula(tuple(pieces), expression, label or str(expression), tuple(splitter.conditions))
