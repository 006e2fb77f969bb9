"""Δ between the radii, where nothing was measured."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.interpolate import PchipInterpolator

from causalprobe.study.analysis.bayes.equation import CURVE

COLUMNS = f"""
    dataset delta mean ci_low ci_high identified reason {CURVE} {CURVE}_low {CURVE}_high
""".split()
STEPS = 8  # between two radii
SWAY = 0.15  # halfway between two radii, the SD of where a curve has got to, as a share of the way


def _between(deltas: np.ndarray, draws: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A finer grid that starts at 0, and the mean and ends there of `draws`, (draws, deltas).

    Each draw is a cubic in log δ that overshoots no radius. The data say nothing of how soon it rises
    or falls between two, so it is moved along by its `z`. Before the first, it grows as δ².
    """
    steps = np.arange(STEPS * (len(deltas) - 1) + 1) / STEPS
    at = np.interp(steps, range(len(deltas)), np.log(deltas))
    curves = draws
    if len(deltas) > 1:
        smooth = PchipInterpolator(np.log(deltas), draws, axis=1)
        sway = SWAY * STEPS * np.gradient(at) * np.sin(np.pi * steps)
        curves = smooth(at) + z * sway * smooth(at, nu=1)
    near = np.arange(STEPS) / STEPS
    grid = np.append(near * deltas[0], np.exp(at))
    grid[STEPS::STEPS] = deltas
    curves = np.hstack([near**2 * draws[:, :1], curves]).clip(max=max(draws.max(), 1))
    return grid, np.vstack([curves.mean(0), np.quantile(curves, [0.025, 0.975], axis=0)])


def curve_table(posterior: xr.Dataset | None, parameters: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Each dataset's curves with pointwise 95% intervals, which agree with `parameters` at the radii."""
    if posterior is None:
        return pd.DataFrame(columns=COLUMNS)
    z = np.random.default_rng(seed).standard_normal((posterior["alpha"][..., 0].size, 1))
    tables, rows = [], parameters.drop_duplicates(["dataset", "parameter", "delta"])
    for dataset, own in rows[rows["delta"].notna()].groupby("dataset", sort=False):
        curves = {}
        for name, at_radii in own.groupby("parameter"):
            draws = posterior[name].sel(dataset=dataset, radius=list(at_radii["radius"])).to_numpy()
            draws = np.nan_to_num(draws.reshape(len(z), -1))
            grid, curves[name] = _between(at_radii["delta"].to_numpy(), draws, z)
            if at_radii["mean"].isna().any():
                curves[name][:] = np.nan
        # A stretch of Δ is as good as the worse radius at its ends, but for a fixed one.
        ends = own[own["parameter"] == "Delta"]
        ends = ends[ends["sd"] > 1e-12] if (ends["sd"] > 1e-12).any() else ends
        after = np.searchsorted(ends["delta"], grid).clip(max=len(ends) - 1)
        before = (np.searchsorted(ends["delta"], grid, "right") - 1).clip(min=0)
        worse = ends.iloc[np.where(ends["identified"].to_numpy()[after], before, after)]
        verdict = worse["identified"].to_numpy(), worse["reason"].to_numpy()
        columns = (dataset, grid, *curves["Delta"], *verdict, *curves[CURVE])
        table = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
        tables.append(table.dropna(subset=["mean", CURVE], how="all"))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)
