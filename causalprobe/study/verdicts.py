"""Every verdict that the study gives, and every cause of one. The values are the stored ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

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


class Lacks(Enum):
    """What keeps a quantity from being measured."""

    ARM = auto()
    ROWS = auto()
    COLUMN = auto()
    GEOMETRY = auto()
    TARGETED_ARM = auto()
    CONTROLLED_ARM = auto()
    ANY_ARM = auto()
    REFERENCE = auto()
    MOVED_BASELINE = auto()
    DELTA = auto()
    MATCHED_CONTROL = auto()
    SECOND_DATASET = auto()
    GAMMA_BELOW_1 = auto()
    CEILING = auto()
    DAMAGE_SCALE = auto()
    TWIN = auto()


class Compared(Enum):
    """What a rule of §3.3, or a slope of §3.5, showed."""

    GAP_DIFFERS = auto()
    GAP_EQUIVALENT = auto()
    GAP_UNSETTLED = auto()
    CONDITIONS_HOLD = auto()
    CONDITIONS_FAIL = auto()
    CONDITION_FAILS_CORRECTED = auto()
    ERROR_CHANGED = auto()
    ERROR_UNCHANGED = auto()
    NUMBER_ASSUMED = auto()
    NEAREST_BASELINE = auto()
    BEYOND_BASELINE = auto()
    DETECTABLE = auto()
    SLOPE = auto()
    DEPENDS_ON_SCALE = auto()
    ONE_SCALE = auto()
    NEGATIVE_PULL = auto()
    CONTRADICTED = auto()
    UNCHECKED_MIXTURE = auto()
    DOMINATED = auto()
    FRAGILE = auto()
    NO_SHARED_RADIUS = auto()
    DIFFERENCE = auto()


class Caution(Enum):
    """What a reader of any result must be told of the samples."""

    NEGATIVE_PULL = auto()
    MOSTLY_WRONG = auto()
    LOW_MASS = auto()
    SMALL_DATASET = auto()
    UNTESTABLE_DATASET = auto()


class Checked(Enum):
    """What a check, or all of an assumption's, showed."""

    INTERVAL = auto()
    REJECTED = auto()
    UNSETTLED = auto()
    ALL_INSIDE = auto()
    NO_CHECK = auto()


class Found(Enum):
    """The evidence for an answer."""

    UNTESTABLE = auto()
    CHANGES = auto()
    HIDDEN_BY_POOLING = auto()
    PERHAPS_LARGE = auto()
    NOT_BEYOND_MARGINS = auto()
    WITHHELD = auto()
    DOMINATED = auto()
    RESTS_ON_A_LEVEL = auto()
    LOG_ODDS_RATIOS = auto()
    HYPOTHESES = auto()
    AGAINST_RANDOM = auto()
    COMPARISONS_DISAGREE = auto()
    READABLE = auto()
    SHARE = auto()


class Missing(Exception):
    """The table lacks an arm, a column or a precondition."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason
