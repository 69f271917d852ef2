"""The words for a network, from its layers to the product that is the law of its Jacobian."""

from collections.abc import Callable, Sequence
from functools import partial

import sympy as sp

from symjac.derivations.document.activations import activation_lines, activation_name, assumptions, is_shown
from symjac.derivations.document.definitions import rounded
from symjac.derivations.document.laws import ASSUMED_FREE, MOST_SHOWN, LawWords, law_lines, sum_rule, transform_step
from symjac.derivations.document.notation import Applied, named, spelled
from symjac.derivations.document.steps import Hypothesis, Line, Prose, Step, listed, prose
from symjac.derivations.document.tidying import size
from symjac.derivations.exact.passes import SignalRecurrence
from symjac.formulas.formula import Formula
from symjac.free.nodes.product import Product
from symjac.free.transform.measure import Measure, SlopeLaw, slope_law
from symjac.gaussian.closed.singles import mean_form
from symjac.jacobian.product import JacobianProduct
from symjac.model.containers import Repeat, Residual
from symjac.model.layer import Layer
from symjac.model.leaves import Dropout, Elementwise, LayerNorm, Linear, RMSNorm, Scale
from symjac.model.network import Dense, Model
from symjac.model.weights import GAUSSIAN
from symjac.propagation.variances import layer_variance
from symjac.symbolic.computed import Computed
from symjac.symbols import L, bias_var, m, q, weight_var

_WEIGHTS = {
    GAUSSIAN: "has independent Gaussian entries of variance $σw²/n_{l-1}$",
    "orthogonal": "is Haar orthogonal, scaled so that its entries have the variance $σw²/n_{l-1}$",
}
_SIGNAL_RULES = {
    LayerNorm: " LayerNorm subtracts $b$, and divides by $√{s - b² + ε}$.",
    RMSNorm: " RMSNorm divides by $√{s + ε}$.",
    Dropout: " Dropout divides $s$ by the share of units that it keeps.",
}


def activations(model: Model) -> tuple[Formula, ...]:
    """The distinct activations, with those that stand side by side composed."""
    if model.is_plain:
        return model.formulas
    return tuple(dict.fromkeys(leaf.formula for leaf in model.reduced.leaves() if isinstance(leaf, Elementwise)))


def letters(model: Model) -> dict[Formula, str]:
    """φ, or φ_1, φ_2, ... for as many activations as are shown."""
    shown = activations(model)[:MOST_SHOWN]
    return {formula: f"φ_{i}" if len(shown) > 1 else "φ" for i, formula in enumerate(shown, 1)}


def _described(layer: Layer, names: dict[Formula, str], widths: bool) -> Prose:
    match layer:
        case Linear():
            kind = "a Gaussian" if layer.weights == GAUSSIAN else f"an {layer.weights}"
            width = prose(" to the width @", layer.width) if widths and layer.width is not None else ""
            pairs = (weight_var, layer.weight_var), (bias_var, layer.bias_var)
            settings = [sp.Eq(name, value, evaluate=False) for name, value in pairs if value not in (name, 0)]
            return prose("@ matrix@" + " with @" * bool(settings), kind, width, listed(settings))
        case Elementwise():
            return prose(f"${names[layer.formula]}$" if layer.formula in names else "another activation")
        case Repeat():
            inside = composition(layer.layers, names, widths=widths)
            return inside if layer.times == 1 else prose("@ copies of [@]", layer.times, inside)
        case Residual():
            terms = layer.skip * named("x"), layer.scale * named("f(x)")
            inside = composition(layer.branch.layers, names, widths=widths)
            return prose("the block $x ↦$ @ $+$ @, whose $f$ is [@]", *terms, inside)
        case Scale():
            return prose("the factor @", layer.factor)
        case Dropout():
            return prose("dropout at the rate @", layer.p)
        case LayerNorm() | RMSNorm():
            return prose(type(layer).__name__ + " with $ε =$ @" * (layer.eps != 0), layer.eps)
    return Prose(repr(layer))


def composition(layers: Sequence[Layer], names: dict[Formula, str], *, widths: bool = True) -> Prose:
    """These layers in the order in which they act."""
    return prose(", then ".join("@" * len(layers)), *(_described(layer, names, widths) for layer in layers))


