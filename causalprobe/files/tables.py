"""The one reader of users' tables, which tells the format from the content."""

import os
import re
from collections.abc import Iterator, Sequence

import pandas as pd

from causalprobe.errors import InputError
from causalprobe.files import columnar, delimited, records, workbook
from causalprobe.files.cells import Rows, clean
from causalprobe.files.header import Wanted
from causalprobe.files.text import MAX_TEXT_BYTES, File, as_path, open_file

_OUTDATED = {b"\xd0\xcf\x11\xe0": "an .xls or password-protected workbook", b"FEA1": "Feather 1"}


def is_binary(file: File) -> bool:
    return file.starts_with(columnar.PARQUET, columnar.FEATHER, workbook.ZIP, *_OUTDATED)


def _text_rows(file: File, wanted: Wanted) -> Iterator[Rows]:
    if re.match(r"\s*\[\s*\{", file.start):
        return records.json_array_rows(file, wanted)
    if wanted.key and re.match(rf'\s*\{{.*?"{wanted.key}"\s*:\s*\[\s*\{{', file.start, re.DOTALL):
        return records.json_member_rows(file, wanted)
    head = delimited.read_head(file)
    objects = [bool(re.match(r'\{\s*("|$)', line)) for line in map(clean, head) if line]
    _, delimiter, header = delimited.find_header(head, wanted)
    has_header = wanted.all_in(header) and delimiter != " "
    if objects[0] or (any(objects) and not has_header):
        return records.json_lines_rows(file, wanted)
    return delimited.delimited_rows(file, wanted)


def _file_rows(file: File, wanted: Wanted) -> Iterator[Rows]:
    for mark, kind in _OUTDATED.items():
        if file.starts_with(mark):
            raise InputError(f"{file.name} is {kind}; save it as CSV.")
    if file.starts_with(columnar.PARQUET, columnar.FEATHER):
        return columnar.arrow_rows(file, wanted, {})
    if file.starts_with(workbook.ZIP):
        return workbook.workbook_rows(file, wanted)
    return _text_rows(file, wanted)


def _checked(name: str, chunks: Iterator[Rows]) -> Iterator[Rows]:
    count = 0
    try:
        for rows in filter(len, chunks):
            count += len(rows)
            yield rows
    except UnicodeEncodeError as error:  # JSON can escape one half of an emoji
        raise InputError(f"{name} has half of a character, in {error.object[:60]!r}.") from error
    if not count:
        raise InputError(f"{name} has no rows.")


def read_table(
    table: str | os.PathLike[str] | File | pd.DataFrame,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    spelt: Sequence[str] = (),
    headings: Sequence[str] = (),
    key: str | None = None,
    max_bytes: int = MAX_TEXT_BYTES,
) -> Iterator[Rows]:
    """The rows of a file, a folder of Parquet, `-` or a DataFrame, a chunk at a time.

    `spelt` has names as the user typed them, which choose between columns such as p and P.
    """
    wanted = Wanted(required, optional, spelt, headings, key)
    if isinstance(table, pd.DataFrame):
        yield from _checked("The DataFrame", columnar.frame_rows(table, wanted))
    elif isinstance(table, File):
        yield from _checked(table.name, _file_rows(table, wanted))
    elif not isinstance(table, str | os.PathLike):
        raise InputError(f"A table is a path or a pandas DataFrame, not {type(table).__name__}.")
    elif as_path(table).is_dir():
        yield from _checked(str(table), columnar.folder_rows(as_path(table), wanted, max_bytes))
    else:
        with open_file(table, max_bytes) as file:
            yield from _checked(file.name, _file_rows(file, wanted))
