"""A mean of few clusters, whose skew is likely to be greater than they show."""

import math
from dataclasses import dataclass

from scipy.special import stdtr, stdtrit

from causalprobe.inference.estimates import LEVEL, Estimate, Mean

SHOWS_ITS_SKEW = 80  # clusters; G of them are taken to show G/80 of it
MOST_SKEW = 1.0  # of the estimate itself; allowing for more costs power and prevents few errors


@dataclass(frozen=True)
class WaryMean(Mean):
    """On the side of the long tail, a quantile q becomes at least q + b·(2q² + 1)/6.

    That is Cornish and Fisher's term, with b the observed skew magnified. Few clusters mislead
    when they lack the tail's rare values, and they then show only a little skew.
    """

    def _magnified(self, side: int) -> float:
        """b, for the true values above the estimate (side 1) or below it (−1)."""
        for_each_cluster = self.skew / self.n, self.factor_skew / (self.df + 1)
        return min(MOST_SKEW, max(0, *(side * SHOWS_ITS_SKEW * a for a in for_each_cluster)))

    def _tail(self, null: float, side: int) -> float:
        b = self._magnified(side)
        q = side * (null - self.value) / self.se - b / 6
        if q > 0:
            q = 2 * q / (1 + math.sqrt(1 + 4 * b * q / 3))
        return float(stdtr(self.df, -q))

    def p_greater(self, null: float = 0.0) -> float:
        return max(Mean.p_greater(self, null), self._tail(null, -1))

    def p_less(self, null: float = 0.0) -> float:
        return max(Mean.p_less(self, null), self._tail(null, 1))

    def interval(self, level: float = LEVEL) -> tuple[float, float]:
        q = float(stdtrit(self.df, 1 - level / 2))
        below, above = (q + self._magnified(side) * (2 * q**2 + 1) / 6 for side in (-1, 1))
        low, high = Mean.interval(self, level)
        return min(low, self.value - self.se * below), max(high, self.value + self.se * above)


def wary(estimate: Estimate) -> Estimate:
    """Only a mean that can be tested changes."""
    if isinstance(estimate, Mean) and not estimate.problem:
        return WaryMean(**vars(estimate))
    return estimate
