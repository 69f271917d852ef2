"""The words for a law, from its factors' own laws to its equation and its results."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

import sympy as sp

from symjac.derivations.document.activations import is_shown
from symjac.derivations.document.definitions import SHOWN_DIGITS, Definitions, rounded
from symjac.derivations.document.notation import Applied, named
from symjac.derivations.document.steps import Line, Prose, Step, prose
from symjac.derivations.document.tidying import size
from symjac.derivations.exact import equations
from symjac.derivations.exact.densities import RADIUS, ParametricDensity
from symjac.derivations.exact.expressions import combined
from symjac.derivations.exact.moments import LawMoment
from symjac.derivations.exact.passes import PassProduct
from symjac.derivations.exact.transforms import law_moment, mgf, nodes_in, sigma, symbols_in
from symjac.errors import InputError, NoClosedForm, PrecisionError
from symjac.free.distribution.distribution import Distribution
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.product import Product, merge
from symjac.free.sums.inverse import SolvedInverse
from symjac.free.sums.node import Sum
from symjac.free.transform.densities import Density
from symjac.free.transform.measure import Measure, SlopeLaw
from symjac.symbols import IndexedProduct, counting, lam, m, n, t, w, x, z

SOURCE = (
    "The method, and the numbers of equations, are those of L. Pastur, "
    "On Random Matrices Arising in Deep Neural Networks. Gaussian Case, arXiv:2001.06188."
)
ASSUMED_FREE = " Here freeness is only assumed (assume_free=True), so all that follows is approximate."
MOST_SHOWN = 6  # laws, layers, edges or atoms that are written out one by one
_MOST_FACTORS = 18  # of an S-transform that is written out
_LONGEST_RESULT = 60  # the `size` of a result that is still read at a glance
_LONGEST_BESIDE_DIGITS = 20  # and of a sum's moment that says more than its digits
_MOST_ELIMINATED = 4  # copies of laws, for a polynomial that is quick and short
_SHORTEST_VARIANCE = 6  # the `size` of any that is more than a multiple of s(l)
_MEAN = named("m_1")


class Results(Protocol):
    """The members of a law's derivation that its steps end with."""

    def polynomial(self) -> sp.Expr: ...
    def edges(self) -> list[sp.Expr]: ...
    def atoms(self) -> list[tuple[sp.Expr, sp.Expr]]: ...
    def density(self) -> sp.Expr: ...
    def _coefficient(self, order: sp.Expr, cumulant: bool, moment: LawMoment, mean: sp.Expr | None) -> sp.Expr: ...


def _if_any(compute: Callable[[], Any]) -> Any:
    """A result, or None if it has no formula or is beyond a limit."""
    with suppress(NoClosedForm, InputError, PrecisionError):
        return compute()
    return None


def _as_float(value: float | None) -> sp.Float | None:
    return None if value is None else sp.Float(value, SHOWN_DIGITS)


def law_lines(law: Measure, label: str) -> list[Line]:
    """A law's atoms or its density, and its moments if they have a formula."""
    if len(law.atoms) > 2 * MOST_SHOWN:
        return []
    lines = [Line(Applied(named("P"), sp.Eq(named(label), at, evaluate=False)), mass) for at, mass in law.atoms]
    if isinstance(law, Density):
        support = sp.Interval(law.lower, law.upper)
        return [Line(named(f"ρ_{{{label}}}(x)"), law.expression), Line(named(f"supp {label}"), support)]
    power = law_moment(law, counting(n)).xreplace({counting(n): n})
    return lines + ([Line(named(f"E {label}^n"), power)] if is_shown(power) and not power.is_Indexed else [])


def transform_step(laws: Sequence[tuple[Measure, str]], definitions: Definitions) -> Step:
    """m_K, its inverse and S_K, as far as they have formulas."""
    lines, open_labels = [], []
    for law, label in laws:
        forward, inverse = mgf(law, w), sigma(law, m)
        forms = {"m_{K}(w)": forward, "z_{K}(m)": m * inverse, "S_{K}(m)": (1 + m) * inverse}
        lines += [Line(named(left.replace("K", label)), form) for left, form in forms.items() if is_shown(form)]
        open_labels += [] if is_shown(inverse) else [label]
    text = prose(
        "The moments of a law $K$ are the coefficients of $m_K(w) = E[w K/(1 - w K)]$. Let $z_K(m)$ be its inverse "
        "through $0$. The S-transform is then $S_K(m) = (1 + m) z_K(m)/m$."
    )
    definitions.name_radicands(line.right for line in lines)
    if open_labels:
        where = "Here" if len(open_labels) == len(laws) else f"For ${', '.join(open_labels)}$"
        text += prose(f" {where} the inverse has no closed form.")
    return Step("The S-transform of one factor", text, tuple(lines))


