"""The figures of `patch`, from the rows of effects.csv."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from causalprobe.patching.settings import OF_HEADS, WHOLE
from causalprobe.patching.verdicts import SHARE_MARGIN, Use
from causalprobe.patching.wording import first_dataset
from causalprobe.reporting import family_figures, style
from causalprobe.reporting.family_figures import MAX_PANELS, Mark
from causalprobe.reporting.style import GREY, legend, named, panels, wrap

EFFECT = "effect on the logit difference"
_PRESENT = "present"
_MARKS = (
    Mark([Use.USED], "o", "used: beyond the margin"),
    Mark([_PRESENT], "+", "present, size not settled"),
    Mark([Use.UNUSED], "_", "unused: within the margin"),
)


def _blocks(rows: pd.DataFrame) -> pd.Series:
    """As in L9, or L9.mlp."""
    return rows["site"].str.replace(r"H\d+", "", regex=True)


def _panels_by(rows: pd.DataFrame, column: str, value: str) -> pd.DataFrame:
    panel = rows[column]
    if rows["direction"].nunique() > 1:
        panel = rows["direction"] + ": " + panel
    is_present = (rows["sign"] != "") & ~rows["verdict"].isin([Use.USED, Use.UNUSED])
    rows = rows.assign(
        condition=panel,
        estimate=rows[value],
        verdict=rows["verdict"].mask(is_present, _PRESENT),
        region=pd.Categorical(rows["region"], rows["region"].unique()),
        block=pd.Categorical(_blocks(rows), _blocks(rows.sort_values("layer")).unique()),
        head=pd.Categorical(
            "H" + rows["index"].astype(str),
            [f"H{x}" for x in sorted(rows["index"].dropna().unique())],
        ),
    )
    return rows[panel.isin(panel.unique()[:MAX_PANELS])]


def effect_map(effects: pd.DataFrame) -> Figure:
    whole = effects[effects["subspace"] == WHOLE]
    components = set(whole["component"])
    if len(components) > 1 or "neurons" in components:
        rows = first_dataset(whole)
        rows = rows.assign(estimate=rows["effect"], condition=rows["direction"])
        return family_figures.forest(rows, ["site", "region"], EFFECT, None)
    if components & set(OF_HEADS):
        rows, by = _panels_by(first_dataset(whole), "region", "effect"), ["head", "block"]
    else:
        rows, by = _panels_by(whole, "dataset", "effect"), ["region", "block"]
    return family_figures.heat_map(rows, by, EFFECT, _MARKS)


def attention(effects: pd.DataFrame) -> Figure:
    rows = _panels_by(first_dataset(effects).dropna(subset="attention"), "region", "attention")
    return family_figures.heat_map(rows, ["head", "block"], "attention from the prediction", _MARKS)


def shares(effects: pd.DataFrame) -> Figure:
    rows = first_dataset(effects[effects["subspace"] != WHOLE].dropna(subset="share"))
    rows = _panels_by(rows, "region", "share")
    regions = rows["condition"].unique()
    looks = style.series(list(rows["subspace"].unique()))
    sites = effects.drop_duplicates("layer").sort_values("layer")
    layers = sites["layer"].tolist()
    figure, axes = panels(8, 0.9 + 2.3 * len(regions), len(regions), sharex=True)
    for ax, region in zip(axes.flat, regions, strict=True):
        named(ax.axhspan(-SHARE_MARGIN, SHARE_MARGIN, color=GREY, alpha=0.1, linewidth=0), "margin")
        ax.axhline(1, color="black", linewidth=0.6)
        for place, (name, look) in enumerate(looks.items()):
            own = rows[(rows["condition"] == region) & (rows["subspace"] == name)]
            x = np.searchsorted(layers, own["layer"]) + 0.5 * ((place + 0.5) / len(looks) - 0.5)
            ends = own[["share", "share_low", "share_high"]]
            style.bars(ax, x, ends, look["color"], 1.4, upright=True)
            named(ax.plot(x, own["share"], linestyle="", markersize=5, **look)[0], name)
            (chance,) = ax.plot(x, own["random_share"], "_", color="black", markersize=8)
            named(chance, "random subspaces of that rank")
        ax.set(title=wrap(region, 60), ylabel="share of the whole\nvector's effect")
    ax.set_xticks(range(len(layers)), sites["site"], rotation=90 * (len(layers) > 8))
    ax.set(xlim=(-0.6, len(layers) - 0.4))
    legend(figure, axes)
    return figure
