"""The figures of `patch`, from the rows of effects.csv."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from causalprobe.patching.settings import WHOLE
from causalprobe.patching.verdicts import SHARE_MARGIN, Use
from causalprobe.patching.wording import first_dataset
from causalprobe.reporting import family_figures, style
from causalprobe.reporting.family_figures import MAX_PANELS, Mark
from causalprobe.reporting.style import GREY, legend, named, panels, wrap

EFFECT = "effect on the logit difference"
_MARKS = (
    Mark([Use.USED], "o", "used: beyond the margin"),
    Mark([Use.UNUSED], "_", "unused: within the margin"),
)


def _panels_by(rows: pd.DataFrame, column: str, value: str) -> pd.DataFrame:
    rows = rows[rows[column].isin(rows[column].unique()[:MAX_PANELS])]
    regions = pd.Categorical(rows["region"], rows["region"].unique())
    return rows.assign(
        condition=rows[column], estimate=rows[value], region=regions, head=rows["index"]
    )


def effect_map(effects: pd.DataFrame) -> Figure:
    whole = effects[effects["subspace"] == WHOLE]
    component = whole["component"].iloc[0]
    if component == "neurons":
        rows = first_dataset(whole).rename(columns={"index": "neuron", "effect": "estimate"})
        return family_figures.forest(
            rows.assign(condition=""), ["layer", "region", "neuron"], EFFECT, None
        )
    if component == "heads":
        rows, by = _panels_by(first_dataset(whole), "region", "effect"), ["head", "layer"]
    else:
        rows, by = _panels_by(whole, "dataset", "effect"), ["region", "layer"]
    return family_figures.heat_map(rows, by, EFFECT, _MARKS)


def attention(effects: pd.DataFrame) -> Figure:
    rows = _panels_by(first_dataset(effects), "region", "attention")
    return family_figures.heat_map(rows, ["head", "layer"], "attention from the prediction", _MARKS)


def shares(effects: pd.DataFrame) -> Figure:
    rows = first_dataset(effects[effects["subspace"] != WHOLE].dropna(subset="share"))
    regions = rows["region"].unique()[:MAX_PANELS]
    looks = style.series(list(rows["subspace"].unique()))
    layers = sorted(effects["layer"].unique())
    figure, axes = panels(8, 0.9 + 2.3 * len(regions), len(regions), sharex=True)
    for ax, region in zip(axes.flat, regions, strict=True):
        named(ax.axhspan(-SHARE_MARGIN, SHARE_MARGIN, color=GREY, alpha=0.1, linewidth=0), "margin")
        ax.axhline(1, color="black", linewidth=0.6)
        for place, (name, look) in enumerate(looks.items()):
            own = rows[(rows["region"] == region) & (rows["subspace"] == name)]
            x = np.searchsorted(layers, own["layer"]) + 0.5 * ((place + 0.5) / len(looks) - 0.5)
            ends = own[["share", "share_low", "share_high"]]
            style.bars(ax, x, ends, look["color"], 1.4, upright=True)
            named(ax.plot(x, own["share"], linestyle="", markersize=5, **look)[0], name)
            (chance,) = ax.plot(x, own["random_share"], "_", color="black", markersize=8)
            named(chance, "random subspaces of that rank")
        ax.set(title=wrap(region, 60), ylabel="share of the whole\nvector's effect")
    ax.set_xticks(range(len(layers)), map(str, layers))
    ax.set(xlabel="layer", xlim=(-0.6, len(layers) - 0.4))
    legend(figure, axes)
    return figure
