"""Every verdict that the study gives. The values are the stored ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from causalprobe.inference.reasons import Reason

Reasons = tuple[Reason, ...]


@dataclass(frozen=True)
class Coverage:
    """What an interval generalises over."""

    levels: Mapping[str, int]  # of each factor; with none, the items are taken as independent
    items: int  # 0 where there is no interval


class Change(StrEnum):
    """Of α under an arm."""

    LOWER = "alpha-lower"
    HIGHER = "alpha-higher"
    EQUIVALENT = "equivalent"
    INCONCLUSIVE = "inconclusive"


DIRECTIONS = (Change.LOWER, Change.HIGHER)


class Slope(StrEnum):
    AS_PREDICTED = "as-predicted"
    OPPOSITE = "opposite"
    INCONCLUSIVE = "inconclusive"


class Support(StrEnum):
    SUPPORTED = "supported"
    VIOLATED = "violated"
    INCONCLUSIVE = "inconclusive"
    UNTESTABLE = "untestable"


class Answer(StrEnum):
    YES = "yes"
    NO = "no"
    UNDECIDED = "undecided"


class Missing(Exception):
    """The table lacks an arm, a column or a precondition."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason
