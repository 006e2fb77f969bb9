"""Predictive checks: what A6 says the arms' means should be, against what they were."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logit

from causalprobe.settings import POOLED
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.bayes.equation import Variant, a6
from causalprobe.study.analysis.bayes.measures import has_swaps
from causalprobe.study.analysis.bayes.observations import dataset_means
from causalprobe.study.analysis.evidence import Evidence, headline
from causalprobe.study.analysis.verdicts import Missing
from causalprobe.study.arms import BASELINE, IDENTITY, SWAP_SUBSPACE

PREDICTIVE_COLUMNS = """
    dataset statistic held_out observed predicted ci_low ci_high outside variant stage scale
""".split()


def _error(
    p: xr.Dataset, logistic: bool, N: xr.DataArray | float, k: int, radius: float | None = None
) -> xr.DataArray:
    """A6 for an untargeted arm, by dataset."""
    epsilon, c = (logit(p[name]) if logistic else p[name] for name in ("epsilon", "ceiling"))
    Delta = 0.0 if radius is None else p["Delta"].sel(radius=radius, drop=True)
    return a6(
        alpha=p["alpha"],
        gamma=p["gamma"],
        epsilon=epsilon,
        c=c,
        Delta=Delta,
        N=N,
        k=k,
        logistic=logistic,
    )


def _statistics(
    e: Evidence, p: xr.Dataset, logistic: bool
) -> Iterator[tuple[str, bool, Callable[[Evidence], np.ndarray], xr.DataArray]]:
    """Name, whether the fit never saw it, its item values and its prediction."""
    swapped, M = has_swaps(e), partial(_error, p, logistic)
    yield "M(identity)", False, lambda e: e.M(IDENTITY), M(1, 1)
    yield "M(swap-subspace, swapped)", False, contrasts.floor, M(0, 0)
    yield "gap(identity)", False, lambda e: e.gap(IDENTITY), M(1, 1) - M(1, 0)
    yield "gap(swap-subspace)", False, lambda e: e.gap(SWAP_SUBSPACE), M(0, 1) - M(0, 0)
    for r in p["radius"].to_numpy().tolist():
        numbers = dataset_means(contrasts.number(e, BASELINE, [r])[0], e.clusters.strata)
        N = xr.DataArray(np.nan_to_num(numbers, nan=1.0), dims="dataset")
        error = partial(Evidence.M, intervention=BASELINE, radii=[r], swapped=swapped)
        name = f"M(baseline {r:g}, swapped)" if swapped else f"M(baseline {r:g})"
        yield name, False, error, M(N, 1 - swapped, r)
        far_gap = partial(Evidence.gap, intervention=BASELINE, radii=[r])
        yield f"gap(baseline {r:g})", True, far_gap, M(N, 1, r) - M(N, 0, r)


def predictive_table(
    evidence: dict[str, Evidence], draws: xr.Dataset, variant: Variant, stage: str, seed: int
) -> pd.DataFrame:
    """95% intervals for each mean in a repeat of the run, on the variant's own scale."""
    rng, rows = np.random.default_rng(seed), []
    own_draws, scale = draws.drop_sel(dataset=POOLED), "logit" if variant.logistic else "prob"
    statistics = _statistics(headline(evidence), own_draws, variant.logistic)
    for name, held_out, values, predicted in statistics:
        by_dataset = predicted.transpose("dataset", ...).to_numpy()
        for e in evidence.values():
            try:
                y = values(e)
            except Missing:
                continue  # a statistic that this table does not have
            observed = e.mean(y)
            if observed.problem:
                continue
            mean = by_dataset[np.unique(e.clusters.strata[np.isfinite(y)])].mean(0).ravel()
            if np.isnan(mean).any():
                continue  # it needs a parameter that nothing measures
            repeat = mean + observed.se * rng.standard_t(observed.df, mean.size)
            low, middle, high = np.quantile(repeat, [0.025, 0.5, 0.975])
            outside = not low <= observed.value <= high
            check = observed.value, middle, low, high, outside
            rows.append((e.dataset, name, held_out, *check, variant.name, stage, scale))
    return pd.DataFrame(rows, columns=PREDICTIVE_COLUMNS)
