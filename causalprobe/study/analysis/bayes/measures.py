"""The contrast of each item's arms that measures each parameter, and its plain estimate."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from causalprobe.inference.estimates import Estimate
from causalprobe.inference.reasons import Reason, Untestable, is_cause
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.bayes.equation import CURVE, LEVELS, LOG_ODDS_PER_UNIT, Variant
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
    yield from (Key(CURVE, radius=radius) for radius in radii)


def _rise(e: Evidence, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """How far the error has risen at a radius, and how far it could rise."""
    if has_swaps(e):
        return contrasts.damage(e, radius, None)
    return e.M(BASELINE, [radius]) - e.M(IDENTITY), 1 - e.M(IDENTITY)


def _ceiling(e: Evidence, variant: Variant, radii: list[float]) -> np.ndarray:
    radii = radii or list(contrasts.baseline_radii(e))  # which raises, with the reason
    error = e.M(BASELINE, radii[-1:], swapped=has_swaps(e))
    if not variant.logistic:
        return error
    try:
        return contrasts.floor(e) + _rise(e, radii[-1])[0]
    except Missing:  # without swap-subspace, the subspace's small pull stays in
        return error


def contrast(
    e: Evidence, key: Key, variant: Variant, radii: list[float]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each item's y and, for a ratio, its x: A6 has E[y] = ratio·E[x]. Raises `Missing`."""
    if key.radius is not None:
        rise, room = _rise(e, key.radius)
        if key.parameter == "Delta" and variant.relaxed:
            if variant.logistic:  # the pull outlasts the damage, so it is taken off at both radii
                return rise, _rise(e, radii[-1])[0]
            return rise, _ceiling(e, variant, radii) - (1 - room)
        return (rise / LOG_ODDS_PER_UNIT, None) if variant.logistic else (rise, room)
    if not has_swaps(e) and (key.parameter != "ceiling" or variant.logistic):
        raise Missing(Reason(Fitted.INSEPARABLE, name=key.parameter))
    match key.parameter:
        case "alpha":
            return contrasts.attraction(e), None
        case "epsilon":
            return contrasts.floor(e), None if variant.logistic else 1 - contrasts.attraction(e)
        case "ceiling":
            return _ceiling(e, variant, radii), None
        case "gamma":
            return contrasts.inside(e), contrasts.attraction(e)
    # The α ratio enters as 2·(α_a − α)/(α_a + α). Noise in the control's gap alone, as x, would go
    # with y's and pull every ratio down.
    problem = contrasts.alpha_ratio(e, key.intervention).problem
    if problem and not may_divide_by_zero(problem):
        raise Missing(problem)
    own, control = e.paired_gaps(key.intervention)
    return own - control, (own + control) / 2


def _estimate(e: Evidence, key: Key, variant: Variant, radii: list[float]) -> Estimate:
    if key.parameter == CURVE and variant.logistic:
        raise Missing(Reason(Fitted.NO_PAPER_SCALE))
    if key.parameter in ("alpha_ratio", "alpha_arm"):
        ratio = contrasts.alpha_ratio(e, key.intervention)
        if key.parameter == "alpha_ratio":
            return ratio
        if ratio.problem:
            raise Missing(ratio.problem)
        gaps = e.paired_gaps(key.intervention)
        return e.smooth(lambda A, own, control: A * own / control, contrasts.attraction(e), *gaps)
    y, x = contrast(e, key, variant, radii)
    bottoms = {"gamma": "the distractor's effect (α)", "epsilon": "1 − α"}
    return e.mean(y) if x is None else e.ratio(y, x, bottoms.get(key.parameter, "the most damage"))


def plain(e: Evidence, key: Key, variant: Variant, radii: list[float]) -> Plain:
    """With no prior and no other dataset. ε and c are probabilities under either form."""
    try:
        estimate = _estimate(e, key, variant, radii)
    except Missing as missing:
        return Plain(problem=missing.reason)
    values = [estimate.value, *estimate.interval()]
    in_log_odds = variant.logistic and key.parameter in ("epsilon", "ceiling")
    value, low, high = expit(values) if in_log_odds else values
    return Plain(value, low, high, estimate.problem)
