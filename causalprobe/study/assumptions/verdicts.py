"""What an assumption is, and how its checks become a verdict."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import pandas as pd

from causalprobe.errors import InputError
from causalprobe.inference.clusters import NO_ITEMS
from causalprobe.inference.estimates import LEVEL, Estimate
from causalprobe.inference.multiplicity import holm
from causalprobe.study.evidence import Evidence, Missing

SUPPORTED, VIOLATED, INCONCLUSIVE, UNTESTABLE = (
    "supported",
    "violated",
    "inconclusive",
    "untestable",
)
OVERALL = "overall"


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


@dataclass(frozen=True)
class Result:
    """One row of assumptions.csv. The p-value is for lying beyond the bounds, two-sided."""

    check: str
    estimate: float = math.nan
    ci_low: float = math.nan
    ci_high: float = math.nan
    p_value: float = math.nan
    verdict: str = UNTESTABLE
    reason: str = ""
    p_adjusted: float = math.nan
    bound_low: float = math.nan
    bound_high: float = math.nan
    decides: bool = True


def _bounds(check: Check) -> str:
    if math.isinf(check.high):
        return f"at least {check.low:g}"
    return (
        f"at most {check.high:g}" if math.isinf(check.low) else f"{check.low:g} to {check.high:g}"
    )


def _judge(blank: Result, check: Check, estimate: Estimate) -> Result:
    if estimate.problem:
        verdict = UNTESTABLE if estimate.problem == NO_ITEMS else INCONCLUSIVE
        return replace(blank, estimate=estimate.value, verdict=verdict, reason=estimate.problem)
    low, high = estimate.interval()
    below = estimate.p_less(check.low) if math.isfinite(check.low) else 1.0
    above = estimate.p_greater(check.high) if math.isfinite(check.high) else 1.0
    if high < check.low or low > check.high:
        verdict, where = VIOLATED, "lies wholly outside"
    elif check.low < low and high < check.high:
        verdict, where = SUPPORTED, "lies inside"
    else:
        verdict, where = INCONCLUSIVE, "crosses the edge of"
    return replace(
        blank,
        estimate=estimate.value,
        ci_low=low,
        ci_high=high,
        p_value=min(1.0, 2 * min(below, above)),
        verdict=verdict,
        reason=f"the interval {where} what is allowed ({_bounds(check)})",
    )


def _results(check: Check, e: Evidence) -> Iterator[Result]:
    blank = Result(check.name, bound_low=check.low, bound_high=check.high, decides=check.decides)
    try:
        found = check.estimate(e)
        if not found:
            raise Missing("the table has none of the arms that this needs")
    except Missing as missing:
        yield replace(blank, reason=str(missing))
        return
    if isinstance(found, Estimate):
        yield _judge(blank, check, found)
        return
    for label, estimate in found.items():
        yield _judge(replace(blank, check=f"{check.name}: {label}"), check, estimate)


def _overall(results: list[Result]) -> Result:
    def names(rows: list[Result]) -> str:
        return ", ".join(dict.fromkeys(f"“{row.check.split(': ')[0]}”" for row in rows))

    tested = [r.p_adjusted for r in results if not math.isnan(r.p_adjusted)]
    p = min(tested, default=math.nan)
    if failed := [r for r in results if r.verdict == VIOLATED and r.p_adjusted < LEVEL]:
        verdict, reason = VIOLATED, f"the data reject {names(failed)}"
    elif all(r.verdict == UNTESTABLE for r in results):
        verdict, reason = (
            UNTESTABLE,
            results[0].reason if results else "it has no check that decides",
        )
    elif unsettled := [r for r in results if r.verdict != SUPPORTED]:
        causes = dict.fromkeys(r.reason for r in unsettled if math.isnan(r.p_value))
        verdict = INCONCLUSIVE
        reason = f"the data do not settle {names(unsettled)}" + "".join(
            f" ({cause})" for cause in causes
        )
    else:
        verdict, reason = SUPPORTED, "every interval lies inside what is allowed"
    return Result(OVERALL, p_value=p, p_adjusted=p, verdict=verdict, reason=reason)


def judge(assumption: Assumption, e: Evidence) -> list[Result]:
    """The overall verdict, after Holm's correction within the assumption, and then each check."""
    results = [result for check in assumption.checks for result in _results(check, e)]
    adjusted = holm([r.p_value if r.decides else math.nan for r in results])
    results = [replace(r, p_adjusted=p) for r, p in zip(results, adjusted, strict=True)]
    return [_overall([r for r in results if r.decides]), *results]


def assumption_table(
    assumptions: Sequence[Assumption], evidence: Sequence[Evidence]
) -> pd.DataFrame:
    names = [assumption.name for assumption in assumptions]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two assumptions are named {twice[0]}.")
    return pd.DataFrame(
        {"dataset": e.dataset, "assumption": assumption.name} | asdict(result)
        for e in evidence
        for assumption in assumptions
        for result in judge(assumption, e)
    )


def statement_table(assumptions: Sequence[Assumption]) -> pd.DataFrame:
    return pd.DataFrame(
        [(a.name, a.statement, a.model, " ".join(a.supports)) for a in assumptions],
        columns=["assumption", "statement", "model", "supports"],
    )
