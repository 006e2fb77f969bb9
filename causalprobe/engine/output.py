"""The output matrix, which turns features into float32 logits a few thousand rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from causalprobe.engine.products import affine, soft_cap

CHUNK = {"cpu": 2048, "cuda": 8192}  # rows, so that neither logits nor widened weights pile up


@dataclass(frozen=True)
class Output:
    weight: Tensor  # (V, W)
    bias: Tensor | None  # (V,)
    cap: float | None = None  # the bound that some models put on their logits

    def only(self, tokens: Tensor | slice) -> "Output":
        bias = None if self.bias is None else self.bias[tokens]
        return replace(self, weight=self.weight[tokens], bias=bias)

    def _chunks(self, features: Tensor) -> Iterator[tuple[int, Tensor]]:
        features, size = features.float(), CHUNK[features.device.type]
        for start in range(0, len(self.weight), size):
            part = self.only(slice(start, start + size))
            yield start, soft_cap(affine(features, part.weight.float(), part.bias), self.cap)

    def __call__(self, features: Tensor) -> Tensor:
        """(n, W) -> (n, V)."""
        return torch.cat([logits for _, logits in self._chunks(features)], dim=1)

    def log_probs(self, features: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
        """The log-probability of each of `tokens` (m,) at its row of `features` (n, W)."""
        chosen, totals = torch.empty(len(tokens), device=tokens.device), []
        for start, logits in self._chunks(features):
            here = (start <= tokens) & (tokens < start + logits.shape[1])
            chosen[here] = logits[rows[here], tokens[here] - start]
            largest = logits.amax(1, keepdim=True)
            totals.append(logits.sub_(largest).exp_().sum(1).log_().add_(largest[:, 0]))
        return chosen - torch.stack(totals).logsumexp(0)[rows]
