"""Each item's effects at one cell of the map, and the clusters that its items fall into."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalprobe.inference.clusters import Clusters
from causalprobe.patching.settings import WHOLE
from causalprobe.patching.stored import Patches
from causalprobe.prompts.factors import PAIR, Factors
from causalprobe.settings import POOLED


@dataclass(frozen=True)
class Scope:
    """The items of one dataset, or of all."""

    name: str
    rows: np.ndarray
    clusters: Clusters
    factors: Mapping[str, Factors]  # by dataset


@dataclass(frozen=True)
class Orders:
    """A subspace's effect in both orders: patched first, and added once all else is patched."""

    alone: np.ndarray
    added: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        return (self.alone + self.added) / 2


@dataclass(frozen=True)
class Contrasts:
    """Rises in log p(donor's answer) − log p(base's answer), one for each item that has the cell."""

    clusters: Clusters
    fixed: list[str]  # the factors that any of these items' datasets holds fixed
    total: np.ndarray  # from the donor's whole sentence
    whole: np.ndarray
    own: Orders  # for the whole vector, only `alone` is measured
    random: Orders
    flipped: np.ndarray
    rank: np.ndarray
    separation: np.ndarray
    attention: np.ndarray


def _codes(items: pd.DataFrame, name: str, factors: Mapping[str, Factors]) -> np.ndarray:
    """Where a dataset holds the factor fixed, each row is a cluster of its own, with its mirror."""
    varies = items["dataset"].map(lambda dataset: name in factors[dataset].varying)
    levels = items[name].where(varies & (items[name] != ""), "\0" + items[PAIR])
    return pd.factorize(levels)[0]


def _scope(name: str, items: pd.DataFrame, factors: Mapping[str, Factors]) -> Scope:
    varying = dict.fromkeys(factor for own in factors.values() for factor in own.varying)
    codes = {factor: _codes(items, factor, factors) for factor in varying}
    strata = pd.factorize(items["dataset"])[0]
    clusters = Clusters(strata, codes or {PAIR: pd.factorize(items[PAIR])[0]})
    return Scope(name, items.index.to_numpy(), clusters, factors)


def scopes(items: pd.DataFrame, factors: Mapping[str, Factors]) -> list[Scope]:
    """Each dataset, after the pooled items if there are several. Datasets count equally."""
    datasets = [
        _scope(name, items[items["dataset"] == name], {name: own}) for name, own in factors.items()
    ]
    return datasets if len(datasets) == 1 else [_scope(POOLED, items, factors), *datasets]


def _less_control(x: np.ndarray) -> np.ndarray:
    """(passes, items) -> (items,)."""
    return x[0] - x[1:].sum(0)


def _whole_cells(cells: pd.DataFrame) -> Sequence[int]:
    """For each cell, that of the whole vector at its site."""
    site = cells.groupby(["layer", "region", "index"], dropna=False, sort=False).ngroup()
    whole = site[cells["subspace"] == WHOLE]
    return site.map(dict(zip(whole, whole.index, strict=True))).tolist()


def contrasts(patches: Patches, scope: Scope) -> Iterator[tuple[int, Contrasts]]:
    """Each cell that any of the scope's items has, by its row of `patches.cells`."""
    datasets = patches.items["dataset"].to_numpy()[scope.rows]
    kept, clusters = np.ones(len(scope.rows), bool), scope.clusters
    for cell, of_whole in enumerate(_whole_cells(patches.cells)):
        there = np.isfinite(patches.measured["patched"][:, cell, scope.rows]).all(0)
        if not there.any():
            continue
        if not np.array_equal(there, kept):  # most cells share their items
            kept, clusters = there, scope.clusters.take(there)
        rows = scope.rows[there]
        x = {name: values[:, cell, rows] for name, values in patches.measured.items()}
        base, whole = x["base"], patches.measured["patched"][:, of_whole, rows]
        fixed = (name for d in dict.fromkeys(datasets[there]) for name in scope.factors[d].fixed)
        own = Orders(_less_control(x["patched"] - base), _less_control(whole - x["complement"]))
        random = Orders(
            _less_control(x["random"] - base), _less_control(whole - x["random_complement"])
        )
        yield (
            cell,
            Contrasts(
                clusters,
                list(dict.fromkeys(fixed)),
                total=_less_control(x["donor"] - base),
                whole=_less_control(whole - base),
                own=own,
                random=random,
                flipped=((x["patched"] > 0) != (base > 0))[0],
                rank=x["rank"][0],
                separation=x["separation"].mean(0),
                attention=x["attention"][0],
            ),
        )
