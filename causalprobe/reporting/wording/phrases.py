"""The small pieces that sentences share."""

import math
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any

from causalprobe.inference.estimates import Estimate, Mean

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


def coverage(mean: Mean, factors: Iterable[str], otherwise: str) -> dict[str, str]:
    """The columns that say which of `factors` an interval covers, and which it holds fixed."""
    if not mean.df > 0:
        return {"covers": "", "held_fixed": ""}
    levels = mean.levels or {otherwise: mean.n}
    return {
        "covers": ", ".join(f"{name} ({count})" for name, count in levels.items()),
        "held_fixed": ", ".join(name for name in factors if name not in mean.levels),
    }
