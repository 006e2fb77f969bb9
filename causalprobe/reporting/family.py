"""A family of paired tests, in words and as a table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from causalprobe.inference.estimates import Mean
from causalprobe.inference.families import (
    FEW_LEVELS,
    Direction,
    Judged,
    at_risk_from_skew,
    judge_family,
)
from causalprobe.inference.paired import Difference
from causalprobe.inference.reasons import Untestable, say
from causalprobe.inference.skew import wary
from causalprobe.reporting.blocks import Block, Table, Text, intervals, number, p_values, verdicts
from causalprobe.reporting.phrases import counted, coverage

SHOWN = 10
_CLAUSES = {
    Direction.HIGHER: "the simultaneous interval lies above 0",
    Direction.LOWER: "the simultaneous interval lies below 0",
    Direction.EQUIVALENT: "the simultaneous interval lies within the margin",
    Direction.INCONCLUSIVE: "the simultaneous interval includes 0",
}


def _reason(
    difference: Difference, judged: Judged, strata: str | None, margin: float | None
) -> str:
    estimate, problem = difference.estimate, difference.estimate.problem
    if problem and problem.cause in (Untestable.ONE_ITEM, Untestable.ONE_LEVEL):
        where = f"a level of {strata} has" if problem.facts["stratified"] else "there is"
        return f"{where} only one {problem.facts.get('factor', 'unit')}"
    if problem:
        return say(problem)
    clause = _CLAUSES[judged.verdict]
    if judged.verdict == Direction.INCONCLUSIVE:
        low, high = wary(estimate).interval()
        if low > 0 or high < 0:
            clause += ", although this test's own interval does not"
        elif margin is not None:
            clause += " and passes the margin"
    elif judged.within_margin and judged.verdict != Direction.EQUIVALENT:
        clause += ", but the effect is small: it is within the margin"
    if estimate is not difference.mean:
        units = f"in each level of {strata}, every unit" if strata else "every unit"
        clause += f"; {units} gave the same value, so the bound is the exact binomial one"
    return clause


def family_rows(
    differences: Sequence[Difference],
    unit: str,
    clusters: Sequence[str],
    *,
    strata: str | None = None,
    margin: float | None = None,
) -> pd.DataFrame:
    """The columns of tests.csv, with the tests judged as one family. `unit` is what an item is."""
    estimates = [wary(test.estimate) for test in differences]
    family = judge_family(estimates, margin)
    rows = []
    for test, estimate, judged in zip(differences, estimates, family, strict=True):
        mean = test.mean
        levels = (mean.levels or {unit: mean.n}) if mean.df > 0 else {}
        (ci_low, ci_high), (lowest, highest) = estimate.interval(), judged.simultaneous
        rows.append(
            {
                "estimate": estimate.value,
                "se": mean.se,
                "df": mean.df,
                "ci_low": ci_low,
                "ci_high": ci_high,
                "band_low": lowest,
                "band_high": highest,
                "p_value": estimate.p_two_sided(),
                "p_adjusted": judged.p_adjusted,
                "verdict": judged.verdict.value,
                "reason": _reason(test, judged, strata, margin),
                "units": mean.n,
                **coverage(levels, clusters),
                **test.conventional.columns("ignoring_clusters"),
            }
        )
    return pd.DataFrame(rows)


def factor_warnings(means: Sequence[Mean]) -> Iterator[str]:
    tested = [mean for mean in means if not mean.problem]
    fewest: dict[str, int] = {}
    for mean in tested:
        for name, levels in mean.levels.items():
            fewest[name] = min(levels, fewest.get(name, levels))
    for name, levels in fewest.items():
        if levels < FEW_LEVELS:
            yield (
                f"{name} has only {levels} levels, too few to generalise over with confidence: if "
                f"they differ much, the intervals are too narrow. At least {FEW_LEVELS} are needed."
            )
    at_risk = Counter(mean.dominant for mean in tested if at_risk_from_skew(mean))
    for factor, count in at_risk.items():
        if factor is None or fewest[factor] >= FEW_LEVELS:
            clusters = f"levels of {factor}" if factor else "units"
            yield (
                f"In {counted(count, 'test')}, few {clusters}, or a few extreme ones, decide the "
                "variance. If their effects are heavily skewed, the intervals are too narrow."
            )


def largest_first(tests: pd.DataFrame) -> pd.DataFrame:
    return tests.sort_values("estimate", key=abs, ascending=False, kind="stable")


def _shown(label: Any) -> str:
    """In quotation marks where its spaces could not be seen, as in the token ' the'."""
    text = "" if pd.isna(label) else str(label)
    return text if text == " ".join(text.split()) else repr(text)


def row_labels(tests: pd.DataFrame, by: Sequence[str]) -> dict[str, list[str]]:
    names = [*by, "condition"] if not by or tests["condition"].nunique() > 1 else by
    return {name: [_shown(label) for label in tests[name]] for name in names}


def table(
    tests: pd.DataFrame, by: Sequence[str], effect: str, shown: int = SHOWN
) -> Iterator[Block]:
    rows = largest_first(tests).head(shown)
    columns = {
        name: labels[:shown] for name, labels in row_labels(largest_first(tests), by).items()
    }
    columns["Estimate [95%]"] = intervals(rows, "estimate")
    if len(tests) > 1:
        simultaneous = rows[["band_low", "band_high"]].to_numpy(float)
        columns["Simultaneous"] = [f"[{number(low)}, {number(high)}]" for low, high in simultaneous]
    if "p_random" in rows:
        columns["Rank p"] = p_values(rows["p_random"])
    why = rows["reason"].where(rows["p_adjusted"].isna(), "may be 0")  # short, for a terminal
    columns |= {"Adjusted p": p_values(rows["p_adjusted"]), **verdicts(rows.assign(reason=why))}
    for title, name in (
        ("t p*", "t"),
        ("Wilcoxon p*", "wilcoxon"),
        ("McNemar p*", "mcnemar"),
    ):
        if (p := rows[f"p_{name}_ignoring_clusters"]).notna().any():
            columns[title] = p_values(p)
    caption = effect if len(tests) <= shown else f"{effect}: the {shown} largest of {len(tests):,}"
    yield Table(caption, pd.DataFrame(columns))
    if any(title.endswith("*") for title in columns):
        yield Text("* Conventional tests, which ignore clusters and the family and decide nothing.")


def scope(tests: pd.DataFrame) -> Iterator[str]:
    scopes = tests[tests["covers"] != ""].value_counts(["covers", "held_fixed"])
    if len(scopes):
        factors, fixed = scopes.index[0]
        which = "The intervals" if len(scopes) == 1 else f"{scopes.iloc[0]:,} of the intervals"
        held = f"{fixed}, and all else, is" if fixed else "all else is"
        yield f"{which} generalise over {factors}; {held} held fixed."


METHOD = (
    "Each effect is a mean of differences within units. Its variance is a jackknife over the levels "
    "of each crossed factor, with corrections for skew. The simultaneous interval is "
    "Bonferroni's over the family, and decides the verdict."
)
RANK_METHOD = (
    " A direction also needs the rank test. Each test is standardised over the reference's draws "
    "and the targeted arm, which is then ranked against each draw's largest absolute value."
)
