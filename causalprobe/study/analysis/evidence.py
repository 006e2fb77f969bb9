"""The item means of one dataset, or of all, looked up by arm."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from causalprobe.inference.clusters import FLOAT32_ROUNDING, Clusters, Resolution
from causalprobe.inference.estimates import Mean, Ratio
from causalprobe.inference.reasons import Reason
from causalprobe.prompts.agreement import BINARY
from causalprobe.reporting.phrases import coverage
from causalprobe.settings import POOLED
from causalprobe.study.analysis.verdicts import Missing
from causalprobe.study.arms import RIVALS, UNTARGETED
from causalprobe.study.samples.means import Arm, ItemMeans
from causalprobe.study.samples.schema import FACTORS
from causalprobe.study.wording.reasons import Lacks

Radii = Sequence[float] | None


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


def covering(levels: Mapping[str, int], items: int) -> dict[str, str]:
    """The cells that say what an interval generalises over. `items` is 0 where there is none."""
    return coverage((levels or {"item": items}) if items else {}, FACTORS)


@dataclass(frozen=True)
class Evidence:
    """What a check is given. Every array has one value for each item of `dataset`."""

    means: ItemMeans
    dataset: str
    outcome: str
    rows: slice
    clusters: Clusters
    is_headline: bool  # whether the primary tests and the answers are about it
    left_out: np.ndarray | None = None  # a mask of items to treat as absent

    def on(self, outcome: str) -> "Evidence":
        return replace(self, outcome=outcome)

    def holding_fixed(self, *factors: str) -> "Evidence":
        return replace(self, clusters=self.clusters.holding_fixed(factors))

    @property
    def scales(self) -> list[str]:
        """The outcome, and the other of probability and log-odds where the table has both."""
        other = "prob" if self.outcome == "logit" else "logit"
        return [self.outcome, other] if self.means.second_scale else [self.outcome]

    @property
    def items(self) -> pd.DataFrame:
        return self.means.items.iloc[self.rows]

    @property
    def levels(self) -> dict[str, int]:
        """Of each factor that is not held fixed."""
        return {name: factor.levels for name, factor in self.clusters.crossing.factors.items()}

    @property
    def covers(self) -> dict[str, str]:
        return covering(self.levels, len(self.items) if self.clusters.crossing.cells else 0)

    @property
    def resolution(self) -> Resolution:
        """The outcome's."""
        size = self.means.largest.get(self.outcome, 1.0)
        return Resolution(FLOAT32_ROUNDING * size, step=float(self.outcome in BINARY))

    @cached_property
    def arms(self) -> dict[str, bool]:
        """Each arm's name, and whether it has a control."""
        controlled = {arm.intervention for arm in self.means.arms if arm.control}
        return {arm.intervention: arm.intervention in controlled for arm in self.means.arms}

    @property
    def rivals(self) -> list[str]:
        """Names of `match-subject`'s rivals. One that has a control is a user's own targeted arm."""
        return [name for name in RIVALS if name in self.arms and not self.arms[name]]

    @property
    def targeted(self) -> list[str]:
        """Names of the targeted arms, `match-subject` among them."""
        return sorted(self.arms.keys() - {*UNTARGETED, *self.rivals})

    @property
    def controlled(self) -> list[str]:
        """Names of the targeted arms that have a control."""
        return [name for name in self.targeted if self.arms[name]]

    def radii(self, intervention: str) -> list[float]:
        if intervention not in self.arms:
            raise Missing(Reason(Lacks.ARM, arm=intervention))
        return sorted({own.radius for own in self.means.arms if own.intervention == intervention})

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
        return stacked if self.left_out is None else np.where(self.left_out, np.nan, stacked)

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
        M = partial(self.by_radius, self.outcome, intervention, radii, control=control)
        return M() - M(swapped=True)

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


def scopes(means: ItemMeans, outcome: str) -> dict[str, Evidence]:
    """The evidence of all datasets pooled, and of each."""
    dataset, names = pd.factorize(means.items["dataset"])
    factors = {name: pd.factorize(means.items[name], sort=True)[0] for name in means.factors}
    clusters, is_alone = Clusters(dataset, factors), len(names) == 1
    problem = Reason(Lacks.SECOND_DATASET, dataset=names[0]) if is_alone else None
    pooled = replace(clusters, problem=problem)
    evidence = {POOLED: Evidence(means, POOLED, outcome, slice(None), pooled, not is_alone)}
    bounds = np.searchsorted(dataset, np.arange(len(names) + 1))
    for name, rows in zip(names, map(slice, bounds, bounds[1:]), strict=True):
        evidence[name] = Evidence(means, name, outcome, rows, clusters.take(rows), is_alone)
    return evidence


def by_dataset(evidence: dict[str, Evidence]) -> list[Evidence]:
    return [e for e in evidence.values() if e.dataset != POOLED]


def headline(evidence: dict[str, Evidence]) -> Evidence:
    """That of all datasets, or of the only one."""
    return next(e for e in evidence.values() if e.is_headline)
