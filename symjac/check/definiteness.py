"""Whether a reader's matrix is positive semidefinite: exact, enclosed, rounded or with symbols."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import flint
import mpmath
import numpy as np
import sympy as sp
from flint import arb

from symjac.check.bounds import EXACT_ZERO, as_bounds
from symjac.check.decisions import Comparison, decide_all
from symjac.check.statements import Reader
from symjac.matrices.enclosures import bracket_least, estimate_least, largest_entry, quadratic_form
from symjac.numbers import limits
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.errors import InputError, SymjacError
from symjac.numbers.exact import as_array, exact, variance
from symjac.numbers.multi import Balls, to_mpmath
from symjac.prover.intervals import rational
from symjac.prover.vanishing import is_undefined, number_sign, vanishes
from symjac.reports.claims import Claim, Status

MOST_ROWS = 2000
MOST_PROVED_ROWS = 500
MOST_SYMBOLIC_ROWS = 8
_COARSE = arb(2) ** -24  # relative accuracy of the bounds that come with a verdict


def square_array(matrix: Any) -> Values:
    """A user's matrix as an array of its own entries."""
    array = as_array(matrix.tolist() if hasattr(matrix, "nrows") or hasattr(matrix, "is_Matrix") else matrix, "matrix")
    if array.ndim != 2 or array.shape[0] != array.shape[1] or not array.size:
        raise InputError(f"matrix must be square, with rows of equal length; got the shape {array.shape}.")
    limits.at_most(len(array), MOST_ROWS, "a checked matrix's rows")
    return array


def _each(convert: Callable[[Any], Any], array: Values) -> Values:
    result = np.empty(array.size, dtype=object)
    result[:] = [convert(entry) for entry in array.flat]
    return result.reshape(array.shape)


def _exact_entry(entry: Any, reader: Reader) -> Any:
    if isinstance(entry, arb):
        if not entry.is_finite():
            raise InputError("matrix must be finite; it has a ball that is not.")
        return entry
    number = reader.expression(str(entry) if isinstance(entry, flint.fmpq | flint.fmpz) else entry, "matrix")
    if number.has(sp.I) or is_undefined(number) or (number.is_number and number.is_extended_real is False):
        raise InputError(f"matrix must be real and finite; it has the entry {number}.")
    return number


def exact_entries(array: Values, reader: Reader) -> Values:
    """SymPy expressions and balls, checked to be symmetric."""
    limits.at_most(len(array), MOST_PROVED_ROWS, "the rows of a matrix in a proof")
    entries = _each(lambda entry: _exact_entry(entry, reader), array)
    for i, j in zip(*np.triu_indices(len(entries), 1), strict=True):
        upper, lower = entries[i, j], entries[j, i]
        if isinstance(upper, arb) or isinstance(lower, arb):
            with Balls(128).working() as ar:
                equal = ar.number(upper).overlaps(ar.number(lower))
        else:
            equal = upper == lower or vanishes(upper - lower)
        if not equal:
            raise _asymmetry(array, i, j)
    return entries


def _asymmetry(array: Values, i: Any, j: Any) -> InputError:
    return InputError(
        f"matrix is not symmetric: entry ({i}, {j}) is {array[i, j]}, and entry ({j}, {i}) is {array[j, i]}. "
        "Its quadratic form is that of (A + Aᵀ)/2."
    )


