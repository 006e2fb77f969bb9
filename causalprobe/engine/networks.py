"""What a transformers model and its tokenizer must be."""

from typing import Any

from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_MASKED_LM_MAPPING, PreTrainedModel

from causalprobe.errors import InputError

# These of peft's adapters act in its wrapper, and not in the model's own modules.
_OUTSIDE = ("XLORA", "POLY")


class Unpatchable(InputError):
    """The model's layers cannot be intervened on."""


def unwrapped(network: Any) -> Any:
    """transformers' model, inside the wrappers of torch.compile, of peft and of parallel training."""
    if isinstance(network, PreTrainedModel):
        return network
    if hasattr(type(network), "get_base_model"):
        for name, adapter in network.peft_config.items():
            is_invoked = getattr(adapter, "alora_invocation_tokens", None)
            if adapter.is_prompt_learning or adapter.peft_type in _OUTSIDE or is_invoked:
                raise InputError(
                    f"The adapter {name!r} ({adapter.peft_type.value}) acts outside the model's "
                    "modules, where it would be left out. Adapters such as LoRA and IA³ can be used."
                )
        return unwrapped(network.get_base_model())
    if list(network._modules) in (["_orig_mod"], ["module"]):
        return unwrapped(next(network.children()))
    raise InputError(f"A {type(network).__name__} is not one of transformers' models.")


def predicts_next(network: Any) -> bool:
    """Whether it is a causal language model, and not a masked one."""
    kind = type(network.config)
    if isinstance(network, MODEL_FOR_MASKED_LM_MAPPING.get(kind, ())):
        return False
    if network.can_generate() or isinstance(network, MODEL_FOR_CAUSAL_LM_MAPPING.get(kind, ())):
        return True
    raise InputError(
        f"A {type(network).__name__} is not a masked or a causal language model of transformers'; "
        "load it with AutoModelForMaskedLM or AutoModelForCausalLM."
    )


def check_single_stack(name: str, config: Any) -> None:
    if config.is_encoder_decoder:
        raise Unpatchable(
            f"{name} is an encoder-decoder model, and only a single stack of layers can be studied."
        )


def check_tokenizer(name: str, tokenizer: Any, config: Any, causal: bool) -> None:
    if not getattr(tokenizer, "is_fast", False):
        raise InputError(f"{name} needs a fast tokenizer.")
    if tokenizer.mask_token_id is None and not causal:
        raise InputError(f"{name} needs a fast tokenizer with a mask token.")
    vocabulary_size = config.get_text_config().vocab_size
    # Without its files, transformers makes up a tokenizer of little but special tokens.
    tokens = tokenizer.vocab_size
    if tokens < vocabulary_size / 10:
        raise InputError(
            f"{name} lacks its tokenizer's files: the tokenizer has {tokens:,} tokens and the "
            f"model {vocabulary_size:,}. Save it beside the weights with `save_pretrained`."
        )
    if tokens > vocabulary_size:
        raise InputError(
            f"{name} has another model's tokenizer: it has {tokens:,} tokens and the model only "
            f"{vocabulary_size:,}."
        )
