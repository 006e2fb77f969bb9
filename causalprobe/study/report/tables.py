"""Result tables as people read them, for the report and the terminal alike."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from causalprobe.reporting.blocks import Table, intervals, number, p_values, verdicts
from causalprobe.settings import POOLED
from causalprobe.study.analysis.hypotheses import DISTANCES
from causalprobe.study.stored import Stored
from causalprobe.study.wording.plain import MOVES
from causalprobe.study.wording.summary import to_clear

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
CONVENTIONAL = {
    "p_t_ignoring_lemmas": "Paired t p",
    "p_wilcoxon_ignoring_lemmas": "Wilcoxon p",
    "p_mcnemar_ignoring_lemmas": "McNemar p",
    "hedges_g_ignoring_lemmas": "Hedges' g",
}
# A column's title is its name, and its cells are its values, but for these.
TITLES = CONVENTIONAL | {
    "p_value": "Clustered p",
    "intervention": "Arm",
    "logit_ratio": "In log-odds",
    "p_adjusted": "Adjusted p",
    "a7_overturn": "Overturned if N₁ − N₀ exceeds",
    "violated": "Rests on violated",
    "ratio_without": "Ratio without it",
    "verdict_without": "Verdict without it",
    "value": "This run",
    "other_value": "The other",
    "outcome": "Slope of",
    "distance": "On",
    "predicted_sign": "Predicted",
    "sentence": "Evidence",
}
# What lies between ci_low and ci_high, by the names that it is shown under.
WITH_CI = {"estimate": "estimate", "difference": "estimate", "slope": "estimate", "PMI": "pmi"}
LABELS: dict[str, dict] = {
    "parameter": SYMBOLS,
    "quantity": SIZES,
    "distance": DISTANCES,
    "predicted_sign": {1: "positive", -1: "negative"},
}


def scope(dataset: str) -> str:
    return "all datasets" if dataset == POOLED else dataset


def with_datasets(
    caption: str, rows: pd.DataFrame, columns: dict, folded: bool = False, name: str = ""
) -> Table:
    """The dataset is shown only where the rows have more than one."""
    if len(set(rows.get("dataset", ()))) > 1:
        columns = {"Dataset": rows["dataset"]} | columns
    cells = pd.DataFrame({title: list(x) for title, x in columns.items()})
    return Table(caption, cells, folded, name)


def _column(rows: pd.DataFrame, name: str) -> tuple[str, Iterable]:
    title = TITLES.get(name, name[0].upper() + name[1:])
    if name in WITH_CI:
        return f"{title} [95%]", intervals(rows, WITH_CI[name])
    if f"{name}_low" in rows:
        return f"{title} [95%]", intervals(rows, name, f"{name}_low", f"{name}_high")
    if name.startswith("p_"):
        return title, p_values(rows[name])
    if name in LABELS:
        return title, rows[name].map(LABELS[name])
    return title, rows[name].map(number) if rows[name].dtype == float else rows[name]


def table(
    caption: str, rows: pd.DataFrame, names: str, *, folded: bool = False, name: str = ""
) -> Table:
    """The columns in `names` that are not empty. `why` is the verdict, with its reason if it is open."""
    filled = rows.columns[rows.notna().any()]
    columns = dict(_column(rows, x) for x in names.split() if WITH_CI.get(x, x) in filled)
    why = verdicts(rows) if "why" in names.split() else {}
    return with_datasets(caption, rows, columns | why, folded, name)


def scales(rows: pd.DataFrame, metric: str) -> dict[str, str]:
    """The columns of comparisons.csv in which `rows` have a ratio, and what each is measured in."""
    first = {"prob": "in probability", "logit": "in log-odds"}.get(metric, f"by {metric}")
    every = (
        {"ratio": first} if metric == "logit" else {"ratio": first, "logit_ratio": "in log-odds"}
    )
    return {name: unit for name, unit in every.items() if name in rows and rows[name].notna().any()}


def _to_decide(row: pd.Series, margins: tuple[float, float], tests: int) -> float:
    """The multiple of the data that gives a direction, or else equivalence."""
    if not row["reason"].startswith("the gap"):  # it was withheld, and more data would not help
        return np.nan
    is_small = margins[0] < row["ratio"] < margins[1]
    return np.fmin(to_clear(row, [1], tests), to_clear(row, margins) if is_small else np.nan)


def primary(stored: Stored) -> list[Table]:
    """The gap rule's primary rows, small enough for a paper; without a ratio, every rule's."""
    if (rows := stored.gaps)["ratio"].isna().all():
        rows = stored.tables["comparisons"].query("primary")
        names = "intervention rule difference p_adjusted why"
        return [table("Primary comparisons", rows, names, name="comparisons")] if len(rows) else []
    columns = {"Arm": [f"{x} ({MOVES[x]})" if x in MOVES else x for x in rows["intervention"]]}
    for name, unit in scales(rows, stored.samples["metric"]).items():
        columns[unit.capitalize()] = intervals(rows, name, f"{name}_low", f"{name}_high")
    columns["Adjusted p"] = p_values(rows["p_adjusted"])
    needed = (_to_decide(row, stored.margins, len(rows)) for _, row in rows.iterrows())
    caption = (
        "Each move's pull (α) over that of a random move of the same length, with 95% intervals"
    )
    if stored.samples.get("second_scale"):
        caption += ". A verdict needs both scales to agree"
    return [with_datasets(caption, rows, columns | verdicts(rows, needed), name="alpha-ratios")]


def rivals(rows: pd.DataFrame, folded: bool = False) -> list[Table]:
    caption = "match-subject's gap over each rival's" + ", by dataset" * folded
    names, name = "rival ratio logit_ratio p_adjusted why", "" if folded else "rivals"
    return [table(caption, rows, names, folded=folded, name=name)] if len(rows) else []


def assumptions(stored: Stored) -> Table:
    caption = f"The assumptions, for {scope(stored.headline)}"
    return table(caption, stored.overall_checks, "assumption verdict reason", name="assumptions")
