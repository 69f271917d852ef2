"""`gram`: the claims of the Gram lemma, in the order of its induction.

Each step is a theorem whose premises are checked for this input, so it covers singular matrices too. Beside it, the
layer is enclosed in balls, which would refute the step if a premise or the recursion were wrong.

To add a claim, write a function here that yields it, under ``@of_each_layer``.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import mpmath
import numpy as np
import sympy as sp
from flint import arb

from symjac import symbols
from symjac.boundary import public
from symjac.check import hypotheses
from symjac.check.bounds import EXACT_ZERO, enclosure, read_digits, working_bits
from symjac.check.definiteness import Question
from symjac.check.gram_lemma.enclosed import EnclosedGram, require_gram
from symjac.errors import PrecisionError, SymjacError
from symjac.gaussian.closed.singles import closed_mean
from symjac.gaussian.enclosed.pairs import EnclosedPairs
from symjac.inputs.guards import substitute
from symjac.kernels.enclosures import estimate_least
from symjac.model.signal import Signal
from symjac.numerics.arithmetic import Arithmetic, Reals
from symjac.numerics.multi import Balls, to_mpmath
from symjac.numerics.precision import bits_for
from symjac.reports.claims import Claim, Report, Status
from symjac.symbolic.constants import try_sign

MOST_ENCLOSED_ROWS = 300  # beyond, the induction's argument stands alone, without balls to hold it against
_FLOAT_DIGITS = 10  # promised of a float64 entry
_CLOSER_LOOK = Balls(1024)  # at a diagonal that can't be told from 1
_MOST_MPMATH_ROWS = 60  # mpmath's eigenvalues take n³ steps in Python


@dataclass(frozen=True)
class InductionStep:
    """One step of the induction. Its states exist only if E σ² and E σ'² were bounded wherever they were needed."""

    source: EnclosedGram
    ar: Arithmetic
    number: int
    state: Signal
    before: Signal | None
    matrix: Reals | None  # of balls, or None if the entries were not enclosed

    @property
    def name(self) -> str:
        return self.source.name(self.number)

    @property
    def is_terminal(self) -> bool:
        return self.number == self.source.depth

    def claim(self, predicate: str, status: Status, detail: str, **findings: Any) -> Claim:
        return Claim(f"{self.name} {predicate}", status, self.source.scope, detail, **findings)


StepClaims = Callable[[InductionStep], Iterable[Claim]]

OF_EACH_LAYER: list[StepClaims] = []


def of_each_layer(function: StepClaims) -> StepClaims:
    """Add a function's claims to the report, for each layer and the terminal matrix."""
    OF_EACH_LAYER.append(function)
    return function


def _induction(
    source: EnclosedGram, ar: Arithmetic, functions: list[StepClaims], last: int, *, entries: bool
) -> list[Claim]:
    """The claims up to the layer ``last``, or up to the first that leaves the next with nothing to rest on."""
    states, before, claims = source.states(ar, entries=entries), None, list[Claim]()
    with ar.working():
        for number in range(last + 1):
            try:
                state = next(states)
                layer = InductionStep(
                    source, ar, number, state, before, source.matrix(state, number) if entries else None
                )
                own = [claim for function in functions for claim in function(layer)]
            except PrecisionError as error:
                name = f"{source.name(number)} is finite, symmetric and positive semidefinite"
                own = [Claim(name, Status.UNDECIDED, source.scope, f"{error} The induction stops here.")]
            claims += own
            if not all(claim.ok for claim in own if "semidefinite" in claim.name):
                break
            before = state
    return claims


@public
def gram(g: Any, digits: int | None = None) -> Report:
    """Every statement of the Gram lemma for the result of `symjac.gram`, layer by layer.

    The computed matrices are examined at ``digits``: by default they are ``g``'s own.

    >>> import symjac as sj
    >>> report = gram(sj.gram([[1, 0], [0, 1], [1, 0]], "relu", depth=2))
    >>> report.ok, report["σ is analytic"].status, report["K^1 is positive"].status
    (True, 'refuted', 'proved')
    """
    entries, digits = require_gram(g).size <= MOST_ENCLOSED_ROWS, g.digits if digits is None else digits
    digits = None if digits is None else read_digits(digits)
    source = EnclosedGram(g.at(digits if entries else None), narrow=False)
    claims = _induction(source, Balls(working_bits(digits or _FLOAT_DIGITS)), OF_EACH_LAYER, g.depth, entries=entries)
    kind = "fully connected" if g.c_res is None else f"residual with c_res = {g.c_res}"
    title = f"The Gram lemma for {g.size} points: {g.formula.label}, depth {g.depth}, {kind}"
    return Report(title, (*_hypotheses(source), *claims))


def semidefinite_by_lemma(source: EnclosedGram, layer: int) -> Claim:
    """From the arguments alone, with no matrix built."""
    return _induction(source, Balls(128), [_semidefinite], layer, entries=False)[-1]


