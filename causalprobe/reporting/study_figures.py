"""The figures of `sweep`, `power` and `probe eval`."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Arc

from causalprobe.reporting import style
from causalprobe.reporting.style import BLUE, GREY, VERMILION, legend, named, panels, wrap
from causalprobe.store.schema import FACTORS

SWEEP_QUANTITIES = {
    "uuas": "the probe's UUAS",
    "subject_effect": "the subject's effect, β_s",
    "alpha": "the distractor's effect, α",
    "gamma": "the subspace's share, γ",
    "gap_change": "gap less the control's",
    "alpha_ratio": "α ratio to the control",
}
MAX_ACROSS = 6  # panels
Edges = Collection[tuple[int, int]]


def sweep(table: pd.DataFrame) -> Figure:
    figure, axes = panels(10.5, 6, 2, 3)
    looks = style.series([name for name in table["intervention"].unique() if name])
    for ax, (quantity, title) in zip(axes.flat, SWEEP_QUANTITIES.items(), strict=True):
        groups = table[table["quantity"] == quantity].groupby("intervention", sort=False)
        for index, (name, rows) in enumerate(groups):
            look = looks.get(name, {"color": "black", "marker": "o"})
            x = rows["layer"] + min(0.09, 0.7 / len(groups)) * (index - (len(groups) - 1) / 2)
            # A ratio with no interval has a denominator near 0, and its value means nothing.
            y = rows["estimate"].where(rows["ci_low"].notna() | (quantity == "uuas"))
            style.bars(
                ax, x, rows[["estimate", "ci_low", "ci_high"]], look["color"], 1, upright=True
            )
            named(ax.plot(x, y, markersize=4, linewidth=1, **look)[0], name)
        if quantity != "uuas":
            ax.axhline(quantity == "alpha_ratio", color=GREY, linewidth=0.6)
        if quantity == "alpha_ratio":  # one barely bounded interval would flatten the rest
            values = table.loc[
                (table["quantity"] == quantity) & table["ci_low"].notna(), "estimate"
            ]
            ax.set_ylim(min([0, *(1.5 * values)]), max([2, *(1.5 * values)]))
        ax.set(xlabel="layer", ylabel=title, xticks=table["layer"].unique())
    legend(figure, axes, 5)
    return figure


def power(table: pd.DataFrame, target: float) -> Figure:
    names, draws = list(table["intervention"].unique()), sorted(table["draws"].unique())
    across = min(len(names), MAX_ACROSS)
    down = -(-len(names) // across) * len(draws)
    size = (max(7, 2.3 * across), 1.2 + 2.2 * down)
    figure, axes = panels(*size, down, across, sharex=True, sharey=True)
    levels = table.columns.intersection([f"{name}s" for name in FACTORS])
    table = table.assign(
        lemmas=[
            ", ".join(f"{count} {name}" for name, count in row.items() if count > 1)
            or "items alone"
            for _, row in table[levels].iterrows()
        ]
    )
    looks = style.series(list(table["lemmas"].unique()))
    for (name, count, lemmas), rows in table.groupby(
        ["intervention", "draws", "lemmas"], sort=False
    ):
        band, column = divmod(names.index(name), across)
        ax = axes[band * len(draws) + draws.index(count), column]
        named(
            ax.errorbar(
                rows["items"], rows["power"], rows["mc_error"], markersize=4, **looks[lemmas]
            ),
            lemmas,
        )
        ax.axhline(target, color=GREY, linewidth=0.6)
        ax.set(title=wrap(f"{name}, {count} draws", 24), xscale="log", ylim=(0, 1.03))
    ticks = sorted(table["items"].unique())
    axes[0, 0].set_xticks(ticks, map(str, ticks))
    axes[0, 0].minorticks_off()
    for column in axes.T:
        used = [ax for ax in column if ax.has_data()]
        for ax in set(column) - set(used):
            ax.axis("off")
        used[-1].set_xlabel("items a dataset")
        used[-1].tick_params(labelbottom=True)
    for ax in axes[:, 0]:
        ax.set_ylabel("power")
    legend(figure, axes)
    return figure


def trees(examples: Sequence[tuple[Sequence[str], Edges, Edges]]) -> Figure:
    """Each sentence's words, with its gold edges above them and the predicted ones below."""
    figure, axes = panels(11, 0.4 + 2.2 * len(examples), len(examples))
    for ax, (words, gold, predicted) in zip(axes[:, 0], examples, strict=True):
        for position, word in enumerate(words):
            ax.text(position, 0, wrap(word, 15), ha="center", va="center", size=8)
        for edges, side in ((gold, 1), (predicted, -1)):
            for a, b in edges:
                look = ("gold", "black", "-") if side > 0 else ("predicted, right", BLUE, "-")
                label, color, line = (
                    look if (a, b) in gold else ("predicted, wrong", VERMILION, "--")
                )
                start = 90 - 90 * side
                height = 1.7 * np.sqrt((b - a) / len(words))
                arc = Arc(
                    ((a + b) / 2, 0.12 * side),
                    b - a,
                    height,
                    theta1=start,
                    theta2=start + 180,
                    color=color,
                    linestyle=line,
                )
                named(ax.add_patch(arc), label)
        ax.set(xlim=(-0.6, len(words) - 0.4), ylim=(-1, 1))
        ax.axis("off")
    legend(figure, axes)
    return figure


def depths(examples: Sequence[tuple[Sequence[str], np.ndarray, np.ndarray]]) -> Figure:
    figure, axes = panels(11, 0.4 + 2.2 * len(examples), len(examples))
    for ax, (words, gold, predicted) in zip(axes[:, 0], examples, strict=True):
        named(ax.plot(gold, "o-", color="black")[0], "gold depth")
        named(ax.plot(predicted, "s--", color=BLUE)[0], "predicted, ‖Bh‖²")
        ax.set_xticks(range(len(words)), [wrap(word, 15) for word in words], size=8)
        ax.set_ylabel("depth")
    legend(figure, axes)
    return figure
