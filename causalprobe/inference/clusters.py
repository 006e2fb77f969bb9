"""Means of items that share levels of crossed factors, and so are not independent.

    V = J₀ + Σ_f max(J_f − J₀, 0)

where J_f is the jackknife variance over factor f's levels and J₀ that over the cells in which all
factors agree (docs/methods/statistics.md).
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np

from causalprobe.inference.crossing import Crossing, cross
from causalprobe.inference.estimates import Estimate, Mean, Ratio, Unanimous
from causalprobe.inference.reasons import Reason, Untestable, is_cause

FLOAT64_ROUNDING = 1e-12  # relative
FLOAT32_ROUNDING = 1e-7  # relative; a model computes no more finely


@dataclass(frozen=True)
class Resolution:
    """How finely the values were measured, in their own units, so that no test depends on those."""

    rounding: float = 0.0  # a spread between items below this is not data
    step: float = 0.0  # the distance between the two values of an outcome that has only two


@dataclass(frozen=True)
class Sums:
    """The second and third moments of p variables' sums over some clusters."""

    second: np.ndarray  # (p, p)
    third: np.ndarray  # (p, p, p)

    @classmethod
    def of(cls, sums: np.ndarray) -> "Sums":
        return cls(sums @ sums.T, (sums[:, None] * sums) @ sums.T)

    def variance(self, w: np.ndarray) -> float:
        return float(w @ self.second @ w)

    def skew(self, w: np.ndarray) -> float:
        return float(self.third @ w @ w @ w) / self.variance(w) ** 1.5


@dataclass(frozen=True)
class Moments:
    """Enough about p variables on the same items to test any linear combination of them."""

    means: np.ndarray  # (p,)
    n: int
    crossing: Crossing
    resolution: Resolution
    size: float  # the unit of the sums below, in which their cubes neither overflow nor vanish
    of_items: Sums
    of_cells: Sums
    of_factors: dict[str, Sums]

    def _df(self, variance: float, parts: Mapping[str, float]) -> float:
        """Satterthwaite's, kept between the factors' own."""
        factors, cells = self.crossing.factors, self.crossing.cells
        if not factors:
            return cells.df if cells else math.nan
        own = [factor.df for factor in factors.values()]
        if not variance:
            return min(own)
        df = 1 / sum((parts[name] / variance) ** 2 / factors[name].df for name in factors)
        return min(max(df, min(own)), max(own))

    def combine(self, weights: Sequence[float] | np.ndarray) -> Mean:
        w = np.asarray(weights, float)
        levels = {name: factor.levels for name, factor in self.crossing.factors.items()}
        value, largest = float(w @ self.means), float(np.abs(w).max())

        def constant(cause: Untestable) -> Mean:
            return Mean(value, 0.0, self._df(0, {}), n=self.n, problem=Reason(cause), levels=levels)

        independent = self.of_items.variance(w)
        # The second bound is what cancellation leaves of a contrast that is exactly constant.
        cancelled = 1e-13 * float(w**2 @ np.diag(self.of_items.second))
        spread = math.sqrt(max(independent, 0) * self.n) * self.size
        if independent <= cancelled or spread <= self.resolution.rounding:
            return constant(Untestable.NO_VARIANCE)
        J_0 = self.of_cells.variance(w)
        J = {name: sums.variance(w) for name, sums in self.of_factors.items()}
        V = J_0 + sum(max(J_f - J_0, 0) for J_f in J.values())
        floor = 2 * (self.resolution.step * largest / self.size / self.n) ** 2
        if V + floor <= 1e-12 * independent:
            return constant(Untestable.NO_VARIANCE_BETWEEN_LEVELS)
        # Each factor's skew counts by its share of V, so that no p-value jumps as the shares move.
        excess = {name: J_f - independent for name, J_f in J.items() if J_f > independent}
        shares = {name: x / max(V, sum(excess.values())) for name, x in excess.items()}
        factor_skew = sum(share * self.of_factors[name].skew(w) for name, share in shares.items())
        return Mean(
            value,
            self.size * math.sqrt(V + floor),
            self._df(V, {name: max(J_f, J_0) for name, J_f in J.items()}),
            self.of_items.skew(w),
            self.n,
            factor_skew=factor_skew,
            levels=levels,
            shares=shares,
        )


@dataclass(frozen=True)
class NoMoments:
    """What is left of `Moments` where nothing can be tested."""

    means: np.ndarray
    n: int
    problem: Reason

    def combine(self, weights: Sequence[float] | np.ndarray) -> Mean:
        return Mean(float(np.dot(weights, self.means)), n=self.n, problem=self.problem)


def _gradient(f: Callable[..., float], at: np.ndarray) -> np.ndarray:
    """A complex step gives the gradient of an arithmetic f to rounding error."""
    return np.array([complex(f(*step)).imag * 1e20 for step in at + 1e-20j * np.eye(len(at))])


