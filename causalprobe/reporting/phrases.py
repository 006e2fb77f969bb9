"""The phrases that sentences share."""

import math
from collections.abc import Iterable, Mapping

from causalprobe.inference.estimates import Estimate


def listed(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"1 {one}" if count == 1 else f"{count:,} {many or one + 's'}"


def with_interval(estimate: Estimate, form: str, most: float = math.inf) -> str:
    low, high = (min(end, most) for end in estimate.interval())
    return f"{estimate.value:{form}} (95% interval {low:{form}} to {high:{form}})".replace("-", "−")


def coverage(levels: Mapping[str, int], factors: Iterable[str]) -> dict[str, str]:
    """The columns that say what an interval covers, and which of `factors` it holds fixed."""
    return {
        "covers": ", ".join(f"{name} ({count})" for name, count in levels.items()),
        "held_fixed": ", ".join(name for name in factors if levels and name not in levels),
    }


def short_name(model: str) -> str:
    """Without its owner or folder."""
    return model.rstrip("/").rpartition("/")[2]
