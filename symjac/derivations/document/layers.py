"""The words for a tree of layers, as a composition of maps."""

from collections.abc import Sequence

import sympy as sp

from symjac.derivations.document.notation import named
from symjac.derivations.document.steps import Prose, listed, prose
from symjac.formulas.formula import Formula
from symjac.model.containers import Repeat, Residual
from symjac.model.layer import Layer
from symjac.model.leaves import Dropout, Elementwise, LayerNorm, Linear, RMSNorm, Scale
from symjac.model.network import Model
from symjac.model.weights import GAUSSIAN
from symjac.symbols import bias_var, weight_var

MOST_ACTIVATIONS = 6  # that are written out


def activations(model: Model) -> tuple[Formula, ...]:
    """The distinct activations, with those that stand side by side composed."""
    if model.is_plain:
        return model.formulas
    return tuple(dict.fromkeys(leaf.formula for leaf in model.reduced.leaves() if isinstance(leaf, Elementwise)))


def letters(model: Model) -> dict[Formula, str]:
    """φ, or φ_1, φ_2, ... for as many activations as are shown."""
    shown = activations(model)[:MOST_ACTIVATIONS]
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
