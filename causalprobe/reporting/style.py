"""The look of every figure."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.text import Text
from rich.cells import cell_len

from causalprobe.reporting.blocks import SUBSCRIPT
from causalprobe.reporting.fonts import fonts_for, note_missing_font

# Okabe and Ito's palette, which stays distinct under the common colour blindnesses.
BLUE, VERMILION, GREEN = "#0072B2", "#D55E00", "#009E73"
ORANGE, SKY, PURPLE, GREY = "#E69F00", "#56B4E9", "#CC79A7", "#6B7280"
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a user's $ is a dollar sign
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "causalprobe",
    "font.size": 9.5,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_LEGEND_ROOM = 0.5  # inches that each figure's own height leaves for its legend
_UNDATED = {
    "svg": {"Date": None, "Creator": None},
    "pdf": {"CreationDate": None},
    "png": {"Software": None},
}


def series(names: list[str]) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each name, so that neither alone has to tell them apart."""
    colors = cycle((BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, "#000000"))
    markers = cycle("os^DvPX*<")
    return {name: {"color": next(colors), "marker": next(markers)} for name in names}


def wrap(label: str, width: int) -> str:
    """At most three lines. The middle gives way, since long names often differ only at the end."""
    label = str(label)
    width = max(1, width * len(label) // max(1, cell_len(label)))  # CJK letters are twice as wide
    lines = textwrap.wrap(label, width)
    if len(lines) > 3:
        lines = [*lines[:2], f"…{label[1 - width :]}"]
    return "\n".join(lines)


def row_height(labels: Iterable[str], width: int, least: float) -> float:
    """Inches for each row of a figure, so that the tallest of its wrapped labels fits."""
    return max([least, *(0.06 + 0.16 * len(wrap(label, width).splitlines()) for label in labels)])


class _NotebookFigure(Figure):
    """A notebook shows a plain Figure only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        return _saved(self, "png")


def panels(
    width: float, height: float, rows: int = 1, columns: int = 1, **shared: Any
) -> tuple[Figure, Any]:
    figure = _NotebookFigure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def bars(ax: Any, at: Any, interval: Any, color: str, width: float, *, upright: bool) -> None:
    """`interval` is (rows, 3): value, low, high. An end with no bound is an arrow to the edge."""
    value, *ends = np.asarray(interval, float).T
    at, order = np.asarray(at, float), 1 if upright else -1
    finite = (np.where(np.isinf(end), value, end) for end in ends)
    (ax.vlines if upright else ax.hlines)(at, *finite, color=color, linewidth=width)
    for edge, end in enumerate(ends):
        for row in np.flatnonzero(np.isinf(end) & np.isfinite(value)):
            ax.annotate(
                "",
                (at[row], edge)[::order],
                (at[row], value[row])[::order],
                xycoords=("data", "axes fraction")[::order],
                textcoords="data",
                arrowprops={"arrowstyle": "->", "color": color, "linewidth": width},
            )


def legend(figure: Figure, axes: Any, columns: int = 4) -> None:
    """One legend, which the figure grows to hold. Matplotlib would skip a name that starts with _."""
    artists = {}
    for ax in axes.flat:
        for artist in (*ax.lines, *ax.containers, *ax.collections, *ax.patches):
            if label := getattr(artist, "legend_label", None):
                artists[label] = artist
    if not artists:
        return
    labels = [f" {wrap(label, 45)}".replace("\n", "\n ") for label in artists]
    for across in range(columns, 0, -1):
        key = figure.legend(
            list(artists.values()), labels, loc="outside lower center", ncols=across
        )
        width, height = np.divide(key.get_window_extent().size, figure.dpi)
        if width <= figure.get_figwidth() or across == 1:
            break
        key.remove()
    figure.set_figheight(figure.get_figheight() + max(0, height - _LEGEND_ROOM))


def named(artist: Any, label: str) -> None:
    artist.legend_label = label


def _lower_subscripts(figure: Figure) -> None:
    for text in figure.findobj(Text):
        if SUBSCRIPT.search(label := text.get_text()) and "$" not in label:
            text.set(text=SUBSCRIPT.sub(r"\1$_\2$", label), parse_math=True)


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def drawn(draw: Callable[[], Figure], *, needs_fonts: bool = True) -> Figure:
    """In our style, with installed fonts for the letters that matplotlib's own lacks."""
    with _styled():
        figure = draw()
        families, missing = fonts_for("".join(text.get_text() for text in figure.findobj(Text)))
        if families:
            matplotlib.rcParams["font.family"] = [*matplotlib.rcParams["font.family"], *families]
            figure = draw()
        if missing and needs_fonts:
            note_missing_font()
        _lower_subscripts(figure)
    return figure


def _saved(figure: Figure, kind: str) -> bytes:
    with _styled():
        figure.savefig(out := io.BytesIO(), format=kind, dpi=120, metadata=_UNDATED[kind])
    return out.getvalue()


def export(draw: Callable[[], Figure], kind: str) -> bytes:
    # The reader's own fonts draw an SVG's text.
    return _saved(drawn(draw, needs_fonts=kind != "svg"), kind)
