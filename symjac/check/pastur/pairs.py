"""`subordination`: proved bounds on Pastur's pair (h, k), for a network or for two laws."""

from typing import Any

import sympy as sp
from flint import arb

from symjac import limits
from symjac.api.networks import Network
from symjac.api.spectra import Diamond
from symjac.check.bounds import report_bounds
from symjac.check.pastur.equations import UNIT_MASS, Chain, Link
from symjac.errors import InputError
from symjac.free.nodes.factors import Diagonal, Factors
from symjac.free.transform.measure import Discrete
from symjac.inputs.exact import exact
from symjac.messages import shorten
from symjac.model.weights import GAUSSIAN
from symjac.numerics.arithmetic import Arithmetic
from symjac.reports.claims import Report

MOST_LINKS = 64


def _sorted_factors(factors: Factors) -> tuple[list[Any], int, sp.Expr]:
    """The laws in a product, its number of square Gaussian matrices, and its overall scale."""
    laws, gaussians, scale = [], sp.S.Zero, sp.S.One
    for factor, count in factors:
        limits.at_most(int(count), MOST_LINKS, "the layers of an enclosed solution")
        if isinstance(factor, Diagonal) and factor.width == 1:
            laws += [factor.law] * int(count)
        elif (
            isinstance(factor, Diagonal)
            or factor.drift != 0
            or factor.jumps != 0
            or any(root != 1 or not (power.is_Integer and power > 0) for root, power in factor.powers)
        ):
            raise InputError(
                "Only products of atoms, slope laws and square Gaussian layers can be enclosed. For "
                "unequal widths, pass the Network itself."
            )
        else:
            gaussians += count * sum(power for _, power in factor.powers)
            scale *= factor.mean**count
    return laws, int(gaussians), scale


def _diamond_chain(law: Diamond) -> Chain:
    (last, extra, last_scale), (laws, gaussians, scale) = (
        _sorted_factors(p.factors()) for p in (law.first, law.product)
    )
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
    architecture = subject.architecture.require_numeric()
    if any(layer.weights != GAUSSIAN for layer, _ in architecture.runs):
        raise InputError("The pair (h, k) belongs to Gaussian weights. Use weights='gaussian'.")
    limits.at_most(subject.depth, MOST_LINKS, "the layers of an enclosed solution")
    return Chain.of(architecture)


def subordination(subject: Any, zeta: Any, digits: int = 30) -> Report:
    """Bounds on the solution (h, k) of (3.11) and (3.12), for `symjac.diamond` or a network's last layer.

    In a network, ν_K is the law of σw² φ'². ζ is anywhere off [0, ∞).
    """
    zeta = exact(zeta, "zeta", complex_ok=True)
    real, imag = zeta.as_real_imag()
    if imag == 0 and real >= 0:
        raise InputError(f"zeta must lie off [0, ∞), where the solution is analytic; got {zeta}.")
    side = -1 if imag < 0 else 1

    def enclose(ar: Arithmetic) -> dict[str, arb]:
        (system,), _ = _chain_of(subject).enclose(ar, [real + sp.I * abs(imag)])
        h, k = system.h[-1], system.k[-1]
        if imag == 0:
            return {"h": h.real, "k": k.real}
        return {"Re h": h.real, "Im h": side * h.imag, "Re k": k.real, "Im k": side * k.imag}

    method = "Krawczyk's test on every layer's equations at once, with the root proved to lie in the class (3.14)."
    return report_bounds("The solution of (3.11) and (3.12)", f"ζ = {zeta}", method, digits, enclose)
