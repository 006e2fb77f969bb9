"""A family of tests as a forest plot, or as a heat map over two columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from causalprobe.inference.families import DIRECTED
from causalprobe.reporting import style
from causalprobe.reporting.family import largest_first, row_labels
from causalprobe.reporting.style import BLUE, GREY, legend, named, panels, wrap

MAX_ROWS = 40
MAX_PANELS = 6
MAX_TICKS = 32


class Mark(NamedTuple):
    verdicts: Sequence[str]
    marker: str
    label: str


_DIRECTED = Mark(DIRECTED, "o", "the simultaneous interval excludes 0")


def forest(tests: pd.DataFrame, by: Sequence[str], effect: str, margin: float | None) -> Figure:
    rows = tests if len(tests) <= MAX_ROWS else largest_first(tests).head(MAX_ROWS)
    named_cells = (
        [f"{name} {cell}" if name in by and cell else cell for cell in cells]
        for name, cells in row_labels(rows, by).items()
    )
    labels = [wrap(", ".join(filter(None, row)), 40) for row in zip(*named_cells, strict=True)]
    lines = max(label.count("\n") + 1 for label in labels)
    figure, axes = panels(6.5, 1.6 + (0.1 + 0.16 * lines) * len(rows))
    ax, y = axes[0, 0], np.arange(len(rows))
    style.bars(ax, y, rows[["estimate", "band_low", "band_high"]], GREY, 0.8, upright=False)
    style.bars(ax, y, rows[["estimate", "ci_low", "ci_high"]], BLUE, 2.2, upright=False)
    named(ax.plot(rows["estimate"], y, "o", color=BLUE, markersize=5)[0], "estimate, 95% interval")
    if len(tests) > 1:
        named(ax.plot([], color=GREY, linewidth=0.8)[0], "simultaneous interval")
    if margin is not None:
        named(ax.axvspan(-margin, margin, color=GREY, alpha=0.1, linewidth=0), "margin")
    ax.axvline(0, color="black", linewidth=0.6)
    ax.set_yticks(y, labels)
    ax.set(ylim=(len(rows) - 0.4, -0.6), xlabel=wrap(effect, 60))
    if len(rows) < len(tests):
        ax.set_title(f"The {len(rows)} largest of {len(tests):,}")
    legend(figure, axes)
    return figure


def _ticks(axis: Any, name: str, levels: pd.Index, rotation: int = 0) -> None:
    places = range(0, len(levels), -(-len(levels) // MAX_TICKS))
    axis.set_ticks(places, [wrap(str(levels[i]), 22) for i in places], rotation=rotation)
    axis.set_label_text(wrap(name, 40))


def heat_map(
    tests: pd.DataFrame, by: Sequence[str], effect: str, marks: Sequence[Mark] = (_DIRECTED,)
) -> Figure:
    """The first of `by` runs down and the second across, with a panel for each condition."""
    down, across = (pd.Index(tests[name].unique()).sort_values() for name in by)
    conditions = tests.groupby("condition", sort=False)
    width = np.clip(2 + 0.36 * len(across), 4, 12)
    height = np.clip(1.9 + 0.32 * len(down), 3.2, 12)
    figure, axes = panels(1.2 + width, height * len(conditions), len(conditions))
    norm = CenteredNorm(halfrange=tests["estimate"].abs().max() or 1)
    long_names = max(len(str(level)) for level in across) > 3
    for ax, (condition, rows) in zip(axes.flat, conditions, strict=True):
        y, x = down.get_indexer(rows[by[0]]), across.get_indexer(rows[by[1]])
        grid = np.full((len(down), len(across)), np.nan)
        grid[y, x] = rows["estimate"]
        ax.set_facecolor("#d5dae1")  # shows where there is no test
        image = ax.imshow(grid, cmap="RdBu_r", norm=norm, aspect="auto", interpolation="nearest")
        for mark in marks:
            at = rows["verdict"].isin(mark.verdicts).to_numpy()
            (dots,) = ax.plot(x[at], y[at], mark.marker, color="black", markersize=5)
            dots.set_markeredgecolor("white" if mark.marker == "o" else GREY)
            named(dots, mark.label)
        _ticks(ax.yaxis, by[0], down)
        _ticks(ax.xaxis, by[1], across, 90 if long_names else 0)
        ax.set_title(wrap(str(condition), 60))
    figure.colorbar(image, ax=axes, label=wrap(effect, 36))
    legend(figure, axes)
    return figure


def among_draws(
    rows: pd.DataFrame,
    draws: Sequence[Sequence[float]],
    what: str,
    axis: str,
    aim: float,
    margin: float,
) -> Figure:
    """Each row's estimate, named by its index, beside the values of that row's random draws."""
    figure, axes = panels(6.5, 1.7 + 0.5 * len(rows))
    ax, y = axes[0, 0], np.arange(len(rows))
    named(ax.axvspan(aim - margin, aim + margin, color=GREY, alpha=0.1, linewidth=0), "margin")
    for at, own in enumerate(draws):
        named(ax.plot(own, [at] * len(own), "|", color=GREY, markersize=14)[0], f"random {what}s")
    style.bars(ax, y, rows[["estimate", "ci_low", "ci_high"]], BLUE, 2.2, upright=False)
    named(ax.plot(rows["estimate"], y, "o", color=BLUE)[0], f"the {what}, 95% interval")
    ax.set_yticks(y, rows.index)
    ax.set(ylim=(len(rows) - 0.4, -0.6), xlabel=axis)
    legend(figure, axes)
    return figure
