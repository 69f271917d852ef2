"""What a table's columns can hold. To add a quantity, add a line to `QUANTITIES`.

A row of inputs gives a few subjects: the activation at a variance, its critical point, the network and its law.
Each quantity is one call on one of them.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import sympy as sp

from symjac import limits
from symjac.api.activations import Activation, activation
from symjac.api.criticality import CriticalPoint, critical_point
from symjac.api.fixed_points import FixedPoint
from symjac.api.networks import Network
from symjac.api.spectra import Law
from symjac.errors import InputError
from symjac.gaussian.means import power_mean
from symjac.inputs.exact import exact, exact_text, whole
from symjac.inputs.lists import split_list
from symjac.messages import plain_name, shorten, suggestion
from symjac.numerics.arithmetic import Arithmetic, Real
from symjac.numerics.precision import deliver, deliver_exact, require_accuracy
from symjac.propagation.variances import layer_variance
from symjac.symbolic.constants import compare, is_zero, sign
from symjac.tables.trees import network_at

Inputs = Mapping[str, str]  # one row of the grid, as text
Header = str | Callable[[str], str]  # LaTeX with # for the argument, or a function of the argument
# Any other input is a parameter. A table has one of the first two.
INPUTS = (
    "activation",
    "network",
    "weights",
    "depth",
    "weight_var",
    "bias_var",
    "input_var",
    "q",
    "side",
    "assume_free",
)
NUMBER = re.compile(r"(?P<whole>-?[0-9]+)(?P<fraction>\.[0-9]+)?(?:[eE](?P<exponent>[+-]?[0-9]+))?|-?inf")  # a cell
SHOWN_FLOAT_DIGITS = 10  # which float64 results promise
_MOMENT_ERROR = 1e-12  # the relative error of a Gaussian mean in float64, with a margin


def _activation(row: Inputs) -> Activation:
    return activation(row["activation"], **{name: value for name, value in row.items() if value and name not in INPUTS})


def _critical_choice(row: Inputs) -> dict[str, str]:
    return {"bias_var": row["bias_var"]} if "bias_var" in row else {"q": row["q"]}


def _critical_point(row: Inputs, digits: int | None) -> CriticalPoint:
    return critical_point(_activation(row), **_critical_choice(row), digits=digits)


def _activation_and_variance(row: Inputs, digits: int | None) -> tuple[Activation, sp.Expr]:
    q = _critical_point(row, digits).exact.q if row["q"] == "critical" else exact(row["q"], "q")
    return _activation(row), sp.S.One if q is None else q


def _network(row: Inputs, digits: int | None) -> Network:
    if "network" in row:
        return network_at(row["network"], row)
    common = {name: row[name] for name in ("depth", "weights", "input_var") if name in row}
    if row["weight_var"] == "critical":
        return Network.critical(_activation(row), **common, **_critical_choice(row))
    return Network(_activation(row), **common, weight_var=row["weight_var"], bias_var=row["bias_var"])


def _law(row: Inputs, digits: int | None) -> Law:
    return _network(row, digits).spectrum(side=row.get("side", "output"), assume_free=row.get("assume_free") == "yes")


@dataclass(frozen=True)
class Topic:
    """What several quantities are read from. It is built once for each row.

    Saved tables are recognised by their ``convention``, so its wording stays. ``caption`` is in LaTeX.
    """

    build: Callable[[Inputs, int | None], Any]
    inputs: tuple[str, ...]
    convention: str
    caption: str


_NETWORK_INPUTS = ("depth", "weight_var", "bias_var", "input_var", "weights")
PLAIN_LAYERS = (
    "Layers: y = W x + b then phi(y); W is N(0, weight_var/n) or sqrt(weight_var) times Haar orthogonal; "
    "b is N(0, bias_var); input_var = |x|^2/n; widths are equal and infinite; "
    "critical is the weight_var with chi = 1."
)
GAUSSIAN = Topic(
    _activation_and_variance,
    ("q",),
    "Gaussian moments: over N(0, q); slope_moment(k) = E phi'^(2k); c_sigma = q/E phi^2; "
    "gain_rms = sqrt(q/E phi^2); gain_sd = sqrt(q/Var phi).",
    r"moments of the activation $\varphi$ over $\mathcal{N}(0, q)$",
)
CRITICAL = Topic(
    _critical_point,
    ("bias_var",),
    "Critical point: q = weight_var E phi^2 + bias_var and weight_var E phi'^2 = 1 over N(0, q).",
    r"the critical point ($*$), at which $\sigma_w^2\,\mathrm{E}\,\varphi'^2 = 1$ at the fixed variance $q_*$",
)
NETWORK = Topic(_network, _NETWORK_INPUTS, PLAIN_LAYERS, "the variance $q^{(l)}$ of the preactivations in layer $l$")
LAW = Topic(
    _law,
    _NETWORK_INPUTS,
    f"{PLAIN_LAYERS} Spectrum: the eigenvalues of J J^T (the squared singular values of the Jacobian).",
    r"the law of the eigenvalues $\lambda$ of $JJ^\top$, for the Jacobian $J$ of $L$ infinitely wide layers",
)
FIXED = Topic(
    lambda row, digits: _network(row, digits).fixed_point(digits=digits),
    ("weight_var", "bias_var", "input_var"),
    "Fixed point: the variance q and the correlation c at which a deep network settles from input_var; "
    "chi = weight_var E phi'^2; chi_c is the slope of the correlation map at c; xi_q and xi_c are the depth scales.",
    r"the fixed point of the variance and the correlation, and the depth scales $\xi$ of their approach",
)
PROOF = Topic(
    lambda row, digits: None,
    (),
    "proved lists the numbers in the row that ball arithmetic proves to one unit in their last digit.",
    "which numbers are proved to one unit in their last digit",
)


def gain(ar: Arithmetic, subject: tuple[Activation, sp.Expr], *, centred: bool, root: bool) -> Real:
    """q/E φ², with Var φ for E φ² if ``centred``, or the ``root`` of that."""
    phi, variance = subject
    if is_zero(variance):
        raise InputError("A gain needs a positive q, and this row's is 0.")
    q = ar.number(variance)
    spread = second = power_mean(ar, phi.formula, q, 2)
    if centred:
        mean = power_mean(ar, phi.formula, q, 1)
        spread = second - mean * mean
        require_accuracy(ar, _MOMENT_ERROR * second, spread, "the variance of φ cancels")
    return ar.sqrt(q / spread) if root else q / spread


def _gain(subject: tuple[Activation, sp.Expr], *, digits: int | None, **kind: bool) -> Any:
    return deliver(lambda ar: gain(ar, subject, **kind), digits, "The gain")


def _layer_variance(net: Network, layer: str | None = None, *, digits: int | None) -> Any:
    index = net.depth if layer is None else int(layer)
    if index > net.depth:
        return ""
    return deliver_exact(layer_variance(net.model, index), digits, "The layer's variance")


def _correlation(net: Network, cosine: str, *, digits: int | None) -> Any:
    return net.correlations(cosine, digits=digits)[-1]


def _of_fixed_point(member: str, header: str, *words: str) -> "Quantity":
    def value(point: FixedPoint, digits: int | None) -> Any:
        found = getattr(point, member)
        return found if found is not None else "" if point.chi_c is None else "any"

    return Quantity(FIXED, value, header, words=(*words, "any", ""), is_word=member == "phase")


def _mass_at_zero(law: Any, *, digits: int | None) -> Any:
    return next((mass for location, mass in law.atoms(digits=digits) if location == 0), 0)


def _order(text: str) -> str:
    return str(whole(text, "order", most=limits.ORDER))


def _layer(text: str) -> str:
    return str(whole(text, "layer", most=limits.DEPTH))


def _point(text: str) -> str:
    return exact_text(exact(text, "a quantity's argument"))


def _probability(text: str) -> str:
    probability = exact(text, "a probability")
    if sign(probability) < 0 or compare(probability, sp.S.One) > 0:
        raise InputError(f"A quantile's probability must lie between 0 and 1; got {shorten(text)}.")
    return exact_text(probability)


@dataclass(frozen=True)
class Quantity:
    """How a column is computed and headed."""

    subject: Topic
    value: Callable[..., Any]  # of the built subject, then the argument if there is one, and digits=
    header: Header
    argument: Callable[[str], str] | None = None  # checks the argument, and gives its one spelling
    words: tuple[str, ...] = ()  # what a cell may hold instead of a number
    is_word: bool = False  # it never holds a number


def _of_activation(method: str, header: Header, argument: Callable[[str], str] | None = None) -> Quantity:
    def value(subject: tuple[Activation, sp.Expr], *at: str, digits: int | None) -> Any:
        return getattr(subject[0], method)(*at, subject[1], digits=digits)

    return Quantity(GAUSSIAN, value, header, argument)


def _of_law(method: str, header: str, argument: Callable[[str], str] | None = None) -> Quantity:
    return Quantity(LAW, lambda law, *at, digits: getattr(law, method)(*at, digits=digits), header, argument)


_E, _VAR = r"\mathrm{E}\,", r"\mathrm{Var}\,"
QUANTITIES = {
    "activation_mean": _of_activation("mean", rf"${_E}\varphi$"),
    "second_moment": _of_activation("second_moment", rf"${_E}\varphi^2$"),
    "slope_moment": _of_activation("slope_moment", lambda k: rf"${_E}\varphi'^{{{2 * int(k)}}}$", _order),
    "c_sigma": Quantity(GAUSSIAN, partial(_gain, centred=False, root=False), rf"$q/{_E}\varphi^2$"),
    "gain_rms": Quantity(GAUSSIAN, partial(_gain, centred=False, root=True), rf"$\sqrt{{q/{_E}\varphi^2}}$"),
    "gain_sd": Quantity(GAUSSIAN, partial(_gain, centred=True, root=True), rf"$\sqrt{{q/{_VAR}\varphi}}$"),
    "critical_weight_var": Quantity(CRITICAL, lambda point, digits: point.weight_var, r"$\sigma_{w*}^2$"),
    "critical_bias_var": Quantity(CRITICAL, lambda point, digits: point.bias_var, r"$\sigma_{b*}^2$"),
    "critical_q": Quantity(CRITICAL, lambda p, digits: "any" if p.q is None else p.q, "$q_*$", words=("any",)),
    "critical_stability": Quantity(
        CRITICAL, lambda p, digits: p.stability, "stability", words=("stable", "marginal", "unstable"), is_word=True
    ),
    "fixed_q": _of_fixed_point("q", "$q^*$"),
    "fixed_c": _of_fixed_point("c", "$c^*$"),
    "chi": _of_fixed_point("chi", r"$\chi$"),
    "chi_c": _of_fixed_point("chi_c", r"$\chi_c$"),
    "xi_q": _of_fixed_point("xi_q", r"$\xi_q$"),
    "xi_c": _of_fixed_point("xi_c", r"$\xi_c$"),
    "phase": _of_fixed_point("phase", "phase", "ordered", "critical", "chaotic"),
    "correlation": Quantity(NETWORK, _correlation, "$c^{(L)}(#)$", _point),
    "layer_variance": Quantity(NETWORK, _layer_variance, "$q^{(#)}$", _layer, words=("",)),
    "last_variance": Quantity(NETWORK, _layer_variance, "$q^{(L)}$"),
    "mean": _of_law("mean", rf"${_E}\lambda$"),
    "variance": _of_law("variance", rf"${_VAR}\lambda$"),
    "moment": _of_law("moment", rf"${_E}\lambda^{{#}}$", _order),
    "lowest": Quantity(LAW, lambda law, digits: law.support(digits=digits)[0], r"$\lambda_{\min}$"),
    "highest": Quantity(LAW, lambda law, digits: law.support(digits=digits)[1], r"$\lambda_{\max}$"),
    "mass_at_zero": Quantity(LAW, _mass_at_zero, r"$\Pr(\lambda = 0)$"),
    "quantile": _of_law("icdf", "$#$-quantile", _probability),
    "pdf": _of_law("pdf", "density at $#$", _point),
    "logpdf": _of_law("logpdf", "log density at $#$", _point),
    "cdf": _of_law("cdf", r"$\Pr(\lambda \le #)$", _point),
    "ccdf": _of_law("ccdf", r"$\Pr(\lambda > #)$", _point),
    "proved": Quantity(PROOF, lambda _, digits: "", "proved", words=(".+",), is_word=True),  # from the other cells
}
SHORTHANDS = {
    "critical": ("critical_weight_var", "critical_bias_var", "critical_q", "critical_stability"),
    "fixed_point": ("fixed_q", "chi", "fixed_c", "chi_c", "xi_q", "xi_c", "phase"),
    "gains": ("gain_rms", "gain_sd"),
    "edges": ("lowest", "highest"),
    "moments": ("moment(1, 2, 3, 4)",),
    "median": ("quantile(0.5)",),
}
_ALIASES = {"density": "pdf", "icdf": "quantile", "mu": "slope_moment", "support": "edges"}
_NAMES = {plain_name(name): _ALIASES.get(name, name) for name in (*QUANTITIES, *SHORTHANDS, *_ALIASES, "variances")}


@dataclass(frozen=True)
class Column:
    """A quantity with its argument, if it takes one."""

    name: str  # a key of `QUANTITIES`
    arguments: tuple[str, ...] = ()

    @classmethod
    def named(cls, text: str) -> "Column":
        """The column that a saved table calls so. The argument keeps its spelling."""
        name, bracket, argument = text.partition("(")
        if name not in QUANTITIES:
            raise InputError(f"it has the quantity {shorten(text)}, which this version of symjac doesn't know.")
        return cls(name, (argument.removesuffix(")"),) if bracket else ())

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
