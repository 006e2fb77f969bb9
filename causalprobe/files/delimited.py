"""Tables whose cells are parted by commas, semicolons, tabs, bars or, as R writes them, spaces."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from causalprobe.errors import InputError, first_line
from causalprobe.files.cells import TEXT_CHUNK, Origin, Rows, clean
from causalprobe.files.header import HEADER_WITHIN, Wanted

DELIMITERS = ",;\t|"


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:50_000]], delimiter=delimiter, skipinitialspace=True), [])


def find_header(head: list[str], wanted: Wanted) -> tuple[int, str, list[str]]:
    """The line and delimiter that show the most required columns, and then the most columns."""
    best: tuple[tuple[int, bool, int], int, str, list[str]] = ((-1, False, 0), 0, ",", [])
    for index, line in enumerate(head):
        for delimiter in DELIMITERS if set(DELIMITERS) & set(line) else ", ":
            cells = _cells(line, delimiter)
            known = wanted.shown_in(cells)
            # Spaces come last, since a title's words may name the columns too.
            if (known, delimiter != " ", len(cells) * bool(known or index == 0)) > best[0]:
                best = ((known, delimiter != " ", len(cells)), index, delimiter, cells)
    return best[1:]


def _has_row_names(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether each row starts with a name that the header has no cell for, as in R's write.table.

    A stray delimiter also makes a row too long, so the names must be distinct, and quoted or,
    where the delimiter is no comma, numbers.
    """
    rows = [_cells(line.replace('\\"', '""'), delimiter) for line in lines]
    name = '"' if delimiter == "," else rf'"|\d+{re.escape(delimiter)}'
    return (
        all(len(row) == width + 1 for row in rows)
        and all(re.match(name, line) for line in lines)
        and any(clean(row[-1]) for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    )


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
                # Between spaces an empty cell leaves no trace, so a short row is out of step.
                if clean("".join(row[width:])) or (source.delimiter == " " and len(row) < width):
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


def delimited_rows(
    name: str, head: list[str], rest: Iterator[str], wanted: Wanted
) -> Iterator[Rows]:
    index, delimiter, header = find_header(head, wanted)
    source, below = Origin(name, "line", delimiter), head[index + 1 :]
    row_names = _has_row_names([line for line in below if clean(line)], delimiter, len(header))
    lines: Iterator[str] = chain(below, rest)
    if row_names or delimiter == " ":
        lines = (line.replace('\\"', '""') for line in lines)  # R's way to escape a quotation mark
    if row_names:
        header = ["", *header]
    positions = wanted.positions(source, header)
    body = _body(source, lines, header, index + 1)
    while part := list(islice(body, TEXT_CHUNK)):
        cells = pa.array([row for _, row in part], pa.list_(pa.string())).flatten()
        starts = np.arange(len(part)) * len(header)
        columns = {column: cells.take(starts + at) for column, at in positions.items()}
        yield Rows(source, columns, [number for number, _ in part])
