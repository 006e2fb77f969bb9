"""The log-probability of every token of a sentence.

A masked model's is pseudo: that of the token when it, and the rest of its word, are masked
(Salazar et al. 2020; Kauf and Ivanova 2023). Each masked copy is read at one position, so the
last block and the output matrix run only there, and a copy that several sentences share runs once.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import LogProbs
from causalprobe.engine.portions import read_portions
from causalprobe.evaluation.items.differences import is_unspaced
from causalprobe.progress import progress
from causalprobe.prompts.tokens import Tokenized

HELD_TOKENS = 2**22  # of prompts at a time, since a sentence of T tokens has T masked copies


class _Pass(NamedTuple):
    sentence: Tokenized
    prompt: Sequence[int]
    scored: Sequence[int]  # the positions of the tokens that it predicts


def _passes(model: LanguageModel, sentence: Tokenized) -> Iterator[_Pass]:
    ids, end = sentence.ids, len(sentence.ids)
    if model.causal:
        if end > 1:  # nothing predicts the first token
            yield _Pass(sentence, ids[:-1], range(1, end))
        return
    word, mask = model.word_ids(sentence.text), model.tokenizer.mask_token_id
    for at in reversed(range(end)):
        if word[at] is not None:
            yield _Pass(sentence, (*ids[:at], *[mask] * (end - at), *ids[end:]), [at])
        # Some tokenizers take all that stands between two spaces for a word.
        start = sentence.offsets[at][0]
        is_new_character = start >= sentence.offsets[at - 1][1]
        if word[at] != word[at - 1] or (is_new_character and is_unspaced(sentence.text[start:])):
            end = at


def _reads(model: LanguageModel, passes: Sequence[_Pass], portion: np.ndarray) -> list[LogProbs]:
    entries = [
        (row, model.reads_at(at), passes[index].sentence.ids[at])
        for row, index in enumerate(portion)
        for at in passes[index].scored
    ]
    rows, positions, tokens = np.transpose(entries)
    return [LogProbs(rows, positions, tokens[:, None])]


def token_log_probs(model: LanguageModel, sentences: Sequence[Tokenized]) -> dict[str, np.ndarray]:
    """For each text (T,), in nats; NaN at a first token, and at any that the tokenizer added."""
    log_probs = {sentence.text: np.full(len(sentence.ids), np.nan) for sentence in sentences}
    at_a_time = math.ceil(HELD_TOKENS / max([1, *map(len, log_probs.values())]))
    in_order = sorted(sentences, key=lambda x: x.ids)  # neighbours share the most work
    waiting = (own for sentence in in_order for own in _passes(model, sentence))
    total = sum(end > 0 for sentence in sentences for _, end in sentence.offsets)
    with progress("Scoring tokens", total) as advance:
        while passes := list(islice(waiting, at_a_time)):
            prompts, reads = [own.prompt for own in passes], partial(_reads, model, passes)
            for portion, (values,) in read_portions(model, prompts, reads):
                places = ((passes[i].sentence.text, at) for i in portion for at in passes[i].scored)
                for (text, at), value in zip(places, values[:, 0].tolist(), strict=True):
                    log_probs[text][at] = value
                advance(len(values))
    return log_probs
