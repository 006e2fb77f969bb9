"""What a model that the user has in memory must be."""

from typing import Any

import transformers

from causalprobe.engine.checkpoints import check_single_stack, check_tokenizer
from causalprobe.engine.precision import PRECISIONS, precision_of
from causalprobe.errors import InputError

# These of peft's adapters act in its wrapper, and not in the model's own modules.
_OUTSIDE = ("XLORA", "POLY")


def unwrapped(network: Any) -> Any:
    """transformers' model, inside the wrappers of torch.compile, of peft and of parallel training."""
    if isinstance(network, transformers.PreTrainedModel):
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
    masked, causal = (
        transformers.MODEL_FOR_MASKED_LM_MAPPING,
        transformers.MODEL_FOR_CAUSAL_LM_MAPPING,
    )
    if kind in masked and isinstance(network, masked[kind]):
        return False
    if network.can_generate() or (kind in causal and isinstance(network, causal[kind])):
        return True
    raise InputError(
        f"A {type(network).__name__} is not a masked or a causal language model of transformers'; "
        "load it with AutoModelForMaskedLM or AutoModelForCausalLM."
    )


def check_network(name: str, network: Any, tokenizer: Any) -> None:
    check_single_stack(name, network.config)
    check_tokenizer(name, tokenizer, network.config, predicts_next(network))
    if precision_of(network) not in PRECISIONS:
        raise InputError(f"{name} is in {precision_of(network)}, not in {', '.join(PRECISIONS)}.")
