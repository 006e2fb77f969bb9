"""Each test of a family, as a row of tests.csv."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from causalprobe.files.header import column_name
from causalprobe.inference.paired import Difference, paired_difference
from causalprobe.paired.arms import Units
from causalprobe.paired.draws import ranked, withheld
from causalprobe.paired.items import Coded, Question
from causalprobe.progress import tracked
from causalprobe.reporting.family import factor_warnings, family_rows


def _differences(table: Coded, question: Question, units: Units) -> Iterator[Difference]:
    outcomes = pd.unique(table.rows.loc[units.cells.index, question.numbers].to_numpy().ravel())
    if set(outcomes[:3]) <= {0, 1}:  # even if only one of the two is seen
        outcomes = np.array([0.0, 1.0])
    step, bounds = 0.0, None
    if len(outcomes) == 2:
        low, high = sorted(outcomes.tolist())
        step = high - low
        bounds = (-step, step) if question.condition or question.minus else (low, high)
    taken, clusters = np.arange(len(units.clusters.strata)), units.clusters
    for pairs in tracked("Testing", units.family):
        if not np.array_equal(pairs.units, taken):  # most tests share their units
            taken, clusters = pairs.units, units.clusters.take(pairs.units)
        yield paired_difference(clusters, pairs.values, pairs.references, step, bounds)


def _labels(table: Coded, question: Question, units: Units, ours: pd.Index) -> pd.DataFrame:
    """The `by` columns are named as the user spelt them, unless a column of ours has that name."""
    spelt, columns = {column_name(name): name for name in question.spelt}, {}
    for at, name in enumerate(question.by):
        levels = dict(enumerate(table.levels[name].in_order()[1]))
        title = f"by_{name}" if name in ("condition", *ours) else spelt[name]
        columns[title] = pd.array([levels.get(pairs.by[at]) for pairs in units.family])
    conditions = [" less ".join(question.numbers)]
    if question.condition:
        conditions = table.levels[question.condition].labels
    return pd.DataFrame(columns | {"condition": [conditions[x.condition] for x in units.family]})


def paired_tests(table: Coded, question: Question, units: Units) -> tuple[pd.DataFrame, list[str]]:
    """The rows, and any warnings about their factors."""
    differences = list(_differences(table, question, units))
    unit = " × ".join(question.unit) or "row"
    tests = family_rows(differences, unit, question.clusters, question.strata, question.margin)
    if question.draws:
        tests = ranked(tests, units.family, question.margin)
    elif not question.repeats:
        tests = withheld(tests, units.family)
    notes = list(factor_warnings([test.mean for test in differences]))
    return _labels(table, question, units, tests.columns).join(tests), notes
