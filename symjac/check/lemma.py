"""The Gram lemma, in the order of its induction.

Each step is a theorem whose premises are checked for this input, so it covers singular matrices too. Beside
it, the layer is enclosed in balls, which would refute the step if a premise or the recursion were wrong.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import mpmath
import numpy as np
from flint import arb

from symjac.check import hypotheses
from symjac.check.bounds import EXACT_ZERO, enclosure, read_digits, working_bits
from symjac.check.definiteness import Question
from symjac.check.enclosed_grams import EnclosedGram
from symjac.expectations.closed.singles import closed_mean
from symjac.expectations.enclosed_pairs import EnclosedPairs
from symjac.matrices.enclosures import estimate_least
from symjac.matrices.recursion import State
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.errors import PrecisionError, SymjacError
from symjac.numbers.multi import Balls, to_mpmath
from symjac.numbers.precision import bits_for
from symjac.prover.vanishing import number_sign
from symjac.reports.claims import Claim, Report, Status
from symjac.symbols import q

MOST_ENCLOSED_ROWS = 300
_FLOAT_DIGITS = 10  # promised of a float64 entry
_MOST_TERMS = 1024  # of a series: the arguments need no enclosure to be narrow
_MOST_MPMATH_ROWS = 60  # mpmath's eigenvalues take n³ steps in Python; beyond this, flint or LAPACK


def _shown(ball: arb) -> str:
    return ball.str(8, radius=False)


def diagonal_claim(enclosed: EnclosedGram, layer: int) -> Claim:
    """Whether a layer's diagonal is 1."""
    gram, name = enclosed.gram, f"{enclosed.name(layer)} has unit diagonal"
    scope = f"these {gram.size} points"
    if layer == 0:
        return Claim(name, Status.PROVED, scope, "Each point stands for its direction, so <x_i, x_i> = 1.")
    try:
        for bits in (128, 1024):
            with Balls(bits).working() as ar:
                diagonal = enclosed.state(ar, layer, entries=False).variance
                if not diagonal.contains(1):
                    detail = f"Every diagonal entry is {diagonal.str(20, radius=False)}, in ball arithmetic."
                    witness = {"row": 0, "diagonal": to_mpmath(diagonal, bits)}
                    return Claim(name, Status.REFUTED, scope, detail, bounds=enclosure(diagonal), witness=witness)
                second = EnclosedPairs(ar, enclosed.formula).second_moment(arb(1), False)
            if layer < enclosed.depth and not enclosed.is_residual(layer) and is_normalised(enclosed):
                detail = (
                    "The diagonal before is 1, so this one is c_σ E σ(γ)², and c_σ is exactly 1/E σ(γ)² = "
                    f"1/{_shown(second)}."
                )
                return Claim(name, Status.PROVED, scope, detail)
    except PrecisionError as error:
        return Claim(name, Status.UNDECIDED, scope, str(error))
    return Claim(
        name,
        Status.SUPPORTED,
        scope,
        "Its enclosure contains 1, but no exact argument is known.",
        bounds=enclosure(diagonal),
    )


def is_normalised(enclosed: EnclosedGram) -> bool:
    """Whether c_σ is exactly 1/E σ(γ)²."""
    if (gain := enclosed.gram.c_sigma) is None:
        return True
    second = closed_mean(enclosed.formula, 2)
    return second is not None and number_sign(gain * second.subs(q, 1) - 1) == 0


def _hypotheses(enclosed: EnclosedGram) -> Iterator[Claim]:
    formula, gram = enclosed.formula, enclosed.gram
    yield hypotheses.lipschitz(formula, 0, "σ")
    yield hypotheses.lipschitz(formula, 1, "σ")
    yield hypotheses.analytic(formula, "σ")
    yield hypotheses.not_polynomial(formula, "σ")
    if gram.c_sigma is not None:
        first = diagonal_claim(EnclosedGram(gram.at_depth(2)), 1)
        detail = f"c_σ is {gram.c_sigma}, and c_σ E σ(γ)² is the diagonal of layer 1. {first.detail}"
        yield replace(first, name="c_σ = 1/E σ(γ)²", kind="hypothesis", scope="this c_σ", detail=detail)


