"""Networks whose kernels depend on the inputs' own means only through one outer product.

Write an input as x = x° + μ 1, where the coordinates of x° sum to 0. A `LayerNorm` sees only x°, so through a stack of
pre-normalised blocks the term μ 1 just rides on the skips. Then

    K(x, x') = K(x°, x'°) + a μ μ',        Θ(x, x') = Θ(x°, x'°) + b μ μ',

and the entries for centred points can be interpolated like those of any other network.
"""

from symjac.model.containers import Repeat, Residual
from symjac.model.leaves import LayerNorm, Linear, Scale
from symjac.numerics.float64 import FLOAT


def mean_weights(tree: Repeat) -> tuple[float, float] | None:
    """a and b, or None if the means enter in any other way, as they do when an activation sees them."""
    nngp, ntk, has_cross_terms = 1.0, 0.0, False
    is_mixed = False  # whether weights have made μ 1 a vector like any other
    for layer in tree.unrolled():
        if isinstance(layer, Scale):
            nngp, ntk = (weight * FLOAT.number(layer.factor**2) for weight in (nngp, ntk))
        elif isinstance(layer, Linear):
            gain, is_mixed = FLOAT.number(layer.weight_var), True
            nngp, ntk = gain * nngp, gain * (nngp + ntk)
        elif isinstance(layer, LayerNorm) and not is_mixed:
            return 0.0, 0.0
        elif isinstance(layer, Residual) and not is_mixed and isinstance(next(layer.branch.unrolled()), LayerNorm):
            nngp *= FLOAT.number(layer.skip**2)
            has_cross_terms |= not layer.has_centred_branch
        else:
            return None
    return None if has_cross_terms else (nngp, ntk)
