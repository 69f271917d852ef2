"""Shaped activations, against dks 0.1.2's values and against their conditions in plain mpmath."""

import mpmath as mp
import numpy as np
import pytest
from named_definitions import DEFINITIONS

import symjac as sj
from symjac.layers import Dropout, LayerNorm, Linear, Repeat, Residual

DKS_AT_DEPTH_50 = [  # alpha, beta, delta, gamma
    ("tanh", "dks", (0.1284404787, 0.5707795475, -0.5098072417, 10.60444762)),
    ("softplus", "dks", (0.3266251734, 0.4093739677, -0.9312843020, 5.094842887)),
    ("tanh", "tat", (0.08165523497, 0.5258489445, -0.4831889547, 15.94163368)),
    ("softplus", "tat", (0.2121012, 0.5400251, -0.9970456, 7.4557363)),
    ("silu", "tat", (0.1233589, 0.4474845, -0.2715724, 11.3041557)),
    ("sigmoid", "dks", (0.256881, -1.141559, -0.245096, 21.208895)),
    ("gelu", "dks", (0.121361, 0.257743, -0.160541, 11.751428)),
    ("elu", "dks", (0.138534, -0.201339, 0.174741, 8.75987)),
    ("softsign", "dks", (0.077055, 0.136001, -0.115746, 16.552977)),
    ("erf", "dks", (0.1111581, 0.5896444, -0.5899279, 11.28462)),
    ("swish", "dks", (0.1844286, 0.3488179, -0.2124652, 8.081396)),
    ("x + (sqrt(x^2 + 1) - 1)/2", "dks", (0.2975239, 0.08708508, -0.1096865, 3.221888)),
    ("atan", "dks", (0.1619385, 0.5449616, -0.490746, 7.998073)),
    ("asinh", "dks", (0.2935542, 0.7585072, -0.6842399, 4.260755)),
    ("gelu_tanh", "dks", (0.1212511, 0.2569898, -0.1600029, 11.77183)),
    ("sigmoid", "tat", (0.1633105, -1.051698, -0.2584055, 31.88327)),
    ("erf", "tat", (0.07178786, 0.5458283, -0.5607899, 16.6144)),
    ("elu", "tat", (0.08012131, -0.1312645, 0.1240392, 14.17366)),
    ("x + (sqrt(x^2 + 1) - 1)/2", "tat", (0.1737163, 0.1179875, -0.1186318, 5.433637)),
    ("softsign", "tat", (0.04156593, 0.08031332, -0.07485768, 27.93273)),
    ("gelu_tanh", "tat", (0.08165974, 0.3259649, -0.2036492, 16.29084)),
    ("atan", "tat", (0.1004728, -0.4929723, 0.4592642, 12.358208)),
    ("asinh", "tat", (0.158198, -0.9319036, 0.8214914, 8.593864)),
    ("relu", "dks", (0.430788, 1, -1.001482, 2.342662)),
    ("leaky_relu", "dks", (1, 0, -0.081236, 1.110766)),
]


@pytest.mark.parametrize(("name", "method", "expected"), DKS_AT_DEPTH_50)
def test_the_solution_is_that_of_dks(name, method, expected):
    s = sj.shape(name, depth=50, method=method)
    assert (s.alpha, s.beta, s.delta, s.gamma) == pytest.approx(expected, rel=5e-5)  # that is dks at a kink


def test_the_scale_of_the_input_is_absorbed():
    plain, wide = sj.shape("tanh", 2), sj.shape("tanh(x/100)", 2)
    assert (wide.alpha, wide.beta, wide.gamma) == pytest.approx((100 * plain.alpha, 100 * plain.beta, plain.gamma))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "method"), [("tanh", "tat"), ("elu", "dks")])
def test_a_million_layers_can_be_shaped(name, method):
    psi = sj.shape(name, 10**6, method).activation
    excess = psi.expect("phi''^2") / 0.3 if method == "tat" else np.log(psi.slope_moment(1)) / np.log(1.5)
    assert 10**6 * excess == pytest.approx(1, rel=1e-5)


