"""The fit's figures, each from a stored table."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from causalprobe.reporting import style
from causalprobe.reporting.style import BLUE, GREY, VERMILION, legend, named, panels, wrap
from causalprobe.study.report.figures import (
    MAX_DATASETS,
    dots_and_bars,
    label_rows,
    rows_height,
    shown,
)
from causalprobe.study.report.tables import SYMBOLS

SHIFTS = {"relaxed": -0.17, "literal": 0.17, "logistic": 0.0}  # within a row of a panel


def _posterior_and_plain(ax: Any, rows: pd.DataFrame) -> None:
    y, known = np.arange(len(rows)), rows["identified"].to_numpy(bool)
    posterior = ("mean", "ci_low", "ci_high")
    dots_and_bars(
        ax,
        y[known] - 0.14,
        rows[known],
        posterior,
        "posterior mean, 95% interval",
        color=BLUE,
        marker="o",
    )
    plain = ("plain", "plain_low", "plain_high")
    dots_and_bars(
        ax,
        y + 0.14,
        rows,
        plain,
        "plain estimate, 95% interval",
        color=GREY,
        marker="D",
        fillstyle="none",
    )
    for row in y[~known]:
        ax.annotate(
            "not identified",
            (0.99, row - 0.14),
            xycoords=("axes fraction", "data"),
            ha="right",
            color=GREY,
            size=8,
        )


def forest(parameters: pd.DataFrame) -> Figure:
    parameters = shown(parameters)
    datasets = list(parameters["dataset"].unique())
    figure, axes = panels(10, 1.3 + rows_height(datasets, 0.42), 1, 2, sharey=True)
    titles = {"alpha": "α, the weight on the distractor", "gamma": "γ, the subspace's share of it"}
    for ax, (name, title) in zip(axes[0], titles.items(), strict=True):
        _posterior_and_plain(ax, parameters[parameters["parameter"] == name])
        ax.axvline(0, color=GREY, linewidth=0.6)
        ax.set_xlabel(title)
        label_rows(ax, datasets)
    named(axes[0, 1].axvspan(-0.1, 0.1, color=GREY, alpha=0.1, linewidth=0), "γ within ±0.1")
    legend(figure, axes)
    return figure


def _log_x(ax: Any, ticks: Any) -> None:
    ax.set_xscale("log")
    low, high = np.nanmin(ticks), np.nanmax(ticks)
    usual = [
        t for e in range(-3, 7) for t in (10.0**e, 3 * 10.0**e) if low / 1.2 <= t <= high * 1.2
    ]
    ax.set_xticks(usual or [low])
    ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:.3g}"))
    ax.xaxis.set_minor_locator(NullLocator())


def damage(points: pd.DataFrame, curves: pd.DataFrame, label: str) -> Figure:
    """A panel for each dataset: its curve, over the plain values at the radii."""
    points = shown(points)
    datasets = list(points["dataset"].unique())
    columns = min(len(datasets), 4)
    rows = -(-len(datasets) // columns)
    size = max(6, 0.8 + 2.5 * columns), 1.2 + 2.3 * rows
    figure, axes = panels(*size, rows, columns, sharex=True, sharey=True)
    for ax, dataset in zip(axes.flat, datasets, strict=False):
        own = points[points["dataset"] == dataset]
        curve = curves[(curves["dataset"] == dataset) & (curves["delta"] >= own["delta"].min())]
        band = [curve[name] for name in ("delta", "ci_low", "ci_high")]
        named(ax.fill_between(*band, color=BLUE, alpha=0.25, linewidth=0), "95% interval")
        named(ax.plot(curve["delta"], curve["mean"], color=BLUE)[0], "posterior mean")
        style.bars(
            ax, own["delta"], own[["plain", "plain_low", "plain_high"]], GREY, 1, upright=True
        )
        plain = ax.plot(own["delta"], own["plain"], "D", color="black", fillstyle="none", ms=4)
        named(plain[0], "plain estimate, 95% interval")
        _log_x(ax, own["delta"])
        ax.set(title=wrap(dataset, 24), xlabel="δ (log scale)")
        ax.tick_params(labelbottom=True)
    for ax in axes.flat[len(datasets) :]:
        ax.set_visible(False)
    for ax in axes[:, 0]:
        ax.set_ylabel(label)
    legend(figure, axes)
    return figure


def item_checks(checks: pd.DataFrame) -> Figure:
    """`checks` are one parameter's. Each statistic has a panel."""
    datasets = list(checks["dataset"].unique())[:MAX_DATASETS]
    by_statistic = checks[checks["dataset"].isin(datasets)].groupby("statistic")
    figure, axes = panels(9, 1.3 + rows_height(datasets, 0.32), 1, len(by_statistic), sharey=True)
    for ax, (statistic, rows) in zip(axes[0], by_statistic, strict=True):
        y, columns = np.arange(len(rows)), ("predicted", "ci_low", "ci_high")
        dots_and_bars(ax, y, rows, columns, "predicted, 95% interval", color=BLUE, marker="o")
        named(ax.plot(rows["observed"], y, "D", color="black", fillstyle="none")[0], "observed")
        label_rows(ax, datasets)
        ax.set_xlabel(statistic)
    legend(figure, axes)
    return figure


