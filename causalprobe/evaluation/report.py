"""`evaluate`'s results, as sentences and tables."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd

from causalprobe.evaluation import wording
from causalprobe.evaluation.comparisons import CLEAN, COMPARISON, SCORING
from causalprobe.inference.families import DIRECTED
from causalprobe.prompts.agreement import OUTCOMES
from causalprobe.reporting import family
from causalprobe.reporting.blocks import Block, Picture, Table, Text, intervals, page, section
from causalprobe.reporting.phrases import counted, short_name
from causalprobe.settings import POOLED


def _varying(table: pd.DataFrame, names: Sequence[str]) -> list[str]:
    return [name for name in names if table[name].nunique() > 1]


def _short(table: pd.DataFrame, models: Collection[str]) -> pd.DataFrame:
    """With the models' names less their owners or folders, unless two would then be the same."""
    short = {model: short_name(model) for model in models}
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
        yield from family.table(own.assign(condition=""), by, wording.EFFECTS[outcome])
        yield from map(Text, family.scope(own))


def _clean_errors(errors: pd.DataFrame) -> pd.DataFrame:
    errors = _short(errors, errors["model"].unique())
    return errors[
        (errors["metric"] == "sd") & (errors["perturbation"] == CLEAN) & (errors["scored"] > 0)
    ]


def _rate(row: Any) -> str:
    ends = f" (95% interval {row.ci_low:.1%} to {row.ci_high:.1%})" if pd.notna(row.ci_low) else ""
    return f"{row.error:.1%} of {counted(row.scored, 'pair')}{ends}"


def _changes(tests: pd.DataFrame, models: Collection[str]) -> Iterator[str]:
    if (rows := _short(tests[tests["outcome"] == "sd"], models)).empty:
        return
    clear = family.largest_first(rows[rows["verdict"].isin(DIRECTED)])
    tested = counted(len(rows), "paired comparison")
    if clear.empty:
        why = (
            rows["reason"]
            .where(rows["p_value"].isna(), "the data allow no change at all")
            .mode()[0]
        )
        yield f"The error is not shown to change in {tested}, because {why}."
        return
    row = clear.iloc[0]
    what = (
        f"with {row['perturbation']}"
        if row["perturbation"] != CLEAN
        else f"against {row['against']}"
    )
    change, low, high = (
        f"{100 * row[name]:+.1f}".replace("-", "−") for name in ("estimate", "ci_low", "ci_high")
    )
    some = f" in {len(clear)} of {tested}, most" if len(rows) > 1 else ""
    yield (
        f"The error clearly changes{some} for {row['model']} {what}: by "
        f"{change} percentage points ({low} to {high})."
    )


def summary(errors: pd.DataFrame, tests: pd.DataFrame) -> Iterator[str]:
    """At most five sentences."""
    clean = _clean_errors(errors)
    if (pooled := clean[clean["condition"] == POOLED]).empty:
        yield "No pair could be scored; the reasons follow."
        return
    first, *others = pooled.itertuples()
    rest = "".join(f"; {row.model} on {_rate(row)}" for row in others)
    yield f"{first.model} prefers the wrong sentence on {_rate(first)}{rest}."
    conditions = clean[(clean["condition"] != POOLED) & (clean["model"] == first.model)]
    if conditions["error"].nunique() > 1:
        worst = max(conditions.itertuples(), key=lambda row: row.error)
        yield f"{first.model} errs most in the condition “{worst.condition}”: {_rate(worst)}."
    yield from _changes(tests, errors["model"].unique())
    if first.interval:
        yield f"The first interval {wording.interval_in_words(first.interval)}."
    everything = _short(errors, errors["model"].unique()).query("metric == 'sd'")
    if (most := max(everything.itertuples(), key=lambda row: row.unscored)).unscored:
        lost = counted(most.unscored, "pair")
        yield f"{most.model} could not score {lost}, and the rest need not be typical."


def document(
    errors: pd.DataFrame,
    breakdown: pd.DataFrame,
    pairs: pd.DataFrame,
    tests: pd.DataFrame,
    notes: Sequence[str],
) -> list[Block]:
    from causalprobe.evaluation.figures import error_rates  # matplotlib is slow to import

    caption = "How often the wrong sentence is preferred, by condition."
    clean = _clean_errors(errors)
    compared = list(test_blocks(tests, errors["model"].unique()))
    return page(
        summary(errors, tests),
        notes,
        [Picture("errors", caption, partial(error_rates, clean))] if len(clean) else [],
        section(
            "Errors, and how they were measured",
            [Text(wording.METRICS), *error_blocks(errors, breakdown, pairs)],
        ),
        *([section("Paired comparisons", [Text(family.METHOD), *compared])] if compared else []),
    )
