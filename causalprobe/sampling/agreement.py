"""Scoring minimal pairs with no intervention."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.models.masked_lm import MaskedLM
from causalprobe.progress import progress
from causalprobe.sampling.metrics import Scorer
from causalprobe.stimuli.pairs import Pair
from causalprobe.stimuli.pieces import Unusable, mask, other_form, split
from causalprobe.stimuli.verbs import english_verbs, read_verbs, verb_list
from causalprobe.store.schema import OUTCOMES

_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class _Question:
    ids: tuple[int, ...]
    position: int
    words: tuple[str, str]  # right, wrong
    tokens: tuple[int, int]
    single_pieces: bool


def _question(pair: Pair, tokenizer: Any, max_pieces: int) -> _Question:
    good, bad = (list(_WORD.finditer(text)) for text in (pair.good, pair.bad))
    differing = [(a, b) for a, b in zip(good, bad, strict=False) if a[0] != b[0]]
    if len(good) != len(bad) or len(differing) != 1:
        raise Unusable("the sentences do not differ in exactly one word")
    ((right, wrong),) = differing
    pieces = split(tokenizer, pair.good)
    position = pieces.position(right.span(), "verb")
    other = other_form(pieces, split(tokenizer, pair.bad), wrong.span(), position)
    whole = {pair.good[a:b].strip() for a, b in pieces.offsets} >= {word[0] for word in good}
    ids = mask(tokenizer, pieces, position, max_pieces)
    return _Question(ids, position, (right[0], wrong[0]), (pieces.ids[position], other), whole)


def score_pairs(model: MaskedLM, pairs: Sequence[Pair], verbs: str | Path | None) -> pd.DataFrame:
    """A row for each pair: its errors, and the reason for any that are missing."""
    known = english_verbs() if verbs is None else set(read_verbs(verbs))
    reasons, questions, plural = [""] * len(pairs), {}, {}
    for index, pair in enumerate(pairs):
        try:
            questions[index] = question = _question(pair, model.tokenizer, model.max_pieces)
        except Unusable as reason:
            reasons[index] = str(reason)
            continue
        words = tuple(word if verbs else word.lower() for word in question.words)
        if pair.plural is not None:
            plural[index] = pair.plural
        elif words in known or words[::-1] in known:
            plural[index] = words not in known
        else:
            reasons[index] = "only sd is scored, as the two words are not a pair on the verb list"

    in_use = [
        questions[i].words[::-1] if many else questions[i].words for i, many in plural.items()
    ]
    scorer = Scorer(
        verb_list(model.tokenizer, verbs, in_use), (q.tokens for q in questions.values())
    )
    askers = defaultdict(list)  # pairs that differ only in their verb share one pass
    for index, question in questions.items():
        askers[question.ids, question.position].append(index)
    keys, errors = list(askers), np.full((len(pairs), len(OUTCOMES)), np.nan)
    with progress("Scoring sentences", len(keys)) as advance:
        for batch, logits in model.predict(
            [k[0] for k in keys], [k[1] for k in keys], scorer.tokens
        ):
            for key, row in zip(batch, logits.cpu(), strict=True):
                for index in askers[keys[key]]:
                    many, tokens = plural.get(index, False), questions[index].tokens
                    found = scorer(row[None], many, tokens[::-1] if many else tokens)
                    errors[index] = [
                        float(found[m]) if index in plural or m == "sd" else np.nan
                        for m in OUTCOMES
                    ]
            advance(len(batch))
    table = pd.DataFrame(map(asdict, pairs)).drop(columns="plural")
    table = table.rename(columns={"good": "sentence_good", "bad": "sentence_bad"})
    table[list(OUTCOMES)] = errors
    whole = [index in questions and questions[index].single_pieces for index in range(len(pairs))]
    return table.assign(single_pieces=whole, reason=reasons)
