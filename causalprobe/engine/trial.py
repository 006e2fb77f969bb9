"""Running a model on one sentence as it is loaded, so that it fails before any long work."""

from dataclasses import replace

import torch
from torch import Tensor

from causalprobe.engine.general import general
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.patch import Patch, Paused
from causalprobe.errors import InputError, first_line
from causalprobe.progress import note

TOLERANCE = 2e-3  # on log-probabilities
ROUNDINGS = 10


def _sentence(model: LanguageModel) -> tuple[list[int], int]:
    """Its tokens, and the position of the word to predict."""
    if model.causal:
        ids = model.encode("the dog near the king is here").ids
        return ids, len(ids) - 2
    ids = model.encode(f"the dog {model.tokenizer.mask_token} here").ids
    return ids, ids.index(model.tokenizer.mask_token_id)


def _finite(x: Tensor) -> Tensor:
    if not x.isfinite().all():
        raise InputError("its output is not finite")
    return x.cpu()


def _scored(model: LanguageModel, ids: list[int]) -> Tensor:
    """Two sentences that part before their ends."""
    scores = dict(model.log_probs([ids, [*ids[:-2], ids[1], ids[2]]]))
    first, second = (_finite(scores[index][1:]) for index in (0, 1))
    if model.precision == "float32" and not torch.allclose(
        first[:-2], second[:-2], atol=10 * TOLERANCE
    ):
        raise InputError("its predictions depend on later words")
    return torch.cat([first, second])


def _log_probs(model: LanguageModel) -> Tensor:
    """From each kind of pass: clean, patched at one position and at two, and of whole sentences."""
    ids, verb = _sentence(model)
    tokens = range(min(64, len(model.vocabulary)))
    ((_, clean),) = model.predict([ids], [verb], tokens)
    logits = [_finite(clean)]

    # Three blocks remain, since the first, the last and those between each have their own code.
    layer = max(0, model.layers - 3)
    ((_, (hidden,)),) = model.hidden_states([ids], [layer], threads=1)
    paused = Paused(torch.tensor(ids, device=model.device), hidden, layer, verb)
    # One shortcut is taken only with as many samples as heads.
    samples = model.config.num_attention_heads if model.encoder.fast else 1
    at = model.reads_at(verb)
    donors = hidden[[at, -1]].expand(samples, -1, -1)
    patches = Patch((at - 1,), donors[:, :1]), Patch((at - 1, at), donors)
    read = model.reader(tokens)
    logits += [_finite(model.patch(paused, patch, read)[-1:]) for patch in patches]
    predicted = torch.cat(logits).log_softmax(1).flatten()
    return torch.cat([predicted, _scored(model, ids)]) if model.causal else predicted


def trial(model: LanguageModel) -> Tensor:
    """`_log_probs`, or an InputError that holds only the cause."""
    try:
        return _log_probs(model)
    except Exception as error:  # each architecture raises its own
        raise InputError(first_line(error)) from error


def _agrees(model: LanguageModel, hooked: LanguageModel, expected: Tensor) -> bool:
    """To `TOLERANCE`, or to float32's own rounding where that is more, as it is in Pythia."""
    difference = (trial(model) - expected).abs().max()
    if difference <= TOLERANCE:
        return True
    # A change in the embeddings' last bits makes every later rounding fall anew.
    embeddings = model.encoder.model.get_input_embeddings()
    with embeddings.register_forward_hook(lambda _module, _inputs, x: x * (1 + 2**-21)):
        rounding = (trial(hooked) - expected).abs().max()
    return bool(difference <= ROUNDINGS * rounding)


def on_best_path(model: LanguageModel) -> tuple[LanguageModel, Tensor]:
    """Keep the fast path only if it agrees with a hook: a config can alter a family's block.

    The hook's `trial` is returned too.
    """
    hooked = replace(model, encoder=general(model.encoder.model, model.causal))
    try:
        expected = trial(hooked)
    except InputError as cause:
        kind = model.encoder.model.config.model_type
        raise InputError(
            f"{model.name}, a {kind} model, cannot be run and intervened on ({cause})."
        ) from cause
    try:
        if model.encoder.fast and _agrees(model, hooked, expected):
            return model, expected
    except InputError as cause:
        note(f"The fast path fails on {model.name} ({cause}).")
    note(f"{model.name} has no fast path, so it runs on the slower general path.")
    return hooked, expected
