"""Running a model on one sentence as it is loaded, so that it fails before any long work."""

from dataclasses import replace

import torch
from torch import Tensor

from causalprobe.errors import InputError, first_line
from causalprobe.models.general import General
from causalprobe.models.language_model import LanguageModel
from causalprobe.models.patch import Patch, Paused
from causalprobe.progress import note

TOLERANCE = 2e-3  # on logits


def _finite(logits: Tensor) -> Tensor:
    if not logits.isfinite().all():
        raise InputError("its output is not finite")
    return logits


def _logits(model: LanguageModel) -> Tensor:
    """Logits from each kind of pass: clean, and patched at one position and at two."""
    config = model.encoder.model.config
    ids = model.tokenizer(f"the dog {model.tokenizer.mask_token} here")["input_ids"]
    verb = ids.index(model.tokenizer.mask_token_id)
    tokens = range(min(64, config.vocab_size))
    ((_, clean),) = model.predict([ids], [verb], tokens)
    logits = [_finite(clean)]

    # Three blocks remain, since the first, the last and those between each have their own code.
    layer = max(0, model.layers - 3)
    ((_, (hidden,)),) = model.hidden_states([ids], [layer], threads=1)
    paused = Paused(torch.tensor(ids, device=model.device), hidden, layer, verb)
    # One shortcut is taken only with as many samples as heads.
    samples = config.num_attention_heads if model.encoder.fast else 1
    donors = hidden[[verb, -1]].expand(samples, -1, -1)
    patches = Patch((verb - 1,), donors[:, :1]), Patch((verb - 1, verb), donors)
    read = model.reader(tokens)
    logits += [_finite(model.patch(paused, patch, read)[-1:]) for patch in patches]
    return torch.cat(logits)


def _trial(model: LanguageModel) -> Tensor:
    """`_logits`, or an InputError that holds only the cause."""
    try:
        return _logits(model)
    except Exception as error:  # each architecture raises its own
        raise InputError(first_line(error)) from error


def on_best_path(model: LanguageModel) -> LanguageModel:
    """Keep the fast path only if it agrees with a hook: a config can alter a family's block."""
    general = replace(model, encoder=General(model.encoder.model))
    try:
        expected = _trial(general)
    except InputError as cause:
        kind = model.encoder.model.config.model_type
        raise InputError(
            f"{model.name}, a {kind} model, cannot be run and intervened on ({cause})."
        ) from cause
    try:
        if model.encoder.fast and torch.allclose(_trial(model), expected, atol=TOLERANCE):
            return model
    except InputError as cause:
        note(f"The fast path fails on {model.name} ({cause}).")
    note(f"{model.name} has no fast path, so it runs on the slower general path.")
    return general


def in_float16(model: LanguageModel, *, required: bool) -> LanguageModel:
    """The model with float16 after an intervention, if it runs so."""
    try:
        # On a copy, so that work with no intervention does not keep the float16 weights.
        _trial(replace(model, precision="float16"))
    except InputError as cause:
        problem = f"{model.name} does not run in float16 on {model.device} ({cause})"
        if required:
            raise InputError(f"{problem}; use --precision float32.") from cause
        note(f"{problem}, so it runs in float32.")
        return model
    return replace(model, precision="float16")
