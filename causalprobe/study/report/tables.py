"""Result tables as people read them, for the report and the terminal alike."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from causalprobe.reporting.blocks import Table, Text, intervals, number, p_values, verdicts
from causalprobe.settings import POOLED
from causalprobe.study.analysis.hypotheses import DISTANCES
from causalprobe.study.analysis.rules import GAP
from causalprobe.study.stored import Stored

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


def alpha_ratios(rows: pd.DataFrame, stored: Stored) -> Table:
    """The gap rule's primary rows, small enough for a paper."""
    metric, columns = stored.samples["metric"], {"Arm": rows["intervention"]}
    for name, title in scales(metric).items():
        if rows[name].notna().any():
            columns[title.capitalize()] = intervals(rows, name, f"{name}_low", f"{name}_high")
    columns["Verdict"] = rows["verdict"].replace("inconclusive", "none")
    if stored.outdated:
        rule = "They hold the templates fixed, and may be wrong"
    elif stored.samples["second_scale"]:
        rule = "A verdict needs the same result in probability and in log-odds, after Holm's correction"
    else:
        rule = "Verdicts are on this one scale, after Holm's correction"
    caption = (
        f"Each arm's gap over that of a random move of the same length, with 95% intervals. {rule}"
    )
    return with_datasets(caption, rows, columns, name="alpha-ratios")


def rivals(rows: pd.DataFrame, folded: bool = False) -> Table:
    columns = {"Rival": rows["rival"]}
    for name, title in (("ratio", "Ratio [95%]"), ("logit_ratio", "In log-odds")):
        if rows[name].notna().any():
            columns[title] = intervals(rows, name, f"{name}_low", f"{name}_high")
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


def in_brief(rows: pd.DataFrame) -> Table:
    """Of the primary comparisons, those that fit a terminal: the paper's rules only without a gap."""
    if len(gaps := rows[rows["rule"] == GAP.name]):
        sizes = {"α ratio [95%]": intervals(gaps, "ratio", "ratio_low", "ratio_high")}
        rows, caption = gaps, "Each move's pull (α) over a random move's"
    else:
        sizes = {"Rule": rows["rule"], "Difference [95%]": intervals(rows, "estimate")}
        caption = "Primary comparisons"
    return with_datasets(caption, rows, {"Arm": rows["intervention"]} | sizes | verdicts(rows))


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


def coverage(rows: pd.DataFrame) -> list[Text]:
    """What the rows generalise over; nothing for stored results that did not record it."""
    if "covers" not in rows or not len(rows := rows[rows["covers"] != ""]):
        return []
    covers, fixed = rows["covers"].iloc[0], rows["held_fixed"].iloc[0]
    aside = f" They hold fixed, and so say nothing of another: {fixed}." if fixed else ""
    return [Text(f"Tests and intervals generalise over these factors (levels): {covers}.{aside}")]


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
