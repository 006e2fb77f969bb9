"""The pairs of a contrast, and what they share with the items that it is tested on."""

import os
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from torch import Tensor

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import Activations, Passes
from causalprobe.engine.sites import Site
from causalprobe.errors import InputError
from causalprobe.files.tables import read_table
from causalprobe.prompts.chat import wrapped
from causalprobe.prompts.items import Items
from causalprobe.settings import ANSWER, MAX_ITEMS

SIDES = ("positive", "negative")
FEWEST_PAIRS = 6  # the signs of five all agree by chance once in 16
Contrast = list[tuple[str, str]]


def read_contrast(table: str | os.PathLike[str] | pd.DataFrame) -> Contrast:
    """Sorted, so that a file's order changes nothing. Each pair counts once, however often it stands."""
    pairs: set[tuple[str, str]] = set()
    for rows in read_table(table, SIDES):
        for row, (positive, negative) in enumerate(zip(*map(rows.verbatim, SIDES), strict=True)):
            if positive == negative:
                raise rows.fault(row, "negative", "the two texts are identical")
            pairs.add((positive, negative))
        if len(pairs) > MAX_ITEMS:
            raise InputError(f"{rows.source.name} has more than {MAX_ITEMS:,} pairs.")
    if len(pairs) < FEWEST_PAIRS:
        raise InputError(
            f"The contrast has too few different pairs ({len(pairs)}) for any p-value to reach "
            f"0.05. At least {FEWEST_PAIRS} are needed."
        )
    return sorted(pairs)


def _encoded(model: LanguageModel, text: str, chat: bool) -> tuple[list[int], int]:
    """Its tokens, and where it is read: at a masked model's mask, or else at its last token."""
    ids, offsets = model.encode(wrapped(model.tokenizer, text) if chat else text)
    if not model.causal and model.tokenizer.mask_token_id in ids:
        return ids, ids.index(model.tokenizer.mask_token_id)
    return ids, max((at for at, (_, end) in enumerate(offsets) if end), default=0)


def activations(
    contrast: Contrast, model: LanguageModel, sites: Sequence[Site], *, chat: bool
) -> dict[Site, Tensor]:
    """Each is (pairs, 2, width)."""
    ids, at = zip(*(_encoded(model, text, chat) for pair in contrast for text in pair), strict=True)
    passes = np.arange(len(ids)).reshape(-1, 2)
    reads = [Activations(site, passes, np.array(at)[passes]) for site in sites]
    return dict(zip(sites, model.engine.run(Passes(ids, reads=reads)), strict=True))


def overlap(contrast: Contrast, items: Items) -> Iterator[str]:
    texts = tuple(text.strip() for pair in contrast for text in pair)
    joined, shared = "\0".join(texts), 0
    for item in items.chosen:
        whole = item.pair.write(donor=False, donor_answer=False)
        prompt = whole.text[: whole.spans[ANSWER][0]] if items.model.causal else whole.text
        shared += prompt.strip() in joined or prompt.lstrip().startswith(texts)
    if shared:
        yield (
            f"{shared:,} of {len(items.chosen):,} items overlap the contrast's own texts, so their "
            "effect is not held out. Test the vector on other prompts."
        )
