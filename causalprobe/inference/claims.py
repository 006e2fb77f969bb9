"""Claims about a ratio of means, which little data can neither prove nor refute."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from causalprobe.inference.judging import Judge
from causalprobe.inference.reasons import Cause, Reason

Proofs = Sequence[Sequence[np.ndarray]]  # any one suffices, if all its values have a positive mean


class Shown(StrEnum):
    YES = "yes"
    NO = "no"
    UNDECIDED = "undecided"


class Where(Cause):
    INSIDE = "the interval lies {region}"
    OUTSIDE = "no part of the interval lies {region}"
    CROSSES = "only part of the interval lies {region}"


@dataclass(frozen=True, eq=False)
class Claim:
    """That mean(top)/mean(bottom) lies in `region`. The bottom must be shown positive first."""

    top: np.ndarray
    bottom: np.ndarray
    region: str
    true: Proofs
    false: Proofs

    @classmethod
    def above(cls, top: np.ndarray, bottom: np.ndarray, bound: float) -> "Claim":
        excess = top - bound * bottom
        return cls(top, bottom, f"above {bound:g}", [[excess]], [[-excess]])

    @classmethod
    def within(cls, top: np.ndarray, bottom: np.ndarray, centre: float, margin: float) -> "Claim":
        room = [top - (centre - margin) * bottom, (centre + margin) * bottom - top]
        return cls(top, bottom, f"within {centre:g} ± {margin:g}", [room], [[-y] for y in room])

    @classmethod
    def beyond(cls, top: np.ndarray, bottom: np.ndarray, margin: float) -> "Claim":
        opposite = cls.within(top, bottom, 0, margin)
        return cls(top, bottom, f"beyond ±{margin:g}", opposite.false, opposite.true)

    def verdict(self, judge: Judge) -> tuple[Shown, list[Reason]]:
        if any(all(map(judge.positive, proof)) for proof in self.true):
            return Shown.YES, [Reason(Where.INSIDE, region=self.region)]
        if any(all(map(judge.positive, proof)) for proof in self.false):
            return Shown.NO, [Reason(Where.OUTSIDE, region=self.region)]
        return Shown.UNDECIDED, [Reason(Where.CROSSES, region=self.region)]

    def p_adjusted(self, judge: Judge) -> float:
        """Below 5% where the claim is shown true."""
        return min(max(map(judge.p_positive, proof)) for proof in self.true)
