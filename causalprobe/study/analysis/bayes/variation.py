"""Where each contrast's variation between items lies, and what a new template might give."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from causalprobe.settings import POOLED
from causalprobe.study.analysis.bayes.measures import Key
from causalprobe.study.analysis.bayes.observations import Contrast, Observations
from causalprobe.study.analysis.bayes.parameters import draws_of

COLUMNS = ("parameter", "intervention", "factor", "share", "ci_low", "ci_high")
TEMPLATE = "template"


def _own_effects(observed: Observations) -> Iterator[tuple[int, Key, Contrast]]:
    """The contrasts whose σ are their own: one at a radius is modelled given the nearer radii."""
    for row, (key, contrast) in enumerate(observed.contrasts.items()):
        if key.radius is None:
            yield row, key, contrast


def shares(observed: Observations, sigma: np.ndarray) -> xr.DataArray:
    """sigma (chain, draw, contrast, component) -> each factor's share of each contrast's variance."""
    names = [component.factor for component in observed.components]
    factors = list(dict.fromkeys(names))
    own = [(row, key) for row, key, _ in _own_effects(observed)]
    variance = sigma[:, :, [row for row, _ in own]] ** 2 @ np.equal.outer(names, factors)
    labels = [f"{key.parameter} {key.intervention}".strip() for _, key in own]
    return xr.DataArray(
        variance / variance.sum(-1, keepdims=True),
        {"contrast": np.array(labels, str), "factor": factors},
        ("chain", "draw", "contrast", "factor"),
    )


def variance_table(observed: Observations, posterior: xr.Dataset | None) -> pd.DataFrame:
    if posterior is None:
        return pd.DataFrame(columns=COLUMNS)
    rows = []
    for at, (_, key, _) in enumerate(_own_effects(observed)):
        for factor in posterior["factor"].to_numpy().tolist():
            draws = posterior["variance_share"].isel(contrast=at).sel(factor=factor).to_numpy()
            interval = np.quantile(draws, [0.025, 0.975])
            rows.append((key.parameter, key.intervention, factor, draws.mean(), *interval))
    return pd.DataFrame(rows, columns=COLUMNS)


def _template_sd(observed: Observations, scale: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Of a new template's effect on the sum over datasets whose items have `scale`, (chain, draw)."""
    loads = [
        (part.factor == TEMPLATE) * ((scale**2).sum() if part.within_dataset else scale.sum() ** 2)
        for part in observed.components
    ]
    return np.sqrt(sigma**2 @ loads)


def with_new_templates(
    table: pd.DataFrame, observed: Observations, posterior: xr.Dataset, sigma: np.ndarray, seed: int
) -> pd.DataFrame:
    """`table`, with 95% intervals for α, γ and the α ratios in a template that was not run.

    A ratio's is the template's own numerator over the mean denominator of all templates. α and its
    ratios are positive, so there a template's value has a gamma distribution.
    """
    if all(component.factor != TEMPLATE for component in observed.components):
        return table
    table, rng = table.copy(), np.random.default_rng(seed)
    for row, key, contrast in _own_effects(observed):
        if key.parameter not in ("alpha", "gamma", "alpha_ratio"):
            continue
        own = (table["parameter"] == key.parameter) & (table["intervention"] == key.intervention)
        for index, dataset in table.loc[own & table["identified"], "dataset"].items():
            chosen = contrast.used & ((dataset == POOLED) | np.equal(observed.datasets, dataset))
            draws = draws_of(posterior, dataset, key)
            sd = _template_sd(observed, contrast.scale[chosen], sigma[:, :, row])
            sd /= abs(contrast.x[chosen].sum())
            if key.parameter == "alpha_ratio":
                sd *= (1 + draws) ** 2 / 4  # from its contrast to the ratio
            if key.parameter == "gamma":
                values = rng.normal(draws, sd)
            else:
                values = rng.gamma((draws / sd) ** 2, sd**2 / draws)
            interval = np.quantile(values, [0.025, 0.975])
            table.loc[index, ["new_template_low", "new_template_high"]] = interval
    return table
