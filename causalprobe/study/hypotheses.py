"""The four hypotheses of §3.5, as within-item slopes on the distances that each names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.inference.estimates import LEVEL, Estimate
from causalprobe.inference.multiplicity import adjust
from causalprobe.study.evidence import Evidence, Missing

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
COLUMNS = (
    *("dataset", "hypothesis", "distance", "outcome", "predicted_sign", "estimate", "ci_low"),
    *("ci_high", "p_value", "p_adjusted", "verdict", "reason"),
)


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
        raise Missing("the table has no targeted arm")
    if distance not in e.means.values:
        raise Missing("the table has no geometry columns")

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
    return e.ratio(top, (x**2).sum(0), "the distance's variation apart from δ")


def _verdict(row: dict[str, Any]) -> tuple[str, str]:
    if not row["p_adjusted"] < LEVEL:
        return "inconclusive", row.get("reason") or "the slope's sign is not established"
    if row["estimate"] * row["predicted_sign"] > 0:
        return "as-predicted", "the slope has the predicted sign"
    return "opposite", "the slope has the other sign"


def hypothesis_table(evidence: Sequence[Evidence], headline: Evidence) -> pd.DataFrame:
    table = []
    for outcome in ("gap", "M"):
        rows: list[dict[str, Any]] = []
        for e in evidence:
            for hypothesis in HYPOTHESES:
                for distance, sign in hypothesis.signs.items():
                    row: dict[str, Any] = {"dataset": e.dataset, "hypothesis": hypothesis.name}
                    row |= {"distance": distance, "outcome": outcome, "predicted_sign": sign}
                    try:
                        found = slope(e, distance, outcome)
                    except Missing as missing:
                        row |= {"p_value": np.nan, "reason": str(missing)}
                    else:
                        row |= {"estimate": found.value, "p_value": found.p_two_sided()}
                        row["ci_low"], row["ci_high"] = found.interval()
                        row["reason"] = found.problem
                    rows.append(row)
        primary = [row["dataset"] == headline.dataset for row in rows]
        for row, p in zip(rows, adjust([row["p_value"] for row in rows], primary), strict=True):
            row["p_adjusted"] = p
            row["verdict"], row["reason"] = _verdict(row)
        table += rows
    return pd.DataFrame(table, columns=COLUMNS)
