"""Posterior predictive checks of the likelihood: would it give items as lopsided as the real ones?"""

from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from causalprobe.study.analysis.bayes.equation import CURVE
from causalprobe.study.analysis.bayes.observations import Contrast, Observations
from causalprobe.study.analysis.bayes.parameters import draws_of

COLUMNS = "dataset parameter radius statistic observed predicted ci_low ci_high outside".split()
REPEATS = 400
MIN_ITEMS, MAX_ITEMS = 10, 200  # of a dataset
# Each is of items (..., items), on the scale of their parameter.
STATISTICS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "skew": lambda y: stats.skew(y, axis=-1),
    "three largest": lambda y: np.sort(y)[..., -3:].sum(-1) / y.shape[-1],
}


def _items(
    contrast: Contrast, k: int, residuals: np.ndarray, mu: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Dataset k's items, and as many independent ones from the shifted gamma at each draw of μ."""
    x, y, scale = contrast.x[k], contrast.y[k], contrast.scale[k]
    spread = np.maximum(scale + contrast.skew * (x * mu - y) / 2, scale / 10)
    noise = stats.pearson3.rvs(contrast.skew, size=(len(mu), len(residuals)), random_state=rng)
    return (y + scale * residuals) / x, mu + spread * noise / x


def item_checks(observed: Observations, posterior: xr.Dataset | None, seed: int) -> pd.DataFrame:
    """For α, γ and Δ on the paper's scale, in each dataset."""
    if posterior is None:
        return pd.DataFrame(columns=COLUMNS)
    rng, rows = np.random.default_rng(seed), []
    checked = ("alpha", "gamma") if observed.logistic else ("alpha", "gamma", CURVE)
    wanted = [(key, own) for key, own in observed.contrasts.items() if key.parameter in checked]
    for (key, contrast), (k, dataset) in product(wanted, enumerate(observed.datasets)):
        residuals = contrast.residuals[(observed.dataset == k) & ~np.isnan(contrast.residuals)]
        if len(residuals) < MIN_ITEMS or residuals.std() < 1e-6 or contrast.x[k] <= 0:
            continue
        mu = rng.choice(draws_of(posterior, dataset, key).ravel(), (REPEATS, 1))
        items, repeats = _items(contrast, k, rng.permutation(residuals)[:MAX_ITEMS], mu, rng)
        for name, statistic in STATISTICS.items():
            low, middle, high = np.quantile(statistic(repeats), [0.025, 0.5, 0.975])
            found = float(statistic(items))
            check = found, middle, low, high, not low <= found <= high
            rows.append((dataset, key.parameter, key.radius, name, *check))
    return pd.DataFrame(rows, columns=COLUMNS).astype({"radius": float})
