"""The phrases that sentences share."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from causalprobe.inference.estimates import Estimate, Mean
from causalprobe.prompts.factors import PAIR


def listed(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"1 {one}" if count == 1 else f"{count:,} {many or one + 's'}"


def percent(share: float) -> str:
    return f"{share:z.0%}".replace("-", "−") if math.isfinite(share) else "an unknown share"


def with_interval(estimate: Estimate, form: str, most: float = math.inf) -> str:
    low, high = (min(end, most) for end in estimate.interval())
    return f"{estimate.value:{form}} (95% interval {low:{form}} to {high:{form}})".replace("-", "−")


def coverage(levels: Mapping[str, int], factors: Iterable[str]) -> dict[str, str]:
    """The columns that say what an interval covers, and which of `factors` it holds fixed."""
    return {
        "covers": ", ".join(f"{name} ({count})" for name, count in levels.items()),
        "held_fixed": ", ".join(name for name in factors if levels and name not in levels),
    }


def scope_columns(mean: Mean, fixed: Iterable[str], each: Iterable[str]) -> dict[str, str]:
    """`coverage`, and the factors in each of whose levels a claim is tested."""
    levels = (mean.levels or {PAIR: mean.n}) if mean.df > 0 else {}
    return coverage(levels, fixed) | {"in_each": ", ".join(each)}


def scope_sentences(row: Mapping[str, Any]) -> Iterator[str]:
    """From a row that has `scope_columns`."""
    if row["covers"]:
        held = f", and hold fixed {row['held_fixed']}" if row["held_fixed"] else ""
        yield f"The intervals generalise over {row['covers']}{held}."
    if row["in_each"]:
        yield (
            f"There are too few levels of {row['in_each']} to generalise over, so a sign or a verdict "
            "must hold in each. levels.csv gives each one's effect."
        )


def short_name(model: str) -> str:
    """Without its owner or folder."""
    return model.rstrip("/").rpartition("/")[2]
