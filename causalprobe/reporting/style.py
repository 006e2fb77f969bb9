"""The look of every figure."""

import io
import textwrap
import warnings
from collections.abc import Callable
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct under the common colour blindnesses.
BLUE, VERMILION, GREEN, ORANGE, SKY, PURPLE, GREY = (
    *("#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#CC79A7", "#6B7280"),
)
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
_UNDATED = {
    "svg": {"Date": None, "Creator": None},
    "pdf": {"CreationDate": None},
    "png": {"Software": None},
}


def series(names: list[str]) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each name, so that neither alone has to tell them apart."""
    looks = zip(cycle((BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, "#000000")), cycle("os^DvPX*<"))
    return {
        name: {"color": color, "marker": marker}
        for name, (color, marker) in zip(names, looks, strict=False)
    }


def wrap(label: str, width: int) -> str:
    return textwrap.fill(str(label), width, max_lines=3, placeholder="…")


def panels(
    width: float, height: float, rows: int = 1, columns: int = 1, **shared: Any
) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, height), layout="constrained")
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
    """One legend for the figure. Matplotlib would skip a user's name that starts with _."""
    found = {}
    for ax in axes.flat:
        for artist in (*ax.lines, *ax.containers, *ax.collections, *ax.patches):
            if label := getattr(artist, "legend_label", None):
                found[label] = artist
    if found:
        labels = [f" {wrap(label, 45)}" for label in found]
        figure.legend(list(found.values()), labels, loc="outside lower center", ncols=columns)


def named(artist: Any, label: str) -> None:
    artist.legend_label = label


def export(draw: Callable[[], Figure], kind: str) -> bytes:
    out = io.BytesIO()
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        if kind == "svg":  # the reader's own fonts draw its text
            warnings.filterwarnings("ignore", "Glyph .* missing")
        draw().savefig(out, format=kind, dpi=120, metadata=_UNDATED[kind])
    return out.getvalue()
