"""A family of tests on a user's table, in words and as a table."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd

from causalprobe.files.cells import near_duplicates
from causalprobe.inference.estimates import Mean
from causalprobe.inference.families import (
    DIRECTED,
    FEW_LEVELS,
    Direction,
    Judged,
    at_risk_from_skew,
)
from causalprobe.inference.paired import Difference
from causalprobe.inference.reasons import Untestable
from causalprobe.reporting.blocks import Block, Table, Text, intervals, number, p_values, verdicts
from causalprobe.reporting.wording import say
from causalprobe.reporting.wording.phrases import counted, coverage, listed
from causalprobe.store.question import SOURCE, Coded, Question
from causalprobe.store.units import Units

SHOWN = 10
_BANDS = {
    Direction.HIGHER: "the band lies above 0",
    Direction.LOWER: "the band lies below 0",
    Direction.EQUIVALENT: "the band lies within the margin",
    Direction.INCONCLUSIVE: "the band includes 0",
}


def reason(question: Question, difference: Difference, judged: Judged, margin: float | None) -> str:
    estimate, problem = difference.estimate, difference.estimate.problem
    if problem and problem.cause in (Untestable.ONE_ITEM, Untestable.ONE_LEVEL):
        where = f"a level of {question.strata} has" if problem.facts["stratified"] else "there is"
        return f"{where} only one {problem.facts.get('factor', 'unit')}"
    if problem:
        return say(problem)
    clause = _BANDS[judged.verdict]
    if judged.verdict == Direction.INCONCLUSIVE:
        low, high = estimate.interval()
        if low > 0 or high < 0:
            clause += ", although this test's own interval does not"
        elif margin is not None:
            clause += " and passes the margin"
    elif judged.within_margin and judged.verdict != Direction.EQUIVALENT:
        clause += ", but the effect is small: it is within the margin"
    if estimate is not difference.mean:
        clause += "; every unit gave the same value, so the bound is the exact binomial one"
    return clause


def _of_rows(question: Question, table: Coded, units: Units) -> Iterator[str]:
    if table.own_source and SOURCE in question.labels:
        yield "The files have a column source of their own; their names are used in its place."
    for name in question.labels:
        yield from near_duplicates(table.levels[name].labels, name)[:3]
    if units.without_outcome:
        yield f"{units.without_outcome:,} of {units.rows:,} rows have no outcome and are left out."
    if units.without_partner:
        yield f"{units.without_partner:,} of {units.rows:,} rows have no partner and are left out."
    if units.averaged_over:
        yield (
            f"{units.averaged:,} rows repeat a unit and are averaged, although they differ in "
            f"{listed(units.averaged_over)}. If that is not meant, add it to --by or --unit."
        )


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


def warnings(question: Question, table: Coded, units: Units, means: Sequence[Mean]) -> list[str]:
    return [*_of_rows(question, table, units), *factor_warnings(means)]


def covers(question: Question, mean: Mean) -> dict[str, str]:
    unit = " × ".join(question.unit) or "row"
    return coverage((mean.levels or {unit: mean.n}) if mean.df > 0 else {}, question.clusters)


def effect_label(question: Question, reference: str | None) -> str:
    other = question.minus or (reference and f"that under {reference}")
    return f"{question.outcome}, less {other}" if other else question.outcome


def largest_first(tests: pd.DataFrame) -> pd.DataFrame:
    return tests.sort_values("estimate", key=abs, ascending=False, kind="stable")


def row_labels(tests: pd.DataFrame, by: Sequence[str]) -> dict[str, list[str]]:
    names = [*by, "condition"] if not by or tests["condition"].nunique() > 1 else by
    return {name: ["" if pd.isna(x) else str(x) for x in tests[name]] for name in names}


def table(
    tests: pd.DataFrame, by: Sequence[str], effect: str, shown: int = SHOWN
) -> Iterator[Block]:
    rows = largest_first(tests).head(shown)
    columns = {
        name: labels[:shown] for name, labels in row_labels(largest_first(tests), by).items()
    }
    columns["Estimate [95%]"] = intervals(rows, "estimate")
    if len(tests) > 1:
        bands = rows[["band_low", "band_high"]].to_numpy(float)
        columns["Band"] = [f"[{number(low)}, {number(high)}]" for low, high in bands]
    why = rows["reason"].where(rows["p_value"].isna(), "0 is in band")  # short, for a terminal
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


def _largest(tests: pd.DataFrame, by: Sequence[str], effect: str, margin: float | None) -> str:
    """The largest that is clear, if any is."""
    clear = tests["verdict"].isin(DIRECTED)
    rows = largest_first(tests.assign(clear=clear)).sort_values(
        "clear", ascending=False, kind="stable"
    )
    row = rows.iloc[0]
    where = ", ".join(
        f"{name} {labels[0]}" if name in by else labels[0]
        for name, labels in row_labels(rows, by).items()
        if labels[0]
    )
    which = "" if len(tests) == 1 else "largest clear " if clear.any() else "largest "
    name = f"{which}effect ({effect})"
    size = f"{number(row['estimate'])} (95% interval {number(row['ci_low'])} to {number(row['ci_high'])})"
    place = f", for {where}" if where and where != effect else ""
    is_small = margin and row["clear"] and max(abs(row["band_low"]), abs(row["band_high"])) < margin
    return f"The {name} is {size}{place}{', which is within the margin' if is_small else ''}."


def _tally(tests: pd.DataFrame) -> str:
    phrases = {
        Direction.HIGHER: "clearly above 0",
        Direction.LOWER: "clearly below 0",
        Direction.EQUIVALENT: "within the margin",
        Direction.INCONCLUSIVE: "not settled",
    }
    counts = tests["verdict"].value_counts()
    states = {phrase: counts[verdict] for verdict, phrase in phrases.items() if verdict in counts}
    unsettled = tests.loc[tests["verdict"] == Direction.INCONCLUSIVE, "reason"]
    mostly = "mostly " * (unsettled.nunique() > 1)
    why = f", {mostly}because {unsettled.mode()[0]}" if len(unsettled) else ""
    if len(tests) == 1:
        return f"It is {next(iter(states))}{why.replace('the band', 'the interval')}."
    counted_ = listed(f"{n:,} {'is' if n == 1 else 'are'} {state}" for state, n in states.items())
    return f"Of {len(tests):,} effects, judged by a band that covers all at once, {counted_}{why}."


def scope(tests: pd.DataFrame) -> Iterator[str]:
    scopes = tests[tests["covers"] != ""].value_counts(["covers", "held_fixed"])
    if len(scopes):
        factors, fixed = scopes.index[0]
        which = "The intervals" if len(scopes) == 1 else f"{scopes.iloc[0]:,} of the intervals"
        held = f"{fixed}, and all else, is" if fixed else "all else is"
        yield f"{which} generalise over {factors}; {held} held fixed."


def summary(tests: pd.DataFrame, by: Sequence[str], effect: str, margin: float | None) -> list[str]:
    """At most five sentences."""
    if (known := tests.dropna(subset=["estimate", "ci_low"])).empty:
        return [f"No test could be made, because {tests['reason'].mode()[0]}."]
    untested = tests.loc[tests["p_value"].isna(), "reason"]
    some = 0 < len(untested) < len(tests)
    failed = (
        [f"{counted(len(untested), 'test')} could not be made: {untested.mode()[0]}."]
        if some
        else []
    )
    doubt = "If the units share anything else that matters, the intervals are too narrow."
    covered = list(scope(tests))
    return [
        _largest(known, by, effect, margin),
        _tally(tests),
        *failed,
        *covered,
        *[doubt] * len(covered),
    ]


METHOD = (
    "Each effect is a mean of differences within units. Its variance is a jackknife over the levels "
    "of each crossed factor, with Hall's correction for skew. The band is Bonferroni's over the "
    "family, and decides the verdict."
)
