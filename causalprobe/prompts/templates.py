"""Finding the templates of prompts that do not name theirs.

Where in doubt, prompts share one. To split a template would count its items as independent.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache

import numpy as np
import pandas as pd

Words = Sequence[str | None]  # None stands for a stretch in which a pair's prompts differ
Template = tuple[str | None, ...]  # None is a slot
LONGEST_SLOT = 4  # words
OWN_WORDS = 3  # so many that always come together make a template; two may be a phrase, or agree
MOST_HOSTS = 200


def slots_in(words: Words, template: Template) -> tuple[range, ...] | None:
    """Where each of the template's slots lies, if the prompt is of that template."""
    if len(words) == len(template):
        fits = all(own is None or x in (own, None) for own, x in zip(template, words, strict=True))
        slots = (range(at, at + 1) for at, own in enumerate(template) if own is None)
        return tuple(slots) if fits else None

    @cache
    def from_here(own: int, at: int) -> tuple[range, ...] | None:
        while own < len(template) and template[own] is not None:
            if at == len(words) or words[at] not in (template[own], None):
                return None
            own, at = own + 1, at + 1
        if own == len(template):
            return () if at == len(words) else None
        for end in range(at + 1, min(at + LONGEST_SLOT, len(words)) + 1):
            if (rest := from_here(own + 1, end)) is not None:
                return range(at, end), *rest
        return None

    return from_here(0, 0) if template.count(None) < 100 else None


def _linked(codes: np.ndarray) -> Iterator[np.ndarray]:
    """Groups of rows, in which each shares at least half its words with some other. −1 is no word."""
    left = np.arange(len(codes))
    while len(left):
        group, left = [left[0]], left[1:]
        for row in group:  # which grows meanwhile
            if not len(left):
                break
            both = (codes[left] >= 0) & (codes[row] >= 0)
            is_near = 2 * (both & (codes[left] != codes[row])).sum(1) <= np.maximum(both.sum(1), 2)
            group += left[is_near].tolist()
            left = left[~is_near]
        yield np.array(group)


def _parted(codes: np.ndarray, is_filler: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Rows that have several words to themselves are of a template of their own."""
    own_words: dict[tuple[int, ...], set[int]] = defaultdict(set)
    for column in codes[rows].T:
        for word, among in pd.Series(column).groupby(column).indices.items():
            if word >= 0 and not is_filler[word] and 1 < len(among) < (column >= 0).sum():
                own_words[tuple(among)].add(word)
    enough = np.clip((codes[rows[0]] >= 0).sum() // 2, 2, OWN_WORDS)
    parts = [part for part, words in own_words.items() if len(words) >= enough]
    if not parts:
        yield rows
        return
    taken = np.zeros(len(rows), bool)
    for part in map(list, sorted(parts, key=len, reverse=True)):
        if not taken[part].any():
            taken[part] = True
            yield from _parted(codes, is_filler, rows[part])
    if not taken.all():
        yield from _parted(codes, is_filler, rows[~taken])


def _aligned_groups(prompts: Sequence[Words], fillers: Collection[str]) -> Iterator[np.ndarray]:
    lengths = np.array([len(words) for words in prompts])
    for rows in pd.Series(lengths).groupby(lengths).indices.values():
        flat, words = pd.factorize(np.array([prompts[row] for row in rows], dtype=object).ravel())
        codes = flat.reshape(len(rows), -1)
        is_filler = np.array([word.strip() in fillers for word in words])
        for linked in _linked(codes):
            parts = _parted(codes, is_filler, linked) if len(linked) > 2 else [linked]
            yield from (rows[part] for part in parts)


def find_templates(prompts: Sequence[Words], fillers: Collection[str]) -> list[Template]:
    """Each prompt's. `fillers` are words that are known to fill slots, as answers do."""
    found: dict[int, Template] = {}
    hosts: list[Template] = []
    for rows in sorted(_aligned_groups(prompts, fillers), key=len, reverse=True):
        own = [prompts[row] for row in rows]
        # A slot may hold more words here than in a larger group.
        fitting = (x for x in hosts if all(slots_in(words, x) is not None for words in own))
        if not (template := next(fitting, None)):
            columns = (set(column) for column in zip(*own, strict=True))
            template = tuple(x.pop() if len(x) == 1 else None for x in columns)
            if len(rows) > 1 and len(hosts) < MOST_HOSTS:
                hosts.append(template)
        found |= dict.fromkeys(rows, template)
    return [found[row] for row in range(len(prompts))]
