"""The rows of effects.csv. They are one family, with simultaneous intervals."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalprobe.inference.estimates import LEVEL, Estimate, Mean
from causalprobe.inference.families import Direction
from causalprobe.inference.judging import LEVEL_COLUMNS, Judge, interval_columns, mean_of, ratio_of
from causalprobe.inference.multiplicity import adjust
from causalprobe.inference.reasons import Reason, Untestable, is_cause
from causalprobe.patching.contrasts import Contrasts, contrasts, with_differences
from causalprobe.patching.settings import DIFFERENCE, WHOLE
from causalprobe.patching.stored import COLUMNS, Patches, site_names
from causalprobe.patching.verdicts import SHARE_MARGIN, Use, Why, subspace_verdict, whole_verdict
from causalprobe.progress import tracked
from causalprobe.prompts.scopes import Scope, scopes
from causalprobe.reporting.phrases import scope_columns
from causalprobe.settings import LEARNED, POOLED

_LABELS = ("dataset", "site", "region", "subspace", "direction")
_SIGNS = {1: Direction.HIGHER.value, -1: Direction.LOWER.value, 0: ""}


class Effects(NamedTuple):
    table: pd.DataFrame  # verdicts are enums, and reasons lists of `Reason`
    levels: pd.DataFrame
    means: list[Mean]  # of each row's effect


def _shares(c: Contrasts, sign: int) -> dict[str, float]:
    def share(part: np.ndarray) -> Estimate:
        return ratio_of(c.scope.clusters, sign * part, sign * c.whole)

    return {
        **interval_columns("share", share(np.mean(c.own, 0))),
        **interval_columns("share_alone", share(c.own.alone)),
        **interval_columns("share_added", share(c.own.added)),
        "random_share": share(np.mean(c.random, 0)).value,
    }


def _of_whole(c: Contrasts, judge: Judge, margin: float, has_sign: bool) -> dict[str, Any]:
    verdict, reasons = judge.verdict(
        lambda by: whole_verdict(c, by, by.interval(c.whole), margin), Use.INCONCLUSIVE
    )
    if has_sign and verdict == Use.INCONCLUSIVE:
        reasons.insert(0, Reason(Why.PRESENT))
    shares = dict.fromkeys(("share", "share_low", "share_high"), 1.0) if has_sign else {}
    return shares | {"verdict": verdict, "reason": reasons}


def _of_subspace(c: Contrasts, judge: Judge, subspace: str, whole: Use) -> dict[str, Any]:
    sign = judge.sign(c.whole)
    verdict, reasons = judge.verdict(
        lambda by: subspace_verdict(c, by, by.sign(c.whole)), Use.INCONCLUSIVE
    )
    shares = _shares(c, sign) if sign else {}
    if shares.get("share_low", math.nan) > 1 + SHARE_MARGIN:
        reasons.append(Reason(Why.OVERSHOOTS))
    if sign and whole == Use.UNUSED:
        reasons.append(Reason(Why.SMALL_WHOLE))
    seen = (x for f in c.scope.factors.values() for x in f.fixed if x not in (*f.held_out, "probe"))
    if subspace in LEARNED and (factors := list(dict.fromkeys(seen))):
        reasons.append(Reason(Why.NOT_HELD_OUT, factors=factors))
    return shares | {"verdict": verdict, "reason": reasons, "rank": int(c.rank.max())}


def _measured(c: Contrasts, mean: Mean, judge: Judge) -> dict[str, Any]:
    effect, clusters = c.own.alone, judge.clusters
    return {
        **interval_columns("effect", mean, "ci"),
        **dict(zip(("band_low", "band_high"), judge.interval(effect), strict=True)),
        "flipped": clusters.mean(c.flipped).value,
        "p_adjusted": judge.p_adjusted(effect),
        "q_value": judge.p_value(effect),  # until all rows are known
        "sign": _SIGNS[judge.sign(effect)],
        "total": clusters.mean(c.total).value,
        **dict(zip(("total_band_low", "total_band_high"), judge.interval(c.total), strict=True)),
        "items": mean.n,
        **interval_columns("attention", clusters.mean(c.attention)),
        **scope_columns(mean, c.scope.fixed, judge.factors),
    }


def _cells(patches: Patches, every: Sequence[Scope]) -> Iterator[tuple[dict[str, Any], Contrasts]]:
    sites = patches.cells.assign(site=site_names(patches.cells)).to_dict("records")
    for scope in every:
        for cell, c in contrasts(patches, scope):
            yield {"dataset": scope.name, **sites[cell]}, c


def effects(patches: Patches, margin: float, clusters: Sequence[str] = ()) -> Effects:
    every = scopes(patches.items, patches.manifest["patch"]["regions"], clusters)
    patches = with_differences(patches)
    means = [mean_of(c.scope.clusters, c.own.alone) for _, c in _cells(patches, every)]
    level = LEVEL / max(1, sum(not mean.problem for mean in means))
    rows, levels, whole = [], [], Use.INCONCLUSIVE
    for mean, (row, c) in zip(tracked("Testing", means), _cells(patches, every), strict=True):
        judge = Judge(c.scope.clusters, level, c.scope.levels)
        if len(every) == 1 or row["dataset"] != POOLED:
            levels += [row | own for own in judge.by_level(mean_of, c.own.alone)]
        row |= _measured(c, mean, judge)
        if row["direction"] == DIFFERENCE:
            row |= {"verdict": "", "reason": [Reason(Why.DIFFERENCE)], "flipped": math.nan}
        elif mean.problem and not is_cause(mean.problem, Untestable.NO_VARIANCE):
            row |= {"verdict": Use.INCONCLUSIVE, "reason": [mean.problem]}
        elif row["subspace"] == WHOLE:
            row |= _of_whole(c, judge, margin, bool(row["sign"]))
        else:
            row |= _of_subspace(c, judge, row["subspace"], whole)
        if row["subspace"] == WHOLE:  # which comes first at each site
            whole = row["verdict"]
        rows.append(row)
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"index": "Int64", "rank": "Int64"})
    table["q_value"] = adjust(table["q_value"].tolist(), [False] * len(table))
    return Effects(table, pd.DataFrame(levels, columns=[*_LABELS, *LEVEL_COLUMNS]), means)
