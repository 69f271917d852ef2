"""What a table's columns can hold. To add a quantity, add a line to `QUANTITIES`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from symjac import limits
from symjac.api.activations import Activation, activation
from symjac.api.criticality import CriticalPoint, critical_point
from symjac.api.networks import Network
from symjac.errors import InputError
from symjac.gaussian.single.means import power_mean
from symjac.inputs.exact import exact, exact_text, whole
from symjac.inputs.lists import split_list
from symjac.messages import plain_name, shorten, suggestion
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.precision import deliver, deliver_exact, require_accuracy
from symjac.propagation.variances import layer_variance

Inputs = Mapping[str, str]  # one row of the grid, as text


def _activation(row: Inputs, digits: int | None) -> tuple[Activation, str]:
    return activation(row["activation"]), row["q"]


def _critical_choice(row: Inputs) -> dict[str, Any]:
    return {"bias_var": row["bias_var"]} if "bias_var" in row else {"q": row["q"]}


def _critical_point(row: Inputs, digits: int | None) -> CriticalPoint:
    return critical_point(row["activation"], **_critical_choice(row), digits=digits)


def _network(row: Inputs, digits: int | None) -> Network:
    common = {name: row[name] for name in ("activation", "depth", "weights", "input_var")}
    if row["weight_var"] == "critical":
        return Network.critical(**common, **_critical_choice(row))
    return Network(**common, weight_var=row["weight_var"], bias_var=row["bias_var"])


@dataclass(frozen=True)
class Subject:
    """What several quantities are read from. It is built once for each row."""

    build: Callable[[Inputs, int | None], Any]
    inputs: tuple[str, ...]
    convention: str


_NETWORK_INPUTS = ("depth", "weight_var", "bias_var", "input_var", "weights")
_LAYERS = (
    "Layers: y = W x + b then phi(y); W is N(0, weight_var/n) or sqrt(weight_var) times Haar orthogonal; "
    "b is N(0, bias_var); input_var = |x|^2/n; widths are equal and infinite; "
    "critical is the weight_var with chi = 1."
)
GAUSSIAN = Subject(
    _activation,
    ("q",),
    "Gaussian moments: over N(0, q); slope_moment(k) = E phi'^(2k); c_sigma = q/E phi^2; "
    "gain_rms = sqrt(q/E phi^2); gain_sd = sqrt(q/Var phi).",
)
CRITICAL = Subject(
    _critical_point,
    ("bias_var",),
    "Critical point: q = weight_var E phi^2 + bias_var and weight_var E phi'^2 = 1 over N(0, q).",
)
NETWORK = Subject(_network, _NETWORK_INPUTS, _LAYERS)
LAW = Subject(
    lambda row, digits: _network(row, digits).spectrum(),
    _NETWORK_INPUTS,
    f"{_LAYERS} Spectrum: the eigenvalues of J J^T (the squared singular values of the Jacobian).",
)


def _gain(subject: tuple[Activation, str], *, digits: int | None, centred: bool, root: bool) -> Any:
    formula, variance = subject[0].formula, exact(subject[1], "q")

    def compute(ar: Arithmetic) -> Values:
        q = ar.number(variance)
        spread = second = power_mean(ar, formula, q, 2)
        if centred:
            spread = second - power_mean(ar, formula, q, 1) ** 2
            require_accuracy(ar, 1e-12 * second, spread, "the variance of φ cancels")
        return ar.sqrt(q / spread) if root else q / spread

    if variance == 0:
        raise InputError("A gain needs a positive q.")
    return deliver(compute, digits, "The gain")


def _layer_variance(net: Network, layer: str | None = None, *, digits: int | None) -> Any:
    index = net.depth if layer is None else int(layer)
    if index > net.depth:
        return ""
    return deliver_exact(layer_variance(net.architecture, index), digits, "The layer's variance")


def _mass_at_zero(law: Any, *, digits: int | None) -> Any:
    return next((mass for location, mass in law.atoms(digits=digits) if location == 0), 0)


def _order(text: str) -> str:
    return str(whole(text, "order", most=limits.ORDER))


def _layer(text: str) -> str:
    return str(whole(text, "layer", most=limits.DEPTH))


def _point(text: str) -> str:
    return exact_text(exact(text, "an eigenvalue"))


def _probability(text: str) -> str:
    if not 0 <= (probability := exact(text, "a probability")) <= 1:
        raise InputError(f"A quantile's probability must lie between 0 and 1; got {shorten(text)}.")
    return exact_text(probability)


@dataclass(frozen=True)
class Quantity:
    subject: Subject
    value: Callable[..., Any]  # of the built subject, then the argument if there is one, and digits=
    argument: Callable[[str], str] | None = None  # checks the argument, and gives its one spelling


def _of_law(method: str, argument: Callable[[str], str] | None = None) -> Quantity:
    return Quantity(LAW, lambda law, *at, digits: getattr(law, method)(*at, digits=digits), argument)


QUANTITIES = {
    "activation_mean": Quantity(GAUSSIAN, lambda at, digits: at[0].mean(at[1], digits=digits)),
    "second_moment": Quantity(GAUSSIAN, lambda at, digits: at[0].second_moment(at[1], digits=digits)),
    "slope_moment": Quantity(GAUSSIAN, lambda at, k, digits: at[0].slope_moment(k, at[1], digits=digits), _order),
    "c_sigma": Quantity(GAUSSIAN, lambda at, digits: _gain(at, digits=digits, centred=False, root=False)),
    "gain_rms": Quantity(GAUSSIAN, lambda at, digits: _gain(at, digits=digits, centred=False, root=True)),
    "gain_sd": Quantity(GAUSSIAN, lambda at, digits: _gain(at, digits=digits, centred=True, root=True)),
    "critical_weight_var": Quantity(CRITICAL, lambda point, digits: point.weight_var),
    "critical_bias_var": Quantity(CRITICAL, lambda point, digits: point.bias_var),
    "critical_q": Quantity(CRITICAL, lambda point, digits: "any" if point.q is None else point.q),
    "critical_stability": Quantity(CRITICAL, lambda point, digits: point.stability),
    "layer_variance": Quantity(NETWORK, _layer_variance, _layer),
    "last_variance": Quantity(NETWORK, _layer_variance),
    "mean": _of_law("mean"),
    "variance": _of_law("variance"),
    "moment": _of_law("moment", _order),
    "lowest": Quantity(LAW, lambda law, digits: law.support(digits=digits)[0]),
    "highest": Quantity(LAW, lambda law, digits: law.support(digits=digits)[1]),
    "mass_at_zero": Quantity(LAW, _mass_at_zero),
    "quantile": _of_law("icdf", _probability),
    **{name: _of_law(name, _point) for name in ("pdf", "logpdf", "cdf", "ccdf")},
}
SHORTHANDS = {
    "critical": ("critical_weight_var", "critical_bias_var", "critical_q", "critical_stability"),
    "gains": ("gain_rms", "gain_sd"),
    "edges": ("lowest", "highest"),
    "moments": ("moment(1, 2, 3, 4)",),
    "median": ("quantile(0.5)",),
}
_ALIASES = {"density": "pdf", "icdf": "quantile", "mu": "slope_moment", "support": "edges"}
_NAMES = {plain_name(name): _ALIASES.get(name, name) for name in (*QUANTITIES, *SHORTHANDS, *_ALIASES, "variances")}


@dataclass(frozen=True)
class Column:
    name: str  # a key of `QUANTITIES`
    arguments: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.name + "".join(f"({argument})" for argument in self.arguments)

    @property
    def quantity(self) -> Quantity:
        return QUANTITIES[self.name]


def columns(text: Any, deepest: int) -> list[Column]:
    """The columns that a name asks for.

    >>> [str(column) for name in ("edges", "pdf(1/2, 2)") for column in columns(name, 1)]
    ['lowest', 'highest', 'pdf(0.5)', 'pdf(2)']
    """
    match = isinstance(text, str) and re.fullmatch(r"([\w-]+)\s*(?:\((.*)\))?", text.strip())
    if not match or plain_name(match[1]) not in _NAMES:
        known = [*QUANTITIES, *SHORTHANDS, "variances"]
        hint = (match and suggestion(match[1], known)) or f" The quantities are {', '.join(known)}."
        raise InputError(f"Unknown quantity {shorten(text)}.{hint}")
    name, given = _NAMES[plain_name(match[1])], match[2]
    if name in QUANTITIES and (read := QUANTITIES[name].argument):
        if given is None:
            raise InputError(f"{name} needs an argument, as in {name}(1).")
        return [Column(name, (read(argument),)) for argument in split_list(given)]
    if given is not None:
        raise InputError(f"{name} takes no argument; got {shorten(text)}.")
    if name == "variances":
        limits.at_most(deepest, limits.TABLE_COLUMNS, "a table's columns")
        return [Column("layer_variance", (str(layer + 1),)) for layer in range(deepest)]
    return [c for part in SHORTHANDS[name] for c in columns(part, deepest)] if name in SHORTHANDS else [Column(name)]