class Induction:
    """The claims about one `Gram`. Unless ``computed``, the arguments stand alone and no matrix is built."""

    def __init__(self, enclosed: EnclosedGram, digits: int | None, computed: bool) -> None:
        self.enclosed, self.gram, self.digits, self.computed = enclosed, enclosed.gram, digits, computed
        self.entries = computed and self.gram.size <= MOST_ENCLOSED_ROWS
        self.ar = Balls(working_bits(digits or 2 * _FLOAT_DIGITS))
        self.scope = f"these {self.gram.size} points"

    def layers(self) -> Iterator[list[Claim]]:
        """Each layer's claims, up to the first whose premises can't be checked."""
        states, before = self.enclosed.states(self.ar, entries=self.entries), None
        for layer in range(self.enclosed.depth + 1):
            with self.ar.working():
                try:
                    state = next(states)
                    claims = list(self._step(layer, before, state))
                except PrecisionError as error:
                    name = f"{self.enclosed.name(layer)} is finite, symmetric and positive semidefinite"
                    claims = [Claim(name, Status.UNDECIDED, self.scope, f"{error} The induction stops here.")]
            yield claims
            if not all(claim.ok for claim in claims if "semidefinite" in claim.name):
                return
            before = state

    def _step(self, layer: int, before: State | None, state: State) -> Iterator[Claim]:
        enclosed, name = self.enclosed, self.enclosed.name(layer)
        matrix = enclosed.matrix(state, layer) if self.entries else None
        if before is None:
            finite = "Inner products of unit vectors lie in [-1, 1]."
            mirrored = "<x_i, x_j> = <x_j, x_i>."
            argument = (
                f"Base case: vᵀ{name} v = ‖Σ v_i x_i‖² for the {self.gram.size} directions in "
                f"{self.gram.points.table.shape[1]} dimensions."
            )
        else:
            finite, mirrored, argument = self._arguments(layer, before)
        yield Claim(f"{name} is finite", Status.PROVED, self.scope, finite, bounds=enclosure(state.variance), digits=8)
        yield Claim(f"{name} is symmetric", Status.PROVED, self.scope, mirrored)
        if self.gram.c_res is not None and 0 < layer < enclosed.depth:
            centred = None if matrix is None else matrix - state.mean * state.mean
            yield self._semidefinite(f"{name} - b bᵀ", argument, centred, None)
            argument = (
                f"It is ({name} - b bᵀ) + b bᵀ with b = {_shown(state.mean)} throughout: a sum of two such matrices."
            )
        yield self._semidefinite(name, argument, matrix, layer)
        if layer < enclosed.depth and not enclosed.is_residual(layer):
            yield diagonal_claim(enclosed, layer)
        if self.computed:
            yield self._computed(layer, matrix, state.variance)

    def _arguments(self, layer: int, before: State) -> tuple[str, str, str]:
        """Why a layer is finite, symmetric and semidefinite. A premise that is not certain raises."""
        enclosed, pairs = self.enclosed, EnclosedPairs(self.ar, self.enclosed.formula)
        is_terminal, previous = layer == enclosed.depth, enclosed.name(layer - 1)
        letter, second = "σ'" if is_terminal else "σ", pairs.second_moment(before.variance, is_terminal)
        if not second.is_finite():
            raise PrecisionError(f"E {letter}² could not be bounded.")
        finite = (
            f"At the variance {_shown(before.variance)}, E {letter}² = {_shown(second)} with its Gaussian "
            "tail bounded, so by Cauchy-Schwarz no entry exceeds the diagonal."
        )
        mirrored = (
            f"{previous} is symmetric with a constant diagonal, and each entry is one function of the entry there."
        )
        powers = f"by Schur's theorem for the powers of ρ = {previous}/{_shown(before.variance)}"
        if is_terminal:
            argument = (
                f"Mehler's formula makes E σ'σ' = Σ a_k² ρ^∘k, with Σ a_k² = {_shown(second)}. That and "
                f"its entrywise product with {previous} are semidefinite {powers}."
            )
        elif self.gram.c_res is None:
            argument = (
                f"Mehler's formula makes it c_σ Σ a_k² ρ^∘k, with c_σ > 0 and Σ a_k² = {_shown(second)}, "
                f"which is semidefinite {powers}."
            )
        else:
            mean = pairs.mean(before.variance)
            start = "c_σ" if layer == 1 else f"({previous} - b bᵀ) + α²"
            argument = (
                f"Mehler's formula makes it {start} Σ_(k≥1) a_k² ρ^∘k, with Σ_(k≥1) a_k² = "
                f"{_shown(second - mean * mean)}, which is semidefinite {powers}."
            )
        return finite, mirrored, argument

    def _semidefinite(self, name: str, argument: str, matrix: Values, layer: int | None) -> Claim:
        claim = Claim(f"{name} is positive semidefinite", Status.PROVED, self.scope, argument, digits=6)
        if matrix is None:
            return claim
        found = Question(False, self.scope).in_balls(self.ar, matrix)
        if found.status == Status.REFUTED:
            return replace(found, name=claim.name)
        if found.status == Status.PROVED:
            return replace(claim, detail=f"{argument} In balls it is even definite.", bounds=found.bounds)
        if layer is not None and (null := self.enclosed.null_vector(layer)):
            return replace(claim, detail=f"{argument} It is singular. {null[1]}", bounds=EXACT_ZERO)
        return replace(claim, bounds=(mpmath.mpf(0), found.bounds[1]))  # type: ignore[index]

    def _computed(self, layer: int, balls: Values, diagonal: arb) -> Claim:
        """The matrix that users get: its eigenvalues, and its distance from the enclosure."""
        name, size = f"{self.enclosed.name(layer)} as computed has no negative eigenvalue", self.gram.size
        gram = self.gram.at(self.digits if self.entries else None)
        digits = gram.digits or _FLOAT_DIGITS
        try:
            matrix = gram.terminal if layer == gram.depth else gram.layer(layer)
        except SymjacError as error:
            return Claim(name, Status.UNDECIDED, self.scope, str(error))
        slack, agreement = diagonal * arb(10) ** (1 - digits), ""
        if balls is not None:
            for i, j in np.argwhere(abs(self.ar.array(matrix.tolist()) - balls) > slack)[:1].tolist():
                witness = {
                    "row": i,
                    "column": j,
                    "computed": matrix[i, j],
                    "enclosure": enclosure(balls[i, j]),
                }
                return Claim(name, Status.REFUTED, self.scope, "An entry is outside its enclosure.", witness=witness)
            agreement = " Every entry agrees with its enclosure."
        least, tool = _least_eigenvalue(self.ar, matrix, slack)
        detail = (
            f"{tool} finds the least eigenvalue {least.str(8, radius=False)}; rounding to {digits} digits "
            f"allows {(-size * slack).str(2, radius=False)}.{agreement}"
        )
        figures = {"least_eigenvalue": to_mpmath(least, bits_for(digits))}
        if least < -size * slack:
            return Claim(name, Status.REFUTED, self.scope, detail, witness=figures, digits=digits)
        return Claim(name, Status.SUPPORTED, f"{self.scope}, {digits} digits", detail, evidence=figures, digits=digits)


