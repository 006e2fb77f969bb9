"""A family of estimates judged together, by intervals that hold simultaneously."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from scipy.special import stdtr, stdtrit

from causalprobe.inference.estimates import LEVEL, Estimate, Mean

FEW_LEVELS = 12  # below this, a strong factor makes the test reject too often
ENOUGH_FOR_SKEW = 50  # below this, a heavily skewed one does, and the sample need not show it
HIDDEN_SKEWNESS = 2.0  # an exponential distribution's
HEAVY_SKEW = 0.35  # of the estimate itself, where Hall's guard stops being enough


class Direction(StrEnum):
    HIGHER = "higher"
    LOWER = "lower"
    EQUIVALENT = "equivalent"
    INCONCLUSIVE = "inconclusive"


DIRECTED = (Direction.HIGHER, Direction.LOWER)


@dataclass(frozen=True)
class Judged:
    simultaneous: tuple[float, float]
    p_adjusted: float
    verdict: Direction
    within_margin: bool


@dataclass(frozen=True)
class FarTail(Estimate):
    """A mean whose test also allows, beyond the 95% interval, for skew that its clusters hide.

    A simultaneous interval lies far out in the tails. There a few clusters mislead most when they
    hide their skew, which the guard on the observed skew cannot know. So a quantile q becomes
    q + a·(q² − q₉₅²)/3, which is Cornish and Fisher's term with a = skewness/√clusters.
    """

    mean: Mean
    value: float
    problem: None = None

    @property
    def _terms(self) -> tuple[float, float]:
        """a/3 and q₉₅."""
        mean = self.mean
        a = sum(share / math.sqrt(mean.levels[name]) for name, share in mean.shares.items())
        a += (1 - sum(mean.shares.values())) / math.sqrt(mean.n)
        return HIDDEN_SKEWNESS * a / 3, float(stdtrit(mean.df, 1 - LEVEL / 2))

    def _tail(self, t: float) -> float:
        c, usual = self._terms
        if t > usual:
            t = (math.sqrt(1 + 4 * c * (t + c * usual**2)) - 1) / (2 * c)
        return float(stdtr(self.mean.df, -t))

    def p_greater(self, null: float = 0.0) -> float:
        return max(self.mean.p_greater(null), self._tail((self.value - null) / self.mean.se))

    def p_less(self, null: float = 0.0) -> float:
        return max(self.mean.p_less(null), self._tail((null - self.value) / self.mean.se))

    def interval(self, level: float = LEVEL) -> tuple[float, float]:
        c, usual = self._terms
        q = float(stdtrit(self.mean.df, 1 - level / 2))
        reach = self.mean.se * (q + c * max(0.0, q**2 - usual**2))
        low, high = self.mean.interval(level)
        return min(low, self.value - reach), max(high, self.value + reach)


def judge_family(estimates: Sequence[Estimate], margin: float | None = None) -> list[Judged]:
    """Bonferroni's simultaneous intervals and p-values, which agree on every direction."""
    tests = max(1, sum(not estimate.problem for estimate in estimates))
    family = []
    for estimate in estimates:
        if tests > 1 and isinstance(estimate, Mean) and not estimate.problem:
            estimate = FarTail(estimate, estimate.value)
        low, high = estimate.interval(LEVEL / tests)
        within = margin is not None and -margin < low and high < margin
        if low > 0 or high < 0:
            verdict = Direction.HIGHER if low > 0 else Direction.LOWER
        else:
            verdict = Direction.EQUIVALENT if within else Direction.INCONCLUSIVE
        p = math.nan if estimate.problem else min(1.0, tests * estimate.p_two_sided())
        family.append(Judged((low, high), p, verdict, within))
    return family


def at_risk_from_skew(mean: Mean) -> bool:
    """Whether skew could make the interval too narrow in spite of the guards."""
    if mean.problem:
        return False
    clusters = mean.levels[mean.dominant] if mean.dominant else mean.n
    return clusters < ENOUGH_FOR_SKEW or max(abs(mean.skew), abs(mean.factor_skew)) > HEAVY_SKEW
