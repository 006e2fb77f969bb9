"""Tables of JSON objects: one on each line, or all in an array."""

import json
import re
from collections.abc import Iterator
from itertools import count, islice
from typing import Any, TextIO

from causalprobe.errors import InputError
from causalprobe.files.cells import TEXT_CHUNK, Origin, Rows, as_array
from causalprobe.files.header import Wanted, column_name
from causalprobe.files.text import MAX_LINE, PADDING

_BETWEEN = re.compile(r"\s*([\[,\]]?)\s*")


def _rows(
    source: Origin, records: Iterator[tuple[int, dict[str, Any]]], wanted: Wanted
) -> Iterator[Rows]:
    names = None
    while part := list(islice(records, TEXT_CHUNK)):
        keys = {key: column_name(key) for key in dict.fromkeys(k for _, r in part for k in r)}
        header = {name: key for key, name in keys.items()}
        names = names or wanted.positions(source, list(header.values()))
        renamed = [{keys[key]: value for key, value in record.items()} for _, record in part]
        columns = {name: as_array([record.get(name) for record in renamed]) for name in names}
        yield Rows(source, columns, [number for number, _ in part])


def _on_lines(name: str, lines: Iterator[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, start=1):
        if not (line := line.strip(PADDING)):
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{name}, line {number:,}, is not one JSON object on a line.")
        yield number, record


def _in_array(name: str, text: TextIO) -> Iterator[tuple[int, dict[str, Any]]]:
    """One object at a time. The streaming parsers refuse NaN, which Python's json writes."""
    decoder, window, at = json.JSONDecoder(), "", 0
    for number in count(1):
        if len(window) - at < MAX_LINE and (more := text.read(2 * MAX_LINE)):
            window, at = window[at:] + more, 0
        between = _BETWEEN.match(window, at)
        assert between  # it also matches nothing
        if between[1] == "]" and not window[between.end() :].strip(PADDING):
            return
        try:
            record, at = decoder.raw_decode(window, between.end())
        except (ValueError, RecursionError):
            record = None
        if between[1] != ("[" if number == 1 else ",") or not isinstance(record, dict):
            raise InputError(
                f"{name} is a JSON array that is cut short or faulty at object {number:,}."
            )
        yield number, record


def json_lines_rows(name: str, lines: Iterator[str], wanted: Wanted) -> Iterator[Rows]:
    return _rows(Origin(name, "line"), _on_lines(name, lines), wanted)


def json_array_rows(name: str, text: TextIO, wanted: Wanted) -> Iterator[Rows]:
    return _rows(Origin(name, "object"), _in_array(name, text), wanted)
