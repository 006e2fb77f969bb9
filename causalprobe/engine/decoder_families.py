"""Where each causal family keeps the parts of its blocks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from causalprobe.engine.attention import Attention
from causalprobe.engine.decoder import Decoder, PreNormBlock, normed
from causalprobe.engine.products import linear


def _activation(name: str, module: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    # In one pass and in place, because this is the block's largest array.
    if name in ("gelu_new", "gelu_pytorch_tanh"):
        return partial(torch.ops.aten.gelu_, approximate="tanh")
    return {"gelu": torch.ops.aten.gelu_, "silu": torch.ops.aten.silu_}.get(name, module)


class Gpt2(Decoder):
    def _modules(self, base: Any) -> tuple[list[PreNormBlock], Any]:
        def project(attention: Any, x: Tensor) -> Sequence[Tensor]:
            return linear(attention.c_attn, x).view(len(x), 3, attention.num_heads, -1).unbind(1)

        config = base.config
        scale = (config.n_embd // config.n_head) ** -0.5 if config.scale_attn_weights else 1.0
        blocks = [
            PreNormBlock(
                attention_norm=layer.ln_1,
                project=partial(project, layer.attn),
                attention=Attention(
                    scale / number if config.scale_attn_by_inverse_layer_idx else scale
                ),
                mix=layer.attn.c_proj,
                mlp_norm=layer.ln_2,
                expand=layer.mlp.c_fc,
                activation=_activation(config.activation_function, layer.mlp.act),
                contract=layer.mlp.c_proj,
            )
            for number, layer in enumerate(base.h, start=1)
        ]
        return blocks, base.ln_f

    def embed(self, ids: Tensor, positions: Tensor) -> Tensor:
        return super().embed(ids, positions) + self.model.base_model.wpe(positions)


class GptNeoX(Decoder):
    def _modules(self, base: Any) -> tuple[list[PreNormBlock], Any]:
        def project(attention: Any, x: Tensor) -> Sequence[Tensor]:
            qkv = linear(attention.query_key_value, x)
            return qkv.view(len(x), -1, 3, attention.head_size).unbind(2)

        blocks = [
            PreNormBlock(
                attention_norm=layer.input_layernorm,
                project=partial(project, layer.attention),
                rotary=base.rotary_emb,
                attention=Attention(layer.attention.scaling),
                mix=layer.attention.dense,
                mlp_norm=layer.post_attention_layernorm,
                expand=layer.mlp.dense_h_to_4h,
                activation=_activation(base.config.hidden_act, layer.mlp.act),
                contract=layer.mlp.dense_4h_to_h,
                parallel=layer.use_parallel_residual,
            )
            for layer in base.layers
        ]
        return blocks, base.final_layer_norm


class Llama(Decoder):
    """Also Qwen 2, which adds biases and a window, and Qwen 3, which norms queries and keys."""

    def _modules(self, base: Any) -> tuple[list[PreNormBlock], Any]:
        return [PreNormBlock(**self._parts(base, layer)) for layer in base.layers], base.norm

    def _parts(self, base: Any, layer: Any) -> dict[str, Any]:
        attention, config = layer.self_attn, base.config

        def project(x: Tensor) -> Sequence[Tensor]:
            q, k, v = (
                linear(matrix, x).view(len(x), -1, attention.head_dim)
                for matrix in (attention.q_proj, attention.k_proj, attention.v_proj)
            )
            q_norm, k_norm = (getattr(attention, name, None) for name in ("q_norm", "k_norm"))
            return normed(q_norm, q), normed(k_norm, k), v

        activation = getattr(config, "hidden_activation", None) or config.hidden_act
        return {
            "attention_norm": layer.input_layernorm,
            "project": project,
            "rotary": base.rotary_emb,
            "attention": Attention(
                attention.scaling,
                getattr(attention, "sliding_window", None),
                getattr(attention, "attn_logit_softcapping", None),
            ),
            "mix": attention.o_proj,
            "mlp_norm": layer.post_attention_layernorm,
            "gate": layer.mlp.gate_proj,
            "expand": layer.mlp.up_proj,
            "activation": _activation(activation, layer.mlp.act_fn),
            "contract": layer.mlp.down_proj,
        }


class Gemma(Llama):
    def embed(self, ids: Tensor, positions: Tensor) -> Tensor:
        # Versions of transformers differ in which module scales them.
        rows = self.model.get_input_embeddings().weight[ids].float()
        return rows * self.model.config.hidden_size**0.5


class Gemma2(Gemma):
    """It norms each sublayer's output too."""

    def _parts(self, base: Any, layer: Any) -> dict[str, Any]:
        return super()._parts(base, layer) | {
            "mixed_norm": layer.post_attention_layernorm,
            "mlp_norm": layer.pre_feedforward_layernorm,
            "contracted_norm": layer.post_feedforward_layernorm,
        }


class Gemma3(Gemma2):
    """Its local and its global layers turn positions at different rates."""

    def _parts(self, base: Any, layer: Any) -> dict[str, Any]:
        kind = base.config.layer_types[layer.self_attn.layer_idx]
        return super()._parts(base, layer) | {"rotary": partial(base.rotary_emb, layer_type=kind)}
