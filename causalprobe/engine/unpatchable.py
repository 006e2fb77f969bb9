"""Masked models that can be scored although no layer of theirs can be patched, such as BART."""

from pathlib import Path

import torch

from causalprobe.engine.checkpoints import Checkpoint, cached_commit
from causalprobe.engine.core import Engine
from causalprobe.engine.devices import choose_device
from causalprobe.engine.fingerprint import fingerprint
from causalprobe.engine.identity import Identity
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.loading import as_model, batched, full_name
from causalprobe.engine.passes import Logits, Passes
from causalprobe.errors import InputError
from causalprobe.progress import note


def _whole(name: str, revision: str | None, device: torch.device) -> LanguageModel | None:
    """The model in float32, if it has all its parts and a clean pass works."""
    try:
        checkpoint = Checkpoint(name, revision)
        checkpoint.causal = False
        network, tokenizer = (
            checkpoint.read("float32", {"device_map": device}),
            checkpoint.tokenizer,
        )
        identity = Identity(network, fingerprint(network, tokenizer))
        engine = Engine(network, causal=False, name=name, only_hooks=True)
        model = LanguageModel(name, checkpoint.commit, identity, tokenizer, engine, "float32")
        ids = model.encode(f"the dog {tokenizer.mask_token} here").ids
        (logits,) = engine.run(Passes([ids], reads=[Logits(0, ids.index(tokenizer.mask_token_id))]))
    except Exception:  # each architecture raises its own, and the first refusal names the cause
        return None
    return model if logits.isfinite().all() else None


def for_scoring(
    model: str | Path | LanguageModel,
    *,
    device: str,
    revision: str | None,
    precision: str,
    batch_tokens: int | None,
    start_token: bool,
    start: str | None,
) -> LanguageModel:
    """`as_model`, less the refusals that matter only to an intervention."""
    try:
        return as_model(
            model,
            device,
            revision,
            precision=precision,
            batch_tokens=batch_tokens,
            start_token=start_token,
            start=start,
        )
    except InputError:
        if isinstance(model, LanguageModel) or start is not None:
            raise
        name = full_name(model)
        was_found = cached_commit(name, revision) or (Path(name).is_dir() and revision is None)
        if not was_found or precision not in ("auto", "float32"):
            raise
        if not (whole := _whole(name, revision, choose_device(device))):
            raise
    note(f"{name} cannot be intervened on, but it can be scored, on the slower hooks rung.")
    return batched(whole, batch_tokens)
