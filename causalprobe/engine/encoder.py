"""What every model family provides.

Shapes: n sentences or samples, T tokens, W the model's width, V chosen vocabulary entries.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from causalprobe.engine.output import Output
from causalprobe.engine.patch import Patch, Paused

Ids = Sequence[int]


class Encoder(ABC):
    """A transformers model split at a layer. Layer n is `hidden_states[n]`."""

    fast = True
    causal = False
    float32_stream = False  # whether a patch stays float32 when the weights are halves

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

    def tokens_run(self, paused: Paused, patch: Patch, readout: int) -> int:
        """How many tokens `resume` runs for each sample."""
        return len(paused.ids)

    def log_probs(self, sentences: Sequence[Ids]) -> list[Tensor]:
        """For each sentence, the log-probability of each token after the first, (T − 1,)."""
        raise TypeError("A masked model does not predict a token from those before it.")

    def output(self) -> Output:
        """What turns features into logits."""
        matrix = self.model.get_output_embeddings()
        cap = getattr(self.model.config, "final_logit_softcapping", None)
        return Output(matrix.weight, matrix.bias, cap)
