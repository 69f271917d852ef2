"""Where an expression in x changes, and so where a search or a quadrature should look."""

from functools import lru_cache

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symjac.inputs.guards import is_small_polynomial
from symjac.symbols import x

Landmark = tuple[float, float]  # where a function changes, and over what distance


def _rounded(node: sp.Expr) -> sp.Expr:
    """An expression with rationals for its other constants, over which SymPy's polynomials are slow."""
    if node.is_number:
        return node if node.is_Rational else sp.Rational(float(node))
    return node.func(*map(_rounded, node.args)) if node.args else node


def _coefficients(polynomial: sp.Poly) -> list[float]:
    return [float(coefficient) for coefficient in polynomial.all_coeffs()]


@lru_cache(maxsize=1024)
def _polynomial_landmarks(argument: sp.Expr, is_base: bool) -> tuple[Landmark, ...]:
    """A function changes as its argument moves by 1, and a power as its base moves by its own size."""
    try:
        exact = sp.Poly(_rounded(argument), x)
        polynomial = np.poly1d(_coefficients(exact))
        # Rounding would split a multiple root into a cluster of false, narrow features.
        simple = (p.sqf_part() if p.degree() > 1 else p for p in (exact, exact.diff()))
        roots = np.concatenate([np.roots(_coefficients(p)) for p in simple])
    except (TypeError, OverflowError, np.linalg.LinAlgError):  # constants that float64 can't hold
        return ()
    found = []
    for root in roots[np.abs(roots) < 1e12]:
        taylor = np.abs(polynomial(np.poly1d([1, root.real])).coeffs[::-1][1:])
        taylor = taylor / max(1.0, abs(polynomial(root.real))) if is_base else taylor
        width = 1 / max(taylor ** (1 / np.arange(1, taylor.size + 1)))
        width = min(width, abs(root.imag)) if abs(root.imag) > 1e-7 * abs(root) else width
        found.append((float(f"{root.real:.12g}"), 2.0 ** np.round(np.log2(width))))
    return tuple(found)


@lru_cache(maxsize=1024)
def landmarks(
    expression: sp.Expr, lower: sp.Expr = -sp.oo, upper: sp.Expr = sp.oo, *, reach: float | None = None
) -> tuple[Landmark, ...]:
    """Where the arguments of an expression's functions, and its denominators, pass near zero."""
    inner = {(f.args[0], False) for f in expression.atoms(sp.Function)}
    inner |= {(p.base, True) for p in expression.atoms(sp.Pow) if not (p.exp.is_Integer and p.exp > 0)}
    polynomials = ((u, is_base) for u, is_base in inner if u != x and u.free_symbols == {x} and is_small_polynomial(u))
    return tuple(sorted({(0.0, 1.0), *(mark for pair in polynomials for mark in _polynomial_landmarks(*pair))}))


def sample_points(expression: sp.Expr, lower: float, upper: float) -> NDArray[np.float64]:
    """Points inside an interval, dense near its ends and near the expression's landmarks."""
    offsets = np.concatenate(
        [2.0 ** np.arange(-20, -4), np.arange(1 / 16, 16, 1 / 16), 2.0 ** np.arange(4, 20.1, 1 / 4)]
    )
    offsets = np.concatenate([-offsets, offsets]) * 1.0137  # off the round numbers where zeros lie
    centres = [*landmarks(expression), *((end, min(1.0, (upper - lower) / 16)) for end in (lower, upper))]
    points = np.unique(np.concatenate([c + width * offsets for c, width in centres if np.isfinite(c)]))
    return points[(points > lower) & (points < upper)]
