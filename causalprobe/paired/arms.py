"""Any table as paired values on units: one set for each test of a family."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.errors import InputError
from causalprobe.files.cells import loosely
from causalprobe.files.levels import BLANK, EMPTY
from causalprobe.paired.items import Coded, Question
from causalprobe.runs.tables import SOURCE

MAX_TESTS = 100_000
# Names that no column has once it is read, as the readers lower the case.
UNIT, CONDITION, VALUE, REFERENCE, ROWS = "Unit", "Condition", "Value", "Reference", "Rows"
PARTNER, DRAW = "Partner", "Draw"


@dataclass(frozen=True, eq=False)
class Pairs:
    by: dict[str, Any]
    condition: str
    units: np.ndarray  # rows of `Units.codes`
    values: np.ndarray
    references: np.ndarray
    partners: np.ndarray  # rows of `Units.by_draw`
    repeated: bool  # whether most units have several reference rows, and some of those differ


@dataclass(frozen=True, eq=False)
class Units:
    codes: pd.DataFrame  # each unit's clusters and stratum
    strata: np.ndarray
    family: list[Pairs]
    by_draw: np.ndarray | None  # the reference's values, with a column for each of its draws
    reference: str | None
    extremes: tuple[float, float]  # of the outcome
    two_valued: bool
    rows: int
    without_outcome: int
    without_partner: int
    averaged: int  # rows that share their unit, condition and `by` columns with another
    averaged_over: list[str]  # the other columns in which those rows differ


def _combinations(rows: pd.DataFrame, columns: list[str]) -> np.ndarray:
    return rows.groupby(columns, sort=False).ngroup().to_numpy()


def _unit_codes(table: Coded, question: Question, unit: np.ndarray) -> pd.DataFrame:
    codes = table.rows[question.of_unit].iloc[np.unique(unit, return_index=True)[1]]
    for name in codes:
        differs = table.rows[name].to_numpy() != codes[name].to_numpy()[unit]
        if differs.any():
            row = table.rows[list(question.unit)].iloc[differs.argmax()]
            label = ", ".join(table.levels[column].labels[row[column]] for column in question.unit)
            raise InputError(
                f"The unit {label[:80]!r} has several values of {name}; if they are different "
                f"items, add {name} to --unit."
            )
    return codes.reset_index(drop=True)


def _reference_level(question: Question, labels: list[str]) -> str:
    given, levels = question.reference, [label for label in labels if label]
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


def _references(treated: pd.DataFrame, reference: pd.DataFrame, by: list[str]) -> np.ndarray:
    """Each treated cell's row of `reference`, or −1. An empty `by` cell there serves every level."""
    partner = np.full(len(treated), -1)
    filled = reference[by].to_numpy() != BLANK
    for pattern in sorted(np.unique(filled, axis=0), key=sum) if by else [np.zeros(0, bool)]:
        keys = [UNIT, *(name for name, known in zip(by, pattern, strict=True) if known)]
        own = np.flatnonzero((filled == pattern).all(1))
        candidates = reference.iloc[own][keys].assign(**{REFERENCE: own})
        matched = treated[keys].merge(candidates, how="left", on=keys)[REFERENCE].to_numpy()
        partner = np.where(np.isnan(matched), partner, matched).astype(
            int
        )  # the most specific wins
    return partner


def _paired(cells: pd.DataFrame, reference_code: int, by: list[str]) -> tuple[pd.DataFrame, int]:
    """The other cells with their reference's value, and the number of rows with no partner."""
    is_reference = cells[CONDITION] == reference_code
    treated, reference = cells[~is_reference], cells[is_reference]
    partner = _references(treated, reference, by)
    unused = ~np.isin(np.arange(len(reference)), partner)
    alone = treated[ROWS][partner < 0].sum() + reference[ROWS][unused].sum()
    values = np.append(reference[VALUE].to_numpy(), np.nan)
    return treated.assign(**{REFERENCE: values[partner], PARTNER: partner}), int(alone)


def _by_draw(references: pd.DataFrame, table: Coded, column: str) -> np.ndarray:
    if (unnamed := references[DRAW] == EMPTY).any():
        raise InputError(
            f"{column} is empty in {unnamed.sum():,} of the reference's rows; each needs its draw."
        )
    means = references.groupby([PARTNER, DRAW])[REFERENCE].mean()
    served, cells = means.groupby(DRAW).size(), references[PARTNER].nunique()
    if served.min() < cells:
        raise InputError(
            f"The {column} {table.levels[column].labels[served.idxmin()][:80]!r} has an outcome for "
            f"only {served.min():,} of the reference's {cells:,} units and settings. Each draw must "
            "serve every unit, under one name in every test. Rows that are drawn anew for each "
            "unit, as the targeted arm's are, are --repeats."
        )
    return means.to_numpy().reshape(cells, -1)


