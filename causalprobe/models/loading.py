"""Finding a model by hub name or folder, and choosing the path that runs it."""

import hashlib
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import try_to_load_from_cache

from causalprobe.errors import InputError, first_line
from causalprobe.models.bert import Bert, DistilBert, Roberta
from causalprobe.models.compute import choose_device
from causalprobe.models.encoder import Encoder
from causalprobe.models.general import General
from causalprobe.models.masked_lm import MaskedLM
from causalprobe.models.modernbert import ModernBert
from causalprobe.progress import note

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


def _from_pretrained(name: str, revision: str | None) -> tuple[Any, Any]:
    if name.startswith((".", "/", "~")) and not Path(name).is_dir():
        raise InputError(f"The model folder {name} does not exist.")
    if revision is not None and Path(name).is_dir():
        raise InputError(f"{name} is a folder, and only a model on the hub has revisions.")
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if _cached_commit(name, revision) or Path(name).is_dir():
        logging.disable_progress_bar()  # bars are for downloads
    try:
        model, report = transformers.AutoModelForMaskedLM.from_pretrained(
            name,
            revision=revision,
            dtype=torch.float32,
            output_loading_info=True,
            trust_remote_code=False,
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            name, revision=revision, trust_remote_code=False
        )
    except Exception as error:  # the hub, the network and each weight format raise their own
        raise InputError(
            f"Cannot load {name} as a masked language model from a folder or the Hugging Face "
            f"hub ({first_line(error)})."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
    if report["missing_keys"]:
        raise InputError(
            f"{name} lacks weights such as {min(report['missing_keys'])}, which would be random: "
            "it needs its masked-language-model head."
        )
    if tokenizer.mask_token_id is None or not tokenizer.is_fast:
        raise InputError(f"{name} needs a fast tokenizer with a mask token.")
    return model.eval().requires_grad_(False), tokenizer


def _cached_commit(name: str, revision: str | None) -> str | None:
    try:
        config = (
            None
            if Path(name).is_dir()
            else try_to_load_from_cache(name, "config.json", revision=revision)
        )
    except ValueError:  # not a valid hub name
        return None
    return Path(config).parent.name if isinstance(config, str) else None


@torch.no_grad()
def _reproduces(encoder: Encoder, tokenizer: Any) -> bool:
    """Whether the fast path gives the model's own logits: a config can alter a family's block."""
    ids = torch.tensor([tokenizer(f"the {tokenizer.mask_token} is here")["input_ids"]])
    tokens = torch.arange(min(64, encoder.model.config.vocab_size))
    ours = torch.nn.functional.linear(
        encoder.features(ids, torch.tensor([2])), *encoder.output_rows(tokens)
    )
    return torch.allclose(ours, encoder.model(input_ids=ids).logits[:, 2, tokens], atol=2e-3)


def load_model(
    name: str | Path, *, device: str = "auto", precision: str = "auto", revision: str | None = None
) -> MaskedLM:
    """Load a masked language model by hub name or from a folder.

    `precision` is that of the blocks after an intervention: float32 on a CPU and float16 on a
    GPU unless given. Half-precision checkpoints are widened to float32 first. `revision` is a
    branch, tag or commit on the hub; the model's own `revision` is the commit that was loaded.
    """
    where = choose_device(device)
    if precision == "auto":
        precision = "float16" if where.type == "cuda" else "float32"
    if precision not in ("float32", "float16"):
        raise InputError(f"The precision is {precision!r}; choose auto, float32 or float16.")
    name = full_name(name)
    model, tokenizer = _from_pretrained(name, revision)
    encoder = FAMILIES.get(model.config.model_type, General)(model)
    if not (encoder.fast and _reproduces(encoder, tokenizer)):
        encoder = General(model)
        note(f"{name} has no fast path, so it runs on the slower general path.")
    fingerprint = _fingerprint(model)
    model.to(where)
    if where.type == "cuda":
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    return MaskedLM(
        name, _cached_commit(name, revision), fingerprint, tokenizer, encoder, where, precision
    )


def as_model(
    model: str | Path | MaskedLM, device: str = "auto", revision: str | None = None
) -> MaskedLM:
    return (
        model
        if isinstance(model, MaskedLM)
        else load_model(model, device=device, revision=revision)
    )
