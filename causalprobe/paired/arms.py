"""Any table as paired values on units: one set for each test of a family."""

import difflib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from causalprobe.errors import InputError
from causalprobe.files.cells import loosely
from causalprobe.files.levels import BLANK, EMPTY
from causalprobe.inference.clusters import Clusters
from causalprobe.paired.items import Coded, Question
from causalprobe.runs.tables import SOURCE

MAX_TESTS = 100_000
# Names that no column has once it is read, as the readers lower the case.
UNIT, CONDITION, VALUE, REFERENCE, DRAW = "Unit", "Condition", "Value", "Reference", "Draw"


@dataclass(frozen=True, eq=False)
class Pairs:
    condition: int  # its code
    by: list[int]  # its place among the sorted levels of each `by` column
    units: np.ndarray  # places in `Units.clusters`
    values: np.ndarray
    references: np.ndarray
    draws: pd.Series | None  # each one's mean over the units, with strata counting equally
    repeated: bool  # whether most units have several reference rows, and some of those differ


@dataclass(frozen=True, eq=False)
class Units:
    clusters: Clusters
    family: list[Pairs]
    reference: str | None
    cells: pd.Series  # of each row that has an outcome; those of one cell are averaged
    without_partner: int


def _clusters(table: Coded, question: Question, unit: np.ndarray) -> Clusters:
    firsts = np.unique(unit, return_index=True)[1]
    codes = {name: table.rows[name].to_numpy()[firsts] for name in question.of_unit}
    for name in codes:
        if (differs := table.rows[name].to_numpy() != codes[name][unit]).any():
            row = differs.argmax()
            label = ", ".join(table.levels[x].labels[table.rows[x][row]] for x in question.unit)
            raise InputError(
                f"The unit {label[:80]!r} has several values of {name}; if they are different "
                f"items, add {name} to --unit."
            )
    strata = codes[question.strata] if question.strata else np.zeros(len(firsts), int)
    return Clusters(strata, {name: codes[name] for name in question.clusters})


def _reference_level(question: Question, levels: list[str]) -> str:
    given = question.reference
    if len(levels) < 2:
        raise InputError(
            f"{question.condition} has only one level, so there is nothing to compare."
        )
    if given is None and question.condition == SOURCE:
        return levels[0]
    shown = ", ".join(level[:30] for level in levels[:12])
    if given is None:
        raise InputError(f"--condition needs --reference, one of its levels ({shown}).")
    spellings = [
        [level for level in levels if level == given],
        [level for level in levels if loosely(level) == loosely(given)],
    ]
    if question.condition == SOURCE:
        spellings.append([x for x in levels if x == Path(given).name or x.startswith(f"{given}.")])
    for matches in spellings:
        if len(matches) == 1:
            return matches[0]
    nearest = difflib.get_close_matches(given, levels)
    hint = f"; did you mean {' or '.join(nearest)}?" if nearest else "."
    raise InputError(f"{question.condition} has no level {given!r} (it has: {shown}){hint}")


def _partners(treated: pd.DataFrame, references: pd.DataFrame) -> np.ndarray:
    """Each treated cell's row of `references`, or −1. An empty cell there serves every level."""
    partners, known = np.full(len(treated), -1), pd.MultiIndex.from_frame(references)
    patterns = (references != BLANK).drop_duplicates().to_numpy().tolist()
    for filled in sorted(sorted(patterns), key=sum):  # so that the most specific wins
        found = known.get_indexer(pd.MultiIndex.from_arrays(np.where(filled, treated, BLANK).T))
        partners = np.where(found < 0, partners, found)
    return partners


