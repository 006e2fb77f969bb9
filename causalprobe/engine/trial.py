"""Running a model on one sentence as it is loaded, so that it fails before any long work."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from causalprobe.engine.checkpoints import Checkpoint
from causalprobe.engine.core import Engine
from causalprobe.engine.devices import input_device, is_out_of_memory
from causalprobe.engine.fingerprint import fingerprint
from causalprobe.engine.identity import Identity
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.networks import Unpatchable, predicts_next
from causalprobe.engine.passes import Activations, Logits, LogProbs, Passes, Read, Replace
from causalprobe.engine.precision import precision_of, widened
from causalprobe.errors import InputError, first_line

TOKENS = 64
LOOKING_AHEAD = 0.02  # a change in log-probability that rounding does not explain


class FailsInHalf(InputError):
    """The model cannot be run in the half precision that it has."""


def _sentence(model: LanguageModel) -> tuple[list[int], int]:
    """Its tokens, and the position whose output predicts a word."""
    if model.causal:
        ids = model.encode("the dog near the king is here").ids
        return ids, len(ids) - 3
    ids = model.encode(f"the dog {model.tokenizer.mask_token} here").ids
    return ids, ids.index(model.tokenizer.mask_token_id)


def _trial(model: LanguageModel) -> Tensor:
    """Log-probabilities from each kind of pass: clean, patched, and of whole sentences."""
    (ids, at), engine = _sentence(model), model.engine
    for layer in range(model.layers):
        engine.require(engine.layer(layer))
    site = engine.layer(max(0, model.layers - 3))
    (donors,) = engine.run(Passes([ids], reads=[Activations(site, 0, [at, at, -1])]))
    prompts = np.array([ids, [*ids[:-2], ids[1], ids[2]]])  # they part before their ends
    tokens = np.arange(min(TOKENS, len(model.vocabulary)))
    reads: list[Read] = [Logits([0, 2, 3], at, tokens, reduce=lambda x, _: x.log_softmax(1))]
    if model.causal:
        reads.append(LogProbs([[0], [1]], range(len(ids) - 1), prompts[:, 1:, None]))
    patch = Replace(site, [2, 3, 3], [at - 1, at - 1, at], donors)
    results = engine.run(Passes(prompts.tolist(), prompt=[0, 1, 0, 0], edits=[patch], reads=reads))
    log_probs = torch.cat([x.flatten() for x in results]).cpu()
    if not log_probs.isfinite().all():
        raise InputError("its output is not finite")
    if model.causal and model.precision == "float32":
        first, second = results[1][:, :-2]
        if not torch.allclose(first, second, atol=LOOKING_AHEAD):
            raise InputError("its predictions depend on later words")
    return log_probs


def in_float32(name: str, identity: Identity, tokenizer: Any) -> Tensor:
    """The trial under plain hooks."""
    network, causal = identity.network, predicts_next(identity.network)
    try:
        engine = Engine(widened(network), causal=causal, name="it", only_hooks=True)
        return _trial(LanguageModel(name, None, identity, tokenizer, engine, "float32"))
    except Exception as error:  # each architecture raises its own
        if is_out_of_memory(error):
            raise
        raise Unpatchable(
            f"{name}, a {network.config.model_type} model, cannot be run and intervened on "
            f"({first_line(error)})."
        ) from error


def runnable(
    name: str, revision: str | None, identity: Identity, tokenizer: Any, exact: Tensor
) -> LanguageModel:
    """The model, with how far its precision takes it from `exact`, the trial `in_float32`."""
    network, precision = identity.network, precision_of(identity.network)
    try:
        engine = Engine(network, causal=predicts_next(network), name=name)
        model = LanguageModel(name, revision, identity, tokenizer, engine, precision)
        if precision != "float32":
            model.precision_error = (_trial(model) - exact).abs().max().item()
    except Exception as error:  # each architecture raises its own
        if precision == "float32":
            raise
        raise FailsInHalf(
            f"{name} does not run in {precision} on {input_device(network)} ({first_line(error)})"
        ) from error
    return model


def scorable(checkpoint: Checkpoint, device: torch.device) -> LanguageModel | None:
    """As a masked model in float32, if it has all its parts and a clean pass works, as in BART."""
    name, tokenizer = checkpoint.name, checkpoint.tokenizer
    try:
        network = checkpoint.read("float32", {"device_map": device}, as_masked=True)
        identity = Identity(network, fingerprint(network, tokenizer))
        engine = Engine(network, causal=False, name=name, only_hooks=True)
        model = LanguageModel(name, checkpoint.commit, identity, tokenizer, engine, "float32")
        ids, at = _sentence(model)
        (logits,) = engine.run(Passes([ids], reads=[Logits(0, at)]))
    except Exception:  # each architecture raises its own, and the first refusal names the cause
        return None
    return model if logits.isfinite().all() else None
