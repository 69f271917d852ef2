"""Proved densities, distribution values and top edges, against closed forms and the brute-force reference."""

import json
from pathlib import Path

import mpmath
import numpy as np
import pytest
import sympy as sp
from flint import acb, arb

import symjac as sj
from symjac.check.spectra import claims
from symjac.check.spectra.claims import cdf, pdf, top_edge
from symjac.check.spectra.system import proved_point
from symjac.check.spectra.transforms import EnclosedLaw
from symjac.free.nodes.explicit import Explicit
from symjac.free.nodes.product import merge
from symjac.free.sums.node import Sum
from symjac.free.transform.measure import slope_law
from symjac.layers import Dropout, LayerNorm, Linear, Repeat, Residual
from symjac.numerics.multi import Balls

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "spectra.json").read_text())
ORTHOGONAL = {"weights": "orthogonal"}


@pytest.fixture(autouse=True)
def _long_numbers():
    with mpmath.workdps(70):
        yield


def encloses(claim, value, digits=30, doubt=1e-45):
    (low, high), value = claim.bounds, mpmath.mpf(value)
    is_inside = low - doubt * abs(value) <= value <= high + doubt * abs(value)
    return claim.status == "proved" and is_inside and high - low <= abs(value) / 10**digits


def spectrum(case):
    options = {key: value for key, value in case["network"].items() if key != "at_critical"}
    return (sj.Network.critical if case["network"].get("at_critical") else sj.Network)(**options).spectrum()


@pytest.mark.parametrize("case", REFERENCE, ids=lambda case: case["network"]["activation"])
def test_the_reference_densities_and_distribution_values_are_enclosed(case):
    law, first, *_, last = spectrum(case), *case["points"]
    assert encloses(cdf(law, first["x"]), first["cdf"])
    assert encloses(pdf(law, last["x"]), last["pdf"])


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, marks=[] if case["network"]["activation"] in ("relu", "hard_tanh") else pytest.mark.slow)
        for case in REFERENCE
        if "upper_edge" in case
    ],
)
def test_the_reference_edges_are_enclosed(case):
    assert encloses(top_edge(spectrum(case)), case["upper_edge"])


def test_an_edge_with_a_continuous_slope_law_is_enclosed():
    assert encloses(top_edge(spectrum(REFERENCE[0]), digits=6), REFERENCE[0]["upper_edge"], 6)


def test_a_linear_network_has_the_fuss_catalan_density_on_each_scale():
    t, depth, law = sp.Rational(1, 2), 3, sj.Network("linear", 3).spectrum()
    x = sp.sin((depth + 1) * t) ** (depth + 1) / (sp.sin(t) * sp.sin(depth * t) ** depth)
    density = sp.sin(t) ** 2 * sp.sin(depth * t) ** (depth - 1) / (sp.pi * sp.sin((depth + 1) * t) ** depth)
    for own, at, factor in (
        (law, x, 1),
        (law.singular_values(), sp.sqrt(x), 2 * sp.sqrt(x)),
        (law.log(), sp.log(x), x),
    ):
        assert encloses(pdf(own, at), (density * factor).evalf(60))
    assert encloses(top_edge(law.log()), mpmath.log(mpmath.mpf(256) / 27))


def test_a_gap_has_no_density_and_a_flat_distribution():
    law = sj.Network("leaky_relu(0.1)", weight_var=2)  # its gap is (0.0396, 0.1819)
    assert pdf(law, "0.1").bounds == pdf(law, 50).bounds == pdf(law, -1).bounds == (0, 0)
    assert encloses(cdf(law, "0.1"), 0.5) and cdf(law, 50).bounds == (1, 1)
    assert encloses(cdf(sj.Network("relu", widths=[1, 4]), 0), 0.75)


@pytest.mark.parametrize(
    "layers",
    [
        [Linear(**ORTHOGONAL), "leaky_relu(0.3)"] * 2,
        [Linear(9), "x + tanh(x)"],
        [Linear(**ORTHOGONAL), "x + tanh(x)"],
        [Residual(Linear(), "relu", Linear(), scale="1/3")],
    ],
)
def test_there_is_exactly_no_mass_below_the_support(layers):
    assert cdf(sj.sequential(*layers).spectrum(side="input"), "1/1000", 6).bounds == (0, 0)


