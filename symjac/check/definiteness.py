"""Whether a reader's matrix is positive semidefinite: exact, enclosed, rounded or with symbols.

Balls decide a matrix whose least eigenvalue is not 0. A singular one is decided by exact elimination. With symbols,
the eigenvalues are all ≥ 0 exactly when the sums of the principal minors of each size are.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

import flint
import numpy as np
import sympy as sp
from flint import arb

from symjac import limits
from symjac.check.bounds import EXACT_ZERO, as_bounds
from symjac.check.matrix_entries import Entries, ExactMatrix, as_term, map_entries, rounded_entries, symmetric_balls
from symjac.check.statements import refereeing
from symjac.check.statements.domains import described, written_number
from symjac.check.statements.reading import Reader
from symjac.check.statements.verdicts import Verdict, listed, verdict_of
from symjac.errors import LostPrecision
from symjac.inputs.exact import variance
from symjac.inputs.written import Written
from symjac.kernels.enclosures import bracket_least, estimate_least, quadratic_form
from symjac.numerics.arithmetic import Arithmetic, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.multi import Balls, to_mpmath
from symjac.numerics.precision import ladder
from symjac.prover.algebra import expanded, minor_sums
from symjac.prover.constants import SHORT_BITS, constant_sign, to_sympy
from symjac.prover.lowering import Goal
from symjac.prover.terms import ONE, ZERO
from symjac.reports.claims import Claim, Status
from symjac.symbolic.intervals import rational

MOST_SYMBOLIC_ROWS = 8
_MOST_BITS = 2048  # for entries that are not rational
_MOST_BITS_IF_REGULAR = 2**19  # for a rational matrix that is known not to be singular
_FLOAT_NOISE = 2.0**-36  # a tolerance below this needs balls
_COARSE = arb(2) ** -24  # relative accuracy of the bounds that come with a verdict


def round_vector(vector: Reals, works: Callable[[Reals], bool], bits: int) -> tuple[sp.Integer, ...] | None:
    """The shortest vector of integers in about this direction that ``works``."""
    unit = [rational(entry) for entry in vector / max(vector, key=arb.abs_upper)]
    fractions = [entry.limit_denominator(1000) for entry in unit]
    scales = [10 ** (2**j) for j in range(math.ceil(math.log2(bits)))]
    for scale in sorted({1, math.lcm(*(fraction.q for fraction in fractions)), *scales}):
        whole = [sp.floor(entry * scale + sp.S.Half) for entry in unit]
        if works(np.array([arb(int(entry)) for entry in whole])):
            common = math.gcd(*whole) * (1 if next(filter(None, whole)).p > 0 else -1)
            return tuple(entry / common for entry in whole)
    return None


@dataclass(frozen=True)
class Question:
    """Is a matrix positive definite or, unless ``strict``, semidefinite?"""

    strict: bool
    scope: str

    def answer(self, status: Status, detail: str, **findings: Any) -> Claim:
        return Claim(f"positive {'' if self.strict else 'semi'}definite", status, self.scope, detail, **findings)

    def in_balls(self, ar: Arithmetic, matrix: Reals) -> Claim:
        """A Cholesky factor bounds the least eigenvalue below, and a vector v with vᵀAv < 0 refutes the claim."""
        estimate = estimate_least(ar, matrix, _COARSE, arb(0))
        low, high = bracket_least(ar, matrix, estimate)
        bounds = as_bounds(low, high, 8)
        if low > 0:
            detail = (
                f"A Cholesky factor with a bounded residual, in {ar.bits}-bit balls, keeps the least "
                "eigenvalue above 0."
            )
            return self.answer(Status.PROVED, detail, bounds=bounds, digits=4)
        witness = round_vector(estimate.vector, lambda v: quadratic_form(matrix, v) < 0, ar.bits) if high < 0 else None
        if witness is not None:
            value = quadratic_form(matrix, ar.array(witness)).str(6, radius=False)
            return self.answer(
                Status.REFUTED, f"The witness has vᵀAv = {value} < 0.", bounds=bounds, witness=witness, digits=4
            )
        return self.answer(Status.UNDECIDED, "The least eigenvalue can't be told from 0.", bounds=bounds, digits=4)

    def _at_rising_precision(self, entries: Entries, first_bits: int, most_bits: int = 0) -> Claim:
        for ar in list(ladder(Balls(first_bits), most_bits=most_bits))[::2]:
            try:
                with ar.working():
                    claim = self.in_balls(ar, symmetric_balls(entries))
            except LostPrecision as error:
                claim = self.answer(Status.UNDECIDED, str(error))
            if claim.status != Status.UNDECIDED:
                break
        return claim

    def singular(self, null_vector: Iterable[sp.Expr], detail: str) -> Claim:
        """For a positive semidefinite matrix with this null vector."""
        if self.strict:
            return self.answer(
                Status.REFUTED,
                f"The witness has vᵀAv = 0 exactly. {detail}",
                bounds=EXACT_ZERO,
                witness=tuple(null_vector),
            )
        return self.answer(Status.PROVED, detail, bounds=EXACT_ZERO)

    def _of_rationals(self, entries: Entries) -> Claim:
        """A symmetric matrix is congruent to its block on the pivot columns, bordered by zeros."""
        claim = self._at_rising_precision(entries, SHORT_BITS)
        if claim.status != Status.UNDECIDED:
            return claim
        size = len(entries)
        echelon, rank = flint.fmpq_mat(
            size, size, [flint.fmpq(e.numerator, e.denominator) for e in entries.flat]
        ).rref()
        pivots = [next(j for j in range(size) if echelon[i, j] != 0) for i in range(rank)]
        if rank:
            claim = self._at_rising_precision(entries[np.ix_(pivots, pivots)], SHORT_BITS, _MOST_BITS_IF_REGULAR)
        if rank == size or (rank and claim.status == Status.UNDECIDED):
            return claim if rank == size else replace(claim, bounds=None)
        if claim.status == Status.REFUTED:
            spread = dict(zip(pivots, claim.witness, strict=True))
            return replace(claim, bounds=None, witness=tuple(spread.get(j, sp.S.Zero) for j in range(size)))
        free = min(set(range(size)) - set(pivots))
        null = {free: sp.S.One} | {
            j: -sp.Rational(int(echelon[i, free].p), int(echelon[i, free].q)) for i, j in enumerate(pivots)
        }
        detail = f"Exact elimination gives the rank {rank}, and the block on its pivots is positive definite."
        return self.singular((null.get(j, sp.S.Zero) for j in range(size)), detail)

    def _of_numbers(self, matrix: ExactMatrix) -> Claim:
        entries = matrix.entries
        if all(isinstance(entry, Fraction) for entry in entries.flat):
            return self._of_rationals(entries)
        if lengths := [entry.mid().bits() for entry in entries.flat if isinstance(entry, arb)]:
            return self._at_rising_precision(entries, max(lengths) + SHORT_BITS)
        claim = self._at_rising_precision(entries, SHORT_BITS, _MOST_BITS)
        if claim.status != Status.UNDECIDED or len(entries) > MOST_SYMBOLIC_ROWS:
            return claim
        return claim if (exactly := self._by_elimination(matrix)) is None else exactly

    def _by_elimination(self, matrix: ExactMatrix) -> Claim | None:
        """Make A diagonal as C A Cᵀ. Where a row of A has become 0, that row of C is a null vector."""
        size, work, null = len(matrix.entries), matrix.work, None
        rows = [
            [*map(as_term, row), *(ONE if i == j else ZERO for j in range(size))]
            for i, row in enumerate(matrix.entries)
        ]
        for k in range(size):
            pivot = rows[k]
            if (sign := constant_sign(pivot[k], work)) == 1:
                for i in range(k + 1, size):
                    ratio = rows[i][k] / pivot[k]
                    rows[i] = [expanded(a - ratio * b, work) for a, b in zip(rows[i], pivot, strict=True)]
            elif sign == -1:
                return self.answer(
                    Status.REFUTED, "The witness has vᵀAv < 0.", witness=tuple(map(to_sympy, pivot[size:]))
                )
            elif sign == 0 and all(constant_sign(entry, work) == 0 for entry in pivot[k + 1 : size]):
                null = null or pivot[size:]
            else:
                return None
        detail = "Exact elimination gives pivots that are provably positive, or exactly 0 with their whole rows."
        return self.answer(Status.PROVED, detail) if null is None else self.singular(map(to_sympy, null), detail)

    def of_exact(self, matrix: ExactMatrix, reader: Reader) -> Claim:
        """In the scope of `proving`. The referee has the last word."""
        if not matrix.extents:
            claim = self._of_numbers(matrix)
            return _refereed(claim, matrix, self.strict, {} if claim.status == Status.REFUTED else None)
        limits.at_most(len(matrix.entries), MOST_SYMBOLIC_ROWS, "the rows of a matrix with symbols")
        sums = minor_sums(map_entries(as_term, matrix.entries).tolist(), matrix.work)
        outcome = matrix.settle([Goal(total, ">" if self.strict else ">=") for total in sums])
        verdict = verdict_of(outcome, matrix.extents)
        question = replace(
            self, scope=described(matrix.extents) + verdict.left_out.replace("both sides", "the entries")
        )
        if verdict.point is None or outcome.witness is None:
            detail = f"The sums of its principal minors, the coefficients of det(A + t I), decide it. {verdict.detail}"
            return _refereed(question.answer(verdict.status, detail), matrix, self.strict, None)
        claim = question._of_numbers(matrix.at(outcome.witness))
        claim = replace(claim, detail=f"At {listed(verdict.point)}: {claim.detail}", bounds=None)
        if claim.status != Status.REFUTED:
            return replace(claim, status=Status.UNDECIDED)
        return _refereed(replace(claim, evidence=reader.witness(verdict.point)), matrix, self.strict, verdict.point)

    def of_rounded(self, array: Entries, bits: int, tol: Any) -> Claim:
        """Each entry may be off by ``tol`` times the largest. Float64 serves if its rounding is far below that."""
        default = sp.Integer(2) ** (min(20, bits * 2 // 5) - bits)
        tolerance = default if tol is None else variance(tol, "tol", zero_ok=True)
        with Balls(2 * bits + 64).working() as balls:
            ar = FLOAT if array.dtype.kind == "f" and bits <= 53 and tolerance > _FLOAT_NOISE else balls
            share = ar.number(tolerance)
            matrix, largest = rounded_entries(ar, array, share)
            estimate = estimate_least(ar, matrix, _COARSE, share / 4)

            def beyond_rounding(vector: Reals) -> bool:
                vector, margin = ar.array(vector), share + 2 * len(matrix) * ar.eps
                return bool(quadratic_form(matrix, vector) + margin * abs(vector).sum() ** 2 < 0)

            witness = round_vector(estimate.vector, beyond_rounding, ar.bits) if estimate.value < -share else None
            unclear = self.strict and not estimate.value > share * len(array)
            value, slack = estimate.value * largest, largest * share
        least, error = value.str(4, radius=False), slack.str(2, radius=False)
        figures = {"least_eigenvalue": to_mpmath(value, 53), "entry_error": to_mpmath(slack, 53)}
        if witness is not None:
            detail = f"The least eigenvalue is {least}. The witness has vᵀAv < 0 even if each entry is off by {error}."
            return self.answer(Status.REFUTED, detail, witness=witness, evidence=figures)
        detail = (
            f"The least eigenvalue is {least}, and each entry may be off by {error}. Rounded entries prove "
            "nothing: exact=True reads them literally."
        )
        return self.answer(Status.UNDECIDED if unclear else Status.SUPPORTED, detail, evidence=figures)


def _refereed(claim: Claim, matrix: ExactMatrix, strict: bool, point: Any) -> Claim:
    if claim.status == Status.UNDECIDED:
        return claim
    vector = None if claim.witness is None else [written_number(entry) for entry in claim.witness]
    trees = [entry for entry in matrix.written.flat if isinstance(entry, Written)]
    fails = partial(matrix.form_fails, vector=vector, strict=strict)
    verdict = refereeing.refereed(Verdict(claim.status, claim.detail, point), matrix.extents, trees, fails)
    return claim if verdict.status == claim.status else Claim(claim.name, verdict.status, claim.scope, verdict.detail)
