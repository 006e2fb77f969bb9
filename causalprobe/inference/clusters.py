"""The paired test, clustered by subject and by distractor lemma (docs/statistics.md).

Draws are not observations, and items that share a noun are not independent.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from causalprobe.inference.estimates import Estimate, Mean, Ratio, Unanimous

NOISE = 1e-7  # a spread between items below this is rounding, not data
SHORTFALL = 1.05  # a variance that centring deflates by less than this is left as it is
NO_ITEMS = "no item has all the rows that this needs"
NO_VARIANCE = "the values do not vary between items"


@dataclass(frozen=True)
class Moments:
    """Enough about p variables on the same items to test any linear combination of them."""

    means: np.ndarray  # (p,)
    n: int
    problem: str | None = None
    df: float = 0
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


def _boost(
    w: np.ndarray,
    clusterings: Sequence[np.ndarray],
    by_dataset: Sequence[sparse.csr_array],
    scales: list[np.ndarray],
) -> float:
    """The factor that restores what centring small datasets takes from V; 1 in ordinary designs."""
    K = np.count_nonzero(by_dataset[0].sum(axis=1))

    def expected(c: int, e: int) -> float:
        """E[J] by clustering c over the true variance, were y only effects of clustering e.

        Centring makes c's sums (P − K·W_cᵀW_e)·effects, where P and W tabulate the weights.
        """
        P = sparse.csr_array((w * scales[c][clusterings[c]], (clusterings[c], clusterings[e])))
        W_c, W_e = by_dataset[c] * scales[c], by_dataset[e]
        square = (P * P).sum() - 2 * K * ((W_c @ P) * W_e).sum()
        square += K**2 * ((W_c @ W_c.T) * (W_e @ W_e.T)).sum()
        return float(square / (W_e.sum(axis=0) ** 2).sum())

    own = [expected(e, e) for e in range(3)]
    if min(own) * SHORTFALL >= 1:
        return 1.0
    combined = [own[e] + expected(1 - e, e) - expected(2, e) for e in range(2)]
    # V is at least each J, so subtracting J_sd costs it no more than half.
    return 1 / (SHORTFALL * min(*own, *(max(combined[e], own[e] / 2) for e in range(2))))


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
    def _design(self) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]], float, str | None]:
        """Item weights w, each clustering's codes with √((G − 1)/G)/(1 − Σw), df and any problem."""
        sizes = np.bincount(self.dataset)
        w = 1 / (np.count_nonzero(sizes) * sizes[self.dataset])
        where = "a dataset has" if np.count_nonzero(sizes) > 1 else "there is"
        if (sizes == 1).any():
            return w, [], 0, f"{where} only one item"
        clusterings = (self.subject, self.distractor, self._pair)
        weights = [sparse.csr_array((w, (self.dataset, codes))) for codes in clusterings]
        lemmas = np.array([np.diff(W.indptr)[sizes > 0] for W in weights[:2]])
        # Centring a dataset that has one lemma would hide that lemma's effect from the variance.
        for role, counts in zip(("subject", "distractor"), lemmas, strict=True):
            if (counts == 1).any():
                return w, [], 0, f"{where} only one {role} lemma"
        shares = [W.sum(axis=0) for W in weights]
        groups = [np.count_nonzero(share) for share in shares]
        scales = [math.sqrt(1 - 1 / G) / (1 - s) for G, s in zip(groups, shares, strict=True)]
        boost = math.sqrt(_boost(w, clusterings, weights, scales))
        # Satterthwaite's df: a dataset of few lemmas counts as much as any, but says less.
        g = lemmas.min(0)
        df = min(min(groups[:2]) - 1, (1 / g).sum() ** 2 / (1 / g**2 / (g - 1)).sum())
        scaled = [(codes, boost * x) for codes, x in zip(clusterings, scales, strict=True)]
        return w, scaled, round(float(df), 9), None

    @cached_property
    def _subset(self) -> Callable[[bytes], "Clusters"]:
        """Cached, since many contrasts lack the same items and a design is slow to work out."""
        codes, problem = (self.dataset, self.subject, self.distractor), self.problem

        def subset(kept: bytes) -> Clusters:
            dataset, subject, distractor = (x[np.frombuffer(kept, bool)] for x in codes)
            return Clusters(dataset, subject, distractor, problem)

        return lru_cache(maxsize=16)(subset)

    def moments(self, *ys: np.ndarray, binary: bool = False) -> Moments:
        """Each y is (items,). An item counts only if it has all of them."""
        y = np.stack(ys).astype(float, copy=False)
        kept = np.isfinite(y).all(0)
        if not kept.any():
            return Moments(np.full(len(y), np.nan), 0, NO_ITEMS)
        if not kept.all():
            return self._subset(kept.tobytes()).moments(*y[:, kept], binary=binary)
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
