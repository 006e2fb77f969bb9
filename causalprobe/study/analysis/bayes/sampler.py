"""Compiling the model once for each shape of study, and drawing from its prior and posterior."""

from functools import lru_cache
from typing import Any

import numpy as np
import nutpie
import xarray as xr

from causalprobe.progress import note
from causalprobe.study.analysis.bayes.compat import compiling, group
from causalprobe.study.analysis.bayes.equation import LINKS
from causalprobe.study.analysis.bayes.model import build, packed
from causalprobe.study.analysis.bayes.observations import Contrast, Observations
from causalprobe.study.analysis.bayes.priors import Priors

CHAINS = 4
TUNE = 500
TARGET_ACCEPT = 0.9
LENGTH_SCALE = 1.0  # of the curve's Matérn kernel, in log δ
ROUGHNESS = 0.002  # the share of the curve's prior variance that is each radius's own


@lru_cache(maxsize=8)
def _compiled(shapes: tuple[tuple[str, tuple[int, ...]], ...]) -> Any:
    note("Compiling the A6 model (about half a minute the first time).")
    with compiling():
        return nutpie.compile_pymc_model(build(dict(shapes)))


def _prior_data(observed: Observations, priors: Priors) -> dict[str, np.ndarray]:
    """The radii share one spread between datasets, and are correlated by their δ."""
    each = [getattr(priors, key.parameter) for key in observed.contrasts]
    mean, sd, between = np.array([[x.mean, x.sd, x.between] for x in each], float).T[:, :, None]
    names = [f"{key.parameter} {key.intervention}" for key in observed.contrasts]
    log_delta = np.log(
        [observed.deltas[key.radius] for key in observed.contrasts if key.radius is not None]
    )
    apart = np.sqrt(3) * np.abs(np.subtract.outer(log_delta, log_delta)) / LENGTH_SCALE
    correlation, curve = np.eye(len(each)), observed.curve_rows
    correlation[np.ix_(curve, curve)] = (1 - ROUGHNESS) * (1 + apart) * np.exp(-apart)
    np.fill_diagonal(correlation, 1)
    return {
        "prior_mean": mean,
        "prior_sd": sd,
        "prior_between": between * np.equal.outer(names, list(dict.fromkeys(names))),
        "smoothing": np.linalg.inv(np.linalg.cholesky(correlation)),
    }


def _place(contrast: Contrast, link: str) -> tuple[float, float]:
    """On the prior's scale, roughly where the data put a dataset, and how finely. For speed alone."""
    used, grid = contrast.used, np.linspace(-10, 10, 401)
    x = np.abs(contrast.x[used]).sum() + 1e-12
    error = (contrast.scale[used] / np.sqrt(contrast.items[used])).sum() / x
    values = contrast.y.sum() / x + error * np.array([-1, 0, 1])
    low, middle, high = np.interp(values, LINKS[link](grid), grid)
    return np.clip(middle, -7, 7), (high - low) / 2 or 1.0


def _axes(data: dict[str, np.ndarray], datasets: int, prior_sd: np.ndarray) -> np.ndarray:
    """Axes along which the posterior of the curve is roughly uncorrelated. For speed alone."""
    by_data, by_prior = data["mixing"] / data["resolution"].T, data["smoothing"] / prior_sd.T
    covariance = np.linalg.inv(datasets * by_data.T @ by_data + by_prior.T @ by_prior)
    return np.linalg.cholesky(covariance) / np.sqrt(np.diag(covariance))[:, None]


def sample_prior(observed: Observations, priors: Priors, *, draws: int, seed: int) -> np.ndarray:
    """The model's `link`, (1, draw, contrast, dataset)."""
    rng, data = np.random.default_rng(seed), _prior_data(observed, priors)
    contrasts, spreads = data["prior_between"].shape
    standard = rng.standard_normal((1, draws, contrasts, 1 + len(observed.datasets)))
    centre, z = np.split(np.linalg.solve(data["smoothing"], standard), [1], axis=-1)
    tau = data["prior_between"] @ rng.rayleigh(size=(draws, spreads, 1))
    return data["prior_mean"] + data["prior_sd"] * centre + tau * (z - z.mean(-1, keepdims=True))


def sample_posterior(
    observed: Observations, priors: Priors, *, draws: int, seed: int, thin: int
) -> tuple[dict[str, np.ndarray], xr.Dataset]:
    """The model's variables, and the sampler's statistics. A draw diverged if any of its steps did."""
    data = observed.statistics() | _prior_data(observed, priors)
    data |= {name: np.equal(observed.links, name)[:, None] for name in LINKS}
    places = list(map(_place, observed.contrasts.values(), observed.links))
    data["start"], data["resolution"] = np.hsplit(np.array(places), 2)
    data["centre_axes"] = _axes(data, len(observed.datasets), data["prior_sd"])
    data["offset_axes"] = _axes(data, 1, data["prior_between"].sum(1, keepdims=True) / 2)
    compiled = _compiled(tuple((name, x.shape) for name, x in data.items()))
    # Were it left to block, nutpie would answer Ctrl-C with the draws so far, padded with NaN.
    sampler = nutpie.sample(
        compiled.with_data(data=packed(data)),
        draws=draws * thin,
        tune=min(TUNE, max(draws, 300)) * thin,  # a very large study needs the longer warm-up
        chains=CHAINS,
        seed=seed,
        target_accept=TARGET_ACCEPT,
        progress_bar=False,
        save_warmup=False,
        blocking=False,
    )
    try:
        trace = sampler.wait()
    except KeyboardInterrupt:
        sampler.cancel()
        raise
    posterior, stats = group(trace, "posterior"), group(trace, "sample_stats")
    diverging = stats["diverging"].to_numpy().reshape(CHAINS, draws, thin).any(-1)
    kept = {"diverging": diverging, "energy": stats["energy"].to_numpy()[:, ::thin]}
    coords = {"chain": np.arange(CHAINS), "draw": np.arange(draws)}
    names = [name for name in ("link", "spread", "sigma") if name in posterior]
    return (
        {name: posterior[name].to_numpy()[:, ::thin] for name in names},
        xr.Dataset({name: (("chain", "draw"), x) for name, x in kept.items()}, coords),
    )
