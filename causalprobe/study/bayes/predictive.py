"""Predictive checks: what A6 says the arms' means should be, against what they were."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from causalprobe.arms import BASELINE, IDENTITY, POOLED, SWAP_SUBSPACE
from causalprobe.study import contrasts
from causalprobe.study.evidence import Evidence, by_dataset
from causalprobe.study.verdicts import Missing

COLUMNS = (
    "dataset",
    "statistic",
    "held_out",
    "observed",
    "predicted",
    "ci_low",
    "ci_high",
    "outside",
)


def _error(
    p: xr.Dataset, N: xr.DataArray | float, k: int, radius: float | None = None
) -> xr.DataArray:
    """A6 for an untargeted arm, by dataset."""
    Delta = 0.0 if radius is None else p["Delta"].sel(radius=radius, drop=True)
    inner = (1 - p["alpha"]) * p["epsilon"] + p["alpha"] * (p["gamma"] * N + (1 - p["gamma"]) * k)
    return Delta * p["ceiling"] + (1 - Delta) * inner


def _statistics(
    datasets: list[Evidence], p: xr.Dataset
) -> Iterator[tuple[str, bool, Callable[[Evidence], np.ndarray], xr.DataArray]]:
    """Name, whether the fit never saw it, its item values and its prediction."""
    swapped = any(arm.swapped for arm in datasets[0].means.arms)
    yield "M(identity)", False, lambda e: e.M(IDENTITY), _error(p, 1, 1)
    yield "M(swap-subspace, swapped)", False, contrasts.floor, _error(p, 0, 0)
    gap = _error(p, 1, 1) - _error(p, 1, 0)
    yield "gap(identity)", False, lambda e: e.gap(IDENTITY), gap
    yield "gap(swap-subspace)", False, lambda e: e.gap(SWAP_SUBSPACE), gap
    for r in p["radius"].to_numpy().tolist():
        numbers = [e.mean(contrasts.number(e, BASELINE, [r])[0]).value for e in datasets]
        N = xr.DataArray(np.nan_to_num(numbers, nan=1.0), dims="dataset")
        error = partial(Evidence.M, intervention=BASELINE, radii=[r], swapped=swapped)
        yield (
            f"M(baseline {r:g}{', swapped' * swapped})",
            False,
            error,
            _error(p, N, 1 - swapped, r),
        )
        far_gap = partial(Evidence.gap, intervention=BASELINE, radii=[r])
        yield f"gap(baseline {r:g})", True, far_gap, _error(p, N, 1, r) - _error(p, N, 0, r)


def predictive_table(evidence: dict[str, Evidence], draws: xr.Dataset, seed: int) -> pd.DataFrame:
    """95% intervals for each mean in a repeat of the run, from prior or posterior `draws`."""
    rng, rows = np.random.default_rng(seed), []
    own_draws = draws.drop_sel(dataset=POOLED)
    for name, held_out, values, predicted in _statistics(by_dataset(evidence), own_draws):
        for e in evidence.values():
            try:
                observed = e.mean(values(e))
            except Missing:
                continue  # a statistic that this table does not have
            if observed.problem:
                continue
            having = e.items.loc[np.isfinite(values(e)), "dataset"].unique()
            mean = predicted.sel(dataset=list(having)).mean("dataset")
            repeat = mean.to_numpy().ravel() + observed.se * rng.standard_t(observed.df, mean.size)
            low, middle, high = np.quantile(repeat, [0.025, 0.5, 0.975])
            outside = not low <= observed.value <= high
            rows.append((e.dataset, name, held_out, observed.value, middle, low, high, outside))
    return pd.DataFrame(rows, columns=COLUMNS)
