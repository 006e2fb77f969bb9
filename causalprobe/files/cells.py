"""Turning a table's cells into text, numbers and flags, naming the cell when that fails."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causalprobe.errors import InputError
from causalprobe.files.numbers import decimal_mark, parse_number

TEXT_CHUNK = 20_000  # rows at a time
BINARY_CHUNK = 250_000
_TRUE = {"true", "t", "yes", "y", "1", "1.0", "1,0", "wahr", "vrai"}
_FALSE = {"false", "f", "no", "n", "0", "0.0", "0,0", "falsch", "faux"}
_BLANK = pa.array(["", "NA"])
_INVISIBLE = dict.fromkeys([0xFEFF, 0x200B, 0x2060, 127, *range(9), *range(14, 28)])
# What a spreadsheet would run as a formula, and so what we write behind an apostrophe.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def escape(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def as_text(cell: Any) -> str:
    """A text exactly as it is, and any other value as Python writes it."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):  # Parquet from older writers does not mark its strings as text
        return cell.decode("utf-8", "backslashreplace")
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def as_label(cell: Any) -> str:
    """Its text, with an accent stored in one way."""
    return unicodedata.normalize("NFC", as_text(cell))


def clean(cell: Any) -> str:
    """A name or a keyword, without the differences that saving and typing bring."""
    return " ".join(as_label(cell).translate(_INVISIBLE).split())


def _as_figure(cell: Any) -> str:
    return as_text(cell).lower().strip(" \t\xa0\u202f\x1a\0'").replace("−", "-")


def as_array(values: Any) -> pa.Array:
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # mixed types
        return pa.array([as_text(value) for value in values])
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def loosely(name: str) -> str | Decimal:
    """What is left of a name without its case and spaces, or its way to write a number."""
    folded = "".join(unicodedata.normalize("NFKC", name).casefold().split())
    return Decimal(folded) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", folded) else folded


def near_duplicates(names: Iterable[str], column: str) -> list[str]:
    """A warning for each group of names that may have been meant as one."""
    groups: dict[str | Decimal, list[str]] = {}
    for name in dict.fromkeys(names):
        groups.setdefault(loosely(name), []).append(repr(name))
    return [
        f"In the column {column}, {', '.join(group[:-1])} and {group[-1]} differ only in "
        f"{'zeros' if isinstance(key, Decimal) else 'case'} or spaces, and are kept apart."
        for key, group in groups.items()
        if len(group) > 1
    ]


@dataclass
class Origin:
    """What holds for a whole file."""

    name: str
    unit: str = "row"
    delimiter: str | None = None
    decimal: str | None = None  # settled by the first number that can be read only one way
    header: Sequence[str] = ()  # the columns' names as the file spells them
    ours: bool = False  # we wrote it, and so put an apostrophe before each formula
    doubt: str | None = None  # where and why its texts cannot be known to the last character

    def fault(self, number: int, problem: str) -> InputError:
        return InputError(f"{self.name}, {self.unit} {number:,}: {problem}.")


