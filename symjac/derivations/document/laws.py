"""The words for a law, from its factors' own laws to its equation and its results."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import sympy as sp

from symjac.derivations.document.activations import is_shown
from symjac.derivations.document.definitions import SHOWN_DIGITS, Definitions, rounded
from symjac.derivations.document.notation import Applied, named
from symjac.derivations.document.steps import Line, Prose, Step, prose
from symjac.derivations.document.tidying import size
from symjac.derivations.exact import equations
from symjac.derivations.exact.densities import RADIUS, ParametricDensity, exact_density
from symjac.derivations.exact.edges import exact_atoms, exact_edges
from symjac.derivations.exact.moments import exact_moment, moment_of_any_order, shares
from symjac.derivations.exact.polynomial import polynomial
from symjac.derivations.exact.transforms import law_moment, mgf, sigma
from symjac.errors import InputError, NoClosedForm, PrecisionError
from symjac.free.distribution.distribution import Distribution
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.product import Product
from symjac.free.transform.densities import Density
from symjac.free.transform.measure import Measure
from symjac.symbols import counting, lam, m, n, t, w, z

SOURCE = (
    "The method, and the numbers of equations, are those of L. Pastur, "
    "On Random Matrices Arising in Deep Neural Networks. Gaussian Case, arXiv:2001.06188."
)
MOST_SHOWN = 6  # laws, factors, layers or atoms that are written out one by one
_LONGEST_RESULT = 60  # the `size` of a result that is still read at a glance
_MOST_ELIMINATED = 4  # copies of laws, for a polynomial that is quick and short
_MEAN = named("m_1")


def _if_any(compute: Callable[[], Any]) -> Any:
    """A result, or None if it has no formula or is beyond a limit."""
    with suppress(NoClosedForm, InputError, PrecisionError):
        return compute()
    return None


def _as_float(value: float | None) -> sp.Float | None:
    return None if value is None else sp.Float(value, SHOWN_DIGITS)


def _result(left: sp.Basic, formula: sp.Expr | None, value: float | None = None) -> list[Line]:
    """The formula if it is short, and its digits unless it is a short fraction."""
    if formula is None or not is_shown(formula, _LONGEST_RESULT) or formula.has(sp.CRootOf):
        return [] if value is None else [Line(left, sp.oo if value == float("inf") else _as_float(value))]
    return [Line(left, formula, None if formula.is_Rational else _as_float(value) or rounded(formula))]


def law_lines(law: Measure, label: str) -> list[Line]:
    """A law's atoms or its density, and its moments if they have a formula."""
    if len(law.atoms) > MOST_SHOWN:
        return []
    lines = [Line(Applied(named("P"), sp.Eq(named(label), at, evaluate=False)), mass) for at, mass in law.atoms]
    if isinstance(law, Density):
        support = sp.Interval(law.lower, law.upper)
        return [Line(named(f"ρ_{{{label}}}(x)"), law.expression), Line(named(f"supp {label}"), support)]
    power = law_moment(law, counting(n)).xreplace({counting(n): n})
    return lines + ([Line(named(f"E {label}^n"), power)] if is_shown(power) and not power.is_Indexed else [])


def transform_step(laws: Sequence[tuple[Measure, str]]) -> Step:
    """m_K, its inverse and S_K, as far as they have formulas."""
    lines: list[Line] = []
    has_inverses = True
    for law, label in laws:
        forward, inverse = mgf(law, w), sigma(law, m)
        lines += [Line(named(f"m_{{{label}}}(w)"), forward)] if is_shown(forward) else []
        if is_shown(inverse):
            lines += [
                Line(named(f"z_{{{label}}}(m)"), m * inverse),
                Line(named(f"S_{{{label}}}(m)"), (1 + m) * inverse),
            ]
        has_inverses &= is_shown(inverse)
    text = prose(
        "The moments of a law $K$ are the coefficients of $m_K(w) = E[w K/(1 - w K)]$. Let $z_K(m)$ be its inverse "
        "through $0$. The S-transform is then $S_K(m) = (1 + m) z_K(m)/m$."
    )
    ending = "" if has_inverses else " Here the inverse has no closed form."
    return Step("The S-transform of one factor", text + ending, tuple(lines))