def variance(shares: pd.DataFrame) -> Figure:
    """A panel for each factor, and a row for each contrast."""
    labels = (shares["parameter"].map(SYMBOLS) + " " + shares["intervention"]).str.strip()
    names, factors = list(labels.unique()), list(shares["factor"].unique())
    size = min(12, 3 + 1.5 * len(factors)), 1.3 + rows_height(names, 0.28)
    figure, axes = panels(*size, 1, len(factors), sharex=True, sharey=True)
    for ax, factor in zip(axes[0], factors, strict=True):
        own = shares["factor"] == factor
        y, columns = labels[own].map(names.index).to_numpy(float), ("share", "ci_low", "ci_high")
        label = "share of the variance, 95% interval"
        dots_and_bars(ax, y, shares[own], columns, label, color=BLUE, marker="o")
        label_rows(ax, names)
        ax.set(title=wrap(factor, 16), xlim=(-0.04, 1.04), xticks=[0, 0.5, 1])
    legend(figure, axes)
    return figure


def predictions(items: pd.DataFrame) -> Figure:
    """A row for each statistic and a column for each variant."""
    statistics, variants = list(items["statistic"].unique()), list(items["variant"].unique())
    size = 1 + 2.8 * len(variants), 0.9 + 2.4 * len(statistics)
    figure, axes = panels(*size, len(statistics), len(variants), sharex=True, sharey="row")
    for (statistic, variant), own in items.groupby(["statistic", "variant"]):
        ax, own = axes[statistics.index(statistic), variants.index(variant)], own.query("floor > 0")
        for column, color in (("observed", GREY), ("predicted", VERMILION)):
            dots = ax.plot(own["floor"], own[column], ".", color=color, markersize=3, alpha=0.6)
            named(dots[0], f"an item, {column}")
        ax.set_xscale("log" if len(own) else "linear")
        ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}"))
        ax.xaxis.set_minor_locator(NullLocator())
    for ax, variant in zip(axes[0], variants, strict=True):
        ax.set_title(variant)
    for ax in axes[-1]:
        ax.set_xlabel("the item's floor (log scale)")
    for ax, statistic in zip(axes[:, 0], statistics, strict=True):
        ax.set_ylabel(statistic)
    legend(figure, axes)
    return figure


def predictive(checks: pd.DataFrame) -> Figure:
    """`checks` are one dataset's posterior predictive rows. Each scale has a panel."""
    names = list(checks["statistic"].unique())
    scales = np.where(checks["variant"] == "logistic", "in log-odds", "in probability")
    titles = sorted(set(scales), reverse=True)
    figure, axes = panels(9, 1.3 + rows_height(names, 0.24, 50), 1, len(titles), sharey=True)
    looks = style.series(list(SHIFTS))
    for (title, variant), rows in checks.groupby([scales, "variant"]):
        columns = ("predicted", "ci_low", "ci_high")
        rows = rows.assign(**{name: rows[name] - rows["observed"] for name in columns})
        y = rows["statistic"].map(names.index).to_numpy(float) + SHIFTS[variant]
        dots_and_bars(axes[0, titles.index(title)], y, rows, columns, variant, **looks[variant])
    for ax, title in zip(axes[0], titles, strict=True):
        ax.axvline(0, color=GREY, linewidth=0.8)
        label_rows(ax, names, 50)
        ax.set_xlabel(f"predicted less observed, {title}")
    legend(figure, axes)
    return figure
