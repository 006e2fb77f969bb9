"""The small pieces that sentences share."""

import math
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from typing import Any

from causalprobe.inference.estimates import Estimate
from causalprobe.inference.families import FEW_LEVELS

Phrase = str | Callable[..., str]  # a format, or a function, of a reason's facts
Phrases = dict[Enum, Phrase]


def fill(phrase: Phrase, facts: dict[str, Any]) -> str:
    return phrase.format(**facts) if isinstance(phrase, str) else phrase(**facts)


def listed(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"1 {one}" if count == 1 else f"{count:,} {many or one + 's'}"


def with_interval(estimate: Estimate, form: str, most: float = math.inf) -> str:
    low, high = (min(end, most) for end in estimate.interval())
    return f"{estimate.value:{form}} (95% interval {low:{form}} to {high:{form}})".replace("-", "−")


def level_named(factor: str, level: str) -> str:
    if factor == "clean_error":
        return f"quartile {level} of the clean error"
    return f"the {factor} “{level}”"


def dominated(factor: str, levels: int) -> str:
    clause = (
        f"most of the uncertainty comes from differences between the {levels:,} levels of {factor}"
    )
    return f"{clause}, too few for an exact interval" if levels < FEW_LEVELS else clause


def coverage(levels: Mapping[str, int], factors: Iterable[str]) -> dict[str, str]:
    """The columns that say what an interval covers, and which of `factors` it holds fixed."""
    return {
        "covers": ", ".join(f"{name} ({count})" for name, count in levels.items()),
        "held_fixed": ", ".join(name for name in factors if levels and name not in levels),
    }


def short_name(model: str) -> str:
    """Without its owner or folder."""
    return model.rstrip("/").rpartition("/")[2]
