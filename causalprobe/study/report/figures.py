"""The figures of a run's report, each from a stored table."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from causalprobe.reporting import style
from causalprobe.reporting.style import BLUE, GREY, ORANGE, VERMILION, legend, named, panels, wrap
from causalprobe.settings import POOLED
from causalprobe.study import arms
from causalprobe.study.report.tables import scales
from causalprobe.study.wording.plain import MOVES

MAX_DATASETS = 12  # beyond this, figures by dataset show only the pooled values
MAX_ARMS = 6  # side by side
TEMPLATE_WIDTH = 100  # letters
_VERDICTS = {
    "supported": {"color": BLUE, "marker": "o"},
    "violated": {"color": VERMILION, "marker": "X"},
    "inconclusive": {"color": ORANGE, "marker": "s"},
}


def shown(table: pd.DataFrame) -> pd.DataFrame:
    is_crowded = table["dataset"].nunique() > MAX_DATASETS + 1
    return table[table["dataset"] == POOLED] if is_crowded else table


def dots_and_bars(
    ax: Any, y: Any, rows: pd.DataFrame, columns: tuple[str, str, str], label: str, **look: Any
) -> None:
    value = rows[columns[0]].to_numpy(float)
    style.bars(ax, y, rows[list(columns)], look["color"], 1.4, upright=False)
    if np.isfinite(value).any():
        named(ax.plot(value, y, linestyle="", markersize=5, **look)[0], label)


def rows_height(labels: Any, least: float, width: int = 36) -> float:
    return len(labels) * style.row_height(labels, width, least)


def label_rows(ax: Any, labels: Any, width: int = 36) -> None:
    ax.set_yticks(range(len(labels)), [wrap(label, width) for label in labels])
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    for row in range(1, len(labels)):
        ax.axhline(row - 0.5, color="#e3e7ec", linewidth=0.6, zorder=0)


def ratios(
    comparisons: pd.DataFrame,
    margins: tuple[float, float],
    metric: str = "prob",
    axis: str = "pull ÷ pull after a random move",
) -> Figure:
    """A row for each arm in `comparisons`. Narrow, so that a phone can show it."""
    names = [MOVES.get(arm, arm) for arm in comparisons["intervention"]]
    figure, axes = panels(5.4, 1.5 + rows_height(names, 0.4, 20))
    ax, y = axes[0, 0], np.arange(len(comparisons))
    units, looks = scales(comparisons, metric), style.series(["ratio", "logit_ratio"])
    for index, (name, unit) in enumerate(units.items()):
        at = y + 0.26 * (index - (len(units) - 1) / 2)
        columns = (name, f"{name}_low", f"{name}_high")
        dots_and_bars(ax, at, comparisons, columns, unit, **looks[name])
    named(ax.axvspan(*margins, color=GREY, alpha=0.12, linewidth=0), "counts as no change")
    ax.axvline(1, color=GREY, linewidth=0.8)
    label_rows(ax, names, 20)
    ax.set_xlabel(f"{axis} (95% intervals)")
    legend(figure, axes)
    return figure


def ratios_by_radius(comparisons: pd.DataFrame, margins: tuple[float, float]) -> Figure:
    """`comparisons` are one dataset's rows of the gap rule, at single radii."""
    groups = comparisons.groupby("intervention")
    columns = min(len(groups), 4)
    lines = -(-len(groups) // columns)
    figure, axes = panels(max(6, 1 + 2.4 * columns), 0.7 + 2.5 * lines, lines, columns, sharey=True)
    for ax, (name, rows) in zip(axes.flat, groups, strict=False):
        interval = rows[["ratio", "ratio_low", "ratio_high"]]
        style.bars(ax, rows["radius"], interval, BLUE, 1, upright=True)
        dots = ax.plot(rows["radius"], rows["ratio"], "o", color=BLUE, markersize=3.5)
        named(dots[0], "estimate, 95% interval")
        named(ax.axhspan(*margins, color=GREY, alpha=0.1, linewidth=0), "margins of equivalence")
        ax.axhline(1, color=GREY, linewidth=0.8)
        ax.set(title=wrap(str(name), 26), xlabel="radius")
    for ax in axes.flat[len(groups) :]:
        ax.axis("off")
    for ax in axes[:, 0]:
        ax.set_ylabel("α ÷ α under a random move")
    legend(figure, axes)
    return figure


def by_template(spread: pd.DataFrame) -> Figure:
    """A panel for each arm, with the templates in the order of their mean effect."""
    order = spread.groupby("level")["effect"].mean().sort_values().index
    names = list(spread["intervention"].unique())[:MAX_ARMS]
    height = 1.4 + rows_height(order, 0.16, TEMPLATE_WIDTH)
    figure, axes = panels(5.5 + 1.3 * len(names), height, 1, len(names), sharey=True)
    units = {"effect": "in probability", "logit_effect": "in log-odds"}
    for ax, name in zip(axes[0], names, strict=True):
        rows = spread[spread["intervention"] == name].set_index("level").reindex(order)
        for column, look in style.series(list(units)).items():
            if rows[column].notna().any():
                dots = ax.plot(rows[column], range(len(rows)), linestyle="", markersize=3.5, **look)
                named(dots[0], units[column])
        ax.axvline(0, color=GREY, linewidth=0.6)
        ax.grid(axis="y", linewidth=0.3, alpha=0.5)
        ax.set_title(wrap(name, 14))
    label_rows(axes[0, 0], order, TEMPLATE_WIDTH)
    axes[0, 0].tick_params(axis="y", labelsize=7.5)
    legend(figure, axes)
    return figure


def assumption(checks: pd.DataFrame) -> Figure:
    """A panel for each check, with the allowed values shaded."""
    checks = shown(checks)
    names = checks["check"].str.partition(": ")
    checks = checks.assign(family=names[0], part=names[2])
    datasets, families = list(checks["dataset"].unique()), list(checks["family"].unique())
    size = min(11, 3.5 + 2.8 * len(families)), 1.7 + rows_height(datasets, 0.32)
    figure, axes = panels(*size, 1, len(families), sharey=True)
    for ax, name in zip(axes[0], families, strict=True):
        rows = checks[checks["family"] == name]
        parts = list(rows["part"].unique())
        offset = (rows["part"].map(parts.index) - (len(parts) - 1) / 2) * 0.7 / len(parts)
        y = (rows["dataset"].map(datasets.index) + offset).to_numpy(float)
        for verdict, look in _VERDICTS.items():
            own = (rows["verdict"] == verdict).to_numpy()
            dots_and_bars(ax, y[own], rows[own], ("estimate", "ci_low", "ci_high"), verdict, **look)
        bounds = rows[["bound_low", "bound_high"]].iloc[0].to_numpy(float)
        for bound in bounds[np.isfinite(bounds)]:
            ax.axvline(bound, color=GREY, linewidth=0.8)
        limits = ax.get_xlim()
        named(ax.axvspan(*np.clip(bounds, *limits), color=BLUE, alpha=0.08, linewidth=0), "allowed")
        ax.set(xlim=limits, xlabel=wrap(name, 28))
        label_rows(ax, datasets)
    legend(figure, axes)
    return figure


def curves(points: pd.DataFrame, distance: str, label: str) -> Figure:
    """Error against a distance: a row for each dataset, a column for each metric."""
    points = shown(points)
    if distance != "delta":  # the far radii would squeeze everything else into a corner
        is_far = (points["intervention"] == arms.BASELINE) & points["radius"].isin(arms.FAR_RADII)
        points = points[~is_far]
    datasets, metrics = list(points["dataset"].unique()), list(points["metric"].unique())
    size = (1.2 + 2.3 * max(3, len(metrics)), 1.3 + 1.45 * len(datasets))
    figure, axes = panels(*size, len(datasets), len(metrics), sharex=True, sharey="row")
    looks = style.series(list(points["intervention"].unique()))
    for (dataset, metric, name), rows in points.groupby(
        ["dataset", "metric", "intervention"], sort=False
    ):
        ax = axes[datasets.index(dataset), metrics.index(metric)]
        x, look = rows[distance].to_numpy(float), looks[name]
        low, high = (rows[end].to_numpy(float).clip(0, 1) for end in ("ci_low", "ci_high"))
        ax.vlines(x, low, high, color=look["color"], linewidth=0.6, alpha=0.45)
        named(ax.plot(x, rows["error"], linewidth=0.8, markersize=3, zorder=3, **look)[0], name)
    if distance == "delta":
        axes[0, 0].set_xscale("symlog", linthresh=3, linscale=1.5)
        ticks = [t for t in (0, 1, 2, 3, 10, 30, 100, 1000) if t <= 1.2 * points["delta"].max()]
        axes[0, 0].set_xticks(ticks, map(str, ticks))
    for ax, metric in zip(axes[0], metrics, strict=True):
        ax.set_title(f"error by {metric}")
    for ax in axes[-1]:
        ax.set_xlabel(wrap(label, 28))
    for ax, dataset in zip(axes[:, 0], datasets, strict=True):
        ax.set_ylabel(wrap(dataset, 16))
        ax.yaxis.set_major_locator(MaxNLocator(3))
    legend(figure, axes)
    return figure
