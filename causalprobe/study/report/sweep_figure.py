"""The figure of `sweep`."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from causalprobe.reporting import style
from causalprobe.reporting.style import GREY, legend, named, panels

SWEEP_QUANTITIES = {
    "uuas": "the probe's UUAS",
    "subject_effect": "the subject's effect, β_s",
    "alpha": "the distractor's effect, α",
    "gamma": "the subspace's share, γ",
    "gap_change": "gap less the control's",
    "alpha_ratio": "α ratio to the control",
}


def sweep(table: pd.DataFrame) -> Figure:
    figure, axes = panels(10.5, 6, 2, 3)
    looks = style.series([name for name in table["intervention"].unique() if name])
    for ax, (quantity, title) in zip(axes.flat, SWEEP_QUANTITIES.items(), strict=True):
        own = table[table["quantity"] == quantity]
        # A ratio with no interval has a denominator near 0, and its value means nothing.
        values = own["estimate"].where(own["ci_low"].notna() | (quantity == "uuas"))
        groups = own.groupby("intervention", sort=False)
        for index, (name, rows) in enumerate(groups):
            look = looks.get(name, {"color": "black", "marker": "o"})
            x = rows["layer"] + min(0.09, 0.7 / len(groups)) * (index - (len(groups) - 1) / 2)
            interval = rows[["estimate", "ci_low", "ci_high"]]
            style.bars(ax, x, interval, look["color"], 1, upright=True)
            named(ax.plot(x, values[rows.index], markersize=4, linewidth=1, **look)[0], name)
        if quantity != "uuas":
            ax.axhline(quantity == "alpha_ratio", color=GREY, linewidth=0.6)
        if quantity == "alpha_ratio":  # one barely bounded interval would flatten the rest
            ax.set_ylim(np.fmin(0, 1.5 * values.min()), np.fmax(2, 1.5 * values.max()))
        ax.set(xlabel="layer", ylabel=title, xticks=table["layer"].unique())
    legend(figure, axes, 5)
    return figure