def sum_rule(product: Product) -> Prose:
    """The rules for the sums and inverses in a tree, as sentences."""
    sums = [node for node in nodes_in(product) if isinstance(node, Sum)]
    rules = {
        " The inverse of a law with the S-transform $S_0$ has the S-transform $1/S_0(-1 - m)$.": any(
            isinstance(node, SolvedInverse) for node in nodes_in(product)
        ),
        " In a free sum, let $y = m S(m)$, and let the terms add up to $m$.": any(node.rho == 0 for node in sums),
        " A term with the S-transform $S_i$ adds the $u_i$ that solves $y = u_i S_i(u_i)$.": any(
            node.rho == 0 and node.summands for node in sums
        ),
        " One that is subtracted has $-y$ for $y$.": any(node.subtracted for node in sums),
        " A constant adds itself times $y$.": any(node.shift != 0 for node in sums),
        " A semicircle adds its variance times $y²$.": any(node.variance != 0 for node in sums),
        " A skip adds two matrices (Haagerup and Larsen). Each has an S-transform $S_i$ and an unknown $u_i$. These "
        "add up to the block's own $m$, while $y = m (1 + m) S(m) = u_i (1 + u_i) S_i(u_i)$ is the same for both.": any(
            node.rho == 1 for node in sums
        ),
    }
    return Prose(*(prose(rule) for rule, is_needed in rules.items() if is_needed))


