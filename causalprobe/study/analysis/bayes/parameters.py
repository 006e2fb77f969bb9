"""From the model's draws to named parameters, pooled, summarised and vetted."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from causalprobe.inference.reasons import Reason, is_cause
from causalprobe.settings import POOLED
from causalprobe.study.analysis.bayes import measures
from causalprobe.study.analysis.bayes.compat import diagnostics
from causalprobe.study.analysis.bayes.equation import CURVE, LEVELS, LINKS, Variant
from causalprobe.study.analysis.bayes.measures import Key, Plain
from causalprobe.study.analysis.bayes.observations import Observations
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.wording.fit import Fitted

COLUMNS = """
    dataset parameter intervention radius delta mean ci_low ci_high r_hat ess_bulk identified
    reason plain plain_low plain_high sd prior_sd new_template_low new_template_high
""".split()
MOSTLY_PRIOR = 0.7  # a posterior this wide, against its prior, owes half its precision to the prior
TWO_MODES = 1.3  # an R-hat that slow mixing alone does not reach
# Where one of these holds in a dataset, A6 does not, and a pooled value would hide that.
CONTRADICTIONS = (Fitted.OUT_OF_RANGE, Fitted.PASSES_ONE, Fitted.CHAINS_DISAGREE)


def _values(observed: Observations, link: np.ndarray, key: Key) -> np.ndarray:
    """(chain, draw, dataset), with `all` first. NaN where no contrast measures the parameter."""
    if key in observed.lacking:
        return np.full((*link.shape[:2], 1 + len(observed.datasets)), np.nan)
    row, weights = list(observed.contrasts).index(key), observed.contrasts[key].weights
    own = LINKS[observed.links[row]](link[:, :, row])
    if key.parameter == CURVE and not observed.logistic:
        own = np.minimum(own, 1)  # its link has no bound, but the error has
    if key.parameter == "alpha_ratio":
        # It pools by the control's gap, which is 2/(1 + ratio) of the mean of the two gaps.
        own = np.exp(link[:, :, row])
        weights = weights * 2 / (1 + own)
    pooled = (own * weights).sum(-1, keepdims=True) / weights.sum(-1, keepdims=True)
    return np.concatenate([pooled, own], axis=-1)


def named_draws(observed: Observations, link: np.ndarray, variant: Variant) -> xr.Dataset:
    """link (chain, draw, contrast, dataset) -> each parameter by dataset."""
    levels = {name: _values(observed, link, Key(name)) for name in LEVELS}

    def stacked(keys: list[Key]) -> np.ndarray:
        values = [_values(observed, link, key) for key in keys]
        return np.moveaxis(np.reshape(values, (len(keys), *levels["alpha"].shape)), 0, 2)

    ratio = stacked([Key("alpha_ratio", arm) for arm in observed.arms])
    curve = stacked([Key(CURVE, radius=radius) for radius in observed.deltas])
    # The data show only Δ·(c − base), so a free c ends Δ at 1.
    Delta = curve / curve[:, :, -1:] if variant.relaxed else curve
    if variant.logistic:
        levels |= {name: expit(levels[name]) for name in ("epsilon", "ceiling")}
    if not variant.relaxed:
        zeros = np.zeros_like(levels["alpha"])
        levels |= {"epsilon": zeros, "ceiling": zeros + 1}

    by_arm, by_radius = (("chain", "draw", dim, "dataset") for dim in ("intervention", "radius"))
    variables = {name: (("chain", "draw", "dataset"), x) for name, x in levels.items()} | {
        "alpha_ratio": (by_arm, ratio),
        "alpha_arm": (by_arm, ratio * levels["alpha"][:, :, None]),
        "Delta": (by_radius, Delta),
        CURVE: (by_radius, curve * np.nan if variant.logistic else curve),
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


def _position(named: xr.Dataset, dataset: str, key: Key) -> list[Any]:
    where = {"dataset": dataset, "intervention": key.intervention, "radius": key.radius}
    dims = named.variables[key.parameter].dims[2:]
    return [named.indexes[dim].get_loc(where[str(dim)]) for dim in dims]


def draws_of(named: xr.Dataset, dataset: str, key: Key) -> np.ndarray:
    """(chain, draw)."""
    return named.variables[key.parameter].to_numpy()[:, :, *_position(named, dataset, key)]


def identified(named: xr.Dataset, table: pd.DataFrame) -> xr.Dataset:
    """The table's `identified` for the posterior's file, as `alpha_identified` and so on."""
    first = named[list(table["parameter"].unique())].isel(chain=0, draw=0, drop=True)
    flags = xr.zeros_like(first, bool)
    for dataset, *key in table.loc[table["identified"], ["dataset", *Key._fields]].to_numpy():
        flags[key[0]][*_position(named, dataset, Key(*key))] = True
    return flags.rename({name: f"{name}_identified" for name in flags})


def _entries(observed: Observations, variant: Variant) -> Iterator[tuple[Key, list[Key]]]:
    """Each row of the table, and the contrasts that it is made of."""
    yield from ((Key(name), [Key(name)]) for name in LEVELS)
    for arm in observed.arms:
        ratio = Key("alpha_ratio", arm)
        yield ratio, [ratio]
        yield Key("alpha_arm", arm), [Key("alpha"), ratio]
    curve = [Key(CURVE, radius=radius) for radius in observed.deltas]
    farthest = curve[-1:] if variant.relaxed else []
    yield from ((key._replace(parameter="Delta"), [*farthest, key]) for key in curve)
    yield from ((key, [key]) for key in curve)


def _obstacle(
    e: Evidence, observed: Observations, key: Key, parts: list[Key], plain: Plain
) -> Reason | None:
    """What the data lack, whatever the posterior."""
    if is_cause(plain.problem, Fitted.NO_PAPER_SCALE):
        return plain.problem
    for part in parts:
        if part in observed.lacking:
            return observed.lacking[part]
        used = observed.contrasts[part].used
        if e.dataset != POOLED and not used[observed.datasets.index(e.dataset)]:
            return Reason(Fitted.DATASET_LACKS_ROWS)
    if measures.may_divide_by_zero(plain.problem):
        return plain.problem
    if key.parameter in ("alpha", "alpha_ratio", "alpha_arm") and plain.high < 0:
        return Reason(Fitted.OUT_OF_RANGE)
    return e.clusters.problem


def _doubt(row: dict[str, Any], variant: Variant) -> Reason | None:
    """What the posterior itself shows."""
    if row["r_hat"] > TWO_MODES:
        return Reason(Fitted.CHAINS_DISAGREE)
    if row["parameter"] == "Delta" and variant.relaxed and row["mean"] > 1:
        return Reason(Fitted.PASSES_ONE)
    return Reason(Fitted.MOSTLY_PRIOR) if row["sd"] > MOSTLY_PRIOR * row["prior_sd"] else None


def _spoils_the_pool(key: Key, reason: Reason) -> bool:
    """A pooled curve also needs the same datasets at every radius."""
    breaks_curve = key.radius is not None and is_cause(reason, Fitted.DATASET_LACKS_ROWS)
    return breaks_curve or reason.cause in CONTRADICTIONS


def _spread(name: str, draws: np.ndarray) -> float:
    return float(np.std(np.log(draws) if name == "alpha_ratio" else draws))


def _summary(key: Key, draws: np.ndarray, prior: np.ndarray, plain: Plain) -> dict[str, float]:
    low, high = np.quantile(draws, [0.025, 0.975])
    # α can be 0, which no quantile of its posterior ever reaches.
    if key.parameter in ("alpha", "alpha_arm") and plain.low <= 0 < low:
        low = 0.0
    if key.radius is not None:  # the curve's prior has a far tail that says nothing of its width
        prior = prior.clip(-1, 1)
    spreads = {"sd": _spread(key.parameter, draws), "prior_sd": _spread(key.parameter, prior)}
    return {"mean": draws.mean(), "ci_low": low, "ci_high": high} | spreads | diagnostics(draws)


def parameter_table(
    evidence: dict[str, Evidence],
    observed: Observations,
    variant: Variant,
    posterior: xr.Dataset | None = None,
    prior: xr.Dataset | None = None,
) -> pd.DataFrame:
    """Posterior means with 95% equal-tailed intervals, beside the plain estimates."""
    rows: dict[tuple[str, Key], dict[str, Any]] = {}
    for e, (key, parts) in product(evidence.values(), _entries(observed, variant)):
        plain = measures.plain(e, key, variant, list(observed.deltas))
        row = {"dataset": e.dataset, **key._asdict()}
        row |= {"plain": plain.value, "plain_low": plain.low, "plain_high": plain.high}
        reason = _obstacle(e, observed, key, parts, plain)
        if posterior is not None and prior is not None:
            draws, before = (draws_of(x, e.dataset, key) for x in (posterior, prior))
            row |= _summary(key, draws, before, plain)
            if np.ptp(draws) <= 1e-12:
                reason = Reason(Fitted.FIXED)
            elif measures.may_divide_by_zero(reason):
                row |= dict.fromkeys(("mean", "ci_low", "ci_high"), np.nan)
            reason = reason or _doubt(row, variant)
        if key.parameter == "alpha_arm":
            reason = reason or rows[e.dataset, key._replace(parameter="alpha_ratio")]["reason"]
        rows[e.dataset, key] = row | {"reason": reason}
    for key, _ in _entries(observed, variant):
        reasons = {name: rows[name, key]["reason"] for name in evidence}
        against = [name for name, why in reasons.items() if why and _spoils_the_pool(key, why)]
        if against and not reasons[POOLED]:
            rows[POOLED, key]["reason"] = Reason(Fitted.PART_CONTRADICTS, datasets=against)
    table = pd.DataFrame(list(rows.values()), columns=COLUMNS).astype({"radius": float})
    reasons_given = [(row["reason"],) if row["reason"] else () for row in rows.values()]
    return table.assign(
        delta=table["radius"].map(observed.deltas),
        identified=[posterior is not None and not given for given in reasons_given],
        reason=reasons_given,
    )
