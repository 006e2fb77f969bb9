"""`test`: the clustered paired test on any table. No torch."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from causalprobe.arguments import checks_types
from causalprobe.files.cells import as_label
from causalprobe.files.destination import keep_earlier, optional_destination
from causalprobe.files.header import column_name, column_names, spellings
from causalprobe.paired import wording
from causalprobe.paired.analysis import paired_tests
from causalprobe.paired.arms import pair_units
from causalprobe.paired.items import Question, read_coded
from causalprobe.paired.report import TESTS, document
from causalprobe.reporting.result import Result
from causalprobe.runs.folder import versions
from causalprobe.runs.tables import Tables, named_tables, paths_of

Columns = str | Sequence[str]


@dataclass(frozen=True, repr=False, eq=False)
class PairedTests(Result):
    tests: pd.DataFrame  # as in tests.csv


@checks_types
def paired_test(
    table: Tables,
    out: str | os.PathLike[str] | None = None,
    *,
    outcome: str,
    condition: str | None = None,
    reference: str | float | bool | None = None,
    minus: str | None = None,
    unit: Columns = (),
    clusters: Columns = (),
    strata: str | None = None,
    by: Columns = (),
    draws: str | None = None,
    repeats: bool = False,
    margin: float | None = None,
    overwrite: bool = False,
) -> PairedTests:
    """Test a mean difference within units, allowing for the crossed factors in `clusters`.

    In a long table, each other level of `condition` is compared with `reference`; in a wide one,
    `outcome` with the column `minus`; with neither, `outcome` with 0. Rows of one `unit` are
    averaged. The levels of `strata` count equally. Each combination of `by` is one test, and they
    are corrected as a family. `margin` allows the verdict `equivalent`.

    A reference with several rows for each unit gives no verdict until they are explained. Either
    the column `draws` names a sample, such as random directions, among which the other arm must
    stand out too; or they are plain `repeats` of one measurement.

    Several tables, in a list or a dict, are stacked with their names as the column `source`.
    With `out`, writes tests.csv, its record, tests.png and the report, tests.html, there.

    Example:
        paired_test("heads.csv", outcome="logit_diff", clusters="name,template", by="head").tests
    """
    question = Question(
        outcome=column_name(outcome) or "outcome",
        minus=column_name(minus) or None,
        condition=column_name(condition) or None,
        reference=None if reference is None else as_label(reference),
        unit=column_names(unit),
        clusters=column_names(clusters),
        strata=column_name(strata) or None,
        by=column_names(by),
        draws=column_name(draws) or None,
        repeats=repeats,
        margin=margin,
        spelt=spellings(outcome, minus, condition, unit, clusters, strata, draws, by),
    )
    files = TESTS.files("html")
    to = optional_destination(out, files, paths_of(table), overwrite)
    coded = read_coded(named_tables(table), question)
    units = pair_units(coded, question)
    tests, of_factors = paired_tests(coded, question, units)
    notes = [*wording.of_rows(question, coded, units), *of_factors]
    effect = wording.effect_label(question, units.reference)
    record = {"effect": effect, "margin": margin, "warnings": notes, "versions": versions()}
    if to:
        TESTS.publish(to, "html", tests, record, add=partial(keep_earlier, to, names=files))
    return PairedTests(tests, notes=notes, document=document(tests, record))
