"""Tables of JSON objects: one on each line, or all in an array."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import Any, TextIO

from causalprobe.errors import InputError
from causalprobe.files.cells import TEXT_CHUNK, Origin, Rows, as_array
from causalprobe.files.header import Wanted, column_name
from causalprobe.files.text import MAX_LINE, PADDING, File

_BETWEEN = re.compile(r"\s*([\[,\]]?)\s*")
_TRAILING_ZERO = re.compile(r"\.\d+0$")


def _fraction(spelt: str) -> float | str:
    """11.10 stays as it is spelt, since as a label it is not 11.1."""
    return spelt if spelt.endswith("0") and _TRAILING_ZERO.search(spelt) else float(spelt)


def _object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(members)) < len(members):
        raise ValueError("a key is repeated")
    return record


_DECODER = json.JSONDecoder(parse_float=_fraction, object_pairs_hook=_object)


def _columns(keys: Iterable[str], records: list[dict[str, Any]]) -> dict[str, list[str]]:
    """Each column's keys. Spellings of a name are one column, unless an object has two of them."""
    spellings: dict[str, list[str]] = {}
    for key in keys:
        spellings.setdefault(column_name(key), []).append(key)
    columns: dict[str, list[str]] = {}
    for own in spellings.values():
        apart = len(own) > 1 and any(len(record.keys() & own) > 1 for record in records)
        columns |= {key: [key] for key in own} if apart else {own[0]: own}
    return columns


def _rows(
    source: Origin, numbered: Iterator[tuple[int, dict[str, Any]]], wanted: Wanted
) -> Iterator[Rows]:
    keys: dict[str, None] = {}
    while part := list(islice(numbered, TEXT_CHUNK)):
        records = [record for _, record in part]
        keys |= dict.fromkeys(key for record in records for key in record)
        header = _columns(keys, records)
        columns = {}
        for name, at in wanted.positions(source, list(header)).items():
            cells = [None] * len(records)
            for key in list(header.values())[at]:
                cells = [record.get(key, cell) for record, cell in zip(records, cells, strict=True)]
            columns[name] = as_array(cells)
        yield Rows(source, columns, [number for number, _ in part])


def _on_lines(file: File) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(file.lines(), start=1):
        if not (line := line.strip(PADDING)):
            continue
        try:
            record = _DECODER.decode(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"{file.name}, line {number:,}, is not one JSON object on a line, with each key once."
            )
        yield number, record


def _in_array(name: str, text: TextIO) -> Iterator[tuple[int, dict[str, Any]]]:
    """One object at a time. The streaming parsers refuse NaN, which Python's json writes."""
    window, at = "", 0
    for number in count(1):
        if len(window) - at < MAX_LINE and (more := text.read(2 * MAX_LINE)):
            window, at = window[at:] + more, 0
        between = _BETWEEN.match(window, at)
        assert between  # it also matches nothing
        if between[1] == "]" and not window[between.end() :].strip(PADDING):
            return
        try:
            record, at = _DECODER.raw_decode(window, between.end())
        except (ValueError, RecursionError):
            record = None
        if between[1] != ("[" if number == 1 else ",") or not isinstance(record, dict):
            raise InputError(
                f"{name} is a JSON array that is cut short or faulty at object {number:,}."
            )
        yield number, record


def json_lines_rows(file: File, wanted: Wanted) -> Iterator[Rows]:
    return _rows(Origin(file.name, "line"), _on_lines(file), wanted)


def json_array_rows(file: File, wanted: Wanted) -> Iterator[Rows]:
    with file.text() as text:
        yield from _rows(Origin(file.name, "object"), _in_array(file.name, text), wanted)


def json_member_rows(file: File, wanted: Wanted) -> Iterator[Rows]:
    try:
        with file.text() as text:
            numbered = list(enumerate(map(dict, _DECODER.decode(text.read())[wanted.key]), start=1))
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(
            f"{file.name} is not one JSON object with a list of objects under {wanted.key!r}."
        ) from error
    return _rows(Origin(file.name, "object"), iter(numbered), wanted)
