"""What every derivation is: a document whose formulas can be evaluated."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy as sp

from symjac.boundary import public
from symjac.derivations.document.steps import Document
from symjac.derivations.exact.expressions import Assignment, assigned
from symjac.derivations.values import evaluate, find_symbol, read_formula, read_values, require_defined
from symjac.errors import InputError
from symjac.inputs.exact import as_array, is_sequence


@public
class Derivation(Document):
    """Subclasses are frozen dataclasses with ``repr=False``, and define ``title`` and ``steps``."""

    @property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        """The parameters that were left as symbols."""
        return ()

    def __getstate__(self) -> dict[str, Any]:
        """Its fields alone. SymPy would rearrange the steps' formulas as it reads them back."""
        return {name: vars(self)[name] for name in vars(self).keys() & getattr(self, "__dataclass_fields__", {})}

    def _completed(self, values: Assignment, wanted: set[str]) -> Assignment:
        """These values, checked, with any of the wanted ones that follow from them."""
        return values

    def _check_list(self, formulas: Sequence[Any], values: dict[str, Any]) -> None:
        """Refuse values at which a list of formulas would be incomplete."""

    def symbol(self, name: str) -> sp.Symbol:
        """The symbol of this name as the formulas have it, assumptions and all, for SymPy's ``diff`` or ``limit``.

        >>> import symjac as sj
        >>> f = sj.activation("leaky_relu(x, a)").derive()
        >>> f.second_moment.diff(f.symbol("a"))
        a*q
        """
        return find_symbol(name, self.symbols)

    def subs(self, formula: Any, /, **values: Any) -> Any:
        """A formula, or a list of them, with exact values or other formulas for some of its symbols, by name.

        Values are checked as in `evaluate`, so those at which the formula doesn't hold are refused.

        >>> import symjac as sj
        >>> f = sj.activation("leaky_relu(x, a)").derive()
        >>> f.subs(f.second_moment, a=0.1)
        101*q/200
        """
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

        formula = read(formula)
        known, names = read_values(values, tuple(present), formulas=True), set(map(str, present))
        if idle := sorted(name for name in known.keys() - names if "[" not in name):
            raise InputError(f"The formula has no symbol {idle[0]}. It has {', '.join(sorted(names)) or 'none'}.")
        known = self._completed(known, names)
        return replaced(formula)

    def evaluate(self, formula: Any, /, *, digits: int | None = None, **values: Any) -> Any:
        """The value of a formula, or of a list of them, with its symbols given by name, as numbers or arrays.

        An equation gives its residual, left minus right, to ``digits`` digits of its larger side.
        ``mu=[...]`` gives the generic activation's μ_1, μ_2, ...

        >>> import symjac as sj
        >>> d = sj.Network("relu", depth=sj.symbols.L, weight_var=2).derive()
        >>> d.evaluate(d.variance(), L=[1, 10])
        array([ 2., 20.])
        """
        if isinstance(formula, list | tuple):
            self._check_list(formula, values)
            return type(formula)(self.evaluate(part, digits=digits, **values) for part in formula)
        if arrays := {name: as_array(v, name) for name, v in values.items() if is_sequence(v) and name != "mu"}:

            def at(*entries: Any) -> Any:
                return self.evaluate(formula, digits=digits, **values | dict(zip(arrays, entries, strict=True)))

            if len({array.shape for array in arrays.values()}) > 1:
                raise InputError(f"The arrays for {', '.join(arrays)} must have one shape.")
            results = np.frompyfunc(at, len(arrays), 1)(*arrays.values()).tolist()
            return np.array(results) if digits is None else results
        formula = read_formula(formula)
        known = read_values(values, (*formula.free_symbols, *self.symbols))
        return evaluate(formula, self._completed(known, set(map(str, formula.free_symbols))), digits)
