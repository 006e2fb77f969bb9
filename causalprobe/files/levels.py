"""Numbering a column's labels across the chunks of a table."""

import math

import numpy as np

from causalprobe.files.cells import Rows

EMPTY = 0  # the code of an empty cell
_NO_NUMBER = ("", "na", "nan", "n/a", "null", "none", "<na>")


class Levels:
    def __init__(self) -> None:
        self._codes = {"": EMPTY}

    def __len__(self) -> int:
        return len(self._codes) - 1

    @property
    def labels(self) -> list[str]:
        return list(self._codes)

    def code(self, label: str) -> int:
        return self._codes.setdefault(label, len(self._codes))

    def read(self, rows: Rows, column: str, *, required: bool = False) -> np.ndarray:
        codes, labels = rows.labels(column, required=required)
        # A categorical column lists labels that none of its rows has.
        used = np.bincount(codes, minlength=len(labels)) > 0
        own = [
            self.code(label) if there else EMPTY for label, there in zip(labels, used, strict=True)
        ]
        return np.array(own, np.int32)[codes]


def as_settings(labels: list[str]) -> list[str] | list[float | None]:
    """Labels such as layers as numbers, if all are, so that 10 follows 9 and 4.0 is 4.

    Among numbers, `NA` and its like are empty cells, as R writes them.
    """
    try:
        numbers = [None if label.lower() in _NO_NUMBER else float(label) for label in labels]
    except ValueError:
        return labels
    known = [x for x in numbers if x is not None]
    padded = any(label[:1] == "0" and label[1:2].isdigit() for label in labels)
    if padded or not known or not all(math.isfinite(x) and abs(x) < 2**53 for x in known):
        return labels
    return [int(x) if x is not None and x.is_integer() else x for x in numbers]
