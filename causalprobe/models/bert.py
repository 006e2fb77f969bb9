"""The fast path for BERT and the families with its block: RoBERTa, XLM-R and DistilBERT."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from causalprobe.models.compute import linear
from causalprobe.models.encoder import Encoder, Paused, patched


@dataclass(frozen=True)
class Block:
    """The modules of one post-norm transformer block."""

    query: Any
    key: Any
    value: Any
    mix: Any
    attention_norm: Any
    expand: Any
    contract: Any
    output_norm: Any
    activation: Callable[[Tensor], Tensor]
    heads: int

    def __call__(self, x: Tensor) -> Tensor:
        """(n, T, W) -> (n, T, W)."""
        q, k, v = (linear(layer, x) for layer in (self.query, self.key, self.value))
        return self._finish(x, self._attend(q, k, v))

    def first(self, clean: Tensor, position: int, x: Tensor) -> Tensor:
        """As `self(x)`, where x (n, T, W) differs from `clean` (T, W) only at `position`."""
        rows = torch.cat([clean, x[:, position]])
        projected = []
        for layer in (self.query, self.key, self.value):
            y = linear(layer, rows)
            full = y[: len(clean)].repeat(len(x), 1, 1)
            full[:, position] = y[len(clean) :]
            projected.append(full)
        return self._finish(x, self._attend(*projected))

    def last(self, x: Tensor, verb: int) -> Tensor:
        """`self(x)[:, verb]`: (n, T, W) -> (n, W).

        With one query, qᵀ(Kx) = (Kᵀq)ᵀx and Σ a·Vx = V·Σ a·x, so no key or value is formed.
        The key's bias shifts all of a head's scores alike and drops out of the softmax.
        """
        n, _, width = x.shape
        size = width // self.heads
        at_verb = x[:, verb].contiguous()
        q = linear(self.query, at_verb).view(n, self.heads, size).transpose(0, 1) * size**-0.5
        folded = torch.bmm(q, self.key.weight.view(self.heads, size, width)).transpose(0, 1)
        weights = torch.bmm(folded, x.transpose(1, 2)).softmax(-1, dtype=torch.float32)
        mixed = torch.bmm(weights.to(x.dtype), x).transpose(0, 1)
        v = torch.bmm(mixed, self.value.weight.view(self.heads, size, width).transpose(1, 2))
        return self._finish(at_verb, v.transpose(0, 1).reshape(n, width) + self.value.bias)

    def _attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        n, length, width = q.shape
        q, k, v = (y.view(n, length, self.heads, -1).transpose(1, 2) for y in (q, k, v))
        context = functional.scaled_dot_product_attention(q, k, v)
        return context.transpose(1, 2).reshape(n, length, width)

    def _finish(self, x: Tensor, context: Tensor) -> Tensor:
        x = self.attention_norm(linear(self.mix, context).add_(x))
        inner = self.activation(linear(self.expand, x))
        return self.output_norm(linear(self.contract, inner).add_(x))


def _activation(name: str, module: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    # In place, because this is the block's largest array.
    return torch.ops.aten.gelu_ if name == "gelu" else module


class Bert(Encoder):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.blocks = self._blocks()

    def _blocks(self) -> list[Block]:
        config = self.model.config
        return [
            Block(
                query=layer.attention.self.query,
                key=layer.attention.self.key,
                value=layer.attention.self.value,
                mix=layer.attention.output.dense,
                attention_norm=layer.attention.output.LayerNorm,
                expand=layer.intermediate.dense,
                contract=layer.output.dense,
                output_norm=layer.output.LayerNorm,
                activation=_activation(config.hidden_act, layer.intermediate.intermediate_act_fn),
                heads=config.num_attention_heads,
            )
            for layer in self.model.base_model.encoder.layer
        ]

    def _head(self, x: Tensor) -> Tensor:
        return self.model.cls.predictions.transform(x)

    def hidden_states(self, ids: Tensor, layers: Sequence[int]) -> list[Tensor]:
        # The model's own embedding module knows its position offset and token types.
        x = self.model.base_model.embeddings(input_ids=ids)
        states = {0: x}
        for layer, block in enumerate(self.blocks[: max(layers)], start=1):
            x = block(x)
            if layer in layers:
                states[layer] = x
        return [states[layer] for layer in layers]

    def resume(self, paused: Paused, position: int, vectors: Tensor) -> Tensor:
        *middle, last = self.blocks[paused.layer :]
        x = patched(paused, position, vectors)
        if middle:
            x = middle[0].first(paused.hidden.to(x.dtype), position, x)
        for block in middle[1:]:
            x = block(x)
        return self._head(last.last(x, paused.verb))

    def features(self, ids: Tensor, verb: Tensor) -> Tensor:
        (x,) = self.hidden_states(ids, [len(self.blocks) - 1])
        out = x.new_empty(len(x), x.shape[-1])
        for position in verb.unique().tolist():
            out[verb == position] = self.blocks[-1].last(x[verb == position], position)
        return self._head(out)


class Roberta(Bert):
    def _head(self, x: Tensor) -> Tensor:
        head = self.model.lm_head
        return head.layer_norm(functional.gelu(head.dense(x)))


class DistilBert(Bert):
    def _blocks(self) -> list[Block]:
        config = self.model.config
        return [
            Block(
                query=layer.attention.q_lin,
                key=layer.attention.k_lin,
                value=layer.attention.v_lin,
                mix=layer.attention.out_lin,
                attention_norm=layer.sa_layer_norm,
                expand=layer.ffn.lin1,
                contract=layer.ffn.lin2,
                output_norm=layer.output_layer_norm,
                activation=_activation(config.activation, layer.ffn.activation),
                heads=config.n_heads,
            )
            for layer in self.model.base_model.transformer.layer
        ]

    def _head(self, x: Tensor) -> Tensor:
        model = self.model
        return model.vocab_layer_norm(model.activation(model.vocab_transform(x)))
