"""The items that are tested together: each dataset's, and all of them pooled."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalprobe.inference.clusters import Clusters
from causalprobe.inference.judging import Level
from causalprobe.prompts.factors import FEWEST_LEVELS, PAIR, TEMPLATE, Factors, dataset_factors
from causalprobe.settings import POOLED

RARE_WORD = 5  # a word in fewer items is not tested on its own


@dataclass(frozen=True)
class Scope:
    name: str
    rows: np.ndarray  # of items.csv
    clusters: Clusters
    levels: Sequence[Level]
    factors: Mapping[str, Factors]  # by dataset

    @property
    def fixed(self) -> list[str]:
        return list(dict.fromkeys(name for own in self.factors.values() for name in own.fixed))

    def take(self, kept: np.ndarray) -> "Scope":
        strata = set(self.clusters.strata[kept])
        return Scope(
            self.name,
            self.rows[kept],
            self.clusters.take(kept),
            [level.take(kept) for level in self.levels if level.rows[kept].any()],
            {name: own for at, (name, own) in enumerate(self.factors.items()) if at in strata},
        )


def _codes(items: pd.DataFrame, name: str, factors: Mapping[str, Factors]) -> np.ndarray:
    """Where a dataset holds the factor fixed, each row is a cluster of its own, with its mirror."""
    varies = items["dataset"].map(lambda dataset: name in factors[dataset].varying)
    levels = items[name].where(varies & (items[name] != ""), "\n" + items[PAIR])
    return pd.factorize(levels)[0]


def _levels(
    items: pd.DataFrame, clusters: Clusters, factors: Mapping[str, Factors]
) -> Iterator[Level]:
    pairs = {PAIR: pd.factorize(items[PAIR])[0]}
    for dataset, own in factors.items():
        for factor in own.each:
            column = items[factor].where(items["dataset"] == dataset, "").to_numpy()
            for name in filter(None, dict.fromkeys(column)):
                rows = column == name
                if factor == TEMPLATE:
                    yield Level(factor, name, rows, clusters.take(rows), is_claimed=True)
                elif rows.sum() >= RARE_WORD:
                    many = {
                        n: x
                        for n, x in clusters.factors.items()
                        if len(set(x[rows])) >= FEWEST_LEVELS
                    }
                    within = Clusters(clusters.strata, many or pairs).take(rows)
                    yield Level(factor, name, rows, within, is_claimed=False)


def _scope(name: str, items: pd.DataFrame, factors: Mapping[str, Factors]) -> Scope:
    varying = dict.fromkeys(factor for own in factors.values() for factor in own.varying)
    codes = {factor: _codes(items, factor, factors) for factor in varying}
    strata = pd.factorize(items["dataset"])[0]
    clusters = Clusters(strata, codes or {PAIR: pd.factorize(items[PAIR])[0]})
    return Scope(
        name, items.index.to_numpy(), clusters, [*_levels(items, clusters, factors)], factors
    )


def scopes(
    items: pd.DataFrame, regions: Collection[str], clusters: Sequence[str] = ()
) -> list[Scope]:
    """Each dataset, after the pooled items if there are several. Datasets count equally."""
    factors = dataset_factors(items, regions, clusters)
    datasets = [
        _scope(name, items[items["dataset"] == name], {name: own}) for name, own in factors.items()
    ]
    return datasets if len(datasets) == 1 else [_scope(POOLED, items, factors), *datasets]
