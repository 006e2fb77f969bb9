"""α, γ and the α ratios of one run against another's, paired where they share items.

Each run's estimate is a weighted mean of item values, after linearising a ratio. Their difference
is then one mean over the items of both, with the factors of both.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.inference.clusters import FLOAT32_ROUNDING, Clusters, Resolution
from causalprobe.inference.estimates import LEVEL, Mean
from causalprobe.inference.families import Direction
from causalprobe.inference.multiplicity import adjust
from causalprobe.inference.reasons import Reason
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.cautions import pulls_backwards
from causalprobe.study.analysis.evidence import Evidence, by_dataset, headline, scopes
from causalprobe.study.analysis.verdicts import Coverage, Missing
from causalprobe.study.samples.means import ItemMeans
from causalprobe.study.samples.schema import ITEM
from causalprobe.study.wording.reasons import Compared

COLUMNS = """
    dataset parameter intervention value other_value estimate se df ci_low ci_high p_value
    p_adjusted logit_estimate logit_p_adjusted verdict reason primary shared_items covers
""".split()


@dataclass(frozen=True)
class Union:
    """The items of two runs together."""

    clusters: Clusters
    places: list[np.ndarray]  # of each run's items

    @classmethod
    def of(cls, pair: list[Evidence]) -> "Union":
        tables = [e.items.assign(repeat=e.items.groupby(list(ITEM)).cumcount()) for e in pair]
        stacked = pd.concat(tables, ignore_index=True)
        place = stacked.groupby([*ITEM, "repeat"]).ngroup().to_numpy()
        factors = {}
        for name in dict.fromkeys(name for e in pair for name in e.means.factors):
            labels = stacked.reindex(columns=[name])[name].replace("", None).groupby(place)
            ours, theirs = labels.first().fillna(""), labels.last().fillna("")
            factors[name] = pd.factorize(ours)[0]
            if not ours.equals(theirs):  # as when an item has another probe in the other run
                factors[f"other {name}"] = pd.factorize(theirs)[0]
        strata = pd.factorize(stacked["dataset"].groupby(place).first())[0]
        return cls(Clusters(strata, factors), np.split(place, [len(tables[0])]))

    @property
    def shared(self) -> int:
        return len(np.intersect1d(self.places[0], self.places[1]))

    def lifted(self, e: Evidence, y: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Values on the union whose mean varies as that of y does on its own run."""
        known = np.isfinite(y)
        own, spread = e.clusters.take(known), np.zeros(len(self.clusters.strata))
        spread[places[known]] = own.crossing.weights * own.centred(y[known])
        return spread / self.clusters.crossing.weights


def _shared_radii(e: Evidence, other: Evidence, arm: str) -> list[float]:
    """A ratio changes with the radius, so runs with other radii would differ for that alone."""
    return [r for r in e.radii(arm) if np.isclose(r, other.radii(arm)).any()]


def _item_values(e: Evidence, other: Evidence, parameter: str, arm: str) -> np.ndarray:
    """Whose mean is the parameter. Raises `Missing` where the run does not measure it."""
    if parameter == "alpha":
        y, problem = contrasts.attraction(e), e.mean(contrasts.attraction(e)).problem
    else:
        if parameter == "gamma":
            parts, ratio = (contrasts.inside(e), contrasts.attraction(e)), contrasts.gamma(e)
        elif radii := _shared_radii(e, other, arm):
            parts, ratio = e.paired_gaps(arm, radii), contrasts.alpha_ratio(e, arm, radii)
        else:
            raise Missing(Reason(Compared.NO_SHARED_RADIUS))
        if ratio.problem:
            raise Missing(ratio.problem)
        y, problem = e.clusters.linearised(lambda top, bottom: top / bottom, *parts), None
    if problem:
        raise Missing(problem)
    return y


