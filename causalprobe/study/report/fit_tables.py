"""The fit's tables as people read them."""

import numpy as np
import pandas as pd

from causalprobe.reporting.blocks import Table, intervals, number
from causalprobe.study.report.tables import SYMBOLS, with_datasets


def _posteriors(rows: pd.DataFrame) -> np.ndarray:
    """A prior is never printed as a finding."""
    return np.where(rows["identified"].astype(bool), intervals(rows, "mean"), "not identified")


def _new_template(rows: pd.DataFrame) -> dict[str, list[str]]:
    ends = rows.reindex(columns=["new_template_low", "new_template_high"]).to_numpy(float)
    cells = ["" if np.isnan(low) else f"[{number(low)}, {number(high)}]" for low, high in ends]
    return {"A new template [95%]": cells} if any(cells) else {}


def parameters(rows: pd.DataFrame, caption: str, folded: bool = False) -> Table:
    names = [
        f"Δ at δ = {number(row.delta)}"
        if row.parameter == "Delta"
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


def misses(rows: pd.DataFrame) -> Table:
    def share(part: pd.Series) -> str:
        return f"{int(part.sum())} of {len(part)}"

    cells = [
        (
            variant,
            stage,
            share(own.loc[~own["held_out"], "outside"]),
            share(own.loc[own["held_out"], "outside"]),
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
