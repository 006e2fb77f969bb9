"""Finding a model by hub name or folder, and choosing the path that runs it."""

import hashlib
from pathlib import Path
from typing import Any

import torch

from causalprobe.errors import InputError
from causalprobe.models.bert import Bert, DistilBert, Roberta
from causalprobe.models.checkpoints import cached_commit, read_checkpoint
from causalprobe.models.devices import choose_device
from causalprobe.models.encoder import Encoder
from causalprobe.models.general import General
from causalprobe.models.language_model import LanguageModel
from causalprobe.models.modernbert import ModernBert
from causalprobe.models.trial import in_float16, on_best_path

FAMILIES: dict[str, type[Encoder]] = {
    "bert": Bert,
    "roberta": Roberta,
    "xlm-roberta": Roberta,
    "camembert": Roberta,
    "distilbert": DistilBert,
    "modernbert": ModernBert,
}
# The hub's oldest models have a short name and a full one; one spelling avoids a second download.
_OWNERS = {
    "bert-": "google-bert",
    "roberta-": "FacebookAI",
    "xlm-roberta-": "FacebookAI",
    "distilbert-": "distilbert",
}


def full_name(name: str | Path) -> str:
    name = str(name)
    if "/" in name or Path(name).exists():
        return name
    return next((f"{owner}/{name}" for p, owner in _OWNERS.items() if name.startswith(p)), name)


def _fingerprint(model: Any) -> str:
    """A hash of a slice of every weight in the encoder: quick, and changed by fine-tuning."""
    digest = hashlib.sha256()
    for _, weight in sorted(model.base_model.named_parameters()):
        flat = weight.flatten()
        digest.update(flat[:: max(1, len(flat) // 1021)].numpy().tobytes())
    return digest.hexdigest()[:16]


def load_model(
    name: str | Path, *, device: str = "auto", precision: str = "auto", revision: str | None = None
) -> LanguageModel:
    """Load a masked language model by hub name or from a folder.

    `precision` is that of the blocks after an intervention: float32 on a CPU and float16 on a
    GPU unless given. Half-precision checkpoints are widened to float32 first. `revision` is a
    branch, tag or commit on the hub; the model's own `revision` is the commit that was loaded.
    """
    if precision not in ("auto", "float32", "float16"):
        raise InputError(f"The precision is {precision!r}; choose auto, float32 or float16.")
    where = choose_device(device)
    name = full_name(name)
    network, tokenizer = read_checkpoint(name, revision)
    fingerprint = _fingerprint(network)
    try:
        network.to(where)
    except torch.OutOfMemoryError as error:
        raise InputError(
            f"{name} does not fit in the memory of {where}; try --device cpu."
        ) from error
    encoder = FAMILIES.get(network.config.model_type, General)(network)
    commit = cached_commit(name, revision)
    model = on_best_path(
        LanguageModel(name, commit, fingerprint, tokenizer, encoder, where, "float32")
    )
    if precision == "float16" or (precision == "auto" and where.type == "cuda"):
        return in_float16(model, required=precision == "float16")
    return model


def as_model(
    model: str | Path | LanguageModel, device: str = "auto", revision: str | None = None
) -> LanguageModel:
    return (
        model
        if isinstance(model, LanguageModel)
        else load_model(model, device=device, revision=revision)
    )
