"""PyTorch's activations as ours, and ours as PyTorch's modules."""

import pickle

import mpmath as mp
import numpy as np
import pytest

import symjac as sj

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

MODULES = [
    *(kind() for kind in (nn.ReLU6, nn.Tanh, nn.Sigmoid, nn.SiLU, nn.Mish, nn.GELU, nn.SELU, nn.Softsign, nn.Identity)),
    *(kind() for kind in (nn.Hardswish, nn.Hardsigmoid, nn.LogSigmoid, nn.Tanhshrink, nn.Softplus)),
    *(nn.ReLU(inplace=True), nn.LeakyReLU(0.2, inplace=True), nn.ELU(0.5), nn.CELU(2), nn.Hardtanh(-2, 3)),
    *(nn.GELU("tanh"), nn.Softplus(beta=3), nn.Softshrink(0.3), nn.Threshold(0.5, 0.5), nn.RReLU().eval()),
    nn.PReLU(3).double(),
]
POINTS = np.linspace(-7, 7, 30).reshape(10, 3) + 0.01


@pytest.mark.parametrize("module", MODULES, ids=str)
def test_a_module_and_its_printed_form_have_its_values(module):
    phi = sj.activation(module)
    assert phi(POINTS) == pytest.approx(module(torch.tensor(POINTS)).detach().numpy(), rel=1e-9, abs=1e-9)
    assert sj.activation(str(module)) == phi


