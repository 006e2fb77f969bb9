"""A sentence stopped at a layer, and the vectors to put into it there."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Paused:
    """One sentence of T tokens, run as far as `layer`."""

    ids: Tensor  # (T,)
    hidden: Tensor  # (T, W)
    layer: int
    verb: int  # the position of the word to predict


@dataclass(frozen=True)
class Patch:
    """n samples, each of which replaces the residual stream at the same P positions."""

    positions: tuple[int, ...]
    vectors: Tensor  # (n, P, W)

    def applied_to(self, clean: Tensor) -> Tensor:
        """(T, W) -> a patched copy for each sample, (n, T, W)."""
        x = clean.to(self.vectors.dtype).repeat(len(self.vectors), 1, 1)
        for position, vectors in zip(self.positions, self.vectors.unbind(1), strict=True):
            x[:, position] = vectors
        return x