def test_a_lower_tail_has_all_its_digits():
    assert encloses(cdf(sj.laws.marchenko_pastur(), "1e-200"), 2 / mpmath.pi / 10**100)
    law, root = sj.Network("softplus", input_var="1/100", **ORTHOGONAL), -mpmath.log(mpmath.sqrt(1000) - 1)
    assert encloses(cdf(law, "1e-3"), mpmath.ncdf(10 * root))
    # Near 0 the distribution of one Gaussian layer is 2 √(λ E 1/K)/π, and here 1/K is cosh⁴.
    inverse_mean = (3 + 4 * mpmath.exp(2) + mpmath.exp(8)) / 8
    assert encloses(cdf(sj.Network("tanh"), "1e-40", 6), 2 * mpmath.sqrt(inverse_mean) / mpmath.pi / 10**20, 6, 1e-10)


def test_a_gap_between_two_curved_pieces_has_the_mass_of_the_lower():
    law = sj.Network("max(x, x/10) + tanh(x)/100", widths=[100, 1])
    assert pdf(law, "0.3", 12).bounds == (0, 0) and encloses(cdf(law, "0.3", 12), 0.5, 12)


def test_one_orthogonal_layer_has_the_law_of_its_slopes():
    law, level = sj.Network("tanh", weight_var=2, input_var="1/2", **ORTHOGONAL), mpmath.mpf(3) / 10
    root = mpmath.asech((level / 2) ** 0.25)
    assert encloses(cdf(law, "0.3"), mpmath.erfc(root / mpmath.sqrt(2)))
    assert encloses(pdf(law, "0.3"), 2 * mpmath.npdf(root) / (4 * level * mpmath.tanh(root)))
    assert encloses(top_edge(law, 10), 2, 10)


def test_a_periodic_slope_has_a_distribution_function():
    turn = mpmath.acos(mpmath.sqrt(mpmath.mpf(3) / 10))
    above = sum(mpmath.ncdf(k * mpmath.pi + turn) - mpmath.ncdf(k * mpmath.pi - turn) for k in range(-9, 10))
    assert encloses(cdf(sj.Network("sin", **ORTHOGONAL), "0.3", 15), 1 - above, 15)


def test_an_atom_may_be_the_top_edge():
    net = sj.Network("hard_tanh", 3, "1.1", input_var="0.1", **ORTHOGONAL)
    assert encloses(top_edge(net), mpmath.mpf(1331) / 1000)
    atoms = sj.laws.from_eigenvalues([1, 2, 7])
    assert top_edge(atoms).bounds == (7, 7) and encloses(cdf(atoms, 2), mpmath.mpf(2) / 3)


def test_the_edge_may_be_where_the_slope_approaches_its_supremum():
    # There w = 1, so that m = E K/(1 - K) = E e^(2u)/(1 + 2e^u), and λ = σw² (1 + m).
    q = mpmath.mpf(1) / 2
    m = mpmath.quad(
        lambda u: mpmath.exp(2 * u) / (1 + 2 * mpmath.exp(u)) * mpmath.npdf(u, 0, q**0.5), [-9, -2, 0, 3, 10]
    )
    assert encloses(top_edge(sj.Network("softplus", 1, "1/2"), 10), q * (1 + m), 10, 1e-20)


@pytest.mark.parametrize(("kind", "edge"), [("smooth", None), ("bernoulli", "exp(1/4)")])
def test_the_deep_limits_agree_with_the_solver(kind, edge):
    law = sj.laws.deep_orthogonal("1/4", kind)
    assert encloses(cdf(law, "0.5"), law.cdf("0.5", digits=50)) and encloses(pdf(law, "0.5"), law.pdf("0.5", digits=50))
    assert encloses(top_edge(law), mpmath.exp(0.25) if edge else law.support(digits=50)[1])


