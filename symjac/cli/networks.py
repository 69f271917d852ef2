"""The options that describe a network, which several verbs share."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import symjac as sj
from symjac.cli.options import built_by, number, several
from symjac.cli.output import note
from symjac.errors import InputError
from symjac.inputs.lists import is_network_text, split_list

if TYPE_CHECKING:
    from symjac.api.networks import Network


def choose_activation(
    name: Annotated[
        str | None,
        Argument(metavar="ACTIVATION", help="A name such as tanh, a formula such as 'x*tanh(x)', or a whole network."),
    ] = None,
    activation: Annotated[
        str | None, Option("--activation", "--network", metavar="TEXT", help="The same, as an option.")
    ] = None,
) -> str:
    """The activation, from its argument or from its option, which also takes a formula that starts with a minus."""
    if (name is None) == (activation is None):
        raise InputError("Give the activation once: a name such as tanh, or a formula in x.")
    return str(activation if name is None else name)


def _per_layer(text: str | None, default: str | None = None) -> str | list[str] | None:
    """One value for all layers, or a list with one for each."""
    items = split_list(text)
    return items if len(items) > 1 else items[0] if items else default


@built_by(choose_activation)
def build_network(
    source: str,
    depth: Annotated[str | None, number("Layers; derive also takes a symbol such as L. Default: 1.")] = None,
    weight_var: Annotated[str | None, several("σw², or one for each layer. Default: 1.")] = None,
    bias_var: Annotated[str | None, several("σb², or one for each layer. Default: 0.")] = None,
    input_var: Annotated[str | None, number("|x|²/n of the input, or fixed_point. Default: 1.")] = None,
    weights: Annotated[str | None, several("The kind of matrix, such as orthogonal. Default: gaussian.")] = None,
    widths: Annotated[str | None, several("n_0..n_L. Default: all equal.")] = None,
    input_width: Annotated[str | None, number("The input's width, for a network given by its layers.")] = None,
    critical: Annotated[
        bool, Option("--critical", help="Choose σw² and the input for χ = 1, from --bias-var or --q.")
    ] = False,
    q: Annotated[str | None, number("The fixed variance q* of a critical network.")] = None,
    spectrum_var: Annotated[
        str | None, number("Build the critical orthogonal network whose spectrum has this variance.")
    ] = None,
) -> "Network":
    """The network that the options describe: as given, critical, or with a spectrum of a given variance."""
    if is_network_text(source):
        if any((depth, weight_var, bias_var, weights, widths, critical, q, spectrum_var)):
            raise InputError("A network that is written out takes only --input-var and --input-width.")
        inputs = {"input_var": input_var, "input_width": input_width}
        return _noted(sj.read_network(source, **{name: value for name, value in inputs.items() if value is not None}))
    if input_width is not None:
        raise InputError("--input-width is for a network given by its layers. Here, use --widths.")
    activations = _per_layer(source)
    shape = {"widths": split_list(widths) or None} | ({"weights": _per_layer(weights)} if weights else {})
    # A list of variances doesn't set the depth, or 1,5 for 1.5 would pass as two layers.
    layers = 1 if depth is None and not widths and isinstance(activations, str) else depth
    if spectrum_var is not None:
        if any((weight_var, bias_var, input_var, widths, q, weights and weights.lower() != "orthogonal")):
            raise InputError("--spectrum-var fixes the weights and variances. Give only --depth with it.")
        net: Network = sj.isometry(activations, depth=layers, spectrum_var=spectrum_var)
    elif critical or weight_var == "critical" or q is not None:
        if weight_var not in (None, "critical"):
            raise InputError("A critical network's weight variance is computed: drop --weight-var.")
        net = sj.Network.critical(activations, layers, bias_var, q=q, input_var=input_var, **shape)
    else:
        variances = _per_layer(weight_var, "1"), _per_layer(bias_var, "0"), 1 if input_var is None else input_var
        net = sj.Network(activations, layers, *variances, **shape)
    return _noted(net)


def _noted(net: "Network") -> "Network":
    if net.stability == "unstable":
        note(f"the fixed point is unstable: inputs drift away from it unless their variance is {net.input_var:.10g}")
    return net
