"""Our own result tables as CSV that is unrounded and safe to open in a spreadsheet."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from causalprobe.errors import InputError
from causalprobe.files.cells import Rows, escape
from causalprobe.files.delimited import delimited_rows
from causalprobe.files.header import EVERY_OTHER, Wanted, column_name
from causalprobe.files.text import open_file
from causalprobe.files.writing import write_text
from causalprobe.hashing import digest

REMEDY = "run the command that wrote it again."
_KEYWORDS = ["verdict", "rule", "part", "answer", "component", "metric", "variant", "quantity"]


def _escape(cell: Any) -> Any:
    return escape(cell) if isinstance(cell, str) else cell


def write_csv(path: Path, table: pd.DataFrame) -> None:
    table = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        table[column] = table[column].map(_escape)
    # A cell is quoted for the characters of the line ending alone, so that has both at first.
    text = table.rename(columns=_escape).to_csv(index=False, lineterminator="\r\n")
    write_text(path, re.sub(r'("[^"]*")|\r(?=\n)', r"\1", text))


@dataclass(frozen=True)
class Columns:
    """Every column that a tool's result tables have had in any release, by kind."""

    labels: Sequence[str]  # the user's own, which may read `NA`
    texts: Sequence[str]
    numbers: Sequence[str]
    flags: Sequence[str] = ()
    any_label: bool = False  # whether every other column is one of the user's

    def cells(self, rows: Rows, title: str) -> Any:
        name = column_name(title)
        if title in self.texts or title not in (*self.numbers, *self.flags):
            missing = "NA" if title in self.texts else None  # as R saves an empty cell
            return ["" if cell == missing else cell for cell in rows.verbatim(name, required=False)]
        if title in self.flags:
            return rows.flags(name)
        numbers = rows.numbers([name], finite=False)[name]
        whole = all(text.lstrip("-").isdecimal() for text in rows.texts(name, required=False))
        return numbers.astype(int) if whole else numbers

    def fingerprint(self, table: pd.DataFrame) -> str:
        """Of its words, which a report looks up, and which saving it again does not change."""
        words = table[sorted({*self.labels, *self.texts} & set(table))]
        return digest(words.astype("string").fillna("").replace("NA", "").to_numpy().tolist())

    def check(self, path: Path, table: pd.DataFrame, fingerprint: str | None) -> None:
        """Released results have no fingerprint, so there only a misspelt keyword shows an edit."""
        if fingerprint is None:
            words = table[table.columns.intersection(_KEYWORDS)].to_numpy().ravel()
            is_edited = not all(re.fullmatch("[a-z0-9_-]*", word) for word in words)
        else:
            is_edited = fingerprint != self.fingerprint(table)
        if is_edited:
            raise InputError(f"{path} has had its text edited, or its rows sorted; {REMEDY}")


def read_csv(path: Path, columns: Columns) -> pd.DataFrame:
    """A table of ours, which may since have been saved by a spreadsheet or by R."""
    every = (*columns.labels, *columns.texts, *columns.numbers, *columns.flags)
    known = {column_name(name): name for name in every}  # a header is read without its case
    parts = []
    with open_file(path) as file:
        for rows in delimited_rows(file, Wanted((), EVERY_OTHER), ours=True):
            names = [column_name(name) for name in rows.source.header if name]
            if columns.any_label:
                known = {column_name(name): name for name in rows.source.header} | known
            if odd := [name for name in names if name not in known or names.count(name) > 1]:
                raise InputError(
                    f"{path} has a column {odd[0][:40]!r} that was added or renamed; {REMEDY}"
                )
            parts.append(pd.DataFrame({known[x]: columns.cells(rows, known[x]) for x in names}))
        # Only the line's ending shows that the last number has all its digits.
        if not deque(file.lines(), 1)[0].endswith(("\n", "\r")):
            raise InputError(f"{path} has no line break at its end, so may be cut short; {REMEDY}")
    return pd.concat(parts, ignore_index=True)