@public
def unit_diagonal(g: Any, layer: int) -> Claim:
    """Whether K^layer or S^layer has ones on its diagonal. The lemma doesn't claim it of S^h for h ≥ 2.

    >>> import symjac as sj
    >>> g = sj.gram([[1, 0], [0, 1]], "relu", depth=3, c_res="1/2")
    >>> unit_diagonal(g, 1).status, unit_diagonal(g, 2).status
    ('proved', 'refuted')
    """
    source = EnclosedGram(g)
    return _diagonal_alone(source, Balls(128), source.layer_number(layer))


def _shown(ball: arb) -> str:
    return ball.str(8, radius=False)


def _hypotheses(source: EnclosedGram) -> Iterator[Claim]:
    formula, gain = source.formula, source.gram.c_sigma
    yield hypotheses.lipschitz(formula, 0, "σ")
    yield hypotheses.lipschitz(formula, 1, "σ")
    yield hypotheses.analytic(formula, "σ")
    yield hypotheses.not_polynomial(formula, "σ")
    if gain is not None:
        first = unit_diagonal(source.gram.at_depth(2), 1)
        detail = f"c_σ is {gain}, and c_σ E σ(γ)² is the diagonal of layer 1. {first.detail}"
        yield replace(first, name="c_σ = 1/E σ(γ)²", kind="hypothesis", scope="this c_σ", detail=detail)


@of_each_layer
def _finite(layer: InductionStep) -> Iterator[Claim]:
    detail = "Inner products of unit vectors lie in [-1, 1]."
    if layer.before is not None:
        q, square = layer.before.variance, "σ'²" if layer.is_terminal else "σ²"
        second = EnclosedPairs(layer.ar, layer.source.formula).second_moment(q, layer.is_terminal)
        if not (second.is_finite() and layer.state.variance.is_finite()):
            raise PrecisionError(f"E {square} has no finite bound.")
        detail = (
            f"At the variance {_shown(q)}, E {square} = {_shown(second)} with its Gaussian tail bounded, "
            "so by Cauchy-Schwarz no entry exceeds the diagonal."
        )
    yield layer.claim("is finite", Status.PROVED, detail, bounds=enclosure(layer.state.variance), digits=8)


@of_each_layer
def _symmetric(layer: InductionStep) -> Iterator[Claim]:
    detail = "<x_i, x_j> = <x_j, x_i>."
    if layer.before is not None:
        previous = layer.source.name(layer.number - 1)
        detail = f"{previous} is symmetric with a constant diagonal, and each entry is one function of the entry there."
    yield layer.claim("is symmetric", Status.PROVED, detail)


def _argument(layer: InductionStep) -> str:
    """Why a layer is semidefinite or, in a residual network, why S - b bᵀ is."""
    source, g = layer.source, layer.source.gram
    if layer.before is None:
        dimensions = g.points.table.shape[1]
        return f"Base case: vᵀ{layer.name} v = ‖Σ v_i x_i‖² for the {g.size} directions in {dimensions} dimensions."
    q, previous, pairs = layer.before.variance, source.name(layer.number - 1), EnclosedPairs(layer.ar, source.formula)
    second = pairs.second_moment(q, layer.is_terminal)
    schur = f"semidefinite by Schur's theorem for the powers of ρ = {previous}/{_shown(q)}"
    if layer.is_terminal:
        return (
            f"Mehler's formula makes E σ'σ' = Σ a_k² ρ^∘k, with Σ a_k² = {_shown(second)}. That and "
            f"its entrywise product with {previous} are {schur}."
        )
    if g.c_res is None:
        series = f"c_σ Σ a_k² ρ^∘k, with c_σ > 0 and Σ a_k² = {_shown(second)}"
    else:
        start, mean = "c_σ" if layer.number == 1 else f"({previous} - b bᵀ) + α²", pairs.mean(q)
        series = f"{start} Σ_(k≥1) a_k² ρ^∘k, with Σ_(k≥1) a_k² = {_shown(second - mean * mean)}"
    return f"Mehler's formula makes it {series}, which is {schur}."


def _held_against_balls(layer: InductionStep, subject: str, argument: str, shift: arb) -> Claim:
    """An argument that the layer is semidefinite with ``shift`` taken from each entry, unless balls refute that."""
    claim = layer.claim(f"{subject}is positive semidefinite", Status.PROVED, argument, digits=6)
    if layer.matrix is None:
        return claim
    found = Question(False, claim.scope).in_balls(layer.ar, layer.matrix - shift)
    if found.status == Status.REFUTED or found.bounds is None:
        return replace(found, name=claim.name)
    if found.status == Status.PROVED:
        return replace(claim, detail=f"{argument} In balls it is even definite.", bounds=found.bounds)
    if not subject and (null := layer.source.null_vector(layer.number)):
        return replace(claim, detail=f"{argument} It is singular. {null[1]}", bounds=EXACT_ZERO)
    return replace(claim, bounds=(mpmath.mpf(0), found.bounds[1]))


