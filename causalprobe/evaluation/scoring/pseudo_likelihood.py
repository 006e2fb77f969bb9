"""A masked model's pseudo-log-likelihood, with a word's later tokens masked too.

    PLL = Σ_t log p(token t | the sentence with t, and the rest of t's word, masked)

(Salazar et al. 2020; Kauf and Ivanova 2023). Each masked copy is read at one position, so the
last block and the output matrix run only there, and a copy that several sentences share runs once.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import LogProbs
from causalprobe.engine.portions import read_words
from causalprobe.evaluation.items.differences import is_unspaced
from causalprobe.prompts.tokens import Tokenized

HELD_TOKENS = 2**22  # of masked copies at a time


def _masked_spans(model: LanguageModel, tokenized: Tokenized) -> Iterator[tuple[int, int]]:
    """Each token of the text, with where its word ends."""
    word = model.word_ids(tokenized.text)
    end = len(word)
    for at in reversed(range(len(word))):
        if word[at] is not None:
            yield at, end
        start = tokenized.offsets[at][0]
        # Some tokenizers take all that stands between two spaces for a word.
        is_new_character = start >= tokenized.offsets[at - 1][1] and is_unspaced(
            tokenized.text[start:]
        )
        if word[at] != word[at - 1] or is_new_character:
            end = at


def _portions(sentences: Sequence[Tokenized]) -> Iterator[list[int]]:
    """Sentences that are alike stay together, since they share the most copies."""
    portion, size = [], 0
    for index in sorted(
        range(len(sentences)), key=lambda i: (len(sentences[i].ids), sentences[i].ids)
    ):
        portion.append(index)
        if (size := size + len(sentences[index].ids) ** 2) > HELD_TOKENS:
            yield portion
            portion, size = [], 0
    yield portion


def pseudo_log_probs(
    model: LanguageModel, sentences: Sequence[Tokenized], advance: Callable[[int], None]
) -> list[np.ndarray]:
    """For each sentence (T,), in nats; NaN at the tokens that the tokenizer added.

    `advance` is told how many tokens are done.
    """
    log_probs = [np.full(len(tokenized.ids), np.nan) for tokenized in sentences]
    mask = model.tokenizer.mask_token_id
    for portion in _portions(sentences):
        copies, places = [], []
        for index in portion:
            ids = sentences[index].ids
            spans = list(_masked_spans(model, sentences[index]))
            copies += [(*ids[:at], *[mask] * (end - at), *ids[end:]) for at, end in spans]
            places += [(index, at) for at, _ in spans]
            advance(len(ids) - len(spans))
        positions = [at for _, at in places]
        targets = [[sentences[index].ids[at]] for index, at in places]
        for done, values in read_words(model, copies, positions, targets, LogProbs):
            for copy, value in zip(done, values[:, 0].tolist(), strict=True):
                index, at = places[copy]
                log_probs[index][at] = value
            advance(len(done))
    return log_probs
