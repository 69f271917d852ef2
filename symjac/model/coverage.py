"""What the theory covers of a reduced tree, and where it stops.

The signal is known if every activation receives centred Gaussian units, and every branch passes through weights.

The Jacobian's law is known if, moreover, its factors are free. Two diagonal factors are free only if every path between
them passes a `Linear` layer. Those that meet through a skip are not, and the free product is then only close. Slopes
that are fed by a residual sum are correlated from block to block, and no product describes them.
"""

from typing import NamedTuple

import sympy as sp

from symjac.errors import InputError
from symjac.messages import shorten
from symjac.model.containers import Repeat, Residual
from symjac.model.layer import Layer, shown
from symjac.model.leaves import Elementwise
from symjac.symbolic.constants import compare


class _Stream(NamedTuple):
    """The units at one place of the tree."""

    width: sp.Expr
    diagonals: list[Layer]  # that reach here by a path with no weights. Streams that a skip joins share the list
    not_gaussian: str | None = None  # what they come from, if they aren't centred Gaussians
    is_sum: bool = False
    is_raw: bool = False  # whether they have met no weights on some path from the network's input
    is_mixed: bool = True  # whether every path from the start of this branch has passed weights
    follows_diagonal: bool = False  # directly, so that a dropout makes one law with it


class Coverage:
    """Each finding is None, or a sentence that names the first layer at fault."""

    def __init__(self, tree: Repeat, input_width: sp.Expr) -> None:
        self.no_signal: str | None = None
        self.no_spectrum: str | None = None
        self.not_free: str | None = None
        self.reads_input_mean = False
        self._after(tree, _Stream(input_width, [], "the network's input", is_raw=True))

    def _after(self, layer: Layer, stream: _Stream) -> _Stream:
        if layer.jacobian == "mixing" and not isinstance(layer, Repeat | Residual):
            return _Stream(layer.output_width(stream.width), [])
        if isinstance(layer, Repeat):
            for _ in range(1 if layer.times == 1 else 2):  # later passes meet nothing that the second doesn't
                for part in layer.layers:
                    stream = self._after(part, stream)
            return stream
        self.reads_input_mean |= stream.is_raw and layer.reads_mean
        return self._after_block(layer, stream) if isinstance(layer, Residual) else self._after_leaf(layer, stream)

    def _after_block(self, block: Residual, stream: _Stream) -> _Stream:
        end = self._after(block.branch, stream._replace(is_mixed=False, follows_diagonal=False))
        if compare(end.width, stream.width):
            raise InputError(
                f"The branch of {shorten(block)} changes the width from {shown(stream.width)} to {shown(end.width)}, "
                f"so it can't be added to its input. End it with Linear({shown(stream.width)})."
            )
        if not end.is_mixed:
            self.no_signal = self.no_signal or (
                f"A path through the branch of {shorten(block)} passes no Linear layer, so the branch is correlated "
                "with the skip. That is not covered."
            )
        for diagonal in end.diagonals if end.diagonals is not stream.diagonals else ():
            self._meet(diagonal, stream)
        not_gaussian = stream.not_gaussian or end.not_gaussian
        return stream._replace(not_gaussian=not_gaussian, is_sum=True, follows_diagonal=False)

    def _after_leaf(self, layer: Layer, stream: _Stream) -> _Stream:
        if isinstance(layer, Elementwise) and stream.not_gaussian:
            self.no_signal = self.no_signal or (
                f"The activation {shorten(layer)} receives units that are not Gaussian, from {stream.not_gaussian}. "
                "That is not covered: put a Linear layer before it."
            )
        if isinstance(layer, Elementwise) and layer.jacobian == "diagonal" and stream.is_sum:
            self.no_spectrum = self.no_spectrum or (
                f"The activation {shorten(layer)} is fed by a residual sum, so its slopes are correlated with those "
                "of other blocks. That is not covered: put a Linear layer before it."
            )
        if layer.jacobian == "diagonal" and not (stream.follows_diagonal and layer.kept != 1):
            self._meet(layer, stream)
        return stream._replace(
            width=layer.output_width(stream.width),
            not_gaussian=stream.not_gaussian if layer.keeps_gaussian else shorten(layer),
            follows_diagonal=stream.follows_diagonal or layer.jacobian == "diagonal",
        )

    def _meet(self, diagonal: Layer, stream: _Stream) -> None:
        if stream.diagonals:
            self.not_free = self.not_free or (
                f"The diagonal Jacobians of {shorten(stream.diagonals[0])} and {shorten(diagonal)} meet with no Linear "
                "layer between them, as through a skip, so they are not free."
            )
        stream.diagonals.append(diagonal)
