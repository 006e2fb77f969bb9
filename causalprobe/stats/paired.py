"""The paired test, clustered by subject and by distractor lemma (docs/statistics.md).

Draws are not observations, and items that share a noun are not independent.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalprobe.stats.estimates import Estimate, Mean, Ratio, Unanimous

NOISE = 1e-7  # a spread between items below this is rounding, not data
NO_VARIANCE = "the values do not vary between items"


@dataclass(frozen=True)
class Moments:
    """Enough about p variables on the same items to test any linear combination of them."""

    means: np.ndarray  # (p,)
    n: int
    problem: str | None = None
    df: int = 0
    jackknife: tuple[np.ndarray, ...] = ()  # J by subject, distractor and their pair, (p, p) each
    second: np.ndarray | None = None  # Σuu, (p, p)
    third: np.ndarray | None = None  # Σuuu, (p, p, p)
    floor: float = 0.0

    def combine(self, weights: Sequence[float] | np.ndarray) -> Mean:
        w = np.asarray(weights, float)
        value = float(w @ self.means)
        if self.problem or self.second is None or self.third is None:
            return Mean(value, n=self.n, problem=self.problem)
        second = float(w @ self.second @ w)
        # The second bound is what cancellation leaves of a contrast that is exactly constant.
        if second <= max(NOISE**2 / self.n, 1e-13 * float(w**2 @ np.diag(self.second))):
            return Mean(value, 0.0, self.df, n=self.n, problem=NO_VARIANCE)
        s, d, sd = (float(w @ j @ w) for j in self.jackknife)
        variance = max(s + d - sd, s, d, sd) + self.floor * float(np.abs(w).max()) ** 2
        if variance <= 1e-12 * second:
            return Mean(value, 0.0, self.df, n=self.n, problem="the values do not vary by lemma")
        skew = float(self.third @ w @ w @ w) / second**1.5
        return Mean(value, math.sqrt(variance), self.df, skew, self.n)


@dataclass(frozen=True)
class Clusters:
    """Each item's dataset and lemmas, as codes. A lemma is one cluster across datasets."""

    dataset: np.ndarray
    subject: np.ndarray
    distractor: np.ndarray
    problem: str | None = None

    @cached_property
    def _pair(self) -> np.ndarray:
        pairs = self.subject.astype(np.int64) * (self.distractor.max() + 1) + self.distractor
        return np.unique(pairs, return_inverse=True)[1]

    @cached_property
    def _design(self) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]], int, str | None]:
        """Item weights w, each clustering's codes with √((G − 1)/G)/(1 − Σw), df and any problem."""
        sizes = np.bincount(self.dataset)
        w = 1 / (np.count_nonzero(sizes) * sizes[self.dataset])
        where = "a dataset has" if np.count_nonzero(sizes) > 1 else "there is"
        if (sizes == 1).any():
            return w, [], 0, f"{where} only one item"
        # Centring a dataset that has one lemma would hide that lemma's effect from the variance.
        for role, codes in (("subject", self.subject), ("distractor", self.distractor)):
            example = np.zeros(len(sizes), codes.dtype)
            example[self.dataset] = codes
            if (np.bincount(self.dataset, codes != example[self.dataset])[sizes > 0] == 0).any():
                return w, [], 0, f"{where} only one {role} lemma"
        scaled, groups = [], []
        for codes in (self.subject, self.distractor, self._pair):
            share = np.bincount(codes, w)
            groups.append(int(np.count_nonzero(share)))
            scaled.append((codes, math.sqrt(1 - 1 / groups[-1]) / (1 - share)))
        return w, scaled, min(groups[:2]) - 1, None

    def moments(self, *ys: np.ndarray, binary: bool = False) -> Moments:
        """Each y is (items,). An item counts only if it has all of them."""
        y = np.stack(ys).astype(float, copy=False)
        kept = np.isfinite(y).all(0)
        if not kept.any():
            return Moments(np.full(len(y), np.nan), 0, "no item has all the rows that this needs")
        if not kept.all():
            rest = Clusters(
                self.dataset[kept], self.subject[kept], self.distractor[kept], self.problem
            )
            return rest.moments(*y[:, kept], binary=binary)
        w, scaled, df, problem = self._design
        n = y.shape[1]
        if problem or self.problem:
            return Moments(y @ w, n, problem or self.problem)
        sizes = np.maximum(np.bincount(self.dataset), 1)
        u = w * (y - np.stack([(np.bincount(self.dataset, x) / sizes)[self.dataset] for x in y]))
        sums = [np.stack([np.bincount(codes, x) for x in u]) * scale for codes, scale in scaled]
        return Moments(
            y @ w,
            n,
            df=df,
            jackknife=tuple(total @ total.T for total in sums),
            second=u @ u.T,
            third=(u[:, None] * u) @ u.T,
            floor=2 / n**2 if binary else 0.0,
        )

    def mean(self, y: np.ndarray, *, binary: bool = False) -> Mean:
        """The mean of the dataset means of y."""
        return self.moments(y, binary=binary).combine([1.0])

    def share(self, y: np.ndarray) -> Estimate:
        """The mean of a score from 0 to 1, which a good decoder can push to exactly 1."""
        mean = self.mean(y, binary=True)
        if mean.problem == NO_VARIANCE and mean.value > 1 - NOISE:
            return Unanimous(int(mean.df) + 1)
        return mean

    def ratio(
        self, top: np.ndarray, bottom: np.ndarray, name: str, *, binary: bool = False
    ) -> Ratio:
        """mean(top)/mean(bottom). It has no interval unless the bottom, `name`, is positive."""
        moments = self.moments(top, bottom, binary=binary)
        base = moments.combine([0.0, 1.0])
        constant = base.problem == NO_VARIANCE
        value = float(moments.means[0] / base.value) if abs(base.value) > 0 else math.nan
        ratio = Ratio(value, lambda rho: moments.combine([1.0, -rho]), base, moments.problem)
        if moments.problem:
            return ratio
        if not (base.value > NOISE if constant else base.interval()[0] > 0):
            return replace(
                ratio, problem=NO_VARIANCE if constant else f"{name} is not clearly positive"
            )
        return replace(ratio, problem=ratio.contrast(value).problem)

    def smooth(self, f: Callable[..., float], *ys: np.ndarray, binary: bool = False) -> Mean:
        """f of the means of `ys`, by the delta method."""
        moments = self.moments(*ys, binary=binary)
        if moments.problem:
            return Mean(math.nan, problem=moments.problem)
        # A complex step gives the gradient of an arithmetic f to rounding error.
        steps = moments.means + 1e-20j * np.eye(len(ys))
        gradient = [complex(f(*step)).imag * 1e20 for step in steps]
        return replace(moments.combine(gradient), value=float(f(*moments.means)))