@dataclass(frozen=True)
class Clusters:
    """Each item's stratum, and its level of each factor, as codes. Strata count equally.

    A level is one cluster across strata. With no factor, the items are independent.
    """

    strata: np.ndarray
    factors: Mapping[str, np.ndarray] = field(default_factory=dict)
    problem: Reason | None = None

    @cached_property
    def crossing(self) -> Crossing:
        return cross(self.strata, self.factors)

    def take(self, items: np.ndarray | slice) -> "Clusters":
        factors = {name: codes[items] for name, codes in self.factors.items()}
        return replace(self, strata=self.strata[items], factors=factors)

    def holding_fixed(self, names: Collection[str]) -> "Clusters":
        return replace(self, factors={n: c for n, c in self.factors.items() if n not in names})

    @cached_property
    def _subset(self) -> Callable[[bytes], "Clusters"]:
        """Cached, since many contrasts lack the same items and a crossing is slow to work out."""
        whole = replace(self)  # a copy, so that the cache holds no reference to its owner
        return lru_cache(maxsize=16)(lambda kept: whole.take(np.frombuffer(kept, bool)))

    def centred(self, y: np.ndarray) -> np.ndarray:
        """y less its stratum's mean."""
        sizes = np.maximum(np.bincount(self.strata), 1)
        return y - (np.bincount(self.strata, y) / sizes)[self.strata]

    def moments(self, *ys: np.ndarray, resolution: Resolution | None = None) -> Moments | NoMoments:
        """Each y is (items,). An item counts only if it has all of them."""
        y = np.stack(ys).astype(float, copy=False)
        kept = np.isfinite(y).all(0)
        if not kept.any():
            return NoMoments(np.full(len(y), np.nan), 0, Reason(Untestable.NO_ITEMS))
        if not kept.all():
            return self._subset(kept.tobytes()).moments(*y[:, kept], resolution=resolution)
        crossing, n = self.crossing, y.shape[1]
        if problem := crossing.problem or self.problem:
            return NoMoments(y @ crossing.weights, n, problem)
        u = crossing.weights * np.stack([self.centred(x) for x in y])
        size = float(np.abs(u).max()) or 1.0
        u /= size
        of_cells, *of_factors = (
            Sums.of(np.stack([np.bincount(grouping.codes, x) for x in u]) * grouping.scale)
            for grouping in (crossing.cells, *crossing.factors.values())
            if grouping
        )
        return Moments(
            y @ crossing.weights,
            n,
            crossing,
            resolution or Resolution(FLOAT64_ROUNDING * float(np.abs(y[0]).max())),
            size,
            Sums.of(u),
            of_cells,
            dict(zip(crossing.factors, of_factors, strict=True)),
        )

    def mean(self, y: np.ndarray, resolution: Resolution | None = None) -> Mean:
        """The mean of the strata's means of y."""
        return self.moments(y, resolution=resolution).combine([1.0])

    def share(self, y: np.ndarray, resolution: Resolution) -> Estimate:
        """The mean of a score from 0 to 1, which can come out as exactly 1."""
        mean = self.mean(y, resolution)
        if is_cause(mean.problem, Untestable.NO_VARIANCE) and mean.value > 1 - resolution.rounding:
            return Unanimous(int(mean.df) + 1)
        return mean

    def ratio(
        self, top: np.ndarray, bottom: np.ndarray, name: str, resolution: Resolution | None = None
    ) -> Ratio:
        """mean(top)/mean(bottom). It has no interval unless the bottom, `name`, is positive."""
        moments = self.moments(top, bottom, resolution=resolution)
        base = moments.combine([0.0, 1.0])
        value = float(moments.means[0] / base.value) if abs(base.value) > 0 else math.nan
        ratio = Ratio(value, lambda rho: moments.combine([1.0, -rho]), base)
        if isinstance(moments, NoMoments):
            return replace(ratio, problem=moments.problem)
        if is_cause(base.problem, Untestable.NO_VARIANCE):
            if base.value <= moments.resolution.rounding:
                return replace(ratio, problem=base.problem)
        elif not base.interval()[0] > 0:
            return replace(ratio, problem=Reason(Untestable.DENOMINATOR_NOT_POSITIVE, name=name))
        return replace(ratio, problem=ratio.contrast(value).problem)

    def smooth(
        self, f: Callable[..., float], *ys: np.ndarray, resolution: Resolution | None = None
    ) -> Mean:
        """f of the means of `ys`, by the delta method."""
        moments = self.moments(*ys, resolution=resolution)
        if isinstance(moments, NoMoments):
            return Mean(math.nan, problem=moments.problem)
        return replace(moments.combine(_gradient(f, moments.means)), value=float(f(*moments.means)))

    def linearised(self, f: Callable[..., float], *ys: np.ndarray) -> np.ndarray:
        """Item values whose mean is f of the means of `ys`, and whose variance is `smooth`'s."""
        means = self.moments(*ys).means
        if not np.isfinite(means).all():
            return np.full(len(self.strata), np.nan)
        return f(*means) + _gradient(f, means) @ (np.stack(ys) - means[:, None])
