"""The item means of one dataset, or of all, looked up by arm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from causalprobe import arms
from causalprobe.arms import POOLED
from causalprobe.inference.clusters import Clusters
from causalprobe.inference.estimates import Estimate, Mean, Ratio
from causalprobe.store.means import Arm, ItemMeans
from causalprobe.store.schema import BINARY

Radii = Sequence[float] | None


class Missing(Exception):
    """The table lacks an arm or a column. The message says which."""


def over_radii(y: np.ndarray) -> np.ndarray:
    """(radii, items) -> (items,): the mean over the radii that each item has."""
    if len(y) == 1:
        return y[0]
    present = np.isfinite(y)
    count = present.sum(0)
    return np.where(present, y, 0).sum(0) / np.where(count > 0, count, np.nan)


@dataclass(frozen=True)
class Evidence:
    """What a check is given. Every array has one value for each item of `dataset`."""

    means: ItemMeans
    dataset: str
    outcome: str
    rows: slice
    clusters: Clusters

    def radii(self, intervention: str) -> list[float]:
        found = {arm.radius for arm in self.means.arms if arm.intervention == intervention}
        if not found:
            raise Missing(f"the table has no {intervention} arm")
        return sorted(found)

    @cached_property
    def targeted(self) -> list[str]:
        """Names of the targeted arms, `match-subject` among them."""
        return sorted({arm.intervention for arm in self.means.arms} - set(arms.UNTARGETED))

    @cached_property
    def controlled(self) -> list[str]:
        """Names of the targeted arms that have a control."""
        names = {arm.intervention for arm in self.means.arms if arm.control}
        return [name for name in self.targeted if name in names]

    def by_radius(
        self,
        column: str,
        intervention: str,
        radii: Radii = None,
        *,
        control: bool = False,
        swapped: bool = False,
    ) -> np.ndarray:
        """A column's item means under an arm, (radii, items). Raises `Missing`."""
        if column not in self.means.values:
            raise Missing(f"the table has no {column} column")
        values = self.means.values[column][:, self.rows]
        keys = [Arm(intervention, r, control, swapped) for r in radii or self.radii(intervention)]
        rows = [self.means.arms.get(key) for key in keys]
        if all(row is None for row in rows):
            kind = "swapped " * swapped + intervention + " control" * control
            raise Missing(f"the table has no {kind} rows")
        return np.stack([values[0] * np.nan if row is None else values[row] for row in rows])

    def values(
        self,
        column: str,
        intervention: str,
        radii: Radii = None,
        *,
        control: bool = False,
        swapped: bool = False,
    ) -> np.ndarray:
        """A column's item means under an arm, averaged over its radii."""
        return over_radii(
            self.by_radius(column, intervention, radii, control=control, swapped=swapped)
        )

    def M(
        self,
        intervention: str,
        radii: Radii = None,
        *,
        control: bool = False,
        swapped: bool = False,
    ) -> np.ndarray:
        """The outcome under an arm."""
        return self.values(self.outcome, intervention, radii, control=control, swapped=swapped)

    def gaps(self, intervention: str, radii: Radii = None, *, control: bool = False) -> np.ndarray:
        """M less M swapped: how much the distractor's number matters, (radii, items)."""
        usual, swapped = (
            self.by_radius(self.outcome, intervention, radii, control=control, swapped=k)
            for k in (False, True)
        )
        return usual - swapped

    def gap(self, intervention: str, radii: Radii = None, *, control: bool = False) -> np.ndarray:
        return over_radii(self.gaps(intervention, radii, control=control))

    def paired_gaps(self, intervention: str, radii: Radii = None) -> tuple[np.ndarray, np.ndarray]:
        """An arm's gap and its control's, over the radii at which an item has both."""
        arm, control = (self.gaps(intervention, radii, control=c) for c in (False, True))
        return over_radii(arm + 0 * control), over_radii(control + 0 * arm)

    def mean(self, y: np.ndarray, *, of_outcome: bool = True) -> Mean:
        """The lemma-clustered mean. Pass `of_outcome=False` for a δ or a decoded number."""
        return self.clusters.mean(y, binary=of_outcome and self.outcome in BINARY)

    def ratio(self, top: np.ndarray, bottom: np.ndarray, name: str = "the denominator") -> Ratio:
        return self.clusters.ratio(top, bottom, name, binary=self.outcome in BINARY)

    def smooth(self, f: Callable[..., float], *ys: np.ndarray) -> Mean:
        return self.clusters.smooth(f, *ys, binary=self.outcome in BINARY)

    def share(self, y: np.ndarray) -> Estimate:
        return self.clusters.share(y)

    @property
    def items(self) -> pd.DataFrame:
        return self.means.items.iloc[self.rows]


def scopes(means: ItemMeans, outcome: str) -> dict[str, Evidence]:
    """The pooled evidence, then each dataset's."""
    dataset, names = pd.factorize(means.items["dataset"])
    lemmas = [pd.factorize(means.items[role], sort=True)[0] for role in ("subject", "distractor")]
    pooled = Clusters(dataset, lemmas[0], lemmas[1])
    if len(names) == 1:
        problem = f"with one dataset there is nothing to pool; see the rows of {names[0]}"
        pooled = replace(pooled, problem=problem)
    found = {POOLED: Evidence(means, POOLED, outcome, slice(None), pooled)}
    bounds = np.searchsorted(dataset, np.arange(len(names) + 1))
    for name, start, end in zip(names, bounds, bounds[1:], strict=False):
        rows = slice(start, end)
        clusters = Clusters(dataset[rows], lemmas[0][rows], lemmas[1][rows])
        found[name] = Evidence(means, name, outcome, rows, clusters)
    return found


def headline(evidence: dict[str, Evidence]) -> Evidence:
    """What the primary tests and the answers are about: all datasets, or the only one."""
    return list(evidence.values())[1 if len(evidence) == 2 else 0]
