"""What an item must not share with the items that a subspace or a screen learns from."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from causalprobe.errors import InputError
from causalprobe.patching.items import PatchPlan
from causalprobe.prompts.donors import PatchItem
from causalprobe.prompts.factors import PAIR, dataset_factors
from causalprobe.prompts.forms import WordForms, words_in
from causalprobe.prompts.pairs import PromptPair
from causalprobe.settings import ANSWER
from causalprobe.subspaces.folds import Fold, Keys, cross_folds, halves

POOL = 600  # the most items of a dataset to train on, since their activations are held in memory
FROM_ALL = -1  # the fold that trains on the whole pool, and scores no item
TrainingItems = dict[str, dict[int, np.ndarray]]  # by dataset and fold, indices of a plan's items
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


def _by_dataset(
    plan: PatchPlan, split: Callable[[np.ndarray, Keys, Keys], list[Fold]]
) -> Iterator[tuple[str, np.ndarray, list[Fold], str | None]]:
    """Each one's items, as indices, and its `held_out_folds`. `split` is first given the indices."""
    table, is_task = plan.source.table, plan.source.is_task
    for dataset, factors in dataset_factors(table, plan.source.named, plan.design.clusters).items():
        indices = np.flatnonzero(table["dataset"] == dataset)
        pairs, rows = [plan.items[x].pair for x in indices], table.iloc[indices].to_dict("records")
        own = partial(split, indices)
        folds, leak = held_out_folds(pairs, rows, factors.held_out, own, has_lemmas=is_task)
        yield dataset, indices, folds, leak


def _check_labels(dataset: str, pairs: Sequence[PromptPair]) -> None:
    counts = {len({"label", "donor_label"} & set(pair.columns)) for pair in pairs}
    if counts not in ({0}, {2}):
        raise InputError(f"In {dataset}, give every row a label and a donor_label, or none.")
    if all(len(set(pair.labels)) == 1 for pair in pairs):
        raise InputError(f"In {dataset}, no row's donor_label differs from its label.")
    changes = {
        frozenset((n, x) for n, x in pair.regions.items() if n != ANSWER and x[0] != x[1]): pair
        for pair in pairs
    }
    for change, pair in changes.items():
        if counts == {0} and change and frozenset((n, x[::-1]) for n, x in change) in changes:
            raise InputError(
                f"{dataset} holds both directions of {pair.text[:80]!r}, so the differences between "
                "base and donor would cancel; add the columns label and donor_label."
            )


def with_folds(plan: PatchPlan) -> tuple[PatchPlan, TrainingItems]:
    """The plan with each item in a fold, and the items that each fold may learn from."""
    items, pool = list(plan.items), np.array([item.order < POOL for item in plan.items])
    training: TrainingItems = {}
    found = _by_dataset(plan, lambda indices, keys, bars: cross_folds(keys, bars, pool[indices]))
    for dataset, indices, folds, leak in found:
        if plan.design.learned != ["das"]:  # which takes no labels
            _check_labels(dataset, [items[index].pair for index in indices])
        if sum(len(fold.scored) for fold in folds if len(fold.training)) < max(2, len(indices) / 2):
            raise InputError(
                f"Most items of {dataset} share a word or template with all the others, so a learned "
                "subspace cannot be scored on unseen ones; add items, or name fewer --clusters."
            )
        plan = replace(plan, leak=plan.leak or leak)
        training[dataset] = {FROM_ALL: indices[pool[indices]]}
        for number, fold in enumerate(folds):
            training[dataset][number] = indices[fold.training]
            for index in indices[fold.scored]:
                items[index] = replace(items[index], fold=number)
    return replace(plan, source=replace(plan.source, chosen=items)), training


def split_for_screening(plan: PatchPlan) -> tuple[list[PatchItem], PatchPlan]:
    """The items to screen neurons on, and the plan for testing them on others."""
    screened: list[PatchItem] = []
    reasons: dict[int, str] = {}
    for dataset, indices, (parts,), leak in _by_dataset(plan, lambda _, *keys: [halves(*keys)]):
        if min(len(parts.scored), len(parts.training)) < 2:
            raise InputError(
                f"The items of {dataset} cannot be split into two parts that share no word or "
                "template, one to screen neurons and one to test them; add items, or name fewer "
                "--clusters."
            )
        plan, untested = replace(plan, leak=plan.leak or leak), np.delete(indices, parts.scored)
        screened += [plan.items[index] for index in indices[parts.training]]
        reasons |= dict.fromkeys(
            untested, "it shares a word or template across the split for neurons"
        )
        reasons |= dict.fromkeys(indices[parts.training], "it was used to screen neurons")
    return screened, replace(plan, source=plan.source.without(reasons))