class Snake(nn.Module):
    def __init__(self):
        super().__init__()
        self.a = nn.Parameter(torch.tensor(0.5))

    def forward(self, v):
        return v + torch.sin(self.a * v).square() / self.a


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (F.silu, "silu"),
        (torch.special.erf, "erf"),
        (nn.GELU, "gelu"),
        (lambda v: v * torch.sigmoid(1.702 * v), "silu(1.702)"),
        (lambda v: v.clamp(min=0).pow(2), "relu(x)^2"),
        (lambda v: torch.where(v > 0, v, torch.zeros_like(v)), "relu"),
        (lambda v: (v > 0).float() * v, "relu"),
        (lambda v: F.relu(v, inplace=True) + v, "2*relu(x)"),
        (nn.Sequential(nn.ReLU(), nn.Tanh()), "tanh(relu(x))"),
        (lambda v: torch.max(v, 0.1 * v) * torch.full((200,), 2.0), "2*leaky_relu(x, 0.1)"),
        (lambda v: 2 * sj.activation("elu").to_torch()(v), "2*elu(x)"),
        (Snake(), "x + 2*sin(x/2)^2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_torch_functions_are_traced(function, text):
    assert sj.activation(function) == sj.activation(text)


@pytest.mark.parametrize(
    "module",
    [nn.Softmax(-1), nn.GLU(), nn.Dropout(), nn.RReLU(), nn.Linear(2, 2), nn.Hardshrink(), nn.Softplus(1, 2)],
    ids=str,
)
def test_what_is_not_a_continuous_elementwise_function_is_refused(module):
    with pytest.raises(sj.InputError):
        sj.activation(module)


@pytest.mark.parametrize(
    "text",
    [
        "mish",
        "silu",
        "gelu_tanh",
        "selu",
        "hard_swish",
        "sin(x)/x",
        "abs(x)^1.5",
        "5*(softplus(0.3*x + 0.4) - 0.9)",
        "log(cosh(x))",
        "exp(x)/(1 + exp(x))",
        "x/(2 + exp(-x))",
        "x*tanh(exp(x))",
        "x*exp(-exp(-x/2))",
    ],
)
def test_our_module_has_our_values_and_slopes_and_finite_gradients(text):
    phi = sj.activation(text)
    module = pickle.loads(pickle.dumps(phi.to_torch()))
    inputs = torch.tensor(POINTS, requires_grad=True)
    (outputs := module(inputs)).sum().backward()
    assert outputs.detach().numpy() == pytest.approx(phi(POINTS), rel=1e-11, abs=1e-14)
    assert inputs.grad.numpy() == pytest.approx(phi.slope(POINTS), rel=1e-9, abs=1e-13)
    far = torch.tensor([-1e4, -100.0, 0.0, 100.0, 1e4], requires_grad=True)
    (outputs := module(far)).sum().backward()
    assert outputs.dtype == torch.float32
    assert torch.isfinite(outputs).all()
    assert torch.isfinite(far.grad).all()
    assert sj.activation(module) == phi


@pytest.mark.parametrize("text", ["PReLU(3)", "PReLU(1, 0.125)", "ReLU(True)", "ELU(0.5, True)", "GELU('tanh')"])
def test_positional_arguments_mean_what_they_do_in_pytorch(text):
    assert sj.activation(text) == sj.activation(eval(text, vars(nn)))


@pytest.mark.parametrize(
    "function",
    [
        lambda v: v.clamp(max=50) if torch.is_tensor(v) else v.clone(),
        lambda v: 1e-9 * (v.tanh() if torch.is_tensor(v) else v.sin()),
    ],
)
def test_a_difference_from_the_trace_is_seen_far_out_and_at_a_small_scale(function):
    with pytest.raises(sj.InputError, match="was traced to"):
        sj.activation(function)


class StraightThrough(torch.autograd.Function):
    forward = staticmethod(lambda context, v: v.clamp(-1, 1))
    backward = staticmethod(lambda context, gradient: gradient)


@pytest.mark.parametrize("function", [StraightThrough.apply, lambda v: v * torch.no_grad()(torch.sigmoid)(v)])
def test_a_gradient_that_is_not_the_slope_is_refused(function):
    with pytest.raises(sj.InputError, match="changes its gradient"):
        sj.activation(function)


def test_a_change_in_place_reaches_every_name_of_a_tensor():
    def chained(v):
        (kept := v.clone()).relu_().clamp_(max=1000)
        return kept

    def augmented(v):
        kept = other = v.clone()
        other -= F.relu(v - 1000)
        return kept

    assert sj.activation(chained) == sj.activation("clip(x, 0, 1000)")
    with pytest.raises(sj.InputError, match="another name"):
        sj.activation(augmented)


def test_a_reduction_is_not_taken_for_an_elementwise_function():
    with pytest.raises(sj.InputError, match="reduces"):
        sj.activation(lambda v: v / (1 + v.abs().max()))


def test_our_module_has_finite_gradients_in_float16():
    inputs = torch.tensor([-300.0, 300.0], dtype=torch.float16, requires_grad=True)
    (outputs := sj.activation("gelu_tanh").to_torch()(inputs)).sum().backward()
    assert (outputs.dtype, inputs.grad.tolist()) == (torch.float16, [0, 1])


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("x/(1 - exp(-x))", lambda v: v / (1 - mp.exp(-v))),
        ("x/sinh(x)", lambda v: v / mp.sinh(v)),
        ("(x - sin(x))/x^2", lambda v: (v - mp.sin(v)) / v**2),
        ("coth(x) - 1/x", lambda v: mp.coth(v) - 1 / v),
        ("(1 - cos(x))/x if x > 0 else x/2", lambda v: (1 - mp.cos(v)) / v if v > 0 else v / 2),
        ("(exp(x) - 1)/(exp(x) + 1)", lambda v: mp.tanh(v / 2)),
        ("sinh(x)/(1 + cosh(x))", lambda v: mp.tanh(v / 2)),
        ("2^x/(1 + 2^x)", lambda v: 1 / (1 + 2**-v)),
        ("asinh(exp(x))", lambda v: mp.asinh(mp.exp(v))),
        ("atan(sinh(x))", lambda v: mp.atan(mp.sinh(v))),
        ("log(softplus(x))", lambda v: mp.log(mp.log1p(mp.exp(v)))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_our_module_has_its_slope_beside_a_removable_singularity_and_far_out(text, function):
    module, sizes = sj.activation(text).to_torch(), [1e-30, *np.geomspace(1e-9, 1e4, 40)]
    for dtype, tolerance in (torch.float32, 3e-5), (torch.float64, 1e-11):
        inputs = torch.tensor(np.outer([-1, 1], sizes).ravel(), dtype=dtype, requires_grad=True)
        (outputs := module(inputs)).sum().backward()
        with mp.workdps(120):
            for found, order in (outputs, 0), (inputs.grad, 1):
                expected = [float(mp.diff(function, mp.mpf(v), order)) for v in inputs.tolist()]
                assert found.tolist() == pytest.approx(expected, rel=tolerance, abs=tolerance)


@pytest.mark.parametrize(("text", "slope"), [("x/(1 - exp(-x))", 0.5), ("sinc(x)", 0), ("x + abs(x)^1.5", 1)])
def test_our_module_has_its_slope_where_its_formula_fails(text, slope):
    assert torch.func.grad(sj.activation(text).to_torch())(torch.tensor(0.0)) == slope


def test_our_module_takes_infinite_inputs():
    assert sj.activation("relu").to_torch()(torch.tensor([-np.inf, np.inf])).tolist() == [0, np.inf]