def test_a_real_root_that_is_not_the_limit_from_above_is_rejected():
    """Leaky ReLU has the density 0.14371 at λ = 1, and also the real root m = 1.619237."""
    law = sj.Network("leaky_relu(0.5)", 2, "1.6").spectrum()

    def mgf(w):
        return (w / (1 - w) + w / (4 - w)) / 2

    w = mpmath.findroot(lambda w: w * w / (mpmath.mpf("1.6") ** 2 * mgf(w) * (1 + mgf(w))) - 1, 3.3)
    assert abs(mgf(w) - 1.619237) < 1e-6
    product = merge(law.product)
    with Balls(128).working() as ar, pytest.raises(sj.PrecisionError, match="branch"):
        proved_point(ar, product, arb(1), [acb(arb(mgf(w))), acb(arb(w))])
    assert abs(pdf(law, 1).bounds[0] - 0.14371) < 1e-5


@pytest.mark.parametrize("corrupt", [lambda number: number.conjugate(), lambda number: number * (1 + 1e-9)])
def test_a_wrong_root_from_the_solver_proves_nothing(corrupt, monkeypatch):
    def guess(*arguments, right=claims._Subject._guess):
        numbers, bits = right(*arguments)
        return list(map(corrupt, numbers)), bits

    monkeypatch.setattr(claims._Subject, "_guess", guess)
    assert pdf(sj.Network("leaky_relu(0.5)", 2), "0.3").status == "undecided"


@pytest.mark.parametrize("factor", ["0.999", "1.001"])
def test_a_wrong_edge_from_the_solver_proves_nothing(factor, monkeypatch):
    monkeypatch.setattr(claims.Law, "support", lambda law, digits: (0, 4 * mpmath.mpf(factor)))
    assert top_edge(sj.laws.marchenko_pastur()).status == "undecided"


@pytest.mark.parametrize("w", [2 + 0.01j, 2 - 0.5j, -300.0, 0.9])
def test_a_coarse_rule_encloses_each_transform(w):
    z = np.linspace(-9, 9, 180_001)  # the trapezoidal rule, with 25 steps to the nearest pole
    slopes, masses = np.cosh(z) ** -4, np.exp(-z * z / 2) * 1e-4 / np.sqrt(2 * np.pi)
    u = 1 / (1 - w * slopes)
    with Balls(24).working() as ar:
        law = EnclosedLaw(ar, slope_law(sj.activation("tanh").formula, sp.S.One), [acb(w)])
        found = *law.mgf(acb(w)), law.mean_angle(acb(w)), law.absolute_square(acb(w))
    for ball, integrand in zip(found, (u - 1, slopes * u * u, np.angle(u), abs(slopes * u) ** 2), strict=True):
        assert acb(ball).contains(acb(complex(masses @ integrand))) and ball.rad() < 0.1 * (1 + abs(ball))


def test_what_is_not_covered_is_undecided_or_refused():
    assert pdf(sj.laws.marchenko_pastur(), 4).status == "undecided"
    assert "unbounded" in top_edge(sj.Network("relu(x)^2")).detail
    assert "can be enclosed" in cdf(sj.laws.from_density("1", (0, 1)), "0.5").detail
    with pytest.raises(sj.InputError, match="Expected a law"):
        pdf("tanh", 1)


def test_a_shifted_reflected_or_inverted_law_is_read_in_its_own_variable():
    law, pi = sj.laws.marchenko_pastur(), mpmath.pi  # at 2 its density is 1/2π, and its distribution 1/2 + 1/π
    assert encloses(pdf(3 * law + 1, 7), 1 / (6 * pi)) and encloses(top_edge(3 * law - 11), 1)
    assert encloses(cdf(-3 * law + 1, -5), 0.5 - 1 / pi) and cdf(-3 * law + 1, 1).bounds == (1, 1)
    assert encloses(pdf(law.inverse(), "1/2"), 2 / pi) and encloses(cdf(law.inverse(), "1/2"), 0.5 - 1 / pi)
    assert cdf(law.inverse(), 0).bounds == (0, 0) and top_edge(-1 * law).status == "undecided"
    assert encloses(cdf(-1 * sj.laws.from_eigenvalues([1, 2, 7]), -2), mpmath.mpf(2) / 3)


