"""Each primary effect by template, probe and quartile of clean error, and without each in turn."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from causalprobe.inference.reasons import Reason
from causalprobe.progress import tracked
from causalprobe.study.analysis.comparisons import Comparison, apply_rule
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.analysis.rules import GAP, Margins, Outcome
from causalprobe.study.analysis.verdicts import Missing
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


def _rows(primary: Sequence[Comparison], e: Evidence, margins: Margins) -> Iterator[tuple]:
    levels = [
        (factor, level, column.to_numpy() == level)
        for factor, column in _factors(e)
        for level in sorted(column.value_counts().index[:MAX_LEVELS])
    ]
    for factor, level, items in tracked("Leaving out each level", levels):
        rest = apply_rule(GAP, [replace(e, left_out=items)], margins, by_radius=False)
        others = {c.intervention: c for c in rest}
        for c in primary:
            ratio, effect = _within(c.outcome, items)
            logit_ratio, logit_effect = _within(c.by_scale.get("logit"), items)
            left, verdict = others[c.intervention].ratio, others[c.intervention].verdict
            without = left.value if left and left.bottom.value > 0 else math.nan
            key = c.intervention, factor, level, items.sum()
            yield *key, ratio, logit_ratio, without, verdict.value, effect, logit_effect


def spread_table(primary: Sequence[Comparison], e: Evidence, margins: Margins) -> pd.DataFrame:
    """`primary` are the gap rule's primary comparisons, on `e`."""
    rows = _rows(tested, e, margins) if (tested := [c for c in primary if c.outcome]) else ()
    return pd.DataFrame(sorted(rows, key=lambda row: row[0]), columns=COLUMNS)


def _by_shift(primary: Sequence[Comparison], spread: pd.DataFrame) -> pd.DataFrame:
    """With each arm's pooled ratio, and those levels first whose absence shifts it most."""
    pooled = {c.intervention: c.ratio.value for c in primary if c.ratio}
    rows = spread.assign(ratio=spread["intervention"].map(pooled).astype(float))
    rows["shift"] = (rows["ratio_without"].astype(float) - rows["ratio"]).abs()
    return rows.sort_values("shift", ascending=False, kind="stable")


def note_fragile(primary: Sequence[Comparison], spread: pd.DataFrame) -> None:
    """A verdict that leaving out one level reverses or removes says so."""
    rows = _by_shift(primary, spread)
    for c in primary:
        own = rows[rows["intervention"] == c.intervention]
        changed = own[own["verdict_without"] != c.verdict]
        if not c.is_open and len(changed):
            factor, level, verdict = changed[["factor", "level", "verdict_without"]].iloc[0]
            facts = {"factor": factor, "level": level, "verdict": verdict}
            c.reasons += (Reason(Compared.FRAGILE, others=len(changed) - 1, **facts),)


def most_influential(primary: Sequence[Comparison], spread: pd.DataFrame) -> pd.Series | None:
    """The template or probe whose absence moves a pooled ratio most, if one moves it notably."""
    rows = _by_shift(primary, spread)
    notable = rows[(rows["factor"] != CLEAN_ERROR) & (rows["shift"] > NOTABLE)]
    return notable.iloc[0] if len(notable) else None
