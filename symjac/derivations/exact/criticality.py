"""The edge of chaos as formulas: the fixed points q = σw² E φ² + σb² at which χ = σw² μ_1 is 1."""

import sympy as sp

from symjac.derivations.exact.transforms import law_moment
from symjac.formulas.formula import Formula
from symjac.free.transform.measure import slope_law
from symjac.gaussian.closed.singles import mean_form
from symjac.symbols import q


def critical_curve(formula: Formula, variance: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The σw² and σb² that make this variance a fixed point with χ = 1: σw² = 1/μ_1 and σb² = q - E φ²/μ_1."""
    slope = law_moment(slope_law(formula, variance), 1)
    if formula.is_homogeneous:
        return 1 / slope, sp.S.Zero
    return 1 / slope, variance - mean_form(formula, 2).xreplace({q: variance}) / slope
