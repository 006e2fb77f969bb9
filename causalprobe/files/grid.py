"""The rows under a header, in a text file or on a sheet, where not every row need be data."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias

from causalprobe.files.cells import TEXT_CHUNK, Origin, Rows, as_array, clean
from causalprobe.files.header import HEADER_WITHIN, Wanted

Numbered: TypeAlias = tuple[int, Sequence[Any]]  # a row's place in the file, and its cells
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


def _filled(row: Sequence[Any]) -> list[str]:
    return [text for text in map(clean, row) if text]


def _data(source: Origin, header: Sequence[Any], body: Iterable[Numbered]) -> Iterator[Numbered]:
    """Without blank rows, or the header again, which files that were joined end to end repeat."""
    names, width = _filled(header), len(header)
    named = max((at for at, cell in enumerate(header, 1) if clean(cell)), default=0)
    firsts = {*header, *names, None, ""}
    recent: deque[Numbered] = deque(maxlen=TEXT_CHUNK)
    for number, row in body:
        # Tidying a row is slow, and its first cell nearly always shows that there is no need.
        if len(row) != width or row[0] in firsts or not str(row[0])[0].isalnum():
            filled = _filled(row)
            if not filled or filled == names:
                continue
            if set(filled) >= set(names) and len(names) > 1:
                problem = "this is a second header, with other columns; give each table a file"
                raise source.fault(number, problem)
            if len(row) < named or _filled(row[width:]):
                remedy = f"put a cell that holds {source.delimiter!r} in quotation marks"
                if len(row) < named:
                    remedy = "give the row a cell for each, even if that is empty"
                raise source.fault(number, f"{len(row)} cells under {width} column names; {remedy}")
            row = [*row, *[""] * width][:width]
        recent.append((number, row))
        yield number, row
    if recent and not source.ours:
        _check_last(source, recent)


def _check_title(source: Origin, above: Sequence[Numbered], header: Sequence[Any]) -> None:
    for number, row in above:
        filled = _filled(row)
        if len(filled) >= len(_filled(header)) and any(map(_NUMBER.fullmatch, filled)):
            raise source.fault(
                number, "this may be data, but is above the header; move or delete it"
            )


def _check_one_header(source: Origin, header: Sequence[Any], rows: Sequence[Numbered]) -> None:
    """pandas writes a row for each level of the columns, and then one with the index's name."""
    index = next((at for at, cell in enumerate(header) if at and clean(cell)), 0)  # its width
    firsts = [clean(row[0]) for _, row in rows]
    empty = [at for at, (_, row) in enumerate(rows) if not _filled(row[index:])]
    for at in range(1, min(3, len(rows) - 1)):
        named = empty == [at] and not any(map(_NUMBER.fullmatch, firsts[: at + 1]))
        unnamed = not any((clean(header[0]), *firsts[:at])) and firsts[at] == "0"
        if unnamed or (named and firsts.count(firsts[at]) == 1):
            problem = (
                "this may be data, or a second row of the header, as pandas writes one; give the "
                "table one header, and write NA for a missing number"
            )
            raise source.fault(rows[0][0], problem)


def _check_last(source: Origin, rows: Sequence[Numbered]) -> None:
    number, last = rows[-1]
    at, word = next((at, cell) for at, cell in enumerate(last) if clean(cell))
    if _SUMMARY.fullmatch(str(word)) and sum(row[at] == word for _, row in rows) == 1 < len(rows):
        problem = f"{word!r} may be data, or sum up the rows above; delete the row, or move it up"
        raise source.fault(number, problem)


def grid_rows(
    source: Origin,
    above: Sequence[Numbered],
    header: Sequence[Any],
    body: Iterable[Numbered],
    wanted: Wanted,
) -> Iterator[Rows]:
    positions = wanted.positions(source, header)
    _check_title(source, above, header)
    data = _data(source, header, body)
    part = list(islice(data, TEXT_CHUNK))
    if [positions[name] for name in wanted.required] != [0]:  # or a row needs only its first cell
        _check_one_header(source, header, part[:HEADER_WITHIN])
    while True:
        columns = {name: as_array([row[at] for _, row in part]) for name, at in positions.items()}
        yield Rows(source, columns, [number for number, _ in part])
        if not (part := list(islice(data, TEXT_CHUNK))):
            return
