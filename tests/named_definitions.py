"""The named activations as PyTorch's manual defines them, in mpmath and with no code of symjac's."""

import mpmath as mp


def softplus(v, beta=1):
    return mp.log(1 + mp.exp(beta * v)) / beta


def relu6(v):
    return min(max(0, v), 6)


def selu(v):
    alpha, scale = mp.mpf("1.6732632423543772848170429916717"), mp.mpf("1.0507009873554804934193349852946")
    return scale * (max(0, v) + min(0, alpha * mp.expm1(v)))


DEFINITIONS = {
    "linear": lambda v: v,
    "relu": lambda v: max(0, v),
    "leaky_relu": lambda v, negative_slope="0.01": max(0, v) + mp.mpf(negative_slope) * min(0, v),
    "prelu": lambda v, init="0.25": max(0, v) + mp.mpf(init) * min(0, v),
    "rrelu": lambda v: v if v >= 0 else v * mp.mpf(11) / 48,
    "relu6": relu6,
    "hard_tanh": lambda v, min_val=-1, max_val=1: min(max(v, min_val), max_val),
    "hard_sigmoid": lambda v: mp.mpf(relu6(v + 3)) / 6,
    "hard_swish": lambda v: v * relu6(v + 3) / 6,
    "tanh": lambda v: (mp.exp(v) - mp.exp(-v)) / (mp.exp(v) + mp.exp(-v)),
    "erf": lambda v: 2 * mp.ncdf(v * mp.sqrt(2)) - 1,
    "sin": mp.sin,
    "sigmoid": mp.sigmoid,
    "softplus": softplus,
    "softsign": lambda v: v / (1 + abs(v)),
    "elu": lambda v, alpha=1: v if v > 0 else alpha * mp.expm1(v),
    "celu": lambda v, alpha=1: max(0, v) + min(0, alpha * mp.expm1(v / alpha)),
    "selu": selu,
    "gelu": lambda v: v * mp.ncdf(v),
    "gelu_tanh": lambda v: v / 2 * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (v + mp.mpf("0.044715") * v**3))),
    "silu": lambda v: v * mp.sigmoid(v),
    "mish": lambda v: v * mp.tanh(softplus(v)),
    "log_sigmoid": lambda v: mp.log(1 / (1 + mp.exp(-v))),
    "soft_shrink": lambda v, lambd="0.5": mp.sign(v) * max(abs(v) - mp.mpf(lambd), 0),
    "tanh_shrink": lambda v: v - mp.tanh(v),
}
