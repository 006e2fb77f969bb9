"""The four hypotheses of §3.5, as within-item slopes on the distances that each names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.inference.estimates import LEVEL, Estimate
from causalprobe.inference.multiplicity import adjust
from causalprobe.inference.reasons import Reason
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.analysis.verdicts import Missing, Slope
from causalprobe.study.wording.reasons import Compared, Lacks

DISTANCES = {
    "dist_dp_v": "‖d′ − v‖²",
    "relative_dp_v": "‖d′ − v‖² / ‖s − v‖²",
    "dist_dp_s": "‖d′ − s‖²",
    "dist_dp_ps": "‖p′s − d′‖²",
    "angle_ps": "angle to the subject–verb line",
    "along_ps": "‖p′s − v‖²",
    "dist_dp_pd": "‖p′d − d′‖²",
    "angle_pd": "angle to the distractor–verb line",
    "along_pd": "‖p′d − v‖²",
}
COLUMNS = """
    dataset hypothesis distance outcome predicted_sign estimate ci_low ci_high p_value
    p_adjusted verdict reason covers
""".split()


@dataclass(frozen=True)
class Hypothesis:
    name: str
    claim: str
    signs: dict[str, int]  # of α's slope on each distance


HYPOTHESES = (
    Hypothesis("H1", "α is higher near the verb", {"dist_dp_v": -1, "relative_dp_v": -1}),
    Hypothesis("H2", "α is higher near the subject", {"dist_dp_s": -1}),
    Hypothesis(
        "H3",
        "α is higher around the subject–verb line",
        {"dist_dp_ps": -1, "angle_ps": -1, "along_ps": -1},
    ),
    Hypothesis(
        "H4",
        "α is lower around the distractor–verb line",
        {"dist_dp_pd": 1, "angle_pd": 1, "along_pd": -1},
    ),
)


def residual(x: np.ndarray, covariates: Sequence[np.ndarray], kept: np.ndarray) -> np.ndarray:
    """x (cells, items) less its least-squares fit, within each item, on 1 and the covariates."""
    basis: list[np.ndarray] = []
    for column in (np.ones_like(x), *covariates, x):
        left = np.where(kept, column, 0.0)
        size = np.linalg.norm(left, axis=0)
        for direction in basis:
            left = left - direction * (direction * left).sum(0)
        length = np.linalg.norm(left, axis=0)
        left = left * (length > 1e-6 * size)  # what remains of a collinear column is rounding
        basis.append(left / np.where(length > 0, length, 1))
    return left


def slope(e: Evidence, distance: str, outcome: str) -> Estimate:
    """Σx̃y/Σx̃² over the targeted arms, where x̃ is the distance adjusted for the item, δ and δ²."""
    if not e.targeted:
        raise Missing(Reason(Lacks.TARGETED_ARM))
    if distance not in e.means.values:
        raise Missing(Reason(Lacks.GEOMETRY))

    def cells(column: str) -> np.ndarray:
        return np.concatenate([e.by_radius(column, arm) for arm in e.targeted])

    x, delta = cells(distance), cells(e.means.delta)
    y = (
        np.concatenate([e.gaps(arm) for arm in e.targeted])
        if outcome == "gap"
        else cells(e.outcome)
    )
    kept = np.isfinite(x + y + delta)
    x = residual(x, [delta, delta**2], kept)
    absent = np.where(kept.any(0), 0, np.nan)
    top = (x * np.where(kept, y, 0)).sum(0) + absent
    resolution = replace(e.resolution, rounding=e.resolution.rounding * np.abs(x).max())
    return e.clusters.ratio(top, (x**2).sum(0), "the distance's variation apart from δ", resolution)


def _rows(e: Evidence, outcome: str) -> Iterator[dict[str, Any]]:
    for hypothesis in HYPOTHESES:
        for distance, sign in hypothesis.signs.items():
            row = {"dataset": e.dataset, "hypothesis": hypothesis.name, "distance": distance}
            key = row | {"outcome": outcome, "predicted_sign": sign, "covers": e.coverage}
            try:
                fitted = slope(e, distance, outcome)
            except Missing as missing:
                yield key | {"p_value": np.nan, "problem": missing.reason}
                continue
            low, high = fitted.interval()
            test = {"estimate": fitted.value, "ci_low": low, "ci_high": high}
            yield key | test | {"p_value": fitted.p_two_sided(), "problem": fitted.problem}


def _verdict(row: dict[str, Any]) -> Slope:
    if not row["p_adjusted"] < LEVEL:
        return Slope.INCONCLUSIVE
    return Slope.AS_PREDICTED if row["estimate"] * row["predicted_sign"] > 0 else Slope.OPPOSITE


def _on_one_scale(evidence: Sequence[Evidence], headline: Evidence) -> list[dict[str, Any]]:
    table = []
    for outcome in ("gap", "M"):
        rows = [row for e in evidence for row in _rows(e, outcome)]
        primary = [row["dataset"] == headline.dataset for row in rows]
        for row, p in zip(rows, adjust([row["p_value"] for row in rows], primary), strict=True):
            row["p_adjusted"] = p
            row["verdict"] = _verdict(row)
            row["reason"] = (row["problem"] or Reason(Compared.SLOPE, verdict=row["verdict"]),)
        table += rows
    return table


def hypothesis_table(evidence: Sequence[Evidence], headline: Evidence) -> pd.DataFrame:
    """A slope's sign must be established on both scales."""
    table = _on_one_scale(evidence, headline)
    if scale := headline.means.second_scale:
        second = _on_one_scale([e.on(scale) for e in evidence], headline)
        for row, other in zip(table, second, strict=True):
            if row["verdict"] != other["verdict"]:
                verdicts = {headline.outcome: row["verdict"], scale: other["verdict"]}
                row["reason"] = (Reason(Compared.DEPENDS_ON_SCALE, **verdicts),)
                row["verdict"] = Slope.INCONCLUSIVE
    else:
        for row in table:
            if row["verdict"] != Slope.INCONCLUSIVE:
                row["reason"] += (Reason(Compared.ONE_SCALE),)
    return pd.DataFrame(table, columns=COLUMNS)
