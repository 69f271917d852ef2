"""A reader's matrix, and its entries: exact, enclosed, rounded or with symbols."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import flint
import mpmath
import numpy as np
import sympy as sp
from flint import arb
from numpy.typing import NDArray

from symjac import limits
from symjac.check.referee import Trial, as_ball
from symjac.check.statements.domains import Extents, lowered
from symjac.check.statements.expectations import expectations
from symjac.check.statements.reading import Reader, symbols_of
from symjac.check.statements.verdicts import is_complex, require_a_value, with_indices
from symjac.errors import InputError, LostPrecision
from symjac.inputs.exact import exact, widened
from symjac.inputs.tensors import untensored
from symjac.inputs.written import Written, comparison, literal
from symjac.numerics.arithmetic import Arithmetic, Real, Reals
from symjac.prover.enclosures import ball, fraction
from symjac.prover.lowering import Goal, Lowering
from symjac.prover.problems import Outcome, Problem
from symjac.prover.terms import Term, number, substituted
from symjac.prover.work import Work

Entries = NDArray[Any]  # of any kind

MOST_ROWS = 2000
MOST_PROVED_ROWS = 500
_VECTOR_SCALE = 2**40  # of the whole numbers that stand for a float64 eigenvector


def square_array(matrix: Any) -> Entries:
    """A user's matrix as an array of its own entries."""
    matrix = untensored(matrix)
    is_matrix = hasattr(matrix, "nrows") or isinstance(matrix, sp.MatrixBase | mpmath.matrix)
    array = np.asarray(matrix.tolist() if is_matrix else matrix, None if hasattr(matrix, "dtype") else object)
    if array.ndim != 2 or array.shape[0] != array.shape[1] or not array.size:
        raise InputError(f"matrix must be square, with rows of equal length; got the shape {array.shape}.")
    limits.at_most(len(array), MOST_ROWS, "a checked matrix's rows")
    return array.astype(float) if array.dtype == object and set(map(type, array.flat)) == {float} else array


def map_entries(convert: Callable[[Any], Any], array: Entries) -> Entries:
    return np.fromiter(map(convert, array.flat), object, array.size).reshape(array.shape)


def _written(entry: Any, reader: Reader) -> Fraction | arb | Written:
    if isinstance(entry, arb):
        if not entry.is_finite():
            raise InputError("matrix must be finite; it has a ball that is not.")
        return fraction(entry) if entry.is_exact() else entry
    if isinstance(entry, flint.fmpq | flint.fmpz | sp.Rational) or type(entry) in (int, np.int64):
        return Fraction(int(entry.numerator), int(entry.denominator))
    tree = reader.expression(entry, "matrix")
    if is_complex(tree):
        raise InputError(f"matrix must be real and finite; it has the entry {entry}.")
    return tree.label if tree.head == "number" else tree


@dataclass(frozen=True)
class ExactMatrix:
    """A symmetric matrix of rationals, balls and formulas.

    Formulas are trees in ``written``, for the referee, and terms in ``entries``, under the ``lowering``'s conditions.
    """

    written: Entries
    entries: Entries
    lowering: Lowering
    extents: Extents
    work: Work

    @staticmethod
    def read(array: Entries, reader: Reader, domain: Any) -> "ExactMatrix":
        """In the scope of `proving`. It raises `Unmodelled` for an entry that the prover doesn't know."""
        limits.at_most(len(array), MOST_PROVED_ROWS, "the rows of a matrix in a proof")
        written, lowering = (
            map_entries(lambda entry: _written(entry, reader), widened(array)),
            Lowering(expectation=expectations(work := Work())),
        )
        extents = reader.extents(domain, symbols_of(*(entry for entry in written.flat if isinstance(entry, Written))))
        entries = map_entries(lambda e: _plain(lowering.term(e)) if isinstance(e, Written) else e, written)
        require_a_value(lowering, "matrix")
        matrix = ExactMatrix(written, entries, lowering, extents, work)
        if extents and any(isinstance(entry, arb) for entry in entries.flat):
            raise InputError("matrix mixes balls and symbols. Give the balls as symbols with a domain.")
        if not extents and not (outcome := matrix.settle([])).proved:
            raise InputError(f"matrix must be real and finite. {outcome.reason.rstrip('.')}.")
        for i, j in np.argwhere(np.triu(entries != entries.T, 1)):
            if isinstance(entries[i, j], arb) or isinstance(entries[j, i], arb):
                is_equal = as_real_ball(entries[i, j]).overlaps(as_real_ball(entries[j, i]))
            else:
                is_equal = matrix.settle(
                    [Goal(as_term(entries[i, j]) - as_term(entries[j, i]), "==")], alone=True
                ).proved
            if not is_equal:
                raise _asymmetry(array, i, j)
        return matrix

    def settle(self, goals: list[Goal], *, alone: bool = False) -> Outcome:
        """With the conditions for the entries to be real and finite, unless the goals stand ``alone``."""
        conditions, domain = (
            () if alone else self.lowering.conditions,
            with_indices(lowered(self.extents), self.lowering),
        )
        return Problem(goals, conditions, domain, self.work, on_every_face=alone).settle()

    def at(self, point: dict[Term, Term]) -> "ExactMatrix":
        values = map_entries(lambda e: _plain(substituted(e, point)) if isinstance(e, Term) else e, self.entries)
        return replace(self, entries=values)

    def form_fails(self, trial: Trial, vector: Any, strict: bool, shift: Fraction = Fraction(0)) -> bool:
        """For the referee: whether vᵀAv is below shift vᵀv, or equal to it if ``strict``.

        A ball stands for its midpoint. With no vector, it tries the one that float64 finds for the least eigenvalue.
        """
        trees = {index: entry for index, entry in np.ndenumerate(self.written) if isinstance(entry, Written)}
        rationals = map_entries(
            lambda e: Fraction(0) if isinstance(e, Written) else fraction(e) if isinstance(e, arb) else e, self.written
        )
        exactly = flint.fmpq_mat([[flint.fmpq(r.numerator, r.denominator) for r in row] for row in rationals])
        if vector is None:
            balls = np.array(flint.arb_mat(exactly).tolist())
            for index, tree in trees.items():
                balls[index] = as_ball(trial.value(tree)).real
            floats = (balls / max(arb(2) ** -(10**6), *(entry.abs_upper() for entry in balls.flat))).astype(float)
            if not (trial.is_real and np.isfinite(floats).all()):
                return not trial.is_real
            vector = [literal(round(v * _VECTOR_SCALE)) for v in np.linalg.eigh(floats)[1][:, 0]]
        if all(v.head == "number" for v in vector):
            column = flint.fmpq_mat([[flint.fmpq(v.label.numerator, v.label.denominator)] for v in vector])
            part = (column.transpose() * exactly * column)[0, 0]
            parts = [literal(Fraction(int(part.p), int(part.q)))]
        else:
            parts = [vector[i] * vector[j] * literal(r) for (i, j), r in np.ndenumerate(rationals)]
        form = Written("+", (*parts, *(vector[i] * vector[j] * tree for (i, j), tree in trees.items())))
        length = Written("+", tuple(v * v for v in vector))
        holds = trial.holds(comparison(">" if strict else ">=", form, literal(shift) * length))
        return not holds and trial.is_real and not trial.is_zero(length)


