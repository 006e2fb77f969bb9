"""Each primary effect by template, probe and quartile of clean error, and without each in turn."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.inference.reasons import Reason
from causalprobe.progress import progress
from causalprobe.study.analysis.comparisons import Comparison, apply_rule
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.analysis.rules import GAP, Margins, Outcome
from causalprobe.study.analysis.verdicts import Change, Missing
from causalprobe.study.arms import IDENTITY
from causalprobe.study.wording.reasons import Compared

COLUMNS = """
    intervention factor level items ratio logit_ratio ratio_without verdict_without effect
    logit_effect
""".split()
CLEAN_ERROR = "clean_error"
MAX_LEVELS = 100  # of a factor; past it, those with the most items
NOTABLE = 0.1  # a shift of the pooled ratio


def _factors(e: Evidence) -> Iterator[tuple[str, pd.Series]]:
    for name in ("template", "probe"):
        if name in e.items and e.items[name].nunique() > 1:
            yield name, e.items[name]
    try:
        error = pd.Series(e.on(e.means.probability).M(IDENTITY))
    except Missing:
        return
    if error.nunique() >= 4:
        quartile = np.ceil(4 * error.rank(method="first", pct=True))
        yield CLEAN_ERROR, quartile.map("{:.0f}".format, na_action="ignore")


def _within(o: Outcome | None, items: np.ndarray) -> tuple[float, float]:
    """The items' own ratio of gaps, and their change of gap as a share of all controls' gap."""
    if o is None or o.ratio is None or not (known := items & np.isfinite(o.targeted)).any():
        return math.nan, math.nan
    own, control, whole = o.targeted[known].mean(), o.reference[known].mean(), o.ratio.bottom.value
    ratio = own / control if control > 0 else math.nan
    effect = (own - control) / whole if whole > 0 else math.nan
    return ratio, effect


def _rows(
    primary: Sequence[Comparison], e: Evidence, items: np.ndarray, margins: Margins
) -> Iterator[dict[str, Any]]:
    rest = e.without(items)
    others = {c.intervention: c for c in apply_rule(GAP, [rest], rest, margins, by_radius=False)}
    for c in primary:
        without = others[c.intervention]
        ratio = without.outcome and without.outcome.ratio
        row: dict[str, Any] = {"intervention": c.intervention, "items": int(items.sum())}
        row["ratio"], row["effect"] = _within(c.outcome, items)
        row["logit_ratio"], row["logit_effect"] = _within(c.by_scale.get("logit"), items)
        row["ratio_without"] = ratio.value if ratio and ratio.bottom.value > 0 else math.nan
        yield row | {"verdict_without": without.verdict}


def spread_table(primary: Sequence[Comparison], e: Evidence, margins: Margins) -> pd.DataFrame:
    """`primary` are the gap rule's primary comparisons, on `e`."""
    tested = [c for c in primary if c.outcome]
    levels = [
        (factor, level, column.to_numpy() == level)
        for factor, column in (_factors(e) if tested else ())
        for level in sorted(column.value_counts().index[:MAX_LEVELS])
    ]
    rows: list[dict[str, Any]] = []
    with progress("Leaving out each level", len(levels)) as advance:
        for factor, level, items in levels:
            rows += (
                {"factor": factor, "level": level} | row for row in _rows(tested, e, items, margins)
            )
            advance(1)
    return pd.DataFrame(rows, columns=COLUMNS).sort_values(
        "intervention", kind="stable", ignore_index=True
    )


def note_fragile(primary: Sequence[Comparison], spread: pd.DataFrame) -> None:
    """A verdict that leaving out one level reverses or removes says so."""
    for c in primary:
        own = spread[spread["intervention"] == c.intervention]
        changed = own[own["verdict_without"] != c.verdict]
        if c.verdict != Change.INCONCLUSIVE and len(changed) and c.outcome and c.outcome.ratio:
            shift = (changed["ratio_without"] - c.outcome.ratio.value).abs()
            ordered = changed.loc[shift.sort_values(ascending=False).index]
            c.reasons += (Reason(Compared.FRAGILE, rows=tuple(ordered.itertuples())),)


def most_influential(primary: Sequence[Comparison], spread: pd.DataFrame) -> dict[str, Any] | None:
    """The template or probe whose absence moves a pooled ratio most, if one moves it notably."""
    ratios = {
        c.intervention: c.outcome.ratio.value for c in primary if c.outcome and c.outcome.ratio
    }
    rows = spread[spread["factor"] != CLEAN_ERROR]
    rows = rows.assign(ratio=rows["intervention"].map(ratios).astype(float))
    shift = (rows["ratio_without"].astype(float) - rows["ratio"]).abs()
    if not (shift > NOTABLE).any():
        return None
    columns = ["intervention", "factor", "level", "items", "ratio", "ratio_without"]
    return rows.loc[shift.idxmax(), columns].to_dict()
