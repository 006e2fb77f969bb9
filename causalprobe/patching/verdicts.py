"""Whether a site, or a subspace of it, is used. Every test is at the level of the family's band."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

import numpy as np

from causalprobe.inference.clusters import Clusters, Resolution
from causalprobe.inference.families import FarTail
from causalprobe.inference.reasons import Reason, Untestable, is_cause
from causalprobe.patching.contrasts import Contrasts

SHARE_MARGIN = 0.1
ROUNDING = Resolution(1e-5)  # of float32 log-odds


class Use(StrEnum):
    USED = "used"
    UNUSED = "unused"
    INCONCLUSIVE = "inconclusive"


class Why(Enum):
    NO_TOTAL = auto()
    BEYOND_MARGIN = auto()
    OPPOSES = auto()
    WITHIN_MARGIN = auto()
    CROSSES_MARGIN = auto()
    NO_WHOLE_EFFECT = auto()
    NOTHING_LEARNED = auto()
    CARRIES = auto()
    CARRIES_NOTHING = auto()
    LIKE_RANDOM = auto()
    ONE_ORDER = auto()
    SHARE_UNSETTLED = auto()
    OVERSHOOTS = auto()
    SMALL_WHOLE = auto()
    NOT_HELD_OUT = auto()


Verdict = tuple[Use, list[Reason]]


@dataclass(frozen=True)
class Judge:
    """Tests on one cell's items. A share is tested as Fieller does: top − ρ·bottom against 0."""

    clusters: Clusters
    level: float  # two-sided

    def positive(self, y: np.ndarray) -> bool:
        mean = self.clusters.mean(y, ROUNDING)
        if is_cause(mean.problem, Untestable.NO_VARIANCE):
            return mean.value > ROUNDING.rounding
        return not mean.problem and FarTail(mean, mean.value).p_greater() < self.level / 2

    def sign(self, y: np.ndarray) -> int:
        """0 unless the mean clearly has one."""
        return self.positive(y) - self.positive(-y)

    def within(self, y: np.ndarray, margin: np.ndarray) -> bool:
        return self.positive(margin - y) and self.positive(margin + y)


def whole_verdict(c: Contrasts, judge: Judge, band: tuple[float, float], margin: float) -> Verdict:
    """The band is set against `margin` of the total. That is an estimate, so Fieller must agree."""
    if not (sign := judge.sign(c.total)):
        return Use.INCONCLUSIVE, [Reason(Why.NO_TOTAL)]
    effect, allowed = sign * c.whole, margin * sign * c.total
    low, high = sorted(sign * end for end in band)
    edge = c.clusters.mean(allowed).value
    if low > edge and judge.positive(effect - allowed):
        return Use.USED, [Reason(Why.BEYOND_MARGIN, margin=margin)]
    if high < -edge and judge.positive(-effect - allowed):
        return Use.USED, [Reason(Why.BEYOND_MARGIN, margin=margin), Reason(Why.OPPOSES)]
    if -edge < low and high < edge and judge.within(effect, allowed):
        return Use.UNUSED, [Reason(Why.WITHIN_MARGIN, margin=margin)]
    return Use.INCONCLUSIVE, [Reason(Why.CROSSES_MARGIN, margin=margin)]


def subspace_verdict(c: Contrasts, judge: Judge, sign: int) -> Verdict:
    """`sign` is that of the whole vector's effect."""
    if not sign:
        return Use.INCONCLUSIVE, [Reason(Why.NO_WHOLE_EFFECT)]
    # Labels that mean nothing still give a direction, made of the sentences' real differences.
    if np.isfinite(c.separation).any() and not judge.positive(c.separation):
        return Use.INCONCLUSIVE, [Reason(Why.NOTHING_LEARNED)]
    whole = sign * c.whole
    own, random = ((sign * x.alone, sign * x.added) for x in (c.own, c.random))
    above = [judge.positive(y - SHARE_MARGIN * whole) for y in own]
    if all(above):
        if all(judge.positive(y - chance) for y, chance in zip(own, random, strict=True)):
            return Use.USED, [Reason(Why.CARRIES, margin=SHARE_MARGIN)]
        return Use.INCONCLUSIVE, [Reason(Why.LIKE_RANDOM)]
    if any(above):
        return Use.INCONCLUSIVE, [Reason(Why.ONE_ORDER, margin=SHARE_MARGIN, alone=above[0])]
    if all(judge.within(y, SHARE_MARGIN * whole) for y in own):
        return Use.UNUSED, [Reason(Why.CARRIES_NOTHING, margin=SHARE_MARGIN)]
    return Use.INCONCLUSIVE, [Reason(Why.SHARE_UNSETTLED, margin=SHARE_MARGIN)]
