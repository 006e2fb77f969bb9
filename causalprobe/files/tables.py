"""The one reader of users' tables: CSV, TSV, JSON Lines, Parquet or a DataFrame."""

import csv
import difflib
import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from causalprobe.errors import InputError, first_line
from causalprobe.files.cells import Origin, Rows, clean
from causalprobe.files.text import MAX_TEXT_BYTES, existing_file, open_text

HEADER_WITHIN = 50  # lines; titles and notes may come first
MAX_LINE = 2**20  # characters
TEXT_CHUNK = 20_000
BINARY_CHUNK = 250_000
EVERY_OTHER: Sequence[str] = ["*"]  # as `optional`: every column that has a name of its own


def column_name(cell: Any) -> str:
    return re.sub(r"[\s_-]+", "_", clean(cell).lower()).strip("_#")


def _positions(
    source: Origin, header: Sequence[Any], required: Sequence[str], optional: Sequence[str]
) -> dict[str, int]:
    names = [column_name(cell) for cell in header]
    if optional is EVERY_OTHER:
        optional = [name for name in names if name and names.count(name) == 1]
    if missing := [name for name in required if name not in names]:
        found = ", ".join(name[:30] for name in names[:14] if name) or "none"
        plural = "s" if len(missing) > 1 else ""
        spare = [name for name in names if name not in required]
        nearest = [near for name in missing for near in difflib.get_close_matches(name, spare)]
        hint = f"; did you mean {' or '.join(dict.fromkeys(nearest))}?" if nearest else "."
        raise InputError(
            f"{source.name} lacks the column{plural} {', '.join(missing)} (it has: {found}){hint}"
        )
    wanted = [name for name in (*required, *optional) if name in names]
    if twice := [name for name in wanted if names.count(name) > 1]:
        raise InputError(f"{source.name} has more than one column named {twice[0]}.")
    return {name: names.index(name) for name in wanted}


def _array(values: Any) -> pa.Array:
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types
        return pa.array([clean(value) for value in values])
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    return pa.array([clean(value) for value in values]) if pa.types.is_nested(array.type) else array


def _frame(frame: pd.DataFrame, required: Sequence[str], optional: Sequence[str]) -> Iterator[Rows]:
    source = Origin("The DataFrame")
    if any(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index()
    positions = _positions(source, list(frame.columns), required, optional)
    for start in range(0, len(frame), BINARY_CHUNK):
        part = frame.iloc[start : start + BINARY_CHUNK]
        columns = {name: _array(part.iloc[:, at]) for name, at in positions.items()}
        yield Rows(source, columns, range(start + 1, start + len(part) + 1))


def _parquet(path: Path, required: Sequence[str], optional: Sequence[str]) -> Iterator[Rows]:
    source, start = Origin(str(path)), 1
    try:
        with pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False) as file:
            header = file.schema_arrow.names
            positions = _positions(source, header, required, optional)
            wanted = [header[at] for at in positions.values()]
            for batch in file.iter_batches(BINARY_CHUNK, columns=wanted):
                columns = {name: batch.column(header[at]) for name, at in positions.items()}
                yield Rows(source, columns, range(start, start + len(batch)))
                start += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is a damaged Parquet file ({first_line(error)}).") from error


