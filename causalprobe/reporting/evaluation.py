"""`evaluate`'s results, as tables."""

import re
from collections.abc import Collection, Iterator, Sequence

import pandas as pd

from causalprobe.arms import POOLED
from causalprobe.reporting import family
from causalprobe.reporting.blocks import Block, Table, Text, intervals
from causalprobe.reporting.wording import evaluation as wording
from causalprobe.store.schema import OUTCOMES
from causalprobe.study.pair_comparisons import CLEAN, COMPARISON, SCORING


def _varying(table: pd.DataFrame, names: Sequence[str]) -> list[str]:
    return [name for name in names if table[name].nunique() > 1]


def _short(table: pd.DataFrame, models: Collection[str]) -> pd.DataFrame:
    """With the models' names less their owners or folders, unless two would then be the same."""
    short = {model: model.rstrip("/").rpartition("/")[2] for model in models}
    if len(set(short.values())) < len(short):
        return table
    return table.replace({"model": short, "against": short})


def _rates(caption: str, rates: pd.DataFrame, labels: Sequence[str]) -> Table:
    rows = rates[rates["metric"] == "sd"]
    cells = {name.capitalize(): rows[name].to_numpy() for name in labels}
    cells["Scored"] = rows["scored"].to_numpy()
    for metric in OUTCOMES:
        own = rates[rates["metric"] == metric]
        if metric == "sd" or own["scored"].any():
            cells[metric] = intervals(own, "error")
    return Table(caption, pd.DataFrame(cells))


def _reasons(pairs: pd.DataFrame) -> Iterator[Block]:
    general = pairs["reason"].str.replace(r" ['\"].*['\"] ", " ", regex=True)
    faulty = pairs.assign(general=general)[general != ""]
    labels = _varying(pairs, ["model"])
    rows = []
    for (*names, reason), own in faulty.groupby([*labels, "general"]):
        word = re.search(r" ['\"](.*)['\"] ", own["reason"].iloc[0])
        example = f" (such as {word[1]})" if word else ""
        rows.append((*names, own["pair"].nunique(), reason + example))
    if rows:
        cells = pd.DataFrame(rows, columns=[*map(str.capitalize, labels), "Pairs", "Reason"])
        yield Table("Pairs not fully scored", cells.sort_values("Pairs", ascending=False))


def error_blocks(
    errors: pd.DataFrame, breakdown: pd.DataFrame, pairs: pd.DataFrame
) -> Iterator[Block]:
    models = errors["model"].unique()
    errors, breakdown, pairs = (_short(table, models) for table in (errors, breakdown, pairs))
    scorings = _varying(errors, SCORING)
    repeats = bool(scorings) and pairs["condition"].nunique() == 1
    shown = errors[errors["condition"] == POOLED] if repeats else errors
    yield _rates("Agreement error, with 95% intervals", shown, [*scorings, "condition"])
    clean = breakdown[breakdown["perturbation"] == CLEAN]
    for by, own in clean.groupby("by", sort=False):
        labels = [*_varying(own, ["model", "condition"]), by]
        yield _rates(f"By {by}", own.rename(columns={"level": by}), labels)
    yield from map(
        Text, wording.methods(errors, pd.concat([errors["interval"], clean["interval"]]))
    )
    yield from _reasons(pairs)


def test_blocks(tests: pd.DataFrame, models: Collection[str]) -> Iterator[Block]:
    """The conventional tests are left to tests.csv, since the labels need the room."""
    shown = _short(tests, models).assign(**dict.fromkeys(tests.filter(like="_ignoring_clusters")))
    for outcome, own in shown.groupby("outcome", sort=False):
        by = [name for name in COMPARISON if name == "against" or own[name].nunique() > 1]
        by = COMPARISON if by == ["against"] else by
        yield from family.blocks(own.assign(condition=""), by, wording.EFFECTS[outcome])
