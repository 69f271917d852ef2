"""Each rule for the dual on its own, in one pass at its working precision, against closed forms in mpmath.

Two runs at rising precision would hide a rule that loses bits, and only be slow.
"""

import mpmath
import numpy as np
import pytest

import symjac as sj
from symjac.errors import LostPrecision
from symjac.gaussian.dual import conditional
from symjac.gaussian.dual.closed_forms import ClosedForm, Independent, RoundedClosedForm
from symjac.gaussian.dual.conditional import Conditioning
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.fourier import Fourier
from symjac.gaussian.dual.hermite import LongSeries, ShortSeries
from symjac.gaussian.dual.lattice import Lattice, LatticeSeries
from symjac.gaussian.dual.modes import Modes
from symjac.gaussian.dual.orthants import Orthants, SmallAngles
from symjac.gaussian.dual.pairs import Pairs
from symjac.gaussian.dual.rule import LaterLayers
from symjac.gaussian.dual.strips import Strips
from symjac.numerics.float64 import FLOAT
from symjac.numerics.multi import Balls, Multi


def relu(q_u, q_v, cov, slope):
    angle = mpmath.acos(min(1, max(-1, cov / mpmath.sqrt(q_u * q_v))))
    if slope:
        return (mpmath.pi - angle) / (2 * mpmath.pi)
    return (mpmath.sqrt(q_u * q_v) * mpmath.sin(angle) + (mpmath.pi - angle) * cov) / (2 * mpmath.pi)


def erf(q_u, q_v, cov, slope):
    product = (1 + 2 * q_u) * (1 + 2 * q_v)
    if slope:
        return 4 / mpmath.pi / mpmath.sqrt(product - 4 * cov**2)
    return 2 / mpmath.pi * mpmath.asin(2 * cov / mpmath.sqrt(product))


def bump(rate, centre):
    """The duals of exp(-rate (x - centre)²). That of its slope is the derivative in cov, by Price's theorem."""

    def dual(q_u, q_v, cov, slope):
        if slope:
            return mpmath.diff(lambda c: dual(q_u, q_v, c, False), cov)
        a, b = q_u + 1 / mpmath.mpf(2 * rate), q_v + 1 / mpmath.mpf(2 * rate)
        determinant = a * b - cov**2
        exponent = mpmath.mpf(centre) ** 2 * (a + b - 2 * cov) / (2 * determinant)
        return mpmath.exp(-exponent) / (2 * rate * mpmath.sqrt(determinant))

    return dual


NARROW = "exp(-1e6*(x - 0.25)^2)"
DUALS = {"relu": relu, "erf": erf, "exp(-(x - 1)^2)": bump(1, 1), NARROW: bump(10**6, 0.25)}
LONG = Multi(128)


def errors(rule, ar, name, variances, distances, slope):
    """The errors of ρ and of the smaller gap, in units of the last place, and those gaps. A sign is that of ρ."""
    count, method = len(distances), "auto" if issubclass(rule, ClosedForm) else "quadrature"
    with ar.working():
        signs, sizes = ar.array(np.copysign(1, distances)), ar.array(np.abs(distances))
        pairs, left = Pairs(ar, sj.activation(name).formula, method, [rule]), np.zeros(count, dtype=int)
        inputs = Correlation.near_end(signs * (1 - sizes), sizes)
        found = pairs.between(ar.array(variances), left, left + len(variances) - 1, inputs, slope)
    with Multi(600).working() as exact:
        dual, (a, b) = DUALS[name], map(mpmath.mpf, (variances[0], variances[-1]))
        covs = [np.copysign(1, d) * (1 - abs(mpmath.mpf(d))) * mpmath.sqrt(a * b) for d in distances]
        size = mpmath.sqrt(dual(a, a, a, slope) * dual(b, b, b, slope))
        rho = exact.array([dual(a, b, cov, slope) / size for cov in covs])
        wrong = exact.array(found.rho) - rho, exact.array(found.distance) - (1 - abs(rho))
        return *(np.abs(exact.floats(part * 2 ** (ar.bits - 1))) for part in wrong), exact.floats(1 - abs(rho))


