"""The fast path for ModernBERT: pre-norm blocks, rotary positions and local attention."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from causalprobe.engine.encoder import Encoder
from causalprobe.engine.patch import Patch, Paused
from causalprobe.engine.products import linear


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.float().chunk(2, dim=-1)
    return (x * cos + torch.cat([-second, first], dim=-1) * sin).to(x.dtype)


class ModernBert(Encoder):
    def _block(self, layer: Any, x: Tensor, rows: slice = slice(None)) -> Tensor:
        """(n, T, W) -> the block's output at `rows`. Rotary keys cannot be folded into a query."""
        config = self.model.config
        n, length, width = x.shape
        positions = torch.arange(length, device=x.device)
        cos, sin = self.model.model.rotary_emb(x, positions[None], layer.attention_type)
        qkv = linear(layer.attn.Wqkv, layer.attn_norm(x))
        q, k, v = qkv.view(n, length, 3, config.num_attention_heads, -1).permute(2, 0, 3, 1, 4)
        near = None
        if layer.attention_type == "sliding_attention":
            near = (positions[rows, None] - positions).abs() <= config.sliding_window
        context = functional.scaled_dot_product_attention(
            _rotate(q, cos, sin)[:, :, rows], _rotate(k, cos, sin), v, attn_mask=near
        )
        x = x[:, rows] + linear(layer.attn.Wo, context.transpose(1, 2).reshape(n, -1, width))
        inner, gate = linear(layer.mlp.Wi, layer.mlp_norm(x)).chunk(2, dim=-1)
        return x + linear(layer.mlp.Wo, layer.mlp.act(inner) * gate)

    def head(self, x: Tensor) -> Tensor:
        return self.model.head(self.model.model.final_norm(x))

    def hidden_states(self, ids: Tensor, layers: Sequence[int]) -> list[Tensor]:
        states = [self.model.model.embeddings(input_ids=ids)]
        for layer in self.model.model.layers[: max(layers)]:
            states.append(self._block(layer, states[-1]))
        return [states[layer] for layer in layers]

    def resume(self, paused: Paused, patch: Patch, readout: int) -> Tensor:
        *middle, last = self.model.model.layers[paused.layer :]
        x = patch.applied_to(paused.hidden)
        for layer in middle:
            x = self._block(layer, x)
        return self.head(self._block(last, x, slice(readout, readout + 1))[:, 0])

    def block(self, layer: int, x: Tensor) -> Tensor:
        """From `layer` to the next, (n, T, W)."""
        return self._block(self.model.model.layers[layer], x)

    def last_block(self, x: Tensor, readout: Tensor) -> Tensor:
        """(n, T, W) -> the last layer at `readout` (n,), (n, W)."""
        return self.block(-1, x)[torch.arange(len(x)), readout]

    def features(self, ids: Tensor, readout: Tensor) -> Tensor:
        (x,) = self.hidden_states(ids, [len(self.model.model.layers)])
        return self.head(x[torch.arange(len(x)), readout])