class LawWords:
    """The steps about one product. ``numeric`` is its law for the solver, if it has no symbols."""

    def __init__(self, product: Product, definitions: Definitions, numeric: Distribution | None) -> None:
        self.definitions, self.numeric = definitions, numeric
        laws = [law for law in product.laws if not (law.is_discrete and len(law.atoms) == 1)]  # those are numbers
        self.is_abridged = max(len(laws), 2 * len(_sums(product))) > MOST_SHOWN or len(product.nodes) > 3 * MOST_SHOWN
        self.marks = {} if self.is_abridged else {law: str(i) * (len(laws) > 1) for i, law in enumerate(laws, 1)}
        for law, mark in self.marks.items():
            definitions.name_masses([mass for _, mass in law.atoms], mark)

    def label(self, law: Measure) -> str:
        return f"K_{self.marks[law]}" if self.marks[law] else "K"

    def moment(self, law: Measure, order: int) -> sp.Expr:
        """E K^order by name, unless it is plainer as it is."""
        formula = law_moment(law, order) if law.is_discrete or order <= 2 else None
        if formula is not None and (formula.is_Rational or Diagonal(law).closed_form()):
            return formula
        name = f"μ_{{{order},{self.marks[law]}}}" if self.marks[law] else f"μ_{order}"
        definition = f"E {self.label(law)}" + (f"^{order}" if order > 1 else "")
        value = _as_float(_if_any(lambda: Distribution(Diagonal(law)).moment(order)) if self.numeric else None)
        if formula is None or formula.is_Indexed or not is_shown(formula, MOST_SHOWN if value else _LONGEST_RESULT):
            return self.definitions.define(named(name), Line(named(name), named(definition), value))
        return self.definitions.define(named(name), Line(named(f"{name} = {definition}"), formula, value))

    def _mgf(self, law: Measure, point: sp.Expr) -> sp.Expr:
        return Applied(named(f"m_{{{self.label(law)}}}"), point)

    def s_transform_lines(self, product: Product) -> list[Line]:
        """S(m), as a product of the factors' own. A factor that has no law of its own is known by its equations."""
        if self.is_abridged or any(node.own_law is None for node, _ in product.implicit):
            return []
        own = (Applied(named(f"S_{{{self.label(a.laws[0])}}}"), m / a.width) ** count for a, count in product.implicit)
        return [Line(named("S(m)"), equations.combined(sp.Mul(product.explicit.s_transform(m), *own)))]

    def equation_step(self, product: Product) -> Step:
        text = prose(
            "Let $m = ∑_{k ≥ 1} m_k z^k$ generate the moments of $ν$, so that its Stieltjes transform at $1/z$ is "
            "$-z (1 + m)$. "
        )
        if self.is_abridged:
            lines = [Line(m, z * (1 + m) / named("S(m)"))]
        elif not product.implicit:
            lines = [Line(m, z * equations.gain(product.explicit.s_transform(m)))]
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
        if product.implicit and not self.is_abridged and self._is_small(product):
            form = _if_any(lambda: polynomial(product))
            if form is not None and is_shown(form, 2 * _LONGEST_RESULT):
                text += "Elimination turns this into a polynomial equation. "
                lines.append(Line(sp.S.Zero, form))
        text += prose("The solution is the one that is close to $m_1 z$ for small $z$.")
        return Step("The functional equation", text, tuple(lines))

    @staticmethod
    def _is_small(product: Product) -> bool:
        """Whether algebra on it is quick."""
        sizes = sp.Add(*(count * max(1, len(node.laws)) for node, count in product.implicit))
        return bool(
            sizes.is_number and sizes <= _MOST_ELIMINATED and sum(len(a.atoms) for a in product.laws) <= MOST_SHOWN
        )

    def _value(self, name: str, *arguments: int) -> Any:
        return self.numeric and _if_any(lambda: getattr(self.numeric, name)(*arguments))

    def _moment_lines(self, product: Product) -> Iterator[Line]:
        if self.is_abridged:
            yield from _result(_MEAN, None, self._value("mean"))
            yield from _result(named("Var λ"), None, self._value("variance"))
            return
        mean = shares(product, 1, self.moment)[0]
        unit = mean if mean.is_Rational or mean.is_Symbol else _MEAN
        yield from _result(_MEAN, mean, self._value("mean"))

        def relative(order: int, *, cumulant: bool = False) -> sp.Expr | None:
            form = _if_any(lambda: exact_moment(product, order, self.moment, cumulant=cumulant, mean=unit))
            is_nested = form is not None and _sums(product) and is_shown(form)  # its fractions need joining
            form = min(form, sp.factor(form), key=size) if is_nested else form
            return None if is_nested and self.numeric and size(form) > _LONGEST_RESULT // 3 else form

        yield from _result(named("Var λ"), relative(2, cumulant=True), self._value("variance"))
        for order in (2, 3):
            formula = relative(order) if len(self.marks) < 2 or all(law.is_discrete for law in self.marks) else None
            yield from _result(named(f"m_{order}"), formula, self._value("moment", order))
        general = _if_any(lambda: moment_of_any_order(product, counting(n), mean=unit))
        yield from _result(named("m_n"), None if general is None else general.xreplace({counting(n): n}))

    def _edge_lines(self, product: Product) -> Iterator[Line]:
        values = [end for interval in self._value("intervals") or [] for end in interval]
        formulas = _if_any(lambda: exact_edges(product)) if not product.implicit or self._is_small(product) else None
        count = len(formulas or values)
        for index in range(count if count <= MOST_SHOWN else 0):
            name = named(f"λ_{'-+'[index]}" if count == 2 else f"λ_{index + 1}")
            value = values[index] if len(values) == count else None
            yield from _result(name, sp.S.Zero if value == 0 else formulas and formulas[index], value)

    def _atom_lines(self, product: Product) -> list[Line]:
        atoms = _if_any(lambda: exact_atoms(product)) or []
        places = (Applied(named("ν"), sp.FiniteSet(at, evaluate=False)) for at, _ in atoms)
        lines = [line for place, (_, mass) in zip(places, atoms, strict=True) for line in _result(place, mass)]
        return lines if len(atoms) <= MOST_SHOWN else []

    def _density_lines(self, product: Product) -> tuple[Prose, list[Line]]:
        is_quick = not product.implicit or self._is_small(product)
        density = _if_any(lambda: exact_density(product)) if is_quick and not product.is_atomic else None
        if isinstance(density, ParametricDensity):
            pdf, location, end, radius = density.parts()
            lines = [Line(RADIUS, radius)] * pdf.has(RADIUS) + [
                Line(lam, location),
                Line(named("ρ(λ)"), equations.combined(pdf * location) / lam),
            ]
            return prose(" The density $ρ$ is traced out as @ runs from $0$ to @.", t, end), lines
        if density is not None and density.is_Piecewise and is_shown(inside := density.args[0].expr, _LONGEST_RESULT):
            return prose(" Between the edges the density is $ρ$."), [Line(named("ρ(λ)"), inside)]
        return Prose(), []

    def results_step(self, product: Product, *, is_generic: bool = False) -> Step:
        """``is_generic`` says that parameters are taken to be away from their special values."""
        text = prose("Lagrange inversion gives the moments $m_k$ of $ν$, and its variance.")
        lines = list(self._moment_lines(product))
        if not self.is_abridged:
            edges, atoms = list(self._edge_lines(product)), self._atom_lines(product)
            if edges:
                where = "$λ_-$ to $λ_+$" if len(edges) == 2 else "$λ_1$ to $λ_2$, from $λ_3$ to $λ_4$, and so on"
                text += prose(f" The density lives from {where}.")
            if atoms:
                text += " There is an atom." if len(atoms) == 1 else " There are atoms."
                text += " These hold unless a slope vanishes or two coincide." * is_generic
            words, density = self._density_lines(product)
            text, lines = text + words, [*lines, *edges, *atoms, *density]
        return Step("Results", text, tuple(lines))


