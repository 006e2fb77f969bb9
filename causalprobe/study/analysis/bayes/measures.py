"""The contrast of each item's arms that measures each parameter, and its plain estimate."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from causalprobe.inference.estimates import Estimate
from causalprobe.inference.reasons import Reason, Untestable, is_cause
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.bayes.equation import LEVELS, Variant
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.analysis.verdicts import Missing
from causalprobe.study.arms import BASELINE, IDENTITY
from causalprobe.study.wording.fit import Fitted


class Key(NamedTuple):
    parameter: str
    intervention: str = ""
    radius: float | None = None


class Plain(NamedTuple):
    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
    problem: Reason | None = None


def may_divide_by_zero(problem: Reason | None) -> bool:
    return is_cause(problem, Untestable.DENOMINATOR_NOT_POSITIVE)


def baseline_radii(e: Evidence) -> dict[float, float]:
    try:
        return contrasts.baseline_radii(e)
    except Missing:
        return {}


def has_swaps(e: Evidence) -> bool:
    return any(arm.swapped for arm in e.means.arms)


def keys(e: Evidence, radii: list[float]) -> Iterator[Key]:
    yield from map(Key, LEVELS)
    yield from (Key("alpha_ratio", arm) for arm in e.targeted)
    yield from (Key("Delta", radius=radius) for radius in radii)


def _damage(
    e: Evidence, radius: float, variant: Variant, farthest: float
) -> tuple[np.ndarray, np.ndarray]:
    done, whole = contrasts.damage(e, radius, farthest if variant.relaxed else None)
    # Under the logistic link the pull outlasts the damage, so it is taken off at both radii.
    return done, contrasts.damage(e, farthest, None)[0] if variant.logistic else whole


def _ceiling(e: Evidence, variant: Variant, radii: list[float]) -> np.ndarray:
    radii = radii or list(contrasts.baseline_radii(e))  # which raises, with the reason
    error = e.M(BASELINE, radii[-1:], swapped=True)
    if not variant.logistic:
        return error
    try:
        return contrasts.floor(e) + contrasts.damage(e, radii[-1], None)[0]
    except Missing:  # without swap-subspace, the subspace's small pull stays in
        return error


def contrast(
    e: Evidence, key: Key, variant: Variant, radii: list[float]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each item's y and, for a ratio, its x: A6 has E[y] = ratio·E[x]. Raises `Missing`."""
    match key.parameter:
        case "alpha":
            return contrasts.attraction(e), None
        case "epsilon":
            return contrasts.floor(e), None
        case "ceiling":
            return _ceiling(e, variant, radii), None
        case "gamma":
            return contrasts.inside(e), contrasts.attraction(e)
        case "alpha_ratio":
            # The ratio is θ = 2·(α_a − α)/(α_a + α). Noise in the control's gap alone, as x, would
            # go with y's and pull every ratio down.
            problem = contrasts.alpha_ratio(e, key.intervention).problem
            if problem and not may_divide_by_zero(problem):
                raise Missing(problem)
            own, control = e.paired_gaps(key.intervention)
            return own - control, (own + control) / 2
        case "Delta" if key.radius is not None:
            return _damage(e, key.radius, variant, radii[-1])
    raise Missing(Reason(Fitted.FIXED))


def arm_contrast(e: Evidence, key: Key) -> np.ndarray:
    """For a table with no swapped rows: M(identity), or another arm's difference from it."""
    if key.radius is None:
        return e.M(IDENTITY)
    return e.M(key.intervention, [key.radius]) - e.M(IDENTITY)


def _estimate(e: Evidence, key: Key, variant: Variant, radii: list[float]) -> Estimate:
    if key.parameter in ("alpha_ratio", "alpha_arm"):
        ratio = contrasts.alpha_ratio(e, key.intervention)
        if key.parameter == "alpha_ratio":
            return ratio
        if ratio.problem:
            raise Missing(ratio.problem)
        gaps = e.paired_gaps(key.intervention)
        return e.smooth(lambda A, own, control: A * own / control, contrasts.attraction(e), *gaps)
    if key.parameter == "epsilon" and not variant.logistic:
        return contrasts.epsilon(e)
    y, x = contrast(e, key, variant, radii)
    bottom = "the distractor's effect (α)" if key.parameter == "gamma" else "the most damage"
    return e.mean(y) if x is None else e.ratio(y, x, bottom)


def plain(e: Evidence, key: Key, variant: Variant, radii: list[float]) -> Plain:
    """With no prior and no other dataset. ε and c are probabilities under either link."""
    try:
        estimate = _estimate(e, key, variant, radii)
    except Missing as missing:
        return Plain(problem=missing.reason)
    values = [estimate.value, *estimate.interval()]
    in_log_odds = variant.logistic and key.parameter in ("epsilon", "ceiling")
    value, low, high = expit(values) if in_log_odds else values
    return Plain(value, low, high, estimate.problem)
