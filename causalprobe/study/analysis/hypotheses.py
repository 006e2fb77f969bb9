"""The four hypotheses of §3.5, as within-item slopes on the distances that each names."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from causalprobe.inference.estimates import LEVEL, Estimate
from causalprobe.inference.multiplicity import adjust
from causalprobe.inference.reasons import Reason
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.analysis.rows import Row, of_estimate, on_both_scales
from causalprobe.study.analysis.verdicts import Missing, Slope, measured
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
    p_adjusted verdict reason covers held_fixed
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

    def cells(values: Callable[[str], np.ndarray]) -> np.ndarray:
        return np.concatenate([values(arm) for arm in e.targeted])

    x, delta = (cells(partial(e.by_radius, column)) for column in (distance, e.means.delta))
    y = cells(e.gaps if outcome == "gap" else partial(e.by_radius, e.outcome))
    kept = np.isfinite(x + y + delta)
    x = residual(x, [delta, delta**2], kept)
    if kept.any() and not x.any():
        raise Missing(Reason(Lacks.POSITIONS))
    absent = np.where(kept.any(0), 0, np.nan)
    top = (x * np.where(kept, y, 0)).sum(0) + absent
    resolution = replace(e.resolution, rounding=e.resolution.rounding * np.abs(x).max())
    return e.clusters.ratio(top, (x**2).sum(0), "the distance's variation apart from δ", resolution)


def _family(evidence: Sequence[Evidence], outcome: str, scale: str) -> Iterator[Row]:
    tests = [(e, h, distance) for e in evidence for h in HYPOTHESES for distance in h.signs]
    slopes = [measured(slope, e.on(scale), distance, outcome) for e, _, distance in tests]
    adjusted = adjust([x.p_two_sided() for x in slopes], [e.is_headline for e, *_ in tests])
    for (e, h, distance), fitted, p in zip(tests, slopes, adjusted, strict=True):
        verdict, sign = Slope.INCONCLUSIVE, h.signs[distance]
        if p < LEVEL:
            verdict = Slope.AS_PREDICTED if fitted.value * sign > 0 else Slope.OPPOSITE
        reason = fitted.problem or Reason(Compared.SLOPE, verdict=verdict)
        cells = {"predicted_sign": sign, "p_value": fitted.p_two_sided(), "p_adjusted": p}
        cells |= of_estimate(fitted) | e.covers
        yield Row((e.dataset, h.name, distance, outcome), verdict, reasons=(reason,), cells=cells)


def judge_slopes(evidence: Sequence[Evidence], outcome: str) -> list[Row]:
    """Those of the `gap`, or of `M`."""
    return on_both_scales(partial(_family, evidence, outcome), evidence[0].scales)
