"""The usual paired tests. They take items as independent, so they are shown but decide nothing."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from causalprobe.inference.clusters import Resolution


class Conventional(NamedTuple):
    t: float = math.nan
    p_t: float = math.nan
    p_wilcoxon: float = math.nan
    p_mcnemar: float = math.nan
    hedges_g: float = math.nan

    def columns(self, suffix: str) -> dict[str, float]:
        return {f"{name}_{suffix}": float(x) for name, x in self._asdict().items()}


def conventional(
    treated: np.ndarray, reference: np.ndarray, resolution: Resolution
) -> Conventional:
    """Both are item means, already paired."""
    import pingouin  # slow to import, and only this needs it
    from statsmodels.stats.contingency_tables import mcnemar

    kept = np.isfinite(treated - reference)
    a, b = treated[kept], reference[kept]
    p_mcnemar = math.nan
    if resolution.step and len(np.unique([a, b])) == 2 and np.ptp([a, b]) == resolution.step:
        p_mcnemar = mcnemar([[0, (a > b).sum()], [(a < b).sum(), 0]], exact=True).pvalue
    size = np.abs([a, b]).max(initial=0) or 1.0
    if len(a) < 2 or np.std((a - b) / size) <= resolution.rounding / size:
        return Conventional(p_mcnemar=p_mcnemar)
    t = stats.ttest_1samp((a - b) / size, 0)
    y = np.round((a - b) / size, 12)  # so that rounding neither makes nor breaks ties
    exact = len(y) <= 50 and len(np.unique(np.abs(y[y != 0]))) == len(y)
    wilcoxon = stats.wilcoxon(y[y != 0], method="exact" if exact else "asymptotic").pvalue
    # Against a constant, the effect size is the one-sample one.
    pair = (a, b) if np.ptp(b) else (a - b, np.zeros(1))
    g = pingouin.compute_effsize(*(x / size for x in pair), paired=np.ptp(b) > 0, eftype="hedges")
    return Conventional(t.statistic, t.pvalue, wilcoxon, p_mcnemar, g)
