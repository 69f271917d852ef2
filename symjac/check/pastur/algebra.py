"""The algebra in Pastur's proofs, which holds for all laws: (3.89), Corollary 3.7 and (3.110)."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import sympy as sp

from symjac.boundary import public
from symjac.check.statements.inductions import induction
from symjac.check.statements.reading import Reader, Witness, symbols_of, with_values
from symjac.check.statements.relations import claim_of
from symjac.errors import InputError
from symjac.inputs.guards import substitute
from symjac.inputs.written import Written
from symjac.messages import shorten
from symjac.reports.claims import Claim, Status
from symjac.symbolic.vanishing import vanishes
from symjac.symbols import h, k, lam, z

COROLLARY = "z_M == z_K * z_R / m"
_ALL_LAWS = "all laws ν_K, ν_R"
_M = sp.Symbol("m", real=True)
_MGF = {name: sp.Function(f"m_{name}") for name in "KRM"}
# (3.89), with h and k taken at ζ = 1/z.
_RELATIONS = (_MGF["M"](z) - _MGF["R"](z * k), _MGF["K"](-h) + h * k, _MGF["M"](z) + h * k)


def by_algebra(name: str, scope: str, detail: str, *differences: sp.Expr) -> Claim:
    """A claim that rests on these expressions being 0."""
    for difference in differences:
        if not vanishes(difference):
            return Claim(name, Status.UNDECIDED, scope, f"{difference} does not reduce to 0.")
    return Claim(name, Status.PROVED, scope, detail)


def _transforms(m: sp.Expr, inverses: dict[str, sp.Expr]) -> dict[sp.Symbol, sp.Expr]:
    """m, and each law's z(m), σ(m) = z(m)/m and S(m) = (1 + m) σ(m)."""
    factors = {"z": 1, "sigma": 1 / m, "S": (1 + m) / m}
    named = {f"{kind}_{law}": factor * value for kind, factor in factors.items() for law, value in inverses.items()}
    return {_M: m} | {sp.Symbol(name, real=True): value for name, value in named.items()}


def _inverted() -> dict[sp.Symbol, sp.Expr]:
    """Solve (3.89) for its three values. Where they agree, each argument is that law's inverse at m."""
    applied = sorted(set().union(*(r.atoms(*_MGF.values()) for r in _RELATIONS)), key=str)
    (values,) = sp.solve(_RELATIONS, applied, dict=True)
    m = values[_MGF["M"](z)]
    return _transforms(m, {str(call.func)[-1]: call.args[0] for call in applied if vanishes(values[call] - m)})


def _with_formulas(equation: Written, formulas: dict[sp.Symbol, sp.Expr], domain: dict[sp.Symbol, Any] | None) -> Claim:
    """The prover's verdict on an equation as it was written, with these formulas for its symbols."""
    reader = Reader()
    tree = with_values(equation, {str(symbol): reader.expression(value, "") for symbol, value in formulas.items()})
    used = {symbol: extent for symbol, extent in (domain or {}).items() if str(symbol) in symbols_of(tree)}
    return claim_of("", tree, reader, used)


def _is_rational(equation: Written) -> bool:
    """Whether it has only sums, products and whole powers, so that it holds for complex m if it does for real m."""
    powers = [node.args[1] for node in equation.walk() if node.head == "^"]
    is_plain = all(node.head in ("==", "+", "*", "^", "number", "symbol") for node in equation.walk())
    return is_plain and all(power.head == "number" and power.label.denominator == 1 for power in powers)