def law_steps(product: Product, words: LawWords) -> list[Step]:
    """The steps for a law that is not a network's."""
    laws = [(law, words.label(law)) for law in words.marks]
    steps = []
    if laws:
        lines = [line for pair in laws for line in law_lines(*pair)]
        text = "The law is built from these, which are given directly."
        steps += [Step("The factors", text, tuple(lines)), transform_step(laws)]
    text = prose("Write $ν$ for the law, and $S$ for its S-transform.")
    if sum(count for _, count in product.nodes) != 1:
        text += " The S-transforms of free factors multiply."
    steps.append(Step("The S-transform", text + sum_rule(product), tuple(words.s_transform_lines(product))))
    return [*steps, words.equation_step(product), words.results_step(product)]


def _sums(product: Product) -> list[Any]:
    """Every sum in the tree."""
    sums: list[Any] = [node for node, _ in product.implicit if hasattr(node, "summands")]
    return sums + [inner for node in sums for own in node.summands for inner in _sums(own.product)]


def sum_rule(product: Product) -> Prose:
    """The rules for the sums in a tree, as sentences."""
    sums = _sums(product)
    rules = {
        " In a free sum, term $i$ has the S-transform $S_i$ and an unknown $u_i$. The $u_i$ add up to the sum's own "
        "$m$, while $y = m S(m) = u_i S_i(u_i)$ is the same for all.": any(node.rho == 0 for node in sums),
        " A term that is subtracted has $-y$ for $y$.": any(node.subtracted for node in sums),
        " A constant $b$ adds $b y$ to $m$.": any(node.shift != 0 for node in sums),
        " A semicircle of variance $v$ adds $v y²$ to $m$.": any(node.variance != 0 for node in sums),
        " A skip adds two matrices (Haagerup and Larsen). Each has an S-transform $S_i$ and an unknown $u_i$. These "
        "add up to the block's own $m$, while $y = m (1 + m) S(m) = u_i (1 + u_i) S_i(u_i)$ is the same for both.": any(
            node.rho == 1 for node in sums
        ),
    }
    return Prose(*(prose(rule) for rule, is_needed in rules.items() if is_needed))


