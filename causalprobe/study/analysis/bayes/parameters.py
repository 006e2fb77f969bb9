"""From the model's draws to named parameters, pooled, summarised and vetted."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from causalprobe.inference.reasons import Reason
from causalprobe.settings import POOLED
from causalprobe.study.analysis.bayes import measures
from causalprobe.study.analysis.bayes.equation import LEVELS, Interpolation, parameters
from causalprobe.study.analysis.bayes.measures import Key, Plain
from causalprobe.study.analysis.bayes.observations import Contrast, Observations
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.arms import BASELINE
from causalprobe.study.wording.fit import Fitted
from causalprobe.study.wording.reasons import Lacks

COLUMNS = """
    dataset parameter intervention radius delta mean ci_low ci_high r_hat ess_bulk identified
    reason plain plain_low plain_high sd prior_sd new_template_low new_template_high
""".split()
MOSTLY_PRIOR = 0.7  # a posterior this wide, against its prior, owes half its precision to the prior


def _measuring(observed: Observations, key: Key) -> Contrast:
    """The contrast that identifies a parameter."""
    if observed.swaps:
        return observed.contrasts[key]
    if key.parameter not in ("ceiling", "Delta"):
        return Contrast.absent(observed.dataset, Reason(Fitted.INSEPARABLE, name=key.parameter))
    if not observed.deltas:
        return Contrast.absent(observed.dataset, Reason(Lacks.ARM, arm=BASELINE))
    radius = list(observed.deltas)[-1] if key.radius is None else key.radius
    return observed.contrasts[Key("Delta", BASELINE, radius)]


def _with_pooled(own: np.ndarray, weights: np.ndarray) -> np.ndarray:
    pooled = (own * weights).sum(-1, keepdims=True) / weights.sum(-1, keepdims=True)
    return np.concatenate([pooled, own], axis=-1)


def named_draws(observed: Observations, link: np.ndarray) -> xr.Dataset:
    """link (chain, draw, parameter, dataset) -> each parameter by dataset, with `all` first."""
    variant = observed.variant
    interpolation = Interpolation.at(list(observed.deltas.values()), observed.knots)
    p = parameters(
        link, observed.rows, interpolation, float(variant.relaxed), float(variant.logistic)
    )
    weights = {name: _measuring(observed, Key(name)).weights for name in LEVELS}
    if not variant.logistic:
        weights["epsilon"] = weights["epsilon"] * (1 - p.alpha)  # ε is a ratio too: L/(1 − α)
    levels = {name: _with_pooled(getattr(p, name), weights[name])[:, :, 0] for name in LEVELS}
    if variant.logistic:
        levels |= {name: expit(levels[name]) for name in ("epsilon", "ceiling")}

    # A ratio pools by the control's gap, which is 2/(1 + ratio) of the mean of the two gaps.
    gaps = [_measuring(observed, Key("alpha_ratio", arm)).weights for arm in observed.arms]
    controls = np.reshape(gaps, p.alpha_ratio.shape[2:]) * 2 / (1 + p.alpha_ratio)
    ratio = _with_pooled(p.alpha_ratio, controls)
    Delta = _with_pooled(p.Delta, observed.damage_weights)
    pooled = Delta[..., 0] + observed.overshoot @ observed.damage_weights
    Delta[..., 0] = np.maximum.accumulate(pooled, axis=-1).clip(0, 1)

    by_arm = ("chain", "draw", "intervention", "dataset")
    variables = {name: (("chain", "draw", "dataset"), x) for name, x in levels.items()} | {
        "alpha_ratio": (by_arm, ratio),
        "alpha_arm": (by_arm, ratio * levels["alpha"][:, :, None]),
        "Delta": (("chain", "draw", "radius", "dataset"), Delta),
    }
    coords = {
        "chain": np.arange(link.shape[0]),
        "draw": np.arange(link.shape[1]),
        "dataset": [POOLED, *observed.datasets],
        "intervention": np.array(observed.arms, str),
        "radius": list(observed.deltas),
        "delta": ("radius", list(observed.deltas.values())),
    }
    return xr.Dataset(variables, coords)


def draws_of(named: xr.Dataset, dataset: str, key: Key) -> np.ndarray:
    """(chain, draw)."""
    array = named.variables[key.parameter]
    where = {"dataset": dataset, "intervention": key.intervention, "radius": key.radius}
    at = [named.indexes[dim].get_loc(where[str(dim)]) for dim in array.dims[2:]]
    return array.to_numpy()[:, :, *at]


def _entries(observed: Observations) -> Iterator[tuple[Key, list[Key]]]:
    """Each row of the table, and the parameters that it is made of."""
    yield from ((Key(name), [Key(name)]) for name in LEVELS)
    for arm in observed.arms:
        ratio = Key("alpha_ratio", arm)
        yield ratio, [ratio]
        yield Key("alpha_arm", arm), [Key("alpha"), ratio]
    for key in (Key("Delta", radius=radius) for radius in observed.deltas):
        yield key, [key]


def _obstacle(
    e: Evidence, observed: Observations, key: Key, parts: list[Key], plain: Plain
) -> Reason | None:
    for contrast in (_measuring(observed, part) for part in parts):
        if contrast.problem:
            return contrast.problem
        if e.dataset != POOLED and not contrast.used[observed.datasets.index(e.dataset)]:
            return Reason(Fitted.DATASET_LACKS_ROWS)
    if measures.may_divide_by_zero(plain.problem):
        return plain.problem
    if key.parameter == "Delta" and e.dataset in observed.not_monotone:
        return Reason(Fitted.NOT_MONOTONE)
    if key.parameter in ("alpha", "alpha_ratio", "alpha_arm") and plain.high < 0:
        return Reason(Fitted.OUT_OF_RANGE)
    return e.clusters.problem


def _spread(name: str, draws: np.ndarray) -> float:
    return float(np.std(np.log(draws) if name == "alpha_ratio" else draws))


def _summary(key: Key, draws: np.ndarray, prior: np.ndarray, plain: Plain) -> dict[str, float]:
    low, high = np.quantile(draws, [0.025, 0.975])
    # α can be 0, and Δ 0 or 1, which no quantile of their posteriors ever reaches. So the interval
    # runs to an edge that the plain estimate does not rule out.
    if key.parameter in ("alpha", "alpha_arm", "Delta") and plain.low <= 0:
        low = 0.0
    if key.parameter == "Delta" and plain.high >= 1:
        high = 1.0
    spreads = {"sd": _spread(key.parameter, draws), "prior_sd": _spread(key.parameter, prior)}
    return {"mean": draws.mean(), "ci_low": low, "ci_high": high} | spreads


def parameter_table(
    evidence: dict[str, Evidence],
    observed: Observations,
    posterior: xr.Dataset | None,
    prior: xr.Dataset,
) -> pd.DataFrame:
    """Posterior means with 95% equal-tailed intervals, beside the plain estimates."""
    rows: list[dict[str, Any]] = []
    for e in evidence.values():
        reasons: dict[Key, Reason | None] = {}
        for key, parts in _entries(observed):
            plain = measures.plain(e, key, observed.variant, list(observed.deltas))
            row = {"dataset": e.dataset, **key._asdict()}
            row |= {"plain": plain.value, "plain_low": plain.low, "plain_high": plain.high}
            reason = _obstacle(e, observed, key, parts, plain)
            if posterior is not None:
                draws, before = (draws_of(x, e.dataset, key) for x in (posterior, prior))
                row |= _summary(key, draws, before, plain)
                if np.ptp(draws) <= 1e-12:
                    reason = Reason(Fitted.FIXED)
                elif measures.may_divide_by_zero(reason):
                    row |= dict.fromkeys(("mean", "ci_low", "ci_high"), np.nan)
                elif not reason and row["sd"] > MOSTLY_PRIOR * row["prior_sd"]:
                    reason = Reason(Fitted.MOSTLY_PRIOR)
            reasons[key] = reason = reason or reasons.get(parts[-1])
            row["identified"] = posterior is not None and not reason
            rows.append(row | {"reason": (reason,) if reason else ()})
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"radius": float})
    table["delta"] = table["radius"].map(observed.deltas)
    return table
