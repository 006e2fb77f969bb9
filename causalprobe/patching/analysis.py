"""The rows of effects.csv. They are one family, with simultaneous intervals."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.inference.estimates import LEVEL, Estimate, Mean
from causalprobe.inference.families import Judged, judge_family
from causalprobe.inference.reasons import Reason, Untestable, is_cause
from causalprobe.patching.contrasts import Contrasts, Scope, contrasts, scopes
from causalprobe.patching.settings import WHOLE
from causalprobe.patching.stored import Patches
from causalprobe.patching.verdicts import (
    ROUNDING,
    SHARE_MARGIN,
    Judge,
    Use,
    Why,
    subspace_verdict,
    whole_verdict,
)
from causalprobe.progress import progress
from causalprobe.prompts.factors import dataset_factors
from causalprobe.settings import LEARNED

COLUMNS = (
    *("dataset", "layer", "region", "component", "index", "subspace"),
    *("effect", "ci_low", "ci_high", "band_low", "band_high"),
    *("share", "share_low", "share_high", "random_share", "flipped"),
    *("p_adjusted", "verdict", "reason"),
    *(f"share_{order}{end}" for order in ("alone", "added") for end in ("", "_low", "_high")),
    *("rank", "total", "attention", "attention_low", "attention_high", "items"),
)


@dataclass(frozen=True, eq=False)
class Effects:
    table: pd.DataFrame  # verdicts are enums, and reasons lists of `Reason`
    means: list[Mean]  # of each row's effect
    fixed: list[list[str]]  # each row's factors that are held fixed


def _interval(estimate: Estimate) -> tuple[float, float]:
    """Where every item gives the same value, that value."""
    constant = is_cause(estimate.problem, Untestable.NO_VARIANCE)
    return (estimate.value, estimate.value) if constant else estimate.interval()


def _with_ends(name: str, estimate: Estimate) -> dict[str, float]:
    low, high = _interval(estimate)
    return {name: estimate.value, f"{name}_low": low, f"{name}_high": high}


def _shares(c: Contrasts, sign: int) -> dict[str, float]:
    def share(part: np.ndarray) -> Estimate:
        return c.clusters.ratio(sign * part, sign * c.whole, WHOLE, ROUNDING)

    return {
        **_with_ends("share", share(c.own.mean)),
        **_with_ends("share_alone", share(c.own.alone)),
        **_with_ends("share_added", share(c.own.added)),
        "random_share": share(c.random.mean).value,
    }


def _of_whole(
    c: Contrasts, judge: Judge, simultaneous: tuple[float, float], margin: float
) -> dict[str, Any]:
    verdict, reasons = whole_verdict(c, judge, simultaneous, margin)
    row: dict[str, Any] = {"verdict": verdict, "reason": reasons}
    if judge.sign(c.whole):
        row |= dict.fromkeys(("share", "share_low", "share_high"), 1.0)
    return row


def _of_subspace(c: Contrasts, judge: Judge, learned: bool, whole: Use) -> dict[str, Any]:
    sign = judge.sign(c.whole)
    verdict, reasons = subspace_verdict(c, judge, sign)
    shares = _shares(c, sign) if sign else {}
    if shares.get("share_low", math.nan) > 1 + SHARE_MARGIN:
        reasons.append(Reason(Why.OVERSHOOTS))
    if sign and whole == Use.UNUSED:
        reasons.append(Reason(Why.SMALL_WHOLE))
    if learned and (seen := [name for name in c.fixed if name != "probe"]):
        reasons.append(Reason(Why.NOT_HELD_OUT, factors=seen))
    return shares | {"verdict": verdict, "reason": reasons, "rank": int(c.rank.max())}


def _measured(c: Contrasts, mean: Mean, judged: Judged) -> dict[str, Any]:
    simultaneous = _interval(mean) if mean.problem else judged.simultaneous
    of_head = np.isfinite(c.attention).any()
    return {
        "effect": mean.value,
        **dict(zip(("ci_low", "ci_high"), _interval(mean), strict=True)),
        **dict(zip(("band_low", "band_high"), simultaneous, strict=True)),
        "flipped": c.clusters.mean(c.flipped).value,
        "p_adjusted": judged.p_adjusted,
        "total": c.clusters.mean(c.total).value,
        "items": mean.n,
        **(_with_ends("attention", c.clusters.mean(c.attention)) if of_head else {}),
    }


def _cells(patches: Patches, every: Sequence[Scope]) -> Iterator[tuple[dict[str, Any], Contrasts]]:
    sites = patches.cells.assign(component=patches.settings["component"]).to_dict("records")
    for scope in every:
        for cell, c in contrasts(patches, scope):
            yield {"dataset": scope.name, **sites[cell]}, c


def effects(patches: Patches, margin: float, clusters: Sequence[str] = ()) -> Effects:
    factors = dataset_factors(patches.items, patches.settings["regions"], clusters)
    every = scopes(patches.items, factors)
    means = [c.clusters.mean(c.own.alone, ROUNDING) for _, c in _cells(patches, every)]
    level = LEVEL / max(1, sum(not mean.problem for mean in means))
    rows, fixed, whole = [], [], Use.INCONCLUSIVE
    with progress("Testing", len(means)) as advance:
        for (row, c), mean, judged in zip(
            _cells(patches, every), means, judge_family(means), strict=True
        ):
            row |= _measured(c, mean, judged)
            judge = Judge(c.clusters, level)
            if mean.problem and not is_cause(mean.problem, Untestable.NO_VARIANCE):
                row |= {"verdict": Use.INCONCLUSIVE, "reason": [mean.problem]}
            elif row["subspace"] == WHOLE:
                row |= _of_whole(c, judge, (row["band_low"], row["band_high"]), margin)
            else:
                row |= _of_subspace(c, judge, row["subspace"] in LEARNED, whole)
            if row["subspace"] == WHOLE:  # which comes first at each site
                whole = row["verdict"]
            rows.append(row)
            fixed.append(c.fixed)
            advance(1)
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"index": "Int64", "rank": "Int64"})
    return Effects(table, means, fixed)
