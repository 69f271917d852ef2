"""Proved bounds on Gaussian moments, on the critical point and on Pastur's pair (h, k)."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import sympy as sp
from flint import arb

from symjac.api.criticality import locate
from symjac.api.networks import Network
from symjac.api.spectra import Diamond
from symjac.check.bounds import enclosure, read_digits, working_bits
from symjac.check.chains import UNIT_MASS, Chain, Link
from symjac.expectations.enclosures import enclosed_mean, hermite_coefficients, proved_integrand
from symjac.formulas.formula import read
from symjac.measures.base import Discrete, slope_law
from symjac.measures.factors import Diagonal, Factors
from symjac.numbers import limits
from symjac.numbers.arithmetic import Arithmetic
from symjac.numbers.errors import InputError, PrecisionError
from symjac.numbers.exact import exact, variance, whole
from symjac.numbers.multi import Balls
from symjac.numbers.precision import bits_for
from symjac.numbers.syntax import shorten
from symjac.propagation.architecture import Architecture
from symjac.propagation.enclosures import enclosed
from symjac.propagation.variances import layer_variance
from symjac.reports.claims import Claim, Report, Status

MOST_LINKS = 64
_MOST_COEFFICIENTS = 4096
_QUADRATURE = "Gauss-Legendre panels with a proved error, and a proved bound on the Gaussian tails."


def _report(
    title: str, scope: str, method: str, digits: Any, enclose: Callable[[Arithmetic], Mapping[str, arb]]
) -> Report:
    """Raise the precision until each ball has its digits. Around 0, they count from the point."""
    digits = read_digits(digits)
    first = bits = working_bits(digits)
    while True:
        try:
            with Balls(bits).working() as ar:
                balls = enclose(ar)
                bounds = {name: enclosure(ball, digits) for name, ball in balls.items() if ball.is_finite()}
            short = [n for n, ball in balls.items() if ball.rel_accuracy_bits() < bits_for(digits)]
            if len(bounds) < len(balls):
                raise PrecisionError("An enclosure is infinite.")
        except PrecisionError as error:
            if bits > first:
                return Report(title, (Claim(title, Status.UNDECIDED, scope, str(error)),))
        else:
            near_zero = all(balls[name].contains(0) for name in short)
            if not short or bits >= (2 * first if near_zero else 2 * first + 1024):
                break
        bits += 32 * math.ceil(bits / 32)

    def claim(name: str) -> Claim:
        if name not in short:
            return Claim(name, Status.PROVED, scope, method, bounds=bounds[name], digits=digits)
        is_tiny = balls[name].abs_upper() < arb(10) ** -digits
        note = (
            " It can't be told from 0."
            if balls[name].contains(0)
            else f" The bounds agree to fewer than {digits} digits."
        )
        return Claim(
            name,
            Status.PROVED if is_tiny and balls[name].contains(0) else Status.UNDECIDED,
            scope,
            method + note,
            bounds=bounds[name],
            digits=digits,
        )

    return Report(title, tuple(map(claim, balls)))


def moments(activation: Any, q: Any = 1, digits: int = 30, *, order: int = 2) -> Report:
    """Bounds on E φ, E φ² and μ_1, ..., μ_order at the variance q.

    >>> moments("relu", digits=8)["E φ"].to_dict()["bounds"]  # 1/√(2π)
    ['0.3989422804', '0.3989422805']
    """
    formula, q = read(activation).require_numeric(), variance(q, "q", zero_ok=True)
    orders = range(1, whole(order, "order", least=0, most=limits.ORDER) + 1)
    powers = {"E φ": (1, 0), "E φ²": (2, 0), **{f"μ_{j}": (0, 2 * j) for j in orders}}

    def enclose(ar: Arithmetic) -> dict[str, arb]:
        return {name: enclosed_mean(ar, formula, enclosed(ar, q), *pair) for name, pair in powers.items()}

    return _report(f"Gaussian moments of {formula.label}", f"q = {q}", _QUADRATURE, digits, enclose)


def hermite(activation: Any, terms: int, q: Any = 1, digits: int = 30) -> Report:
    """Bounds on a_0, ..., a_(terms - 1), the coefficients of φ(√q γ) in orthonormal Hermite polynomials."""
    formula, q = read(activation).require_numeric(), variance(q, "q")
    terms = whole(terms, "terms", most=_MOST_COEFFICIENTS)

    def enclose(ar: Arithmetic) -> dict[str, arb]:
        found = hermite_coefficients(ar, proved_integrand(formula, 1, 0), enclosed(ar, q), terms)
        return {f"a_{k}": ball for k, ball in enumerate(found)}

    return _report(f"Hermite coefficients of {formula.label}", f"q = {q}", _QUADRATURE, digits, enclose)


def critical_point(activation: Any, bias_var: Any = None, *, q: Any = None, digits: int = 30) -> Report:
    """Bounds on the ``weight_var``, ``bias_var`` and ``q`` that `symjac.critical_point` finds.

    They prove that a critical point lies there, and that it is the only one nearby.
    """
    point = locate(read(activation).require_numeric(), bias_var, q)
    values = {"weight_var": point.weight_var, "bias_var": point.bias_var, "q": point.q}
    is_root = q is None and point.q not in (None, 0)
    method = (
        "An interval Newton test on q - E φ²/μ_1 = σb², then σw² = 1/μ_1."
        if is_root
        else "From σw² = 1/μ_1 and σb² = q - σw² E φ²."
    )

    def enclose(ar: Arithmetic) -> dict[str, arb]:
        proved_integrand(point.formula, 0, 2)
        return {name: enclosed(ar, value) for name, value in values.items() if value is not None}

    scope = f"bias_var = {point.bias_var}" if q is None else f"q = {point.q}"
    return _report(f"The critical point of {point.formula.label}", scope, method, digits, enclose)


def network_chain(architecture: Architecture) -> Chain:
    """The layers' slope laws, with Gaussian weights whatever the network has."""
    return Chain(
        tuple(
            Link(
                slope_law(layer.formula, layer_variance(architecture, number)),
                layer.weight_var,
                layer.width_out / layer.width_in,
            )
            for number, layer in enumerate(architecture.layers(), 1)
        )
    )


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
            gaussians, scale = (
                gaussians + count * sum(power for _, power in factor.powers),
                scale * factor.mean**count,
            )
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
        return Chain(
            (
                Link(middle[0], scale / last_scale),
                *map(Link, middle[1:]),
                final,
            ),
            base,
        )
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
    if any(layer.weights != "gaussian" for layer, _ in architecture.runs):
        raise InputError("The pair (h, k) belongs to Gaussian weights. Use weights='gaussian'.")
    limits.at_most(subject.depth, MOST_LINKS, "the layers of an enclosed solution")
    return network_chain(architecture)


def subordination(subject: Any, zeta: Any, digits: int = 30) -> Report:
    """Bounds on the solution (h, k) of (3.11) and (3.12), for `symjac.diamond` or a network's last layer.

    In a network, ν_K is the law of σw² φ'². ζ is anywhere off [0, ∞).
    """
    chain, zeta = _chain_of(subject), exact(zeta, "zeta", complex_ok=True)
    real, imag = zeta.as_real_imag()
    if imag == 0 and real >= 0:
        raise InputError(f"zeta must lie off [0, ∞), where the solution is analytic; got {zeta}.")
    side = -1 if imag < 0 else 1

    def enclose(ar: Arithmetic) -> dict[str, arb]:
        system = chain.enclose(ar, real + sp.I * abs(imag))
        h, k = system.h[-1], system.k[-1]
        if imag == 0:
            return {"h": h.real, "k": k.real}
        return {"Re h": h.real, "Im h": side * h.imag, "Re k": k.real, "Im k": side * k.imag}

    method = "Krawczyk's test on every layer's equations at once, with the root proved to lie in the class (3.14)."
    return _report("The solution of (3.11) and (3.12)", f"ζ = {zeta}", method, digits, enclose)
