"""Why a result is what it is, as data. Sentences are made from these in reporting/wording."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any


@dataclass(frozen=True, init=False)
class Reason:
    cause: Enum
    facts: dict[str, Any]  # the names and numbers that its sentence needs

    def __init__(self, cause: Enum, **facts: Any) -> None:
        object.__setattr__(self, "cause", cause)
        object.__setattr__(self, "facts", facts)


class Untestable(Enum):
    NO_ITEMS = auto()
    ONE_ITEM = auto()
    ONE_LEVEL = auto()
    NO_VARIANCE = auto()
    NO_VARIANCE_BETWEEN_LEVELS = auto()
    DENOMINATOR_NOT_POSITIVE = auto()


def is_cause(reason: Reason | None, cause: Enum) -> bool:
    return reason is not None and reason.cause is cause