def _difference(
    pair: list[Evidence], union: Union, parameter: str, arm: str
) -> tuple[list[float], Mean]:
    try:
        if any(pulls_backwards(e) for e in pair):
            raise Missing(Reason(Compared.NEGATIVE_PULL))
        for e in pair:
            if e.means.mixed:
                raise Missing(Reason(Compared.UNCHECKED_MIXTURE, columns=", ".join(e.means.mixed)))
        ys = [_item_values(e, other, parameter, arm) for e, other in (pair, pair[::-1])]
    except Missing as missing:
        return [np.nan, np.nan], Mean(np.nan, problem=missing.reason)
    values = [e.average(y) for e, y in zip(pair, ys, strict=True)]
    ours, theirs = map(union.lifted, pair, ys, union.places)
    rounding = FLOAT32_ROUNDING * np.abs([ours, theirs]).max()
    mean = union.clusters.mean(ours - theirs, Resolution(rounding, pair[0].resolution.step))
    return values, replace(mean, value=values[0] - values[1])


def _pairs(means: ItemMeans, other: ItemMeans) -> Iterator[tuple[list[Evidence], bool]]:
    """The two headlines, which are primary, and then each dataset that both have."""
    ours, theirs = (scopes(m, means.probability) for m in (means, other))
    main = [headline(ours), headline(theirs)]
    yield main, True
    for e in by_dataset(ours):
        if e.dataset in theirs and e is not main[0]:
            yield [e, theirs[e.dataset]], False


def _rows(pair: list[Evidence], primary: bool, both_scales: bool) -> Iterator[dict[str, Any]]:
    union = Union.of(pair)
    arms = [arm for arm in pair[0].targeted if arm in pair[1].targeted]
    for parameter, arm in [("alpha", ""), ("gamma", ""), *(("alpha_ratio", arm) for arm in arms)]:
        (value, other_value), mean = _difference(pair, union, parameter, arm)
        on_logit = Mean(np.nan)
        if both_scales:
            _, on_logit = _difference([e.on("logit") for e in pair], union, parameter, arm)
        low, high = mean.interval()
        yield {
            "dataset": pair[0].dataset,
            "parameter": parameter,
            "intervention": arm,
            "value": value,
            "other_value": other_value,
            "estimate": mean.value,
            "ci_low": low,
            "ci_high": high,
            "se": mean.se,
            "df": mean.df,
            "p_value": mean.p_two_sided(),
            "logit_estimate": on_logit.value,
            "logit_p_value": on_logit.p_two_sided() if both_scales else np.nan,
            "problem": mean.problem,
            "primary": primary,
            "shared_items": union.shared,
            "covers": Coverage(mean.levels, mean.n if mean.df > 0 else 0),
        }


def _direction(estimate: float, p_adjusted: float) -> Direction:
    if not p_adjusted < LEVEL:
        return Direction.INCONCLUSIVE
    return Direction.HIGHER if estimate > 0 else Direction.LOWER


def difference_table(means: ItemMeans, other: ItemMeans) -> pd.DataFrame:
    both_scales = bool(means.second_scale and other.second_scale)
    rows = [row for pair in _pairs(means, other) for row in _rows(*pair, both_scales)]
    primary = [row["primary"] for row in rows]
    adjusted = (adjust([row[p] for row in rows], primary) for p in ("p_value", "logit_p_value"))
    for row, p, logit_p in zip(rows, *adjusted, strict=True):
        verdict, on_logit = (
            _direction(row["estimate"], p),
            _direction(row["logit_estimate"], logit_p),
        )
        reasons = [row["problem"] or Reason(Compared.DIFFERENCE, verdict=verdict)]
        if both_scales and verdict != on_logit:
            depends = Reason(Compared.DEPENDS_ON_SCALE, prob=verdict, logit=on_logit)
            reasons = [*filter(None, [row["problem"]]), depends]
            verdict = Direction.INCONCLUSIVE
        elif not both_scales and verdict != Direction.INCONCLUSIVE:
            reasons.append(Reason(Compared.ONE_SCALE))
        row |= {"p_adjusted": p, "logit_p_adjusted": logit_p}
        row |= {"verdict": verdict, "reason": tuple(reasons)}
    return pd.DataFrame(rows, columns=COLUMNS)
