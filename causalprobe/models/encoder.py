"""What every model family provides.

Shapes: n sentences or samples, T pieces, W the model's width, V chosen vocabulary entries.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class Paused:
    """One sentence, run as far as `layer`."""

    ids: Tensor  # (T,)
    hidden: Tensor  # (T, W)
    layer: int
    verb: int  # the position at which the verb is predicted


class Encoder(ABC):
    """A transformers model split at a layer. Layer n is `hidden_states[n]`."""

    fast = True

    def __init__(self, model: Any) -> None:
        self.model = model

    @abstractmethod
    def hidden_states(self, ids: Tensor, layers: Sequence[int]) -> list[Tensor]:
        """ids (n, T), unpadded -> one (n, T, W) for each of `layers`."""

    @abstractmethod
    def resume(self, paused: Paused, position: int, vectors: Tensor) -> Tensor:
        """Finish the pass with each of `vectors` (n, W) at `position`.

        Returns what the output matrix is given at the verb, (n, W).
        """

    @abstractmethod
    def features(self, ids: Tensor, verb: Tensor) -> Tensor:
        """ids (n, T), verb (n,) -> what the output matrix is given at the verb, (n, W)."""

    def output_rows(self, tokens: Tensor) -> tuple[Tensor, Tensor | None]:
        """The float32 weights (V, W) and biases (V,) that turn features into logits."""
        output = self.model.get_output_embeddings()
        bias = None if output.bias is None else output.bias[tokens].float()
        return output.weight[tokens].float(), bias


def patched(paused: Paused, position: int, vectors: Tensor) -> Tensor:
    """Copies of the sentence with one position replaced, (n, T, W)."""
    x = paused.hidden.to(vectors.dtype).repeat(len(vectors), 1, 1)
    x[:, position] = vectors
    return x
