"""The report of `sweep`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from causalprobe.files.results import Columns
from causalprobe.reporting.blocks import (
    Block,
    Picture,
    Table,
    Text,
    intervals,
    p_values,
    page,
    section,
    with_ends,
)
from causalprobe.reporting.phrases import counted, model_named, ranges
from causalprobe.reporting.stored import EveryRecord, Record, ResultFiles, method
from causalprobe.study.arms import MATCH_SUBJECT
from causalprobe.study.report import sweep_figure
from causalprobe.study.wording import plain

COLUMNS = "layer quantity intervention estimate ci_low ci_high reason p_value".split()
ENDS = ["estimate", "ci_low", "ci_high"]
TERMS = (
    "UUAS is the share of parse-tree edges that the layer's probes recover. β_s and α are the "
    "rises in agreement error when the subject's or the distractor's vector at that layer takes "
    "the wrong number, and γ is the share of α inside the probe's subspace. The gap is the "
    "effect of the distractor's number outside the subspace; each targeted arm's is set against "
    "that of a control, a random move of the same length."
)


def _leading_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Of match-subject if it does anything, or else of the move that does so at most layers."""
    ratios = table[table["quantity"] == "alpha_ratio"].dropna(subset="ci_low")
    if ratios.empty:
        return ratios
    clear = (ratios["ci_low"] > 1) | (ratios["ci_high"] < 1)
    by_arm = clear.groupby(ratios["intervention"]).sum()
    arm = MATCH_SUBJECT if by_arm.get(MATCH_SUBJECT) else by_arm.idxmax()
    return ratios[ratios["intervention"] == arm]


def _answer(table: pd.DataFrame) -> Iterator[list[str]]:
    layers, ratios = counted(table["layer"].nunique(), "layer"), _leading_ratios(table)
    sides = {"harder": ratios["ci_low"] > 1, "less hard": ratios["ci_high"] < 1}
    yield [
        f"Moved {plain.move(ratios['intervention'].iloc[0])}, a distracting noun pulls {side} than "
        f"after a random move at {found.sum()} of {layers}."
        for side, found in sides.items()
        if found.any()
    ] or ["No move is shown to change a distracting noun's pull at any layer."]
    size = "At no layer is the noun's own vector shown to raise the error."
    if len(pulls := table[(table["quantity"] == "alpha") & (table["ci_low"] > 0)]):
        top = pulls.loc[pulls["estimate"].idxmax()]
        points = with_ends(*100 * top[ENDS], after=" percentage points")
        size = f"Unmoved, the noun raises the error most at layer {top['layer']}, by {points}."
    yield [
        "The pull is how far the noun draws the model toward the wrong form of the word that agrees.",
        "Each move stays within the subspace that the layer's probe reads.",
        size,
    ]
    yield [
        "These are only leads.",
        "They are on one scale, and are not corrected for the number of tests.",
        "“causalprobe analyze” on a layer's folder gives its verdicts.",
    ]


def _by_layer(table: pd.DataFrame) -> Table:
    rows, ratios = table[table["intervention"] == ""], _leading_ratios(table)
    shown = np.where(rows["reason"] == "", intervals(rows, "estimate"), "not measurable")
    wide = rows.assign(shown=shown).pivot(index="layer", columns="quantity", values="shown")
    wide = wide[rows["quantity"].unique()].rename(columns=sweep_figure.SWEEP_QUANTITIES)
    if len(ratios):
        ratios, title = ratios.set_index("layer"), f"α ratio, {ratios['intervention'].iloc[0]}"
        wide[title] = pd.Series(intervals(ratios, "estimate"), ratios.index)
        if "p_value" in ratios:
            wide["its p"] = pd.Series(p_values(ratios["p_value"]), ratios.index)
    return Table("By layer, with 95% intervals", wide.fillna("–").reset_index(), name="sweep")


def _document(table: pd.DataFrame, record: Record) -> list[Block]:
    rows = table[table["intervention"] != ""]
    cells = rows[["layer", "quantity", "intervention"]].assign(
        estimate=intervals(rows, "estimate"), note=rows["reason"]
    )
    caption = "Each quantity by layer, with 95% intervals. The terms are explained below."
    items = f" on {counted(record['items'], 'item')}" if "items" in record else ""
    sentences = [
        f"We ran the study of Ang, Gong and Newman (2020){items}, at layers {ranges(table['layer'])} "
        f"of {model_named(record['model'])}.",
        "Intervals and p-values are of paired differences with a clustered variance, or Fieller's for "
        "a ratio. None is corrected for multiplicity.",
    ]
    return page(
        _answer(table),
        record["warnings"],
        [
            Picture("sweep", caption, partial(sweep_figure.sweep, table)),
            _by_layer(table),
            Text(TERMS, "note"),
        ],
        section("Every move", [Table("The targeted arms", cells)]),
        method(sentences, pd.DataFrame([record.get("scope", {})]), record),
    )


SWEEP = ResultFiles(
    "sweep",
    1,
    Columns(["intervention"], ["quantity", "reason"], ["layer", *ENDS, "p_value"]),
    EveryRecord,
    "The study across the layers of {model}",
    _document,
    pictures=["sweep"],
    others=(),
    unrecorded={"model": {"name": "a model", "precision": "not recorded"}, "warnings": []},
)
render = SWEEP.render
