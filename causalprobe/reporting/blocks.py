"""What a document is made of. All text in a block is plain; each renderer escapes it."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from causalprobe.reporting.phrases import needs

MAX_ROWS = 3000
FOLD_ROWS = 20
SHOWN_WARNINGS = 3
SUBSCRIPT = re.compile(r"(?<!\w)([αβNx])_([adhs])(?!\w)")  # only in our own symbols, such as β_s


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Text:
    text: str
    style: str = ""  # "lead", "warning", "caveat", "note" or "formula"
    name: str = ""  # of the file that the LaTeX export also gives it


@dataclass(frozen=True)
class Table:
    caption: str
    cells: pd.DataFrame
    folded: bool = False
    name: str = ""  # a headline table's file and label in the LaTeX export

    @property
    def header(self) -> list[str]:
        return [str(name) for name in self.cells]

    @property
    def rows(self) -> list[list[str]]:
        return [[str(cell) for cell in row] for row in self.cells.head(MAX_ROWS).to_numpy()]

    @property
    def title(self) -> str:
        cut = f" (the first {MAX_ROWS:,} of {len(self.cells):,} rows; the CSV has all)"
        return self.caption + cut if len(self.cells) > MAX_ROWS else self.caption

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


@dataclass(frozen=True)
class Section:
    """Folded, where the format can fold."""

    title: str
    blocks: Sequence["Block"]


Block = Heading | Text | Table | Picture | Section


def section(title: str, blocks: Iterable[Block]) -> Section:
    return Section(title, [x for x in blocks if not (isinstance(x, Table) and x.cells.empty)])


def unfolded(blocks: Iterable[Block]) -> Iterator[Heading | Text | Table | Picture]:
    for block in blocks:
        if isinstance(block, Section):
            yield Heading(block.title)
            yield from unfolded(block.blocks)
        else:
            yield block


def warnings(notes: Iterable[str]) -> list[Block]:
    return [Text(note, "warning") for note in notes]


def paragraph(sentences: Iterable[str], style: str = "") -> list[Block]:
    """Nothing, if there is no sentence."""
    text = " ".join(filter(None, sentences))
    return [Text(text, style)] if text else []


def opening(paragraphs: Iterable[Iterable[str]], notes: Iterable[str] = ()) -> list[Block]:
    """How every result begins: what was found, in paragraphs of sentences, and then the warnings."""
    return [*(x for own in paragraphs for x in paragraph(own, "lead")), *warnings(notes)]


def page(
    paragraphs: Iterable[Iterable[str]],
    notes: Sequence[str],
    main: Iterable[Block],
    *evidence: Block,
) -> list[Block]:
    """The shape of every report: the answer, the main figure and table, and the evidence folded."""
    shown, more = notes[:SHOWN_WARNINGS], notes[SHOWN_WARNINGS:]
    folded = [section(f"More warnings ({len(more):,})", warnings(more))] if more else []
    return [*opening(paragraphs, shown), *folded, *main, *evidence]


def front(document: Iterable[Block], notes: Sequence[str]) -> list[Block]:
    """A report without what it folds, and with all of `notes` as its warnings."""
    styles = [(getattr(x, "style", ""), x) for x in document if not isinstance(x, Section)]
    rest = [x for style, x in styles if style not in ("lead", "warning")]
    return [*(x for style, x in styles if style == "lead"), *warnings(notes), *rest]


def is_open(rows: pd.DataFrame) -> pd.Series:
    return rows["verdict"].isin(["inconclusive", "undecided"])


def verdicts(rows: pd.DataFrame, multiples: Iterable[float] | None = None) -> dict[str, list[str]]:
    """A table's last columns. An open verdict has the data that it needs, or else its reason."""
    why = rows["reason"]
    if multiples is not None:
        data = pd.Series(list(multiples), rows.index, float)
        why = why.where(data.isna(), data.map(needs, na_action="ignore"))
    shown = {"Why": list(why.where(is_open(rows), ""))} if is_open(rows).any() else {}
    return {"Verdict": list(rows["verdict"])} | shown


def skew_risks(rows: pd.DataFrame) -> dict[str, list[str]]:
    risks = list(rows.get("skew_risk", ()))
    return {"Skew risk": risks} if any(risks) else {}


def number(value: float, digits: int = 3) -> str:
    """To `digits` significant figures, without an exponent unless it is tiny."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞" if value > 0 else "−∞"
    if value == 0 or abs(value) < 1e-6:
        return f"{value + 0:.1g}".replace("-", "−")
    places = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    return f"{value:.{min(places, 7)}f}".replace("-", "−")


def rounded(value: float, low: float, high: float) -> list[str]:
    """An estimate and its ends, to two figures of the interval's width."""
    width = high - low
    places = min(max(1 - math.floor(math.log10(width)), 0), 6) if 0 < width < math.inf else 2
    return [f"{x:z.{places}f}".replace("-", "−").replace("inf", "∞") for x in (value, low, high)]


def with_ends(value: float, low: float, high: float, *, unit: str = "", after: str = "") -> str:
    """For a sentence, as in “1.8 times (95% interval 1.6 to 2.1)”."""
    shown = [x + unit for x in rounded(value, low, high)]
    ends = "" if math.isnan(low) else " (95% interval {} to {})".format(*shown[1:])
    return f"{shown[0]}{after}{ends}"


def intervals(
    table: pd.DataFrame, value: str, low: str = "ci_low", high: str = "ci_high"
) -> list[str]:
    return [
        number(x) if math.isnan(a) else f"{number(x)} [{number(a)}, {number(b)}]"
        for x, a, b in table[[value, low, high]].to_numpy(float)
    ]


def p_values(column: pd.Series) -> list[str]:
    return ["< 0.0001" if p < 1e-4 else number(p, 2) for p in column.to_numpy(float)]