def _records(source: Origin, lines: Iterator[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, start=1):
        if not (line := line.strip("\ufeff\x1a\0 \t\n")):
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{source.name}, line {number:,}, is not one JSON object on a line.")
        yield number, {column_name(key): value for key, value in record.items()}


def _json_lines(
    source: Origin, lines: Iterator[str], required: Sequence[str], optional: Sequence[str]
) -> Iterator[Rows]:
    records, names = _records(source, lines), None
    while part := list(islice(records, TEXT_CHUNK)):
        header = list(dict.fromkeys(key for _, record in part for key in record))
        names = names or _positions(source, header, required, optional)
        columns = {name: _array([record.get(name) for _, record in part]) for name in names}
        yield Rows(source, columns, [number for number, _ in part])


def _find_header(head: list[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The line and delimiter that show the most required columns, and then the most columns."""
    best: tuple[tuple[int, int], int, str, list[str]] = ((-1, 0), 0, ",", [])
    for index, line in enumerate(head):
        for delimiter in ",;\t|":
            cells = next(
                csv.reader([line[:50_000]], delimiter=delimiter, skipinitialspace=True), []
            )
            known = len(set(required) & set(map(column_name, cells)))
            if (known, len(cells) * bool(known or index == 0)) > best[0]:
                best = ((known, len(cells)), index, delimiter, cells)
    return best[1:]


def _body(
    source: Origin, lines: Iterator[str], header: list[str], offset: int
) -> Iterator[tuple[int, list[str]]]:
    """Rows as wide as the header, each with the line on which it starts."""
    reader = csv.reader(lines, delimiter=source.delimiter or ",", skipinitialspace=True)
    width, end = len(header), offset
    try:
        for row in reader:
            start, end = end + 1, offset + reader.line_num
            if end - start > HEADER_WITHIN or (end > start and len(row) != width):
                raise InputError(f"{source.name}, line {start:,}: a quotation mark is not closed.")
            if len(row) != width or not row[0][:1].isalnum():
                if not clean("".join(row)):
                    continue
                if clean("".join(row[width:])):
                    raise InputError(
                        f"{source.name}, line {start:,}: {len(row)} cells under {width} column "
                        f"names; put a cell that holds {source.delimiter!r} in quotation marks."
                    )
                row = (row + [""] * width)[:width]
                row[0] = row[0].lstrip("\ufeff")
            if row != header:  # files joined end to end repeat it
                yield start, row
    except csv.Error as error:
        raise InputError(f"{source.name}, line {end + 1:,}: {first_line(error)}.") from error


def _lines(source: Origin, file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise InputError(f"{source.name} has a line of over {MAX_LINE:,} characters.")
        yield line


def _text(
    path: Path, required: Sequence[str], optional: Sequence[str], max_bytes: int
) -> Iterator[Rows]:
    source = Origin(str(path), "line")
    with open_text(path, max_bytes) as file:
        lines = _lines(source, file)
        head = list(islice(lines, HEADER_WITHIN))
        filled = [line for line in map(clean, head) if line]
        if not filled:
            raise InputError(f"{path} is empty.")
        if re.match(r"\[\s*\{", "".join(filled[:2])):
            raise InputError(f"{path} is a JSON array; save it with one object on each line.")
        index, source.delimiter, header = _find_header(head, required)
        is_header = set(required) <= set(map(column_name, header))
        if not is_header and any(re.match(r'\{\s*("|$)', line) for line in filled):
            yield from _json_lines(source, chain(head, lines), required, optional)
            return
        positions = _positions(source, header, required, optional)
        body = _body(source, chain(head[index + 1 :], lines), header, index + 1)
        while part := list(islice(body, TEXT_CHUNK)):
            cells = pa.array([row for _, row in part], pa.list_(pa.string())).flatten()
            starts = np.arange(len(part)) * len(header)
            columns = {name: cells.take(starts + at) for name, at in positions.items()}
            yield Rows(source, columns, [number for number, _ in part])


def read_table(
    table: str | Path | pd.DataFrame,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    max_bytes: int = MAX_TEXT_BYTES,
) -> Iterator[Rows]:
    """The table's rows, a chunk at a time. The format is told from the content, not the name."""
    if isinstance(table, pd.DataFrame):
        name, chunks = "The DataFrame", _frame(table, required, optional)
    else:
        path = existing_file(table, max_bytes)
        with path.open("rb") as file:
            is_parquet = file.read(4) == b"PAR1"
        name = str(path)
        if is_parquet:
            chunks = _parquet(path, required, optional)
        else:
            chunks = _text(path, required, optional, max_bytes)
    first = next(chunks, None)
    if first is None:
        raise InputError(f"{name} has no rows.")
    yield first
    del first
    yield from chunks
