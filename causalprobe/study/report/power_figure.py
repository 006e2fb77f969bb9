"""The figure of `power`."""

import pandas as pd
from matplotlib.figure import Figure

from causalprobe.reporting import style
from causalprobe.reporting.style import GREY, legend, named, panels, wrap
from causalprobe.study.samples.schema import FACTORS

MAX_ACROSS = 6  # panels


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
        block, column = divmod(names.index(name), across)
        ax = axes[block * len(draws) + draws.index(count), column]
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
