"""A Python callable as a formula: it is called on a stand-in for x that records what is done to it.

The stand-in takes part in Python's arithmetic and in the protocols by which NumPy, SymPy and PyTorch let other types
into their functions. Where the callable branches on a comparison, it is called again for each outcome. A trace can't
see everything, such as a test of the argument's type, so the formula is then held against the callable's own values.
"""

import operator
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

import numpy as np
import sympy as sp

from symjac.errors import InputError, PrecisionError, SymjacError
from symjac.formulas.named import NAMED
from symjac.formulas.pieces import SHARES, Piece
from symjac.formulas.points import inside, value_near
from symjac.formulas.spellings import ACTIVATION_FUNCTIONS
from symjac.inputs.exact import exact
from symjac.inputs.guards import Builder, is_condition, piecewise, power, relation, within_limits
from symjac.inputs.syntax import FUNCTIONS
from symjac.inputs.tensors import untensored
from symjac.messages import plain_name, shorten
from symjac.numerics.arithmetic import Floats
from symjac.symbols import x

_MOST_BRANCHES = 64
_CHECKED_AT = np.outer([-1, 1], [0.013, 0.19, 0.47, 0.83, 1.3, 1.9, 2.7, 4.3, 6.7, 11.3, 29, 83, 610]).ravel()
_TOLERANCE = 1e-7  # PyTorch's softplus is a line from 20 on, which is 2e-9 off
_ROUNDING = 2.0**-46  # of a callable's float64 values
_NEAR = 12  # the values within this distance of 0 give a small activation's size
_SOFTPLUS_GUARD = 20  # a lower threshold is a jump that was asked for


def _softplus(u: sp.Expr, beta: sp.Expr = sp.S.One, threshold: sp.Expr = sp.oo) -> sp.Expr:
    smooth = NAMED["softplus"](u, beta)
    return smooth if threshold >= _SOFTPLUS_GUARD else piecewise((u, beta * u > threshold), (smooth, True))


def _clip(u: sp.Expr, a_min: Any = None, a_max: Any = None, min: Any = None, max: Any = None) -> sp.Expr:
    return FUNCTIONS["clip"](u, min if a_min is None else a_min, max if a_max is None else a_max)


def _gelu(u: sp.Expr, approximate: str = "none") -> sp.Expr:
    return NAMED[{"none": "gelu", "tanh": "gelu_tanh"}[approximate]](u)


def _rrelu(u: sp.Expr, lower: sp.Expr = sp.S.One / 8, upper: sp.Expr = sp.S.One / 3, training: Any = False) -> sp.Expr:
    if training:
        raise InputError("RReLU draws its slopes at random while it trains. Call .eval() on it first.")
    return NAMED["rrelu"](u, lower, upper)


def _under_each_name(functions: dict[str, Builder]) -> dict[str, Builder]:
    return {name: function for names, function in functions.items() for name in names.split()}


_OPERATORS = _under_each_name({
    "add": lambda a, b, alpha=1: a + alpha * b,
    "sub subtract": lambda a, b, alpha=1: a - alpha * b,
    "mul multiply": operator.mul,
    "truediv div divide truedivide": lambda a, b: a * power(b, sp.S.NegativeOne),
    "pow floatpower": power,
    "neg negative": operator.neg,
    "pos positive clone contiguous": lambda u: u,
    "abs absolute fabs": FUNCTIONS["abs"],
    "lt less": partial(relation, sp.Lt),
    "le lessequal": partial(relation, sp.Le),
    "gt greater": partial(relation, sp.Gt),
    "ge greaterequal": partial(relation, sp.Ge),
    "eq equal": partial(relation, sp.Eq),
    "ne notequal": partial(relation, sp.Ne),
})  # fmt: skip
_CONNECTIVES = _under_each_name(
    {"and logicaland bitwiseand": sp.And, "or logicalor bitwiseor": sp.Or, "invert logicalnot": sp.Not}
)
_TENSOR_FUNCTIONS: dict[str, Builder] = {
    "clampmin": FUNCTIONS["max"],
    "clampmax": FUNCTIONS["min"],
    "clip": _clip,
    "fmax": FUNCTIONS["max"],
    "fmin": FUNCTIONS["min"],
    "lerp": lambda start, end, weight: start + weight * (end - start),
    "logexpit": NAMED["log_sigmoid"],
    "rsub": lambda a, b, alpha=1: b - alpha * a,
    "exp2": lambda u: power(sp.Integer(2), u),
    "gelu": _gelu,
    "oneslike": lambda u: sp.S.One,
    "zeroslike": lambda u: sp.S.Zero,
    "reciprocal": lambda u: 1 / u,
    "rrelu": _rrelu,
    "rsqrt": lambda u: power(u, -sp.S.Half),
    "sinc": lambda u: FUNCTIONS["sinc"](sp.pi * u),  # NumPy's and PyTorch's; SymPy's doesn't come this way
    "softplus": _softplus,
}
_KNOWN = {plain_name(name): function for name, function in (FUNCTIONS | ACTIVATION_FUNCTIONS).items()}
_KNOWN |= _OPERATORS | _CONNECTIVES | _TENSOR_FUNCTIONS


