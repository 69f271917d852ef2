"""The S-transform of a product, and the equations that its moment generating function m(z) solves.

S-transforms multiply at equal m (Corollary 3.7), and m = z (1 + m)/S(m). A factor's S is a formula, or comes from
the inverse of its law's m_K, or is given by the equations that its node supplies.
"""

from collections import Counter
from collections.abc import Iterator

import sympy as sp

from symjac.derivations.exact.branches import NodeSigma, SolutionSigma
from symjac.derivations.exact.expressions import Equation, combined
from symjac.derivations.exact.transforms import mgf, mgf_integral, sigma, symbols_in
from symjac.free.nodes.explicit import Explicit
from symjac.free.nodes.node import LawFunction
from symjac.free.nodes.product import Product, merge
from symjac.free.transform.measure import Measure, SlopeLaw
from symjac.symbolic.deferred import Subject
from symjac.symbols import m, z


def _law_names(product: Product) -> dict[Measure, str]:
    """K, or K1, K2, ... The laws of one activation share a name, since their variance is an argument."""
    kinds = {law: law.formula if isinstance(law, SlopeLaw) else law for law in product.laws}
    numbers = {kind: i for i, kind in enumerate(dict.fromkeys(kinds.values()), 1)}
    return {law: f"K{numbers[kind]}" if len(numbers) > 1 else "K" for law, kind in kinds.items()}


def exponential_part(explicit: Explicit, at: sp.Expr) -> sp.Expr:
    """The logarithm of the exponential factor in 1/S, at this m."""
    return explicit.drift * at + (explicit.jumps * at / (1 + at) if explicit.jumps else 0)


def m_over_z(s_transform: sp.Expr) -> sp.Expr:
    """(1 + m)/S(m)."""
    return combined((1 + m) / s_transform)


def s_transform(product: Product, *, follows_solution: bool = False) -> sp.Expr:
    """S(m), with each factor's σ on its branch through m = 0, or on the one that the solution is on at z."""
    names, symbols = _law_names(product), symbols_in(product)

    def powers() -> Iterator[sp.Expr]:
        for index, (node, count) in enumerate(product.implicit):
            own_m, law = m / node.width, node.own_law
            if law is None and not (own := node.equations(m, sp.Dummy, mgf_integral))[1]:
                yield own[0] ** count
                continue
            name = str(index + 1) if law is None else names[law]
            first = (
                NodeSigma.of(Subject(name, node, symbols_in(merge(node))), own_m)
                if law is None
                else sigma(law, own_m, name)
            )
            if follows_solution:
                first = SolutionSigma.of(Subject(name, product, symbols), first, own_m, z, index)
            yield from ((1 + own_m) ** count, first**count)

    return combined(sp.Mul(product.explicit.s_transform(m), *powers()))


def with_one_law(product: Product, own_mgf: LawFunction) -> sp.Eq:
    """(1.23): solve the equation for the law's w by an L-th root, and apply m_K."""
    [(node, count)], explicit = product.implicit, product.explicit
    exponents = {1 + m / root: exponent / count for root, exponent in product.z_powers.items()}
    exponents[1 + m / node.width] = exponents.get(1 + m / node.width, 0) - 1
    powers = sp.Mul(*(base ** sp.expand(exponent) for base, exponent in exponents.items()))
    scale = sp.powdenest(explicit.mean ** (1 / count), force=True) / node.width
    point = scale * z ** (1 / count) * m ** (1 - 1 / count) * powers * sp.exp(exponential_part(explicit, m) / count)
    return Equation(m, node.width * own_mgf(node.laws[0], point))


def functional_equation(product: Product) -> sp.Eq:
    """One equation in m and z that holds for every z."""
    if len(product.implicit) == 1 and product.implicit[0][0].own_law is not None:
        return with_one_law(product, lambda law, point: mgf(law, point, _law_names(product)[law]))
    return Equation(m, z * m_over_z(s_transform(product, follows_solution=True)))


def system(
    product: Product, own_mgf: LawFunction = mgf_integral, *, keep_gates: bool = True
) -> tuple[tuple[sp.Symbol, ...], tuple[sp.Eq, ...]]:
    """The nodes' unknowns, and their equations followed by that for z. A gate needs none, but may keep its own."""
    letters: dict[sp.Symbol, str] = {}
    used: Counter[str] = Counter()
    taken = set(map(str, symbols_in(product)))

    def fresh(letter: str) -> sp.Symbol:
        while any(name.rstrip("0123456789") == letter for name in taken):  # the user's own w leaves us ww
            letter += letter[0]
        used[letter] += 1
        letters[symbol := sp.Symbol(f"{letter}{used[letter]}")] = letter
        return symbol

    matrices = Product(
        tuple((node, count) for node, count in product.nodes if not (keep_gates and node.laws) and node.closed_form())
    )
    closed = dict(matrices.nodes)
    own = [(*node.equations(m, fresh, own_mgf), count) for node, count in product.nodes if node not in closed]
    powers = (factor**count for s, _, count in own for factor in sp.Mul.make_args(s))
    inverse = combined(sp.Mul(m / (1 + m), matrices.explicit.s_transform(m), *powers))
    sides = [*(equation.args for _, equations, _ in own for equation in equations), (z, inverse)]
    alone = {symbol: sp.Symbol(letter) for symbol, letter in letters.items() if used[letter] == 1}
    unknowns = tuple(alone.get(symbol, symbol) for symbol in letters)
    return unknowns, tuple(Equation(left.xreplace(alone), right.xreplace(alone)) for left, right in sides)
