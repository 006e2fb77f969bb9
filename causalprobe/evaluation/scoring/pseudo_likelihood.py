"""A masked model's pseudo-log-likelihood, with a word's later tokens masked too.

    PLL = Σ_t log p(token t | the sentence with t, and the rest of t's word, masked)

(Salazar et al. 2020; Kauf and Ivanova 2023). Each masked copy is read at one position, so the
last block and the output matrix run only there, and a copy that several sentences share runs once.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from causalprobe.engine.language_model import LanguageModel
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
        askers = defaultdict(list)
        for index in portion:
            ids = sentences[index].ids
            spans = list(_masked_spans(model, sentences[index]))
            for at, end in spans:
                askers[at, (*ids[:at], *[mask] * (end - at), *ids[end:])].append(index)
            advance(len(ids) - len(spans))
        copies = sorted(askers)  # by position, so that a batch is read at few
        positions = [at for at, _ in copies]
        for batch, logits in model.predict([c[1] for c in copies], positions, model.vocabulary):
            asked = [
                (row, index, positions[copy])
                for row, copy in enumerate(batch)
                for index in askers[copies[copy]]
            ]
            rows = [row for row, _, _ in asked]
            targets = [sentences[index].ids[at] for _, index, at in asked]
            values = logits[rows, targets] - logits.logsumexp(1)[rows]
            for (_, index, at), value in zip(asked, values.tolist(), strict=True):
                log_probs[index][at] = value
            advance(len(asked))
    return log_probs
