"""The words and the displayed formulas of each step, from a law to the functional equation."""

from collections.abc import Sequence
from typing import Any

import sympy as sp

from symjac.derivations.document.steps import Line, Step
from symjac.derivations.exact.transforms import Mgf, Sigma, law_moment, mgf, mgf_integral, sigma
from symjac.formulas.formula import Formula
from symjac.free.transform.densities import Density
from symjac.free.transform.measure import Measure, SlopeLaw
from symjac.symbols import Named, counting, m, n, w, x, z

MOST_SHOWN = 12  # factors, layers or atoms that are written out

_S_TRANSFORM, _INVERSE = Named("S(m)", "S(m)"), Named("z(m)", "z(m)")


def kind(law: Measure) -> Any:
    """What the laws that differ only in their variance have in common."""
    return law.formula if isinstance(law, SlopeLaw) else law


def _phi(mark: str) -> tuple[str, str]:
    """φ in text and in LaTeX, with the mark that tells a network's activations apart."""
    return f"phi{mark}", rf"\varphi_{{{mark}}}" if mark else r"\varphi"


def second_moment(mark: str = "") -> Named:
    text, tex = _phi(mark)
    return Named(f"E[{text}**2]", rf"\mathbb{{E}}\,{tex}(\sqrt{{q}}\,\gamma)^2")


def activation_lines(formula: Formula, mark: str = "") -> list[Line]:
    """φ and φ', piece by piece."""
    lines, (text, tex) = [], _phi(mark)
    for prime, part in (("", "value"), ("'", "slope")):
        cases = [(getattr(piece, part), x < piece.upper) for piece in formula.pieces]
        lines.append(Line(Named(f"{text}{prime}(x)", f"{tex}{prime}(x)"), sp.Piecewise(*cases)))
    return [] if formula.is_generic else lines


def _describing(law: Measure, name: str) -> list[Line]:
    lines = [
        Line(sp.Function("P")(sp.Eq(Named(name, _tex(name)), location, evaluate=False)), mass)
        for location, mass in law.atoms[:MOST_SHOWN]
    ]
    if isinstance(law, Density):
        density = Line(Named(f"pdf_{name}(x)", f"p_{{{_tex(name)}}}(x)"), law.expression)
        ends = Line(Named("support", r"\text{support}"), sp.Interval(law.lower, law.upper))
        return [density, ends, Line(Named(f"E[{name}]", rf"\mathbb{{E}}\,{_tex(name)}"), law_moment(law, 1))]
    power = Named(f"E[{name}**n]", rf"\mathbb{{E}}\,{_tex(name)}^n")
    return (
        [*lines, Line(power, law_moment(law, counting(n)).xreplace({counting(n): n}))]
        if len(law.atoms) <= MOST_SHOWN
        else lines
    )


def _tex(name: str) -> str:
    return f"{name[0]}_{{{name[1:]}}}" if name[1:] else name


def law_steps(laws: Sequence[tuple[Measure, str]], about: str = "") -> list[Step]:
    """The law of each K, its moment generating function, and the inverse."""
    if not laws:
        return []
    described, forward, backward = [], [], []
    for law, name in laws[:MOST_SHOWN]:
        described += _describing(law, name)
        generating, inverse = mgf(law, w, name), sigma(law, m, name)
        left = Named(f"m_{name}(w)", f"m_{{{_tex(name)}}}(w)")
        if not isinstance(generating, Mgf):
            forward.append(Line(left, generating))
        elif isinstance(law, SlopeLaw):
            forward.append(Line(generating, mgf_integral(law, w)))
        if isinstance(inverse, Sigma):
            backward.append(Line(Mgf.at(law, name, m * inverse), m))
        for letter, formula in (("z", m * inverse), ("S", (1 + m) * inverse)):
            backward.append(Line(Named(f"{letter}_{name}(m)", f"{letter}_{{{_tex(name)}}}(m)"), formula))
    return [
        Step("The law of K", about or "Each diagonal factor K has a law of its own.", tuple(described)),
        Step(
            "Its moment generating function",
            "m_K(w) = E[wK/(1 - wK)] has the moments of K as its coefficients.",
            tuple(forward),
        ),
        Step(
            "The inverse",
            "z_K(m) = m σ_K(m) is the inverse of m_K through 0. The S-transform is S_K(m) = (1 + m) σ_K(m).",
            tuple(backward),
        ),
    ]


LAYER_RULE = Step(
    "One more layer (Corollary 3.7)",
    "A layer with Gaussian weights of variance 1 takes the law R of the layers before it to M = K ◇ R, "
    "and the inverses multiply: (3.87) and (3.88). So each layer multiplies S by S_K and by its weights' "
    "S_W, which is 1/(σw² (1 + m)) for Gaussian weights and 1/σw² for orthogonal ones. "
    "A matrix of width n_l enters at m n_L/n_l in place of m.",
    (
        Line(Named("z_M(m)", "z_M(m)"), Named("z_K(m)*z_R(m)/m", r"\frac{z_K(m)\,z_R(m)}{m}")),
        Line(Named("sigma_M(m)", r"\sigma_M(m)"), Named("sigma_K(m)*sigma_R(m)", r"\sigma_K(m)\,\sigma_R(m)")),
    ),
)
PRODUCT_RULE = Step(
    "Free multiplication",
    "S-transforms multiply under ⊠. Pastur's a ◇ b is a ⊠ b ⊠ MP(1), which adds the factor 1/(1 + m).",
    (Line(Named("S_ab(m)", r"S_{a \boxtimes b}(m)"), Named("S_a(m)*S_b(m)", r"S_a(m)\,S_b(m)")),),
)
_CONVENTION = (
    "m = m(z) = Σ m_k z^k generates the moments, and the Stieltjes transform is f(1/z) = -z (1 + m). "
    "The solution is the one with m ≈ m_1 z for small z; powers are principal."
)
_SHEETS = " Each σ follows the solution: far from z = 0 it can pass to another branch of the inverse."
ABRIDGED_ENDING = (
    Step(
        "The S-transform",
        "The product has too many distinct factors to show here; s_transform holds it in full.",
        (Line(_S_TRANSFORM, Named("Product(S_l(m) for every factor l)", r"\prod_l S_l(m)")),),
    ),
    Step("The functional equation", _CONVENTION, (Line(m, z * (1 + m) / _S_TRANSFORM),)),
)


def ending(s_transform: sp.Expr, inverse: sp.Expr, system: Sequence[sp.Eq], equation: sp.Eq) -> list[Step]:
    """The S-transform, the system if there is one to show, and the equation."""
    steps = [
        Step(
            "The S-transform",
            "The product over all the factors, and z(m) = m S(m)/(1 + m).",
            (Line(_S_TRANSFORM, s_transform), Line(_INVERSE, inverse)),
        ),
        Step(
            "As a system",
            "With an unknown w = z_K(m) for each law, no inverse is needed.",
            tuple(Line(*e.args) for e in system),
        ),
        Step("The functional equation", _CONVENTION + (_SHEETS if len(system) > 2 else ""), (Line(*equation.args),)),
    ]
    return [step for step in steps if step.formulas]