def test_a_constant_term_only_moves_delta():
    plain, raised = sj.shape("tanh", 50), sj.shape("tanh(x) + 1e9", 50)
    assert (raised.alpha, raised.gamma, raised.delta) == pytest.approx((plain.alpha, plain.gamma, plain.delta - 1e9))
    assert sj.shape("relu(x) + 1", 50).alpha == sj.shape("relu", 50).alpha


@pytest.mark.slow
def test_a_weak_nonlinearity_has_its_limiting_solution():
    # As α → 0, C'(1) - 1 = α² φ''²/(2 φ'²), and E x ψ ψ' = 1 becomes φ''² = -2 φ' φ'''.
    s = sj.shape("tanh", 1, zeta="1 + 1e-14")
    assert (s.alpha, np.tanh(s.beta)) == pytest.approx((np.sqrt(2e-14), 0.5), rel=1e-10)


def test_another_solution_can_be_chosen():
    """These are dks's choices, which jump between solutions as the depth changes."""
    for name, depth, method, alpha, beta in [
        ("selu", 20, "dks", 0.4815, 0.4268),
        ("selu", 48, "dks", 0.1291, -0.3365),
        ("selu", 50, "dks", 0.9364, 1.432),
        ("asinh", 52, "tat", 0.1736, -0.6543),
        ("atan", 3, "tat", 0.3436, -1.0759),
    ]:
        s = sj.shape(name, depth, method, near=beta)
        assert (s.alpha, s.beta) == pytest.approx((alpha, beta), rel=1e-2)  # dks is that far off beside a kink


@pytest.mark.parametrize(
    ("source", "depth", "method", "near", "beta"),
    [  # the nearest of those that SciPy's fsolve finds from many starts, with the trapezoid rule
        ("x + sin(x)^2", 50, "dks", -3, -2.977),
        ("x + sin(3*x)/4", 1, "tat", -3, -2.838),
        ("x*cos(x)", 3, "dks", -3, -3.042),
        ("exp(-x^2)", 3, "tat", 1.5, 1.742),
        ("tanh_shrink", 3, "dks", 0, 1.151),
        ("soft_shrink", 3, "dks", 0, 1.621),
    ],
)
def test_the_nearest_solution_is_not_missed(source, depth, method, near, beta):
    assert sj.shape(source, depth, method, near=near).beta == pytest.approx(beta, abs=0.01)


@pytest.mark.parametrize("periods", [6, -300])
def test_the_solutions_of_a_wave_recur(periods):
    beta = sj.shape("sin", 50).beta + periods * np.pi
    assert sj.shape("sin", 50, near=beta + 0.3).beta == pytest.approx(beta, rel=1e-10)


