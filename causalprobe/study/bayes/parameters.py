"""From draws of the model's matrix to named parameters, pooled, summarised and vetted."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from causalprobe.arms import BASELINE, POOLED
from causalprobe.inference.estimates import Estimate
from causalprobe.inference.reasons import Reason
from causalprobe.study import contrasts
from causalprobe.study.bayes.compat import diagnostics
from causalprobe.study.bayes.observations import Observations, Statistic
from causalprobe.study.bayes.reasons import Fitted
from causalprobe.study.evidence import Evidence
from causalprobe.study.verdicts import (
    Lacks,
    Missing,
)

COLUMNS = (
    *("dataset", "parameter", "intervention", "radius", "delta", "mean", "ci_low", "ci_high"),
    *(
        "r_hat",
        "ess_bulk",
        "identified",
        "reason",
        "plain",
        "plain_low",
        "plain_high",
        "sd",
        "prior_sd",
    ),
)
LEVELS = ("alpha", "epsilon", "ceiling", "gamma")
MOSTLY_PRIOR = 0.7  # a posterior this wide, against its prior, owes half its precision to the prior
NEED_SWAPS = ("alpha", "epsilon", "gamma", "alpha_ratio")


def _statistic(observed: Observations, row: int) -> Statistic:
    """The statistic that identifies a row of the parameter matrix."""
    if observed.kind == "contrasts":
        return observed.statistics[row]
    shape = observed.shape
    name = LEVELS[row] if row < 4 else "alpha_ratio" if row < 4 + shape.arms else "Delta"
    if name in NEED_SWAPS:
        return Statistic.absent(shape.datasets, Reason(Fitted.INSEPARABLE, name=name))
    if not shape.radii:
        return Statistic.absent(shape.datasets, Reason(Lacks.ARM, arm=BASELINE))
    return observed.statistics[shape.radii if name == "ceiling" else row - 3 - shape.arms]


def named_draws(observed: Observations, link: np.ndarray) -> xr.Dataset:
    """link (rows, datasets, chain, draw) -> each parameter by dataset, with `all` first."""
    shape = observed.shape
    p = shape.parameters(link, float(observed.relaxed))
    rows = np.concatenate([np.stack([p[name] for name in LEVELS]), p["alpha_ratio"], p["Delta"]])
    weights = np.stack([_statistic(observed, row).weights for row in range(shape.rows)])
    pooled = np.einsum("rk,rk...->r...", weights, rows)
    # ε is a ratio too: L/(1 − α).
    share = weights[1][:, None, None] * (1 - p["alpha"])
    pooled[1] = (share * p["epsilon"]).sum(0) / share.sum(0)
    rows = np.concatenate([pooled[:, None], rows], axis=1)
    dims = ("dataset", "chain", "draw")
    ratio = rows[4 : 4 + shape.arms]
    variables: dict[str, Any] = {name: (dims, rows[row]) for row, name in enumerate(LEVELS)}
    variables["alpha_ratio"] = (("intervention", *dims), ratio)
    variables["alpha_arm"] = (("intervention", *dims), ratio * rows[0])
    variables["Delta"] = (("radius", *dims), rows[4 + shape.arms :])
    coords = {
        "chain": np.arange(link.shape[2]),
        "draw": np.arange(link.shape[3]),
        "dataset": [POOLED, *observed.datasets],
        "intervention": np.array(observed.arms, str),
        "radius": list(observed.deltas),
        "delta": ("radius", list(observed.deltas.values())),
    }
    return xr.Dataset(variables, coords).transpose("chain", "draw", ...)


def _plain(e: Evidence, observed: Observations, name: str, key: dict[str, Any]) -> Estimate:
    if name == "alpha":
        return e.mean(contrasts.attraction(e))
    if name == "Delta":
        return contrasts.Delta(
            e, key["radius"], list(observed.deltas)[-1] if observed.relaxed else None
        )
    if name in LEVELS:
        return getattr(contrasts, name)(e)
    ratio = contrasts.alpha_ratio(e, key["intervention"])
    if name == "alpha_ratio":
        return ratio
    if ratio.problem:
        raise Missing(ratio.problem)
    gaps = e.paired_gaps(key["intervention"])
    return e.smooth(lambda A, own, control: A * own / control, contrasts.attraction(e), *gaps)


def _entries(observed: Observations) -> Iterator[tuple[str, dict[str, Any], list[int]]]:
    """Each parameter, its coordinates, and the rows of the matrix that it needs."""
    for row, name in enumerate(LEVELS):
        yield name, {}, [row]
    for row, arm in enumerate(observed.arms, start=4):
        yield "alpha_ratio", {"intervention": arm}, [row]
        yield "alpha_arm", {"intervention": arm}, [0, row]
    for row, radius in enumerate(observed.deltas, start=4 + len(observed.arms)):
        yield "Delta", {"radius": radius}, [row]


def _obstacle(e: Evidence, observed: Observations, rows: list[int]) -> Reason | None:
    for statistic in (_statistic(observed, row) for row in rows):
        if statistic.problem:
            return statistic.problem
        if e.dataset != POOLED and not statistic.used[observed.datasets.index(e.dataset)]:
            return Reason(Fitted.DATASET_LACKS_ROWS)
    return e.clusters.problem


def _spread(name: str, draws: np.ndarray) -> float:
    return float(np.std(np.log(draws) if name == "alpha_ratio" else draws))


def _to_the_edges(row: dict[str, Any]) -> dict[str, float]:
    """Δ can be 0 or 1, which no quantile of its logit-normal posterior ever reaches.

    So the interval runs to an edge that the plain estimate does not rule out.
    """
    return {
        "ci_low": 0.0 if row["plain_low"] <= 0 else row["ci_low"],
        "ci_high": 1.0 if row["plain_high"] >= 1 else row["ci_high"],
    }


def parameter_table(
    evidence: dict[str, Evidence],
    observed: Observations,
    posterior: xr.Dataset | None,
    prior: xr.Dataset,
) -> pd.DataFrame:
    """Posterior means with 95% equal-tailed intervals, beside the plain estimates."""
    rows: list[dict[str, Any]] = []
    chains = []
    for e in evidence.values():
        for name, key, needed in _entries(observed):
            row: dict[str, Any] = {"dataset": e.dataset, "parameter": name, **key}
            row["delta"] = observed.deltas.get(key.get("radius", np.nan), np.nan)
            reason = _obstacle(e, observed, needed)
            if posterior is not None:
                draws, before = (
                    x[name].sel(dataset=e.dataset, **key).to_numpy() for x in (posterior, prior)
                )
                chains.append(draws)
                row |= {
                    "mean": draws.mean(),
                    "sd": _spread(name, draws),
                    "prior_sd": _spread(name, before),
                }
                row["ci_low"], row["ci_high"] = np.quantile(draws, [0.025, 0.975])
                if np.ptp(draws) <= 1e-12:
                    reason = Reason(Fitted.FIXED)
                elif not reason and row["sd"] > MOSTLY_PRIOR * row["prior_sd"]:
                    reason = Reason(Fitted.MOSTLY_PRIOR)
            if name == "alpha_arm":
                reason = reason or next(iter(rows[-1]["reason"]), None)
            row |= {
                "identified": posterior is not None and not reason,
                "reason": (reason,) if reason else (),
            }
            try:
                plain = _plain(e, observed, name, key)
            except Missing:
                pass  # `reason` already names what is missing
            else:
                row["plain"], (row["plain_low"], row["plain_high"]) = plain.value, plain.interval()
                if name == "Delta" and row["identified"]:
                    row |= _to_the_edges(row)
            rows.append(row)
    table = pd.DataFrame(rows, columns=COLUMNS).fillna({"intervention": ""})
    if chains:
        table["r_hat"], table["ess_bulk"] = diagnostics(np.stack(chains, axis=2))
    return table
