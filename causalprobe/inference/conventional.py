"""The usual paired tests. They ignore lemmas, so they are shown but decide nothing."""

import math

import numpy as np
from scipy import stats

from causalprobe.inference.clusters import NOISE

COLUMNS = tuple(
    f"{name}_ignoring_lemmas" for name in ("t", "p_t", "p_wilcoxon", "p_mcnemar", "hedges_g")
)


def conventional(targeted: np.ndarray, reference: np.ndarray) -> dict[str, float]:
    """Both are item means, already paired."""
    import pingouin  # slow to import, and only this needs it
    from statsmodels.stats.contingency_tables import mcnemar

    kept = np.isfinite(targeted - reference)
    a, b = targeted[kept], reference[kept]
    if len(a) < 2 or np.std(a - b) <= NOISE:
        return dict.fromkeys(COLUMNS, math.nan)
    t = stats.ttest_1samp(a - b, 0)
    y = np.round(a - b, 12)  # so that rounding in the averages neither makes nor breaks ties
    exact = len(y) <= 50 and len(np.unique(np.abs(y[y != 0]))) == len(y)
    wilcoxon = stats.wilcoxon(y[y != 0], method="exact" if exact else "asymptotic").pvalue
    p_mcnemar = math.nan
    if np.isin([a, b], (0, 1)).all():
        p_mcnemar = mcnemar([[0, (a > b).sum()], [(a < b).sum(), 0]], exact=True).pvalue
    g = pingouin.compute_effsize(a, b, paired=True, eftype="hedges")
    return dict(
        zip(COLUMNS, map(float, (t.statistic, t.pvalue, wilcoxon, p_mcnemar, g)), strict=True)
    )
