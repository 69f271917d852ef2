"""`subordination`: proved bounds on Pastur's pair (h, k), for a network or for two laws."""

from typing import Any

import sympy as sp
from flint import arb

from symjac import limits
from symjac.api.networks import Network
from symjac.api.spectra import Diamond
from symjac.boundary import public
from symjac.check.bounds import report_bounds
from symjac.check.pastur.equations import UNIT_MASS, Chain, Link
from symjac.errors import InputError
from symjac.free.nodes.node import Tree
from symjac.free.transform.measure import Discrete, Measure
from symjac.inputs.exact import exact
from symjac.messages import shorten
from symjac.model.weights import GAUSSIAN
from symjac.numerics.arithmetic import Arithmetic
from symjac.reports.claims import Report
from symjac.symbolic import constants
from symjac.symbolic.special import ImagPart, RealPart

MOST_LINKS = 64


def _sorted_factors(tree: Tree) -> tuple[list[Measure], int, sp.Expr]:
    """The laws in a product, its number of square Gaussian matrices, and its overall scale."""
    laws, gaussians, scale = [], 0, sp.S.One
    for node, count in tree.factors():
        limits.at_most(int(count), MOST_LINKS, "the layers of an enclosed solution")
        form = None if node.laws else node.closed_form()
        if node.own_law is not None and node.width == 1:
            laws += [node.own_law] * int(count)
        elif form and form.drift == form.jumps == 0 and all(a == 1 and e.is_Integer and e > 0 for a, e in form.powers):
            gaussians += int(count * sum(power for _, power in form.powers))
            scale *= form.mean**count
        else:
            raise InputError(
                "Only products of atoms, slope laws and square Gaussian layers can be enclosed. For "
                "unequal widths, pass the Network itself."
            )
    limits.at_most(gaussians, MOST_LINKS, "the layers of an enclosed solution")
    return laws, gaussians, scale


def _diamond_chain(law: Diamond) -> Chain:
    """ν_K ◇ ν_R as a chain of Gaussian layers, one for each slope law in ν_R and a last one for ν_K."""
    (last, extra, last_scale), (laws, gaussians, scale) = map(_sorted_factors, (law.first, law.product))
    for own in last:
        laws.remove(own)
    if len(last) > 1 or extra or len(laws) > gaussians:
        raise InputError(
            "To be enclosed, ν_K must be one law of atoms or slopes, and ν_R such a law or a Gaussian "
            "network's spectrum."
        )
    final = Link(last[0] if last else UNIT_MASS, last_scale)
    base, *middle = [UNIT_MASS] * (gaussians - len(laws)) + laws
    if middle:
        return Chain((Link(middle[0], scale / last_scale), *map(Link, middle[1:]), final), base)
    if not (base.is_discrete or scale == last_scale):
        raise InputError("To be enclosed, a continuous ν_R must not be rescaled.")
    scaled = Discrete(tuple((at * scale / last_scale, mass) for at, mass in base.atoms))
    return Chain((final,), scaled if base.is_discrete else base)


def _chain_of(subject: Any) -> Chain:
    if isinstance(subject, Diamond):
        return _diamond_chain(subject)
    if not isinstance(subject, Network):
        raise InputError(f"Expected a Network or the result of symjac.diamond(); got {shorten(subject)}.")
    model = subject.model.require_numeric()
    if any(layer.weights != GAUSSIAN for layer, _ in model.runs):
        raise InputError("The pair (h, k) belongs to Gaussian weights. Use weights='gaussian'.")
    limits.at_most(subject.depth, MOST_LINKS, "the layers of an enclosed solution")
    return Chain.of(model)


@public
def subordination(subject: Any, zeta: Any, digits: int = 30) -> Report:
    """Bounds on the solution (h, k) of (3.11) and (3.12), for `symjac.diamond` or a network's last layer.

    ``subject`` is one of those; in a network, ν_K is the law of σw² φ'². ``zeta`` is anywhere off [0, ∞), and the
    bounds agree to ``digits`` digits.

        h = ∫ λ ν_R(dλ)/(kλ - ζ),      k = ∫ λ ν_K(dλ)/(hλ + 1)

    >>> import symjac as sj
    >>> low, high = subordination(sj.Network("linear"), -2)["h"].bounds
    >>> print(f"{float(low):.12f}")  # (√3 - 1)/2
    0.366025403784
    """
    zeta = exact(zeta, "zeta", complex_ok=True)
    side = 0 if constants.is_real(zeta) else constants.sign(ImagPart(zeta))
    if side == 0 and constants.sign(RealPart(zeta)) >= 0:
        raise InputError(f"zeta must lie off [0, ∞), where the solution is analytic; got {zeta}.")
    upper = RealPart(zeta) + side * sp.I * ImagPart(zeta) if side else RealPart(zeta)

    def enclose(ar: Arithmetic) -> dict[str, arb]:
        (system,), _ = _chain_of(subject).enclose(ar, [upper])
        h, k = system.h[-1], system.k[-1]
        if side == 0:
            return {"h": h.real, "k": k.real}
        return {"Re h": h.real, "Im h": side * h.imag, "Re k": k.real, "Im k": side * k.imag}

    method = "Krawczyk's test on every layer's equations at once, with the root proved to lie in the class (3.14)."
    return report_bounds("The solution of (3.11) and (3.12)", f"ζ = {zeta}", method, digits, enclose)
