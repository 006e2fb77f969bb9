"""What `test` found, in plain sentences, and what it warns of."""

from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from causalprobe.files.cells import near_duplicates
from causalprobe.inference.draws import LIKE_RANDOM
from causalprobe.inference.families import DIRECTED, Direction
from causalprobe.paired.arms import Units
from causalprobe.paired.items import Coded, Question
from causalprobe.reporting.blocks import with_ends
from causalprobe.reporting.family import largest_first, row_labels, some, unsettled
from causalprobe.reporting.phrases import brief, listed
from causalprobe.runs.tables import SOURCE


def of_rows(question: Question, table: Coded, units: Units) -> Iterator[str]:
    if table.own_source and SOURCE in question.labels:
        yield "The files have a column source of their own; their names are used in its place."
    for name in question.labels:
        yield from near_duplicates(table.levels[name].labels, name)[:3]
    rows = len(table.rows)
    for count, lacking in (
        (rows - len(units.cells), "outcome"),
        (units.without_partner, "partner"),
    ):
        if count:
            yield f"{count:,} of {rows:,} rows have no {lacking} and are left out."
    if not (question.draws or question.repeats) and any(test.repeated for test in units.family):
        yield (
            "The reference has several rows for each unit, so no verdict is given. Are "
            "they draws, such as random directions? Then name their column with --draws. If they "
            "are plain repeats of one measurement, give --repeats."
        )
    repeated = units.cells[units.cells.duplicated(keep=False)]
    others = [
        name for name in table.levels if name not in question.labels or name == question.draws
    ]
    differ = (table.rows.loc[repeated.index, others].groupby(repeated).nunique() > 1).any()
    if differ.any():
        yield (
            f"{len(repeated):,} rows repeat a unit and are averaged, although they differ in "
            f"{listed(sorted(differ.index[differ]))}. If that is not meant, add it to --by or --unit."
        )


def effect_label(question: Question, reference: str | None) -> str:
    other = question.minus or (reference and f"that under {reference}")
    return f"{question.outcome}, less {other}" if other else question.outcome


def _largest(tests: pd.DataFrame, by: Sequence[str], margin: float | None) -> Iterator[str]:
    """The largest that is clear, if any is."""
    clear = tests["verdict"].isin(DIRECTED)
    row = largest_first(tests[clear] if clear.any() else tests).iloc[0]
    size = with_ends(*row[["estimate", "ci_low", "ci_high"]])
    if len(tests) == 1:
        yield f"The effect is {size}."
    else:
        labels = row_labels(tests, by).items()
        at = tests.index.get_loc(row.name)
        where = " and ".join(f"{name} {brief(own[at])}" for name, own in labels if own[at])
        place = f", for {where}" if 0 < len(labels) <= 2 else ", in the table's first such row"
        yield f"The largest {'clear ' * bool(clear.any())}effect is {size}{place}."
    if margin and clear.any() and row[["band_low", "band_high"]].abs().max() < margin:
        yield f"It is small, within the margin of ±{margin:g}."


def _tally(tests: pd.DataFrame, margin: float | None) -> Iterator[str]:
    states = {
        Direction.HIGHER: "clearly above 0",
        Direction.LOWER: "clearly below 0",
        Direction.EQUIVALENT: "clearly within the margin",
        LIKE_RANDOM: "not shown to differ from one more draw of the reference",
    }
    if len(tests) > 1:
        yield f"The {len(tests):,} effects are judged by simultaneous intervals, which hold for all at once."
    for verdict, state in states.items():
        if count := (tests["verdict"] == verdict).sum():
            yield f"{some(count, len(tests))} {state}."
    yield from unsettled(tests, margin)


def answer(
    tests: pd.DataFrame, by: Sequence[str], effect: str, margin: float | None
) -> list[Iterable[str]]:
    if (known := tests.dropna(subset=["estimate", "ci_low"])).empty:
        return [[f"No test could be made, because {tests['reason'].mode()[0]}."]]
    meaning = f"An effect is the mean of {effect}."
    return [_largest(known, by, margin), [meaning, *_tally(tests, margin)]]