CASES = [  # a rule, an arithmetic, activations, and values of ±(1 - |ρ|) in its domain
    (RoundedClosedForm, FLOAT, ["erf", "exp(-(x - 1)^2)"], [0.9, 0.3, -0.5]),
    (ClosedForm, FLOAT, ["erf"], [0.3, 1e-12, -1e-9]),
    (ClosedForm, LONG, ["erf"], [0.3, 1e-30]),
    (ShortSeries, FLOAT, ["relu", NARROW], [0.9, 0.2, -0.5]),
    (ShortSeries, FLOAT, ["erf", "exp(-(x - 1)^2)"], [0.5, 1e-3, 1e-40, -1e-7]),
    (LongSeries, FLOAT, ["relu", NARROW], [0.9, 0.04, -0.04]),
    (LatticeSeries, LONG, ["relu"], [0.4, -0.35, 0.3] * 3),
    (LatticeSeries, LONG, ["erf", "exp(-(x - 1)^2)"], [0.5, 1e-3, 1e-40, -1e-7] * 20),
    (Fourier, LONG, ["erf", "exp(-(x - 1)^2)"], [1e-2, 1e-40, -1e-7]),
    (Lattice, LONG, ["relu", "erf", NARROW], [0.9, -0.5, 0.01]),
    (Conditioning, FLOAT, list(DUALS), [0.9, -0.1, 1e-3, 1e-9, -1e-9, -0.0]),
    (Conditioning, Multi(96), ["relu"], [1e-7, -0.0]),
]


@pytest.mark.parametrize("slope", [False, True])
@pytest.mark.parametrize("variances", [[0.75], [0.5, 1.25]])
@pytest.mark.parametrize(
    ("rule", "ar", "name", "distances"),
    [(rule, ar, name, distances) for rule, ar, names, distances in CASES for name in names],
)
def test_a_rule_keeps_its_working_precision(rule, ar, name, distances, variances, slope):
    rho, _, _ = errors(rule, ar, name, variances, distances, slope)
    assert rho.max() < (64 if ar.is_float and name != NARROW else 2**12)


@pytest.mark.parametrize("slope", [False, True])
@pytest.mark.parametrize(
    ("rule", "ar", "name"),
    [
        (ClosedForm, FLOAT, "erf"),
        (ShortSeries, FLOAT, "erf"),
        (LatticeSeries, LONG, "erf"),
        (Fourier, LONG, "exp(-(x - 1)^2)"),
        (Strips, FLOAT, "relu"),
        (Strips, FLOAT, "exp(-(x - 1)^2)"),
        (Strips, Multi(96), "relu"),
    ],
)
def test_a_gap_at_one_variance_has_full_relative_accuracy(rule, ar, name, slope):
    distances = [0.01, 1e-5, 1e-8, 1e-12, 1e-20, 1e-60] if ar.is_float else [1e-2, 1e-60] * 8
    _, error, gaps = errors(rule, ar, name, [0.75], distances, slope)
    assert (error / gaps).max() < (2**11 if ar.is_float else 2**16)


def test_a_tiny_gap_within_a_narrow_bump_is_left_to_a_longer_arithmetic():
    with pytest.raises(LostPrecision):
        errors(Strips, FLOAT, NARROW, [0.75], [1e-20], False)


@pytest.mark.parametrize("slope", [False, True])
@pytest.mark.parametrize("name", list(DUALS))
@pytest.mark.parametrize("variances", [[1.5, 1.5001], [0.3, 700.0]])
def test_crowded_entries_come_from_a_table_and_keep_their_angle(name, variances, slope, monkeypatch):
    built, build = [], conditional._Table.of
    monkeypatch.setattr(conditional._Table, "of", lambda noise: built.append(build(noise)) or built[-1])
    distances = np.outer([0.1, 1e-7, -1e-4], np.linspace(1, 1.5, 12)).ravel()
    _, error, gaps = errors(Conditioning, FLOAT, name, variances, distances, slope)
    assert len(built) >= 3 and None not in built
    assert (error / np.sqrt(gaps)).max() < (2**14 if name == NARROW else 2**10)


@pytest.mark.parametrize("slope", [False, True])
@pytest.mark.parametrize("name", ["relu", "erf"])
@pytest.mark.parametrize("variances", [[1.5, 1.5000001], [0.01, 700.0], [15.9, 16.1], [3e4, 4e4]])
def test_modes_keep_the_angle_at_any_two_variances(name, variances, slope):
    distances = np.outer([1, -1], [0.0, *np.geomspace(1e-14, 1, 20)]).ravel()
    rho, error, gaps = errors(Modes, FLOAT, name, variances, distances, slope)
    assert rho.max() < 128 and np.all(error <= 2**10 * np.sqrt(abs(gaps)) + 1e-9)


