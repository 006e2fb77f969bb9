"""The unmodified transformers model with a plain forward hook."""

import torch
import transformers


def unmodified(name):
    return transformers.AutoModelForMaskedLM.from_pretrained(name, dtype=torch.float32).eval()


def unmodified_decoder(name):
    """Eager, since transformers' default attention leaves out Gemma 2's cap on the scores."""
    return transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation="eager"
    ).eval()


@torch.no_grad()
def hooked_next_logits(model, ids, layer, verb, replacements):
    """As `hooked_logits` for a causal model, with a hook on the input of a block."""
    base = getattr(model.base_model, "decoder", model.base_model)
    block = (base.h if hasattr(base, "h") else base.layers)[layer]

    def put(_module, inputs):
        hidden = inputs[0].clone()
        for position, vectors in replacements.items():
            hidden[:, position] = vectors.to(hidden.dtype)
        return (hidden, *inputs[1:])

    count = len(next(iter(replacements.values())))
    with block.register_forward_pre_hook(put):
        return model(input_ids=torch.tensor([ids] * count)).logits[:, verb - 1]


def _site(model, layer):
    """The module that puts out the layer, and which of its calls does."""
    base = model.base_model
    if model.config.model_type == "albert":
        return (
            (base.encoder.albert_layer_groups[0], layer)
            if layer
            else (base.encoder.embedding_hidden_mapping_in, 1)
        )
    if layer == 0:
        return getattr(base, "embeddings_project", base.embeddings), 1
    if model.config.model_type == "squeezebert":  # its blocks are called past their hooks
        return base.encoder.layers[layer - 1].output, 1
    blocks = (
        base.layers
        if hasattr(base, "layers")
        else (getattr(base, "encoder", None) or base.transformer).layer
    )
    return blocks[layer - 1], 1


@torch.no_grad()
def hooked_logits(model, ids, layer, verb, replacements):
    """Logits at the verb, (n, vocabulary). `replacements` maps a position to its (n, W) vectors."""
    module, wanted = _site(model, layer)
    calls = []

    def put(_module, _inputs, output):
        calls.append(None)
        if len(calls) == wanted:
            for position, vectors in replacements.items():
                hidden = output[0] if isinstance(output, tuple) else output
                if layer and model.config.model_type == "squeezebert":
                    hidden = hidden.transpose(1, 2)
                hidden[:, position] = vectors.to(hidden.dtype)

    count = len(next(iter(replacements.values())))
    with module.register_forward_hook(put):
        return model(input_ids=torch.tensor([ids] * count)).logits[:, verb]
