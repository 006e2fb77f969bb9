"""Tests that must pass on all the items, and in each level of a factor that has only a few.

A ratio is tested as Fieller does: top − ρ·bottom against 0.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from causalprobe.inference.clusters import Clusters, Resolution
from causalprobe.inference.estimates import LEVEL, Estimate, Mean
from causalprobe.inference.families import FarTail
from causalprobe.inference.reasons import Cause, Reason, Untestable, is_cause

LEVEL_COLUMNS = ("factor", "level", "effect", "ci_low", "ci_high", "items")  # of levels.csv
ROUNDING = Resolution(1e-5)  # of a logit difference in float32
V = TypeVar("V")


class Levels(Cause):
    ONLY_ON_AVERAGE = "it is {verdict} on average, but not clearly in each level of {factors}"


@dataclass(frozen=True, eq=False)
class Level:
    factor: str
    name: str
    rows: np.ndarray  # whether each item is in it
    clusters: Clusters  # of those that are
    # Whether the claim is made of it too, and so at the family's level. Otherwise at 5%.
    is_claimed: bool

    def take(self, kept: np.ndarray) -> "Level":
        return replace(self, rows=self.rows[kept], clusters=self.clusters.take(kept[self.rows]))


def mean_of(clusters: Clusters, y: np.ndarray) -> Mean:
    return clusters.mean(y, ROUNDING)


def ratio_of(clusters: Clusters, top: np.ndarray, bottom: np.ndarray) -> Estimate:
    return clusters.ratio(top, bottom, "the denominator", ROUNDING)


def ends(estimate: Estimate, level: float = LEVEL) -> tuple[float, float]:
    """Its interval; or where every item gives the same value, that value."""
    is_constant = is_cause(estimate.problem, Untestable.NO_VARIANCE)
    return (estimate.value, estimate.value) if is_constant else estimate.interval(level)


def interval_columns(name: str, estimate: Estimate, prefix: str = "") -> dict[str, Any]:
    """The estimate and its 95% interval, whose ends are named after it unless they have a `prefix`."""
    low, high = ends(estimate)
    return {name: estimate.value, f"{prefix or name}_low": low, f"{prefix or name}_high": high}


def _far(mean: Mean) -> Estimate:
    return mean if mean.problem else FarTail(mean, mean.value)


def _p_greater(estimate: Estimate) -> float:
    if is_cause(estimate.problem, Untestable.NO_VARIANCE):
        return 0.0 if estimate.value > ROUNDING.rounding else 1.0
    return 1.0 if estimate.problem else estimate.p_greater()


@dataclass(frozen=True)
class Judge:
    """Each y has a value for each item."""

    clusters: Clusters
    level: float = LEVEL  # two-sided, and already divided among the family
    levels: Sequence[Level] = ()

    @property
    def factors(self) -> list[str]:
        return list(dict.fromkeys(own.factor for own in self.levels))

    @property
    def on_average(self) -> "Judge":
        return replace(self, levels=())

    def _tests(self, y: np.ndarray) -> Iterator[tuple[Mean, float]]:
        yield mean_of(self.clusters, y), self.level
        for own in self.levels:
            yield mean_of(own.clusters, y[own.rows]), self.level if own.is_claimed else LEVEL

    def positive(self, y: np.ndarray) -> bool:
        return all(_p_greater(_far(mean)) < level / 2 for mean, level in self._tests(y))

    def sign(self, y: np.ndarray) -> int:
        """0 unless the mean clearly has one."""
        return self.positive(y) - self.positive(-y)

    def within(self, y: np.ndarray, margin: np.ndarray) -> bool:
        return self.positive(margin - y) and self.positive(margin + y)

    def interval(self, y: np.ndarray) -> tuple[float, float]:
        """The simultaneous one, which holds every level's too."""
        lows, highs = np.transpose([ends(_far(mean), level) for mean, level in self._tests(y)])
        return float(lows.min()), float(highs.max())

    def p_positive(self, y: np.ndarray) -> float:
        """Two-sided and adjusted for the family: `positive` holds where it is below 5%."""
        worst = max(_p_greater(_far(mean)) / level for mean, level in self._tests(y))
        return min(1.0, 2 * LEVEL * worst)

    def p_adjusted(self, y: np.ndarray) -> float:
        if mean_of(self.clusters, y).problem:
            return math.nan
        return min(self.p_positive(y), self.p_positive(-y))

    def p_value(self, y: np.ndarray) -> float:
        """Two-sided, of this test alone."""
        if mean_of(self.clusters, y).problem:
            return math.nan
        sides = (max(_p_greater(mean) for mean, _ in self._tests(x)) for x in (y, -y))
        return min(1.0, 2 * min(sides))

    def verdict(
        self, rule: Callable[["Judge"], tuple[V, list[Reason]]], unsettled: V
    ) -> tuple[V, list[Reason]]:
        """The rule's. Where only the levels leave it `unsettled`, the reason says so."""
        verdict, reasons = rule(self)
        if self.levels and verdict == unsettled != (pooled := rule(self.on_average)[0]):
            factors = " and ".join(self.factors)
            reasons = [Reason(Levels.ONLY_ON_AVERAGE, verdict=pooled, factors=factors)]
        return verdict, reasons

    def by_level(self, estimate: Callable[..., Estimate], *ys: np.ndarray) -> Iterator[dict]:
        """Rows of levels.csv. `estimate` is `mean_of` or `ratio_of`."""
        for own in self.levels:
            effect = estimate(own.clusters, *(y[own.rows] for y in ys))
            items = np.isfinite(ys[0][own.rows]).sum()
            row = {"factor": own.factor, "level": own.name, "items": items}
            yield row | interval_columns("effect", effect, "ci")
