"""Finding the columns, such as a layer, across which a samples table would be averaged unawares."""

from collections.abc import Collection

import numpy as np

from causalprobe.files.cells import Rows
from causalprobe.files.levels import EMPTY, Levels

MAX_LEVELS = 200  # a column with more is a measurement, not a setting
# These are settings even where each level has items of its own.
SITES = ("layer", "head", "neuron", "component", "model", "checkpoint")


class Mixing:
    """Watches the columns that are not `known` for two levels in one item's arm."""

    def __init__(self, known: Collection[str]) -> None:
        self._ignored = set(known)
        self._levels: dict[str, Levels] = {}
        self._mixed: set[str] = set()
        self.seen: dict[str, np.ndarray] = {}  # (items, arms): a level of each cell, or EMPTY

    def add(self, rows: Rows, cells: np.ndarray, shape: tuple[int, ...]) -> None:
        for name in rows.columns.keys() - self._ignored:
            if rows.is_nested(name):
                continue
            levels = self._levels.setdefault(name, Levels())
            codes = levels.read(rows, name)
            if len(levels) > MAX_LEVELS:
                self._ignored.add(name)
                self.seen.pop(name, None)
                continue
            seen = self.seen.setdefault(name, np.zeros(shape, np.uint8)).ravel()
            own, codes = cells[codes != EMPTY], codes[codes != EMPTY]
            before = seen[own]
            seen[own] = codes
            if ((seen[own] != codes) | ((before != EMPTY) & (before != codes))).any():
                self._mixed.add(name)

    @property
    def columns(self) -> tuple[str, ...]:
        sites = {name for name in SITES if len(self._levels.get(name, ())) > 1}
        return tuple(sorted((self._mixed | sites) - self._ignored))
