"""The fit's tables as people read them."""

from typing import Any

import numpy as np
import pandas as pd

from causalprobe.reporting.blocks import Table, intervals, number, rounded
from causalprobe.settings import POOLED
from causalprobe.study.report.tables import SYMBOLS, with_datasets


def curve_name(parameters: pd.DataFrame) -> str:
    """The logistic variant has no Δ on the paper's scale, and nor have results in earlier formats."""
    has_it = parameters.loc[parameters["parameter"] == "Delta_paper", "mean"].notna().any()
    return "Delta_paper" if has_it else "Delta"


def headline_rows(parameters: pd.DataFrame, headline: str) -> pd.DataFrame:
    """Without the curves, and without a pooled c, which need describe no dataset."""
    rows = parameters[(parameters["dataset"] == headline) & parameters["delta"].isna()]
    return rows[rows["parameter"] != "ceiling"] if headline == POOLED else rows


def _brief(row: Any) -> str:
    if row.sd <= 1e-12:
        return f"{row.mean:g}"
    if not row.identified:
        return "not identified"
    return "{} [{}, {}]".format(*rounded(row.mean, row.ci_low, row.ci_high))


def by_dataset(parameters: pd.DataFrame, shown_radii: int = 3) -> Table:
    """α, γ and c, and Δ at a few radii that end with the farthest."""
    if parameters["dataset"].nunique() == 2:
        parameters = parameters[parameters["dataset"] != POOLED]
    curve = curve_name(parameters)
    parts = {SYMBOLS[x]: parameters["parameter"] == x for x in ("alpha", "gamma", "ceiling")}
    radii = parameters.dropna(subset="delta").drop_duplicates("radius")
    for at in np.array_split(np.arange(len(radii)), shown_radii):
        for radius, delta in radii[["radius", "delta"]].iloc[at[-1:]].to_numpy():
            is_there = (parameters["parameter"] == curve) & (parameters["radius"] == radius)
            parts[f"Δ({delta:.3g})"] = is_there
    cells = {name: list(map(_brief, parameters[x].itertuples())) for name, x in parts.items()}
    datasets = parameters["dataset"].unique()
    cells["c"] = [
        cell if name != POOLED else "" for name, cell in zip(datasets, cells["c"], strict=True)
    ]
    caption = f"α, γ, c and {SYMBOLS[curve].replace('Δ', 'Δ(δ)')}, by dataset, with 95% intervals"
    return Table(caption, pd.DataFrame({"Dataset": datasets} | cells), name="datasets")


def _posteriors(rows: pd.DataFrame) -> np.ndarray:
    """A prior is never printed as a finding."""
    return np.where(rows["identified"].astype(bool), intervals(rows, "mean"), "not identified")


def _new_template(rows: pd.DataFrame) -> dict[str, list[str]]:
    ends = rows.reindex(columns=["new_template_low", "new_template_high"]).to_numpy(float)
    cells = ["" if np.isnan(low) else f"[{number(low)}, {number(high)}]" for low, high in ends]
    return {"A new template [95%]": cells} if any(cells) else {}


def parameters(rows: pd.DataFrame, caption: str, folded: bool = False) -> Table:
    names = [
        f"{SYMBOLS[row.parameter]} at δ = {number(row.delta)}"
        if pd.notna(row.delta)
        else f"{SYMBOLS[row.parameter]} {row.intervention}".strip()
        for row in rows.itertuples()
    ]
    fixed = (rows["sd"] <= 1e-12).to_numpy()
    columns = {
        "Parameter": names,
        "Posterior [95%]": np.where(fixed, [f"{x:g}" for x in rows["mean"]], _posteriors(rows)),
        **_new_template(rows),
        "Plain estimate [95%]": intervals(rows, "plain", "plain_low", "plain_high"),
        "R-hat": [number(x, 4) for x in rows["r_hat"]],
        "Bulk ESS": [number(x, 1) for x in rows["ess_bulk"]],
    }
    return with_datasets(
        caption, rows, columns | ({"Note": rows["reason"]} if rows["reason"].any() else {}), folded
    )


def sensitivity(rows: pd.DataFrame) -> Table:
    columns = {
        "Variant": rows["variant"],
        "Priors": rows["priors"],
        "Parameter": rows["parameter"].map(SYMBOLS),
        "Posterior [95%]": _posteriors(rows),
        "Converged": np.where(rows["converged"], "yes", "no"),
    }
    return with_datasets("α and γ under each variant and width of prior", rows, columns)


def models(rows: pd.DataFrame) -> Table:
    columns = {
        "Held out": rows["held_out"] + "s",
        "Variant": rows["variant"],
        "Score": [number(score) for score in rows["score"]],
        "Less the best [95%]": np.where(rows["difference"] < 0, intervals(rows, "difference"), "0"),
        "Score on far moves": [number(score) for score in rows["far_score"]],
    }
    caption = "The variants' scores on held-out items: minus the mean squared error, in probability"
    return Table(caption, pd.DataFrame(columns))


def _share(outside: pd.Series) -> str:
    return f"{int(outside.sum())} of {len(outside)}"


def misses(rows: pd.DataFrame) -> Table:
    cells = [
        (
            variant,
            stage,
            _share(own.loc[~own["held_out"], "outside"]),
            _share(own.loc[own["held_out"], "outside"]),
        )
        for (variant, stage), own in rows.groupby(["variant", "stage"], sort=False)
    ]
    caption = "Observed means outside their 95% predictive interval (about 1 in 20 should be)"
    return Table(
        caption,
        pd.DataFrame(
            cells, columns=["Variant", "Predicted from the", "Fitted means", "Held-out means"]
        ),
    )


def item_misses(rows: pd.DataFrame) -> Table:
    rows = rows.assign(Contrast=rows["parameter"].map(SYMBOLS))
    cells = rows.pivot_table("outside", "Contrast", "statistic", _share, sort=False)
    caption = "Checks of the items outside their 95% predictive interval (about 1 in 20 should be)"
    return Table(caption, cells.rename(columns=str.capitalize).reset_index())
