"""The phrases that sentences share."""

import math
import re
import statistics
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any

from causalprobe.inference.estimates import Estimate, Mean
from causalprobe.inference.families import at_risk_from_skew
from causalprobe.prompts.factors import PAIR

MOST_DATA = 10  # times; past this, the estimate's own noise swamps the forecast
LONG_LABEL = 40  # characters


def listed(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"1 {one}" if count == 1 else f"{count:,} {many or one + 's'}"


def brief(label: str) -> str:
    """A user's label, short enough for a sentence. Long names often differ only at the end."""
    half = LONG_LABEL // 2
    return label if len(label) <= LONG_LABEL else f"{label[:half]}…{label[-half:]}"


def ranges(numbers: Iterable[int], prefix: str = "") -> str:
    """As in 0–3, 7."""
    runs = groupby(enumerate(sorted(set(numbers))), key=lambda pair: pair[1] - pair[0])
    ends = ([f"{prefix}{number}" for _, number in run] for _, run in runs)
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else run[0] for run in ends)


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


def levels_covered(covers: str) -> dict[str, int]:
    """From the column that `coverage` writes."""
    return {name: int(n) for name, n in re.findall(r"(.+?) \((\d+)\)(?:, |$)", covers)}


def skew_risk(mean: Mean) -> dict[str, str]:
    """The column that names what is too few, or too skewed, for the interval to be sure."""
    return {"skew_risk": (mean.dominant or "items") if at_risk_from_skew(mean) else ""}


def scope_columns(mean: Mean, fixed: Iterable[str], each: Iterable[str]) -> dict[str, str]:
    """`coverage`, `skew_risk`, and the factors in each of whose levels a claim is tested."""
    levels = (mean.levels or {PAIR: mean.n}) if mean.df > 0 else {}
    return coverage(levels, fixed) | {"in_each": ", ".join(each)} | skew_risk(mean)


def scope_sentences(row: Mapping[Any, Any]) -> Iterator[str]:
    """From a row that has `coverage`, or all of `scope_columns`."""
    if row.get("covers"):
        yield f"The intervals generalise over {row['covers']}."
        if row["held_fixed"]:
            yield f"They hold {listed(row['held_fixed'].split(', '))} fixed."
    if row.get("in_each"):
        yield (
            f"There are too few levels of {row['in_each']} to generalise over, so a sign or a verdict "
            "must hold in each. levels.csv gives each one's effect."
        )


def needs(multiple: float) -> str:
    """For a table's cell, from `times_the_data`."""
    size = f"over {MOST_DATA}" if multiple > MOST_DATA else f"about {max(2, math.ceil(multiple))}"
    return f"needs {size}× the data"


def what_would_decide(multiples: Iterable[float], covers: str) -> Iterator[str]:
    """From `times_the_data` for each open verdict. Nothing, if most are open for another reason."""
    multiples = list(multiples)
    if 2 * sum(map(math.isnan, multiples)) >= len(multiples):
        return
    middle = statistics.median_low(math.inf if math.isnan(x) else x for x in multiples)
    estimate, it = ("the estimate holds", "it")
    if len(multiples) > 1:
        estimate, it = "the estimates hold", "half of them"
    if middle > MOST_DATA:
        yield f"If {estimate}, even {MOST_DATA} times the data would probably not decide {it}."
        return
    times = max(2, math.ceil(middle))
    yield f"If {estimate}, about {times} times the data would decide {it}."
    if levels := levels_covered(covers):
        name = "template" if "template" in levels else min(levels, key=levels.__getitem__)
        what = f"{name}s" if name in ("template", "row", PAIR) else f"levels of {brief(name)}"
        others = ", with every other factor grown alike" * (len(levels) > 1)
        yield f"That means {times * levels[name]:,} {what} in place of {levels[name]:,}{others}."


def model_named(model: Mapping[str, Any]) -> str:
    revision = f"revision {model['revision'][:8]}, " if model.get("revision") else ""
    return f"{model['name']} ({revision}{model['precision']})"


def software(versions: Mapping[str, str]) -> str:
    shown = ("causalprobe", "torch", "transformers", "scipy", "pymc")
    names = [f"{x} {versions[x]}" for x in shown if versions.get(x, "unknown") != "unknown"]
    return f"The software was {listed(names)}." if names else "No versions were recorded."


def short_name(model: str) -> str:
    """Without its owner or folder."""
    return model.rstrip("/").rpartition("/")[2]