@dataclass
class _Branching:
    """One call of the callable. Its first branches go as ``outcomes`` say, and any later ones as if true."""

    outcomes: Sequence[bool]
    tests: list[Any] = field(default_factory=list)
    needs_tensors: bool = False
    takes_arrays: bool = True
    reads_updated: bool = False  # whether it used the old name of a value after += or its like
    constant: Any = None  # the largest array or tensor that it used, which has a unit for each of its input's


def _operand(value: Any, *, keep_condition: bool = False) -> Any:
    if isinstance(value, Tracer):
        value.run.reads_updated |= value.is_updated
        value = value.expression
    if is_condition(value):
        return value if keep_condition else piecewise((1, value), (0, True))
    if value is None or isinstance(value, str | bool | sp.Expr):
        return value
    if (distinct := np.unique(untensored(value))).size != 1:
        raise InputError("it has a constant that differs from unit to unit")
    return exact(distinct[0], "a constant")


def _is_tensor_like(value: Any) -> bool:
    return hasattr(type(value), "__torch_function__")


class Tracer:
    """Stands for an expression in x, or for a condition on x."""

    def __init__(self, expression: Any, run: _Branching) -> None:
        self.expression, self.run, self.is_updated = expression, run, False

    def applied(self, name: str, *arguments: Any, inplace: bool = False, **keywords: Any) -> "Tracer":
        plain = plain_name(name).removeprefix("special")
        if plain not in _KNOWN:
            raise InputError(f"symjac doesn't know {name} as an elementwise function")
        if plain in ("max", "min") and not (len(arguments) == 2 and _is_tensor_like(arguments[1])):
            raise InputError(f"{name} reduces over the units; the elementwise function is {name}imum")
        for value in (value for value in (*arguments, *keywords.values()) if not isinstance(value, Tracer)):
            self.run.needs_tensors |= _is_tensor_like(value)
            if getattr(value, "ndim", 0) and (self.run.constant is None or value.shape > self.run.constant.shape):
                self.run.constant = value
        conditions = len(arguments) if plain in _CONNECTIVES else int(plain == "where")
        operands = [_operand(value, keep_condition=i < conditions) for i, value in enumerate(arguments)]
        result = within_limits(_KNOWN[plain](*operands, **{key: _operand(value) for key, value in keywords.items()}))
        if inplace or (name.endswith("_") and not name.endswith("__")):
            arguments[0].expression = result
            return arguments[0]
        return Tracer(result, self.run)

    def __bool__(self) -> bool:
        test = self.expression if is_condition(self.expression) else relation(sp.Ne, self.expression, sp.S.Zero)
        if test in (sp.true, sp.false):
            return bool(test)
        if len(self.run.tests) >= _MOST_BRANCHES:
            raise InputError(f"it has more than {_MOST_BRANCHES} branches")
        self.run.tests.append(test)
        return self.run.outcomes[len(self.run.tests) - 1] if len(self.run.tests) <= len(self.run.outcomes) else True

    def __float__(self) -> NoReturn:
        raise InputError("it turns x into a plain number, as the math module does; use NumPy's functions")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError("it turns x into an array")

    def __getattr__(self, name: str) -> Any:
        """A tensor's methods, such as x.clamp(min=0)."""
        if name in ("float", "double", "to", "type_as", "astype"):  # they turn a condition into 1 or 0
            self.run.needs_tensors |= name != "astype"
            return lambda *_, **__: Tracer(_operand(self), self.run)
        if name.startswith("_") or plain_name(name) not in _KNOWN or name == "where":
            raise AttributeError(f"symjac doesn't know x.{name} as an elementwise function")
        self.run.needs_tensors = True
        return partial(self.applied, name, self)

    def __array_ufunc__(self, function: Any, method: str, *arguments: Any, **keywords: Any) -> "Tracer":
        return self.applied(function.__name__ if method == "__call__" else method, *arguments, **keywords)

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> "Tracer":
        return self.applied(function.__name__, *arguments, **keywords)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, arguments: Any = (), keywords: Any = None) -> "Tracer":
        keywords = dict(keywords or {})
        arguments = (keywords.pop("input"), *arguments) if "input" in keywords else arguments
        tracer = next(value for value in (*arguments, *keywords.values()) if isinstance(value, cls))
        tracer.run.needs_tensors = True
        return tracer.applied(function.__name__, *arguments, **keywords)

    def _sympy_(self) -> Any:
        self.run.takes_arrays = False
        return self.expression