def _family(
    cells: pd.DataFrame,
    settings: dict[str, list],
    conditions: dict[int, str],
    references: pd.DataFrame,
) -> Iterator[Pairs]:
    of_cell = references.groupby(PARTNER)[REFERENCE]
    several, differ = of_cell.size().to_numpy() > 1, (of_cell.min() < of_cell.max()).to_numpy()
    groups = cells.groupby([CONDITION, *settings])
    if groups.ngroups > MAX_TESTS:
        raise InputError(
            f"These columns make {groups.ngroups:,} tests; the limit is {MAX_TESTS:,}."
        )
    for (condition, *codes), own in groups:
        by = {
            name: None if code == BLANK else settings[name][code]
            for name, code in zip(settings, codes, strict=True)
        }
        own = own.dropna(subset=REFERENCE)
        units, values, means, at = (own[x].to_numpy() for x in (UNIT, VALUE, REFERENCE, PARTNER))
        repeated = bool(differ[at].any() and several[at].mean() >= 0.5)
        yield Pairs(by, conditions[condition], units, values, means, at, repeated)


def _averaged(table: Coded, question: Question, cell: pd.Series) -> tuple[int, list[str]]:
    repeated = cell[cell.duplicated(keep=False)]
    others = [
        name for name in table.levels if name not in question.labels or name == question.draws
    ]
    levels = table.rows.loc[repeated.index, others].groupby(repeated).nunique()
    return len(repeated), sorted(name for name in others if (levels[name] > 1).any())


def pair_units(table: Coded, question: Question) -> Units:
    q, source = question, table.rows
    unit = _combinations(source, list(q.unit)) if q.unit else np.arange(len(source))
    rows = pd.DataFrame({UNIT: unit, VALUE: source[q.outcome]})
    rows[REFERENCE] = source[q.minus] if q.minus else 0.0
    rows[CONDITION] = source[q.condition] if q.condition else 0
    settings = {}
    for name in q.by:
        places, settings[name] = table.levels[name].in_order()
        rows[name] = places[source[name]]
    rows = rows.dropna()
    if rows.empty:
        raise InputError(f"No row has a number in {' and '.join(q.numbers)}.")
    groups = rows.groupby([CONDITION, *q.by, UNIT])
    cells = groups.mean().assign(**{ROWS: groups.size()}).reset_index()

    reference, alone, cell = None, 0, groups.ngroup()
    references = pd.DataFrame({PARTNER: cell, REFERENCE: rows[REFERENCE]})
    cells[PARTNER] = cells.index
    conditions = {0: f"{q.outcome} less {q.minus}" if q.minus else q.outcome}
    if q.condition:
        conditions = dict(enumerate(table.levels[q.condition].labels))
        present = [conditions[code] for code in np.unique(source[q.condition])]
        reference = _reference_level(q, present)
        code = table.levels[q.condition].code(reference)
        references = references.assign(**{REFERENCE: rows[VALUE]})[rows[CONDITION] == code]
        references[PARTNER] -= references[PARTNER].min()  # cells are in order of condition
        cells, alone = _paired(cells, code, list(q.by))
        if cells[REFERENCE].isna().all():
            raise InputError(
                f"No row has a {reference} row with the same {', '.join((*q.unit, *q.by))}."
            )
    by_draw = None
    if q.draws:
        references[DRAW] = source[q.draws]
        by_draw = _by_draw(references, table, q.draws)
        draw = references[DRAW].reindex(rows.index, fill_value=EMPTY)
        cell = cell.groupby([cell, draw]).ngroup()  # a draw is no repeat
    codes = _unit_codes(table, q, unit)
    outcomes = pd.unique(source.loc[rows.index, q.numbers].to_numpy().ravel())
    binary = set(outcomes[:3]) <= {0, 1}  # even if only one of the two is seen
    return Units(
        codes,
        codes[q.strata].to_numpy() if q.strata else np.zeros(len(codes), int),
        list(_family(cells, settings, conditions, references)),
        by_draw,
        reference,
        (0.0, 1.0) if binary else (float(outcomes.min()), float(outcomes.max())),
        binary or len(outcomes) == 2,
        len(source),
        len(source) - len(rows),
        alone,
        *_averaged(table, q, cell),
    )
