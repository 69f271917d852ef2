"""The law of a network whose repeated block changes with the signal, at a symbolic depth.

Pass l of the block meets the mean square s(l) and the mean b(l), and its factors are formulas in those. So

    S(m) = Π_l S_l(m),      m_1 = Π_l m_1(l),      log(S(0)/S(m)) = Σ_l log(S_l(0)/S_l(m)),      over l = 1..L,

and every moment is a polynomial in sums over l. Where s(l) is constant or an arithmetic or geometric sequence, it is
written out. Otherwise it is a function that evaluates.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain, repeat
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import sympy as sp

from symjac import limits
from symjac.derivations.exact.equations import s_transform
from symjac.derivations.exact.moments import gain_coefficients
from symjac.derivations.exact.signals import Pair, PairMoments, closed_moments
from symjac.derivations.exact.transforms import symbols_in
from symjac.errors import InputError, NoClosedForm
from symjac.formulas.formula import Formula
from symjac.free.nodes.node import Fresh, LawFunction, LawMoments, Node
from symjac.free.nodes.product import Product, counted
from symjac.free.nodes.series import SeriesType, Share
from symjac.free.transform.measure import Measure
from symjac.jacobian.product import JacobianProduct
from symjac.model.containers import Repeat, Residual, series
from symjac.model.layer import Layer
from symjac.propagation.variances import Signals
from symjac.symbolic.deferred import Deferred, Subject
from symjac.symbolic.powers import grouped_product
from symjac.symbols import IndexedProduct, IndexedSum, fresh_index

MOST_STEPS = 32  # of the tree with each symbolic `Repeat` passed once. Each step nests the formulas of those before it


@dataclass(frozen=True)
class _SeriesShare(Share):
    """A share of G that is given by its coefficients."""

    coefficients: tuple[Any, ...] = ()

    def numbers(self) -> list[Any]:
        return [self.count, *self.coefficients]

    def converted(self, number: Callable[[Any], Any]) -> Self:
        return replace(self, count=number(self.count), coefficients=tuple(map(number, self.coefficients)))

    def log_gain(self, series: SeriesType, terms: int) -> Any:
        return series(list(self.coefficients[:terms]), prec=terms) * self.count


@dataclass(frozen=True)
class PassProduct(Node):
    """The free product of ``one`` over ``index`` = 1..``times``. It has moments and an S-transform, and no more."""

    one: Product
    index: sp.Symbol
    times: sp.Expr

    @property
    def laws(self) -> tuple[Measure, ...]:
        return self.one.laws

    @property
    def summands(self) -> tuple[SimpleNamespace]:
        """For `nodes_in`, which looks inside a sum in the same way."""
        return (SimpleNamespace(product=self.one),)

    def share(self, law_moments: LawMoments, order: int) -> tuple[Any, Share]:
        parts, span = self.one.shares(law_moments, order), (self.index, 1, self.times)
        mean = IndexedProduct(grouped_product((mean, share.count) for mean, share in parts), span)
        terms = gain_coefficients(tuple(share for _, share in parts), order)
        terms[1:2] = (min(term, sp.factor(term), key=sp.count_ops) for term in terms[1:2])  # that of the variance
        sums = (IndexedSum(term, span) if term.has(self.index) else self.times * term for term in terms)
        return mean, _SeriesShare(coefficients=tuple(sums))

    def equations(self, m: sp.Expr, fresh: Fresh, mgf: LawFunction) -> tuple[sp.Expr, list[sp.Eq]]:
        return IndexedProduct(s_transform(self.one), (self.index, 1, self.times)), []


class SignalOfPass(Deferred):
    """s(l) or b(l). The subject's name is that letter, and it holds a network that ends with the block's passes."""

    is_real = True

    @classmethod
    def eval(cls, subject: Subject, number: sp.Expr, *values: sp.Expr) -> sp.Expr | None:
        if not (number.is_Integer and all(value.is_number for value in values)):
            return None
        model = subject.content.given(dict(zip(map(str, subject.symbols), values, strict=True)))
        block, signals = model.reduced.layers[-1], Signals(model, None)
        position = model.reduced.steps - block.period * int(block.times - number + 1)
        return signals.variance(position) if subject.name == "s" else signals.mean(position)

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        raise NoClosedForm(f"The signal {self} is known by its recursion alone, so it has no derivative here.")

    def _eval_is_positive(self) -> bool | None:
        return self.subject.name == "s" or None

    def names(self) -> tuple[str, str]:
        return self.subject.name, self.subject.name


class SignalSequence(NamedTuple):
    """A sequence by its first term and the term after l, and by a formula for term l if it has one."""

    first: sp.Expr
    following: sp.Expr
    formula: sp.Expr | None


class SignalRecurrence(NamedTuple):
    """s(l) and b(l) for one repeated block, with l the ``index``."""

    index: sp.Symbol  # type: ignore[assignment]
    variance: SignalSequence
    mean: SignalSequence


def _solved(term: sp.Expr, first: sp.Expr, following: sp.Expr, index: sp.Symbol) -> SignalSequence:
    """With a formula if the sequence is constant, arithmetic or geometric."""
    if following.xreplace({term: first}) == first:
        return SignalSequence(first, following, first)
    if not (step := sp.expand(following - term)).has(index):
        return SignalSequence(first, following, first + step * (index - 1))
    ratio = sp.expand(following / term)
    return SignalSequence(first, following, None if ratio.has(index) else first * ratio ** (index - 1))


def _of_one_input(formula: Formula) -> PairMoments:
    return closed_moments(formula)._replace(dual=lambda *_: sp.S.Zero, slope_dual=lambda *_: sp.S.Zero)


def _signal(variance: sp.Expr, mean: sp.Expr) -> Pair:
    return Pair.of(_of_one_input, (variance, variance), (mean, mean))


class VaryingSignals:
    """A network's signal as formulas, for `model.layer.Site`. A symbolic `Repeat` is passed once, as its pass l."""

    def __init__(self, jacobian: JacobianProduct, *, by_name: bool = False) -> None:
        """With ``by_name``, s(l) stands for its formula, as the steps want it."""
        self._jacobian, self._by_name = jacobian, by_name
        self._at: dict[sp.Expr, Pair] = {}  # by position
        self._times: dict[sp.Symbol, sp.Expr] = {}  # by index
        self.recurrences: list[SignalRecurrence] = []
        model, position = jacobian.model, 0
        signal, layers = _signal(model.input_var, model.input_mean), model.reduced.layers
        for number, layer in enumerate(layers):
            if isinstance(layer, Repeat) and not layer.times.is_number:
                signal = self._through_passes(layers[:number], layer, signal, position)
            else:
                signal = self._through(layer, signal, position)
            position += layer.steps

    def variance(self, position: int) -> sp.Expr:
        return self._at[sp.expand(position)].variance[0]

    def mean(self, position: int) -> sp.Expr:
        return self._at[sp.expand(position)].mean[0]

    def distinct_passes(self, position: int, steps: int, times: sp.Expr) -> int:
        return int(times) if times.is_number else 0

    def _through(self, layer: Layer, signal: Any, position: Any) -> Any:
        self._at[sp.expand(position)] = signal
        limits.at_most(len(self._at), MOST_STEPS, "the layers in and beside a block of symbolic depth")
        if isinstance(layer, Residual):
            return layer.join(signal, self._through(layer.branch, signal, position))
        if not isinstance(layer, Repeat):
            return layer.propagate(signal)
        if not layer.times.is_number:
            raise InputError("A symbolic depth inside another block needs layers that don't change with the signal.")
        for part in chain.from_iterable(repeat(layer.layers, layer.times)):
            signal, position = self._through(part, signal, position), position + part.steps
        return signal

    def _through_passes(self, before: tuple[Layer, ...], passes: Repeat, first: Pair, position: Any) -> Pair:
        model, block = self._jacobian.model, series(*passes.layers)
        width = series(*before).output_width(model.input_width)
        if passes.output_width(width) != width:
            raise InputError("A block of symbolic depth must keep the width of its input. Put a Linear layer first.")
        index = fresh_index("l", *model.symbols, *self._times, positive=True)
        longer = replace(model, tree=series(*before, Repeat.exactly(times=passes.times + 2, layers=passes.layers)))
        variance, mean = (SignalOfPass.of(Subject(letter, longer, model.symbols), index) for letter in "sb")

        def written(term: sp.Expr, own: SignalSequence) -> sp.Expr:
            return term if own.formula is None or (self._by_name and own.formula.has(index)) else own.formula

        means = _solved(mean, first.mean[0], self._through(block, _signal(variance, mean), position).mean[0], index)
        mean = written(mean, means)
        following = self._through(block, _signal(variance, mean), position).variance[0]
        variance = written(variance, variances := _solved(variance, first.variance[0], following, index))
        self._through(block, _signal(variance, mean), position)
        self.recurrences.append(SignalRecurrence(index, variances, means))
        self._times[index] = passes.times
        return _signal(*(value.xreplace({index: passes.times + 1}) for value in (variance, mean)))

    def product(self) -> Product:
        """The network's factors. Those that hold a block's index are gathered in its `PassProduct`."""
        factors = self._jacobian.factors_with(self)
        for index, times in self._times.items():
            varying = {node: count / times for node, count in factors if index in _symbols_of(node)}
            passes = [(PassProduct(Product(tuple(varying.items())), index, times), sp.S.One)] if varying else []
            factors = counted([*(pair for pair in factors if pair[0] not in varying), *passes])
        return Product(factors)


def _symbols_of(node: Node) -> tuple[sp.Symbol, ...]:
    return () if isinstance(node, PassProduct) else symbols_in(Product(node.factors()))
