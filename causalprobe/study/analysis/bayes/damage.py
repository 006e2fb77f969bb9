"""Δ as a function of δ: whether the error allows a rising curve, and the curve between the radii."""

from itertools import pairwise

import numpy as np
import pandas as pd
import xarray as xr
from scipy.interpolate import PchipInterpolator
from scipy.optimize import isotonic_regression

from causalprobe.study.analysis.contrasts import SHARE_MARGIN

COLUMNS = ("dataset", "delta", "mean", "ci_low", "ci_high", "identified", "reason")
STEPS = 8  # between two radii
CONCENTRATION = (
    2.0  # halfway between two radii, any share of the rise is then as likely as any other
)


def falls(plain: np.ndarray, errors: np.ndarray) -> bool:
    """Whether Δ, nearest radius first, drops by a tenth of its range and over a standard error."""
    known = np.isfinite(plain)
    plain, errors = np.append(0, plain[known]), np.append(0, errors[known])
    least = np.maximum(SHARE_MARGIN * np.ptp(plain), np.maximum.outer(errors, errors))
    return bool(np.triu(np.subtract.outer(plain, plain) > least).any())


def nearest_rising(plain: np.ndarray) -> np.ndarray:
    """The closest values that rise and lie between 0 and 1. NaN stays NaN."""
    known, rising = np.isfinite(plain), plain.copy()
    if known.any():
        rising[known] = isotonic_regression(plain[known]).x.clip(0, 1)
    return rising


def _between(
    deltas: np.ndarray, draws: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A finer grid and the draws on it, (draws, grid). `deltas` start at 0.

    The data say nothing of the shape between two radii. So each draw spreads its rise over the steps
    at random, by a Dirichlet distribution centred on a smooth curve through the posterior means.
    """
    smooth = PchipInterpolator(deltas, draws.mean(0))
    grid, curves = [deltas[:1]], [draws[:, :1]]
    for at, (start, end) in enumerate(pairwise(deltas)):
        points = (np.geomspace if start else np.linspace)(start, end, STEPS + 1)
        rises = np.maximum(np.diff(smooth(points)), 1e-12)
        done = rng.dirichlet(CONCENTRATION * rises / rises.sum(), len(draws)).cumsum(1)
        grid.append(points[1:])
        curves.append(draws[:, [at]] + done * (draws[:, [at + 1]] - draws[:, [at]]))
    return np.concatenate(grid), np.hstack(curves)


def curve_table(posterior: xr.Dataset | None, parameters: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Each dataset's curve with a pointwise 95% interval, which agrees with `parameters` at the radii."""
    rng, curves = np.random.default_rng(seed), []
    at_radii = parameters[parameters["parameter"] == "Delta"].drop_duplicates(["dataset", "delta"])
    for dataset, rows in at_radii.groupby("dataset", sort=False):
        if posterior is None or rows["mean"].isna().any():
            continue
        draws = posterior["Delta"].sel(dataset=dataset, radius=list(rows["radius"])).to_numpy()
        draws = np.pad(draws.reshape(-1, len(rows)), ((0, 0), (1, 0)))
        grid, on_grid = _between(np.append(0, rows["delta"]), draws, rng)
        low, high = np.quantile(on_grid, [0.025, 0.975], axis=0).clip(0, 1)
        low[grid <= rows.loc[rows["ci_low"] == 0, "delta"].max()] = 0
        high[grid >= rows.loc[rows["ci_high"] == 1, "delta"].min()] = 1
        # A stretch of the curve is as good as the radius that ends it; a fixed end, as the one before.
        judged = rows[rows["sd"] > 1e-12] if (rows["sd"] > 1e-12).any() else rows
        ends = judged.iloc[np.searchsorted(judged["delta"], grid).clip(max=len(judged) - 1)]
        columns = (dataset, grid, on_grid.mean(0), low, high, ends["identified"], ends["reason"])
        curves.append(pd.DataFrame(dict(zip(COLUMNS, columns, strict=True))))
    return pd.concat(curves, ignore_index=True) if curves else pd.DataFrame(columns=COLUMNS)
