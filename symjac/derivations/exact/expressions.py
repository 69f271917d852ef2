"""SymPy expressions that keep their meaning, and a workable size, when numbers are put into them."""

from collections.abc import Iterable, Mapping
from typing import Any

import mpmath
import sympy as sp

from symjac import limits
from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.formulas.splitting import trial_parameters
from symjac.inputs import guards
from symjac.inputs.exact import exact
from symjac.symbolic.powers import held
from symjac.symbols import fresh_index

Assignment = dict[str, sp.Expr]  # exact values by the names of their symbols

UNDEFINED = (
    "The formula doesn't hold at these values: it has a pole, is 0/0, or is written for another case. "
    "Give the values first, and derive again."
)
_MOST_TERMS = 20_000  # of a sum that is written out, which then takes about a minute
_SUBSTITUTED_BITS = 256  # at least this precision is declared for an mpf, or SymPy would round what it meets
_USUAL_VALUES = {"weight_var": sp.Rational(3, 2), "bias_var": sp.Rational(1, 10), "q": sp.Rational(7, 10)}
_USUAL_DEPTH = sp.Integer(5)


class Equation(sp.Eq):
    """An ``Eq`` that stays one when numbers are put in, where SymPy's would become False by rounding."""

    __slots__ = ()

    def __new__(cls, lhs: sp.Expr, rhs: sp.Expr, **options: Any) -> "Equation":
        return super().__new__(cls, lhs, rhs, evaluate=False)

    def subs(self, *args: Any, **options: Any) -> "Equation":
        """An mpf keeps all its digits, and the float 0.01 is 1/100."""
        pairs = [args] if len(args) == 2 else args[0].items() if isinstance(args[0], Mapping) else args[0]
        return super().subs([(old, _as_given(new)) for old, new in pairs], **options)

    def _eval_evalf(self, prec: int) -> "Equation":
        return Equation(*(side.evalf(mpmath.libmp.prec_to_dps(prec) + 1) for side in self.args))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, sp.Eq) and self.args == other.args

    def __hash__(self) -> int:
        return hash(sp.Eq(*self.args, evaluate=False))


def _as_given(value: Any) -> Any:
    if isinstance(value, mpmath.mpc):
        return _as_given(value.real) + sp.I * _as_given(value.imag)
    if isinstance(value, mpmath.mpf):
        return sp.Float(value, precision=max(value.bc, mpmath.mp.prec, _SUBSTITUTED_BITS) + 64)
    return exact(value, "A value", complex_ok=True) if isinstance(value, float | complex) else value


def assigned(formula: Any, values: Assignment) -> Any:
    """A formula with these values for the symbols of these names.

    It is `guards.substitute`, so that SymPy decides no sign, but with no limit on exponents: a depth is one.
    """
    done: dict[sp.Basic, Any] = {}

    def visit(node: Any) -> Any:
        if node not in done:
            done[node] = changed(node)
        return done[node]

    def changed(node: Any) -> Any:
        if getattr(node, "bound_symbols", ()) and (renamed := _with_own_index(node, values)) is not node:
            return visit(renamed)
        if bound := values.keys() & map(str, getattr(node, "bound_symbols", ())):
            return assigned(node, {name: value for name, value in values.items() if name not in bound})
        # A case that doesn't apply is left alone. It may have no value, and SymPy would search long for one.
        if isinstance(node, sp.ITE) and (test := visit(node.args[0])) in (sp.true, sp.false):
            return visit(node.args[1 if test else 2])
        if isinstance(node, sp.Piecewise):
            cases = [case for case in node.args if visit(case.cond) != sp.false]
            if not cases or visit(cases[0].cond) == sp.true:
                return visit(cases[0].expr) if cases else sp.nan
        if node.is_Add and node.getO():
            _check_series(node, values)
        arguments = tuple(map(visit, node.args))
        result = node if arguments == node.args else _rebuilt(node, arguments, values)
        return values.get(str(result), result) if node.is_symbol else result  # μ_n has its name only now

    return visit(formula) if values else formula