@pytest.mark.parametrize("name", ["hard_tanh", "sin(9*x)", "x + 1e-5*exp(-1e6*(x - 0.3)^2)", "exp(x)"])
def test_modes_decline_what_their_mesh_does_not_resolve(name):
    with FLOAT.working() as ar, pytest.raises(sj.PrecisionError, match="No rule"):
        pairs, first = Pairs(ar, sj.activation(name).formula, rules=[Modes]), np.zeros(50, dtype=int)
        pairs.between(np.array([8.0, 9.0]), first, first + 1, Correlation.of(np.linspace(0, 1, 50)), False)


@pytest.mark.parametrize("slope", [False, True])
@pytest.mark.parametrize("name", ["hard_tanh", "relu6", "hard_swish", "soft_shrink", "relu(x + 2)^3 + x"])
def test_owens_t_gives_the_same_as_the_double_integral(name, slope):
    q, left = np.array([0.2, 2.0, 2.001, 9.0]), np.array([0, 0, 1, 1, 1, 1, 2, 0])
    right, rho = np.array([1, 3, 2, 2, 2, 3, 3, 3]), np.array([0, 1, 0.9999, -0.9999, -0.3, -1, 0.9, 0.99])
    with FLOAT.working() as ar:
        found, expected = (
            Pairs(ar, sj.activation(name).formula, rules=[rule], later=LaterLayers(1)).between(
                q, left, right, Correlation.of(rho), slope
            )
            for rule in (Orthants, Conditioning)
        )
    np.testing.assert_allclose(found.rho, expected.rho, rtol=0, atol=5e-14)


@pytest.mark.parametrize("name", ["hard_tanh", "relu6", "hard_sigmoid", "soft_shrink", "abs(x - 1) + abs(x + 1) + x^2"])
@pytest.mark.parametrize("q", [0.1, 30.0])
def test_prices_theorem_keeps_a_small_angle_as_the_double_integral_does(name, q):
    variances, left = q * np.array([1, 1 + 1e-9, 1 + 1e-6, 1 + 1e-4, 1.01]), np.zeros(12, dtype=int)
    distances = np.repeat([0, 1e-15, 1e-8], 4)
    inputs = Correlation.near_end((1 - distances) * (-1 if "abs" in name else 1), distances)
    with FLOAT.working() as ar:
        found, expected = (
            Pairs(ar, sj.activation(name).formula, rules=[rule], later=LaterLayers(2))
            .between(variances, left, np.tile([1, 2, 3, 4], 3), inputs, False)
            .gap
            for rule in (SmallAngles, Conditioning)
        )
    np.testing.assert_allclose(np.sqrt(found), np.sqrt(expected), rtol=0, atol=1e-13)


@pytest.mark.parametrize(("name", "q", "rho"), [("hard_tanh", 1, 1 - 1e-6), ("hard_tanh", 1e5, 0.5), ("elu", 1, 0.5)])
def test_owens_t_declines_what_cancels_or_is_no_polynomial(name, q, rho):
    with FLOAT.working() as ar, pytest.raises(sj.PrecisionError, match="No rule"):
        pairs, first = Pairs(ar, sj.activation(name).formula, rules=[Orthants]), np.array([0])
        pairs.between(np.array([q, q * (1 + 1e-9)]), first, first + 1, Correlation.of(np.array([rho])), False)


@pytest.mark.parametrize("name", ["elu", "hard_tanh", "softsign"])
@pytest.mark.parametrize("bias_var", [0, 0.05])
def test_kernels_on_a_line_match_the_recursion_in_single_duals(name, bias_var):
    phi, points = sj.activation(name), np.linspace(-3, 3, 40)[:, None]
    found = sj.Network(name, 2, 1.5, bias_var).kernels(points)
    for pair in ([0, 1], [3, 36], [19, 20], [5, 30]):
        nngp = ntk = 1.5 * points[pair] @ points[pair].T + bias_var
        for _ in range(2):
            arguments = np.diag(nngp)[:, None], np.diag(nngp), nngp
            nngp = 1.5 * phi.dual(*arguments) + bias_var
            ntk = nngp + 1.5 * ntk * phi.slope_dual(*arguments)
        for matrix, expected in ((found.nngp, nngp), (found.ntk, ntk)):
            assert abs(matrix[*pair] - expected[0, 1]) < 1e-10 * np.sqrt(expected[0, 0] * expected[1, 1])


