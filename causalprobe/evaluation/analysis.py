"""Error rates of minimal pairs, with intervals."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from causalprobe.evaluation.factors import PairFactors
from causalprobe.inference.clusters import FLOAT32_ROUNDING, Clusters, Resolution
from causalprobe.inference.paired import paired_difference
from causalprobe.prompts.agreement import BINARY, LEMMAS, OUTCOMES
from causalprobe.settings import POOLED

RATE = ("metric", "error", "ci_low", "ci_high", "scored", "unscored", "interval")
# Where each bin starts.
BINS = {"attractors": (0, 1, 2, 3, 4), "distance": (1, 2, 3, 5, 9)}
Interval = tuple[float, float, str]


def _by_lemma(scored: pd.DataFrame, y: np.ndarray, is_binary: bool) -> Interval | None:
    if not (scored[list(LEMMAS)] != "").all(axis=None):
        return None
    lemmas = {role: pd.factorize(scored[role])[0] for role in LEMMAS}
    resolution = Resolution(FLOAT32_ROUNDING * y.max(), step=float(is_binary))
    mean = Clusters(np.zeros(len(y), int), lemmas).mean(y, resolution)
    return None if mean.problem or not mean.levels else (*mean.interval(), "clustered by lemma")


def _by_factors(codes: dict[str, np.ndarray], y: np.ndarray, is_binary: bool) -> Interval | None:
    """The interval that `test` gives to a mean."""
    clusters, bounds = Clusters(np.zeros(len(y), int), codes), (0.0, 1.0) if is_binary else None
    test = paired_difference(clusters, y, np.zeros(len(y)), step=float(is_binary), bounds=bounds)
    if test.estimate.problem or not test.mean.levels:
        return None
    covered = ", ".join(f"{name} ({count})" for name, count in test.mean.levels.items())
    return *test.estimate.interval(), f"clustered by {covered}"


def _interval(scored: pd.DataFrame, metric: str, factors: PairFactors) -> Interval:
    y, is_binary = scored[metric].to_numpy(float), metric in BINARY
    if len(y) < 2:
        return np.nan, np.nan, ""
    clustered = None if factors.by_user else _by_lemma(scored, y, is_binary)
    if not clustered and factors.names:
        clustered = _by_factors(factors.codes(scored), y, is_binary)
    if clustered:
        return clustered
    if is_binary:
        low, high = proportion_confint(y.sum(), len(y), method="wilson")
        return low, high, "Wilson, ignoring lemmas"
    low, high = DescrStatsW(y).tconfint_mean()
    return low, high, "t, ignoring lemmas"


def _rates(pairs: pd.DataFrame, factors: PairFactors) -> Iterator[tuple[Any, ...]]:
    for metric in OUTCOMES:
        scored = pairs[pairs[metric].notna()]
        low, high, kind = _interval(scored, metric, factors)
        counts = len(scored), len(pairs) - len(scored)
        yield metric, scored[metric].mean(), *np.clip([low, high], 0, 1), *counts, kind


def error_rates(pairs: pd.DataFrame, factors: PairFactors | None = None) -> pd.DataFrame:
    """Over all pairs, each counting equally, and then by condition."""
    groups = ((POOLED, pairs), *pairs.groupby("condition"))
    rows = [(name, *rate) for name, own in groups for rate in _rates(own, factors or PairFactors())]
    return pd.DataFrame(rows, columns=["condition", *RATE])


def _bin_label(start: int, following: int | None) -> str:
    if following is None:
        return f"{start} or more"
    return str(start) if following == start + 1 else f"{start} to {following - 1}"


def breakdown(pairs: pd.DataFrame, factors: PairFactors) -> pd.DataFrame:
    """Errors by attractors and by distance, where the pairs count them; pooled, then by condition."""
    rows = []
    for by, starts in BINS.items():
        if by not in pairs:
            continue
        counts = pd.to_numeric(pairs[by], errors="coerce").astype(float)
        counted = pairs[(counts >= starts[0]) & (counts % 1 == 0)]
        conditions = list(counted.groupby("condition"))
        if len(conditions) > 1:
            conditions.insert(0, (POOLED, counted))
        for condition, group in conditions:
            for place, own in group.groupby(np.digitize(counts[group.index], starts) - 1):
                level = _bin_label(starts[place], (*starts, None)[place + 1])
                rows += [(condition, by, level, *rate) for rate in _rates(own, factors)]
    return pd.DataFrame(rows, columns=["condition", "by", "level", *RATE])
