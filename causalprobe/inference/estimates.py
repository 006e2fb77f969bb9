"""Estimates whose tests and intervals come from one rule, so that the two never disagree."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from scipy.optimize import brentq
from scipy.special import stdtr, stdtrit

from causalprobe.inference.reasons import Reason

LEVEL = 0.05
NO_INTERVAL = (math.nan, math.nan)


class Estimate(ABC):
    """`problem` says why there is no test or interval; both are then NaN."""

    value: float
    problem: Reason | None

    @abstractmethod
    def p_greater(self, null: float = 0.0) -> float:
        """The one-sided p-value for a true value above `null`."""

    @abstractmethod
    def p_less(self, null: float = 0.0) -> float:
        """The one-sided p-value for a true value below `null`."""

    @abstractmethod
    def interval(self, level: float = LEVEL) -> tuple[float, float]:
        """The values that neither one-sided test rejects at level/2."""

    def p_two_sided(self, null: float = 0.0) -> float:
        if self.problem:
            return math.nan
        return min(1.0, 2 * min(self.p_greater(null), self.p_less(null)))


def _hall(t: float, a: float) -> float:
    return t + a * t**2 / 3 + a**2 * t**3 / 27 + a / 6


def _inverse_hall(h: float, a: float) -> float:
    return h if abs(a) < 1e-8 else 3 / a * (math.cbrt(1 + a * (h - a / 6)) - 1)


@dataclass(frozen=True)
class Mean(Estimate):
    """T = (value − null)/se on `df` degrees of freedom, guarded against skew (Hall 1992).

    With a skew a, H = T + aT²/3 + a²T³/27 + a/6. The least significant counts, of T, the H of the
    items' skew and the H of the factors'.
    """

    value: float
    se: float = math.nan
    df: float = math.nan
    skew: float = 0.0
    n: int = 0
    problem: Reason | None = None
    factor_skew: float = 0.0
    levels: Mapping[str, int] = field(default_factory=dict)  # of each factor that it covers
    shares: Mapping[str, float] = field(default_factory=dict)  # of the variance, by factor

    @property
    def _skews(self) -> tuple[float, ...]:
        return 0.0, self.skew, self.factor_skew

    @property
    def dominant(self) -> str | None:
        """The factor that gives most of the variance, if one does."""
        return next((name for name, share in self.shares.items() if share > 0.5), None)

    def _statistics(self, null: float) -> list[float]:
        return [_hall((self.value - null) / self.se, a) for a in self._skews]

    def p_greater(self, null: float = 0.0) -> float:
        return math.nan if self.problem else float(stdtr(self.df, -min(self._statistics(null))))

    def p_less(self, null: float = 0.0) -> float:
        return math.nan if self.problem else float(stdtr(self.df, max(self._statistics(null))))

    def interval(self, level: float = LEVEL) -> tuple[float, float]:
        if self.problem:
            return NO_INTERVAL
        q = float(stdtrit(self.df, 1 - level / 2))
        return (
            self.value - self.se * max(_inverse_hall(q, a) for a in self._skews),
            self.value - self.se * min(_inverse_hall(-q, a) for a in self._skews),
        )

    def detectable(self, level: float) -> float:
        """The smallest true effect that a one-sided test at `level` finds four times in five."""
        if self.problem:
            return math.nan
        return self.se * float(stdtrit(self.df, 1 - level) + stdtrit(self.df, 0.8))


@dataclass(frozen=True)
class Ratio(Estimate):
    """A ratio of means, tested as Fieller does: it exceeds ρ when top − ρ·bottom exceeds 0."""

    value: float
    contrast: Callable[[float], Mean]  # ρ -> top − ρ·bottom
    bottom: Mean
    problem: Reason | None = None

    def p_greater(self, null: float = 0.0) -> float:
        return math.nan if self.problem else self.contrast(null).p_greater()

    def p_less(self, null: float = 0.0) -> float:
        return math.nan if self.problem else self.contrast(null).p_less()

    def _bound(self, p: Callable[[float], float], direction: int, level: float) -> float:
        step = direction * self.contrast(self.value).se / self.bottom.value
        for _ in range(60):
            if p(self.value + step) < level / 2:
                ends = sorted((self.value, self.value + step))
                return float(brentq(lambda rho: p(rho) - level / 2, *ends, xtol=1e-14))
            step *= 2
        return direction * math.inf

    def interval(self, level: float = LEVEL) -> tuple[float, float]:
        if self.problem:
            return NO_INTERVAL
        return self._bound(self.p_greater, -1, level), self._bound(self.p_less, 1, level)


@dataclass(frozen=True)
class Unanimous(Estimate):
    """Every item gave one value, of a variable that lies between `low` and `high`.

    The bound is the exact binomial one that counts each of `clusters` once.
    """

    clusters: int
    value: float = 1.0
    low: float = 0.0
    high: float = 1.0
    problem: Reason | None = None

    def _p(self, null: float, end: float) -> float:
        """The chance of never seeing `end`, were it common enough to bring the mean to `null`."""
        if end == self.value:
            return 0.0
        return max(0.0, (null - end) / (self.value - end)) ** self.clusters

    def p_greater(self, null: float = 0.0) -> float:
        return self._p(null, self.low) if null < self.value else 1.0

    def p_less(self, null: float = 0.0) -> float:
        return self._p(null, self.high) if null > self.value else 1.0

    def interval(self, level: float = LEVEL) -> tuple[float, float]:
        seen = (level / 2) ** (1 / self.clusters)
        low, high = (end + seen * (self.value - end) for end in (self.low, self.high))
        return low, high


@dataclass(frozen=True)
class AnyOf(Estimate):
    """The estimates of rival accounts. A value is rejected only if every one rejects it."""

    value: float
    rivals: Sequence[Estimate]
    problem: None = None

    def p_greater(self, null: float = 0.0) -> float:
        return max(rival.p_greater(null) for rival in self.rivals)

    def p_less(self, null: float = 0.0) -> float:
        return max(rival.p_less(null) for rival in self.rivals)

    def interval(self, level: float = LEVEL) -> tuple[float, float]:
        lows, highs = zip(*(rival.interval(level) for rival in self.rivals), strict=True)
        return min(lows), max(highs)
