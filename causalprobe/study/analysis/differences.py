"""α, γ and the α ratios of one run against another's, paired where they share items.

Each run's estimate is a weighted mean of item values, after linearising a ratio. Their difference
is then one mean over the items of both, with the factors of both.
"""

import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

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
from causalprobe.study.analysis.rows import Row, of_mean, on_both_scales
from causalprobe.study.analysis.verdicts import Missing, testable
from causalprobe.study.samples.means import ItemMeans
from causalprobe.study.samples.schema import ITEM
from causalprobe.study.wording.reasons import Compared

COLUMNS = """
    dataset parameter intervention value other_value estimate se df ci_low ci_high p_value
    p_adjusted logit_estimate logit_p_adjusted verdict reason primary shared_items covers
    held_fixed
""".split()


def _item_values(e: Evidence, other: Evidence, parameter: str, arm: str) -> np.ndarray:
    """Whose mean is the parameter. Raises `Missing` where the run does not measure it."""
    if parameter == "alpha":
        testable(e.mean(contrasts.attraction(e)))
        return contrasts.attraction(e)
    if parameter == "gamma":
        testable(contrasts.gamma(e))
        return e.clusters.linearised(operator.truediv, contrasts.inside(e), contrasts.attraction(e))
    # A ratio changes with the radius, so runs with other radii would differ for that alone.
    if not (radii := [r for r in e.radii(arm) if np.isclose(r, other.radii(arm)).any()]):
        raise Missing(Reason(Compared.NO_SHARED_RADIUS))
    testable(contrasts.alpha_ratio(e, arm, radii))
    return e.clusters.linearised(operator.truediv, *e.paired_gaps(arm, radii))


class Union:
    """The items of two runs together."""

    def __init__(self, pair: list[Evidence], primary: bool) -> None:
        self.pair, self.primary = pair, primary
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
        self.clusters, self.shared = Clusters(strata, factors), len(place) - len(strata)
        self.places = np.split(place, [len(tables[0])])  # of each run's items

    def _lifted(self, e: Evidence, y: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Values on the union whose mean varies as that of y does on its own run."""
        known = np.isfinite(y)
        own, spread = e.clusters.take(known), np.zeros(len(self.clusters.strata))
        spread[places[known]] = own.crossing.weights * own.centred(y[known])
        return spread / self.clusters.crossing.weights

    def difference(self, scale: str, parameter: str, arm: str) -> tuple[Mean, dict[str, float]]:
        """With each run's own value."""
        pair = [e.on(scale) for e in self.pair]
        try:
            if any(map(pulls_backwards, pair)):
                raise Missing(Reason(Compared.NEGATIVE_PULL))
            if mixed := pair[0].means.mixed or pair[1].means.mixed:
                raise Missing(Reason(Compared.UNCHECKED_MIXTURE, columns=", ".join(mixed)))
            ys = [_item_values(e, other, parameter, arm) for e, other in (pair, pair[::-1])]
        except Missing as missing:
            return Mean(np.nan, problem=missing.reason), {}
        value, other_value = map(Evidence.average, pair, ys)
        ours, theirs = map(self._lifted, pair, ys, self.places)
        rounding = FLOAT32_ROUNDING * np.abs([ours, theirs]).max()
        mean = self.clusters.mean(ours - theirs, Resolution(rounding, pair[0].resolution.step))
        cells = {"value": value, "other_value": other_value}
        return replace(mean, value=value - other_value), cells

    def parameters(self) -> list[tuple[str, str]]:
        arms = [arm for arm in self.pair[0].targeted if arm in self.pair[1].targeted]
        return [("alpha", ""), ("gamma", ""), *(("alpha_ratio", arm) for arm in arms)]


def _family(unions: list[Union], scale: str) -> Iterator[Row]:
    tests = [(union, parameter) for union in unions for parameter in union.parameters()]
    found = [union.difference(scale, *parameter) for union, parameter in tests]
    adjusted = adjust([m.p_two_sided() for m, _ in found], [union.primary for union, _ in tests])
    for (union, parameter), (m, cells), p in zip(tests, found, adjusted, strict=True):
        verdict = Direction.INCONCLUSIVE
        if p < LEVEL:
            verdict = Direction.HIGHER if m.value > 0 else Direction.LOWER
        reason = m.problem or Reason(Compared.DIFFERENCE, verdict=verdict)
        cells |= {"p_adjusted": p, "primary": union.primary, "shared_items": union.shared}
        cells |= {"p_value": m.p_two_sided()} | of_mean(m)
        yield Row((union.pair[0].dataset, *parameter), verdict, reasons=(reason,), cells=cells)


def between(means: ItemMeans, other: ItemMeans) -> list[Row]:
    """Of the two headlines, which are primary, and then of each dataset that both have."""
    ours, theirs = (scopes(m, means.probability) for m in (means, other))
    unions = [Union([headline(ours), headline(theirs)], True)]
    for e in by_dataset(ours):
        if e.dataset in theirs and not e.is_headline:
            unions.append(Union([e, theirs[e.dataset]], False))
    scales = headline(ours).scales if other.second_scale else [means.probability]
    rows = on_both_scales(partial(_family, unions), scales)
    for row in rows:
        if row.second:
            row.cells |= {f"logit_{x}": row.second.cells[x] for x in ("estimate", "p_adjusted")}
    return rows