def _operator(name: str, *, is_reflected: bool = False) -> Callable[..., Tracer]:
    return lambda self, *other: self.applied(name, *((*other, self) if is_reflected else (self, *other)))


def _augmented(name: str) -> Callable[..., Tracer]:
    def update(self: Tracer, other: Any) -> Tracer:
        result, self.is_updated = self.applied(name, self, other), True
        return result

    return update


for _name in ("add", "sub", "mul", "truediv", "pow", "and", "or"):
    setattr(Tracer, f"__i{_name}__", _augmented(_name))
    setattr(Tracer, f"__r{_name}__", _operator(_name, is_reflected=True))
    setattr(Tracer, f"__{_name}__", _operator(_name))
for _name in ("neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Tracer, f"__{_name}__", _operator(_name))


def _first_units(values: Any, rows: int) -> Floats:
    return np.asarray(untensored(values), dtype=float).reshape(rows, -1)[:, 0]


def _name_of(function: Any) -> str:
    return str(getattr(function, "__name__", None) or shorten(function))


@dataclass(frozen=True)
class TracedCall:
    function: Callable[[Any], Any]
    expression: sp.Expr
    needs_tensors: bool
    takes_arrays: bool
    constant: Any

    @property
    def name(self) -> str | None:
        """That of the named activation that it is, with the default parameters."""
        return next((name for name, build in NAMED.items() if build(x) == self.expression), None)

    def _inputs(self, points: Floats) -> tuple[Any, float]:
        """The points as the callable takes them, and the relative size of its rounding."""
        shape = tuple(getattr(self.constant, "shape", ()))
        at = np.broadcast_to(points.reshape(-1, *[1] * len(shape)), (len(points), *shape)).copy()
        if not self.needs_tensors:
            return at, _ROUNDING
        torch = sys.modules["torch"]
        is_model = _is_tensor_like(self.constant) and self.constant.is_floating_point()
        tensor = self.constant.new_tensor(at) if is_model else torch.tensor(at)
        return tensor, 64 * torch.finfo(tensor.dtype).eps

    def _values(self, points: Floats) -> tuple[Floats, float]:
        """The callable's own values, and the relative size of their rounding."""
        at, rounding = self._inputs(points)
        with np.errstate(all="ignore"):  # an array shows what one unit does to another, and a number can't
            values = self.function(at) if self.takes_arrays else [self.function(unit) for unit in at]
        return _first_units(values, len(points)), rounding

    def _confirm_gradient(self, pieces: Sequence[Piece]) -> None:
        """Autograd may be given another slope than that of the values, and the model's Jacobian would follow it."""
        torch = sys.modules["torch"]
        places = [(piece, float(inside(piece.lower, piece.upper, share))) for piece in pieces for share in SHARES]
        with torch.inference_mode(False), torch.enable_grad():
            at, rounding = self._inputs(np.array([point for _, point in places]))
            try:
                [gradient] = torch.autograd.grad(self.function(at.requires_grad_().clone()).sum(), at)
            except Exception:  # the callable may have no gradient, and is then only a function
                return
        for (piece, point), theirs in zip(places, _first_units(gradient, len(places)), strict=True):
            slope = float(value_near(piece.slope, sp.Rational(point), 53))
            if np.isfinite(theirs) and abs(slope - theirs) > (_TOLERANCE + rounding) ** 0.5 * (abs(slope) + 1):
                raise InputError(
                    f"The activation {_name_of(self.function)} changes its gradient: at x = {point:.6g} autograd gives "
                    f"{theirs:.6g}, but the slope of its values is {slope:.6g}."
                )

    def confirm(self, pieces: Sequence[Piece]) -> None:
        """Raise `InputError` unless the callable's values are the formula's, at some points of every piece."""
        ours = {}
        for piece in pieces if self.expression.free_symbols <= {x} else ():
            for point in (*(float(inside(piece.lower, piece.upper, share)) for share in SHARES), *_CHECKED_AT):
                if float(piece.lower) < point < float(piece.upper):
                    with suppress(PrecisionError):  # far out, a value may be beyond any range
                        ours[point] = float(value_near(piece.value, sp.Rational(point), 53))
        name = _name_of(self.function)
        near = {point: value for point, value in ours.items() if abs(point) < _NEAR}
        for checked in (ours, near):  # far out, the callable may refuse a value that is out of range
            try:
                values, rounding = self._values(np.array(list(checked))) if checked else ((), 0.0)
                break
            except Exception as error:
                if checked is near:
                    raise InputError(f"The activation {name} fails on numbers: {error}") from None
        size = min(1.0, max(map(abs, near.values()), default=1.0))
        for (point, value), theirs in zip(checked.items(), values, strict=True):
            has_overflowed = not np.isfinite(value) or (not np.isfinite(theirs) and abs(point) > 1)
            allowed = _TOLERANCE * (abs(value) + size * (abs(point) + 1)) + rounding * (abs(value) + abs(point) + 1)
            if not has_overflowed and not abs(value - theirs) <= allowed:
                raise InputError(
                    f"The activation {name} was traced to {shorten(self.expression)}, but at x = {point:.6g} it gives "
                    f"{theirs:.9g} and not {value:.9g}. Give it as a formula."
                )
        if ours and self.needs_tensors and self.takes_arrays:
            self._confirm_gradient(pieces)


def traced(function: Callable[..., Any]) -> TracedCall:
    """The formula of an elementwise callable. A class, such as ``nn.GELU``, stands for its default instance.

    >>> traced(lambda v: v * np.tanh(v) if v > 0 else 0.1 * v).expression
    Piecewise((x*tanh(x), x > 0), (x/10, True))
    """
    runs: list[_Branching] = []

    def explore(outcomes: tuple[bool, ...]) -> sp.Expr:
        """The value once the first branches have gone this way."""
        runs.append(run := _Branching(outcomes))
        if len(runs) > 2 * _MOST_BRANCHES:
            raise InputError(f"it has more than {_MOST_BRANCHES} branches")
        if not isinstance(value := _operand(function(Tracer(x, run))), sp.Expr):
            raise InputError(f"it returns {shorten(value)}")
        if len(run.tests) <= len(outcomes):
            return value
        return piecewise((explore((*outcomes, True)), run.tests[len(outcomes)]), (explore((*outcomes, False)), True))

    try:
        function = function() if isinstance(function, type) else function
        expression = explore(())
        if len(runs) == 1 and runs[0].takes_arrays and runs[0].reads_updated:  # a number keeps its value, an array not
            raise InputError("it changes a value in place, as += does, and uses it again under another name")
    except Exception as error:  # the callable is the user's, and may raise anything
        reason = str(error).rstrip(".") if isinstance(error, SymjacError | AttributeError) else repr(error)
        raise InputError(
            f"Can't trace the activation {_name_of(function)} to a formula: {reason}. Give it as a formula in x."
        ) from None
    uses_torch = any(run.needs_tensors for run in runs) or hasattr(function, "forward")
    return TracedCall(
        function,
        expression,
        uses_torch and "torch" in sys.modules,
        len(runs) == 1 and runs[0].takes_arrays,
        runs[0].constant,
    )
