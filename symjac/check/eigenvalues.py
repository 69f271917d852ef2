"""`psd` and `least_eigenvalue`, for a `Gram` or for a reader's own matrix."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import mpmath
from flint import arb

from symjac import limits
from symjac.api.grams import Gram
from symjac.boundary import public
from symjac.check.bounds import EXACT_ZERO, as_bounds, read_digits, working_bits
from symjac.check.definiteness import Question
from symjac.check.gram_lemma.claims import semidefinite_by_lemma
from symjac.check.gram_lemma.enclosed import EnclosedGram
from symjac.check.matrix_entries import (
    MOST_PROVED_ROWS,
    ExactMatrix,
    has_symbols,
    rounded_bits,
    square_array,
    symmetric_balls,
)
from symjac.check.statements import refereeing
from symjac.check.statements.reading import Reader
from symjac.check.statements.verdicts import Verdict, proving, reason_for
from symjac.errors import InputError, PrecisionError
from symjac.kernels.enclosures import bracket_least, estimate_least
from symjac.kernels.singular import why_singular
from symjac.numerics.arithmetic import Arithmetic, Reals
from symjac.numerics.multi import Balls
from symjac.numerics.precision import bits_for
from symjac.prover.enclosures import fraction
from symjac.prover.lowering import Unmodelled
from symjac.prover.work import Exhausted, TooLarge
from symjac.reports.claims import Claim, Status

_EXTRA_BITS_CEILING = 1200  # past the digits asked for, when the eigenvalue may be 0
_EXTRA_BITS_IF_REGULAR = 48_000  # when it is known not to be
_BITS_OF_EXACT_ENTRIES = 256  # to which they are rounded, when a tolerance says that they are not exact after all
_NAME = "the least eigenvalue lies within the bounds"


def _narrowed(enclose: Callable[[Arithmetic], Reals], digits: int, ceiling: int) -> tuple[arb, arb, bool]:
    """Bounds at rising precision, until they agree to ``digits`` or stall; and whether they agree."""
    needed, width = bits_for(digits), None
    bits = working_bits(digits)
    while True:
        with Balls(32 * math.ceil(bits / 32)).working() as ar:
            matrix, goal = enclose(ar), ar.two_to(-needed)
            low, high = bracket_least(ar, matrix, estimate_least(ar, matrix, goal / 4, arb(0)))
            size, stalled = min(abs(low), abs(high)), width is not None and not high - low < width / 256
            width = high - low
            if (reached := low * high > 0 and width <= goal * size) or stalled or ar.bits >= needed + ceiling:
                return low, high, bool(reached)
            missing = float((width / (goal * size)).log()) / math.log(2) + 16 if low * high > 0 else ar.bits
        bits = min(ar.bits + max(32, math.ceil(missing)), needed + ceiling)


def _of_gram(enclosed: EnclosedGram, layer: int, digits: int) -> Claim:
    """The lemma shows that the eigenvalue is at least 0, a null vector that it is 0, and balls give its digits."""
    gram, lemma = enclosed.gram, semidefinite_by_lemma(enclosed, layer)
    claim = Claim(_NAME, Status.PROVED, f"{enclosed.name(layer)} of these {gram.size} points", digits=digits)
    if not lemma.ok:
        return replace(claim, status=lemma.status, detail=lemma.detail)
    if null := enclosed.null_vector(layer):
        detail = f"It is exactly 0: the matrix is positive semidefinite by the lemma. {null[1]}"
        return replace(claim, detail=detail, bounds=EXACT_ZERO)
    limits.at_most(gram.size, MOST_PROVED_ROWS, "the points of an enclosed Gram matrix")
    # A suspicion of singularity proves nothing, but it shows that more precision would be wasted.
    suspicion = why_singular(gram.network, gram.points) if layer == gram.depth else None
    try:
        low, high, reached = _narrowed(
            lambda ar: enclosed.matrix(enclosed.state(ar, layer), layer),
            digits,
            0 if suspicion else _EXTRA_BITS_CEILING,
        )
    except PrecisionError as error:
        return replace(claim, status=Status.UNDECIDED, detail=str(error))
    claim = replace(claim, bounds=as_bounds(max(low, arb(0)), high, digits))
    if reached:
        return replace(
            claim,
            detail=f"To {digits} digits, in ball arithmetic from the points on: quadrature, Gaussian tails, "
            "series tails and the factorisation are all bounded.",
        )
    if suspicion:
        return replace(
            claim, detail=f"The lemma bounds it below, and balls above. It appears to be 0, since {suspicion}."
        )
    reason = "it is 0 or too small" if not low > 0 else "some correlations are too close to ±1"
    return replace(
        claim,
        status=Status.UNDECIDED,
        detail=f"The bounds are proved, but they don't agree to {digits} digits: {reason}.",
    )


def _of_matrix(matrix: Any, digits: int, exact: bool) -> Claim:
    """Exact algebra finds an eigenvalue of 0. Any other is enclosed, and the referee tests its lower bound."""
    array = square_array(matrix)
    if rounded_bits(array) is not None and not exact:
        raise InputError(
            "The matrix has rounded entries, from which nothing can be proved. Pass exact=True to read "
            "them literally, or pass the result of symjac.gram() itself."
        )
    if has_symbols(array):
        raise InputError("The matrix has symbols. Give them values, or use check.psd with a domain.")
    question, reader = Question(False, f"this {len(array)} × {len(array)} matrix"), Reader()
    try:
        with proving():
            sign = question.of_exact(exact_matrix := ExactMatrix.read(array, reader, None), reader)
        if sign.bounds == (0, 0):
            return replace(sign, name=_NAME, detail=f"It is exactly 0. {sign.detail}")
        ceiling = _EXTRA_BITS_IF_REGULAR if sign.status != Status.UNDECIDED else 0
        low, high, reached = _narrowed(lambda ar: symmetric_balls(exact_matrix.entries), digits, ceiling)
    except (Unmodelled, Exhausted, PrecisionError) as error:
        return Claim(_NAME, Status.UNDECIDED, question.scope, reason_for(error))
    if reached:
        verdict = Verdict(Status.PROVED, f"To {digits} digits, in ball arithmetic.")
    else:
        verdict = Verdict(Status.UNDECIDED, f"The bounds are proved, but they don't agree to {digits} digits.")
    is_lower = partial(exact_matrix.form_fails, vector=None, strict=False, shift=fraction(low))
    verdict = refereeing.refereed(verdict, {}, [], is_lower)
    bounds = None if verdict.detail == refereeing.OVERRULED else as_bounds(low, high, digits)
    return Claim(_NAME, verdict.status, question.scope, verdict.detail, bounds=bounds, digits=digits)


@public
def least_eigenvalue(g: Any, digits: int = 30, *, layer: int | None = None, exact: bool = False) -> Claim:
    """Proved ``.bounds``, which agree to ``digits``, on the least value of vᵀAv over unit vectors v.

    ``g`` is an exact matrix A, or a `Gram`, which stands for its terminal matrix or for a ``layer``. With ``exact``,
    floating-point entries are read literally.

    >>> least_eigenvalue([[2, 1], [1, 1]], digits=8).to_dict()["bounds"]
    ['0.3819660112', '0.3819660113']
    """
    if not isinstance(g, Gram):
        _no_layer(layer)
        return _of_matrix(g, read_digits(digits), exact)
    enclosed = EnclosedGram(g)
    return _of_gram(enclosed, enclosed.layer_number(layer), read_digits(digits))


def _no_layer(layer: Any) -> None:
    if layer is not None:
        raise InputError("layer is for the result of symjac.gram(), not for a matrix.")


def _matrix_is_psd(matrix: Any, strict: bool, tol: Any, literal: bool, domain: Any) -> Claim:
    array, reader = square_array(matrix), Reader()
    question, bits = Question(strict, f"this {len(array)} × {len(array)} matrix"), rounded_bits(array)
    if literal and tol is not None:
        raise InputError("Give tol or exact=True, not both: literal entries have no error.")
    if (bits is not None or tol is not None) and not (literal or has_symbols(array)):
        return question.of_rounded(array, bits or _BITS_OF_EXACT_ENTRIES, tol)
    with proving():
        try:
            return question.of_exact(ExactMatrix.read(array, reader, domain), reader)
        except (Unmodelled, Exhausted, TooLarge, PrecisionError) as error:
            return question.answer(Status.UNDECIDED, reason_for(error))


@public
def psd(
    matrix: Any,
    strict: bool = False,
    *,
    tol: Any = None,
    exact: bool = False,
    domain: Any = None,
    layer: int | None = None,
) -> Claim:
    """Whether a symmetric matrix is positive semidefinite or, if ``strict``, definite.

    A refutation's witness is a vector v with vᵀAv < 0, or vᵀAv = 0 against ``strict``. Exact entries and
    balls can be proved, and symbols over a ``domain``. Rounded entries are refuted only if errors of ``tol``
    times the largest entry can't explain it, and are otherwise `supported`; ``exact=True`` reads them
    literally. A `Gram` stands for its true terminal matrix, or a ``layer``.

    >>> psd([[1, 1], [1, 1]]).status, psd([[1, 2], [2, 1]]).witness, psd([[1.0, 1.0], [1.0, 1.0]]).status
    ('proved', (1, -1), 'supported')
    """
    if not isinstance(matrix, Gram):
        _no_layer(layer)
        return _matrix_is_psd(matrix, strict, tol, exact, domain)
    enclosed = EnclosedGram(matrix)
    layer = enclosed.layer_number(layer)
    lemma = semidefinite_by_lemma(enclosed, layer)
    if not (strict and lemma.ok):
        return lemma
    question = Question(True, f"{enclosed.name(layer)} of these {matrix.size} points")
    if null := enclosed.null_vector(layer):
        return question.singular(*null)
    least = _of_gram(enclosed, layer, 3)
    if least.bounds is not None and least.bounds[0] > mpmath.mpf(0):
        return question.answer(
            Status.PROVED, "The least eigenvalue is enclosed above 0.", bounds=least.bounds, digits=3
        )
    return question.answer(Status.UNDECIDED, least.detail, bounds=least.bounds, digits=3)