def _least_eigenvalue(ar: Arithmetic, matrix: Any, slack: arb) -> tuple[arb, str]:
    if len(matrix) <= _MOST_MPMATH_ROWS:
        return arb(min(mpmath.eigsy(mpmath.matrix(matrix.tolist()), eigvals_only=True))), "mpmath"
    if isinstance(matrix, np.ndarray):
        return arb(float(np.linalg.eigvalsh(matrix)[0])), "LAPACK"
    return estimate_least(ar, ar.array(matrix.tolist()), arb(0), slack).value, "flint"


def gram(g: Any, digits: int | None = None) -> Report:
    """Every statement of the Gram lemma for the result of `symjac.gram`, layer by layer.

    The computed matrices are examined at ``digits``: by default they are ``g``'s own.

    >>> import symjac as sj
    >>> report = gram(sj.gram([[1, 0], [0, 1], [1, 0]], "relu", depth=2))
    >>> report.ok, report["σ is analytic"].status, report["K^1 is positive"].status
    (True, 'refuted', 'proved')
    """
    enclosed = EnclosedGram(g, _MOST_TERMS)
    digits = g.digits if digits is None else digits
    layers = Induction(enclosed, None if digits is None else read_digits(digits), True).layers()
    kind = "fully connected" if g.c_res is None else f"residual with c_res = {g.c_res}"
    title = f"The Gram lemma for {g.size} points: {g.formula.label}, depth {g.depth}, {kind}"
    return Report(title, (*_hypotheses(enclosed), *(claim for claims in layers for claim in claims)))


def unit_diagonal(g: Any, layer: int) -> Claim:
    """Whether K^layer or S^layer has ones on its diagonal. The lemma doesn't claim it of S^h for h ≥ 2."""
    enclosed = EnclosedGram(g)
    return diagonal_claim(enclosed, enclosed.layer_number(layer))
