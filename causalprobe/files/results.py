"""Our own result tables as CSV that is unrounded and safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from causalprobe.errors import InputError, first_line
from causalprobe.files.cells import escape, unescape
from causalprobe.files.text import existing_file
from causalprobe.files.writing import write_text

_DECIMAL_COMMA = re.compile(r"-?\d+,\d+([eE][+-]?\d+)?")
REMEDY = "run the command that wrote it again."


def _escape(cell: Any) -> Any:
    return escape(cell) if isinstance(cell, str) else cell


def write_csv(path: Path, table: pd.DataFrame) -> None:
    table = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        table[column] = table[column].map(_escape)
    # A cell is quoted for the characters of the line ending alone, so that has both at first.
    text = table.rename(columns=_escape).to_csv(index=False, lineterminator="\r\n")
    write_text(path, re.sub(r'("[^"]*")|\r(?=\n)', r"\1", text))


def _check_whole(path: Path, text: str, text_columns: Sequence[str]) -> None:
    """Refuse what pandas would read as other numbers, or fill in with blanks."""
    header, *rows = list(filter(None, csv.reader(io.StringIO(text, newline="")))) or [[]]
    numeric = [at for at, name in enumerate(header) if name not in text_columns]
    # A spreadsheet also rounds, so its copy is not read as if it were ours.
    resaved = f"{path} was saved again with semicolons, tabs or decimal commas; {REMEDY}"
    if re.search("[;\t]", "".join(header)):
        raise InputError(resaved)
    if edited := [name for name in header if not re.fullmatch("[a-z0-9_]+", name)]:
        raise InputError(f"{path} has a header that was edited (“{edited[0][:40]}”); {REMEDY}")
    if not text.endswith("\n") or any(len(row) != len(header) for row in rows):
        raise InputError(f"{path} has a row that is cut short or was edited; {REMEDY}")
    if any(_DECIMAL_COMMA.fullmatch(row[at]) for row in rows for at in numeric):
        raise InputError(resaved)


def read_csv(path: Path, text_columns: Sequence[str]) -> pd.DataFrame:
    """`text_columns` stay text even when they read `NA` or `007`."""
    try:
        text = existing_file(path).read_bytes().decode("utf-8-sig")
        _check_whole(path, text, text_columns)
        table = pd.read_csv(
            io.StringIO(text, newline=""),
            converters=dict.fromkeys(text_columns, unescape),
            keep_default_na=False,
            na_values=[""],
        )
    except (csv.Error, pd.errors.ParserError, pd.errors.EmptyDataError, UnicodeError) as error:
        raise InputError(f"{path} is damaged ({first_line(error)}); {REMEDY}") from error
    texts = table.columns.intersection(list(text_columns))
    return table.assign(**{name: ["" if pd.isna(x) else x for x in table[name]] for name in texts})
