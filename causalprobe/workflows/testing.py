"""`test`: the clustered paired test on any table. No torch."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.arguments import checks_types
from causalprobe.errors import InputError
from causalprobe.files.cells import clean
from causalprobe.files.destination import Destination
from causalprobe.files.results import write_csv
from causalprobe.files.tables import column_name
from causalprobe.inference.clusters import Clusters
from causalprobe.inference.families import Judged, judge_family
from causalprobe.inference.paired import Difference, paired_difference
from causalprobe.progress import progress
from causalprobe.reporting import family
from causalprobe.reporting.blocks import MAX_ROWS, Block, Picture, Text, opening, page, section
from causalprobe.reporting.render import Printable, save_picture, write_page
from causalprobe.store.question import Question, column_names, read_coded
from causalprobe.store.tables import Tables, named_tables, paths_of
from causalprobe.store.units import Units, pair_units

Columns = str | Sequence[str]
TABLE, PICTURE, REPORT = "tests.csv", "tests.png", "tests.html"


@dataclass(frozen=True, repr=False, eq=False)
class PairedTests(Printable):
    tests: pd.DataFrame  # as in tests.csv
    notes: list[str]
    _by: list[str]
    _effect: str
    _margin: float | None

    def _blocks(self) -> list[Block]:
        tests = self.tests, self._by, self._effect
        return [*opening(family.summary(*tests, self._margin), self.notes), *family.table(*tests)]


def _write(to: Destination, result: PairedTests) -> None:
    from causalprobe.reporting import family_figures  # matplotlib is slow to import

    tests = result.tests, result._by, result._effect
    picture = Picture(
        "tests", result._effect, partial(family_figures.family, *tests, result._margin)
    )
    blocks = page(
        family.summary(*tests, result._margin),
        result.notes,
        [picture],
        section("Every test", family.table(*tests, MAX_ROWS)),
        section("Method", [Text(family.METHOD)]),
    )
    with to.staging() as stage:
        write_csv(stage / TABLE, result.tests)
        save_picture(picture, stage / PICTURE)
        write_page(blocks, f"Paired tests of {result._effect}", stage / REPORT)


def _differences(question: Question, units: Units) -> Iterator[Difference]:
    codes = {name: units.codes[name].to_numpy() for name in question.of_unit}
    strata = codes[question.strata] if question.strata else np.zeros(len(units.codes), int)
    everything = Clusters(strata, {name: codes[name] for name in question.clusters})
    step, bounds = 0.0, None
    if units.two_valued:
        step = units.extremes[1] - units.extremes[0]
        bounds = (-step, step) if question.condition or question.minus else units.extremes
    taken, clusters = np.arange(len(strata)), everything
    with progress("Testing", len(units.family)) as advance:
        for pairs in units.family:
            if not np.array_equal(pairs.units, taken):  # most tests share their units
                taken, clusters = pairs.units, everything.take(pairs.units)
            yield paired_difference(
                clusters, pairs.values, pairs.references, step=step, bounds=bounds
            )
            advance(1)


def _row(q: Question, test: Difference, judged: Judged, margin: float | None) -> dict[str, Any]:
    mean, estimate = test.mean, test.estimate
    return {
        "estimate": estimate.value,
        "se": mean.se,
        "df": mean.df,
        **dict(zip(("ci_low", "ci_high"), estimate.interval(), strict=True)),
        **dict(zip(("band_low", "band_high"), judged.band, strict=True)),
        "p_value": estimate.p_two_sided(),
        "p_adjusted": judged.p_adjusted,
        "verdict": judged.verdict.value,
        "reason": family.reason(q, test, judged, margin),
        "units": mean.n,
        **family.covers(q, mean),
        **test.conventional.columns("ignoring_clusters"),
    }


def _by_columns(by: Columns, units: Units, taken: pd.Index) -> pd.DataFrame:
    """Under the names as the user spelt them, unless a column of ours has one."""
    spelt = {column_name(x): str(x).strip() for x in (by.split(",") if isinstance(by, str) else by)}
    columns = {}
    for name in units.family[0].by:
        title = f"by_{name}" if name in taken else spelt[name]
        columns[title] = pd.array([pairs.by[name] for pairs in units.family])
    return pd.DataFrame(columns, index=range(len(units.family)))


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
    margin: float | None = None,
    overwrite: bool = False,
) -> PairedTests:
    """Test a mean difference within units, allowing for the crossed factors in `clusters`.

    In a long table, each other level of `condition` is compared with `reference`; in a wide one,
    `outcome` with the column `minus`; with neither, `outcome` with 0. Rows of one `unit` are
    averaged. The levels of `strata` count equally. Each combination of `by` is one test, and they
    are corrected as a family. `margin` allows the verdict `equivalent`.

    Several tables, in a list or a dict, are stacked with their names as the column `source`.
    With `out`, writes tests.csv, tests.png and the report, tests.html, there.
    """
    if margin is not None and not 0 < margin < math.inf:
        raise InputError(f"The margin must be a number above 0, not {margin}.")
    question = Question(
        outcome=column_name(outcome) or "outcome",
        minus=column_name(minus) or None,
        condition=column_name(condition) or None,
        reference=None if reference is None else clean(reference),
        unit=column_names(unit),
        clusters=column_names(clusters),
        strata=column_name(strata) or None,
        by=column_names(by),
    )
    if to := None if out is None else Destination(Path(out), paths_of(table), overwrite):
        to.check([TABLE, PICTURE, REPORT])
    coded = read_coded(named_tables(table), question)
    units = pair_units(coded, question)
    differences = list(_differences(question, units))
    verdicts = judge_family([test.estimate for test in differences], margin)
    results = pd.DataFrame(
        {"condition": pairs.condition} | _row(question, test, judged, margin)
        for pairs, test, judged in zip(units.family, differences, verdicts, strict=True)
    )
    settings = _by_columns(by, units, results.columns)
    tests = pd.concat([settings, results], axis=1)
    effect = family.effect_label(question, units.reference)
    notes = family.warnings(question, coded, units, [test.mean for test in differences])
    result = PairedTests(tests, notes, list(settings), effect, margin)
    if to:
        _write(to, result)
    return result
