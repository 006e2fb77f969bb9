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
        if key.radius is None and not contrast.problem:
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


def _template_effects(
    observed: Observations, contrast: Contrast, sigma: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A new template's effect on the contrast, (chain, draw, datasets)."""
    effect = np.zeros((*sigma.shape[:2], len(observed.datasets)))
    for at, component in enumerate(observed.components):
        if component.factor == TEMPLATE:
            shape = effect.shape if component.within_dataset else (*sigma.shape[:2], 1)
            effect += sigma[:, :, [at]] * rng.standard_normal(shape)
    return effect * contrast.scale * contrast.used


def with_new_templates(
    table: pd.DataFrame, observed: Observations, posterior: xr.Dataset, sigma: np.ndarray, seed: int
) -> pd.DataFrame:
    """`table`, with 95% intervals for α, γ and the α ratios in a template that was not run.

    A ratio's is the template's own numerator over the mean denominator of all templates.
    """
    if all(component.factor != TEMPLATE for component in observed.components):
        return table
    table, rng = table.copy(), np.random.default_rng(seed)
    for row, key, contrast in _own_effects(observed):
        if key.parameter not in ("alpha", "gamma", "alpha_ratio"):
            continue
        effects = _template_effects(observed, contrast, sigma[:, :, row], rng)
        own = (table["parameter"] == key.parameter) & (table["intervention"] == key.intervention)
        for index, dataset in table.loc[own & table["identified"], "dataset"].items():
            chosen = contrast.used & (
                (dataset == POOLED) | (np.array(observed.datasets) == dataset)
            )
            draws = draws_of(posterior, dataset, key)
            shift = effects[..., chosen].sum(-1) / contrast.x[chosen].sum()
            if key.parameter == "alpha_ratio":
                shift *= (1 + draws) ** 2 / 4  # from θ to the ratio
            interval = np.quantile(draws + shift, [0.025, 0.975])
            table.loc[index, ["new_template_low", "new_template_high"]] = interval
    return table
