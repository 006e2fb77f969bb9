"""The report of `sweep`."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from causalprobe.reporting.blocks import (
    Block,
    Picture,
    Table,
    Text,
    intervals,
    number,
    page,
    section,
)
from causalprobe.reporting.phrases import listed
from causalprobe.study.arms import MATCH_SUBJECT
from causalprobe.study.report import sweep_figure
from causalprobe.study.wording import plain

TERMS = (
    "UUAS is the share of parse-tree edges that the layer's probes recover. β_s and α are the "
    "rises in agreement error when the subject's or the distractor's vector at that layer takes "
    "the wrong number, and γ is the share of α inside the probe's subspace. The gap is the "
    "effect of the distractor's number outside the subspace; each targeted arm's is set against "
    "that of a control, a random move of the same length."
)


def _layers(rows: pd.DataFrame) -> str:
    return f"layer{'s' * (len(rows) > 1)} {listed(rows['layer'].astype(str))}"


def summary(table: pd.DataFrame, factors: Sequence[str]) -> Iterator[str]:
    known = table.dropna(subset="ci_low")
    pulls = known[(known["quantity"] == "alpha") & (known["ci_low"] > 0)]
    if len(pulls):
        top = pulls.loc[pulls["estimate"].idxmax()]
        yield (
            f"The distracting noun's vector raises the error at {_layers(pulls)}, most at layer "
            f"{top['layer']}: by {number(100 * top['estimate'], 2)} percentage points."
        )
    else:
        yield "At no layer is the distracting noun's vector shown to raise the error."
    ratios = known[known["quantity"] == "alpha_ratio"]
    if len(ratios):
        clear = (ratios["ci_low"] > 1) | (ratios["ci_high"] < 1)
        by_arm = clear.groupby(ratios["intervention"]).sum()
        arm = MATCH_SUBJECT if by_arm.get(MATCH_SUBJECT) else str(by_arm.idxmax())
        own = ratios[ratios["intervention"] == arm]
        sides = {"harder": own[own["ci_low"] > 1], "less hard": own[own["ci_high"] < 1]}
        where = [f"{side} at {_layers(rows)}" for side, rows in sides.items() if len(rows)]
        yield (
            f"Moved {plain.move(arm)}, it pulls {listed(where)} than after a random move of the same length."
            if where
            else "No move is shown to change its pull at any layer."
        )
    if factors:
        names = listed(plain.LEVELS.get(name, (name,))[0] for name in factors)
        yield f"The intervals allow for differences in {names}."
    yield (
        "They are on one scale, and not corrected for the number of layers and moves, so they are "
        "leads: “causalprobe analyze” on a layer's folder gives its verdicts."
    )


def by_layer(table: pd.DataFrame) -> Table:
    rows = table[table["intervention"] == ""]
    rows = rows.assign(
        shown=np.where(rows["reason"] == "", intervals(rows, "estimate"), "not measurable")
    )
    wide = rows.pivot(index="layer", columns="quantity", values="shown")[rows["quantity"].unique()]
    return Table(
        "By layer, with 95% intervals",
        wide.rename(columns=sweep_figure.SWEEP_QUANTITIES).reset_index(),
    )


def picture(table: pd.DataFrame) -> Picture:
    caption = "Each quantity by layer, with 95% intervals. The terms are explained below."
    return Picture("sweep", caption, partial(sweep_figure.sweep, table))


def document(table: pd.DataFrame, factors: Sequence[str], warnings: Sequence[str]) -> list[Block]:
    rows = table[table["intervention"] != ""]
    cells = rows[["layer", "quantity", "intervention"]].assign(
        estimate=intervals(rows, "estimate"), note=rows["reason"]
    )
    evidence: list[Block] = [
        Text(TERMS),
        by_layer(table),
        Table("The targeted arms", cells, folded=True),
    ]
    return page(
        summary(table, factors),
        warnings,
        [picture(table)],
        section("Terms and estimates", evidence),
    )
