"""The dose curve over the references' range, with the damage beneath it."""

import pandas as pd
from matplotlib.figure import Figure

from causalprobe.inference.families import DIRECTED
from causalprobe.reporting import style
from causalprobe.reporting.style import BLUE, GREY, ORANGE, named

MAX_SITES = 6


def doses(rows: pd.DataFrame, *, is_contrast: bool) -> Figure:
    largest = rows["effect"].abs().fillna(0).groupby(rows["site"]).max().nlargest(MAX_SITES)
    sites = rows[rows["site"].isin(largest.index)].groupby("site", sort=False)
    figure, axes = style.panels(3 + 2 * len(sites), 5.4, 2, len(sites), sharex=True, sharey="row")
    kinds = [("isotropic", GREY, "random directions"), ("random", ORANGE, "flipped pairs")]
    for (site, own), (above, below) in zip(sites, axes.T, strict=True):
        curve = own.set_index("dose").select_dtypes("number")
        curve = curve.reindex(sorted({0, *curve.index}), fill_value=0.0)
        for name, color, label in kinds[: 1 + is_contrast]:
            ends = curve[f"{name}_low"], curve[f"{name}_high"]
            named(above.fill_between(curve.index, *ends, color=color, alpha=0.3, lw=0), label)
            below.plot(curve[f"{name}_damage"], "--", color=color)
        style.bars(above, own["dose"], own[["effect", "ci_low", "ci_high"]], BLUE, 1, upright=True)
        for ax, column in ((above, "effect"), (below, "damage")):
            named(ax.plot(curve[column], "o-", color=BLUE, mfc="white")[0], "the vector")
        clear = own[own["verdict"].isin(DIRECTED)]
        named(above.plot(clear["dose"], clear["effect"], "o", color=BLUE)[0], "higher or lower")
        above.set_title(site)
        below.set_xlabel("dose")
    axes[0, 0].set_ylabel("effect on the logit difference")
    axes[1, 0].set_ylabel("damage (nats)")
    style.legend(figure, axes)
    return figure