@of_each_layer
def _semidefinite(layer: InductionStep) -> Iterator[Claim]:
    argument, mean = _argument(layer), layer.state.mean
    if mean is not None and layer.source.gram.c_res is not None and layer.number and not layer.is_terminal:
        yield _held_against_balls(layer, "- b bᵀ ", argument, mean * mean)
        argument = f"It is ({layer.name} - b bᵀ) + b bᵀ with b = {_shown(mean)} throughout: a sum of two such matrices."
    yield _held_against_balls(layer, "", argument, arb(0))


def _is_normalised(source: EnclosedGram) -> bool:
    """Whether c_σ is exactly 1/E σ(γ)²."""
    if (gain := source.gram.c_sigma) is None:
        return True
    second = closed_mean(source.formula, 2)
    return second is not None and try_sign(gain * substitute(second, {symbols.q: sp.S.One}) - 1) == 0


def _diagonal_claim(layer: InductionStep) -> Claim:
    """A ball can only refute K_ii = 1. The proof is that c_σ = 1/E σ(γ)², by definition."""
    source, diagonal, answer = layer.source, layer.state.variance, partial(layer.claim, "has unit diagonal")
    if layer.number == 0:
        return answer(Status.PROVED, "Each point stands for its direction, so <x_i, x_i> = 1.")
    if not diagonal.contains(1):
        detail = f"Every diagonal entry is {diagonal.str(20, radius=False)}, in ball arithmetic."
        witness = {"row": 0, "diagonal": to_mpmath(diagonal, layer.ar.bits)}
        return answer(Status.REFUTED, detail, bounds=enclosure(diagonal), witness=witness)
    if not (layer.is_terminal or source.is_residual(layer.number)) and _is_normalised(source):
        second = EnclosedPairs(layer.ar, source.formula).second_moment(arb(1), False)
        detail = "The diagonal before is 1, so this one is c_σ E σ(γ)², and c_σ is exactly 1/E σ(γ)²"
        return answer(Status.PROVED, f"{detail} = 1/{_shown(second)}.")
    if layer.ar.bits < _CLOSER_LOOK.bits:
        return _diagonal_alone(source, _CLOSER_LOOK, layer.number)
    detail = "Its enclosure contains 1, but no exact argument is known."
    return answer(Status.SUPPORTED, detail, bounds=enclosure(diagonal))


def _diagonal_alone(source: EnclosedGram, ar: Arithmetic, number: int) -> Claim:
    with ar.working():
        try:
            return _diagonal_claim(
                InductionStep(source, ar, number, source.state(ar, number, entries=False), None, None)
            )
        except PrecisionError as error:
            return Claim(f"{source.name(number)} has unit diagonal", Status.UNDECIDED, source.scope, str(error))


@of_each_layer
def _unit_diagonal(layer: InductionStep) -> Iterator[Claim]:
    if not (layer.is_terminal or layer.source.is_residual(layer.number)):
        yield _diagonal_claim(layer)


def _least_eigenvalue(ar: Arithmetic, matrix: Any, slack: arb) -> tuple[arb, str]:
    if isinstance(matrix, np.ndarray):
        return arb(float(np.linalg.eigvalsh(matrix)[0])), "LAPACK"
    if len(matrix) <= _MOST_MPMATH_ROWS:
        return arb(min(mpmath.eigsy(matrix, eigvals_only=True))), "mpmath"
    return estimate_least(ar, ar.array(matrix.tolist()), arb(0), slack).value, "flint"


@of_each_layer
def _as_computed(layer: InductionStep) -> Iterator[Claim]:
    """The matrix that users get: its distance from the enclosure, and its eigenvalues."""
    g, answer = layer.source.gram, partial(layer.claim, "as computed has no negative eigenvalue")
    digits = g.digits or _FLOAT_DIGITS
    try:
        matrix = g.terminal if layer.is_terminal else g.layer(layer.number)
    except SymjacError as error:
        yield answer(Status.UNDECIDED, str(error))
        return
    slack, agreement = layer.state.variance * arb(10) ** (1 - digits), ""
    if layer.matrix is not None:
        for i, j in np.argwhere(abs(layer.ar.array(matrix.tolist()) - layer.matrix) > slack).tolist():
            witness = {"row": i, "column": j, "computed": matrix[i, j], "enclosure": enclosure(layer.matrix[i, j])}
            yield answer(Status.REFUTED, "An entry is outside its enclosure.", witness=witness)
            return
        agreement = " Every entry agrees with its enclosure."
    (least, tool), allowed = _least_eigenvalue(layer.ar, matrix, slack), -g.size * slack
    detail = f"{tool} finds the least eigenvalue {_shown(least)}; rounding to {digits} digits allows "
    detail += f"{allowed.str(2, radius=False)}.{agreement}"
    figures = {"least_eigenvalue": to_mpmath(least, bits_for(digits))}
    if least < allowed:
        yield answer(Status.REFUTED, detail, witness=figures, digits=digits)
    else:
        claim = answer(Status.SUPPORTED, detail, evidence=figures, digits=digits)
        yield replace(claim, scope=f"{claim.scope}, {digits} digits")
