"""What a document is made of. All text in a block is plain; each renderer escapes it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

MAX_ROWS = 3000
FOLD_ROWS = 20


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Text:
    text: str
    style: str = ""  # "warning", "caveat" or "formula"


@dataclass(frozen=True)
class Table:
    caption: str
    cells: pd.DataFrame
    folded: bool = False
    style: str = ""

    @property
    def rows(self) -> list[list[str]]:
        return [[str(cell) for cell in row] for row in self.cells.head(MAX_ROWS).to_numpy()]

    @property
    def title(self) -> str:
        if len(self.cells) <= MAX_ROWS:
            return self.caption
        return (
            f"{self.caption} (the first {MAX_ROWS:,} of {len(self.cells):,} rows; the CSV has all)"
        )

    @property
    def is_folded(self) -> bool:
        return self.folded or len(self.cells) > FOLD_ROWS


@dataclass(frozen=True)
class Picture:
    name: str  # of its file; ours, never the user's
    caption: str
    draw: Callable[[], Any]  # returns a matplotlib Figure
    folded: bool = False
    raster: bool = False  # for figures with thousands of marks


Block = Heading | Text | Table | Picture


def number(value: float, digits: int = 3) -> str:
    """To `digits` significant figures, without an exponent unless it is tiny."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞" if value > 0 else "−∞"
    if value == 0 or abs(value) < 1e-6:
        return f"{value + 0:.1g}".replace("-", "−")
    places = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    return f"{value:.{min(places, 7)}f}".replace("-", "−")


def intervals(
    table: pd.DataFrame, value: str, low: str = "ci_low", high: str = "ci_high"
) -> list[str]:
    return [
        number(x) if math.isnan(a) else f"{number(x)} [{number(a)}, {number(b)}]"
        for x, a, b in table[[value, low, high]].to_numpy(float)
    ]


def p_values(column: pd.Series) -> list[str]:
    return ["< 0.0001" if p < 1e-4 else number(p, 2) for p in column.to_numpy(float)]
