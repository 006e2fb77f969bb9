"""The item means of one dataset, or of all, looked up by arm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from causalprobe.inference.clusters import FLOAT32_ROUNDING, Clusters, Resolution
from causalprobe.inference.estimates import Estimate, Mean, Ratio, Unanimous
from causalprobe.inference.reasons import Reason
from causalprobe.prompts.agreement import BINARY
from causalprobe.settings import POOLED
from causalprobe.study import arms
from causalprobe.study.analysis.verdicts import Coverage, Missing
from causalprobe.study.samples.means import Arm, ItemMeans
from causalprobe.study.wording.reasons import Lacks

Radii = Sequence[float] | None
DECODED_RIGHT = Resolution(FLOAT32_ROUNDING, step=1)


def over_radii(y: np.ndarray) -> np.ndarray:
    """(radii, items) -> (items,): the mean over the radii that each item has."""
    if len(y) == 1:
        return y[0]
    present = np.isfinite(y)
    count = present.sum(0)
    return np.where(present, y, 0).sum(0) / np.where(count > 0, count, np.nan)


def where_known(y: np.ndarray, other: np.ndarray) -> np.ndarray:
    """y, with NaN wherever `other` has it."""
    return np.where(np.isnan(other), np.nan, y)


def paired(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each of two (radii or 1, items) arrays, averaged over the radii at which an item has both."""
    return over_radii(where_known(a, b)), over_radii(where_known(b, a))


@dataclass(frozen=True)
class Evidence:
    """What a check is given. Every array has one value for each item of `dataset`."""

    means: ItemMeans
    dataset: str
    outcome: str
    rows: slice
    clusters: Clusters
    _left_out: np.ndarray | None = None

    def without(self, items: np.ndarray) -> "Evidence":
        """As if the table lacked the items where the mask is true."""
        return replace(self, _left_out=items)

    def on(self, outcome: str) -> "Evidence":
        return replace(self, outcome=outcome)

    @property
    def coverage(self) -> Coverage:
        crossing = self.clusters.crossing
        levels = {name: factor.levels for name, factor in crossing.factors.items()}
        return Coverage(levels, len(self.clusters.strata) if crossing.cells else 0)

    def radii(self, intervention: str) -> list[float]:
        radii = {arm.radius for arm in self.means.arms if arm.intervention == intervention}
        if not radii:
            raise Missing(Reason(Lacks.ARM, arm=intervention))
        return sorted(radii)

    @property
    def resolution(self) -> Resolution:
        """The outcome's."""
        size = self.means.largest.get(self.outcome, 1.0)
        return Resolution(FLOAT32_ROUNDING * size, step=float(self.outcome in BINARY))

    @cached_property
    def rivals(self) -> list[str]:
        """Names of `match-subject`'s rivals. One that has a control is a user's own targeted arm."""
        names = {arm.intervention for arm in self.means.arms}
        names -= {arm.intervention for arm in self.means.arms if arm.control}
        return [name for name in arms.RIVALS if name in names]

    @cached_property
    def targeted(self) -> list[str]:
        """Names of the targeted arms, `match-subject` among them."""
        names = {arm.intervention for arm in self.means.arms}
        return sorted(names - {*arms.UNTARGETED, *self.rivals})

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
            raise Missing(Reason(Lacks.COLUMN, column=column))
        values = self.means.values[column][:, self.rows]
        keys = [Arm(intervention, r, control, swapped) for r in radii or self.radii(intervention)]
        rows = [self.means.arms.get(key) for key in keys]
        if all(row is None for row in rows):
            raise Missing(Reason(Lacks.ROWS, arm=intervention, control=control, swapped=swapped))
        absent = np.full(values.shape[1], np.nan)
        stacked = np.stack([absent if row is None else values[row] for row in rows])
        return stacked if self._left_out is None else np.where(self._left_out, np.nan, stacked)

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
        return paired(self.gaps(intervention, radii), self.gaps(intervention, radii, control=True))

    def mean(self, y: np.ndarray, *, of_outcome: bool = True) -> Mean:
        """The clustered mean. Pass `of_outcome=False` for a δ or a decoded number."""
        if of_outcome:
            return self.clusters.mean(y, self.resolution)
        size = np.abs(y[np.isfinite(y)]).max(initial=0)
        return self.clusters.mean(y, Resolution(FLOAT32_ROUNDING * size))

    def average(self, y: np.ndarray) -> float:
        """`mean`'s value alone, which is much quicker."""
        known = np.isfinite(y)
        if not known.any():
            return np.nan
        datasets = self.clusters.strata[known]
        sums, sizes = np.bincount(datasets, y[known]), np.bincount(datasets)
        return float(np.mean(sums[sizes > 0] / sizes[sizes > 0]))

    def ratio(self, top: np.ndarray, bottom: np.ndarray, name: str = "the denominator") -> Ratio:
        return self.clusters.ratio(top, bottom, name, self.resolution)

    def smooth(self, f: Callable[..., float], *ys: np.ndarray) -> Mean:
        return self.clusters.smooth(f, *ys, resolution=self.resolution)

    def share(self, y: np.ndarray) -> Estimate:
        """A perfect score is bounded by the lemmas and templates.

        Five probes could never bound it above 0.48, though with one error the bound would be 0.99.
        """
        share = self.clusters.share(y, DECODED_RIGHT)
        if isinstance(share, Unanimous):
            return self.clusters.holding_fixed(["probe"]).share(y, DECODED_RIGHT)
        return share

    @property
    def items(self) -> pd.DataFrame:
        return self.means.items.iloc[self.rows]


def scopes(means: ItemMeans, outcome: str) -> dict[str, Evidence]:
    """The evidence of all datasets pooled, and of each."""
    dataset, names = pd.factorize(means.items["dataset"])
    factors = {name: pd.factorize(means.items[name], sort=True)[0] for name in means.factors}
    clusters = Clusters(dataset, factors)
    alone = Reason(Lacks.SECOND_DATASET, dataset=names[0]) if len(names) == 1 else None
    pooled = replace(clusters, problem=alone)
    evidence = {POOLED: Evidence(means, POOLED, outcome, slice(None), pooled)}
    bounds = np.searchsorted(dataset, np.arange(len(names) + 1))
    for name, start, end in zip(names, bounds, bounds[1:], strict=False):
        rows = slice(start, end)
        evidence[name] = Evidence(means, name, outcome, rows, clusters.take(rows))
    return evidence


def by_dataset(evidence: dict[str, Evidence]) -> list[Evidence]:
    return [e for e in evidence.values() if e.dataset != POOLED]


def headline(evidence: dict[str, Evidence]) -> Evidence:
    """What the primary tests and the answers are about: all datasets, or the only one."""
    datasets = by_dataset(evidence)
    return datasets[0] if len(datasets) == 1 else evidence[POOLED]
