"""The PyMC model. Priors and observations are data, so one compilation serves every refit."""

from functools import lru_cache
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import ancestors

from causalprobe.progress import note
from causalprobe.study.bayes.compat import compiling, group
from causalprobe.study.bayes.observations import Observations
from causalprobe.study.bayes.priors import Priors, Shape

CHAINS = 4
MAX_TUNE = 1000
VAGUE = 1e3


def _contrast_predictions(p: dict[str, Any], data: dict[str, Any]) -> tuple[Any, Any]:
    """A = α, L = (1 − α)·ε, the farthest error = c, S = γ·A, D = θ·C and B = Δ·(c − base)."""
    theta = 2 * (p["alpha_ratio"] - 1) / (p["alpha_ratio"] + 1)
    levels = pt.stack([p["alpha"], (1 - p["alpha"]) * p["epsilon"], p["ceiling"], p["gamma"]])
    values = pt.concatenate([levels, theta, p["Delta"]])
    # When a row's centre moves, A and L scale with themselves and the others move with x.
    return data["x"] * values, pt.concatenate([values[:2], data["x"][2:]])


def _arm_predictions(p: dict[str, Any], data: dict[str, Any]) -> tuple[Any, Any]:
    """A6 with k = 1 for `identity` (row 0), and for the other arms less that."""
    alpha = p["alpha"] * (1 + (data["which"][:, :, None] * (p["alpha_ratio"] - 1)).sum(1))
    Delta = (data["knots"] * p["Delta"].T).sum(2)
    pull = alpha * (p["gamma"] * data["number"] + 1 - p["gamma"])
    M = Delta * p["ceiling"] + (1 - Delta) * ((1 - alpha) * p["epsilon"] + pull)
    return pt.concatenate([M[:1], M[1:] - M[:1]]), data["x"]


def _link(shape: Shape, data: dict[str, Any]) -> Any:
    mean, sd, between = (data["prior"][i] for i in range(3))
    link = (mean + sd * pm.Normal("centre", shape=shape.rows))[:, None]
    if shape.datasets == 1:
        return link
    tau = (between * pm.HalfNormal("spread", shape=shape.rows))[:, None]
    # Centred where the data pin each dataset down (τ ≫ resolution) and non-centred where they
    # do not. The prior is the same either way; the sampler meets no funnel.
    width = pt.sqrt(1 + (tau / data["resolution"][:, None]) ** 2)
    z = pm.ZeroSumNormal("offset", sigma=width, shape=(shape.rows, shape.datasets))
    return link + z * tau / width


def _log_likelihood(predicted: Any, direction: Any, data: dict[str, Any]) -> Any:
    """The mean over datasets has its own variance and a t distribution, as they share lemmas.

    The datasets' own errors count only across `direction`, the way predictions move with the
    centre. Otherwise the datasets with small errors would pull the pooled value their way.
    """
    used, s = data["used"], data["s"]
    error = (data["y"] - predicted) * used
    total = error.sum(1) / pt.maximum(used.sum(1), 1)
    share = direction * used / ((direction * used).sum(1, keepdims=True) + 1e-30)
    pooled = -(data["df"] + 1) / 2 * pt.log1p((total / data["se"]) ** 2 / data["df"])
    apart = (error - share * error.sum(1, keepdims=True)) / s
    return pooled.sum() - (apart**2).sum() / 2


@lru_cache(maxsize=8)
def _compiled(
    kind: str, shape: Shape, arrays: tuple[tuple[str, tuple[int, ...]], ...]
) -> tuple[Any, set[str]]:
    """The model, and the names of the data that it uses; it refuses to be given any other."""
    note("Compiling the A6 model (up to a minute the first time).")
    with compiling(), pm.Model() as model:
        data = {name: pt.specify_shape(pm.Data(name, np.ones(size)), size) for name, size in arrays}
        link = pm.Deterministic("link", _link(shape, data))
        predict = _contrast_predictions if kind == "contrasts" else _arm_predictions
        predicted = predict(shape.parameters(link, data["relaxed"][0], pt), data)
        likelihood = pm.Potential("likelihood", _log_likelihood(*predicted, data))
        return nutpie.compile_pymc_model(model), {x.name for x in ancestors([likelihood])}


def _resolution(observed: Observations) -> np.ndarray:
    """Roughly how finely the data place one dataset on each row's scale. It affects speed alone."""
    shape, found = observed.shape, np.full(observed.shape.rows, VAGUE)
    if observed.kind != "contrasts":
        return found
    before = 0.0
    for row, statistic in enumerate(observed.statistics):
        if statistic.problem:
            continue
        x = (statistic.x * statistic.used).sum()
        value, error = statistic.y.sum() / x, (statistic.s * statistic.used).sum() / x
        slope = 1.0
        if row < 3:
            slope = value * (1 - value)
        elif row >= 4 + shape.arms:
            slope, before = (
                (value - before) * (1 - value) / max(1 - before, 1e-3),
                max(value, before),
            )
        found[row] = error / slope if slope > 2 * error or row == 3 else VAGUE
    return found


def sample_posterior(
    observed: Observations, priors: Priors, *, draws: int, seed: int
) -> tuple[xr.Dataset, xr.Dataset]:
    """The posterior, whose `link` is (chain, draw, rows, datasets), and the sampler's statistics."""
    data = {
        name: np.array([getattr(statistic, name) for statistic in observed.statistics], float)
        for name in ("y", "x", "s", "used", "se", "df")
    }
    data |= observed.design | {
        "prior": observed.shape.table(priors),
        "resolution": _resolution(observed),
        "relaxed": np.array([float(observed.relaxed)]),
    }
    compiled, used = _compiled(
        observed.kind, observed.shape, tuple((n, x.shape) for n, x in data.items())
    )
    trace = nutpie.sample(
        compiled.with_data(**{name: x for name, x in data.items() if name in used}),
        draws=draws,
        tune=min(MAX_TUNE, max(draws, 300)),
        chains=CHAINS,
        seed=seed,
        target_accept=0.97,
        progress_bar=False,
        save_warmup=False,
    )
    return group(trace, "posterior"), group(trace, "sample_stats")
