"""The S-transform of a product, and the equations that its moment generating function m(z) solves.

S-transforms multiply at equal m (Corollary 3.7), and m = z (1 + m)/S(m). A factor's S is a formula, or comes from
the inverse of its law's m_K, or is given by the equations that its node supplies.
"""

from collections import Counter
from collections.abc import Callable, Iterable

import sympy as sp

from symjac.derivations.exact.branches import FollowingSigma, NodeTransform
from symjac.derivations.exact.expressions import Equation
from symjac.derivations.exact.transforms import mgf, mgf_integral, sigma, symbols_in
from symjac.free.nodes.explicit import Explicit
from symjac.free.nodes.node import LawFunction, Node
from symjac.free.nodes.product import Product
from symjac.free.transform.measure import Measure
from symjac.symbolic.deferred import Subject
from symjac.symbols import m, z

Naming = Callable[[Measure], str]  # the letter of a law: K, or K1, K2, ...


def exponential_part(explicit: Explicit, at: sp.Expr) -> sp.Expr:
    """The logarithm of the exponential factor in 1/S, at this m."""
    return explicit.drift * at + (explicit.jumps * at / (1 + at) if explicit.jumps else 0)


def combined(product: sp.Expr) -> sp.Expr:
    """With the powers of one base combined. SymPy does that itself unless an exponent has symbols."""
    has_symbolic_power = any(not factor.as_base_exp()[1].is_Rational for factor in sp.Mul.make_args(product))
    return sp.powsimp(product, combine="exp") if has_symbolic_power else product


def gain(s_transform: sp.Expr) -> sp.Expr:
    """m/z(m) = (1 + m)/S(m)."""
    return combined((1 + m) / s_transform)


def _multiplied(product: Product, symbols: tuple[sp.Symbol, ...], own_sigma: Callable[[int, Node], sp.Expr]) -> sp.Expr:
    """S(m), where ``own_sigma`` writes σ_K for each implicit factor that has a law."""

    def parts(index: int, node: Node) -> Iterable[sp.Expr]:
        if node.own_law is None:
            own, unsolved = node.equations(m, sp.Dummy, mgf_integral)
            return [NodeTransform.of(Subject(f"S{index + 1}", node, symbols), m) if unsolved else own]
        return 1 + m / node.width, own_sigma(index, node)

    powers = (part**count for i, (node, count) in enumerate(product.implicit) for part in parts(i, node))
    return combined(sp.Mul(product.explicit.s_transform(m), *powers))


def s_transform(product: Product, symbols: tuple[sp.Symbol, ...], name: Naming) -> sp.Expr:
    """S(m), with each σ_K on its branch through m = 0."""
    return _multiplied(product, symbols, lambda _, node: sigma(node.laws[0], m / node.width, name(node.laws[0])))


def with_one_law(product: Product, own_mgf: LawFunction) -> sp.Eq:
    """(1.23): solve the equation for the law's w by an L-th root, and apply m_K."""
    [(node, count)], explicit = product.implicit, product.explicit
    exponents = {1 + m / root: exponent / count for root, exponent in product.z_powers.items()}
    exponents[1 + m / node.width] = exponents.get(1 + m / node.width, 0) - 1
    powers = sp.Mul(*(base ** sp.expand(exponent) for base, exponent in exponents.items()))
    scale = sp.powdenest(explicit.mean ** (1 / count), force=True) / node.width
    point = scale * z ** (1 / count) * m ** (1 - 1 / count) * powers * sp.exp(exponential_part(explicit, m) / count)
    return Equation(m, node.width * own_mgf(node.laws[0], point))


def functional_equation(product: Product, symbols: tuple[sp.Symbol, ...], name: Naming) -> sp.Eq:
    """One equation in m and z that holds for every z."""
    if len(product.implicit) == 1 and product.implicit[0][0].own_law is not None:
        return with_one_law(product, lambda law, point: mgf(law, point, name(law)))
    subjects = {letter: Subject(letter, product, symbols) for letter in set(map(name, product.laws))}
    following = _multiplied(product, symbols, lambda i, node: FollowingSigma.at(subjects[name(node.laws[0])], i))
    return Equation(m, z * gain(following))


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
