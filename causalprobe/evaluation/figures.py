"""The figure of `evaluate`."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from causalprobe.reporting import style
from causalprobe.reporting.family_figures import MAX_ROWS
from causalprobe.reporting.style import legend, named, panels, wrap


def error_rates(errors: pd.DataFrame) -> Figure:
    """A row for each of the hardest conditions, and a mark for each model."""
    conditions = errors.groupby("condition")["error"].max().nlargest(MAX_ROWS).index
    looks = style.series(list(errors["model"].unique()))
    height = style.row_height(conditions, 30, 0.12 + 0.12 * len(looks)) * len(conditions)
    figure, axes = panels(6, 1.4 + height)
    ax = axes[0, 0]
    for index, (model, look) in enumerate(looks.items()):
        rows = errors[errors["model"] == model].set_index("condition").reindex(conditions)
        y = np.arange(len(rows)) + 0.7 / len(looks) * (index - (len(looks) - 1) / 2)
        style.bars(ax, y, rows[["error", "ci_low", "ci_high"]], look["color"], 1.4, upright=False)
        named(ax.plot(rows["error"], y, linestyle="", markersize=5, **look)[0], model)
    ax.set_yticks(range(len(conditions)), [wrap(name, 30) for name in conditions])
    ax.set(ylim=(len(conditions) - 0.4, -0.6), xlabel="error, with its 95% interval")
    if (count := errors["condition"].nunique()) > len(conditions):
        ax.set_title(f"The {len(conditions)} highest of {count:,}")
    legend(figure, axes)
    return figure