@dataclass
class Rows:
    """Consecutive rows of a table, under normalised column names."""

    source: Origin
    columns: dict[str, pa.Array]
    lines: Sequence[int]

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, kept: np.ndarray) -> "Rows":
        columns = {name: column.filter(kept) for name, column in self.columns.items()}
        return Rows(self.source, columns, np.asarray(self.lines)[kept].tolist())

    def fault(self, row: int, column: str, problem: str) -> InputError:
        where = f"{self.source.name}, {self.source.unit} {self.lines[row]:,}, column {column}"
        return InputError(f"{where}: {problem}.")

    def refuse(self, bad: np.ndarray, column: str, problem: str) -> None:
        """Raise for the first row where `bad` is true, quoting its cell."""
        if bad.any():
            row = int(bad.argmax())
            cell = clean(self.columns[column][row].as_py())[:60]
            raise self.fault(row, column, f"{cell!r} {problem}" if cell else "the cell is empty")

    def is_nested(self, column: str) -> bool:
        """Whether its cells are arrays or records."""
        kind = self.columns[column].type
        return bool(pa.types.is_nested(getattr(kind, "storage_type", kind)))

    def _coded(
        self, column: str, read: Callable[[Any], str], required: bool = False
    ) -> tuple[np.ndarray, list[str]]:
        """Codes into the texts that `read` makes, once, of each distinct cell."""
        encoded = self.columns.get(column, pa.nulls(len(self), pa.string()))  # absent is empty
        if not pa.types.is_dictionary(encoded.type):
            try:
                encoded = pc.dictionary_encode(encoded)
            except pa.ArrowNotImplementedError:  # arrays, records and the like
                encoded = pc.dictionary_encode([as_text(cell) for cell in encoded.to_pylist()])
        cells = encoded.dictionary.to_pylist()
        texts = [read(unescape(cell) if self.source.ours else cell) for cell in cells] + [""]
        codes = encoded.indices.cast(pa.int64()).fill_null(len(texts) - 1).to_numpy()
        if required:
            self.refuse(np.array([not text for text in texts])[codes], column, "")
        return codes, texts

    def verbatim(self, column: str, *, required: bool = True) -> list[str]:
        """Each cell exactly as it is written, as a prompt must be."""
        if self.source.doubt:
            raise InputError(f"{self.source.name}, {self.source.doubt}.")
        codes, texts = self._coded(column, as_text, required)
        return [texts[code] for code in codes]

    def labels(self, column: str, *, required: bool = True) -> tuple[np.ndarray, list[str]]:
        """Codes into a list of texts, which may repeat. `null` and `NA` are words like any other."""
        return self._coded(column, as_label, required)

    def texts(self, column: str, *, required: bool = True) -> list[str]:
        """Names and keywords, in which spacing means nothing."""
        codes, texts = self._coded(column, clean, required)
        return [texts[code] for code in codes]

    def flags(self, column: str) -> np.ndarray:
        codes, texts = self._coded(column, clean, required=True)
        words = [text.lower() for text in texts]
        unknown = np.array([word not in _TRUE | _FALSE for word in words])
        self.refuse(unknown[codes], column, "is neither true nor false")
        return np.array([word in _TRUE for word in words])[codes]

    def numbers(self, columns: Sequence[str], *, finite: bool = True) -> dict[str, np.ndarray]:
        """float64 with NaN where missing. Read together, since a file has one decimal mark."""
        for name in filter(self.is_nested, columns):
            raise self.fault(0, name, "the cell is an array or a record, and not one number")
        textual = [name for name in columns if not self._is_numeric(name)]
        for name in textual:
            self.source.decimal = self.source.decimal or decimal_mark(
                self._coded(name, _as_figure)[1]
            )
        parsed = {}
        for name in columns:
            cells = self._parse(name) if name in textual else self.columns[name]
            parsed[name] = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            self.refuse(np.isinf(parsed[name]) & finite, name, "is not finite")
        return parsed

    def _is_numeric(self, column: str) -> bool:
        kind = self.columns[column].type
        tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null)
        return any(test(kind) for test in tests)

    def _matches(self, column: str, pattern: str) -> np.ndarray:
        codes, texts = self._coded(column, _as_figure)
        return np.array([bool(re.fullmatch(pattern, text)) for text in texts])[codes]

    def _may_group_by_points(self, column: str) -> bool:
        """Whether 1.200 may be 1200: beside semicolons, a decimal comma, or a bare 950."""
        if self.source.delimiter in (None, ";"):
            return self.source.delimiter == ";"
        if self.source.delimiter != "," and self._matches(column, r"\d{3}").any():
            return True
        return any(self._matches(name, r"-?\d+,\d+").any() for name in self.columns)

    def _parse(self, column: str) -> pa.Array:
        if self.source.decimal is None:
            has_points = self._matches(column, r".*\.\d.*").any()
            marks = "[.,]" if has_points and self._may_group_by_points(column) else ","
            problem = "could have a decimal mark or a thousands separator; save numbers as 1234.5"
            self.refuse(self._matches(column, rf"[+-]?\d+{marks}\d{{3}}"), column, problem)
            self.source.decimal = "." if has_points else None  # later rows must not differ
        cells = self.columns[column]
        if self.source.decimal == "." and pa.types.is_string(cells.type):
            with suppress(pa.ArrowInvalid):  # Arrow is far faster, where nothing needs tidying
                return pc.if_else(pc.is_in(cells, _BLANK), None, cells).cast(pa.float64())
        codes, texts = self._coded(column, _as_figure)
        values = np.full(len(texts), np.nan)
        for code, text in enumerate(texts):
            try:
                values[code] = parse_number(text, self.source.decimal or ".")
            except ValueError as error:
                self.refuse(codes == code, column, str(error))
        return pa.array(values[codes])
