"""What an assumption is, and how its checks become a verdict."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from causalprobe.errors import InputError
from causalprobe.inference.estimates import LEVEL, Estimate
from causalprobe.inference.multiplicity import holm
from causalprobe.inference.reasons import Reason, Untestable, is_cause
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.analysis.verdicts import Missing, Reasons, Support
from causalprobe.study.wording.reasons import Checked, Lacks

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
class CheckResult:
    """One row of assumptions.csv. The p-value is for lying beyond the bounds, two-sided."""

    check: str
    estimate: float = math.nan
    ci_low: float = math.nan
    ci_high: float = math.nan
    p_value: float = math.nan
    verdict: Support = Support.UNTESTABLE
    reason: Reasons = ()
    p_adjusted: float = math.nan
    bound_low: float = math.nan
    bound_high: float = math.nan
    decides: bool = True
    part: str | None = None  # the arm or radius, for a check that has several

    def row(self) -> dict[str, Any]:
        name = self.check if self.part is None else f"{self.check}: {self.part}"
        return {key: x for key, x in vars(self).items() if key != "part"} | {"check": name}


def _judge(blank: CheckResult, check: Check, estimate: Estimate) -> CheckResult:
    if estimate.problem:
        absent = is_cause(estimate.problem, Untestable.NO_ITEMS)
        verdict = Support.UNTESTABLE if absent else Support.INCONCLUSIVE
        return replace(blank, estimate=estimate.value, verdict=verdict, reason=(estimate.problem,))
    low, high = estimate.interval()
    below = estimate.p_less(check.low) if math.isfinite(check.low) else 1.0
    above = estimate.p_greater(check.high) if math.isfinite(check.high) else 1.0
    if high < check.low or low > check.high:
        verdict = Support.VIOLATED
    elif check.low < low and high < check.high:
        verdict = Support.SUPPORTED
    else:
        verdict = Support.INCONCLUSIVE
    return replace(
        blank,
        estimate=estimate.value,
        ci_low=low,
        ci_high=high,
        p_value=min(1.0, 2 * min(below, above)),
        verdict=verdict,
        reason=(Reason(Checked.INTERVAL, verdict=verdict, low=check.low, high=check.high),),
    )


def _results(check: Check, e: Evidence) -> list[CheckResult]:
    blank = CheckResult(
        check.name, bound_low=check.low, bound_high=check.high, decides=check.decides
    )
    try:
        estimates = check.estimate(e)
    except Missing as missing:
        return [replace(blank, reason=(missing.reason,))]
    if not estimates:
        return [replace(blank, reason=(Reason(Lacks.ANY_ARM),))]
    if isinstance(estimates, Estimate):
        return [_judge(blank, check, estimates)]
    return [_judge(replace(blank, part=label), check, x) for label, x in estimates.items()]


def _overall(results: list[CheckResult]) -> CheckResult:
    p = min((r.p_adjusted for r in results if not math.isnan(r.p_adjusted)), default=math.nan)
    if failed := [r for r in results if r.verdict == Support.VIOLATED and r.p_adjusted < LEVEL]:
        verdict = Support.VIOLATED
        reason = Reason(Checked.REJECTED, checks=[r.check for r in failed])
    elif all(r.verdict == Support.UNTESTABLE for r in results):
        verdict = Support.UNTESTABLE
        reason = results[0].reason[0] if results else Reason(Checked.NO_CHECK)
    elif unsettled := [r for r in results if r.verdict != Support.SUPPORTED]:
        verdict = Support.INCONCLUSIVE
        causes = [cause for r in unsettled if math.isnan(r.p_value) for cause in r.reason]
        reason = Reason(Checked.UNSETTLED, checks=[r.check for r in unsettled], causes=causes)
    else:
        verdict, reason = Support.SUPPORTED, Reason(Checked.ALL_INSIDE)
    return CheckResult(OVERALL, p_value=p, p_adjusted=p, verdict=verdict, reason=(reason,))


def judge(assumption: Assumption, e: Evidence) -> list[CheckResult]:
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
        {"dataset": e.dataset, "assumption": assumption.name}
        | result.row()
        | {"covers": e.coverage}
        for e in evidence
        for assumption in assumptions
        for result in judge(assumption, e)
    )


def statement_table(assumptions: Sequence[Assumption]) -> pd.DataFrame:
    return pd.DataFrame(
        [(a.name, a.statement, a.model, " ".join(a.supports)) for a in assumptions],
        columns=["assumption", "statement", "model", "supports"],
    )