@pytest.mark.slow
def test_free_sums_have_the_arcsine_and_semicircle_laws():
    coin, pi = sj.laws.from_eigenvalues([0, 1]), mpmath.pi
    for arcsine, x in ((sj.free_sum(coin, coin), "1/2"), (sj.free_sum(coin, -1 * coin), "-1/2")):
        assert encloses(pdf(arcsine, x), 2 / (pi * mpmath.sqrt(3))) and encloses(cdf(arcsine, x), mpmath.mpf(1) / 3)
    law = sj.laws.semicircle()
    assert encloses(cdf(law, 1), mpmath.mpf(2) / 3 + mpmath.sqrt(3) / (4 * pi)) and encloses(top_edge(law), 2)
    law = sj.free_sum(sj.laws.from_eigenvalues([0, 9]), law)
    assert pdf(law, 4).bounds == (0, 0) and encloses(cdf(law, 4), 0.5) and encloses(cdf(law, 0), law.cdf(0, digits=50))


def residual_block(*branch):
    return sj.Law(Sum(1, ((Explicit(sp.S.One), sp.S.One), (sj.free_product(*branch).product, sp.S.One))))


def test_the_identity_plus_a_ginibre_matrix_has_its_known_edge_and_density():
    law = residual_block(sj.laws.marchenko_pastur())
    assert encloses(top_edge(law), mpmath.mpf(27) / 4)
    for x in (1, 3):  # with m = t (2 + t), and t = z (1 + t)³
        t = max(mpmath.polyroots([1, 3, 3 - x, 1], extraprec=200), key=lambda root: root.imag)
        assert encloses(pdf(law, x), abs((t * (2 + t)).imag) / (mpmath.pi * x))


@pytest.mark.parametrize("x", ["0.4", *(pytest.param(x, marks=pytest.mark.slow) for x in ("0.001", "2.5", "30"))])
def test_residual_blocks_in_a_product_agree_with_the_solver(x):
    block = residual_block(sj.Network("elu", weight_var="0.3").spectrum(), sj.laws.marchenko_pastur(2))
    law = sj.free_product(block, block, residual_block(sj.laws.marchenko_pastur(4), sj.laws.point_mass("1/100")))
    for check, value in ((pdf, law.pdf(x, digits=20)), (cdf, law.cdf(x, digits=20))):
        low, high = (claim := check(law, x, digits=12)).bounds
        assert claim.status == "proved" and low - 1e-19 <= value <= high + 1e-19 and high - low < 1e-12


def test_a_residual_network_has_its_reference_density():
    net = sj.sequential(Repeat(8, Residual(Linear(weight_var=2), "relu", Linear(), scale="1/4")))
    assert encloses(pdf(net, "0.65"), "4.716041312137147436630087796012014656420189981e-1", 30, 1e-40)


def test_a_normalised_network_agrees_with_the_solver():
    net = sj.sequential(Linear(), "gelu", LayerNorm(), Linear(2), "tanh")
    assert encloses(cdf(net, "0.3", 10), net.spectrum().cdf("0.3", digits=20), 10, 1e-19)


def test_dropout_after_one_orthogonal_layer_scales_the_law_of_its_slopes():
    net = sj.sequential(Linear(weights="orthogonal"), "tanh", Dropout(0.3))
    root = mpmath.asech(mpmath.sqrt(mpmath.mpf("0.7")))  # where sech⁴/0.7² is 1
    assert encloses(cdf(net, 1), 1 - mpmath.mpf("0.7") * mpmath.erf(root / mpmath.sqrt(2)))
    assert encloses(pdf(net, 1), mpmath.mpf("0.35") * mpmath.npdf(root) / mpmath.tanh(root))
    assert encloses(top_edge(net, 6), 1 / mpmath.mpf("0.49"), 6)
