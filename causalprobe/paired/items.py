"""What `test` is asked of a table, and the columns of it that this takes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from causalprobe.errors import InputError
from causalprobe.files.cells import Rows
from causalprobe.files.header import EVERY_OTHER
from causalprobe.files.levels import Levels
from causalprobe.files.tables import read_table
from causalprobe.progress import progress
from causalprobe.runs.tables import MAX_TABLE_BYTES, SOURCE, NamedTable

MAX_ROWS = 50_000_000
MAX_OTHER_LEVELS = 1000  # a column with more is a measurement, not a setting


@dataclass(frozen=True, kw_only=True)
class Question:
    outcome: str
    minus: str | None
    condition: str | None
    reference: str | None
    unit: tuple[str, ...]
    clusters: tuple[str, ...]
    strata: str | None
    by: tuple[str, ...]
    draws: str | None
    repeats: bool
    margin: float | None
    spelt: Sequence[str]  # the columns' names as the user typed them

    def __post_init__(self) -> None:
        if self.margin is not None and not 0 < self.margin < math.inf:
            raise InputError(f"The margin must be a number above 0, not {self.margin}.")
        if self.condition and self.minus:
            raise InputError(
                "Give --condition for a long table or --minus for a wide one, not both."
            )
        if self.reference is not None and not self.condition:
            raise InputError("--reference names a level of the column given as --condition.")
        if self.condition and not self.unit:
            raise InputError("--condition needs --unit, the columns by which its rows are paired.")
        if self.condition in (*self.of_unit, *self.by):
            raise InputError(
                f"{self.condition} is the --condition, which differs within a pair, so it cannot "
                "be in --unit, --clusters, --strata or --by."
            )
        if self.minus == self.outcome or set(self.numbers) & set(self.labels):
            raise InputError("The columns of --outcome and --minus cannot have a second role.")
        if self.draws and self.repeats:
            raise InputError("The reference's rows are --draws or --repeats, not both.")
        if self.draws and not (self.unit and (self.condition or self.minus)):
            raise InputError("--draws needs --unit, and a reference: --condition or --minus.")
        if self.draws and self.draws in (*self.of_unit, self.condition, *self.by):
            raise InputError(f"{self.draws} names the --draws, so it cannot have a second role.")

    @property
    def numbers(self) -> list[str]:
        return [name for name in (self.outcome, self.minus) if name]

    @property
    def of_unit(self) -> list[str]:
        """The columns that have one value in each unit."""
        return [name for name in dict.fromkeys((*self.unit, *self.clusters, self.strata)) if name]

    @property
    def labels(self) -> list[str]:
        names = (*self.of_unit, self.condition, *self.by, self.draws)
        return [name for name in dict.fromkeys(names) if name]


@dataclass(frozen=True, eq=False)
class Coded:
    """A table with its labels as codes. It keeps other columns of few levels, to name in warnings."""

    rows: pd.DataFrame
    levels: dict[str, Levels]
    own_source: bool  # whether the files' names took the place of a column of theirs


def _chunks(tables: Sequence[NamedTable], question: Question) -> Iterator[tuple[str, Rows]]:
    required = [name for name in (*question.numbers, *question.labels) if name != SOURCE]
    read = partial(read_table, spelt=question.spelt, max_bytes=MAX_TABLE_BYTES)
    count = 0
    with progress("Reading rows", None) as advance:
        for table in tables:
            for rows in (x for part in table.parts for x in read(part, required, EVERY_OTHER)):
                if (count := count + len(rows)) > MAX_ROWS:
                    raise InputError(f"The table has over {MAX_ROWS:,} rows.")
                yield table.name, rows
                advance(len(rows))


def read_coded(tables: Sequence[NamedTable], question: Question) -> Coded:
    levels: dict[str, Levels] = defaultdict(Levels)
    chunks, measurements, own_source = [], set(question.numbers), False
    for source, rows in _chunks(tables, question):
        chunk = rows.numbers(question.numbers)
        measurements.update(filter(rows.is_nested, rows.columns.keys() - set(question.labels)))
        for name in rows.columns.keys() - measurements:
            needed = name in (*question.of_unit, question.condition)
            chunk[name] = levels[name].read(rows, name, required=needed)
            if len(levels[name]) > MAX_OTHER_LEVELS and name not in question.labels:
                measurements.add(name)
        if len(tables) > 1 or SOURCE not in chunk:
            own_source |= SOURCE in chunk
            chunk[SOURCE] = np.full(len(rows), levels[SOURCE].code(source), np.int32)
        chunks.append(chunk)
    labels = set(chunks[0]).intersection(*chunks) - measurements
    kept = (*question.numbers, *labels)
    columns = {name: np.concatenate([chunk.pop(name) for chunk in chunks]) for name in kept}
    return Coded(pd.DataFrame(columns, copy=False), {x: levels[x] for x in labels}, own_source)
