"""Each bad input gets one clear message: an InputError in the library, and exit status 2 in the command."""

import numpy as np
import pytest
import sympy as sp

import symjac as sj
from symjac import limits


def nested(template, times):
    text = "x"
    for _ in range(times):
        text = template.format(text)
    return text


BAD_ACTIVATIONS = [
    ("rleu", "Did you mean 'relu'"),
    ("soft pluss", "Did you mean 'softplus'"),
    ("sigmod", "Did you mean 'sigmoid'"),
    *((other, "'. The names are") for other in ("LogSoftmax", "glu", "crelu", "relu2", "quick_gelu", "dsigmoid")),
    ("Hardshrink", "jumps by 0.5"),
    ("Threshold(threshold=0.1, value=20)", "jumps"),
    ("Softplus(beta=1, threshold=2)", "takes the parameters beta"),
    ("x + 1e-200*(x > 1)", "jumps by 1.0e-200"),
    ("x + (exp(-1e6*(tanh(x) - 0.3)^2) > 0.5)", "jumps by 1.0"),
    ("x/(exp(-1e6*(tanh(x) - 0.3)^2) - 0.5)", "pole at x = 0.308"),
    ("x + sqrt(1 - 2*exp(-1e8*(asinh(x) - 9)^2))", "complex"),
    ("", "The names are"),
    ("x*tahn(x)", "Did you mean 'tanh'"),
    ("leaky_relu(x, negative_slope=0.2, slope=0.5)", "only one"),
    ("2x", "Write products with"),
    ("np.tanh(x)", "no module"),
    ("tanh(x) # + x", "no meaning"),
    ("tanh(a*x)", "unbound symbol a"),
    ("tanh(q*x)", "unbound symbol q"),
    ("tanh(y)", "function of x"),
    ("generic", "derive"),
    ("sign(x)", "jumps by 2.0 at x = 0"),
    ("x + 1e-50*(x > 1)", "jumps by 1.0e-50 at x = 1"),
    ("atan(1/x)", "jumps"),
    ("Piecewise((x, x > 0))", "undefined"),
    ("1/(x - 3)^2", "pole at x = 3"),
    ("1/(1 - cos(x))", "pole at x = 0"),
    ("x^2/(1 - cos(x))", "pole at x = 2.pi"),
    ("tan(x)", "pole at x = pi/2"),
    ("1/(exp(x) - 2)^2", r"pole at x = log\(2\)"),
    ("1/(exp(x) - e*x)", "pole at x = 1"),
    ("1/(x^3 - 1e30)", "pole"),
    ("1/((x - 1.001)^4 - 1e-12)", "pole at x = 1"),
    ("sqrt(abs(x))", "slope has a pole"),
    ("x*log(abs(x))", "slope has a pole"),
    ("log(x)", "complex"),
    *((hidden, "complex") for hidden in ("sqrt(x)^2", "exp(log(x))", "log(x) - log(x) + x", "sin(asin(x))")),
    ("where(x > -1, (x^(1/3))^3, x)", "complex"),
    ("x*relu(x)/relu(x)", "finite"),
    ("asin(x)", "complex"),
    ("max(log(x), 0)", "complex"),
    ("x + I", "complex"),
    ("x*(-8)^(1/3)", "complex"),
    ("x*asin(2)", "complex"),
    ("(-2)^x", "complex"),
    ("x/(sin(1)^2 + cos(1)^2 - 1)", "infinite"),
    ("x/0", "not finite"),
    ("3", "slope is zero"),
    ("sin(x)^2 + cos(x)^2", "slope is zero"),
    ("max(tanh(x), 2)", "slope is zero"),
    ("exp(x^2)", "grows"),
    ("exp(x^3)", "grows"),
    ("exp(exp(x))", "grows"),
]
PAST_THE_LIMITS = [
    "x+" * limits.FORMULA_LENGTH + "x",
    nested("tanh({})", limits.FORMULA_NESTING + 1),
    "9^9^9",
    "x^9^9^9",
    "x*exp(exp(exp(9)))",
    "x*exp(10^9*log(9))",
    "9^9^9^x*abs(x - 1)",
    "9^(x + 10^9)",
    "9^(10^9*x)*abs(x - 1)",
    "2^exp(exp(exp(exp(exp(exp(x))))))",
    "((1 + x)^999 + 1)^999",
    "1e99999*x",
    "x*10^9999",
    "x*sqrt(10^3000 + 1)",
    nested("mish({})", 30),
    nested("elu({})", 30),
    nested("abs(2*{} - 1)", 12),
    "abs(sin(x))",
    "asin(sin(x))",
    "x^3*abs(sin(1/x))",
    "x + abs(sin(x/1e5))",
    "max(sin(1000*x), x)",
]
BAD_NETWORKS = [
    ({"weight_var": -1}, "weight_var must be positive"),
    ({"weight_var": 0}, "weight_var must be positive"),
    ({"weight_var": "nan"}, "weight_var"),
    ({"weight_var": "s"}, "unbound symbol s"),
    ({"weight_var": "1+2j"}, "must be real"),
    ({"bias_var": "1 - sqrt(2)"}, "bias_var must be zero or positive"),
    ({"input_var": -0.5}, "input_var"),
    ({"depth": 0}, "depth must be a whole number"),
    ({"depth": 2.5}, "depth must be a whole number"),
    ({"depth": "L"}, "unbound symbol L"),
    ({"depth": limits.DEPTH + 1}, "limit on depth"),
    ({"depth": 3, "weight_var": [1, 2]}, "weight_var has 2 values"),
    ({"depth": 3, "widths": [1, 2, 3]}, "widths has 3 values"),
    ({"weights": "ortogonal"}, "Did you mean 'orthogonal'"),
]


