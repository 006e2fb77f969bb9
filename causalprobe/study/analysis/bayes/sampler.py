"""Compiling the model once for each shape of study, and drawing from its prior and posterior."""

from functools import lru_cache
from typing import Any

import numpy as np
import nutpie
import xarray as xr

from causalprobe.progress import note
from causalprobe.study.analysis.bayes.compat import compiling, group
from causalprobe.study.analysis.bayes.equation import ParameterAxis
from causalprobe.study.analysis.bayes.model import build, packed
from causalprobe.study.analysis.bayes.observations import Contrast, Observations
from causalprobe.study.analysis.bayes.priors import Priors

CHAINS = 4
TUNE, LONG_TUNE = 500, 1000
SHARP = 0.005  # a resolution so fine that chains spend a short warm-up just finding the posterior
TARGET_ACCEPT = 0.95
VAGUE = 1e3
ATTEMPTS = 5
NEGLIGIBLE = 50  # nats of mean log density below the best chain's


@lru_cache(maxsize=8)
def _compiled(rows: ParameterAxis, shapes: tuple[tuple[str, tuple[int, ...]], ...]) -> Any:
    note("Compiling the A6 model (about a minute the first time).")
    with compiling():
        return nutpie.compile_pymc_model(build(rows, dict(shapes)))


def _prior_data(rows: ParameterAxis, priors: Priors) -> dict[str, np.ndarray]:
    each = [getattr(priors, name) for name in rows.names]
    return {
        f"prior_{part}": np.array([getattr(prior, part) for prior in each], float)
        for part in ("mean", "sd", "between")
    }


def _value_and_error(contrast: Contrast) -> tuple[float, float]:
    """Over all datasets, and of a typical one."""
    x, used = np.abs(contrast.x[contrast.used]).sum(), contrast.used
    if not x:
        return 0.0, VAGUE
    return contrast.y.sum() / x, (contrast.scale[used] / np.sqrt(contrast.items[used])).sum() / x


def _resolution(observed: Observations) -> np.ndarray:
    """Roughly how finely the data place one dataset on each prior's scale. It affects speed alone."""
    if not observed.swaps:
        return np.full(len(observed.rows.names), VAGUE)
    resolutions, at_knots, before = [], {}, 0.0
    for key, contrast in observed.contrasts.items():
        value, error = _value_and_error(contrast)
        if key.radius is not None:
            at_knots[observed.deltas[key.radius]] = value, error
        elif key.parameter == "gamma" or (observed.variant.logistic and key.parameter != "alpha"):
            resolutions.append(error)
        else:
            slope = value if observed.variant.logistic else value * (1 - value)
            slope = 1.0 if key.parameter == "alpha_ratio" else slope
            resolutions.append(error / slope if slope > 2 * error else VAGUE)
    for knot in observed.knots:
        value, error = at_knots.get(knot, (0.0, VAGUE))
        slope = (value - before) * (1 - value) / max(1 - before, 1e-3)
        resolutions.append(error / slope if slope > 2 * error else VAGUE)
        before = max(value, before)
    return np.array(resolutions)


def sample_prior(observed: Observations, priors: Priors, *, draws: int, seed: int) -> np.ndarray:
    """The model's `link`, (1, draw, parameter, dataset)."""
    rng, size = np.random.default_rng(seed), (1, draws, len(observed.rows.names))
    mean, sd, between = (x[:, None] for x in _prior_data(observed.rows, priors).values())
    centre, spread = rng.standard_normal((2, *size, 1))
    z = rng.standard_normal((*size, len(observed.datasets)))
    return mean + sd * centre + between * np.abs(spread) * (z - z.mean(-1, keepdims=True))


def _draw(
    compiled: Any, draws: int, seed: int, chains: int, thin: int, tune: int
) -> tuple[xr.Dataset, xr.Dataset]:
    """A draw counts as divergent if any of its steps was."""
    # Were it left to block, nutpie would answer Ctrl-C with the draws so far, padded with NaN.
    sampler = nutpie.sample(
        compiled,
        draws=draws * thin,
        tune=min(tune, max(draws, 300)),
        chains=chains,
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
    diverging = stats["diverging"].to_numpy().reshape(chains, draws, thin).any(-1)
    posterior, stats = (x.thin(draw=thin) for x in (posterior, stats))
    return posterior, stats.assign(diverging=(("chain", "draw"), diverging))


def sample_posterior(
    observed: Observations,
    priors: Priors,
    *,
    draws: int,
    seed: int,
    thin: int,
    chains: int = CHAINS,
) -> tuple[xr.Dataset, xr.Dataset]:
    """The model's variables, and the sampler's statistics."""
    data = observed.statistics | observed.design | _prior_data(observed.rows, priors)
    data["resolution"] = _resolution(observed)
    for switch in ("relaxed", "logistic"):
        data[switch] = np.array(float(getattr(observed.variant, switch)))
    compiled = _compiled(observed.rows, tuple((name, x.shape) for name, x in data.items()))
    compiled = compiled.with_data(data=packed(data))
    tune = TUNE if observed.swaps and data["resolution"].min() > SHARP else LONG_TUNE
    # With the paper's arms alone, some chains stay in a false mode whose density is negligible.
    runs: list[tuple[xr.Dataset, xr.Dataset]] = []
    for attempt in range(1 if observed.swaps else ATTEMPTS):
        runs.append(_draw(compiled, draws, seed + attempt * 2**32, chains, thin, tune))
        posterior, stats = (xr.concat(parts, "chain") for parts in zip(*runs, strict=True))
        density = stats["logp"].mean("draw").to_numpy()
        stuck = density < density.max() - NEGLIGIBLE
        if (~stuck).sum() >= chains:
            break
    kept, numbers = np.argsort(stuck, kind="stable")[:chains], np.arange(chains)
    posterior, stats = (x.isel(chain=kept).assign_coords(chain=numbers) for x in (posterior, stats))
    return posterior, stats