@pytest.mark.parametrize("ar", [FLOAT, LONG])
def test_independent_variables_give_the_product_of_the_means(ar):
    with ar.working():
        pairs, first = Pairs(ar, sj.activation("abs(x) + 1").formula, rules=[Independent]), np.array([0, 1])
        found = pairs.between(ar.array([0, 1]), first, first * 0 + 1, Correlation.of(ar.array([0.5, 0])), False)
    mean = np.sqrt(2 / np.pi) + 1
    np.testing.assert_allclose(ar.floats(found.rho), (mean / np.sqrt(2 * mean)) ** np.array([1, 2]), rtol=1e-14)


def test_a_constant_beside_a_nearly_constant_value_keeps_its_gap():
    with FLOAT.working() as ar:
        pairs, first = Pairs(ar, sj.activation("1 + tanh(x)").formula), np.array([0])
        found = pairs.between(np.array([0, 1e-14]), first, first + 1, Correlation.of(np.zeros(1)), False)
    assert found.gap[0] == pytest.approx(0.5e-14, rel=1e-7, abs=0)


@pytest.mark.parametrize(
    ("rule", "ar", "name"),
    [
        (RoundedClosedForm, FLOAT, "erf"),  # it cancels
        (ClosedForm, FLOAT, "tanh"),
        (LongSeries, FLOAT, "elu"),
        (LongSeries, FLOAT, "tanh(x) + 1e-9*exp(-1e6*(x - 0.3)^2)"),  # too little for Parseval's identity to miss it
        (Fourier, LONG, "hard_tanh"),
        (Fourier, LONG, "erf(x) + 1e-20*exp(-1e8*(x - 0.3)^2)"),  # and this is invisible in float64
        (Lattice, LONG, "tanh"),
    ],
)
def test_a_rule_declines_a_tiny_gap_that_it_can_not_serve(rule, ar, name):
    with ar.working(), pytest.raises(sj.PrecisionError, match="No rule"):
        close = Correlation.near_end(ar.array([1]), ar.array([1e-20]))
        Pairs(ar, sj.activation(name).formula, rules=[rule]).correlate(ar.number(1), close, False)


def test_estimates_are_refused_in_balls():
    with Balls(64).working() as ar, pytest.raises(sj.PrecisionError, match="enclosure"):
        ar.number(sj.activation("tanh").derive().dual.subs({sj.symbols.q_u: 1, sj.symbols.q_v: 2, sj.symbols.cov: 1}))
    with pytest.raises(sj.PrecisionError, match="enclosure"):
        Pairs(Balls(64), sj.activation("tanh").formula)


def test_orthogonal_points_keep_an_exact_zero_through_an_odd_activation():
    kernels = sj.Network("tanh", 3).kernels(np.diag(np.arange(1.0, 11)))
    assert np.count_nonzero(kernels.nngp) == np.count_nonzero(kernels.ntk) == 10


def test_a_small_gap_beside_a_singular_kink_is_right_or_refused():
    def gap(distance):
        with FLOAT.working() as ar:
            close = Correlation.near_end(np.array([1 - distance]), np.array([distance]))
            return Pairs(ar, sj.activation("relu(x)^1.5").formula).correlate(1.0, close, True).gap[0]

    with mpmath.workdps(30):  # in polar coordinates the radius drops out, and E φ'² leaves ∫ sin t dt = 2
        angle = 2 * mpmath.asin(mpmath.sqrt(mpmath.mpf(1e-12) / 2))
        cuts = [0, 1e-6, 1e-3, (mpmath.pi - angle) / 2]
        expected = 1 - mpmath.quad(lambda t: mpmath.sqrt(mpmath.sin(t) * mpmath.sin(t + angle)), cuts)
    assert gap(1e-12) == pytest.approx(float(expected), rel=1e-11, abs=0)
    with pytest.raises(LostPrecision):
        gap(1e-22)
