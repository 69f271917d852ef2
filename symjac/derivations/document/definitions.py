"""Names for the parts that a document repeats. Each is defined just before the first formula that uses it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import sympy as sp

from symjac.derivations.document.notation import Applied, named
from symjac.derivations.document.printing import as_text
from symjac.derivations.document.steps import Line, Prose, Step, prose
from symjac.derivations.document.tidying import size
from symjac.symbolic.computed import Computed
from symjac.symbolic.special import BivariateNormal, LerchPhi, OwenT
from symjac.symbols import Named

_SHORTEST_RADICAND = 4  # the `size` from which a repeated one gets a name
_SPECIAL_FUNCTIONS = {
    OwenT: "Here $T$ is Owen's function.",
    LerchPhi: "Here $Φ(u, s, a) = ∑_{k ≥ 0} u^k/(a + k)^s$ is Lerch's function.",
    BivariateNormal: "Here $Φ_2(h, k, r)$ is the distribution function of two standard normals with correlation $r$.",
    sp.assoc_laguerre: "Here $L_n^{(α)}$ is the Laguerre polynomial.",
}


class Definitions:
    """The names of one document. It is filled while the steps are written, and `applied` to them at the end."""

    def __init__(self, taken: Iterable[sp.Symbol]) -> None:
        self._taken = set(map(str, taken))
        self._swaps: dict[sp.Basic, sp.Basic] = {}
        self._lines: dict[Named, Line] = {}

    def letter(self, *choices: str) -> str:
        """The first of these that none of the user's symbols is called."""
        return next((choice for choice in choices if choice not in self._taken), choices[-1] + "'")

    def define(self, name: Named, line: Line) -> Named:
        """The name, which this line defines."""
        self._lines[name] = line
        return name

    def name_masses(self, masses: Iterable[sp.Expr], mark: str = "") -> None:
        """Write p for the erf in a slope law's masses, and 1 - p for its erfc."""
        calls = [call for mass in masses for call in sorted(mass.atoms(sp.erf, sp.erfc), key=str)]
        arguments = [a for a in dict.fromkeys(call.args[0] for call in calls) if sp.erf(a) not in self._swaps]
        for index, argument in enumerate(arguments, 1):
            marks = ",".join(filter(None, [str(index) * (len(arguments) > 1), mark]))
            name = named(self.letter("p", "π") + (f"_{{{marks}}}" if marks else ""))
            kept, other = (sp.erf, sp.erfc) if sp.erf(argument) in calls else (sp.erfc, sp.erf)
            if name not in self._lines:  # else it is the same function of q, at the one variance that occurs
                self.define(name, Line(name, kept(argument), rounded(kept(argument))))
            self._swaps |= {kept(argument): name, other(argument): 1 - name}

    def name_radicands(self, formulas: Iterable[sp.Expr]) -> None:
        """Write Δ for a long sum that stands under several roots."""
        powers = (node for formula in formulas for node in sp.preorder_traversal(formula) if node.is_Pow)
        counts = Counter(p.base for p in powers if p.base.is_Add and not p.exp.is_Integer)
        bases = [
            b for b, count in counts.items() if count > 1 and size(b) >= _SHORTEST_RADICAND and b not in self._swaps
        ]
        for index, base in enumerate(bases, 1):
            name = named(f"Δ_{{{index}}}" if len(bases) > 1 else "Δ")
            self._swaps[base] = self.define(name, Line(name, base))

    def name_arguments(self, formulas: Iterable[sp.Expr], letter: str) -> None:
        """Name each long argument that our own functions get more than once."""
        calls = (node for formula in formulas for node in sp.preorder_traversal(formula) if isinstance(node, Applied))
        counts = Counter(argument for call in calls for argument in call.args[1:])
        for argument, count in sorted(counts.items(), key=lambda pair: size(pair[0])):
            if count > 1 and size(argument) > _SHORTEST_RADICAND and argument not in self._swaps:
                name = named(f"{letter}_{{{len(self._lines) + 1}}}")
                self._swaps[argument] = self.define(name, Line(name, argument))

    def _with_definitions(self, line: Line, known: set[sp.Basic]) -> Iterator[Line]:
        """A line in these names, after the definitions that it needs."""
        swaps = {old: new for old, new in self._swaps.items() if not new.has(line.left)}
        left = line.left if line.left.is_Atom else line.left.xreplace(swaps)
        line = replace(line, left=left, right=line.right.xreplace(swaps))
        for name, definition in self._lines.items():
            if name not in known and (line.right.has(name) or line.left.has(name)):
                known.add(name)
                yield from self._with_definitions(definition, known)
        known.add(sp.Symbol(as_text(line.left)))
        for number in sorted(sp.Tuple(line.left, line.right).atoms(Computed), key=str):  # such as a layer's variance
            if (name := sp.Symbol(as_text(number))) not in known and name.name[0].isalpha():
                known.add(name)
                yield Line(number, rounded(number))
        yield line

    def applied(self, steps: Iterable[Step]) -> tuple[Step, ...]:
        """The steps in these names, with a sentence for each special function where it first appears."""
        known: set[sp.Basic] = set()
        found = []
        for step in steps:
            lines = [own for line in step.formulas for own in self._with_definitions(line, known)]
            new = [f for f in _SPECIAL_FUNCTIONS if f not in known and any(line.right.has(f) for line in lines)]
            known.update(new)
            text = Prose(step.text, *(prose(f" {_SPECIAL_FUNCTIONS[function]}") for function in new))
            found.append(Step(step.title, text, tuple(lines)))
        return tuple(found)


SHOWN_DIGITS = 8  # of a rounded value, which float64 gives to 10


def rounded(number: sp.Expr) -> sp.Float | None:
    """The leading digits of a constant that isn't a fraction."""
    return number.evalf(SHOWN_DIGITS) if number.is_number and not number.is_Rational and number.is_finite else None