class LawWords:
    """The steps about one product. ``numeric`` is its law for the solver, if it has no symbols."""

    def __init__(self, product: Product, definitions: Definitions, numeric: Distribution | None) -> None:
        self.definitions, self.numeric = definitions, numeric
        laws = [law for law in product.laws if not (law.is_discrete and len(law.atoms) == 1)]  # those are numbers
        sums = sum(isinstance(node, Sum) for node in nodes_in(product))
        self.is_abridged = max(len(laws), 2 * sums) > MOST_SHOWN or len(product.nodes) > _MOST_FACTORS
        self.marks = {} if self.is_abridged else {law: str(i) * (len(laws) > 1) for i, law in enumerate(laws, 1)}
        self.passes = [node for node, _ in product.nodes if isinstance(node, PassProduct)]
        for law, mark in self.marks.items():
            if index := self._index(law):
                definitions.name(law.scale, "q", *index, shortest=_SHORTEST_VARIANCE)
            elif not mark and isinstance(law, SlopeLaw):
                definitions.meet(law.q)
            definitions.name_masses([mass for _, mass in law.atoms], mark or "1" * bool(index), *index)

    def _index(self, law: Measure) -> list[sp.Symbol]:
        """The index of the passes over which a law varies, if it does."""
        return [own.index for own in self.passes if own.index in symbols_in(merge(Diagonal(law)))]

    def label(self, law: Measure) -> str:
        marks = ",".join(filter(None, [self.marks[law], *map(str, self._index(law))]))
        return f"K_{{{marks}}}" if marks else "K"

    def moment(self, law: Measure, order: int) -> sp.Expr:
        """E K^order by name, unless it is plainer as it is."""
        formula = law_moment(law, order) if law.is_discrete or order <= 2 else None
        if formula is not None and (formula.is_Rational or Diagonal(law).closed_form()):
            return formula
        letter = f"μ_{{{order},{self.marks[law]}}}" if self.marks[law] else f"μ_{order}"
        definition = f"E {self.label(law)}" + (f"^{order}" if order > 1 else "")
        if index := self._index(law):
            return self.definitions.define(named(letter), Line(Applied(named(letter), *index), named(definition))).left
        is_numeric = not symbols_in(merge(Diagonal(law))) and not getattr(formula, "is_Indexed", False)
        value = _as_float(_if_any(lambda: Distribution(Diagonal(law)).moment(order)) if is_numeric else None)
        if formula is None or formula.is_Indexed or not is_shown(formula, MOST_SHOWN if value else _LONGEST_RESULT):
            self.definitions.define(named(letter), Line(named(letter), named(definition), value))
        else:
            self.definitions.define(named(letter), Line(named(f"{letter} = {definition}"), formula, value))
        return named(letter)

    def _mgf(self, law: Measure, point: sp.Expr) -> sp.Expr:
        return Applied(named(f"m_{{{self.label(law)}}}"), point)

    def _s_transform(self, product: Product) -> tuple[sp.Expr, list[sp.Eq]]:
        """S(m) with each diagonal's S_K and each pass's S_l by name, and the equations for the unknowns of its sums."""
        by_name = {node: count for node, count in product.implicit if node.own_law or isinstance(node, PassProduct)}
        rest = Product(tuple(pair for pair in product.nodes if pair[0] not in by_name))
        _, (*system, last) = equations.system(rest, self._mgf, keep_gates=False)
        factors = [last.rhs * (1 + m) / m]
        for node, count in by_name.items():
            if isinstance(node, PassProduct):
                factors.append(IndexedProduct(Applied(named(f"S_{{{node.index}}}"), m), (node.index, 1, node.times)))
            else:
                factors.append(Applied(named(f"S_{{{self.label(node.laws[0])}}}"), m / node.width) ** count)
        return combined(sp.Mul(*factors)), system

    def s_transform_lines(self, product: Product) -> list[Line]:
        """S(m), as a product of the factors' own. Without passes, one that has a sum is left to the equation."""
        if self.is_abridged:
            return []
        whole, system = self._s_transform(product)
        lines = [Line(named("S(m)"), whole), *(Line(*equation.args) for equation in system)]
        for own in self.passes:
            one, inner = self._s_transform(own.one)
            lines += [Line(Applied(named(f"S_{{{own.index}}}"), m), one), *(Line(*equation.args) for equation in inner)]
        return lines if self.passes or not system else []

    def equation_step(self, product: Product, results: Results) -> Step:
        text = prose(
            "Let $m = ∑_{k ≥ 1} m_k z^k$ generate the moments of $ν$, so that its Stieltjes transform at $1/z$ is "
            "$-z (1 + m)$. "
        )
        if self.is_abridged or self.passes:
            lines = [Line(m, z * (1 + m) / named("S(m)"))]
        elif not product.implicit:
            lines = [Line(m, z * equations.m_over_z(product.explicit.s_transform(m)))]
        elif len(product.implicit) == 1 and product.implicit[0][0].own_law is not None:
            text += prose(
                "Solving $z = m S(m)/(1 + m)$ for $z_K$, as in (1.23), leaves no inverse. Powers are principal. "
            )
            lines = [Line(*equations.with_one_law(product, self._mgf).args)]
        else:
            unknowns, system = equations.system(product, self._mgf, keep_gates=False)
            if any(str(unknown).startswith("w") for unknown in unknowns):
                text += prose("Each law has an unknown $w$, the value of its inverse, so that none need be inverted. ")
            lines = [Line(*equation.args) for equation in system]
        form = _if_any(results.polynomial) if product.implicit and self._is_quick(product) else None
        if form is not None and is_shown(form, 2 * _LONGEST_RESULT):
            text += "Elimination turns this into a polynomial equation. "
            lines.append(Line(sp.S.Zero, form))
        text += prose("The solution is the one that is $m_1 z + O(z²)$ for small $z$.")
        return Step("The functional equation", text, tuple(lines))

    def _is_quick(self, product: Product) -> bool:
        """Whether algebra on it is."""
        copies = sp.Add(*(count * max(1, len(node.laws)) for node, count in product.implicit))
        is_small = (
            copies.is_number and copies <= _MOST_ELIMINATED and sum(len(a.atoms) for a in product.laws) <= MOST_SHOWN
        )
        return not self.is_abridged and not self.passes and bool(is_small or not product.implicit)

    def _result(self, left: sp.Basic, formula: sp.Expr | None, value: float | None = None) -> list[Line]:
        """The formula if it is short, and its digits unless it is a short fraction."""
        if (
            formula is None
            or formula.has(sp.CRootOf)
            or not is_shown(self.definitions.shortened(formula), _LONGEST_RESULT)
        ):
            return [] if value is None else [Line(left, sp.oo if value == float("inf") else _as_float(value))]
        return [Line(left, formula, None if formula.is_Rational else _as_float(value) or rounded(formula))]

    def _value(self, call: Callable[[Distribution], Any]) -> Any:
        return None if self.numeric is None else _if_any(partial(call, self.numeric))

    def _moment_lines(self, product: Product, results: Results) -> Iterator[Line]:
        def formula(order: int, *, cumulant: bool = False, unit: sp.Expr | None = None) -> sp.Expr | None:
            if self.is_abridged:
                return None
            return _if_any(lambda: results._coefficient(sp.S.One * order, cumulant, self.moment, unit))

        def shortest(order: int, *, cumulant: bool = False) -> sp.Expr | None:
            """In powers of m_1 or without. The fractions that a sum brings need joining."""
            form = formula(order, cumulant=cumulant, unit=unit)
            if form is None or not has_sums or not is_shown(form):
                return form
            form = min(form, sp.factor(form), sp.factor(form.xreplace({_MEAN: mean})), key=size)
            return None if self.numeric and size(form) > _LONGEST_BESIDE_DIGITS else form

        mean, has_sums = formula(1), not self.passes and any(isinstance(node, Sum) for node in nodes_in(product))
        unit = mean if mean is None or mean.is_Rational or mean.is_Symbol else _MEAN
        yield from self._result(_MEAN, mean, self._value(Distribution.mean))
        yield from self._result(named("Var λ"), shortest(2, cumulant=True), self._value(Distribution.variance))
        is_simple = len(self.marks) < 2 or all(law.is_discrete for law in self.marks)
        for order in () if self.passes else (2, 3):
            value = self._value(lambda law: law.moment(order))  # noqa: B023
            yield from self._result(named(f"m_{order}"), shortest(order) if is_simple else None, value)
        general = None if self.passes else formula(counting(n), unit=unit)
        yield from self._result(named("m_n"), None if general is None else general.xreplace({counting(n): n}))

    def _edge_lines(self, formulas: list[sp.Expr] | None) -> Iterator[Line]:
        values = [end for interval in self._value(Distribution.intervals) or [] for end in interval]
        count = len(formulas or values)
        self.definitions.name_radicands(edge for edge in formulas or [] if edge.free_symbols)
        for index in range(count if count <= MOST_SHOWN else 0):
            name = named(f"λ_{'-+'[index]}" if count == 2 else f"λ_{index + 1}")
            value = values[index] if len(values) == count else None
            yield from self._result(name, sp.S.Zero if value == 0 else formulas and formulas[index], value)

    def _density_lines(self, density: sp.Expr | None) -> tuple[Prose, list[Line]]:
        if isinstance(density, ParametricDensity):
            pdf, location, end, radius = density.parts()
            lines = [Line(RADIUS, radius)] * pdf.has(RADIUS)
            lines += [Line(lam, location), Line(named("ρ(λ)"), combined(pdf * location) / lam)]
            return prose(" The density $ρ$ is traced out as @ runs from $0$ to @.", t, end), lines
        if density is not None and density.is_Piecewise and is_shown(inside := density.args[0].expr, _LONGEST_RESULT):
            return prose(" Between the edges the density is $ρ$."), [
                Line(named("ρ(λ)"), inside.xreplace({x: named("λ")}))
            ]
        return Prose(), []

    def results_step(self, product: Product, results: Results, *, has_parameters: bool = False) -> Step:
        """With ``has_parameters``, it says that the activations' parameters are away from their special values."""
        text, is_quick = (
            prose("Lagrange inversion gives the moments $m_k$ of $ν$, and its variance."),
            self._is_quick(product),
        )
        lines = list(self._moment_lines(product, results))
        edges = [] if self.is_abridged else list(self._edge_lines(_if_any(results.edges) if is_quick else None))
        if edges:
            where = "$λ_-$ to $λ_+$" if len(edges) <= 2 else "$λ_1$ to $λ_2$, from $λ_3$ to $λ_4$, and so on"
            text += prose(f" The density lives from {where}.")
        atoms = [] if self.is_abridged or self.passes else _if_any(results.atoms) or []
        for at, mass in atoms if len(atoms) <= 2 * MOST_SHOWN else ():
            edges += self._result(Applied(named("ν"), sp.FiniteSet(at, evaluate=False)), mass)
        if atoms:
            text += " There is an atom." if len(atoms) == 1 else f" There are {len(atoms)} atoms."
            text += " These hold unless a slope vanishes or two coincide." * has_parameters
        words, density = self._density_lines(_if_any(results.density) if is_quick and not product.is_atomic else None)
        return Step("Results", text + words, (*lines, *edges, *density))


def law_steps(
    product: Product, results: Results, numeric: Distribution | None, *, assumes_free: bool
) -> tuple[Step, ...]:
    """The steps for a law that is not a network's."""
    words = LawWords(product, Definitions(), numeric)
    laws, steps = [(law, words.label(law)) for law in words.marks], []
    if laws:
        lines = [line for pair in laws for line in law_lines(*pair)]
        text = "The law is built from these, which are given directly."
        steps += [Step("The factors", text, tuple(lines)), transform_step(laws, words.definitions)]
    text = prose("Write $ν$ for the law, and $S$ for its S-transform.")
    if sum(count for _, count in product.nodes) != 1:
        text += " The S-transforms of free factors multiply."
    text += ASSUMED_FREE * assumes_free
    steps.append(Step("The S-transform", text + sum_rule(product), tuple(words.s_transform_lines(product))))
    return words.definitions.applied(
        [*steps, words.equation_step(product, results), words.results_step(product, results)]
    )