def affine_step(variable: sp.Expr, mean: sp.Expr, variance: sp.Expr, *members: Callable[[], Any]) -> Step:
    """The results for X = a λ + b. ``members`` give its polynomial, edges, atoms and density, where those exist."""
    form, edges, atoms, density = map(_if_any, members)
    text = prose("So far $ν$ is the law of $λ ≥ 0$. The law that we want is that of @.", sp.Eq(named("X"), variable))
    lines = [*_result(named("E X"), mean), *_result(named("Var X"), variance)]
    if form is not None and is_shown(form, _LONGEST_RESULT):
        text += prose(" Its own $m$ and $z$ solve a polynomial equation.")
        lines.append(Line(sp.S.Zero, form))
    ends = [line for i, edge in enumerate(edges or [], 1) for line in _result(named(f"x_{{{i}}}"), edge, _float(edge))]
    text += prose(" The edges of its density $ρ$ are the $x_i$." * bool(ends))
    masses = [Line(Applied(named("P"), sp.Eq(named("X"), at, evaluate=False)), mass) for at, mass in atoms or []]
    inside = _result(named("ρ(x)"), density.args[0].expr) if density is not None and density.is_Piecewise else []
    return Step("Results", text, (*lines, *ends[:MOST_SHOWN], *masses[:MOST_SHOWN], *inside))


def _float(number: sp.Expr) -> float | None:
    return float(number) if number.is_number else None