def assert_one_message(outcome, pattern):
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    with pytest.raises(sj.InputError, match=f"^Error: .*{pattern}"):
        raise sj.InputError(outcome.err)


@pytest.mark.parametrize(
    ("text", "pattern"), BAD_ACTIVATIONS + [(text, "limit") for text in PAST_THE_LIMITS], ids=lambda text: text[:30]
)
def test_a_bad_activation_is_refused(text, pattern, symjac_command):
    with pytest.raises(sj.InputError, match=pattern):
        sj.Network(text, depth=2).spectrum().mean()
    assert_one_message(symjac_command("spectrum", text, "--depth", 2), pattern)


@pytest.mark.parametrize(("options", "pattern"), BAD_NETWORKS, ids=str)
def test_a_bad_network_is_refused(options, pattern, symjac_command):
    with pytest.raises(sj.InputError, match=pattern):
        sj.Network("tanh", **options).spectrum()
    arguments = [
        f"--{name.replace('_', '-')}={','.join(map(str, np.atleast_1d(value)))}" for name, value in options.items()
    ]
    assert_one_message(symjac_command("spectrum", "tanh", *arguments), pattern)


@pytest.mark.parametrize("verb", [["gram"], ["check", "gram"], ["check", "psd"]], ids=" ".join)
def test_a_missing_or_empty_file_is_refused(verb, tmp_path, symjac_command):
    path = tmp_path / "points.csv"
    assert_one_message(symjac_command(*verb, path), "points.csv")
    path.touch()
    assert_one_message(symjac_command(*verb, path), "points.csv")


@pytest.mark.parametrize(
    "call",
    [
        lambda: sj.activation("tanh").mean(digits=limits.DIGITS + 1),
        lambda: sj.activation("tanh").slope_moment(limits.ORDER + 1),
        lambda: sj.activation("tanh").mean(range(limits.POINTS + 1)),
        lambda: sj.activation("tanh").mean(np.broadcast_to(1.0, limits.POINTS + 1)),
        lambda: sj.activation("9^a^a*x", a=9),
        lambda: sj.activation((1 + sp.Symbol("x")) ** 10**6),
        lambda: sj.Network("relu", depth=10**5000),
        lambda: sj.Network("relu", depth=2).spectrum().moment(10**9),
        lambda: sj.Network("relu", depth=2).simulate(width=limits.WIDTH + 1),
    ],
)
def test_a_size_past_its_limit_is_refused(call):
    with pytest.raises(sj.InputError, match="limit"):
        call()


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("abs((1 + x)^1000 - 2)", 3),
        (nested("mish({})", 5), 1),
        (nested("elu({})", 4), 2),
        (nested("softsign({})", 6), 2),
        (nested("cosh({})", 8), 1),
        ("erfc(1000^x)*min(x, 1000)", 2),
        ("max(" + ", ".join(f"{i}*x - {i * i}" for i in range(60)) + ")", 60),
        ("+".join(f"abs(x - {i})" for i in range(100)), 101),
    ],
    ids=lambda text: str(text)[:30],
)
def test_a_large_formula_within_the_limits_is_read(text, pieces):
    assert len(sj.activation(text).kinks) == pieces - 1


def test_a_sum_with_too_many_kinks_is_refused_before_they_are_all_located():
    with pytest.raises(sj.InputError, match=r"pieces is 200; got [23]\d\d\."):  # of over 1,400
        sj.activation("+".join(f"abs(sin(x) - x/{150 + 7 * i})" for i in range(12)))


@pytest.mark.parametrize("source", [None, 3, ["relu"], sp.floor(sp.Symbol("x"))])
def test_only_text_callables_and_continuous_sympy_expressions_are_activations(source):
    with pytest.raises(sj.InputError, match="activation"):
        sj.activation(source)
