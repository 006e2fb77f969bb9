"""How items fall into strata and crossed factors: all of a test that does not depend on the data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from causalprobe.inference.reasons import Reason, Untestable

SHORTFALL = 1.05  # a variance that centring deflates by less than this is left as it is


@dataclass(frozen=True)
class Grouping:
    """One way of cutting the items into G clusters."""

    codes: np.ndarray  # (items,)
    scale: np.ndarray  # (G,): √((G − 1)/G)/(1 − Σw), which makes a cluster's sum a jackknife's
    levels: int
    df: float


@dataclass(frozen=True)
class Crossing:
    weights: np.ndarray  # w = 1/(K·n), for K strata and n items in this one
    factors: dict[str, Grouping] = field(default_factory=dict)  # those that are not held fixed
    cells: Grouping | None = None  # the intersection of them all; without any, the items
    problem: Reason | None = None


def _intersection(factors: Sequence[np.ndarray], items: int) -> np.ndarray:
    cells = np.zeros(items, np.int64)
    for codes in factors:
        cells = np.unique(cells * (int(codes.max()) + 1) + codes, return_inverse=True)[1]
    return cells if factors else np.arange(items)


def _by_stratum(weights: np.ndarray, strata: np.ndarray, codes: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((weights, (strata, codes)))


def levels_by_stratum(strata: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """How many levels each stratum has; 0 for a stratum with no items."""
    return np.diff(_by_stratum(np.ones(len(codes)), strata, codes).indptr)


def _grouping(weights: np.ndarray, strata: np.ndarray, codes: np.ndarray) -> Grouping:
    shares = np.bincount(codes, weights)
    levels = int(np.count_nonzero(shares))
    # Satterthwaite's df: a stratum of few levels counts as much as any, but says less.
    g = levels_by_stratum(strata, codes)
    g = g[g > 0]
    df = min(levels - 1, (1 / g).sum() ** 2 / (1 / g**2 / (g - 1)).sum())
    return Grouping(codes, math.sqrt(1 - 1 / levels) / (1 - shares), levels, round(float(df), 9))


def _boost(
    weights: np.ndarray, strata: np.ndarray, factors: Sequence[Grouping], cells: Grouping
) -> float:
    """The factor that restores what centring small strata takes from V; 1 in ordinary designs."""
    K = np.count_nonzero(np.bincount(strata))

    def expected(by: Grouping, source: Grouping) -> float:
        """E[J] when clustering `by`, over the true variance, were y only effects of `source`.

        Centring makes the sums (P − K·W_byᵀW_source)·effects, where P and W tabulate the weights.
        """
        scaled = weights * by.scale[by.codes]
        P = sparse.csr_array((scaled, (by.codes, source.codes)))
        W_by = _by_stratum(scaled, strata, by.codes)
        W_source = _by_stratum(weights, strata, source.codes)
        square = (P * P).sum() - 2 * K * ((W_by @ P) * W_source).sum()
        square += K**2 * ((W_by @ W_by.T) * (W_source @ W_source.T)).sum()
        return float(square / (W_source.sum(axis=0) ** 2).sum())

    own = [expected(factor, factor) for factor in factors]
    kept = [*own, expected(cells, cells)]
    if min(kept) * SHORTFALL >= 1:
        return 1.0
    for source, alone in zip(factors, own, strict=True):
        others = [other for other in factors if other is not source]
        combined = alone + sum(expected(by, source) - expected(cells, source) for by in others)
        # V is at least each J, so subtracting J₀ costs it no more than half.
        kept.append(max(combined, alone / 2))
    return 1 / (SHORTFALL * min(kept))


def cross(strata: np.ndarray, factors: Mapping[str, np.ndarray]) -> Crossing:
    """A factor with one level in every stratum is held fixed."""
    sizes = np.bincount(strata)
    stratified = np.count_nonzero(sizes) > 1
    weights = 1 / (np.count_nonzero(sizes) * sizes[strata])
    if (sizes == 1).any():
        return Crossing(weights, problem=Reason(Untestable.ONE_ITEM, stratified=stratified))
    varying = {}
    for name, codes in factors.items():
        levels = levels_by_stratum(strata, codes)
        if levels.max() == 1:
            continue
        # Centring a stratum that has one level would hide that level's effect from the variance.
        if (levels == 1).any():
            problem = Reason(Untestable.ONE_LEVEL, factor=name, stratified=stratified)
            return Crossing(weights, problem=problem)
        varying[name] = _grouping(weights, strata, codes)
    cell_codes = _intersection([factor.codes for factor in varying.values()], len(strata))
    cells = _grouping(weights, strata, cell_codes)
    boost = math.sqrt(_boost(weights, strata, list(varying.values()), cells))
    boosted = {name: replace(x, scale=boost * x.scale) for name, x in varying.items()}
    return Crossing(weights, boosted, replace(cells, scale=boost * cells.scale))
