"""Finding a model by hub name or folder, and choosing the path that runs it."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from causalprobe.arguments import checks_types
from causalprobe.engine.bert import Bert, DistilBert, Roberta
from causalprobe.engine.checkpoints import cached_commit, is_causal, read_checkpoint
from causalprobe.engine.decoder_families import Gemma, Gemma2, Gemma3, Gpt2, GptNeoX, Llama
from causalprobe.engine.devices import choose_device
from causalprobe.engine.encoder import Encoder
from causalprobe.engine.general import general
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.modernbert import ModernBert
from causalprobe.engine.precision import PRECISIONS, convert, widened
from causalprobe.engine.trial import on_best_path, trial
from causalprobe.errors import InputError
from causalprobe.progress import note
from causalprobe.settings import one_of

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
# The hub's oldest models have a short name and a full one; one spelling avoids a second download.
_OWNERS = {
    "bert-": "google-bert",
    "roberta-": "FacebookAI",
    "xlm-roberta-": "FacebookAI",
    "distilbert-": "distilbert",
    "distilgpt2": "distilbert",
    "gpt2": "openai-community",
}


def full_name(name: str | Path) -> str:
    name = str(name)
    # A folder of results is often named after its model, and must not stand in for it.
    if "/" in name or Path(name, "config.json").exists():
        return name
    return next((f"{owner}/{name}" for p, owner in _OWNERS.items() if name.startswith(p)), name)


def _fingerprint(model: Any) -> str:
    """A hash of a slice of every weight in the encoder: quick, and changed by fine-tuning."""
    digest = hashlib.sha256()
    for _, weight in sorted(model.base_model.named_parameters()):
        flat = weight.flatten()
        digest.update(flat[:: max(1, len(flat) // 1021)].float().numpy().tobytes())
    return digest.hexdigest()[:16]


def _encoder(network: Any) -> Encoder:
    family = FAMILIES.get(network.config.model_type)
    causal = is_causal(network.config)
    if family is not None and family.causal == causal:
        return family(network)
    return general(network, causal)


def _converted(model: LanguageModel, precision: str, device: torch.device) -> LanguageModel:
    network = model.encoder.model
    try:
        convert(network, precision, device)
    except torch.OutOfMemoryError as error:
        smaller = "--precision bfloat16 or " if precision == "float32" else ""
        raise InputError(
            f"{model.name} does not fit in the memory of {device}; try {smaller}--device cpu."
        ) from error
    encoder = type(model.encoder)(network)
    return replace(model, encoder=encoder, device=device, precision=precision)


class _FailsInHalf(InputError):
    """The model cannot be run in the half precision that was asked for."""


def _load(
    name: str, revision: str | None, device: torch.device, precision: str, start_token: bool
) -> LanguageModel:
    network, tokenizer = read_checkpoint(name, revision, widen=precision == "float32")
    model = LanguageModel(
        name,
        cached_commit(name, revision),
        _fingerprint(network),
        tokenizer,
        _encoder(network),
        torch.device("cpu"),
        "float32",
        start_token,
    )
    with widened(network):
        model, exact = on_best_path(model)
    model = _converted(model, precision, device)
    if precision == "float32":
        return model
    try:
        return replace(model, precision_error=(trial(model) - exact).abs().max().item())
    except InputError as cause:
        raise _FailsInHalf(f"{name} does not run in {precision} on {device} ({cause})") from cause


@checks_types
def load_model(
    name: str | Path,
    *,
    device: str = "auto",
    precision: str = "auto",
    revision: str | None = None,
    start_token: bool = True,
) -> LanguageModel:
    """Load a masked or a causal language model by hub name or from a folder.

    `precision` is that of the weights and their products: float32 on a CPU and float16 on a GPU
    unless given; or bfloat16. `revision` is a branch, tag or commit on the hub; the model's own
    `revision` is the commit that was loaded. With `start_token`, a causal model's
    sentences get a start token where its tokenizer adds none.
    """
    one_of("precision", precision, ("auto", *PRECISIONS))
    where, name = choose_device(device), full_name(name)
    if precision == "auto" and where.type == "cpu":
        precision = "float32"
    if precision != "auto":
        try:
            model = _load(name, revision, where, precision, start_token)
        except _FailsInHalf as problem:
            raise InputError(f"{problem}; use --precision float32.") from problem
        if model.caution:
            note(f"Warning: {model.caution}")
        return model
    try:
        model = _load(name, revision, where, "float16", start_token)
        if not model.caution:
            return model
        note(f"{name} is off by {model.precision_error:.2g} in float16, so it runs in float32.")
        del model
    except _FailsInHalf as problem:
        note(f"{problem}, so it runs in float32.")
    return _load(name, revision, where, "float32", start_token)


def as_model(
    model: str | Path | LanguageModel,
    device: str = "auto",
    revision: str | None = None,
    *,
    precision: str = "auto",
    start_token: bool = True,
) -> LanguageModel:
    """For work with no intervention, which is float32 on any device unless told otherwise."""
    if isinstance(model, LanguageModel):
        return model if start_token else replace(model, start_token=False)
    precision = "float32" if precision == "auto" else precision
    return load_model(
        model, device=device, precision=precision, revision=revision, start_token=start_token
    )
