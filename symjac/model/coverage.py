"""What the theory covers of a reduced tree, and where it stops.

The signal is known if every activation receives centred Gaussian units, and every path through a branch passes
weights, or else only norms, scales and skips.

The Jacobian's law is known if, moreover, its factors are free. Two diagonal factors are free only if every path between
them passes a `Linear` layer. Those that meet through a skip are not, and the free product is then only close. Slopes
that are fed by a residual sum are correlated from block to block, and no product describes them. A skip around
several blocks in a row, with no weights among them, is not a free sum.
"""

from typing import NamedTuple

from symjac import limits
from symjac.messages import shorten
from symjac.model.containers import Repeat, Residual
from symjac.model.layer import Layer
from symjac.model.leaves import Elementwise, Multiplier


class _Stream(NamedTuple):
    """The units at one place of the tree."""

    diagonals: list[Layer]  # that reach here by a path with no weights. Streams that a skip joins share the list
    not_gaussian: str | None = None  # what they come from, if they aren't centred Gaussians
    is_sum: bool = False
    is_raw: bool = False  # whether they have met no weights on some path from the network's input
    follows_diagonal: bool = False  # directly, so that a dropout makes one law with it


class Coverage:
    """Each finding is None, or a sentence that names the first layer at fault."""

    def __init__(self, tree: Repeat) -> None:
        self.no_signal: str | None = None
        self.no_spectrum: str | None = None
        self.not_free: str | None = None
        self.reads_input_mean = False
        self._after(tree, _Stream([], "the network's input", is_raw=True))

    def _after(self, layer: Layer, stream: _Stream) -> _Stream:
        if layer.jacobian == "mixing" and not isinstance(layer, Repeat | Residual):
            return _Stream([])
        if isinstance(layer, Repeat):
            for _ in range(1 if layer.times == 1 else 2):  # later passes meet nothing that the second doesn't
                for part in layer.layers:
                    stream = self._after(part, stream)
            return stream
        self.reads_input_mean |= stream.is_raw and layer.reads_mean
        return self._after_block(layer, stream) if isinstance(layer, Residual) else self._after_leaf(layer, stream)

    def _after_block(self, block: Residual, stream: _Stream) -> _Stream:
        if block.is_idle:  # only the variances in its branch matter
            findings = self.no_spectrum, self.not_free
            self._after(block.branch, stream._replace(diagonals=[]))
            self.no_spectrum, self.not_free = findings
            return stream._replace(follows_diagonal=False)
        end = self._after(block.branch, stream._replace(follows_diagonal=False))
        is_sum = not block.has_direct_path or self._adds_weights(block) or stream.is_sum
        for diagonal in end.diagonals if end.diagonals is not stream.diagonals else ():
            self._meet(diagonal, stream)
        not_gaussian = stream.not_gaussian or end.not_gaussian
        return stream._replace(not_gaussian=not_gaussian, is_sum=is_sum, follows_diagonal=False)

    def _adds_weights(self, block: Residual) -> bool:
        """Whether a block with a direct path is more than a multiple of its input. This checks that path."""
        if not isinstance(block.steps, int) or block.steps > limits.DISTINCT_LAYERS:
            self.no_signal = self.no_signal or (
                f"The branch of {shorten(block)} has a path with no Linear layer, so it is followed layer by layer. "
                f"It needs a number of layers, and the limit on that is {limits.DISTINCT_LAYERS:,}."
            )
            return True
        if (blocks := self._blocks_on_path(block.branch, block)) > 1:
            self.no_spectrum = self.no_spectrum or (
                f"The branch of {shorten(block)} is several blocks in a row, with no Linear layer in series with them. "
                "Its Jacobian is neither a number nor invariant under rotations, nor a sum of the two, so the block's "
                "is not a free sum. That is not covered: put a Linear layer in that branch."
            )
        return blocks > 0

    def _blocks_on_path(self, layer: Layer, around: Residual) -> int:
        """How many blocks with weights are in series on the direct path through the block ``around``."""
        if isinstance(layer, Repeat):
            return int(layer.times) * sum(self._blocks_on_path(part, around) for part in layer.layers)
        if isinstance(layer, Residual):
            return self._blocks_on_path(layer.branch, around) if layer.has_direct_path else 1 - layer.is_idle
        if not isinstance(layer, Multiplier):
            self.no_signal = self.no_signal or (
                f"A path through the branch of {shorten(around)} passes {shorten(layer)} and no Linear layer, so it is "
                "correlated with the skip, and no multiple of it. That is not covered."
            )
        return 0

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