@pytest.mark.parametrize(
    ("source", "phi", "kinks", "method", "depth"),
    [
        ("tanh", mp.tanh, [], "tat", 50),
        ("hard_swish", DEFINITIONS["hard_swish"], [-3, 3], "dks", 7),
        ("elu", DEFINITIONS["elu"], [0], "tat", 20),
        ("x + atan(3*x - 1)", lambda v: v + mp.atan(3 * v - 1), [], "dks", 100_000),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_conditions_hold_to_thirty_digits(source, phi, kinks, method, depth):
    s = sj.shape(source, depth, method, digits=30)
    with mp.workdps(40):
        cuts = sorted({*range(-14, 15, 4), *(c for k in kinks if abs(c := (k - s.beta) / s.alpha) < 14)})

        def psi(v, order=0):
            return mp.diff(lambda u: s.gamma * (phi(s.alpha * u + s.beta) + s.delta), v, order)

        def mean(function):
            return mp.quad(lambda v: function(v) * mp.npdf(v), cuts, method="gauss-legendre", maxdegree=5)

        errors = [mean(lambda v: psi(v) ** 2) - 1, mean(lambda v: v * psi(v) * psi(v, 1)) - 1]
        if method == "dks":
            errors += [mean(psi), mean(lambda v: psi(v, 1) ** 2) ** depth - 1.5]
        else:
            errors += [mean(lambda v: psi(v, 1) ** 2) - 1, depth * mean(lambda v: psi(v, 2) ** 2) - mp.mpf("0.3")]
        assert max(map(abs, errors)) < 1e-30
        assert abs(s.activation("0.3", digits=35) - psi(mp.mpf("0.3"))) < 1e-32
    assert sj.shape(source, depth, method).alpha == pytest.approx(float(s.alpha), rel=1e-10)


def test_a_tailored_leaky_relu_takes_the_correlation_zero_to_eta():
    s = sj.shape("leaky_relu", 50, "tat")
    assert (s.negative_slope, s.gamma) == pytest.approx((0.43052294850349, 1.29894778631842), rel=1e-7)
    c = 0
    for _ in range(50):
        c = s.activation.dual(1, 1, c)
    assert c == pytest.approx(0.9, rel=1e-10)


def blocks(activation, count, scale, skip):
    return Repeat(count, Residual(activation, Linear(), activation, Linear(), scale=scale, skip=skip))


def test_the_target_is_met_by_the_whole_or_by_a_branch():
    gain = sj.shape("tanh", blocks("relu", 20, 0.6, 0.8)).activation.slope_moment(1)
    assert (0.64 + 0.36 * gain**2) ** 20 == pytest.approx(1.5, rel=1e-10)
    assert sj.shape("tanh", blocks("relu", 2, 0.28, 0.96)).alpha == pytest.approx(sj.shape("tanh", 2).alpha, rel=1e-10)
    assert sj.shape("tanh", sj.Network("relu", depth=9)).alpha == pytest.approx(sj.shape("tanh", 9).alpha, rel=1e-10)


def test_a_real_residual_network_reaches_eta():
    psi, rng = sj.shape("leaky_relu", blocks("relu", 6, 0.8, 0.6), "tat", eta=0.4).activation, np.random.default_rng(0)
    units = 20_000
    pair = rng.standard_normal((units, 2))

    def mixed(values):  # a fresh Gaussian layer, drawn from its law given the inputs
        return rng.standard_normal((units, 2)) @ np.linalg.cholesky(values.T @ values / units).T

    for _ in range(6):
        pair = 0.6 * pair + 0.8 * mixed(psi(mixed(psi(pair))))
    assert np.corrcoef(pair.T)[0, 1] == pytest.approx(0.4, abs=0.04)


@pytest.mark.parametrize(
    ("arguments", "options", "pattern"),
    [
        (("relu", 50, "tat"), {}, "jumps"),
        (("x + abs(x)^1.5", 50, "tat"), {}, "infinite"),
        (("tanh", Repeat(3, Linear(), "tanh", "tanh")), {}, "Gaussian inputs"),
        (("tanh", Residual(Linear(), "tanh", scale=0.6, skip=0.8), "tat"), {}, "uncorrelated"),
        (("tanh", Residual("tanh", scale=0.6, skip=0.8)), {}, "uncorrelated"),
        (("x^2", 50), {}, "No α and β"),
        (("linear", 50), {}, "No α and β"),
        (("leaky_relu", 3, "tat"), {}, "Lower eta"),
        (("tanh", 50), {"zeta": 1}, "zeta must be between"),
        (("tanh", 50), {"tau": 1}, "is zeta"),
        (("tanh", 50, "kds"), {}, "method"),
        (("tanh", 0), {}, "depth"),
        (("tanh", blocks("tanh", 3, 1, 1)), {}, "skip² . scale² = 1"),
        (("tanh", Repeat(3, Linear(weight_var=2), "tanh")), {}, "weight_var=1"),
        (("tanh", Repeat(3, Linear(), "tanh", Dropout(0.1))), {}, "Dropout"),
        (("tanh", Repeat(3, Linear(), "tanh", LayerNorm()), "tat"), {}, "LayerNorm"),
    ],
)
def test_what_cannot_be_shaped_is_refused(arguments, options, pattern):
    with pytest.raises(sj.InputError, match=pattern):
        sj.shape(*arguments, **options)
