"""PyTorch models against their own Jacobians, by automatic differentiation."""

import copy
from itertools import pairwise

import numpy as np
import pytest

import symjac as sj
from symjac.layers import LayerNorm, Linear, Repeat, Residual

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
WIDTH = 400


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def mlp(widths, activation, initialise=None):
    model = nn.Sequential(*(m for pair in pairwise(widths) for m in (nn.Linear(*pair), activation())))
    for layer in model[::2] if initialise else ():
        initialise(layer.weight)
    return model


class Forward(nn.Module):
    """A model with this forward function, which receives the modules in turn."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def block(width=WIDTH, norm=nn.LayerNorm):
    branch = nn.Sequential(norm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
    return Forward(lambda x, f: x + 2 * f(x), branch)


def eigenvalues(model, x):
    jacobian = torch.func.jacrev(copy.deepcopy(model).double())(x.double()).reshape(-1, x.numel())
    return torch.linalg.eigvalsh(jacobian @ jacobian.T)


def written_with_functions(x, a, b, c, d):
    x = a(x.flatten(0))
    x = b(x * torch.sigmoid(1.7 * x) / 2)
    return x / 2 - d(F.softplus(c(x)))


class WithOptions(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.utils.parametrizations.weight_norm(nn.Linear(WIDTH, WIDTH))
        self.shaped = sj.activation("elu").to_torch()

    def forward(self, x, mask=None, gain=60.0):
        h = (gain * self.layer(x) / x.shape[-1] ** 0.5).flatten().to(x.dtype)
        return 2 * self.shaped(h) if mask is None else h


MODELS = {
    "default arguments": WithOptions,
    "keywords": lambda: Forward(lambda x, f: torch.sub(other=f(x), input=x, alpha=3), nn.Linear(WIDTH, WIDTH)),
    "default": lambda: mlp([WIDTH] * 4, nn.Tanh),
    "kaiming": lambda: mlp([WIDTH] * 3, lambda: nn.LeakyReLU(0.3, inplace=True), nn.init.kaiming_normal_),
    "orthogonal": lambda: mlp([WIDTH] * 4, nn.SiLU, lambda w: nn.init.orthogonal_(w, 2)),
    "bottleneck": lambda: mlp([WIDTH, 800, 150, WIDTH], nn.ELU, nn.init.orthogonal_),
    "pre-LayerNorm": lambda: nn.Sequential(block(), block(), block(norm=nn.RMSNorm), nn.LayerNorm(WIDTH, eps=0.5)),
    "functions": lambda: Forward(written_with_functions, *(nn.Linear(WIDTH, WIDTH) for _ in range(4))),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_spectrum_is_that_of_the_models_jacobian(name):
    model, x = MODELS[name](), 1.5 * torch.randn(WIDTH) + 0.8
    law, found = sj.from_torch(model, x).spectrum(), eigenvalues(model, x)
    assert law.compare(found).distance < 0.035
    assert (1.5 * law).compare(found).distance > 0.035
    assert law.mean() == pytest.approx(found.mean().item(), rel=0.15)


def test_pytorchs_default_variances_are_measured():
    net = sj.from_torch(nn.Linear(300, 2000), torch.ones(300, requires_grad=True).bfloat16())
    assert (net.weight_var, net.bias_var, net.input_var) == pytest.approx((1 / 3, 1 / 900, 1), rel=0.06)


def test_factors_on_a_shared_activation_become_those_of_the_skip():
    gains = torch.full((200,), 0.5)
    model = Forward(lambda x, f, g: 3 * (h := F.gelu(f(x))) + gains * g(h), square(), square())
    _, activation, skip = sj.from_torch(model, torch.full((200,), 0.1)).layers
    assert (sj.activation(activation.formula), skip.skip, 2 * skip.scale) == (sj.activation("gelu"), 3, 1)


def test_augmented_assignment_changes_every_name_of_a_tensor():
    def summed(x, f):
        out = f(x)
        out += x
        return out

    def aliased(x, f, g):
        kept = y = f(x)
        y **= 2
        return g(kept)

    assert isinstance(sj.from_torch(Forward(summed, square()), torch.randn(200)).layers[0], Residual)
    with pytest.raises(sj.InputError, match="overwrites"):
        sj.from_torch(Forward(aliased, square(), square()), torch.randn(200))


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.calls = square(), torch.zeros(())

    def forward(self, x):
        self.calls += 1
        self.last = self.layer(x)
        return self.last * torch.tensor(2.0)


def test_reading_changes_neither_the_model_nor_the_random_state():
    model, x = Counting(), torch.randn(200)
    names, state = set(vars(model)), torch.get_rng_state()
    with torch.inference_mode():
        assert sj.from_torch(model, x).spectrum().mean() == pytest.approx(4 / 3, rel=0.02)
    assert (set(vars(model)), model.calls) == (names, 0)
    assert torch.equal(state, torch.get_rng_state())


def test_the_default_eps_of_a_narrow_rms_norm_is_that_of_float32():
    model, x = nn.Sequential(nn.Linear(200, 200, bias=False), nn.RMSNorm(200)), 0.01 * torch.randn(200)
    law = sj.from_torch(model.bfloat16(), x).spectrum()
    assert law.mean() == pytest.approx(1 / x.square().mean().item(), rel=0.01)


@pytest.mark.parametrize("scale, shift", [([0.05] * 7 + [20], [0] * 8), ([1] * 8, [5, -5] * 4)])
def test_a_batch_of_unlike_inputs_is_refused(scale, shift):
    x = torch.randn(8, 200) * torch.tensor(scale)[:, None] + torch.tensor(shift)[:, None]
    with pytest.raises(sj.InputError, match="no one network"):
        sj.from_torch(square(), x)


def test_computed_weights_are_not_initialised_in_vain():
    model = Forward(lambda x, f: F.linear(x, f.weight / 14), square())
    with pytest.raises(sj.InputError, match="computed"):
        sj.init_torch(model, sj.sequential(Linear()))


def test_dropout_follows_the_models_mode():
    model, x = nn.Sequential(nn.Linear(50, 50), nn.Tanh(), nn.Dropout(0.25)), torch.randn(3, 50)
    assert sj.from_torch(model, x).spectrum().atoms() == [(0, 0.25)]
    assert sj.from_torch(model.eval(), x).spectrum().atoms() == []


def changed(change):
    layer = nn.Linear(200, 200)
    with torch.no_grad():
        change(layer)
    return nn.Sequential(nn.Linear(200, 200), nn.Tanh(), layer)


def square():
    return nn.Linear(200, 200)


class Steeper(torch.autograd.Function):
    forward = staticmethod(lambda context, x: 1 * x)
    backward = staticmethod(lambda context, gradient: 5 * gradient)


def with_copied_bias():
    model = nn.Sequential(square(), square())
    model[1].bias.data = model[0].bias.data.clone()
    return model


REFUSED = {
    "input's type": lambda: Forward(lambda x, f: f(x).tanh() if torch.is_tensor(x) else f(x), square()),
    "changes gradients": lambda: Forward(lambda x, f: Steeper.apply(f(x)), square()),
    "not that of its trace": lambda: Forward(
        lambda x, f, g: [h := f(x), h.view(-1).mul_(3), g(h)][2], square(), square()
    ),
    "random numbers": lambda: Forward(lambda x, f: x + f(x) if torch.rand(1) < 0.5 else f(x), square()),
    "regroups": lambda: nn.Sequential(nn.Unflatten(0, (10, 20)), nn.LayerNorm(20), nn.Flatten(0), square()),
    "has the biases of": with_copied_bias,
    "has the weights of parts": lambda: Forward(lambda x, f: F.linear(f(x), f.weight.t()[:150] + 1e-3), square()),
    "add up to 0": lambda: changed(lambda layer: layer.weight.sub_(layer.weight.mean(1, keepdim=True))),
    "identity": lambda: changed(lambda layer: layer.weight.add_(torch.eye(200) / 10)),
    "symmetric": lambda: changed(lambda layer: layer.weight.sub_(layer.weight.T.clone())),
    "too few entries": lambda: changed(lambda layer: nn.init.sparse_(layer.weight, 0.99)),
    "not Gaussian": lambda: changed(lambda layer: layer.bias.uniform_(-3, 3)).append(nn.Tanh()),
    "pattern": lambda: changed(lambda layer: layer.weight.copy_(torch.block_diag(*torch.randn(2, 100, 100)))),
    "BatchNorm1d": lambda: nn.Sequential(square(), nn.BatchNorm1d(200)),
    "Softmax": lambda: nn.Sequential(square(), nn.Softmax(-1), nn.Tanh()),
    "Conv1d": lambda: nn.Sequential(square(), nn.Conv1d(1, 1, 3)),
    "used twice": lambda: Forward(lambda x, f: f(f(x).tanh()), square()),
    "has the weights of": lambda: Forward(lambda x, f: F.linear(f(x), 2 * f.weight.t()), square()),
    "independent": lambda: nn.Sequential(layer := square(), nn.Tanh(), copy.deepcopy(layer)),
    "hook": lambda: changed(lambda layer: layer.register_forward_hook(lambda module, given, result: 3 * result)),
    "uses again": lambda: Forward(
        lambda x, f, g, h: (y := f(x)) + h(g(y)),
        square(),
        nn.Sequential(nn.Identity(), nn.ReLU(inplace=True)),
        square(),
    ),
    "meta": lambda: nn.Linear(200, 200, device="meta"),
    r"fails at 2 \(Linear\)": lambda: nn.Sequential(square(), nn.Tanh(), nn.Linear(50, 200)),
    "two branches": lambda: Forward(lambda x, f, g: f(x) + g(x), square(), square()),
    "only in a skip": lambda: Forward(lambda x, f: x * f(x), square()),
    "overwrites": lambda: Forward(lambda x, f, g: (h := f(x)) + g(F.relu(h, inplace=True)), square(), square()),
    "can't trace": lambda: Forward(lambda x, f: f(x) if x.sum() > 0 else x, square()),
    r"2 \(Linear\).*mean": lambda: changed(lambda layer: layer.weight.abs_()),
    "biases": lambda: changed(lambda layer: layer.bias.fill_(0.01)),
    "rotation": lambda: changed(lambda layer: nn.init.eye_(layer.weight)),
    "singular value": lambda: changed(lambda layer: layer.weight.add_(torch.outer(*torch.randn(2, 200)) / 150)),
    "all 0": lambda: changed(lambda layer: layer.weight.zero_()),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_the_theory_doesnt_cover_is_refused_by_name(reason):
    with pytest.raises(sj.InputError, match=reason):
        sj.from_torch(REFUSED[reason](), torch.randn(200))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_fresh_weights_of_any_shape_are_accepted(dtype):
    initialisers = nn.init.kaiming_uniform_, nn.init.xavier_normal_, nn.init.trunc_normal_, nn.init.orthogonal_
    for shape in [(1, 1), (2, 2), (1, 30), (30, 1), (3, 100), (8, 8), (100, 10), (64, 64)] * 3:
        for initialise in initialisers:
            layer = nn.Linear(*shape)
            initialise(layer.weight)
            [read] = sj.from_torch(layer.to(dtype), torch.ones(shape[0])).layers
            assert min(shape) < 3 or (read.weights == "orthogonal") == (initialise is nn.init.orthogonal_)


def test_inputs_that_the_model_standardises_have_their_own_variance():
    model, x = Forward(lambda x, f: f((x - 3) / 0.5).tanh(), nn.Linear(200, 2000)), torch.randn(200)
    [q] = sj.from_torch(model, x).variances()
    assert q == pytest.approx(model.parts[0]((x - 3) / 0.5).square().mean().item(), rel=0.1)


def test_biases_that_are_fitted_to_the_data_are_refused():
    layer, x = square(), torch.rand(8, 200) + 3
    layer.bias.data = -layer.weight.detach() @ x.mean(0)
    with pytest.raises(sj.InputError, match="times the variance"):
        sj.from_torch(layer, x)


def test_units_that_are_not_gaussian_are_refused_where_an_activation_tells():
    one_hot, layer = 35 * torch.eye(400)[0], nn.Linear(400, 1000, bias=False)
    with pytest.raises(sj.InputError, match="not Gaussian"):
        sj.from_torch(nn.Sequential(layer, nn.Hardtanh()), one_hot)
    with pytest.raises(sj.InputError, match="not Gaussian"):  # the uniform bias is all that is left
        sj.from_torch(nn.Sequential(nn.Linear(400, 400), nn.LayerNorm(400), nn.Hardtanh()), torch.randn(400) / 1000)
    for activation in nn.ReLU(), nn.Hardtanh():
        model = nn.Sequential(layer, activation)
        found = eigenvalues(model, one_hot).mean().item()
        assert sj.from_torch(model, one_hot).spectrum().mean() == pytest.approx(found, rel=0.08)
        nn.init.normal_(layer.weight, std=0.03)


def test_units_that_all_lie_on_a_kink_are_refused():
    layer = nn.Linear(200, 200, bias=False)
    with pytest.raises(sj.InputError, match="at its kink"):
        sj.from_torch(nn.Sequential(layer, nn.LeakyReLU(0.5)), torch.zeros(200))
    law = sj.from_torch(nn.Sequential(layer, nn.ELU()), torch.zeros(200)).spectrum()
    assert law.mean() == pytest.approx(1 / 3, rel=0.03)


def test_a_large_mean_leaves_the_inputs_variance():
    model, x = nn.Sequential(nn.LayerNorm(200), square()).double(), torch.randn(200).double() + 1e9
    assert sj.from_torch(model, x).spectrum().mean() == pytest.approx(eigenvalues(model, x).mean().item(), rel=0.03)


def test_a_very_wide_gaussian_matrix_in_bfloat16_is_not_orthogonal():
    assert sj.from_torch(nn.Linear(8192, 16).bfloat16(), torch.ones(8192)).layers[0].weights == "gaussian"


def test_a_classifier_is_drawn_up_to_its_softmax():
    model = nn.Sequential(square(), nn.Tanh(), nn.Linear(200, 100), nn.LogSoftmax(-1))
    sj.init_torch(model, sj.Network("tanh", weight_var=3))
    assert 200 * model[2].weight.var().item() == pytest.approx(3, rel=0.05)


def test_an_initialised_model_is_isometric():
    net, model = sj.isometry("tanh", depth=30, spectrum_var=0.25), mlp([200] * 31, nn.Tanh)
    x = sj.init_torch(model, net, seed=1) * F.layer_norm(torch.randn(200), [200])
    found = eigenvalues(model, x)
    assert (found.mean().item(), found.var().item()) == pytest.approx((1, 0.25), rel=0.3)


def test_a_tree_is_drawn_layer_by_layer_with_a_repeatable_seed():
    branch = LayerNorm(), Linear(2, weight_var=3, bias_var=0.5), "gelu", Linear(1, weights="orthogonal")
    net, models = sj.sequential(Repeat(2, Residual(*branch, scale=2))), [nn.Sequential(block(), block()) for _ in "ab"]
    for model in models:
        torch.manual_seed(5)
        assert sj.init_torch(model, net) == 1
    assert all(map(torch.equal, *(model.parameters() for model in models)))
    read = sj.from_torch(models[0], torch.ones(WIDTH))
    assert read.weight_var + read.bias_var == pytest.approx((3, 1, 3, 1, 0.5, 0, 0.5, 0), rel=0.15)


@pytest.mark.parametrize(
    "net, reason",
    [
        (lambda: sj.Network.critical("gelu", 3, 0.05), "unstable"),
        (lambda: sj.Network("silu", 3), "different activations"),
        (lambda: sj.Network("min(gelu(x), 40)", 3), "different activations"),
        (lambda: sj.Network("gelu(x) + relu(0.4 - 100*abs(x - 0.03))", 3), "different activations"),
        (lambda: sj.Network("gelu", weight_var=[1, 1, 1e90]), "can't hold"),
        (lambda: sj.Network("gelu", 5), "nothing more"),
        (lambda: sj.Network("gelu", 3, bias_var=1), "no bias"),
    ],
)
def test_a_refused_initialisation_changes_nothing(net, reason):
    model = mlp([20] * 4, nn.GELU)
    model[4].bias = None
    before = copy.deepcopy(model)
    with pytest.raises(sj.InputError, match=reason):
        sj.init_torch(model, net())
    assert all(map(torch.equal, model.parameters(), before.parameters()))


def test_layers_that_share_memory_are_not_initialised():
    model = mlp([20] * 3, nn.Tanh)
    model[2].weight = nn.Parameter(model[0].weight.T)
    with pytest.raises(sj.InputError, match="share memory"):
        sj.init_torch(model, sj.Network("tanh", 2))


def test_a_model_that_needs_images_is_given_an_example():
    model = Forward(lambda x, f: torch.sin(f(x.flatten(2)) * torch.tensor(0.1)), square())
    with pytest.raises(sj.InputError, match="input x"):
        sj.init_torch(model, sj.Network("sin(x/10)"))
    sj.init_torch(model, sj.Network("sin(x/10)", weight_var=4), x=(x := torch.randn(3, 1, 10, 20)))
    linear, activation = sj.from_torch(model, x).layers
    assert (float(linear.weight_var), repr(activation)) == (pytest.approx(4, rel=0.03), "'sin(x/10)'")


def test_a_factor_after_a_block_counts_as_its_own():
    model = nn.Sequential(*(Forward(lambda x, f: (x + f(x)) / 2**0.5, square()) for _ in range(3)))
    sj.init_torch(model, sj.sequential(Repeat(3, Residual(Linear(), scale="sqrt(1/2)", skip="sqrt(1/2)"))))
    assert eigenvalues(model, x := torch.randn(200)).mean().item() == pytest.approx(1, rel=0.05)
    assert sj.from_torch(model, x).spectrum().mean() == pytest.approx(1, rel=0.03)


def test_sparse_and_eight_bit_tensors_are_read():
    phi, points = sj.activation("tanh"), torch.eye(2)
    assert phi(points.to_sparse()).tolist() == phi(points.to(torch.float8_e4m3fn)).tolist() == phi(np.eye(2)).tolist()


def test_an_unstable_point_and_a_read_out_can_be_asked_for():
    model, net = (
        nn.Sequential(*mlp([300] * 3, lambda: nn.GELU("tanh")), nn.Linear(300, 100)),
        sj.Network.critical("gelu_tanh", 2, 0.05),
    )
    assert sj.init_torch(model, net, allow_unstable=True) ** 2 == pytest.approx(net.input_var)
    assert 300 * model[-1].weight.var().item() == pytest.approx(net.weight_var, rel=0.05)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_tensors_mean_their_values_wherever_arrays_do(dtype):
    points = torch.rand(4, 3, dtype=dtype, requires_grad=True)
    plain, net = points.detach().double().numpy(), sj.Network("tanh", 2, weight_var=torch.tensor(1.5, dtype=dtype))
    calls = [
        net.spectrum().pdf,
        sj.activation("gelu"),
        lambda table: net.kernels(table).ntk,
        lambda table: net.kernels(list(table)).ntk,
        lambda table: sj.gram(table, "relu", normalize=True).terminal,
        lambda table: sj.laws.from_eigenvalues(table[0]).mean(),
        lambda table: sj.Network("relu", weight_var=table[0]).variances(),
        lambda table: net.correlations(table[0]),
    ]
    for call in calls:
        assert np.array_equal(call(points), call(plain))
    assert sj.check.psd(torch.eye(3, dtype=dtype, requires_grad=True)).ok
