"""Result tables as people read them, for the report and the terminal alike."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from causalprobe.reporting.blocks import Table, intervals, number, p_values, verdicts
from causalprobe.settings import POOLED
from causalprobe.study.analysis.hypotheses import DISTANCES
from causalprobe.study.analysis.rules import GAP
from causalprobe.study.stored import Stored
from causalprobe.study.wording.plain import MOVES
from causalprobe.study.wording.summary import to_clear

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
    "Delta_paper": "Δ on the paper's scale",
}


SIZES = {
    "total": "the total effect of the distractor's word",
    "alpha": "α, the part through this layer's vector",
    "alpha_over_total": "α over the total",
    "gamma": "γ, the share of α inside the subspace",
}


def scope(dataset: str) -> str:
    return "all datasets" if dataset == POOLED else dataset


def with_datasets(
    caption: str, rows: pd.DataFrame, columns: dict, folded: bool = False, name: str = ""
) -> Table:
    """The dataset is shown only where the rows have more than one."""
    if rows["dataset"].nunique() > 1:
        columns = {"Dataset": rows["dataset"]} | columns
    return Table(
        caption, pd.DataFrame({title: list(x) for title, x in columns.items()}), folded, name
    )


def _rests_on(rows: pd.DataFrame, column: str, violated: Violated | None) -> dict[str, list[str]]:
    keys = zip(rows["dataset"], rows[column], strict=True)
    names = [", ".join((violated or {}).get(key, [])) for key in keys]
    return {RESTS_ON: names} if any(names) else {}


def answers(rows: pd.DataFrame) -> Table:
    columns = {
        "Question": rows["part"].str[:2].str.upper() + ". " + rows["question"],
        "Answer": rows["answer"],
        "Evidence": rows["sentence"],
    }
    return with_datasets("The answers", rows, columns)


def scales(metric: str) -> dict[str, str]:
    """The columns of comparisons.csv that hold a ratio, and what each is measured in."""
    if metric == "logit":
        return {"ratio": "in log-odds"}
    first = "in probability" if metric == "prob" else f"by {metric}"
    return {"ratio": first, "logit_ratio": "in log-odds"}


def _to_decide(row: pd.Series, margins: tuple[float, float], tests: int) -> float:
    """The multiple of the data that gives a direction, or else equivalence."""
    if not row["reason"].startswith("the gap"):  # it was withheld, and more data would not help
        return np.nan
    is_small = margins[0] < row["ratio"] < margins[1]
    return np.fmin(to_clear(row, [1], tests), to_clear(row, margins) if is_small else np.nan)


def alpha_ratios(rows: pd.DataFrame, stored: Stored) -> Table:
    """The gap rule's primary rows, small enough for a paper."""
    columns = {"Arm": [f"{x} ({MOVES[x]})" if x in MOVES else x for x in rows["intervention"]]}
    for name, title in scales(stored.samples["metric"]).items():
        if name in rows and rows[name].notna().any():
            columns[title.capitalize()] = intervals(rows, name, f"{name}_low", f"{name}_high")
    columns["Adjusted p"] = p_values(rows["p_adjusted"])
    needed = (_to_decide(row, stored.margins, len(rows)) for _, row in rows.iterrows())
    caption = (
        "Each move's pull (α) over that of a random move of the same length, with 95% intervals"
    )
    if stored.samples.get("second_scale"):
        caption += ". A verdict needs both scales to agree"
    return with_datasets(caption, rows, columns | verdicts(rows, needed), name="alpha-ratios")


def primary(rows: pd.DataFrame, stored: Stored) -> Table:
    """Of the primary comparisons, the gap rule's; the paper's rules only where it has no ratio."""
    gaps = rows[rows["rule"] == GAP.name]
    if gaps["ratio"].notna().any():
        return alpha_ratios(gaps, stored)
    columns = {"Arm": rows["intervention"], "Rule": rows["rule"]}
    columns |= {
        "Difference [95%]": intervals(rows, "estimate"),
        "Adjusted p": p_values(rows["p_adjusted"]),
    }
    return with_datasets("Primary comparisons", rows, columns | verdicts(rows), name="comparisons")


def rivals(rows: pd.DataFrame, folded: bool = False) -> Table:
    columns = {"Rival": rows["rival"]}
    for name, title in (("ratio", "Ratio [95%]"), ("logit_ratio", "In log-odds")):
        if rows[name].notna().any():
            columns[title] = intervals(rows, name, f"{name}_low", f"{name}_high")
    columns["Adjusted p"] = p_values(rows["p_adjusted"])
    caption = "match-subject's gap over each rival's" + ", by dataset" * folded
    return with_datasets(
        caption, rows, columns | verdicts(rows), folded, "" if folded else "rivals"
    )


