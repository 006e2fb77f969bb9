"""Result tables as people read them, for the report and the terminal alike."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from causalprobe.arms import POOLED
from causalprobe.reporting.blocks import Table, intervals, number, p_values
from causalprobe.study.hypotheses import DISTANCES

Violated = Mapping[tuple[str, str], list[str]]
RESTS_ON = "Rests on violated"
SYMBOLS = {
    "alpha": "α",
    "gamma": "γ",
    "epsilon": "ε",
    "ceiling": "c",
    "alpha_ratio": "α ratio",
    "alpha_arm": "α",
    "Delta": "Δ",
}


def scope(dataset: str) -> str:
    return "all datasets" if dataset == POOLED else dataset


def _table(
    caption: str, rows: pd.DataFrame, columns: dict, folded: bool = False, style: str = ""
) -> Table:
    """The dataset is shown only where the rows have more than one."""
    if rows["dataset"].nunique() > 1:
        columns = {"Dataset": rows["dataset"]} | columns
    return Table(
        caption, pd.DataFrame({name: list(x) for name, x in columns.items()}), folded, style
    )


def _rests_on(rows: pd.DataFrame, column: str, violated: Violated | None) -> dict[str, list[str]]:
    if violated is None:
        return {}
    return {
        RESTS_ON: [
            ", ".join(violated.get(key, []))
            for key in zip(rows["dataset"], rows[column], strict=True)
        ]
    }


def answers(
    rows: pd.DataFrame, violated: Violated | None = None, *, evidence: bool = True
) -> Table:
    columns = {
        "Question": rows["part"].str[:2].str.upper() + ". " + rows["question"],
        "Answer": rows["answer"],
    }
    columns |= {"Evidence": rows["sentence"]} if evidence else {}
    return _table("The answers", rows, columns | _rests_on(rows, "part", violated), style="answers")


def grid(assumptions: pd.DataFrame) -> Table:
    overall = assumptions[assumptions["check"] == "overall"]
    wide = overall.pivot(index="dataset", columns="assumption", values="verdict")
    wide = wide.loc[overall["dataset"].unique(), overall["assumption"].unique()]
    cells = wide.rename_axis(index="Dataset", columns=None).reset_index(allow_duplicates=True)
    return Table("The assumptions, by dataset", cells, style="grid")


def checks(rows: pd.DataFrame, caption: str, folded: bool = True) -> Table:
    overall = (rows["check"] == "overall").all()
    columns = {"Assumption": rows["assumption"]}
    if not overall:
        columns |= {
            "Check": rows["check"],
            "Estimate [95%]": intervals(rows, "estimate"),
            "Holm p": p_values(rows["p_adjusted"]),
        }
    return _table(
        caption, rows, columns | {"Verdict": rows["verdict"], "Reason": rows["reason"]}, folded
    )


def _radii(rows: pd.DataFrame) -> dict[str, list[str]]:
    labels = ["all" if np.isnan(r) else f"{r:g}" for r in rows["radius"].to_numpy(float)]
    return {"Radius": labels} if set(labels) - {"all"} else {}


def comparisons(
    rows: pd.DataFrame, caption: str, violated: Violated | None = None, *, reasons: bool = True
) -> Table:
    columns = {"Arm": rows["intervention"]} | _radii(rows)
    columns |= {"Rule": rows["rule"]} if rows["rule"].nunique() > 1 else {}
    columns["Difference [95%]"] = intervals(rows, "estimate")
    if rows["ratio"].notna().any():
        columns["α ratio [95%]"] = intervals(rows, "ratio", "ratio_low", "ratio_high")
    columns |= {"Adjusted p": p_values(rows["p_adjusted"]), "Verdict": rows["verdict"]}
    if rows["a7_overturn"].notna().any():
        columns["Overturned if N₁ − N₀ exceeds"] = map(number, rows["a7_overturn"])
    columns |= {"Reason": rows["reason"]} if reasons else {}
    return _table(
        caption, rows, columns | _rests_on(rows, "rule", violated), folded=not rows["primary"].all()
    )


def conventional(rows: pd.DataFrame) -> Table:
    columns = {
        "Arm": rows["intervention"],
        "Rule": rows["rule"],
        "Clustered p": p_values(rows["p_value"]),
    }
    for title, name in (
        ("Paired t p", "p_t"),
        ("Wilcoxon p", "p_wilcoxon"),
        ("McNemar p", "p_mcnemar"),
    ):
        columns[title] = p_values(rows[f"{name}_ignoring_lemmas"])
    columns["Hedges' g"] = map(number, rows["hedges_g_ignoring_lemmas"])
    caption = "Conventional two-sided tests of the same differences, ignoring lemmas and unadjusted"
    return _table(caption, rows, columns, folded=True)


def hypotheses(rows: pd.DataFrame, caption: str, folded: bool) -> Table:
    columns = {
        "Hypothesis": rows["hypothesis"],
        "Slope of": rows["outcome"],
        "On": rows["distance"].map(DISTANCES),
        "Predicted": rows["predicted_sign"].map({1: "positive", -1: "negative"}),
        "Slope [95%]": intervals(rows, "estimate"),
        "Adjusted p": p_values(rows["p_adjusted"]),
        "Verdict": rows["verdict"],
    }
    return _table(caption, rows, columns, folded)


def _posteriors(rows: pd.DataFrame) -> np.ndarray:
    """A prior is never printed as a finding."""
    return np.where(rows["identified"].astype(bool), intervals(rows, "mean"), "not identified")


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
        "Plain estimate [95%]": intervals(rows, "plain", "plain_low", "plain_high"),
        "R-hat": [number(x, 4) for x in rows["r_hat"]],
        "Bulk ESS": [number(x, 1) for x in rows["ess_bulk"]],
    }
    return _table(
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
    return _table("α and γ under each variant and width of prior", rows, columns)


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


def words(rows: pd.DataFrame, caption: str, folded: bool) -> Table:
    columns = {
        "Dataset": rows["dataset"],  # the top rows may all be from one of several
        "Metric": rows["metric"],
        "Word": rows["word"],
        "Errors": [
            f"{k:g} of {n:g}" for k, n in zip(rows["errors"], rows["sentences"], strict=True)
        ],
        "PMI [95%]": intervals(rows, "pmi"),
    }
    return _table(caption, rows, columns, folded)
