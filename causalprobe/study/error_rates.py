"""Error rates by condition, with intervals."""

import numpy as np
import pandas as pd
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from causalprobe.arms import POOLED
from causalprobe.inference.clusters import Clusters, Resolution
from causalprobe.store.schema import BINARY, LEMMAS, OUTCOMES
from causalprobe.study.evidence import FLOAT32_ROUNDING

COLUMNS = ("condition", "metric", "error", "ci_low", "ci_high", "scored", "unscored", "interval")


def _interval(scored: pd.DataFrame, metric: str) -> tuple[float, float, str]:
    y = scored[metric].to_numpy(float)
    if len(y) < 2:
        return np.nan, np.nan, ""
    if (scored[list(LEMMAS)] != "").all(axis=None):
        lemmas = {role: pd.factorize(scored[role])[0] for role in LEMMAS}
        resolution = Resolution(FLOAT32_ROUNDING * y.max(), step=float(metric in BINARY))
        mean = Clusters(np.zeros(len(y), int), lemmas, as_released=True).mean(y, resolution)
        if not mean.problem:
            return *mean.interval(), "clustered by lemma"
    if metric in BINARY:
        low, high = proportion_confint(y.sum(), len(y), method="wilson")
        return low, high, "Wilson, ignoring lemmas"
    low, high = DescrStatsW(y).tconfint_mean()
    return low, high, "t, ignoring lemmas"


def error_rates(pairs: pd.DataFrame) -> pd.DataFrame:
    """Over all pairs, each counting equally, and then by condition."""
    rows = []
    for condition, own in ((POOLED, pairs), *pairs.groupby("condition")):
        for metric in OUTCOMES:
            scored = own[own[metric].notna()]
            low, high, kind = _interval(scored, metric)
            counts = len(scored), len(own) - len(scored)
            rows.append(
                (
                    condition,
                    metric,
                    scored[metric].mean(),
                    *np.clip([low, high], 0, 1),
                    *counts,
                    kind,
                )
            )
    return pd.DataFrame(rows, columns=COLUMNS)
