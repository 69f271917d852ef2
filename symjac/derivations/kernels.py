"""The recursions of the NNGP and the NTK, and a fixed point's correlation map and depth scales, as formulas."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import sympy as sp

from symjac import limits
from symjac.boundary import public
from symjac.derivations.derivation import Derivation
from symjac.derivations.document.activations import activation_lines, activation_name, assumptions, is_shown
from symjac.derivations.document.definitions import Definitions
from symjac.derivations.document.layers import composition, letters
from symjac.derivations.document.notation import Applied, named
from symjac.derivations.document.steps import Line, Step, listed, prose
from symjac.derivations.document.tidying import size
from symjac.derivations.exact.expressions import Assignment, assigned
from symjac.derivations.exact.signals import Pair, PairMoments, Stage, stages
from symjac.derivations.values import check_conditions, check_covariance, check_names, check_parameters
from symjac.errors import InputError, NoClosedForm
from symjac.formulas.formula import Formula
from symjac.gaussian.closed.singles import mean_form
from symjac.gaussian.dual.deferred import dual_form
from symjac.model.leaves import Elementwise, Linear
from symjac.model.network import Model
from symjac.numerics.caching import cached_property
from symjac.symbols import Theta, b_u, b_v, cov, q, q_u, q_v, rho

MOST_STAGE_STEPS = 16  # layers inside one map
MOST_NESTED_SIZE = 20_000  # symbols and numbers in a kernel that is written out
_MOST_SHOWN = 8  # maps


class KernelMap(NamedTuple):
    """What some layers make of q_u, cov, Theta and b_u, and how many times they do. q_v and b_v go like q_u and b_u."""

    times: sp.Expr
    variance: sp.Expr
    covariance: sp.Expr
    tangent: sp.Expr
    mean: sp.Expr


def _closed_moments(formula: Formula) -> PairMoments:
    def single(power: int) -> Callable[..., sp.Expr]:
        return lambda variance: assigned(mean_form(formula, power), {"q": variance})

    def pair(slope: bool) -> Callable[..., sp.Expr]:
        return lambda s, t, c: assigned(dual_form(formula, slope), {"q_u": s, "q_v": t, "cov": c})

    return PairMoments(single(1), single(2), pair(False), pair(True))


def _through(stage: Stage, pair: Pair) -> Pair:
    steps = sp.Add(*(layer.steps for layer in stage[0]))
    if not steps.is_number:
        raise NoClosedForm("A symbolic number of layers inside a repeated block has no recursion. Give it a value.")
    limits.at_most(int(steps), MOST_STAGE_STEPS, "the layers of a block whose recursion is written out")
    return reduce(lambda signal, layer: layer.propagate(signal), stage[0], pair)  # type: ignore[arg-type, return-value]


@public
@dataclass(frozen=True, repr=False)
class KernelDerivation(Derivation):
    """Formulas in two inputs' mean squares q_u and q_v, and their mean product cov. From ``net.derive("kernels")``.

    >>> import symjac as sj
    >>> d = sj.Network("erf", depth=sj.symbols.L, weight_var=2).derive("kernels")
    >>> d.recursion[1].times, d.recursion[1].variance
    (L, 4*asin(2*q_u/(2*q_u + 1))/pi)
    """

    model: Model  # with its read-out, if it has one

    def __post_init__(self) -> None:
        check_names(self.symbols, (q_u, q_v, cov, rho, Theta, b_u, b_v))
        for formula in self.model.formulas:
            check_parameters(formula)

    @property
    def title(self) -> str:
        names = [activation_name(formula) for formula in letters(self.model)]
        return prose("The kernels of a network" + " with @" * bool(names), listed(names))

    @property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return self.model.symbols

    def _completed(self, values: Assignment, wanted: set[str]) -> Assignment:
        for formula in self.model.formulas:
            check_conditions(formula, values)
        check_covariance(values)
        return values

    @cached_property
    def _stages(self) -> list[Stage]:
        return stages(self.model.reduced)

    @cached_property
    def recursion(self) -> tuple[KernelMap, ...]:
        """The maps that take the input, with Theta = 0, to the output. Its cov is the NNGP, and its Theta the NTK.

        In a plain network the one that repeats is Σ → σw² E φ(u) φ(v) + σb² and Θ → Σ + σw² Θ E φ'(u) φ'(v).
        """
        pairs = ((times, _through((layers, times), Pair(_closed_moments))) for layers, times in self._stages)
        return tuple(KernelMap(times, p.variances[0], p.covariance, p.tangent, p.means[0]) for times, p in pairs)

    @cached_property
    def _output(self) -> Pair:
        pair = Pair(_closed_moments, tangent=sp.S.Zero)
        for stage in self._stages:
            if not stage[1].is_number:
                raise NoClosedForm("A kernel has no formula in a symbolic depth. Its recursion has.")
            for _ in range(stage[1]):
                pair = _through(stage, pair)
                if size(pair.tangent) + size(pair.covariance) > MOST_NESTED_SIZE:
                    raise InputError("This kernel is too long to write out. Use its recursion, or net.kernels.")
        return pair

    @property
    def nngp(self) -> sp.Expr:
        """The NNGP of the output, with the recursion written out."""
        return self._output.covariance

    @property
    def ntk(self) -> sp.Expr:
        """The NTK of the output, with the recursion written out."""
        return self._output.tangent

    @cached_property
    def _layer(self) -> tuple[Formula, sp.Expr, sp.Expr] | None:
        """φ, σw² and σb², if all the layers after the first matrix are the same."""
        match [layers for layers, _ in self._stages[1:] if layers[-1].depth]:
            case [(Elementwise() as activation, Linear() as linear), *others]:
                alike = all(
                    len(a) == 2 and a[0] == activation and _variances(a[1]) == _variances(linear) for a in others
                )
                return (activation.formula, linear.weight_var, linear.bias_var) if alike else None
        return None

    def _one_layer(self) -> tuple[Formula, sp.Expr, sp.Expr]:
        if self._layer is None:
            raise NoClosedForm("A fixed point belongs to a plain network of equal layers. Use the recursion.")
        return self._layer

    @property
    def variance_map(self) -> sp.Expr:
        """σw² E φ(√q γ)² + σb², which is q at a fixed point."""
        formula, weight_var, bias_var = self._one_layer()
        return weight_var * mean_form(formula, 2) + bias_var

    @property
    def correlation_map(self) -> sp.Expr:
        """(σw² E φ(u) φ(v) + σb²)/q', for the variance q and the correlation rho, where q' is the next variance."""
        formula, weight_var, bias_var = self._one_layer()
        return (weight_var * _closed_moments(formula).dual(q, q, q * rho) + bias_var) / self.variance_map

    @property
    def chi(self) -> sp.Expr:
        """χ = σw² E φ'², the slope of the correlation map at 1 for a fixed point q."""
        formula, weight_var, _ = self._one_layer()
        return weight_var * mean_form(formula, 0, 2)

    @property
    def chi_c(self) -> sp.Expr:
        """χ_c = σw² E φ'(u) φ'(v), its slope at rho."""
        formula, weight_var, _ = self._one_layer()
        return weight_var * _closed_moments(formula).slope_dual(q, q, q * rho)

    @property
    def xi_q(self) -> sp.Expr:
        """ξ_q = -1/log|σw² d/dq E φ²|, the depth over which a variance settles."""
        return -1 / sp.log(sp.Abs(self.variance_map.diff(q), evaluate=False))

    @property
    def xi_c(self) -> sp.Expr:
        """ξ_c = -1/log|χ_c|, the depth over which a correlation settles, at the rho that is a stable fixed point."""
        return -1 / sp.log(sp.Abs(self.chi_c, evaluate=False))

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        definitions, names = Definitions(self.symbols), letters(self.model)
        marks = {formula: letter[1:] for formula, letter in names.items()}

        def by_name(formula: Formula) -> PairMoments:
            letters = (named(letter + marks.get(formula, "")) for letter in "MVFG")
            return PairMoments(*(lambda *at, letter=letter: Applied(letter, *at) for letter in letters))  # type: ignore[misc]

        shown = self._stages[:_MOST_SHOWN]
        pairs = [_through(stage, Pair(by_name)) for stage in shown]
        has_mean = any(sp.Tuple(pair.covariance, *pair.variances).has(b_u, b_v) for pair in pairs)
        text = prose(
            "In a wide layer, let two inputs have the mean squares $q_u$ and $q_v$ and the mean product $c$"
            + ", and the means $b_u$ and $b_v$" * has_mean
            + ". Let $Θ$ be their tangent kernel, which is $0$ at the input. At the output, $c$ is the NNGP kernel and "
            "$Θ$ the NTK."
        )
        lines = [line for formula, letter in names.items() for line in activation_lines(formula, letter)]
        steps = [Step("The kernels", text + assumptions(names), tuple(lines))]
        steps += [self._expectation_step(marks, definitions, has_mean=has_mean)] if names else []
        definitions.name_arguments((part for pair in pairs for part in (pair.covariance, pair.tangent)), "c")
        for (layers, times), pair in zip(shown, pairs, strict=True):
            lines = [Line(named("q_u'"), pair.variances[0]), Line(named("c'"), pair.covariance)]
            lines += [Line(named("Θ'"), _less(pair.tangent, pair.covariance))] + [
                Line(named("b_u'"), pair.means[0])
            ] * has_mean
            often = prose("") if times == 1 else prose(", all of which acts @ times", times)
            text = prose("A prime marks the values after @@", composition(layers, names, widths=False), often)
            text += prose(". The second input goes as the first does." if pair is pairs[0] else ".")
            steps.append(Step("The first map" if pair is pairs[0] else "The next map", text, tuple(lines)))
        if len(self._stages) > len(shown):
            steps.append(Step("The other maps", f"There are {len(self._stages) - len(shown)} more, of the same kinds."))
        return definitions.applied(steps + ([self._fixed_point_step()] if self._layer else []))

    def _expectation_step(self, marks: dict[Formula, str], definitions: Definitions, *, has_mean: bool) -> Step:
        text = prose(
            "For centred Gaussians $u$ and $v$ with those moments, let $V(q_u) = E φ(u)²$, "
            + "$M(q_u) = E φ(u)$, " * has_mean
            + "$F(q_u, q_v, c) = E φ(u) φ(v)$ and $G(q_u, q_v, c) = E φ'(u) φ'(v)$."
        )
        lines = []
        for formula, mark in marks.items():
            own = _closed_moments(formula)
            forms = {f"V{mark}(q)": own.second(q)} | ({f"M{mark}(q)": own.mean(q)} if has_mean else {})
            for letter, dual in (("F", dual_form(formula, False)), ("G", dual_form(formula, True))):
                forms[f"{letter}{mark}(q_u, q_v, c)"] = dual.args[0].expr if dual.is_Piecewise else dual
            lines += [Line(named(name), form) for name, form in forms.items() if is_shown(form)]
        definitions.name_radicands(line.right for line in lines)
        return Step("The expectations", text, tuple(lines))

    def _fixed_point_step(self) -> Step:
        _, weight_var, bias_var = self._one_layer()
        text = prose(
            "Let $q > 0$ be a fixed point of the variance, and $ρ$ a stable one of the correlation $c/q$. Errors in "
            "them shrink by a factor $e$ over the depths $ξ_q$ and $ξ_c$. The edge of chaos is where $χ = 1$."
        )
        lines = [
            Line(q, weight_var * named("V(q)") + bias_var),
            Line(rho, (weight_var * named("F(q, q, ρ q)") + bias_var) / q),
            Line(named("χ"), self.chi if is_shown(self.chi) else weight_var * named("G(q, q, q)")),
            Line(named("χ_c"), weight_var * named("G(q, q, ρ q)")),
            Line(named("ξ_q"), -1 / sp.log(sp.Abs(weight_var * named("V'(q)"), evaluate=False))),
            Line(named("ξ_c"), -1 / sp.log(sp.Abs(named("χ_c"), evaluate=False))),
        ]
        return Step("The fixed point", text, tuple(lines))


def _variances(layer: object) -> tuple[sp.Expr, sp.Expr] | None:
    return (layer.weight_var, layer.bias_var) if isinstance(layer, Linear) else None


def _less(tangent: sp.Expr, covariance: sp.Expr) -> sp.Expr:
    """The tangent kernel as c' plus the rest, where that is shorter."""
    return min(tangent, named("c'") + (tangent - covariance), key=size)
