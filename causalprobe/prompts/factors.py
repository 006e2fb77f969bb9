"""Which factors a `patch` run's items generalise over, and which they hold fixed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from causalprobe.errors import InputError
from causalprobe.settings import ANSWER

FEWEST_LEVELS = 10  # a region with fewer is part of the task, not a sample of words
PAIR = "sentence pair"  # a column that a row shares with its mirror; no user's has a space


@dataclass(frozen=True)
class Factors:
    varying: tuple[str, ...]
    fixed: tuple[str, ...]


def dataset_factors(
    items: pd.DataFrame, regions: Collection[str], clusters: Sequence[str] = ()
) -> dict[str, Factors]:
    """By dataset. `items` has a column of levels for each region, empty where an item lacks it."""
    if unknown := [name for name in clusters if name not in items]:
        raise InputError(
            f"--clusters names {unknown[0]}, which is no region or column (there are: "
            f"{', '.join(items.columns)})."
        )
    usual = ["template", *regions, *(["probe"] if "probe" in items else [])]
    fewest = dict.fromkeys(clusters, 2) or {
        "template": 2,
        **{region: FEWEST_LEVELS for region in regions if region != ANSWER},
    }
    factors = {}
    for dataset, own in items.groupby("dataset", sort=False):
        levels = {name: len(set(own[name]) - {""}) for name in dict.fromkeys([*usual, *clusters])}
        varying = tuple(name for name, least in fewest.items() if levels[name] >= least)
        fixed = tuple(name for name, count in levels.items() if count and name not in varying)
        factors[str(dataset)] = Factors(varying, fixed)
    return factors
