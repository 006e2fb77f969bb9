"""What every model family provides.

Shapes: n sentences or samples, T pieces, W the model's width, V chosen vocabulary entries.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from causalprobe.models.patch import Patch, Paused


class Encoder(ABC):
    """A transformers model split at a layer. Layer n is `hidden_states[n]`."""

    fast = True

    def __init__(self, model: Any) -> None:
        self.model = model

    @abstractmethod
    def hidden_states(self, ids: Tensor, layers: Sequence[int]) -> list[Tensor]:
        """ids (n, T), unpadded -> one (n, T, W) for each of `layers`."""

    @abstractmethod
    def resume(self, paused: Paused, patch: Patch, readout: int) -> Tensor:
        """Finish the pass for each sample: what the output matrix is given at `readout`, (n, W)."""

    @abstractmethod
    def features(self, ids: Tensor, readout: Tensor) -> Tensor:
        """ids (n, T), readout (n,) -> what the output matrix is given there, (n, W)."""

    def output_rows(self, tokens: Tensor) -> tuple[Tensor, Tensor | None]:
        """The float32 weights (V, W) and biases (V,) that turn features into logits."""
        output = self.model.get_output_embeddings()
        bias = None if output.bias is None else output.bias[tokens].float()
        return output.weight[tokens].float(), bias
