"""Making a network ready to run, and measuring what its precision costs."""

from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor

from causalprobe.engine.bert import Bert, DistilBert, Roberta
from causalprobe.engine.decoder_families import Gemma, Gemma2, Gemma3, Gpt2, GptNeoX, Llama
from causalprobe.engine.devices import input_device
from causalprobe.engine.encoder import Encoder
from causalprobe.engine.general import general
from causalprobe.engine.identity import Identity
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.modernbert import ModernBert
from causalprobe.engine.networks import predicts_next
from causalprobe.engine.precision import precision_of, widened
from causalprobe.engine.trial import on_best_path, trial
from causalprobe.engine.twin import set_attention, twin
from causalprobe.errors import InputError

FAMILIES: dict[str, type[Encoder]] = {
    "bert": Bert,
    "roberta": Roberta,
    "xlm-roberta": Roberta,
    "camembert": Roberta,
    "distilbert": DistilBert,
    "modernbert": ModernBert,
    "gpt2": Gpt2,
    "gpt_neox": GptNeoX,
    "llama": Llama,
    "qwen2": Llama,
    "qwen3": Llama,
    "gemma": Gemma,
    "gemma2": Gemma2,
    "gemma3_text": Gemma3,
}


class Reference(NamedTuple):
    """What a model does in float32."""

    path: type[Encoder]
    log_probs: Tensor


class FailsInHalf(InputError):
    """The model cannot be run in the half precision that it has."""


def _twin(network: Any) -> Any:
    copied = twin(network)
    if getattr(copied.config.get_text_config(), "attn_logit_softcapping", None):
        set_attention(copied, "eager")  # the default leaves that cap out
    return copied


def in_float32(name: str, identity: Identity, tokenizer: Any) -> Reference:
    network = widened(_twin(identity.network))
    causal, family = predicts_next(network), FAMILIES.get(network.config.model_type)
    is_known = family is not None and family.causal == causal
    encoder = family(network) if family and is_known else general(network, causal)
    model = LanguageModel(
        name, None, identity, tokenizer, encoder, input_device(network), "float32"
    )
    model, log_probs = on_best_path(model)
    return Reference(type(model.encoder), log_probs)


def runnable(
    name: str, revision: str | None, identity: Identity, tokenizer: Any, reference: Reference
) -> LanguageModel:
    network = _twin(identity.network)
    device, precision = input_device(network), precision_of(network)
    model = LanguageModel(
        name, revision, identity, tokenizer, reference.path(network), device, precision
    )
    if precision == "float32":
        return model
    try:
        return replace(
            model, precision_error=(trial(model) - reference.log_probs).abs().max().item()
        )
    except InputError as cause:
        raise FailsInHalf(f"{name} does not run in {precision} on {device} ({cause})") from cause