def _plain(term: Term) -> Fraction | Term:
    return term if term.value is None else term.value


def as_term(entry: Fraction | Term) -> Term:
    return entry if isinstance(entry, Term) else number(entry)


def as_real_ball(entry: Fraction | Term | arb) -> arb:
    if isinstance(entry, Fraction):
        return arb(flint.fmpq(entry.numerator, entry.denominator))
    return ball(entry, {}) if isinstance(entry, Term) else entry


def symmetric_balls(entries: Entries) -> Reals:
    """The symmetric part, which has the same quadratic form, at the current precision."""
    balls = map_entries(as_real_ball, entries)
    if not all(entry.is_finite() for entry in balls.flat):
        raise LostPrecision("An entry of the matrix can't be enclosed.")
    return (balls + balls.T) / 2


def _asymmetry(array: Entries, i: Any, j: Any) -> InputError:
    return InputError(
        f"matrix is not symmetric: entry ({i}, {j}) is {array[i, j]}, and entry ({j}, {i}) is {array[j, i]}. "
        "Its quadratic form is that of (A + Aᵀ)/2."
    )


def rounded_entries(ar: Arithmetic, array: Entries, share: Real) -> tuple[Reals, arb]:
    """The symmetric part over the largest entry, and that entry. Each entry may be off by this share of it."""

    def rounded(entry: Any) -> arb:
        if isinstance(entry, float | mpmath.mpf | arb):
            return arb(entry)
        return ar.number(exact(str(entry) if isinstance(entry, flint.fmpq | flint.fmpz) else entry, "matrix"))

    given = ar.array(array) if ar.is_float else ar.function("mid")(map_entries(rounded, widened(array)))
    if not ar.isfinite(given).all():
        raise InputError("matrix must be finite; it has an entry that is NaN or infinite.")
    largest = abs(given).max()
    given = given / largest if largest > 0 else given
    for i, j in np.argwhere(abs(given - given.T) > 2 * share)[:1]:
        raise _asymmetry(array, i, j)
    return (given + given.T) / 2, arb(largest)


def rounded_bits(array: Entries) -> int | None:
    """The length of the shortest kind of floating-point entry, or None if every entry is exact."""
    kinds = {array.dtype.type} if array.dtype != object else set(map(type, array.flat))
    lengths = [np.finfo(kind).nmant + 1 for kind in kinds if issubclass(kind, float | np.floating)]
    if array.dtype == object:
        numbers = [n for e in array.flat for n in (e.atoms(sp.Float) if isinstance(e, sp.Expr) else [e])]
        mantissas = [number._mpf_[3] for number in numbers if isinstance(number, mpmath.mpf | sp.Float)]
        lengths += [max(53, *mantissas)] if mantissas else []
    return min(lengths, default=None)


def has_symbols(array: Entries) -> bool:
    formulas = (entry for entry in array.flat if isinstance(entry, str | sp.Expr)) if array.dtype.kind in "OU" else ()
    return any(symbols_of(Reader().expression(entry, "matrix")) for entry in formulas)
