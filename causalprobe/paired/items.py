"""What `test` is asked of a table, and the columns of it that this takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalprobe.errors import InputError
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
    minus: str | None = None
    condition: str | None = None
    reference: str | None = None
    unit: tuple[str, ...] = ()
    clusters: tuple[str, ...] = ()
    strata: str | None = None
    by: tuple[str, ...] = ()
    draws: str | None = None
    repeats: bool = False

    def __post_init__(self) -> None:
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


def read_coded(tables: Sequence[NamedTable], question: Question, spelt: Sequence[str]) -> Coded:
    levels = {name: Levels() for name in (*question.labels, SOURCE)}
    required = [name for name in (*question.numbers, *question.labels) if name != SOURCE]
    chunks: list[dict[str, np.ndarray]] = []
    measurements, own_source, count = set(question.numbers), False, 0
    with progress("Reading rows", None) as advance:
        for table in tables:
            for part in table.parts:
                for rows in read_table(
                    part, required, EVERY_OTHER, spelt=spelt, max_bytes=MAX_TABLE_BYTES
                ):
                    if (count := count + len(rows)) > MAX_ROWS:
                        raise InputError(f"The table has over {MAX_ROWS:,} rows.")
                    chunk = rows.numbers(question.numbers)
                    unused = rows.columns.keys() - set(question.labels)
                    measurements.update(filter(rows.is_nested, unused))
                    for name in rows.columns.keys() - measurements:
                        own = levels.setdefault(name, Levels())
                        needed = name in (*question.of_unit, question.condition)
                        chunk[name] = own.read(rows, name, required=needed)
                        if len(own) > MAX_OTHER_LEVELS and name not in question.labels:
                            measurements.add(name)
                    if len(tables) > 1 or SOURCE not in chunk:
                        own_source |= SOURCE in chunk
                        chunk[SOURCE] = np.full(
                            len(rows), levels[SOURCE].code(table.name), np.int32
                        )
                    chunks.append(chunk)
                    advance(len(rows))
    everywhere = [name for name in chunks[0] if all(name in chunk for chunk in chunks)]
    kept = [name for name in everywhere if name in question.numbers or name not in measurements]
    columns = {name: np.concatenate([chunk.pop(name) for chunk in chunks]) for name in kept}
    levels = {name: own for name, own in levels.items() if name in kept}
    return Coded(pd.DataFrame(columns, copy=False), levels, own_source)
