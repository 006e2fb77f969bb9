"""A table that averages over layers or heads gets no verdict that one of them contradicts."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum

import pandas as pd

from causalprobe.inference.reasons import Reason
from causalprobe.study.analysis.comparisons import Comparison
from causalprobe.study.analysis.rules import Margins
from causalprobe.study.analysis.verdicts import DIRECTIONS, Change
from causalprobe.study.samples.means import ItemMeans
from causalprobe.study.wording.reasons import Compared


def _unchecked(means: ItemMeans) -> Reason | None:
    if means.mixed and not means.parts:
        return Reason(Compared.UNCHECKED_MIXTURE, columns=", ".join(means.mixed))
    return None


def _contradicts(part: Comparison, whole: Comparison, margins: Margins) -> bool:
    if part.verdict in DIRECTIONS and whole.verdict in DIRECTIONS and part.verdict != whole.verdict:
        return True
    if not whole.within_margins:
        return part.verdict == Change.EQUIVALENT
    # A level need not have a verdict of its own to show that the average hides something.
    ratio, (low, high) = part.outcome and part.outcome.ratio, margins.ratio
    return bool(ratio and not ratio.problem and not low < ratio.value < high)


def withhold_comparisons(
    comparisons: Sequence[Comparison],
    means: ItemMeans,
    parts: Mapping[str, Sequence[Comparison]],
    margins: Margins,
) -> None:
    by_key = {level: {c.key: c for c in own} for level, own in parts.items()}
    for c in (c for c in comparisons if c.verdict != Change.INCONCLUSIVE):
        against = (
            Reason(Compared.CONTRADICTED, verdict=c.verdict, level=level)
            for level, own in by_key.items()
            if c.key in own and _contradicts(own[c.key], c, margins)
        )
        if reason := _unchecked(means) or next(against, None):
            c.withhold(reason)


def uncontradicted(
    table: pd.DataFrame,
    means: ItemMeans,
    parts: Mapping[str, pd.DataFrame],
    keys: list[str],
    undecided: Sequence[Enum],
    as_reason: Callable[[Reason], Reason] = lambda reason: reason,
) -> pd.DataFrame:
    """`table` with the first of `undecided` wherever a part has another firm verdict."""
    firm = {
        level: own[~own["verdict"].isin(undecided)].set_index(keys)["verdict"].to_dict()
        for level, own in parts.items()
    }
    verdicts, reasons = list(table["verdict"]), list(table["reason"])
    for row, (key, verdict) in enumerate(table.set_index(keys)["verdict"].items()):
        against = (
            Reason(Compared.CONTRADICTED, verdict=verdict, level=level)
            for level, own in firm.items()
            if own.get(key, verdict) != verdict
        )
        if verdict not in undecided and (reason := _unchecked(means) or next(against, None)):
            verdicts[row], reasons[row] = undecided[0], (as_reason(reason),)
    return table.assign(verdict=verdicts, reason=reasons)
