"""What an item must not share with the items that a subspace or a screen learns from."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache

from causalprobe.prompts.factors import PAIR
from causalprobe.prompts.forms import WordForms, words_in
from causalprobe.prompts.pairs import PromptPair
from causalprobe.subspaces.folds import Fold, Keys

COMMON = 0.25  # a phrase's word that is in more of the items, such as "the", is part of the task
Levels = Mapping[str, str]  # an item's row of items.csv


def _levels(pair: PromptPair, levels: Levels, factors: Sequence[str]) -> set[Hashable]:
    """The item with its mirror, and its level of each factor. A word counts in any region."""
    keys: set[Hashable] = {(PAIR, levels[PAIR])}
    for name in factors:
        if name in pair.regions:
            keys |= {word.strip().casefold() for word in (*pair.regions[name], levels[name])}
        elif name != "probe" and levels[name]:
            keys.add((name, levels[name]))
    return keys - {""}


def _phrases(pair: PromptPair, levels: Levels, names: Sequence[str]) -> Iterator[set[str]]:
    """The words of each side of these regions, and of each of these columns that holds a word."""
    for name in names:
        yield from map(words_in, pair.regions.get(name, ()))
        if name not in ("template", "probe") and levels[name].isalpha():
            yield words_in(levels[name])


def _forms(
    pairs: Sequence[PromptPair], rows: Sequence[Levels], factors: Sequence[str]
) -> tuple[list[set[str]], list[set[str]]]:
    """Each item has the words of all its regions, and bars every form of those in its factors."""
    has = [
        set().union(*_phrases(pair, levels, [*pair.regions, *factors]))
        for pair, levels in zip(pairs, rows, strict=True)
    ]
    counts = Counter(word for words in has for word in words)
    sides = {sides for pair in pairs for sides in pair.regions.values()}
    forms_of = cache(WordForms(counts, sides).of)
    everywhere = {word for word, count in counts.items() if count == len(pairs)}

    def barred(phrase: set[str]) -> set[str]:
        most = max(COMMON * len(pairs), min((counts[word] for word in phrase), default=0))
        return {form for word in phrase if counts[word] <= most for form in forms_of(word)}

    bars = [
        set().union(*map(barred, _phrases(pair, levels, factors))) - everywhere
        for pair, levels in zip(pairs, rows, strict=True)
    ]
    return has, bars


def _leak(folds: Sequence[Fold], has: list[set[str]], bars: list[set[str]]) -> str | None:
    for fold in folds:
        barred = set().union(*(bars[index] for index in fold.scored))
        if leaked := barred & set().union(*(has[index] for index in fold.training)):
            return min(leaked)
    return None


def held_out_folds(
    pairs: Sequence[PromptPair],
    rows: Sequence[Levels],
    factors: Sequence[str],
    split: Callable[[Keys, Keys], list[Fold]],
    *,
    has_lemmas: bool,
) -> tuple[list[Fold], str | None]:
    """One dataset's folds, and a word that would have leaked had they followed the levels alone.

    Stored runs rest on the folds by level, so those stand wherever they leak no form of a word.
    """
    keys = [_levels(pair, levels, factors) for pair, levels in zip(pairs, rows, strict=True)]
    folds = split(keys, keys)
    if has_lemmas:
        return folds, None
    has, bars = _forms(pairs, rows, factors)
    if not (leak := _leak(folds, has, bars)):
        return folds, None

    def with_levels(words: list[set[str]]) -> Keys:
        return [own | {("form", x) for x in forms} for own, forms in zip(keys, words, strict=True)]

    return split(with_levels(has), with_levels(bars)), leak
