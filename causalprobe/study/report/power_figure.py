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
    levels = table.filter([f"{name}s" for name in FACTORS]).iterrows()
    sizes = [", ".join(f"{n} {x}" for x, n in row.items() if n > 1) for _, row in levels]
    table = table.assign(size=[size or "items alone" for size in sizes])
    looks = style.series(list(table["size"].unique()))
    for (name, count, label), rows in table.groupby(["intervention", "draws", "size"], sort=False):
        block, column = divmod(names.index(name), across)
        ax = axes[block * len(draws) + draws.index(count), column]
        points = rows["items"], rows["power"], rows["mc_error"]
        named(ax.errorbar(*points, markersize=4, **looks[label]), label)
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
