"""The levels of a column of labels, across the chunks and files of a table."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from causalprobe.files.cells import Rows

EMPTY = 0  # the code of an empty cell
BLANK = -1  # its place among the sorted levels
# As programs write a number. None writes 11.10, 007 or 1_11 unasked, so those are names.
_NUMBER = re.compile(r" *-?(0|[1-9][0-9]*)(\.0+|\.[0-9]*[1-9])?([eE][+-][0-9]{1,3})? *")
_NO_NUMBER = ("", "NA", "<NA>", "#N/A", "NaN", "nan")  # as programs write a missing one


def natural(label: str) -> tuple[list[Any], str]:
    """A sort key by which L9 comes before L10, and 11.2 before 11.10."""
    parts = re.split(r"(^-[0-9]+\.?[0-9]*|[0-9]+)", label)
    return [Decimal(part) if at % 2 else part for at, part in enumerate(parts)], label


class Levels:
    """Each label is a level, but for spellings that the column shows to mean nothing.

    Where all labels are numbers, 7 is 7.0. Where none has a space on one side alone, as a token
    has, spaces on both sides are padding.
    """

    def __init__(self) -> None:
        self.labels = [""]  # by code, each as it was first spelt
        self._codes: dict[str | Decimal, int] = {"": EMPTY}
        self._numeric = self._padded = True

    def __len__(self) -> int:
        return len(self.labels) - 1

    def code(self, label: str) -> int:
        if label not in self._codes:
            name = (self._padded and label.strip(" ")) or label
            key = Decimal(name) if self._numeric and _NUMBER.fullmatch(name) else name
            code = self._codes.setdefault(key, len(self.labels))
            if code == len(self.labels):
                self.labels.append(name)
            self._codes[label] = self._codes[name] = code
        return self._codes[label]

    def codes(self, labels: Sequence[str]) -> np.ndarray:
        new = set(labels).difference(self._codes)
        self._numeric &= all(_NUMBER.fullmatch(x) or x.strip(" ") in _NO_NUMBER for x in new)
        self._padded &= all(x.startswith(" ") == x.endswith(" ") for x in new)
        return np.array([self.code(label) for label in labels], np.int32)

    def read(self, rows: Rows, column: str, *, required: bool = False) -> np.ndarray:
        codes, labels = rows.labels(column, required=required)
        used = np.flatnonzero(np.bincount(codes))  # a categorical column may list other labels too
        own = np.zeros(len(labels), np.int32)
        own[used] = self.codes([labels[at] for at in used])
        return own[codes]

    def texts(self, rows: Rows, column: str, *, required: bool = False) -> list[str]:
        """Each row's level, by its name. A column that the table lacks is empty."""
        return [self.labels[code] for code in self.read(rows, column, required=required)]

    def in_order(self) -> tuple[np.ndarray, list[Any]]:
        """Each code's place among the sorted levels, or BLANK; and those levels.

        A column of numbers gives numbers, and there `NA` is an empty cell.
        """
        values: list[Any] = [label or None for label in self.labels]
        numbers = [float(x) if _NUMBER.fullmatch(x) else None for x in self.labels]
        known = [x for x in numbers if x is not None]
        exact = len(set(known)) == len(known) and all(abs(x) < 2**53 for x in known)
        if self._numeric and known and exact:
            values = [int(x) if x is not None and x.is_integer() else x for x in numbers]
            ordered = sorted(set(values) - {None})
        else:
            ordered = sorted(self.labels[1:], key=natural)
        places = {value: place for place, value in enumerate(ordered)}
        return np.array([places.get(value, BLANK) for value in values], np.int32), ordered
