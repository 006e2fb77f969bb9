"""Each item's effects at one cell of the map."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalprobe.inference.clusters import Clusters
from causalprobe.inference.judging import Level
from causalprobe.patching.settings import DENOISING, DIFFERENCE, NOISING, WHOLE
from causalprobe.patching.stored import CELL, Patches
from causalprobe.prompts.scopes import Scope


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
    levels: Sequence[Level]
    fixed: list[str]  # the factors that any of these items' datasets holds fixed
    seen: list[str]  # those of them that a fold does not hold out
    total: np.ndarray  # from the donor's whole prompt
    whole: np.ndarray
    own: Orders  # for the whole vector, only `alone` is measured
    random: Orders
    flipped: np.ndarray
    rank: np.ndarray
    separation: np.ndarray
    attention: np.ndarray


def with_differences(patches: Patches) -> Patches:
    """Where both directions ran, more cells: each whole vector's effect denoised, less noised."""
    cells, x = patches.cells, patches.measured
    noised, denoised = (
        np.flatnonzero((cells["direction"] == name) & (cells["subspace"] == WHOLE))
        for name in (NOISING, DENOISING)
    )
    if len(noised) != len(denoised):
        return patches
    added = {name: np.full_like(values[:, noised], np.nan) for name, values in x.items()}
    added |= {name: x[name][:, denoised] for name in ("base", "donor")}
    added["patched"] = x["patched"][:, denoised] - (x["patched"] - x["base"])[:, noised]
    return replace(
        patches,
        cells=pd.concat(
            [cells, cells.iloc[noised].assign(direction=DIFFERENCE)], ignore_index=True
        ),
        measured={name: np.concatenate([x[name], added[name]], axis=1) for name in x},
    )


def _less_control(x: np.ndarray) -> np.ndarray:
    """(passes, items) -> (items,)."""
    return x[0] - x[1:].sum(0)


def _whole_cells(cells: pd.DataFrame) -> Sequence[int]:
    """For each cell, that of the whole vector at its site."""
    site = cells.groupby([x for x in CELL if x != "subspace"], dropna=False, sort=False).ngroup()
    whole = site[cells["subspace"] == WHOLE]
    return site.map(dict(zip(whole, whole.index, strict=True))).tolist()


def contrasts(patches: Patches, scope: Scope) -> Iterator[tuple[int, Contrasts]]:
    """Each cell that any of the scope's items has, by its row of `patches.cells`."""
    datasets = patches.items["dataset"].to_numpy()[scope.rows]
    kept, clusters, levels = np.ones(len(scope.rows), bool), scope.clusters, scope.levels
    for cell, of_whole in enumerate(_whole_cells(patches.cells)):
        there = np.isfinite(patches.measured["patched"][:, cell, scope.rows]).all(0)
        if not there.any():
            continue
        if not np.array_equal(there, kept):  # most cells share their items
            kept, clusters = there, scope.clusters.take(there)
            levels = [level.take(there) for level in scope.levels if level.rows[there].any()]
        rows = scope.rows[there]
        x = {name: values[:, cell, rows] for name, values in patches.measured.items()}
        base, whole = x["base"], patches.measured["patched"][:, of_whole, rows]
        factors = [scope.factors[dataset] for dataset in dict.fromkeys(datasets[there])]
        own = Orders(_less_control(x["patched"] - base), _less_control(whole - x["complement"]))
        random = Orders(
            _less_control(x["random"] - base), _less_control(whole - x["random_complement"])
        )
        yield (
            cell,
            Contrasts(
                clusters,
                levels,
                fixed=list(dict.fromkeys(name for f in factors for name in f.fixed)),
                seen=list(
                    dict.fromkeys(
                        name for f in factors for name in f.fixed if name not in f.held_out
                    )
                ),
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
