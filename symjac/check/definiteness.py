"""Whether a reader's matrix is positive semidefinite: exact, enclosed, rounded or with symbols."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import flint
import numpy as np
import sympy as sp
from flint import arb

from symjac import limits
from symjac.check.bounds import EXACT_ZERO, as_bounds
from symjac.check.matrix_entries import map_entries, rounded_entries, symmetric_balls
from symjac.check.statements.comparisons import Comparison, decide_all
from symjac.check.statements.reading import Reader
from symjac.errors import InputError, SymjacError
from symjac.inputs.exact import exact, variance
from symjac.kernels.enclosures import bracket_least, estimate_least, quadratic_form
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.float64 import FLOAT
from symjac.numerics.multi import Balls, to_mpmath
from symjac.reports.claims import Claim, Status
from symjac.symbolic.constants import try_sign
from symjac.symbolic.intervals import rational

MOST_SYMBOLIC_ROWS = 8
_FLOAT_NOISE = 2.0**-36  # a tolerance below this needs balls
_COARSE = arb(2) ** -24  # relative accuracy of the bounds that come with a verdict


def round_vector(vector: Values, works: Callable[[Values], bool], bits: int) -> tuple[sp.Integer, ...] | None:
    """The shortest vector of integers in about this direction that ``works``."""
    unit = [rational(entry) for entry in vector / max(vector, key=arb.abs_upper)]
    fractions = [entry.limit_denominator(1000) for entry in unit]
    scales = [10 ** (2**j) for j in range(math.ceil(math.log2(bits)))]
    for scale in sorted({1, math.lcm(*(fraction.q for fraction in fractions)), *scales}):
        whole = [sp.floor(entry * scale + sp.S.Half) for entry in unit]
        if works(np.array([arb(int(entry)) for entry in whole])):
            common = math.gcd(*whole) * sp.sign(next(filter(None, whole)))
            return tuple(entry / common for entry in whole)
    return None


@dataclass(frozen=True)
class Question:
    """Is a matrix positive definite or, unless ``strict``, semidefinite?"""

    strict: bool
    scope: str

    def answer(self, status: Status, detail: str, **findings: Any) -> Claim:
        return Claim(f"positive {'' if self.strict else 'semi'}definite", status, self.scope, detail, **findings)

    def in_balls(self, ar: Arithmetic, matrix: Values) -> Claim:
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

    def at_rising_precision(self, entries: Values, lengths: Any) -> Claim:
        for bits in lengths:
            with Balls(bits).working() as ar:
                claim = self.in_balls(ar, symmetric_balls(ar, entries))
            if claim.status != Status.UNDECIDED:
                break
        return claim

    def singular(self, null_vector: Any, detail: str) -> Claim:
        """For a positive semidefinite matrix with this null vector."""
        if self.strict:
            return self.answer(
                Status.REFUTED,
                f"The witness has vᵀAv = 0 exactly. {detail}",
                bounds=EXACT_ZERO,
                witness=tuple(null_vector),
            )
        return self.answer(Status.PROVED, detail, bounds=EXACT_ZERO)

    def of_rationals(self, entries: Values) -> Claim:
        """A symmetric matrix is congruent to its block on the pivot columns, bordered by zeros."""
        claim = self.at_rising_precision(entries, [128])
        if claim.status != Status.UNDECIDED:
            return claim
        size = len(entries)
        echelon, rank = flint.fmpq_mat(size, size, [flint.fmpq(e.p, e.q) for e in entries.flat]).rref()
        pivots = [next(j for j in range(size) if echelon[i, j] != 0) for i in range(rank)]
        if rank:
            claim = self.at_rising_precision(entries[np.ix_(pivots, pivots)], [128 * 4**j for j in range(7)])
        if rank == size or (rank and claim.status == Status.UNDECIDED):
            return claim if rank == size else replace(claim, bounds=None)
        if claim.status == Status.REFUTED:
            spread = dict(zip(pivots, claim.witness, strict=True))
            return replace(claim, bounds=None, witness=tuple(spread.get(j, sp.S.Zero) for j in range(size)))
        free = min(set(range(size)) - set(pivots))
        null = {free: sp.S.One} | {j: -exact(str(echelon[i, free]), "matrix") for i, j in enumerate(pivots)}
        detail = f"Exact elimination gives the rank {rank}, and the block on its pivots is positive definite."
        return self.singular((null.get(j, sp.S.Zero) for j in range(size)), detail)

    def of_numbers(self, entries: Values) -> Claim:
        if all(isinstance(entry, sp.Rational) for entry in entries.flat):
            return self.of_rationals(entries)
        if any(isinstance(entry, arb) for entry in entries.flat):
            longest = max(entry.mid().bits() for entry in entries.flat if isinstance(entry, arb))
            if all(isinstance(e, sp.Rational) or (isinstance(e, arb) and e.is_exact()) for e in entries.flat):
                return self.of_rationals(map_entries(lambda e: rational(e) if isinstance(e, arb) else e, entries))
            return self.at_rising_precision(entries, [longest + 128])
        try:
            claim = self.at_rising_precision(entries, [128, 512, 2048])
        except SymjacError as error:
            return self.answer(Status.UNDECIDED, str(error))
        if claim.status != Status.UNDECIDED or len(entries) > MOST_SYMBOLIC_ROWS:
            return claim
        signs = [try_sign(total) for total in _minor_sums(entries)]
        null = sp.Matrix(entries).nullspace(iszerofunc=lambda e: try_sign(e) == 0) if set(signs) <= {0, 1} else []
        if null and all(try_sign(e) == 0 for e in sp.Matrix(entries) * null[0]):
            return self.singular(null[0], "The sums of its principal minors are exactly 0 or provably positive.")
        return claim

    def of_formulas(self, entries: Values, reader: Reader, given: Any) -> Claim:
        limits.at_most(len(entries), MOST_SYMBOLIC_ROWS, "the rows of a matrix with symbols")
        if any(isinstance(entry, arb) for entry in entries.flat):
            raise InputError("matrix mixes balls and symbols. Give the balls as symbols with a domain.")
        domain = reader.domain(given, *entries.flat)
        question = replace(self, scope=str(domain))
        verdict = decide_all(
            [Comparison(total, ">" if self.strict else ">=") for total in _minor_sums(entries)], domain
        )
        if verdict.point is None:
            detail = f"The sums of its principal minors, the coefficients of det(A + t I), decide it. {verdict.detail}"
            return question.answer(verdict.status, detail)
        claim = question.of_numbers(map_entries(lambda entry: entry.subs(verdict.point), entries))
        at = ", ".join(f"{symbol} = {value}" for symbol, value in verdict.point.items())
        return replace(claim, detail=f"At {at}: {claim.detail}", bounds=None, evidence=reader.witness(verdict.point))

    def of_rounded(self, array: Values, bits: int, tol: Any) -> Claim:
        """Each entry may be off by ``tol`` times the largest. Float64 serves if its rounding is far below that."""
        default = sp.Integer(2) ** (min(20, bits * 2 // 5) - bits)
        tolerance = default if tol is None else variance(tol, "tol", zero_ok=True)
        with Balls(2 * bits + 64).working() as balls:
            ar = FLOAT if array.dtype.kind == "f" and bits <= 53 and tolerance > _FLOAT_NOISE else balls
            share = ar.number(tolerance)
            matrix, largest = rounded_entries(ar, array, share)
            estimate = estimate_least(ar, matrix, _COARSE, share / 4)

            def beyond_rounding(vector: Values) -> bool:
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


def _minor_sums(entries: Values) -> list[sp.Expr]:
    """The elementary symmetric functions of the eigenvalues, all of which are ≥ 0 exactly when these are."""
    stand_ins = {entry: sp.Dummy() for entry in entries.flat if not entry.is_Rational}
    coefficients = (-sp.Matrix(map_entries(lambda e: stand_ins.get(e, e), entries))).charpoly().all_coeffs()
    return [c.xreplace({dummy: entry for entry, dummy in stand_ins.items()}) for c in coefficients[1:]]