@public
def corollary(statement: Any = COROLLARY) -> Claim:
    """Whether an equation in m and z_K, z_R, z_M (or sigma_K, ..., S_K, ...) follows from (3.89).

    ``statement`` is that equation, and by default Corollary 3.7, in which z_M = z_K z_R/m.
    A refutation gives their values for two point masses, whose ◇ is a Marchenko-Pastur law.

    >>> corollary("sigma_M == sigma_K * sigma_R").status, corollary("z_M == z_K * z_R").status
    ('proved', 'refuted')
    """
    equation, known = Reader().statement(statement, "statement"), _inverted()
    if equation.head != "==" or not (names := symbols_of(equation)) <= set(map(str, known)):
        raise InputError(
            f"statement must be an equation in {', '.join(map(str, known))}, such as {COROLLARY!r}; got "
            f"{shorten(statement)}."
        )
    text = f"{statement.lhs} = {statement.rhs}" if isinstance(statement, sp.Eq) else str(statement)
    name = re.sub(r" *([*/]) *", r"\1", text.replace("==", "=").strip())
    # For real z near 0, k is positive and h has the sign of -z.
    real, (size, gain) = sp.Symbol("s", real=True), sp.symbols("u v", positive=True)
    general = {symbol: value.xreplace({z: real, h: -real * size, k: gain}) for symbol, value in known.items()}
    if _with_formulas(equation, general, None).status == Status.PROVED:
        found = ", ".join(f"{symbol} = {known[symbol]}" for symbol in list(known)[:4])
        scope = _ALL_LAWS if _is_rational(equation) else f"{_ALL_LAWS}, at real m where both sides are defined"
        return Claim(
            name, Status.PROVED, scope, f"Inverting (3.89) gives {found}, and with these the two sides are equal."
        )
    a, b = sp.symbols("a b", positive=True)
    gate = _M / (1 + _M)
    example = _transforms(_M, {"K": gate / a, "R": gate / b, "M": gate / (a * b * (1 + _M))})
    example = {symbol: value for symbol, value in example.items() if str(symbol) in names | {"m"}}
    first_tried = {_M: sp.S.Half, a: sp.Integer(2), b: sp.Integer(2)}
    for domain in (
        {s: (at, at) for s, at in first_tried.items()},
        {_M: sp.Interval.open(-0.5, 1), a: (1, 9), b: (1, 9)},
    ):
        if (test := _with_formulas(equation, example, domain)).status == Status.REFUTED:
            point = first_tried | test.witness
            witness = Witness({symbol: substitute(example[symbol], point) for symbol in sorted(example, key=str)})
            detail = (
                f"The sides differ for ν_K = δ_{point[a]} and ν_R = δ_{point[b]}, whose ◇ is a Marchenko-Pastur law."
            )
            return Claim(name, Status.REFUTED, _ALL_LAWS, detail, witness=witness)
    detail = "It doesn't follow from (3.89) by algebra, and point masses don't refute it."
    return Claim(name, Status.UNDECIDED, _ALL_LAWS, detail)


def corollary_claims() -> Iterator[Claim]:
    """Corollary 3.7 from Theorem 3.1, and (1.23) from the corollary, as identities that hold for every law."""

    def generating(w: sp.Expr) -> sp.Expr:
        return w * lam / (1 - w * lam)

    yield by_algebra(
        "(3.89) follows from (3.10)-(3.12)",
        _ALL_LAWS,
        "At ζ = 1/z the integrands agree for every λ, and (1.21) turns (3.10) into m_M = -hk.",
        generating(z * k) + k * lam / (k * lam - 1 / z),
        generating(-h) + h * lam / (h * lam + 1),
        -1 - (h * k - 1) * z / z + h * k,
    )
    for label, statement in (("(3.87)", COROLLARY), ("(3.88)", "sigma_M == sigma_K * sigma_R")):
        claim = corollary(statement)
        yield replace(claim, name=f"Corollary 3.7, {label}: {claim.name}")
    (left, right), (a, b, c) = sp.symbols("z_K z_R", real=True), sp.symbols("a b c")
    diamond = sp.Lambda((left, right), left * right / _M)
    yield by_algebra(
        "Corollary 3.7: ◇ is commutative and associative",
        "all laws with bounded support",
        "So is the product (3.87), and z(m) near 0 determines a law.",
        diamond(a, b) - diamond(b, a),
        diamond(diamond(a, b), c) - diamond(a, diamond(b, c)),
    )
    claim = induction(
        "m/(1 + m)",
        diamond(sp.Symbol("x"), right).xreplace({right: left}),
        "x == m/(1 + m) * (z_K/m)^n",
        domain={"m": sp.Interval.open(0, 1), "z_K": sp.Interval.open(0, sp.oo)},
    )
    yield replace(claim, name="(1.23) follows from (3.87) by induction", scope="all depths, with equal layers")


def determinant_identity() -> Claim:
    """(3.110), from the imaginary parts of the two integrands."""
    parts = sp.symbols("h1 h2 k1 k2 z1 z2 A B C", real=True)
    (h_value, k_value, zeta), (big_a, big_b, big_c) = ((parts[i] + sp.I * parts[i + 1] for i in (0, 2, 4)), parts[6:])
    im_h, im_k, im_zeta = parts[1:6:2]

    def imaginary_part(denominator: sp.Expr) -> sp.Expr:
        """Of λ/denominator, times |denominator|²."""
        return sp.im(sp.expand(lam * sp.conjugate(denominator)))

    from_k, from_h = imaginary_part(h_value * lam + 1), imaginary_part(k_value * lam - zeta)
    equations = [
        im_k - from_k.coeff(lam, 2) * big_a,
        im_h - from_h.coeff(lam, 2) * big_b - from_h.coeff(lam, 1) * big_c,
    ]
    (solved,) = sp.solve(equations, [im_k, im_zeta], dict=True)
    return by_algebra(
        "(3.110): 1 - AB = C Im ζ/Im h",
        f"all ζ off the axis, {_ALL_LAWS}",
        "The imaginary parts of (3.12) and (3.11) are Im k = -A Im h and Im h = -B Im k + C Im ζ.",
        from_k - from_k.coeff(lam, 2) * lam**2,
        (1 - big_a * big_b - big_c * im_zeta / im_h).subs(solved),
    )
