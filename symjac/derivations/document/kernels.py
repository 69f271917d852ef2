"""The words for a network's kernels: the expectations, the maps that they make up, and a fixed point."""

from functools import partial

import sympy as sp

from symjac.derivations.document.activations import activation_lines, assumptions, expectation_lines, is_shown
from symjac.derivations.document.definitions import Definitions
from symjac.derivations.document.networks import composition, letters
from symjac.derivations.document.notation import Applied, named
from symjac.derivations.document.steps import Line, Step, prose
from symjac.derivations.document.tidying import size
from symjac.derivations.exact.signals import Pair, PairMoments, closed_moments, stages, through
from symjac.formulas.formula import Formula
from symjac.model.leaves import Dropout
from symjac.model.network import Model
from symjac.symbols import b_u, b_v, cov, q, q_u, q_v, rho

_MOST_MAPS = 8  # that are written out; more no longer fit two pages


def kernel_steps(model: Model, definitions: Definitions) -> list[Step]:
    """The maps from the input to the output, in the functions M, V, F and G of each activation."""
    names, every = letters(model), stages(model.reduced)

    def by_name(formula: Formula) -> PairMoments:
        return PairMoments(*(partial(Applied, named(letter + names.get(formula, "φ")[1:])) for letter in "MVFG"))

    pairs = [through(layers, Pair.of(by_name, named=definitions.name)) for layers, _ in every[:_MOST_MAPS]]
    unnamed = [through(layers, Pair.of(by_name)) for layers, _ in every[:_MOST_MAPS]]
    has_mean = any(sp.Tuple(pair.covariance, *pair.variance).has(b_u, b_v) for pair in unnamed)
    text = prose(
        "In a wide layer, let two inputs have the mean squares $q_u$ and $q_v$ and the mean product $c$"
        + ", and the means $b_u$ and $b_v$" * has_mean
        + ". Let $Θ$ be their tangent kernel, which is $0$ at the input. At the output, $c$ is the NNGP kernel and "
        "$Θ$ the NTK."
        + " Dropout gives each input its own mask, so an input's kernel with itself is $q_u$, and not $c$."
        * any(isinstance(leaf, Dropout) for leaf in model.leaves)
    )
    lines = [line for formula, letter in names.items() for line in activation_lines(formula, letter)]
    steps = [Step("The kernels", text + assumptions(names), tuple(lines))]
    if names:
        shown = sp.Tuple(*(part for pair in unnamed for part in (pair.covariance, pair.mean[0] * int(has_mean))))
        uses_mean = any(str(call.args[0]).startswith("M") for call in shown.atoms(Applied))
        steps.append(_expectation_step(names, definitions, uses_mean=uses_mean))
    for number, ((layers, times), pair) in enumerate(zip(every, pairs, strict=False), 1):
        tangent = min(pair.tangent, named("c'") + (pair.tangent - pair.covariance), key=size)
        forms = {"q_u'": pair.variance[0], "c'": pair.covariance, "Θ'": tangent} | (
            {"b_u'": pair.mean[0]} if has_mean else {}
        )
        text = prose("A prime marks the values after @.", composition(layers, names, widths=False))
        text += " The second input goes as the first does." * (number == 1)
        text += prose("" if times == 1 else " This map is applied @ times.", times)
        title = f"Map {number}" if len(every) > 1 else "The map"
        steps.append(Step(title, text, tuple(Line(named(left), form) for left, form in forms.items())))
    if len(every) > len(pairs):
        steps.append(Step("The other maps", f"There are {len(every) - len(pairs)} more, of the same kinds."))
    return steps


def _expectation_step(names: dict[Formula, str], definitions: Definitions, *, uses_mean: bool) -> Step:
    text = prose(
        "For centred Gaussians $u$ and $v$ with those moments, let $V(q_u) = E φ(u)²$, "
        + "$M(q_u) = E φ(u)$, " * uses_mean
        + "$F(q_u, q_v, c) = E φ(u) φ(v)$ and $G(q_u, q_v, c) = E φ'(u) φ'(v)$."
    )
    forms: dict[str, sp.Expr] = {}
    for formula, letter in names.items():
        own, mark = closed_moments(formula), letter[1:]
        forms |= {f"V{mark}(q)": own.second(q)} | ({f"M{mark}(q)": own.mean(q)} if uses_mean else {})
        forms[f"F{mark}(q_u, q_v, c)"] = own.dual(q_u, q_v, cov)
        forms[f"G{mark}(q_u, q_v, c)"] = own.slope_dual(q_u, q_v, cov)
    return Step("The expectations", text, expectation_lines(forms, definitions))


def critical_step() -> Step:
    """For a network whose variances are given by its fixed point."""
    text = prose(
        "On the edge of chaos, the variances $σw²$ and $σb²$ of the weights and biases follow from a fixed point $q$."
    )
    lines = Line(named("σw²"), named("1/G(q, q, q)")), Line(named("σb²"), named("q - σw² V(q)"))
    return Step("The variances", text, lines)


def fixed_point_step(slope: sp.Expr, weight_var: sp.Expr, bias_var: sp.Expr) -> Step:
    """For equal plain layers with these variances, whose E φ'² is ``slope``."""
    text = prose(
        "Let $q > 0$ be a fixed point of the variance, and $ρ$ a stable one of the correlation $c/q$. Errors in "
        "them shrink by a factor $e$ over the depths $ξ_q$ and $ξ_c$. The edge of chaos is where $χ = 1$."
    )
    dual, slope_dual = partial(Applied, named("F"), q, q), partial(Applied, named("G"), q, q)
    lines = [
        Line(q, weight_var * Applied(named("V"), q) + bias_var),
        Line(rho, (weight_var * dual(rho * q) + bias_var) / q),
        Line(named("χ"), weight_var * (slope if is_shown(slope) and not slope.is_Indexed else slope_dual(q))),
        Line(named("χ_c"), weight_var * slope_dual(rho * q)),
        Line(named("ξ_q"), -1 / sp.log(sp.Abs(weight_var * Applied(named("V'"), q), evaluate=False))),
        Line(named("ξ_c"), -1 / sp.log(sp.Abs(named("χ_c"), evaluate=False))),
    ]
    return Step("The fixed point", text, tuple(lines))
