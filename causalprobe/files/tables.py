"""The one reader of users' tables, which tells the format from the content."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import TextIO

import pandas as pd

from causalprobe.errors import InputError
from causalprobe.files import columnar, delimited, records, workbook
from causalprobe.files.cells import Rows, clean
from causalprobe.files.header import (
    HEADER_WITHIN,
    Wanted,
)
from causalprobe.files.text import MAX_LINE, MAX_TEXT_BYTES, File, as_path, open_file

_OUTDATED = {b"\xd0\xcf\x11\xe0": "an .xls or password-protected workbook", b"FEA1": "Feather 1"}


def is_binary(file: File) -> bool:
    return file.starts_with(columnar.PARQUET, columnar.FEATHER, workbook.ZIP, *_OUTDATED)


def _lines(name: str, text: TextIO) -> Iterator[str]:
    while line := text.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise InputError(f"{name} has a line of over {MAX_LINE:,} characters.")
        if "\0" in line.rstrip("\0"):
            raise InputError(f"{name} is not a text file.")
        yield line


def _text_rows(file: File, text: TextIO, wanted: Wanted) -> Iterator[Rows]:
    name = file.name
    if re.match(r"\s*\[\s*\{", file.start):
        return records.json_array_rows(name, text, wanted)
    lines = _lines(name, text)
    head = list(islice(lines, HEADER_WITHIN))
    filled = [line for line in map(clean, head) if line]
    if filled in ([], ["[]"]):
        raise InputError(f"{name} is empty.")
    _, delimiter, header = delimited.find_header(head, wanted)
    has_header = wanted.all_in(header) and delimiter != " "
    if not has_header and any(re.match(r'\{\s*("|$)', line) for line in filled):
        return records.json_lines_rows(name, chain(head, lines), wanted)
    return delimited.delimited_rows(name, head, lines, wanted)


def _file_rows(file: File, wanted: Wanted) -> Iterator[Rows]:
    for mark, kind in _OUTDATED.items():
        if file.starts_with(mark):
            raise InputError(f"{file.name} is {kind}; save it as CSV.")
    if file.starts_with(columnar.PARQUET):
        yield from columnar.parquet_rows(file, wanted, {})
    elif file.starts_with(columnar.FEATHER):
        yield from columnar.feather_rows(file, wanted)
    elif file.starts_with(workbook.ZIP):
        yield from workbook.workbook_rows(file, wanted)
    else:
        with file.text() as text:
            yield from _text_rows(file, text, wanted)


def _not_empty(name: str, chunks: Iterator[Rows]) -> Iterator[Rows]:
    if (first := next(chunks, None)) is None:
        raise InputError(f"{name} has no rows.")
    yield first
    del first
    yield from chunks


def read_table(
    table: str | os.PathLike[str] | File | pd.DataFrame,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    max_bytes: int = MAX_TEXT_BYTES,
) -> Iterator[Rows]:
    """The rows of a file, a folder of Parquet, `-` or a DataFrame, a chunk at a time."""
    wanted = Wanted(required, optional)
    if isinstance(table, pd.DataFrame):
        yield from _not_empty("The DataFrame", columnar.frame_rows(table, wanted))
    elif isinstance(table, File):
        yield from _not_empty(table.name, _file_rows(table, wanted))
    elif not isinstance(table, str | os.PathLike):
        raise InputError(f"A table is a path or a pandas DataFrame, not {type(table).__name__}.")
    elif as_path(table).is_dir():
        yield from _not_empty(str(table), columnar.folder_rows(as_path(table), wanted, max_bytes))
    else:
        with open_file(table, max_bytes) as file:
            yield from _not_empty(file.name, _file_rows(file, wanted))
