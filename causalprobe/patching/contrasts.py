"""Each item's effects at one cell of the map."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from causalprobe.patching.settings import DENOISING, DIFFERENCE, NOISING, WHOLE
from causalprobe.patching.stored import Patches
from causalprobe.prompts.scopes import Scope


class Orders(NamedTuple):
    """A subspace's effect in both orders: patched first, and added once all else is patched."""

    alone: np.ndarray
    added: np.ndarray


def _less_control(x: np.ndarray) -> np.ndarray:
    """(passes, items) -> (items,)."""
    return x[0] - x[1:].sum(0)


class Contrasts:
    """Rises in log p(donor's answer) − log p(base's answer), one for each item that has the cell."""

    def __init__(self, scope: Scope, x: Mapping[str, np.ndarray], whole: np.ndarray) -> None:
        """What was measured, and `patched` for the whole vector at that site; (passes, items)."""
        self.scope, base = scope, x["base"]
        self.total = _less_control(x["donor"] - base)  # from the donor's whole prompt
        self.whole = _less_control(whole - base)
        self.own, self.random = (  # for the whole vector, only `own.alone` is measured
            Orders(_less_control(x[inside] - base), _less_control(whole - x[outside]))
            for inside, outside in (("patched", "complement"), ("random", "random_complement"))
        )
        self.flipped = ((x["patched"] > 0) != (base > 0))[0]
        self.rank, self.attention = x["rank"][0], x["attention"][0]
        self.separation = x["separation"].mean(0)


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
    more = pd.concat([cells, cells.iloc[noised].assign(direction=DIFFERENCE)], ignore_index=True)
    measured = {name: np.concatenate([x[name], added[name]], axis=1) for name in x}
    return replace(patches, cells=more, measured=measured)


def contrasts(patches: Patches, scope: Scope) -> Iterator[tuple[int, Contrasts]]:
    """Each cell that any of the scope's items has, by its row of `patches.cells`."""
    patched, own = patches.measured["patched"], scope
    for cell, subspace in enumerate(patches.cells["subspace"]):
        if subspace == WHOLE:  # which comes first at each site
            whole = patched[:, cell]
        if (there := np.isfinite(patched[:, cell, scope.rows]).all(0)).any():
            if not np.array_equal(scope.rows[there], own.rows):  # most cells share their items
                own = scope.take(there)
            x = {name: values[:, cell, own.rows] for name, values in patches.measured.items()}
            yield cell, Contrasts(own, x, whole[:, own.rows])
