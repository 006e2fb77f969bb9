"""Why a result is what it is: as data that code can test, and as a sentence."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, member
from typing import Any


class Cause(Enum):
    """A member's value is its sentence: a format, or a function, of a reason's facts."""


@dataclass(frozen=True, init=False)
class Reason:
    cause: Cause
    facts: dict[str, Any]  # the names and numbers that its sentence needs

    def __init__(self, cause: Cause, **facts: Any) -> None:
        object.__setattr__(self, "cause", cause)
        object.__setattr__(self, "facts", facts)


def _only_one(stratified: bool, factor: str = "item") -> str:
    return f"{'a dataset has' if stratified else 'there is'} only one {factor}"


class Untestable(Cause):
    NO_ITEMS = "no item has all the rows that this needs"
    ONE_ITEM = member(lambda stratified: _only_one(stratified))
    ONE_LEVEL = member(_only_one)
    NO_VARIANCE = "the values do not vary between items"
    NO_VARIANCE_BETWEEN_LEVELS = "the values do not vary between clusters"
    DENOMINATOR_NOT_POSITIVE = "{name} is not clearly positive"


def is_cause(reason: Reason | None, cause: Cause) -> bool:
    return reason is not None and reason.cause is cause


def say(reason: Reason | None) -> str:
    if reason is None:
        return ""
    sentence = reason.cause.value
    facts = {name: _said(fact) for name, fact in reason.facts.items()}
    return sentence.format(**facts) if isinstance(sentence, str) else sentence(**facts)


def _said(fact: object) -> object:
    """A reason may hold others among its facts."""
    if isinstance(fact, list):
        return [_said(part) for part in fact]
    return say(fact) if isinstance(fact, Reason) else fact


def say_all(reasons: Iterable[Reason], between: str = "; ") -> str:
    return between.join(map(say, reasons))
