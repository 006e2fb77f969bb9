"""The oracle: one prompt at a time, with plain hooks on the unmodified model.

It finds modules by a table of its own, and shares no code with the engine.
"""

import sys
from contextlib import ExitStack
from unittest import mock

import torch

_BERT = ("encoder.layer", "attention.output.dense", "output.dense")
_LLAMA = ("layers", "self_attn.o_proj", "mlp.down_proj")
_EXPERTS = ("layers", "self_attn.o_proj", "mlp")
_BLOOM = ("h", "self_attention.dense", "mlp.dense_4h_to_h")
# The blocks, and within one the last matrix of attention and of the MLP.
PATHS = {
    **dict.fromkeys(("bert", "roberta", "electra", "deberta-v2", "longformer"), _BERT),
    **dict.fromkeys(("mixtral", "qwen3_moe", "gpt_oss"), _EXPERTS),
    **dict.fromkeys(("bloom", "falcon"), _BLOOM),
    "distilbert": ("transformer.layer", "attention.out_lin", "ffn.lin2"),
    "modernbert": ("layers", "attn.Wo", "mlp.Wo"),
    "gpt2": ("h", "attn.c_proj", "mlp.c_proj"),
    "gptj": ("h", "attn.out_proj", "mlp.fc_out"),
    "gpt_neo": ("h", "attn.attention.out_proj", "mlp.c_proj"),
    "gpt_neox": ("layers", "attention.dense", "mlp.dense_4h_to_h"),
    "opt": ("decoder.layers", "self_attn.out_proj", "fc2"),
    "phi": ("layers", "self_attn.dense", "mlp.fc2"),
    "starcoder2": ("layers", "self_attn.o_proj", "mlp.c_proj"),
    "squeezebert": ("encoder.layers", None, None),
    "mamba": ("layers", None, None),
}


class PlainHooks:
    def __init__(self, network):
        self.network, self.family = network, network.config.model_type
        self.is_shared = self.family == "albert"
        path, self.attention, self.mlp = PATHS.get(self.family, _LLAMA)
        if self.is_shared:
            self.blocks = [network.albert.encoder.albert_layer_groups[0]]
        else:
            self.blocks = network.base_model.get_submodule(path)

    def _on_module(self, kind, block, change):
        calls, is_transposed = [], self.family == "squeezebert"

        def changed(given):
            calls.append(None)
            if self.is_shared and len(calls) != max(block, 0) + 1:
                return None
            x = given[0] if isinstance(given, tuple | list) else given
            y = x.mT if is_transposed else x
            y = change(y.reshape(-1, y.shape[-1])).reshape(y.shape)
            y = y.mT if is_transposed else y
            return y if isinstance(given, torch.Tensor) else (y, *given[1:])

        module = self.blocks[0 if self.is_shared else max(block, 0)]
        if is_transposed:  # its blocks are not called in a way that runs their hooks
            module = module.output
            if block < 0:
                is_transposed, module, block = False, self.network.base_model.embeddings, 0
        elif kind == "final":
            module = self.network.get_output_embeddings()
        elif kind != "resid":
            module = module.get_submodule(self.attention if kind in ("attn", "head") else self.mlp)
        if kind in ("head", "neuron", "final") or block < 0:
            return module.register_forward_pre_hook(lambda _m, inputs: changed(inputs))
        return module.register_forward_hook(lambda _m, _i, output: changed(output))

    def _on_attention(self, changes):
        """Wrap the family's eager attention, after giving each query head its own key and value."""
        owner, name = sys.modules[type(self.blocks[0]).__module__], "eager_attention_forward"
        if not hasattr(owner, name):
            owner = next(type(x) for x in self.blocks[0].modules() if hasattr(x, "_attn"))
            name = "_attn"
        eager = getattr(owner, name)

        def attend(module, q, k, v, *inputs, **named):
            (block,) = (i for i, x in enumerate(self.blocks) if module in x.modules())
            parts = {"q": q, "k": k, "v": v}
            parts = {n: x.repeat_interleave(q.shape[1] // x.shape[1], 1) for n, x in parts.items()}
            for kind, own, change in changes:
                if own == block:
                    x = parts[kind].transpose(1, 2)
                    parts[kind] = change(x[0].flatten(1)).view(x.shape).transpose(1, 2)
            with mock.patch.object(module, "num_key_value_groups", 1, create=True):
                return eager(module, *parts.values(), *inputs, **named)

        return mock.patch.object(owner, name, attend)

    def __call__(self, ids, changes=(), **options):
        """The model's output. A change is a kind, a block and a function of its (T, D)."""
        with ExitStack() as hooks:
            for kind, block, change in changes:
                if kind not in ("q", "k", "v"):
                    hooks.enter_context(self._on_module(kind, block, change))
            if inside := [x for x in changes if x[0] in ("q", "k", "v")]:
                hooks.enter_context(self._on_attention(inside))
            return self.network(input_ids=torch.tensor([ids]), **options)

    def activations(self, ids, kind, block, changes=()):
        seen = []
        self(ids, [*changes, (kind, block, lambda x: seen.append(x.clone()) or x)])
        return seen[0][: len(ids)]
