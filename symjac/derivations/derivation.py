"""What every derivation is: a document whose formulas can be given values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import sympy as sp

from symjac.boundary import public
from symjac.derivations.document.definitions import letters_in
from symjac.derivations.document.printing import TILDE, as_text
from symjac.derivations.document.steps import Document, Step, listed, prose
from symjac.derivations.exact.expressions import Assignment, assigned
from symjac.derivations.values import (
    check_conditions,
    check_covariance,
    evaluate,
    find_symbol,
    read_formula,
    read_values,
    require_defined,
)
from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.inputs.exact import as_array, is_sequence
from symjac.numerics.caching import cached_property
from symjac.symbolic.deferred import ordered
from symjac.symbols import Symbol


@public
class Derivation(Document):
    """Exact formulas, as members, and the steps that lead to them. Subclasses are frozen dataclasses.

    >>> import symjac as sj
    >>> d = sj.Network("leaky_relu(x, a)", depth="L").derive()
    >>> d.symbols, d.mean(), len(d.steps)
    ((L, a), (a**2/2 + 1/2)**L, 7)
    """

    def __getstate__(self) -> dict[str, Any]:
        """Its fields alone. SymPy would rearrange the steps' formulas as it reads them back."""
        return {name: vars(self)[name] for name in vars(self).keys() & getattr(self, "__dataclass_fields__", {})}

    @property
    def _formulas(self) -> tuple[Formula, ...]:
        """The activations."""
        return ()

    @property
    def _expected_symbols(self) -> set[sp.Symbol]:
        """The parameters that mean what the steps mean by their letters, as a depth L does."""
        return set()

    def _title(self) -> str:
        raise NotImplementedError

    def _steps(self) -> tuple[Step, ...]:
        raise NotImplementedError

    def _given(self, values: Assignment) -> Self:
        """The same derivation with these values for its symbols."""
        raise NotImplementedError

    def _checked(self, values: Assignment, *, solve_for_q: bool = False) -> Assignment:
        """These values, if the formulas hold there. A network can add the fixed point q that they determine."""
        for formula in self._formulas:
            check_conditions(formula, values)
        check_covariance(values)
        return values

    def _check_list(self, formulas: Sequence[Any], values: dict[str, Any]) -> None:
        """Refuse values at which a list of formulas would be incomplete."""

    @cached_property
    def title(self) -> str:  # type: ignore[override]
        """The document's heading."""
        return self._title()

    @cached_property
    def steps(self) -> tuple[Step, ...]:  # type: ignore[override]
        """The document's steps. A parameter whose letter they use for something else is written with a tilde."""
        steps = self._steps()
        taken = letters_in(steps, self.symbols)
        clashes = [s for s in self.symbols if as_text(s) in taken and s not in self._expected_symbols]
        if not clashes:
            return steps
        marked = [Symbol(symbol.name + TILDE, **symbol.assumptions0) for symbol in clashes]
        first, *others = self._given(dict(zip(map(str, clashes), marked, strict=True)))._steps()
        note = prose(" To keep the letters apart, we write @ for the given @.", listed(marked), listed(clashes))
        return replace(first, text=prose("@@", first.text, note)), *others

    @cached_property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        """The parameters that were left as symbols."""
        return ordered({symbol for formula in self._formulas for symbol in formula.parameters})

    def symbol(self, name: str) -> sp.Symbol:
        """The symbol of this name as the formulas have it, assumptions and all, for SymPy's ``diff`` or ``limit``.

        >>> import symjac as sj
        >>> f = sj.activation("leaky_relu(x, a)").derive()
        >>> f.second_moment.diff(f.symbol("a"))
        a*q
        """
        return find_symbol(name, self.symbols)

    def subs(self, formula: Any = None, mapping: Mapping[Any, Any] | None = None, /, **values: Any) -> Any:
        """A formula, or a list of them, with exact values or other formulas for some of its symbols.

        They are given by keyword or in a ``mapping``, and those at which the formula doesn't hold are refused. With no
        formula, the whole derivation is made again at the values, which also serves the special ones.

        >>> import symjac as sj
        >>> f = sj.activation("leaky_relu(x, a)").derive()
        >>> f.subs(f.second_moment, a=0.1), f.subs(a=0).s_transform
        (101*q/200, 2*(m + 1)/(2*m + 1))
        """
        formula, mapping = (None, formula) if isinstance(formula, Mapping) else (formula, mapping)
        values = {str(key): value for key, value in (mapping or {}).items()} | values
        present: set[sp.Symbol] = set(self.symbols)

        def read(part: Any) -> Any:
            if isinstance(part, list | tuple):
                self._check_list(part, values)
                return type(part)(map(read, part))
            present.update((part := read_formula(part)).free_symbols)
            return part

        def replaced(part: Any) -> Any:
            is_list = isinstance(part, list | tuple)
            return type(part)(map(replaced, part)) if is_list else require_defined(assigned(part, known))

        formula = None if formula is None else read(formula)
        known, names = read_values(values, tuple(present), formulas=True), set(map(str, present))
        idle, listing = sorted(known.keys() - names), ", ".join(sorted(names)) or "none"
        if formula is None:
            if idle:
                name = idle[0].partition("[")[0]
                raise InputError(
                    f"{name} is no parameter of the derivation, which has {listing}. "
                    f"Any other symbol can be put into a formula only: subs(formula, {name}=...)."
                )
            return self._given(known)
        if "mu" in names or any(own.is_generic for own in self._formulas):  # mu=[...] may list more than is used
            idle = [name for name in idle if "[" not in name]
        if idle:
            raise InputError(f"The formula has no symbol {idle[0]}. It has {listing}.")
        known = self._checked(known, solve_for_q="q" in names)
        return replaced(formula)

    def evaluate(self, formula: Any, /, *, digits: int | None = None, **values: Any) -> Any:
        """The value of a formula, or of a list of them. The ``values`` of its symbols are numbers or arrays, by name.

        An equation gives its residual, left minus right, to ``digits`` digits of its larger side.
        ``mu=[...]`` gives the generic activation's μ_1, μ_2, ...

        >>> import symjac as sj
        >>> d = sj.Network("relu", depth="L", weight_var=2).derive()
        >>> d.evaluate(d.variance(), L=[1, 10])
        array([ 2., 20.])
        """
        arrays = {name: as_array(v, name) for name, v in values.items() if is_sequence(v) and name != "mu"}
        if len({array.shape for array in arrays.values()}) > 1:
            raise InputError(f"The arrays for {', '.join(arrays)} must have one shape.")

        def at_each(call: Callable[[dict[str, Any]], Any]) -> Any:
            def at(*entries: Any) -> Any:
                return call(values | dict(zip(arrays, entries, strict=True)))

            return np.frompyfunc(at, len(arrays), 1)(*arrays.values()).tolist() if arrays else at()

        if isinstance(formula, list | tuple):
            at_each(partial(self._check_list, formula))
            return type(formula)(self.evaluate(part, digits=digits, **values) for part in formula)
        if arrays:
            results = at_each(lambda point: self.evaluate(formula, digits=digits, **point))
            return np.array(results) if digits is None else results
        formula = read_formula(formula)
        known = read_values(values, (*formula.free_symbols, *self.symbols))
        return evaluate(formula, self._checked(known, solve_for_q="q" in map(str, formula.free_symbols)), digits)
