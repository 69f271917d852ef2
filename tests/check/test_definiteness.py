from fractions import Fraction

import flint
import mpmath
import numpy as np
import pytest
import sympy as sp

import symjac as sj
from symjac.check import least_eigenvalue, psd
from symjac.symbols import rho

TINY = sp.Rational(1, 10**60)


def with_eigenvalues(*values):
    """A dense rational matrix, through a rational reflection."""
    axis = sp.Matrix(range(1, len(values) + 1))
    mirror = sp.eye(len(values)) - 2 * axis * axis.T / axis.dot(axis)
    return mirror * sp.diag(*values) * mirror


def form(matrix, vector):
    vector = sp.Matrix(vector)
    return (vector.T * sp.Matrix(matrix) * vector)[0]


@pytest.mark.parametrize("size", [TINY, TINY**12])
def test_the_sign_of_a_tiny_least_eigenvalue_decides(size):
    assert psd(with_eigenvalues(3, 1, 1, size), strict=True).status == "proved"
    matrix = with_eigenvalues(3, 1, 0, -size)
    claim = psd(matrix)
    assert claim.status == "refuted" and form(matrix, claim.witness) < 0


@pytest.mark.parametrize("seed", range(10))
def test_a_singular_gram_matrix_is_semidefinite_and_not_definite(seed):
    rng = np.random.default_rng(seed)
    points = rng.integers(-3, 4, (7, rng.integers(1, 6))) * rng.integers(0, 3, (7, 1))
    matrix = points @ points.T
    assert psd(matrix).status == "proved"
    claim = psd(matrix, strict=True)
    assert claim.status == "refuted" and any(claim.witness) and form(matrix, claim.witness) == 0
    dented = sp.Matrix(matrix) - TINY * sp.eye(7)
    assert form(dented, psd(dented).witness) < 0


@pytest.mark.parametrize(
    ("matrix", "status"),
    [
        ([[0]], "proved"),
        ([[0, 0], [0, -1]], "refuted"),
        ([[0, 1], [1, 0]], "refuted"),
        ([[1, "sqrt(2)"], ["sqrt(2)", 2]], "proved"),
        ([[1, "sqrt(2)"], ["sqrt(2)", "2 - 1e-80"]], "refuted"),
        ([[Fraction(1, 3), "0.5"], ["1/2", "0.75"]], "proved"),
        (flint.fmpq_mat.hilbert(20, 20), "proved"),
        (flint.arb_mat([[2, flint.arb(1, 0.5)], [flint.arb(1, 0.5), 2]]), "proved"),
        (flint.arb_mat([[1, flint.arb(1, 0.5)], [flint.arb(1, 0.5), 1]]), "undecided"),
    ],
)
def test_exact_and_ball_entries(matrix, status):
    assert psd(matrix).status == status


def test_rounded_entries_never_prove_and_refute_only_beyond_their_accuracy():
    nearly = np.array([[1, 1], [1, 1 - 1e-14]])
    for matrix in (np.eye(2), mpmath.eye(2), sp.eye(2) * 1.0, nearly, nearly.astype(np.float32)):
        assert psd(matrix).status == "supported"
    assert psd(nearly, strict=True).status == "undecided"
    assert psd(nearly, tol=1e-16).status == psd(nearly, exact=True).status == "refuted"
    assert psd(np.eye(2), exact=True).status == "proved"
    indefinite = np.array([[1, 1], [1, 0.999]])
    assert form(indefinite, psd(indefinite).witness) < 0
    with mpmath.workdps(100):
        long = mpmath.matrix(with_eigenvalues(1, 1, -TINY).evalf(100).tolist())
    assert psd(long).status == "refuted" and psd(long, tol=1e-50).status == "supported"


def test_equal_correlations_are_possible_down_to_minus_one_half():
    matrix = sp.ones(3) * rho + sp.eye(3) * (1 - rho)
    assert psd(matrix, domain={rho: ("-1/2", 1)}).status == "proved"
    claim = psd(matrix, domain={rho: ("-0.51", 1)})
    assert form(matrix.subs(claim.evidence), claim.witness) < 0


@pytest.mark.parametrize("least", [TINY, -TINY, sp.Integer(-2), sp.S.Zero, 1 - TINY])
def test_the_least_eigenvalue_of_an_exact_matrix_is_enclosed(least):
    claim = least_eigenvalue(with_eigenvalues(5, 1, 1, least), digits=70)
    low, high = (
        sp.Integer(int(end.man) * int(mpmath.sign(end))) * sp.Integer(2) ** int(end.exp) for end in claim.bounds
    )
    assert claim.status == "proved" and low <= least <= high and high - low <= abs(least) / 10**70


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, 2], [0, 1]], "not symmetric"),
        (np.array([[1, 0.5], [0, 1]]), "not symmetric"),
        ([[1, 2, 3]], "square"),
        ([[1, 2], [3]], "square"),
        ([], "square"),
        (np.array([[np.nan]]), "finite"),
        ([[1, 1j], [-1j, 1]], "real"),
        ([[None]], "number"),
    ],
)
def test_bad_matrices_are_refused(matrix, message):
    with pytest.raises(sj.InputError, match=message):
        psd(matrix)


def test_nothing_is_enclosed_from_rounded_entries():
    with pytest.raises(sj.InputError, match="rounded"):
        least_eigenvalue(np.eye(2))
