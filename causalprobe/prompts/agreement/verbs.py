"""The verb list over which `prob`, `pmv` and `evv` are taken."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from causalprobe.errors import InputError
from causalprobe.files.header import column_name
from causalprobe.files.tables import read_table
from causalprobe.progress import note
from causalprobe.prompts.agreement.stimuli import NUMBERS, Forms, read_words
from causalprobe.prompts.tokens import word_id
from causalprobe.settings import RESOURCES

ENGLISH = RESOURCES / "verbs.csv"  # by falling frequency
ENGLISH_VERBS = 500
MAX_VERBS = 20_000


@dataclass(frozen=True)
class Verbs:
    source: str
    ids: tuple[tuple[int, int], ...]  # singular, plural

    @cached_property
    def tokens(self) -> list[int]:
        """Each form once."""
        return sorted({token for pair in self.ids for token in pair})


def read_verbs(path: str | Path, values: Forms = NUMBERS) -> list[Forms]:
    pairs: list[Forms] = []
    first, second = map(column_name, values)
    for rows in read_table(path, [first, second]):
        ones, others = (map(str.lstrip, read_words(rows, column)) for column in (first, second))
        pairs += zip(ones, others, strict=True)
        if len(pairs) > MAX_VERBS:
            raise InputError(f"{path} has more than {MAX_VERBS:,} verbs.")
    return pairs


def verb_list(
    tokenizer: Any, path: str | Path | None, in_use: Collection[Forms], values: Forms = NUMBERS
) -> Verbs:
    """The verbs of `path`, or the English ones, whose two forms are single tokens.

    `in_use` are the sentences' own verbs. Where they are not English, the English list would
    measure nothing, so they serve in its place.
    """
    limit = None
    if path is not None:
        source, pairs = Path(path).name, read_verbs(path, values)
    elif 2 * sum(pair in english_verbs() for pair in in_use) >= len(in_use):
        source, pairs, limit = "English", read_verbs(ENGLISH), ENGLISH_VERBS
    else:
        source, pairs = "the sentences' own verbs", sorted(set(in_use))
        note(
            "Most of the sentences' verbs are not on the English list, so their own forms serve "
            "as the verb list; --verbs FILE gives a fuller one."
        )
    ids = [(word_id(tokenizer, one), word_id(tokenizer, many)) for one, many in pairs]
    usable = [(a, b) for a, b in ids if a is not None and b is not None and a != b]
    if not usable:
        raise InputError(f"No verb in the verb list ({source}) has two single-token forms.")
    if path is not None and len(usable) < len(pairs):
        note(
            f"{len(usable):,} of the {len(pairs):,} verbs in {source} have two single-token forms."
        )
    return Verbs(source, tuple(dict.fromkeys(usable))[:limit])


@cache
def english_verbs() -> frozenset[Forms]:
    return frozenset([*read_verbs(ENGLISH), ("was", "were")])
