"""Our own result tables as CSV that is unrounded and safe to open in a spreadsheet."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from causalprobe.errors import InputError, first_line
from causalprobe.files.cells import FORMULA
from causalprobe.files.text import existing_file
from causalprobe.files.writing import atomic


def _escape(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def _unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def write_csv(path: Path, table: pd.DataFrame) -> None:
    table = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        table[column] = table[column].map(_escape)
    with atomic(path) as scratch:
        table.to_csv(scratch, index=False, encoding="utf-8", lineterminator="\n", compression=None)


def read_csv(path: Path, text_columns: Sequence[str]) -> pd.DataFrame:
    """`text_columns` stay text even when they read `NA` or `007`."""
    try:
        return pd.read_csv(
            existing_file(path),
            converters=dict.fromkeys(text_columns, _unescape),
            keep_default_na=False,
            na_values=[""],
        ).fillna(dict.fromkeys(text_columns, ""))
    except (pd.errors.ParserError, pd.errors.EmptyDataError, UnicodeError) as error:
        raise InputError(f"{path} is damaged ({first_line(error)}).") from error
