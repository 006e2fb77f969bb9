"""Tiny random models of many families, in memory."""

from functools import cache

import torch
import transformers

WIDTH, LAYERS, HEADS, VOCABULARY, WINDOW = 32, 3, 4, 120, 16
_GROUPED = {"num_key_value_heads": 2}
_WINDOWED = _GROUPED | {"sliding_window": WINDOW}
_MIXED = {"layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
CAUSAL = {
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "gpt_neox": {"use_parallel_residual": True},
    "gptj": {"rotary_dim": 4},
    "gpt_neo": {
        "attention_types": [[["local", "global", "local"], 1]],
        "window_size": WINDOW,
        "num_layers": LAYERS,
    },
    "opt": {"ffn_dim": 48, "word_embed_proj_dim": WIDTH},
    "falcon": {},
    "llama": _GROUPED,
    "mistral": _WINDOWED,
    "mixtral": _WINDOWED | _EXPERTS,
    "qwen2": _WINDOWED | {"use_sliding_window": True, "max_window_layers": 1},
    "qwen3": _GROUPED | {"head_dim": 12},
    "qwen3_moe": _GROUPED
    | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "gemma": _GROUPED | {"head_dim": 12},
    "gemma2": _WINDOWED
    | {"head_dim": 12, "attn_logit_softcapping": 0.1, "final_logit_softcapping": 1.0},
    "gemma3_text": _WINDOWED | _MIXED | {"head_dim": 12},
    "olmo2": _GROUPED,
    "olmo3": _WINDOWED | _MIXED,
    "phi": {},
    "phi3": _WINDOWED,
    "gpt_oss": _WINDOWED | _MIXED | _EXPERTS | {"head_dim": 8},
    "granite": _GROUPED | {"logits_scaling": 2.0, "residual_multiplier": 0.5},
    "cohere": _GROUPED,
    "starcoder2": _WINDOWED,
    "stablelm": _GROUPED,
    "smollm3": _GROUPED | {"no_rope_layer_interval": 2},
    "bloom": {},
    "mamba": {"state_size": 4},
}
MASKED = {
    "bert": {},
    "roberta": {},
    "distilbert": {"hidden_dim": 48},
    "modernbert": {"local_attention": WINDOW, "cls_token_id": 0, "sep_token_id": 2},
    "electra": {"embedding_size": 16},
    "deberta-v2": {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]},
    "albert": {"embedding_size": 16},
    "longformer": {"attention_window": WINDOW},
    "squeezebert": {"embedding_size": WIDTH},
}


def build(family, **changes):
    options = {
        "hidden_size": WIDTH,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "intermediate_size": 48,
        "vocab_size": VOCABULARY,
        "max_position_embeddings": 80,
        "bos_token_id": 0,
        "pad_token_id": 1,
        "eos_token_id": 2,
    }
    config = transformers.AutoConfig.for_model(
        family, **options | (CAUSAL | MASKED)[family] | changes
    )
    auto = (
        transformers.AutoModelForCausalLM if family in CAUSAL else transformers.AutoModelForMaskedLM
    )
    torch.manual_seed(0)
    network = auto.from_config(config, attn_implementation="eager")
    with torch.no_grad():  # biases and norms too, which would otherwise hide a slip at 0 or 1
        for weight in network.parameters():
            weight.add_(0.12 * torch.randn_like(weight))
    return network.eval()


network_of = cache(build)
