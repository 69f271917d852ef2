"""The same map as a tree in which each activation follows a `Linear` layer, and so sees Gaussian units.

Between two weight matrices, activations, scales and dropouts act unit by unit. Several are one activation, their
composition, followed by one dropout, provided that an activation after a mask maps 0 to 0. A `Repeat` whose ends would
split such a stretch is rotated first: (A B)^n = A (B A)^(n-1) B. A block directly inside another is one block,
and one whose branch acts unit by unit is an activation.

The simulator draws the tree as it was written, so it checks this too.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import sympy as sp

from symjac import limits
from symjac.errors import InputError
from symjac.formulas.formula import read
from symjac.formulas.pieces import one_sided
from symjac.inputs.exact import require_numbers
from symjac.inputs.guards import substitute
from symjac.messages import shorten
from symjac.model.containers import Repeat, Residual, series
from symjac.model.layer import Layer, vanishes
from symjac.model.leaves import Dropout, Elementwise, Linear, Multiplier, Scale
from symjac.symbols import x


def reduced(tree: Repeat) -> Repeat:
    return series(*_closed(_with_single_skips(tree.layers)))


def _closed(layers: Sequence[Layer]) -> tuple[Layer, ...]:
    return tuple(_composed(_flattened(layers, is_closed=True)))


def _mixes_units(layer: Layer) -> bool:
    return layer.jacobian == "mixing"


def _starts_with_weights(layer: Layer) -> bool:
    """In a `Repeat`, after any norms and scales, which split no stretch."""
    if not isinstance(layer, Repeat):
        return _mixes_units(layer)
    return _starts_with_weights(next((own for own in layer.layers if not isinstance(own, Multiplier)), layer.layers[0]))


def _flattened(layers: Sequence[Layer], *, is_closed: bool) -> list[Layer]:
    """With no stretch split by a `Repeat`. The layers are closed if no layer that acts unit by unit follows them."""
    found: list[Layer] = []
    for layer, closed in zip(layers, [*map(_starts_with_weights, layers[1:]), is_closed], strict=True):
        if isinstance(layer, Residual):
            found.append(Residual.exactly(layers=_closed(layer.layers), scale=layer.scale, skip=layer.skip))
        elif not isinstance(layer, Repeat):
            found.append(layer)
        else:
            found += _rotated(layer, is_closed=closed and _starts_with_weights(layer))
    return found


def _with_single_skips(layers: Sequence[Layer]) -> list[Layer]:
    """With no block directly inside another, no `Repeat` of one pass, and a `Scale` for each layer that is one.

    A linear activation stays an activation after a `Linear` layer, so that a plain network keeps its form.
    """
    found: list[Layer] = []
    for layer in layers:
        if isinstance(layer, Residual):
            found += _one_skip(layer)
        elif isinstance(layer, Repeat):
            body = _with_single_skips(layer.layers)
            found += body if layer.times == 1 else [Repeat.exactly(times=layer.times, layers=tuple(body))]
        elif isinstance(layer, Elementwise) and layer.keeps_gaussian and not (found and isinstance(found[-1], Linear)):
            found.append(Scale.exactly(factor=layer.formula.pieces[0].slope))
        else:
            found.append(Scale(1) if isinstance(layer, Dropout) and layer.p == 0 else layer)
    return found


def _one_skip(block: Residual) -> list[Layer]:
    """The block without its skip if that is 0, or if its branch acts unit by unit. A skip inside is added to it."""
    branch, scale, skip = _with_single_skips(block.layers), block.scale, block.skip
    others = [index for index, layer in enumerate(branch) if not isinstance(layer, Scale)]
    factors = [layer.factor if isinstance(layer, Scale) else sp.S.One for layer in branch]
    if not others:
        branch, scale, skip = [], skip + scale * sp.Mul(*factors), sp.S.Zero
    elif len(others) == 1 and isinstance(inner := branch[others[0]], Residual):
        branch = [*branch[: others[0]], *inner.layers]
        skip, scale = skip + scale * sp.Mul(*factors) * inner.skip, scale * sp.Mul(*factors[others[0] :]) * inner.scale
    elif all(isinstance(layer, Elementwise | Scale) for layer in branch) and (whole := _composition(branch)):
        return _with_single_skips([_activation(skip * x + scale * whole[0], [block])])
    if not vanishes(skip):
        return [Residual.exactly(layers=tuple(branch), scale=scale, skip=skip)]
    if vanishes(scale):
        raise InputError(f"The output of {shorten(block)} is 0, and so is the Jacobian.")
    return [*branch, Scale.exactly(factor=scale)]


def _rotated(repeat: Repeat, *, is_closed: bool) -> list[Layer]:
    body = _flattened(repeat.layers, is_closed=is_closed)
    first = next((index for index, layer in enumerate(body) if _mixes_units(layer)), None)
    if first is None:
        require_numbers("A Repeat with no Linear layer", repeat.times)
        passes = int(repeat.times) * max(1, len(body) // len(list(repeat.leaves())))  # with those of a Repeat inside
        limits.at_most(passes, limits.FORMULA_NESTING, "the passes of a Repeat with no Linear layer")
        return body * int(repeat.times)
    ends = body[:first] + list(next(groupby(reversed(body), _mixes_units))[1])
    if is_closed or not any(layer.jacobian == "diagonal" or isinstance(layer, Elementwise) for layer in ends):
        return [Repeat.exactly(times=repeat.times, layers=tuple(_composed(body)))]
    middle = Repeat.exactly(times=repeat.times - 1, layers=tuple(_composed(body[first:] + body[:first])))
    return [*body[:first], middle, *body[first:]]


def _composed(layers: Sequence[Layer]) -> Iterator[Layer]:
    for is_pointwise, group in groupby(layers, lambda layer: isinstance(layer, Elementwise | Scale | Dropout)):
        stretch = list(group)
        acting = [layer for layer in stretch if not isinstance(layer, Scale)]
        is_simple = not is_pointwise or not any(isinstance(layer, Elementwise) for layer in acting[1:])
        yield from stretch if is_simple else _one_activation(stretch)


def _one_activation(stretch: list[Layer]) -> list[Layer]:
    """The stretch as it is if it has no `_composition`, and `coverage` then refuses it."""
    if not (whole := _composition(stretch)):
        return stretch
    value, kept = whole
    return [_activation(value * kept, stretch), *[Dropout(1 - kept)] * (kept != 1)]


def _composition(stretch: list[Layer]) -> tuple[sp.Expr, sp.Expr] | None:
    """The value of a unit that survives, and the share of those. It is None if a dropped unit doesn't stay 0."""
    value, kept = x, sp.S.One
    for layer in stretch:
        if not isinstance(layer, Elementwise):
            value, kept = value * getattr(layer, "factor", 1 / layer.kept), kept * layer.kept
            continue
        piece, side = layer.formula.around_zero[0]
        if layer.formula.is_generic or (kept != 1 and one_sided(piece.value, sp.S.Zero, side) != 0):
            return None
        value = substitute(layer.formula.expression, {x: value})
    return value, kept


def _activation(value: sp.Expr, layers: list[Layer]) -> Elementwise:
    try:
        return Elementwise(read(value))
    except InputError as error:
        raise InputError(f"The layers {shorten(layers)} act as one activation. {error}") from None
