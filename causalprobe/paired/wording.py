"""What `test` found, in plain sentences, and what it warns of."""

from collections.abc import Iterator, Sequence

import pandas as pd

from causalprobe.files.cells import near_duplicates
from causalprobe.inference.draws import LIKE_RANDOM
from causalprobe.inference.estimates import Mean
from causalprobe.inference.families import DIRECTED, Direction
from causalprobe.paired.arms import Units
from causalprobe.paired.items import Coded, Question
from causalprobe.reporting.blocks import number
from causalprobe.reporting.family import factor_warnings, largest_first, row_labels, scope
from causalprobe.reporting.phrases import counted, listed
from causalprobe.runs.tables import SOURCE


def _of_rows(question: Question, table: Coded, units: Units) -> Iterator[str]:
    if table.own_source and SOURCE in question.labels:
        yield "The files have a column source of their own; their names are used in its place."
    for name in question.labels:
        yield from near_duplicates(table.levels[name].labels, name)[:3]
    if units.without_outcome:
        yield f"{units.without_outcome:,} of {units.rows:,} rows have no outcome and are left out."
    if units.without_partner:
        yield f"{units.without_partner:,} of {units.rows:,} rows have no partner and are left out."
    if not (question.draws or question.repeats) and any(test.repeated for test in units.family):
        yield (
            "The reference has several rows for each unit, so no verdict is given. Are "
            "they draws, such as random directions? Then name their column with --draws. If they "
            "are plain repeats of one measurement, give --repeats."
        )
    if units.averaged_over:
        yield (
            f"{units.averaged:,} rows repeat a unit and are averaged, although they differ in "
            f"{listed(units.averaged_over)}. If that is not meant, add it to --by or --unit."
        )


def warnings(question: Question, table: Coded, units: Units, means: Sequence[Mean]) -> list[str]:
    return [*_of_rows(question, table, units), *factor_warnings(means)]


def effect_label(question: Question, reference: str | None) -> str:
    other = question.minus or (reference and f"that under {reference}")
    return f"{question.outcome}, less {other}" if other else question.outcome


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
    phrases: dict[str, str] = {
        Direction.HIGHER: "clearly above 0",
        Direction.LOWER: "clearly below 0",
        Direction.EQUIVALENT: "within the margin",
        LIKE_RANDOM: "not shown to differ from one more draw of the reference",
        Direction.INCONCLUSIVE: "not settled",
    }
    counts = tests["verdict"].value_counts()
    states = {phrase: counts[verdict] for verdict, phrase in phrases.items() if verdict in counts}
    unsettled = tests.loc[tests["verdict"] == Direction.INCONCLUSIVE, "reason"]
    mostly = "mostly " * (unsettled.nunique() > 1)
    why = f", {mostly}because {unsettled.mode()[0]}" if len(unsettled) else ""
    if len(tests) == 1:
        return (
            f"It is {next(iter(states))}{why.replace('the simultaneous interval', 'the interval')}."
        )
    tally = listed(f"{n:,} {'is' if n == 1 else 'are'} {state}" for state, n in states.items())
    return f"Of {len(tests):,} effects, judged by simultaneous intervals, {tally}{why}."


def summary(tests: pd.DataFrame, by: Sequence[str], effect: str, margin: float | None) -> list[str]:
    """At most five sentences."""
    if (known := tests.dropna(subset=["estimate", "ci_low"])).empty:
        return [f"No test could be made, because {tests['reason'].mode()[0]}."]
    untested = tests.loc[tests["p_value"].isna(), "reason"]
    failed = []
    if 0 < len(untested) < len(tests):
        failed.append(f"{counted(len(untested), 'test')} could not be made: {untested.mode()[0]}.")
    covered = list(scope(tests))
    if covered:
        covered.append(
            "If the units share anything else that matters, the intervals are too narrow."
        )
    return [_largest(known, by, effect, margin), _tally(tests), *failed, *covered]
