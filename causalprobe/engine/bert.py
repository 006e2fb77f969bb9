"""The fast path for BERT and the families with its block: RoBERTa, XLM-R and DistilBERT."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from causalprobe.engine.block import PostNormBlock
from causalprobe.engine.encoder import Encoder
from causalprobe.engine.patch import Patch, Paused


def _activation(name: str, module: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    # In place, because this is the block's largest array.
    return torch.ops.aten.gelu_ if name == "gelu" else module


class Bert(Encoder):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.blocks = self._blocks()

    def _blocks(self) -> list[PostNormBlock]:
        config = self.model.config
        return [
            PostNormBlock(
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

    def head(self, x: Tensor) -> Tensor:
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

    def resume(self, paused: Paused, patch: Patch, readout: int) -> Tensor:
        *middle, last = self.blocks[paused.layer :]
        x = patch.applied_to(paused.hidden)
        if middle:
            x = middle[0].first(paused.hidden.to(x.dtype), patch, x)
        for block in middle[1:]:
            x = block(x)
        return self.head(last.last(x, readout))

    def block(self, layer: int, x: Tensor) -> Tensor:
        """From `layer` to the next, (n, T, W)."""
        return self.blocks[layer](x)

    def last_block(self, x: Tensor, readout: Tensor) -> Tensor:
        """(n, T, W) -> the last layer at `readout` (n,), (n, W)."""
        out = x.new_empty(len(x), x.shape[-1])
        for position in readout.unique().tolist():
            out[readout == position] = self.blocks[-1].last(x[readout == position], position)
        return out

    def features(self, ids: Tensor, readout: Tensor) -> Tensor:
        (x,) = self.hidden_states(ids, [len(self.blocks) - 1])
        return self.head(self.last_block(x, readout))


class Roberta(Bert):
    def head(self, x: Tensor) -> Tensor:
        head = self.model.lm_head
        return head.layer_norm(functional.gelu(head.dense(x)))


class DistilBert(Bert):
    def _blocks(self) -> list[PostNormBlock]:
        config = self.model.config
        return [
            PostNormBlock(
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

    def head(self, x: Tensor) -> Tensor:
        model = self.model
        return model.vocab_layer_norm(model.activation(model.vocab_transform(x)))
