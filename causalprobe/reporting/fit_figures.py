"""The fit's figures, each from a stored table."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from causalprobe import arms
from causalprobe.reporting import style
from causalprobe.reporting.figures import dots_and_bars, label_rows, rows_height, shown
from causalprobe.reporting.style import BLUE, GREY, legend, named, panels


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


def damage(parameters: pd.DataFrame, headline: str) -> Figure:
    rows = shown(parameters[parameters["parameter"] == "Delta"])
    rows = rows[rows["identified"] | (rows["reason"] == "fixed by the model")]
    figure, axes = panels(8, 3.8)
    ax = axes[0, 0]
    for dataset, own in rows.groupby("dataset"):
        if dataset not in (headline, arms.POOLED):
            named(
                ax.plot(own["delta"], own["mean"], color=GREY, linewidth=0.6, alpha=0.6)[0],
                "one dataset",
            )
    main = rows[rows["dataset"] == headline]
    band = ax.fill_between(
        main["delta"], main["ci_low"], main["ci_high"], color=BLUE, alpha=0.25, linewidth=0
    )
    named(band, "95% band")
    named(
        ax.plot(main["delta"], main["mean"], color=BLUE, marker="o", markersize=3)[0],
        "posterior mean",
    )
    named(
        ax.plot(main["delta"], main["plain"], "D", color="black", fillstyle="none")[0],
        "plain estimate",
    )
    _log_x(ax, main["delta"])
    ax.set(
        xlabel="δ, the length of a random move (log scale)", ylabel="Δ(δ), the share of damage done"
    )
    legend(figure, axes)
    return figure


def predictive(checks: pd.DataFrame) -> Figure:
    """`checks` are one dataset's posterior predictive rows, for both variants."""
    names = list(checks["statistic"].unique())
    figure, axes = panels(9, 1.3 + rows_height(names, 0.24, 50))
    ax = axes[0, 0]
    looks = style.series(["relaxed", "literal"])
    for shift, (variant, look) in zip((-0.17, 0.17), looks.items(), strict=True):
        rows = checks[checks["variant"] == variant]
        columns = ("predicted", "ci_low", "ci_high")
        rows = rows.assign(**{name: rows[name] - rows["observed"] for name in columns})
        dots_and_bars(
            ax,
            rows["statistic"].map(names.index).to_numpy(float) + shift,
            rows,
            columns,
            variant,
            **look,
        )
    ax.axvline(0, color=GREY, linewidth=0.8)
    label_rows(ax, names, 50)
    ax.set_xlabel("predicted less observed, with the 95% predictive interval")
    legend(figure, axes)
    return figure
