"""Masked models that can be scored although no layer of theirs can be patched, such as BART."""

from pathlib import Path
from typing import Any

import torch
import transformers

from causalprobe.engine.checkpoints import _check_tokenizer, _quiet, cached_commit
from causalprobe.engine.devices import choose_device
from causalprobe.engine.general import General
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.loading import as_model, full_name
from causalprobe.errors import InputError
from causalprobe.progress import note


def _whole(name: str, revision: str | None, device: torch.device) -> LanguageModel | None:
    """The model in float32, if it has all its parts and a clean pass works."""
    source: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    try:
        with _quiet(bars=not Path(name).is_dir()):
            network, report = transformers.AutoModelForMaskedLM.from_pretrained(
                name, dtype=torch.float32, output_loading_info=True, **source
            )
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source)
        _check_tokenizer(name, tokenizer, network.config)
        encoder = General(network.eval().requires_grad_(False).to(device))
        commit = cached_commit(name, revision)
        model = LanguageModel(name, commit, "", tokenizer, encoder, device, "float32")
        ids = model.encode(f"the dog {tokenizer.mask_token} here").ids
        ((_, logits),) = model.predict([ids], [ids.index(tokenizer.mask_token_id)], [0])
    except Exception:  # each architecture raises its own, and the first refusal names the cause
        return None
    return model if logits.isfinite().all() and not report["missing_keys"] else None


def for_scoring(
    model: str | Path | LanguageModel,
    *,
    device: str,
    revision: str | None,
    precision: str,
    start_token: bool,
) -> LanguageModel:
    """`as_model`, less the refusals that matter only to an intervention."""
    try:
        return as_model(model, device, revision, precision=precision, start_token=start_token)
    except InputError:
        name = full_name(str(model))
        was_found = cached_commit(name, revision) or (Path(name).is_dir() and revision is None)
        if not was_found or precision not in ("auto", "float32"):
            raise
        if not (whole := _whole(name, revision, choose_device(device))):
            raise
    note(f"{name} cannot be intervened on, but it can be scored, on the slower general path.")
    return whole
