"""The fast path for causal models. `decoder_families` says where each keeps its modules.

All but the matrix products is float32, whatever the weights are.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from causalprobe.engine.attention import Attention, Branches, Rows, Trie
from causalprobe.engine.encoder import Encoder, Ids
from causalprobe.engine.patch import Patch, Paused
from causalprobe.engine.products import linear

EVERY_ROW = slice(None)


def normed(norm: Any, x: Tensor) -> Tensor:
    """None is no norm. The families' own norms widen their weights, but torch's does not."""
    if isinstance(norm, torch.nn.LayerNorm):
        weight, bias = norm.weight.float(), norm.bias.float()
        return functional.layer_norm(x, norm.normalized_shape, weight, bias, norm.eps)
    return x if norm is None else norm(x)


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """x (N, H, D) by cos and sin (N, 1, ≤ D), since some families turn only part of a head."""
    turned, rest = x[..., : cos.shape[-1]], x[..., cos.shape[-1] :]
    first, second = turned.chunk(2, dim=-1)
    return torch.cat([turned * cos + torch.cat([-second, first], dim=-1) * sin, rest], dim=-1)


@dataclass(frozen=True, kw_only=True)
class PreNormBlock:
    """The modules of one pre-norm transformer block, which works on rows (N, W)."""

    attention_norm: Any
    project: Callable[[Tensor], Sequence[Tensor]]  # to queries, keys and values, (N, heads, D)
    rotary: Callable[[Tensor, Tensor], Sequence[Tensor]] | None = None  # gives cos and sin
    attention: Attention
    mix: Any
    mixed_norm: Any = None
    mlp_norm: Any
    gate: Any = None
    expand: Any
    activation: Callable[[Tensor], Tensor]
    contract: Any
    contracted_norm: Any = None
    parallel: bool = False  # whether the MLP reads the block's input, beside attention

    def __call__(
        self,
        x: Tensor,
        rows: Rows,
        keep: slice | Tensor = EVERY_ROW,
        spread: slice | Tensor = EVERY_ROW,
    ) -> Tensor:
        """The block's output at the rows `keep`, for the input `x[spread]`."""
        heads, x = self.heads(x, rows, spread)[keep], x[spread][keep]
        attended = normed(self.mixed_norm, linear(self.mix, heads.flatten(1))).add_(x)
        neurons = self.neurons(x if self.parallel else attended)
        return normed(self.contracted_norm, linear(self.contract, neurons)).add_(attended)

    def heads(self, x: Tensor, rows: Rows, spread: slice | Tensor = EVERY_ROW) -> Tensor:
        """Each head's output, (N, H, D). A row that `spread` repeats is projected once."""
        q, k, v = (y[spread] for y in self.project(normed(self.attention_norm, x)))
        if self.rotary is not None:
            cos, sin = (y[0, :, None] for y in self.rotary(x, rows.positions(x.device)[None]))
            q, k = _rotate(q, cos, sin), _rotate(k, cos, sin)
        if (sharing := q.shape[1] // k.shape[1]) > 1:
            k, v = (y.repeat_interleave(sharing, dim=1) for y in (k, v))
        return rows.attend(self.attention, q, k, v)

    def neurons(self, x: Tensor) -> Tensor:
        """What the MLP's last matrix is given."""
        x = normed(self.mlp_norm, x)
        if self.gate is None:
            return self.activation(linear(self.expand, x))
        return self.activation(linear(self.gate, x)).mul_(linear(self.expand, x))


class Decoder(Encoder):
    causal = True
    float32_stream = True

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.blocks, self.final_norm = self._modules(model.base_model)

    @abstractmethod
    def _modules(self, base: Any) -> tuple[list[PreNormBlock], Any]:
        """The blocks and the final norm."""

    def embed(self, ids: Tensor, positions: Tensor) -> Tensor:
        """(N,) each -> layer 0, (N, W)."""
        return self.model.get_input_embeddings()(ids).float()

    def _finish(
        self,
        x: Tensor,
        layer: int,
        rows: Rows,
        keep: slice | Tensor,
        spread: slice | Tensor = EVERY_ROW,
    ) -> Tensor:
        """From the rows `x[spread]` at `layer` to what the output matrix is given at `keep`."""
        *middle, last = self.blocks[layer:]
        for block in middle:
            x, spread = block(x, rows, spread=spread), EVERY_ROW
        return normed(self.final_norm, last(x, rows, keep, spread))

    def _embedded(self, ids: Tensor) -> tuple[Tensor, Branches]:
        rows = Branches(0, *ids.shape)
        return self.embed(ids.flatten(), rows.positions(ids.device)), rows

    def hidden_states(self, ids: Tensor, layers: Sequence[int]) -> list[Tensor]:
        x, rows = self._embedded(ids)
        states = {0: x}
        for layer, block in enumerate(self.blocks[: max(layers)], start=1):
            x = block(x, rows)
            if layer in layers:
                states[layer] = normed(self.final_norm, x) if layer == len(self.blocks) else x
        return [states[layer].unflatten(0, ids.shape) for layer in layers]

    def features(self, ids: Tensor, readout: Tensor) -> Tensor:
        x, rows = self._embedded(ids)
        return self._finish(x, 0, rows, torch.arange(0, len(x), rows.length).to(readout) + readout)

    def tokens_run(self, paused: Paused, patch: Patch, readout: int) -> int:
        return readout + 1 - min(*patch.positions, readout)

    def resume(self, paused: Paused, patch: Patch, readout: int) -> Tensor:
        length = self.tokens_run(paused, patch, readout)
        rows = Branches(readout + 1 - length, len(patch.vectors), length)
        # Until the first block has run, each row is the clean sentence's or one of the patch's.
        x = torch.cat([paused.hidden[: readout + 1], patch.vectors.flatten(0, 1)])
        patched = torch.arange(readout + 1, len(x), device=x.device).view(rows.count, -1)
        spread = rows.positions(x.device)
        own = spread[rows.shared :].view(rows.count, length)
        for position, indices in zip(patch.positions, patched.T, strict=True):
            if position <= readout:
                own[:, position - rows.shared] = indices
        return self._finish(x, paused.layer, rows, rows.ends, spread)

    def log_probs(self, sentences: Sequence[Ids]) -> list[Tensor]:
        device = self.model.device
        trie = Trie.of([ids[:-1] for ids in sentences], device)
        x = self.embed(trie.ids, trie.positions(device))
        counts = [len(ids) - 1 for ids in sentences]
        rows = torch.cat([path[:count] for path, count in zip(trie.paths, counts, strict=True)])
        following = torch.tensor([piece for ids in sentences for piece in ids[1:]], device=device)
        features = self._finish(x, 0, trie, EVERY_ROW)
        return list(self.output().log_probs(features, rows, following).split(counts))