def _with_own_index(node: Any, values: Assignment) -> Any:
    """A sum or a product whose index is no namesake of a free symbol, before or after these values are put in."""
    beside = sp.Tuple(*node.free_symbols, *(values.get(str(symbol), symbol) for symbol in node.free_symbols))
    for index in (index for index in node.bound_symbols if str(index) in map(str, beside.free_symbols)):
        if isinstance(node, sp.Integral):
            raise InputError(f"The symbol {index} is the variable of an integral in the formula. Use another.")
        inner = sp.Tuple(*node.atoms(sp.Symbol))
        node = node.xreplace({index: fresh_index(index.name, beside, inner, positive=index.is_positive)})
    return node


def _check_series(series: sp.Expr, values: Assignment) -> None:
    """Refuse values that tie a series' coefficients to its variable. Its order term hides coefficients too."""
    variables = set(series.getO().variables)
    small, fixed = (
        {str(own) for symbol in symbols for own in values.get(str(symbol), symbol).free_symbols}
        for symbols in (variables, series.free_symbols - variables)
    )
    if shared := small & fixed:
        raise InputError(
            f"A series needs coefficients that don't depend on its variable, and both would have {min(shared)}. "
            "Drop its order term first, with removeO()."
        )


def _rebuilt(node: Any, arguments: tuple[Any, ...], values: Assignment) -> Any:
    if (node.is_Relational or isinstance(node, sp.Max | sp.Min)) and sp.Tuple(*arguments).has(sp.nan, sp.zoo):
        raise InputError(UNDEFINED)
    if node.is_Order and any(variable.is_number for variable, _ in arguments[1:]):
        raise InputError("A series has no value at a number. Drop its order term first, with removeO().")
    if node.is_Pow:
        return held(*arguments) ** arguments[1]
    if (
        isinstance(node, sp.Sum | sp.Product)
        and all(end.is_Integer for end in arguments[-1][1:])
        and len(arguments) == 2
    ):
        term, (index, first, last) = arguments  # SymPy's estimate of a sum stops at the first tiny terms
        limits.at_most(int(last - first), _MOST_TERMS, "the terms of a sum")
        terms = (assigned(term, {str(index): sp.Integer(j)}) for j in range(first, last + 1))
        return sp.Add(*terms) if isinstance(node, sp.Sum) else sp.Mul(*terms)
    if isinstance(node, Equation):
        return Equation(*arguments)
    if isinstance(node, sp.Derivative | sp.Order):  # their variables can't simply be replaced
        return node.subs({symbol: values.get(str(symbol), symbol) for symbol in node.free_symbols})
    if node.func in guards.EXPONENTIALS:
        return guards.call(node.func, *arguments)
    return guards.substitute(node, dict(zip(node.args, arguments, strict=True)))


def combined(product: sp.Expr) -> sp.Expr:
    """With the powers of one base combined. SymPy does that itself unless an exponent has symbols."""
    has_symbolic_power = any(not factor.as_base_exp()[1].is_Rational for factor in sp.Mul.make_args(product))
    return sp.powsimp(product, combine="exp") if has_symbolic_power else product


def first_case(formula: sp.Expr) -> sp.Expr:
    """A formula where it usually holds: a dual for |ρ| < 1, or a density inside its support."""
    return formula.args[0].expr if formula.is_Piecewise else formula


def assigned_formula(formula: Formula, values: Assignment) -> Formula:
    """An activation with these values for its parameters, split at its kinks afresh."""
    return formula.given({symbol: values.get(str(symbol), symbol) for symbol in formula.parameters})


def trial_values(symbols: Iterable[sp.Symbol], formulas: Iterable[Formula] = ()) -> Assignment:
    """Unremarkable values. These activations' parameters get those at which their kinks were ordered."""
    values = trial_parameters(sp.Tuple(*symbols))
    values |= {symbol: _USUAL_DEPTH for symbol in values if symbol.is_integer}
    for formula in formulas:
        values |= trial_parameters(formula.expression)
    return {str(symbol): _USUAL_VALUES.get(str(symbol), value) for symbol, value in values.items()}
