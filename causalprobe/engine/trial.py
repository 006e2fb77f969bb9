"""Running a model on one sentence as it is loaded, so that it fails before any long work."""

import numpy as np
import torch
from torch import Tensor

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import Activations, Logits, LogProbs, Passes, Read, Replace
from causalprobe.errors import InputError

TOKENS = 64
LOOKING_AHEAD = 0.02  # a change in log-probability that rounding does not explain


def _sentence(model: LanguageModel) -> tuple[list[int], int]:
    """Its tokens, and the position whose output predicts a word."""
    if model.causal:
        ids = model.encode("the dog near the king is here").ids
        return ids, len(ids) - 3
    ids = model.encode(f"the dog {model.tokenizer.mask_token} here").ids
    return ids, ids.index(model.tokenizer.mask_token_id)


def trial(model: LanguageModel) -> Tensor:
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