def _hypotheses(hypotheses: Sequence[Hypothesis]) -> Prose:
    """What of Theorem 2.1 needs a word, as sentences."""
    words = [
        prose(" Theorem 2.1 assumes that @, which is not so here: @.", own.statement, own.note)
        if own.holds is False
        else prose(" Theorem 2.1 assumes that @.", own.statement)
        for own in hypotheses
        if not own.holds
    ]
    return Prose(*words) or prose(" The hypotheses of Theorem 2.1 hold.")


def network_title(model: Model, matrix: str) -> Prose:
    names = [activation_name(formula) for formula in activations(model)]
    shown = listed(names if len(names) <= MOST_SHOWN // 2 else [f"{len(names)} activations"])
    if not model.is_plain:
        return prose(f"The spectrum of ${matrix}$ for a network" + " with @" * bool(names), shown)
    weights = listed([*dict.fromkeys(spelled(layer.weights) for layer, _ in model.runs)])
    return prose(f"The spectrum of ${matrix}$ for @, depth @, @ weights", shown, model.depth, weights)


def stated(symbol: sp.Symbol, value: sp.Expr) -> list[Line]:
    """symbol = value, or ≈ for a number that is known by its computation."""
    if isinstance(value, Computed):
        return [Line(symbol, rounded(value))]
    return [] if value == symbol else [Line(symbol, value, rounded(value))]


def _by_layer(model: Model, symbol: sp.Symbol, value: Callable[[Dense], sp.Expr]) -> list[Line]:
    """One value for all layers, or a list of them if that is short."""
    if len(values := {value(layer) for layer, _ in model.runs}) == 1:
        return stated(symbol, *values)
    is_short = model.depth.is_number and model.depth <= 2 * MOST_SHOWN
    return [Line(symbol, sp.Tuple(*map(value, model.dense_layers())))] if is_short else []


def _has_equal_widths(model: Model) -> bool:
    return all(layer.width_in == layer.width_out for layer, _ in model.runs)


def tree_steps(model: Model, matrix: str, hypotheses: Sequence[Hypothesis]) -> list[Step]:
    """The layers of any network, and what each of their kinds does to the signal."""
    names, leaves = letters(model), list(model.reduced.leaves())
    text = prose(
        "An input of width @ passes through @. A matrix has entries of variance $σw²$ over the width of its input, and "
        f"adds biases of variance $σb²$. We seek the law $ν$ of the eigenvalues $λ$ of ${matrix}$, "
        "for the Jacobian $J$, as the widths grow in these ratios.",
        model.input_width,
        composition(model.reduced.layers, names),
    )
    lines = [line for formula, letter in names.items() for line in activation_lines(formula, letter)]
    steps = [Step("The network", text + assumptions(names) + _hypotheses(hypotheses), tuple(lines))]
    if not model.reduced.reads_signal:
        return steps
    text = prose(
        "The units have a mean square $s$, which is @ at the input, and a mean $b$. A matrix makes them Gaussian, of "
        "variance $q = σw² s + σb²$, and an activation then gives $s = E φ(√q γ)²$, for a standard normal $γ$."
        + "".join(rule for kind, rule in _SIGNAL_RULES.items() if any(isinstance(leaf, kind) for leaf in leaves))
        + " In a block, the mean squares of the two terms add."
        + " Write $q^{(l)}$ for the variance after matrix $l$, and $s^{(k)}$ and $b^{(k)}$ for the signal after $k$ "
        "steps of any kind." * bool(model.depth.is_number),
        model.input_var,
    )
    return [*steps, Step("The signal", text, tuple(second_moment_lines(model)))]


def network_step(model: Model, matrix: str, hypotheses: Sequence[Hypothesis], *, is_critical: bool) -> Step:
    kinds, names = dict.fromkeys(layer.weights for layer, _ in model.runs), letters(model)
    weights = ", or ".join(_WEIGHTS.get(kind, "is drawn from another invariant ensemble") for kind in kinds)
    text = prose(
        "Layer $l = 1, …, L$ has the width $n_l$, and computes $y^l = W^l x^{l-1} + b^l$ and $x^l = φ(y^l)$. "
        f"The matrix $W^l$ {weights}, and the biases $b^l$ are Gaussian with variance $σb²$. "
        "The Jacobian is $J = D^L W^L ⋯ D^1 W^1$, with $D^l = diag φ'(y^l)$. We seek the law $ν$ of the eigenvalues "
        f"$λ$ of ${matrix}$ as the widths grow"
        + (", all equal." if _has_equal_widths(model) else " in the fixed ratios $r_l = n_L/n_l$.")
    )
    lines = [line for formula, letter in names.items() for line in activation_lines(formula, letter)]
    if len(names) > 1:
        lines += _by_layer(model, named("φ"), lambda layer: named(names.get(layer.formula, "…")))
    lines += stated(L, model.depth)
    if not is_critical:
        lines += _by_layer(model, weight_var, lambda layer: layer.weight_var)
        lines += _by_layer(model, bias_var, lambda layer: layer.bias_var)
    if not _has_equal_widths(model):
        lines += [
            Line(named("r_0"), 1 / model.runs[0][0].width_in),
            *_by_layer(model, named("r_l"), lambda a: 1 / a.width_out),
        ]
    if any(line.right.func is sp.Tuple for line in lines):
        text += " A list has one value for each layer."
    return Step("The network", text + assumptions(model.formulas) + _hypotheses(hypotheses), tuple(lines))


def second_moment_lines(model: Model) -> list[Line]:
    seconds = ((letter, mean_form(formula, 2)) for formula, letter in letters(model).items())
    return [Line(named(f"E {letter}(√q γ)²"), form) for letter, form in seconds if is_shown(form)]


def variance_step(model: Model, *, is_critical: bool) -> Step:
    text = prose(
        "In that limit the entries of $y^l$ are Gaussian. With $γ$ a standard normal, (2.5) says that a variance $q$ "
        "in one layer becomes $σw² E φ(√q γ)² + σb²$ in the next."
    )
    lines, point, first = second_moment_lines(model), model.fixed_point, model.runs[0][0]
    if is_critical and point is not None:
        text += prose(
            " On the edge of chaos every layer is at a fixed point $q$, where $σw² E φ'(√q γ)² = 1$. "
            "So $σw² = 1/E φ'(√q γ)²$ and $σb² = q - σw² E φ(√q γ)²$."
        )
        given = ((q, point), (weight_var, first.weight_var), (bias_var, first.bias_var))
        lines += [line for symbol, value in given if value.is_number for line in stated(symbol, value)]
    elif point is not None:
        text += prose(" Here every layer is at a fixed point $q$ of this map.")
        lines += stated(q, point)
    else:
        text += prose(" Write $q^{(l)}$ for that of layer $l$.")
        lines += stated(named("q^{(1)}"), model.first_variance)
        if not model.symbols and not all(formula.has_fixed_slope_law for formula in model.formulas):
            later = range(2, min(model.depth, MOST_SHOWN) + 1)
            lines += [line for i in later for line in stated(named(f"q^{{({i})}}"), layer_variance(model, i))]
    return Step("The variances", text, tuple(lines))


def passes_step(recurrences: Sequence[SignalRecurrence], count: Sequence[Line]) -> Step:
    """The signal from one pass of a repeated block to the next. ``count`` may state the number of passes."""
    text, lines = Prose(), []
    for index, variance, mean in recurrences:
        text += prose(f"Let $s({index})$ be the mean square of the units before pass ${index}$ of the repeated layers")
        text += prose(f", and $b({index})$ their mean. " if mean.formula is None else ". ")
        for letter, (first, following, formula) in (("s", variance), ("b", mean)):
            at = partial(Applied, named(letter))
            if formula is None:
                lines += [Line(at(1), first), Line(at(index + 1), following)]
            elif letter == "s":
                lines.append(Line(at(index), formula))
    return Step("The passes", text, (*count, *lines))


def slope_steps(model: Model, words: LawWords) -> list[Step]:
    """The law of K and its transforms: at any variance for one activation, and else for each law that occurs."""
    text = prose(
        "Where an activation's input has the variance $q$, its squared slopes have the law of $K = φ'(√q γ)²$."
    )
    names, lines = letters(model), []
    if not words.marks and not model.is_plain:
        return []
    if any(isinstance(leaf, Dropout) for leaf in model.leaves):
        text += " Dropout is a diagonal too, whose square has a law of two atoms."
    if len(names) == 1 and (model.is_plain or not any(isinstance(leaf, Dropout) for leaf in model.leaves)):
        [formula] = names
        laws: list[tuple[Measure, str]] = [(slope_law(formula, q), "K")]
        lines += law_lines(*laws[0])
        text += prose(" It is the same for every $q$." * formula.has_fixed_slope_law)
        if [*map(words.label, words.marks)] == ["K"] and not formula.has_fixed_slope_law and model.fixed_point is None:
            text += prose(" Here it meets the variance @.", next(iter(words.marks)).scale)
    else:
        laws = [(law, words.label(law)) for law in words.marks]
    is_general = [label for _, label in laws] == ["K"] and bool(lines or len(names) == 1)
    if any(words.label(law) != "K" for law in words.marks) or not is_general:
        text += " These laws occur." * bool(words.marks)
        for law in words.marks:
            lines += _origin(law, words.label(law), names) + ([] if is_general else law_lines(law, words.label(law)))
    return [Step("The slopes", text, tuple(lines)), transform_step(laws, words.definitions)]


def _origin(law: Measure, label: str, names: dict[Formula, str]) -> list[Line]:
    """K_l = φ'(√q γ)², with its activation and its variance."""
    if not isinstance(law, SlopeLaw):
        return []
    root = sp.sqrt(law.q)
    if law.q.is_Rational and not root.is_Rational and size(law.q) == 1:
        root = named(f"√{{{law.q}}}")  # SymPy would write √(21/10) as √210/10
    slope = named(f"{names.get(law.formula, 'φ')}'")
    return [Line(named(label), Applied(slope, root * named("γ")) ** 2)]


def _weight_rule(kind: str, *, is_square: bool) -> Prose:
    """The S-transform of a matrix, where $r$ is the ratio for its input, and $r'$ for its wider side."""
    if kind == GAUSSIAN:
        return prose(f"$1/(σw² (1 + {'m' if is_square else 'r m'}))$ for a Gaussian matrix")
    if is_square:
        return prose("$1/σw²$ for an orthogonal matrix")
    return prose("$(1 + r' m)/(σw² (1 + r m))$ for an orthogonal matrix whose wider side has the ratio $r'$")


def product_step(jacobian: JacobianProduct, product: Product, words: LawWords) -> Step:
    """Corollary 3.7, for the layers and widths at hand."""
    model = jacobian.model
    matrices = [leaf for leaf in model.leaves if isinstance(leaf, Linear)]
    is_square = all(leaf.width in (None, model.input_width) for leaf in matrices)
    kinds = [kind for kind in dict.fromkeys(leaf.weights for leaf in matrices) if kind in _WEIGHTS]
    rules = [prose(f"$S_K({'m' if is_square else 'r m'})$ for a diagonal")] * bool(model.formulas or words.marks)
    rules += [_weight_rule(kind, is_square=is_square) for kind in kinds]
    text = prose(
        "The layers' Jacobians become free as the widths grow, so their S-transforms multiply to $S(m)$, that of $ν$ "
        "(Corollary 3.7)."
        + " They are @" * bool(rules)
        + ", where $r$ is the output's width over that of a layer's input" * (not is_square)
        + "." * bool(rules)
        + "".join(
            f" Those of pass ${own.index}$ that change with the signal multiply to $S_{{{own.index}}}(m)$."
            for own in words.passes
        ),
        listed(rules),
    )
    if any(isinstance(leaf, LayerNorm | RMSNorm) for leaf in model.leaves):
        text += " A normalisation acts as a number, apart from a term of finite rank."
    if model.formulas and any(isinstance(leaf, Dropout) for leaf in model.leaves):
        text += prose(
            " A dropout beside an activation commutes with it, and is not free from it. The activation then acts on "
            "the kept units alone, so the argument of its $S_K$ is divided by their share."
        )
    text += sum_rule(product)
    if jacobian.side == "input" and (ratio := model.output_width / model.input_width) != 1:
        text += prose(
            " For $Jᵀ J$, with the output @ times as wide as the input, $S(m)$ becomes @.", ratio, _transposed(ratio)
        )
    if jacobian.assumes_free:
        text += f"{ASSUMED_FREE} {model.not_free}"
    return Step("The product of the layers", text, tuple(words.s_transform_lines(product)))


def _transposed(ratio: sp.Expr) -> sp.Expr:
    return Applied(named("S"), m / ratio) * (1 + m) / (ratio + m)