def in_balls(ar: Arithmetic, entries: Values) -> Values:
    """The symmetric part, which has the same quadratic form."""
    balls = ar.array(entries)
    return (balls + balls.T) / 2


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
                Status.REFUTED,
                f"The witness has vᵀAv = {value} < 0.",
                bounds=bounds,
                witness=witness,
                digits=4,
            )
        return self.answer(Status.UNDECIDED, "The least eigenvalue can't be told from 0.", bounds=bounds, digits=4)

    def at_rising_precision(self, entries: Values, lengths: Any) -> Claim:
        for bits in lengths:
            with Balls(bits).working() as ar:
                claim = self.in_balls(ar, in_balls(ar, entries))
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
                return self.of_rationals(_each(lambda e: rational(e) if isinstance(e, arb) else e, entries))
            return self.at_rising_precision(entries, [longest + 128])
        try:
            claim = self.at_rising_precision(entries, [128, 512, 2048])
        except SymjacError as error:
            return self.answer(Status.UNDECIDED, str(error))
        if claim.status != Status.UNDECIDED or len(entries) > MOST_SYMBOLIC_ROWS:
            return claim
        signs = [number_sign(total) for total in _minor_sums(entries)]
        null = sp.Matrix(entries).nullspace(iszerofunc=lambda e: number_sign(e) == 0) if set(signs) <= {0, 1} else []
        if null and all(number_sign(e) == 0 for e in sp.Matrix(entries) * null[0]):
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
        claim = question.of_numbers(_each(lambda entry: entry.subs(verdict.point), entries))
        at = ", ".join(f"{symbol} = {value}" for symbol, value in verdict.point.items())
        return replace(claim, detail=f"At {at}: {claim.detail}", bounds=None, evidence=reader.witness(verdict.point))

    def of_rounded(self, array: Values, bits: int, tol: Any) -> Claim:
        """Each entry may be off by ``tol`` times the largest."""
        tolerance = (
            sp.Integer(2) ** (min(20, bits * 2 // 5) - bits) if tol is None else variance(tol, "tol", zero_ok=True)
        )
        with Balls(2 * bits + 64).working() as ar:
            given = _each(
                lambda e: arb(e) if isinstance(e, float | mpmath.mpf) else ar.number(_exact_entry(e, Reader())),
                array,
            )
            if not ar.isfinite(given).all():
                raise InputError("matrix must be finite; it has an entry that is NaN or infinite.")
            slack = largest_entry(given) * ar.number(tolerance)
            for i, j in np.argwhere(abs(given - given.T) > 2 * slack)[:1]:
                raise _asymmetry(array, i, j)
            matrix = in_balls(ar, given)
            estimate = estimate_least(ar, matrix, _COARSE, slack / 4)

            def beyond_rounding(vector: Values) -> bool:
                return bool(quadratic_form(matrix, vector) + slack * abs(vector).sum() ** 2 < 0)

            witness = round_vector(estimate.vector, beyond_rounding, ar.bits) if estimate.value < 0 else None
            least, error = estimate.value.str(4, radius=False), slack.str(2, radius=False)
            figures = {"least_eigenvalue": to_mpmath(estimate.value, 53), "entry_error": to_mpmath(slack, 53)}
            if witness is not None:
                detail = (
                    f"The least eigenvalue is {least}. The witness has vᵀAv < 0 even if each entry is off by {error}."
                )
                return self.answer(Status.REFUTED, detail, witness=witness, evidence=figures)
            unclear = self.strict and not estimate.value > slack * len(array)
        detail = (
            f"The least eigenvalue is {least}, and each entry may be off by {error}. Rounded entries prove "
            "nothing: exact=True reads them literally."
        )
        return self.answer(Status.UNDECIDED if unclear else Status.SUPPORTED, detail, evidence=figures)


def _minor_sums(entries: Values) -> list[sp.Expr]:
    """The elementary symmetric functions of the eigenvalues, all of which are ≥ 0 exactly when these are."""
    stand_ins = {entry: sp.Dummy() for entry in entries.flat if not entry.is_Rational}
    coefficients = (-sp.Matrix(_each(lambda e: stand_ins.get(e, e), entries))).charpoly().all_coeffs()
    return [c.xreplace({dummy: entry for entry, dummy in stand_ins.items()}) for c in coefficients[1:]]


def rounded_bits(array: Values) -> int | None:
    """The length of the shortest kind of floating-point entry, or None if every entry is exact."""
    kinds = {array.dtype.type} if array.dtype != object else set(map(type, array.flat))
    lengths = [np.finfo(kind).nmant + 1 for kind in kinds if issubclass(kind, float | np.floating)]
    if array.dtype == object:
        numbers = [n for e in array.flat for n in (e.atoms(sp.Float) if isinstance(e, sp.Expr) else [e])]
        mantissas = [number._mpf_[3] for number in numbers if isinstance(number, mpmath.mpf | sp.Float)]
        lengths += [max(53, *mantissas)] if mantissas else []
    return min(lengths, default=None)


def matrix_claim(matrix: Any, strict: bool, tol: Any, literal: bool, domain: Any) -> Claim:
    array, reader = square_array(matrix), Reader()
    question, bits = Question(strict, f"this {len(array)} × {len(array)} matrix"), rounded_bits(array)
    has_symbols = array.dtype == object and any(getattr(entry, "free_symbols", None) for entry in array.flat)
    if literal and tol is not None:
        raise InputError("Give tol or exact=True, not both: literal entries have no error.")
    if (bits is not None or tol is not None) and not (literal or has_symbols):
        return question.of_rounded(array, bits or 256, tol)
    entries = exact_entries(array, reader)
    if any(getattr(entry, "free_symbols", None) for entry in entries.flat):
        return question.of_formulas(entries, reader, domain)
    return question.of_numbers(entries)
