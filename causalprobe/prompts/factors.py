"""Which factors a run's items generalise over, and which they hold fixed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from causalprobe.errors import InputError
from causalprobe.settings import ANSWER

FEWEST_LEVELS = 10  # a factor with fewer is part of the task, not a sample
FEWEST_ITEMS = 3  # a level, on average; a factor with fewer is little but the item itself
TEMPLATE = "template"
PAIR = "sentence pair"  # a column that a row shares with its mirror; no user's has a space


@dataclass(frozen=True)
class Factors:
    varying: tuple[str, ...]
    fixed: tuple[str, ...]
    each: tuple[str, ...]  # those of `fixed` in each of whose few levels a claim must hold
    held_out: tuple[str, ...]  # from what a subspace or a screen learns


def _factors(items: pd.DataFrame, regions: Collection[str], clusters: Sequence[str]) -> Factors:
    usual = [TEMPLATE, *(name for name in regions if name != ANSWER)]
    names = dict.fromkeys([TEMPLATE, *regions, *(["probe"] if "probe" in items else []), *clusters])
    levels = {name: len(set(items[name]) - {""}) for name in names}
    several = [name for name in dict.fromkeys([*usual, *clusters]) if levels[name] > 1]
    each = [
        name
        for name in several
        if name not in clusters
        and levels[name] < FEWEST_LEVELS
        and items[PAIR][items[name] != ""].nunique() >= FEWEST_ITEMS * levels[name]
    ]
    varying = [name for name in clusters or usual if name in several and name not in each]
    held_out = [
        name
        for name in clusters or usual
        if levels[name] >= (2 if clusters or name == TEMPLATE else FEWEST_LEVELS)
    ]
    fixed = [name for name, count in levels.items() if count and name not in varying]
    return Factors(*map(tuple, (varying, fixed, each, held_out)))


def dataset_factors(
    items: pd.DataFrame, regions: Collection[str], clusters: Sequence[str] = ()
) -> dict[str, Factors]:
    """By dataset. `items` has a column of levels for each region, empty where an item lacks it."""
    if unknown := [name for name in clusters if name not in items]:
        raise InputError(
            f"--clusters names {unknown[0]}, which is no region or column (there are: "
            f"{', '.join(items.columns)})."
        )
    datasets = items.groupby("dataset", sort=False)
    return {str(name): _factors(own, regions, clusters) for name, own in datasets}
