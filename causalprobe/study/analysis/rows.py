"""A row of results with its verdict, and the two guards that every such verdict must pass."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import Any, Self, TypeVar

import pandas as pd

from causalprobe.inference.estimates import Estimate, Mean
from causalprobe.inference.reasons import Reason, say_all
from causalprobe.study.analysis.evidence import covering
from causalprobe.study.samples.means import ItemMeans
from causalprobe.study.wording.reasons import Compared


@dataclass
class Row:
    key: tuple  # its first cells, which tell it from the table's other rows
    verdict: StrEnum
    _: KW_ONLY
    reasons: tuple[Reason, ...] = ()
    cells: dict[str, Any] = field(default_factory=dict)
    second: Self | None = None  # the same test on the other scale

    @property
    def is_open(self) -> bool:
        return self.verdict in ("inconclusive", "untestable")

    def withhold(self, *reasons: Reason) -> None:
        self.verdict, self.reasons = type(self.verdict)("inconclusive"), reasons

    def reconcile(self, depends: Reason) -> None:
        """With another verdict on the other scale. Whatever kept it from a test is still said."""
        self.withhold(*(x for x in self.reasons if not isinstance(x.cause, Compared)), depends)

    def contradicts(self, average: Self) -> bool:
        return not self.is_open and self.verdict != average.verdict


AnyRow = TypeVar("AnyRow", bound=Row)


def on_both_scales(judge: Callable[[str], Iterable[AnyRow]], scales: Sequence[str]) -> list[AnyRow]:
    """The rows that `judge` gives on the first scale, each corrected for multiplicity on its own.

    With α constant in probability or in log-odds the other shows a change, so a verdict needs both.
    """
    rows = list(judge(scales[0]))
    if len(scales) == 1:
        for row in rows:
            row.reasons += () if row.is_open else (Reason(Compared.ONE_SCALE),)
        return rows
    for row, second in zip(rows, judge(scales[1]), strict=True):
        row.second = second
        if row.verdict != second.verdict:
            verdicts = {scales[0]: row.verdict, scales[1]: second.verdict}
            row.reconcile(Reason(Compared.DEPENDS_ON_SCALE, **verdicts))
    return rows


def objection(means: ItemMeans, verdict: StrEnum, against: Sequence[str]) -> Reason | None:
    """To a verdict on an average over layers or heads, of which those `against` contradict it."""
    if means.mixed and not means.parts:
        return Reason(Compared.UNCHECKED_MIXTURE, columns=", ".join(means.mixed))
    return Reason(Compared.CONTRADICTED, verdict=verdict, level=against[0]) if against else None


def withhold_contradicted(
    rows: Iterable[Row], means: ItemMeans, parts: Mapping[str, Iterable[Row]]
) -> None:
    """`parts` has the same rows for each of the levels that `means` averages over."""
    by_key = {level: {row.key: row for row in own} for level, own in parts.items()}
    for row in rows:
        same = {level: own[row.key] for level, own in by_key.items() if row.key in own}
        against = [level for level, own in same.items() if own.contradicts(row)]
        if not row.is_open and (reason := objection(means, row.verdict, against)):
            row.withhold(reason)


def of_estimate(estimate: Estimate) -> dict[str, float]:
    low, high = estimate.interval()
    return {"estimate": estimate.value, "ci_low": low, "ci_high": high}


def of_mean(m: Mean) -> dict[str, Any]:
    covers = covering(m.levels, m.n if m.df > 0 else 0)
    return of_estimate(m) | {"se": m.se, "df": m.df} | covers


def table(rows: Iterable[Row], columns: Sequence[str]) -> pd.DataFrame:
    """As it is stored and shown, with the reasons as sentences."""
    records = [
        dict(zip(columns, row.key, strict=False))
        | {"verdict": row.verdict.value, "reason": say_all(row.reasons)}
        | row.cells
        for row in rows
    ]
    return pd.DataFrame(records, columns=columns)
