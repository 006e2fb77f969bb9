"""Whether a site, or a subspace of it, is used. Every test is corrected for the whole family."""

from enum import StrEnum, member

import numpy as np

from causalprobe.inference.judging import Judge
from causalprobe.inference.reasons import Cause, Reason
from causalprobe.patching.contrasts import Contrasts
from causalprobe.reporting.phrases import listed

SHARE_MARGIN = 0.1
_OF_TOTAL = "{percent:g}% of the whole input's effect"


class Why(Cause):
    """The clauses of effects.csv's `reason` column."""

    PRESENT = "present, size not settled"
    DIFFERENCE = "it is denoising less noising, and has only a sign"
    NO_TOTAL = "the donor's whole prompt has no clear effect to measure this one against"
    BEYOND_MARGIN = f"the simultaneous interval lies beyond {_OF_TOTAL}"
    OPPOSES = "it works against that effect"
    WITHIN_MARGIN = f"the simultaneous interval lies within ±{_OF_TOTAL}"
    CROSSES_MARGIN = f"the simultaneous interval crosses ±{_OF_TOTAL}"
    NO_WHOLE_EFFECT = "the whole vector has no clear effect, so no share is given"
    NOTHING_LEARNED = "the subspace does not clearly tell its classes apart on held-out items"
    CARRIES = f"the share is above {SHARE_MARGIN} and above a random subspace's, in both orders"
    CARRIES_NOTHING = f"the share is within ±{SHARE_MARGIN} in both orders"
    LIKE_RANDOM = "the share is not clearly above a random subspace's in both orders"
    ONE_ORDER = (
        f"the share is clearly above {SHARE_MARGIN} only when the subspace is patched {{when}}"
    )
    SHARE_UNSETTLED = (
        f"the share is neither clearly above {SHARE_MARGIN} nor within ±{SHARE_MARGIN}"
    )
    OVERSHOOTS = (
        "the share is clearly above 1, so the patch has found a route that the model does not take"
    )
    SMALL_WHOLE = "the whole vector's own effect is within the margin"
    NOT_HELD_OUT = member(lambda factors: f"held fixed, and so seen in learning: {listed(factors)}")


class Use(StrEnum):
    USED = "used"
    UNUSED = "unused"
    INCONCLUSIVE = "inconclusive"


Verdict = tuple[Use, list[Reason]]


def whole_verdict(
    c: Contrasts, judge: Judge, simultaneous: tuple[float, float], margin: float
) -> Verdict:
    """The interval is set against `margin` of the total. That is an estimate, so Fieller must agree."""
    if not (sign := judge.sign(c.total)):
        return Use.INCONCLUSIVE, [Reason(Why.NO_TOTAL)]
    effect, allowed = sign * c.whole, margin * sign * c.total
    low, high = sorted(sign * end for end in simultaneous)
    edge, percent = judge.clusters.mean(allowed).value, 100 * margin
    if low > edge and judge.positive(effect - allowed):
        return Use.USED, [Reason(Why.BEYOND_MARGIN, percent=percent)]
    if high < -edge and judge.positive(-effect - allowed):
        return Use.USED, [Reason(Why.BEYOND_MARGIN, percent=percent), Reason(Why.OPPOSES)]
    if -edge < low and high < edge and judge.within(effect, allowed):
        return Use.UNUSED, [Reason(Why.WITHIN_MARGIN, percent=percent)]
    return Use.INCONCLUSIVE, [Reason(Why.CROSSES_MARGIN, percent=percent)]


def subspace_verdict(c: Contrasts, judge: Judge, sign: int) -> Verdict:
    """`sign` is that of the whole vector's effect."""
    if not sign:
        return Use.INCONCLUSIVE, [Reason(Why.NO_WHOLE_EFFECT)]
    # Labels that mean nothing still give a direction, made of the sentences' real differences.
    if np.isfinite(c.separation).any() and not judge.positive(c.separation):
        return Use.INCONCLUSIVE, [Reason(Why.NOTHING_LEARNED)]
    whole = sign * c.whole
    own, random = sign * np.array([c.own, c.random])
    above = [judge.positive(y - SHARE_MARGIN * whole) for y in own]
    if all(above):
        if all(judge.positive(y - chance) for y, chance in zip(own, random, strict=True)):
            return Use.USED, [Reason(Why.CARRIES)]
        return Use.INCONCLUSIVE, [Reason(Why.LIKE_RANDOM)]
    if any(above):
        when = "alone" if above[0] else "after its complement"
        return Use.INCONCLUSIVE, [Reason(Why.ONE_ORDER, when=when)]
    if all(judge.within(y, SHARE_MARGIN * whole) for y in own):
        return Use.UNUSED, [Reason(Why.CARRIES_NOTHING)]
    return Use.INCONCLUSIVE, [Reason(Why.SHARE_UNSETTLED)]
