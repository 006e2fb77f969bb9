"""What an assumption is, and how its checks become a verdict."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from causalprobe.errors import InputError
from causalprobe.inference.estimates import LEVEL, Estimate
from causalprobe.inference.multiplicity import holm
from causalprobe.inference.reasons import Reason, Untestable, is_cause
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.analysis.rows import Row, of_estimate
from causalprobe.study.analysis.verdicts import Missing, Support
from causalprobe.study.wording.reasons import Checked, Lacks

OVERALL = "overall"
COLUMNS = """
    dataset assumption check estimate ci_low ci_high p_value verdict reason p_adjusted bound_low
    bound_high decides covers held_fixed
""".split()


@dataclass(frozen=True)
class Check:
    """A restriction: `estimate`, or each of several by label, lies between `low` and `high`.

    The bounds include the margin. A check that does not `decide` is shown and leaves the verdict.
    """

    name: str
    estimate: Callable[[Evidence], Estimate | Mapping[str, Estimate]]
    low: float = -math.inf
    high: float = math.inf
    decides: bool = True

    def __post_init__(self) -> None:
        if not self.low < self.high or self.name == OVERALL:
            raise InputError(
                f"The check {self.name!r} needs low < high, and a name not {OVERALL!r}."
            )


@dataclass(frozen=True)
class Assumption:
    """`supports` names the rules and the parts of Q1 and Q2 that rest on it."""

    name: str
    statement: str
    model: str
    checks: Sequence[Check]
    supports: Sequence[str] = ()


def _verdict(check: Check, estimate: Estimate) -> tuple[Support, Reason, dict[str, float]]:
    """The p-value is for lying beyond the bounds, two-sided."""
    cells = of_estimate(estimate)
    if estimate.problem:
        absent = is_cause(estimate.problem, Untestable.NO_ITEMS)
        return Support.UNTESTABLE if absent else Support.INCONCLUSIVE, estimate.problem, cells
    below = estimate.p_less(check.low) if math.isfinite(check.low) else 1.0
    above = estimate.p_greater(check.high) if math.isfinite(check.high) else 1.0
    if cells["ci_high"] < check.low or cells["ci_low"] > check.high:
        verdict = Support.VIOLATED
    elif check.low < cells["ci_low"] and cells["ci_high"] < check.high:
        verdict = Support.SUPPORTED
    else:
        verdict = Support.INCONCLUSIVE
    reason = Reason(Checked.INTERVAL, verdict=verdict, low=check.low, high=check.high)
    return verdict, reason, cells | {"p_value": min(1.0, 2 * min(below, above))}


def _rows(check: Check, e: Evidence, assumption: str) -> Iterator[Row]:
    def row(name: str, verdict: Support, reason: Reason, cells: dict[str, Any]) -> Row:
        own = {"name": check.name, "bound_low": check.low, "bound_high": check.high}
        own |= {"decides": check.decides, "p_value": math.nan} | e.covers | cells
        return Row((e.dataset, assumption, name), verdict, reasons=(reason,), cells=own)

    try:
        if not (estimates := check.estimate(e)):
            raise Missing(Reason(Lacks.ANY_ARM))
    except Missing as missing:
        yield row(check.name, Support.UNTESTABLE, missing.reason, {})
        return
    if isinstance(estimates, Estimate):
        yield row(check.name, *_verdict(check, estimates))
    else:
        yield from (row(f"{check.name}: {x}", *_verdict(check, estimates[x])) for x in estimates)


def _overall(rows: list[Row]) -> tuple[Support, Reason]:
    if failed := [row.cells["name"] for row in rows if row.cells["p_adjusted"] < LEVEL]:
        return Support.VIOLATED, Reason(Checked.REJECTED, checks=failed)
    if all(row.verdict == Support.UNTESTABLE for row in rows):
        return Support.UNTESTABLE, rows[0].reasons[0] if rows else Reason(Checked.NO_CHECK)
    if unsettled := [row for row in rows if row.verdict != Support.SUPPORTED]:
        causes = [row.reasons[0] for row in unsettled if math.isnan(row.cells["p_value"])]
        names = [row.cells["name"] for row in unsettled]
        return Support.INCONCLUSIVE, Reason(Checked.UNSETTLED, checks=names, causes=causes)
    return Support.SUPPORTED, Reason(Checked.ALL_INSIDE)


def judge(assumption: Assumption, e: Evidence) -> list[Row]:
    """The overall verdict, after Holm's correction within the assumption, and then each check."""
    rows = [row for check in assumption.checks for row in _rows(check, e, assumption.name)]
    deciding = [row for row in rows if row.cells["decides"]]
    adjusted = holm([row.cells["p_value"] for row in deciding])
    for row, p in zip(deciding, adjusted, strict=True):
        row.cells["p_adjusted"] = p
    verdict, reason = _overall(deciding)
    least = min((p for p in adjusted if not math.isnan(p)), default=math.nan)
    cells = {"p_value": least, "p_adjusted": least, "decides": True} | e.covers
    overall = Row((e.dataset, assumption.name, OVERALL), verdict, reasons=(reason,), cells=cells)
    return [overall, *rows]