def _by_draw(references: pd.DataFrame, keys: list[str], table: Coded, column: str) -> np.ndarray:
    """The reference's value in each of its cells, with a column for each draw."""
    if (unnamed := references[DRAW] == EMPTY).any():
        raise InputError(
            f"{column} is empty in {unnamed.sum():,} of the reference's rows; each needs its draw."
        )
    means = references.groupby([*keys, DRAW])[REFERENCE].mean()
    served, cells = means.groupby(DRAW).size(), references.groupby(keys).ngroups
    if served.min() < cells:
        raise InputError(
            f"The {column} {table.levels[column].labels[served.idxmin()][:80]!r} has an outcome for "
            f"only {served.min():,} of the reference's {cells:,} units and settings. Each draw must "
            "serve every unit, under one name in every test. Rows that are drawn anew for each "
            "unit, as the targeted arm's are, are --repeats."
        )
    return means.to_numpy().reshape(cells, -1)


def _family(
    treated: pd.DataFrame, references: pd.DataFrame, strata: np.ndarray, table: Coded, q: Question
) -> tuple[list[Pairs], int]:
    """The tests, and the number of rows with no partner. The rows of one cell are averaged."""
    keys = [*q.by, UNIT]
    own = treated.groupby([CONDITION, *keys])[VALUE].agg(["mean", "size"])
    other = references.groupby(keys)[REFERENCE].agg(["mean", "size", "min", "max"])
    cells = own.index.to_frame(index=False)
    partners = _partners(cells[keys], other.index.to_frame(index=False))
    is_used = np.isin(np.arange(len(other)), partners)
    alone = own["size"][partners < 0].sum() + other["size"][~is_used].sum()
    if not is_used.any():
        return [], alone
    tests = cells.groupby([CONDITION, *q.by])
    if tests.ngroups > MAX_TESTS:
        raise InputError(f"These columns make {tests.ngroups:,} tests; the limit is {MAX_TESTS:,}.")
    by_draw = _by_draw(references, keys, table, q.draws) if q.draws else other[["mean"]].to_numpy()
    several, differ = other["size"].to_numpy() > 1, (other["min"] < other["max"]).to_numpy()
    family = []
    for (condition, *by), test in tests:
        paired = test[partners[test.index] >= 0]
        units, at = paired[UNIT].to_numpy(), partners[paired.index]
        values = own["mean"].to_numpy()[paired.index]
        draws = pd.DataFrame(by_draw[at]).groupby(strata[units]).mean().mean() if q.draws else None
        repeated = bool(differ[at].any() and several[at].mean() >= 0.5)
        family.append(Pairs(condition, by, units, values, by_draw[at].mean(1), draws, repeated))
    return family, alone


def pair_units(table: Coded, question: Question) -> Units:
    q, source = question, table.rows
    unit = source.groupby(list(q.unit), sort=False).ngroup() if q.unit else source.index
    rows = pd.DataFrame({UNIT: unit, VALUE: source[q.outcome]})
    rows[REFERENCE] = source[q.minus] if q.minus else 0.0
    rows[CONDITION] = source[q.condition] if q.condition else 0
    rows[DRAW] = source[q.draws] if q.draws else EMPTY
    for name in q.by:
        places, _ = table.levels[name].in_order()
        rows[name] = places[source[name]]
    if (rows := rows.dropna()).empty:
        raise InputError(f"No row has a number in {' and '.join(q.numbers)}.")
    treated, references, reference = rows, rows, None  # a wide table's row has its own reference
    if q.condition:
        levels = table.levels[q.condition]
        reference = _reference_level(q, [levels.labels[x] for x in np.unique(source[q.condition])])
        is_reference = rows[CONDITION] == levels.code(reference)
        rows = rows.assign(**{REFERENCE: rows[VALUE], DRAW: rows[DRAW].where(is_reference, EMPTY)})
        treated, references = rows[~is_reference], rows[is_reference]
    clusters = _clusters(table, q, unit.to_numpy())
    family, alone = _family(treated, references, clusters.strata, table, q)
    if not family:
        raise InputError(
            f"No row has a {reference} row with the same {', '.join((*q.unit, *q.by))}."
        )
    cells = rows.groupby([CONDITION, *q.by, UNIT, DRAW]).ngroup()  # a draw is no repeat
    return Units(clusters, family, reference, cells, alone)
