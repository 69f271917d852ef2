"""Names for the parts that a document repeats. Each is defined just before the first formula that uses it."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import sympy as sp

from symjac.derivations.document.notation import Applied, named
from symjac.derivations.document.printing import as_text
from symjac.derivations.document.steps import Line, Prose, Step, prose, with_definitions
from symjac.derivations.document.tidying import size
from symjac.derivations.exact.expressions import assigned
from symjac.symbolic import constants
from symjac.symbolic.computed import Computed
from symjac.symbolic.special import BivariateNormal, LerchPhi, OwenT

SHOWN_DIGITS = 8  # of a rounded value, which float64 gives to 10
_SHORTEST_NAMED = 4  # the `size` from which a name is easier to read than what it stands for
_SPECIAL_FUNCTIONS = {
    OwenT: " Here $T$ is Owen's function.",
    LerchPhi: " Here $Φ$ is Lerch's transcendent.",
    BivariateNormal: " Here $Φ_2$ is the distribution function of two standard normals; its third argument is their "
    "correlation.",
    sp.assoc_laguerre: " Here $L_n^{(α)}$ is the Laguerre polynomial.",
}


def rounded(number: sp.Expr) -> sp.Float | None:
    """The leading digits of a constant that isn't a fraction."""
    return number.evalf(SHOWN_DIGITS) if number.is_number and not number.is_Rational and number.is_finite else None


def letters_in(steps: Iterable[Step], parameters: Iterable[sp.Symbol]) -> set[str]:
    """The letters, with their indices and without, to which these steps give a meaning of their own."""
    parts = [part for step in steps for part in Prose(step.text).parts if not isinstance(part, str)]
    parts += [side for step in steps for line in step.formulas for side in (line.left, line.right)]
    names = " ".join(map(as_text, sp.Tuple(*parts).atoms(sp.Symbol) - set(parameters)))
    letters = re.sub(r"σ[wb]²|[A-Za-z]{2,}", " ", names)
    return {*re.findall(r"σ[wb]²", names), *re.findall(r"[^\W\d_]_\w+", letters), *re.findall(r"[^\W\d_]", letters)}


class Definitions:
    """The names of one document. It is filled while the steps are written, and `applied` to them at the end."""

    def __init__(self) -> None:
        self._swaps: dict[sp.Basic, sp.Basic] = {}
        self._lines: dict[str, Line] = {}

    def define(self, name: sp.Expr, line: Line) -> Line:
        """Keep the line that defines a name, unless it has one."""
        return self._lines.setdefault(as_text(name), line)

    def name(self, part: sp.Expr, letter: str, *of: sp.Symbol, shortest: int = _SHORTEST_NAMED) -> sp.Expr:
        """Write this letter for a long part wherever it occurs: numbered, or as a function ``of`` indices."""
        if size(part) >= shortest and part not in self._swaps:
            count = 1 + sum(re.fullmatch(rf"{letter}(_\d+)?", name) is not None for name in self._lines)
            name = named(letter if count == 1 and (of or letter in "Δχ") else f"{letter}_{{{count}}}")
            self._swaps[part] = self.define(name, Line(Applied(name, *of) if of else name, part)).left
        return self._swaps.get(part, part)

    def name_masses(self, masses: Iterable[sp.Expr], mark: str = "", *of: sp.Symbol) -> None:
        """Write p for the erf in a slope law's masses, and 1 - p for its erfc."""
        calls = [call for mass in masses for call in sorted(mass.atoms(sp.erf, sp.erfc), key=str)]
        arguments = list(dict.fromkeys(call.args[0] for call in calls))
        ratios = {argument: argument / arguments[0] for argument in arguments}
        if all(ratio.is_number for ratio in ratios.values()):  # the same order at every variance
            arguments = constants.ordered(arguments, key=ratios.__getitem__)
        for index, argument in enumerate(arguments, 1):
            if sp.erf(argument) in self._swaps:
                continue
            marks = ",".join(filter(None, [str(index) * (len(arguments) > 1), mark]))
            spellings = (named("p" + "'" * primes + f"_{{{marks}}}" * bool(marks)) for primes in itertools.count())
            name = next(name for name in spellings if as_text(name) not in self._lines)
            kept, other = (sp.erf, sp.erfc) if sp.erf(argument) in calls else (sp.erfc, sp.erf)
            mass = Applied(name, *of) if of else name
            self.define(name, Line(mass, kept(argument), rounded(kept(argument))))
            self._swaps |= {kept(argument): mass, other(argument): 1 - mass}

    def meet(self, variance: sp.Expr) -> None:
        """Let the names of functions of q stand for their values at this variance too, if no other occurs."""
        self._swaps = {assigned(old, {"q": variance}): new for old, new in self._swaps.items()} | self._swaps

    def name_radicands(self, formulas: Iterable[sp.Expr]) -> None:
        """Write Δ for a long sum that stands under several roots."""
        powers = (node for formula in formulas for node in sp.preorder_traversal(formula) if node.is_Pow)
        counts = Counter(p.base for p in powers if p.base.is_Add and p.exp.is_Rational and not p.exp.is_Integer)
        for base in (base for base, count in counts.items() if count > 1):
            self.name(base, "Δ")

    def shortened(self, formula: sp.Basic, defined: sp.Basic | None = None) -> sp.Basic:
        """A formula in these names, but for the one that it defines."""
        return formula.xreplace({old: new for old, new in self._swaps.items() if not (defined and new.has(defined))})

    def applied(self, steps: Iterable[Step]) -> tuple[Step, ...]:
        """The steps in these names, with a sentence for each special function where it first appears."""

        def shortened(line: Line) -> Line:
            left = line.left if line.left.is_Atom else self.shortened(line.left)
            return replace(line, left=left, right=self.shortened(line.right, line.left))

        unstated = {name: shortened(line) for name, line in self._lines.items()}
        drafts = [(step, [*map(shortened, step.formulas)]) for step in steps]
        sides = sp.Tuple(*(line.right for line in (*unstated.values(), *(a for _, own in drafts for a in own))))
        for number in sorted(sides.atoms(Computed), key=str):  # such as a layer's variance
            if (name := as_text(number))[0].isalpha():
                unstated.setdefault(name, Line(number, rounded(number)))
        found, unexplained = [], dict(_SPECIAL_FUNCTIONS)
        for step, draft in drafts:
            lines = [own for line in draft for own in with_definitions(line, unstated)]
            new = [function for function in unexplained if any(line.right.has(function) for line in lines)]
            found.append(Step(step.title, Prose(step.text, *(prose(unexplained.pop(f)) for f in new)), tuple(lines)))
        return tuple(found)