def assumptions(rows: pd.DataFrame) -> Table:
    """One dataset's overall verdicts."""
    columns = {
        "Assumption": rows["assumption"],
        "Verdict": rows["verdict"],
        "Reason": rows["reason"],
    }
    caption = f"The assumptions, for {scope(rows['dataset'].iloc[0])}"
    return with_datasets(caption, rows, columns, name="assumptions")


def checks(rows: pd.DataFrame, caption: str) -> Table:
    columns = {"Assumption": rows["assumption"]}
    if not (rows["check"] == "overall").all():
        columns |= {
            "Check": rows["check"],
            "Estimate [95%]": intervals(rows, "estimate"),
            "Holm p": p_values(rows["p_adjusted"]),
        }
    columns |= {"Verdict": rows["verdict"], "Reason": rows["reason"]}
    return with_datasets(caption, rows, columns, folded=True)


def _radii(rows: pd.DataFrame) -> dict[str, list[str]]:
    labels = ["all" if np.isnan(r) else f"{r:g}" for r in rows["radius"].to_numpy(float)]
    return {"Radius": labels} if set(labels) - {"all"} else {}


def comparisons(rows: pd.DataFrame, caption: str, violated: Violated | None = None) -> Table:
    columns = {"Arm": rows["intervention"]} | _radii(rows)
    columns |= {"Rule": rows["rule"]} if rows["rule"].nunique() > 1 else {}
    columns["Difference [95%]"] = intervals(rows, "estimate")
    if rows["ratio"].notna().any():
        columns["α ratio [95%]"] = intervals(rows, "ratio", "ratio_low", "ratio_high")
    if rows["logit_ratio"].notna().any():
        columns["In log-odds"] = intervals(
            rows, "logit_ratio", "logit_ratio_low", "logit_ratio_high"
        )
    columns["Adjusted p"] = p_values(rows["p_adjusted"])
    primary = rows["primary"].all()
    columns |= {"Verdict": rows["verdict"], "Reason": rows["reason"]} if primary else verdicts(rows)
    if rows["a7_overturn"].notna().any():
        columns["Overturned if N₁ − N₀ exceeds"] = map(number, rows["a7_overturn"])
    return with_datasets(
        caption, rows, columns | _rests_on(rows, "rule", violated), folded=not primary
    )


def sizes(rows: pd.DataFrame) -> Table:
    rows = rows.dropna(subset="estimate")
    columns = {
        "Quantity": rows["quantity"].map(SIZES),
        "Estimate [95%]": intervals(rows, "estimate"),
    }
    return with_datasets("The distractor's effect, as plain estimates", rows, columns, name="sizes")


def spread(rows: pd.DataFrame) -> Table:
    columns = {"Arm": "intervention", "Factor": "factor", "Level": "level", "Items": "items"}
    ratios = {"Ratio": "ratio", "In log-odds": "logit_ratio", "Ratio without it": "ratio_without"}
    cells = {title: rows[name] for title, name in columns.items()}
    cells |= {title: rows[name].map(number) for title, name in ratios.items()}
    cells["Verdict without it"] = rows["verdict_without"].replace("inconclusive", "none")
    return Table("Each α ratio by level, and with that level left out", pd.DataFrame(cells), True)


def differences(rows: pd.DataFrame) -> Table:
    columns = {
        "Parameter": (rows["parameter"].map(SYMBOLS) + " " + rows["intervention"]).str.strip(),
        "This run": map(number, rows["value"]),
        "The other": map(number, rows["other_value"]),
        "Difference [95%]": intervals(rows, "estimate"),
        "Adjusted p": p_values(rows["p_adjusted"]),
        "Verdict": rows["verdict"],
        "Reason": rows["reason"],
    }
    shared = f"{rows['shared_items'].iloc[0]:,} shared items are paired; ratios are at shared radii"
    return with_datasets(f"Against the other run ({shared})", rows, columns)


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
    caption = (
        "Conventional two-sided tests of the same differences, ignoring the factors and unadjusted"
    )
    return with_datasets(caption, rows, columns, folded=True)


def hypotheses(rows: pd.DataFrame, caption: str, folded: bool) -> Table:
    columns = {
        "Hypothesis": rows["hypothesis"],
        "Slope of": rows["outcome"],
        "On": rows["distance"].map(DISTANCES),
        "Predicted": rows["predicted_sign"].map({1: "positive", -1: "negative"}),
        "Slope [95%]": intervals(rows, "estimate"),
        "Adjusted p": p_values(rows["p_adjusted"]),
        **verdicts(rows),
    }
    return with_datasets(caption, rows, columns, folded)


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
    return with_datasets(caption, rows, columns, folded)
