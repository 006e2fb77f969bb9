"""`evaluate`'s results, as sentences and tables."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel

from causalprobe.evaluation import wording
from causalprobe.evaluation.comparisons import CLEAN, COMPARISON, SCORING
from causalprobe.files.destination import Destination
from causalprobe.files.results import Columns, read_csv
from causalprobe.inference.families import DIRECTED
from causalprobe.prompts.agreement import OUTCOMES
from causalprobe.reporting import family
from causalprobe.reporting.blocks import (
    Block,
    Picture,
    Table,
    Text,
    intervals,
    page,
    section,
    with_ends,
)
from causalprobe.reporting.phrases import brief, counted, short_name
from causalprobe.reporting.stored import Record, ResultFiles, method
from causalprobe.settings import POOLED

_RATES = Columns(
    labels="condition level model start_token revision".split(),
    texts="by metric interval perturbation score precision".split(),
    numbers="error ci_low ci_high scored unscored".split(),
)
# The first release stored none of these.
_UNSTORED = {"model": "The model", "perturbation": CLEAN, "score": "word", "start_token": ""}


class _EvaluationRecord(BaseModel):
    shape: list[int]
    warnings: list[str]
    unscored: list[list[str | int]]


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


def unscored(pairs: pd.DataFrame) -> Iterator[list[str | int]]:
    """Each model, how many pairs it did not fully score, and why."""
    general = pairs["reason"].str.replace(r" ['\"].*['\"] ", " ", regex=True)
    faulty = pairs.assign(general=general)[general != ""]
    for (model, reason), own in faulty.groupby(["model", "general"]):
        word = re.search(r" ['\"](.*)['\"] ", own["reason"].iloc[0])
        yield [
            str(model),
            own["pair"].nunique(),
            f"{reason} (such as {word[1]})" if word else str(reason),
        ]


def _error_tables(errors: pd.DataFrame, breakdown: pd.DataFrame) -> Iterator[Table]:
    scorings = _varying(errors, SCORING)
    repeats = (
        bool(scorings) and errors["condition"].nunique() == 2
    )  # the pool and its one condition
    shown = errors[errors["condition"] == POOLED] if repeats else errors
    main = _rates("Agreement error, with 95% intervals", shown, [*scorings, "condition"])
    yield replace(main, name="errors")
    for by, own in breakdown[breakdown["perturbation"] == CLEAN].groupby("by", sort=False):
        labels = [*_varying(own, ["model", "condition"]), by]
        yield _rates(f"By {by}", own.rename(columns={"level": by}), labels)


def _test_tables(tests: pd.DataFrame, *, are_main: bool) -> Iterator[Table]:
    for outcome, own in tests.groupby("outcome", sort=False):
        by = [name for name in COMPARISON if name == "against" or own[name].nunique() > 1]
        by = COMPARISON if by == ["against"] else by
        name = f"change-in-{outcome}" * are_main
        yield family.table(own.assign(condition=""), by, wording.EFFECTS[outcome], name=name)


def _rate(row: Any) -> str:
    pairs = f" of {counted(row.scored, 'pair')}"
    return with_ends(100 * row.error, 100 * row.ci_low, 100 * row.ci_high, unit="%", after=pairs)


def _changes(rows: pd.DataFrame) -> Iterator[str]:
    if rows.empty:
        return
    clear = family.largest_first(rows[rows["verdict"].isin(DIRECTED)])
    tested = counted(len(rows), "paired comparison")
    if clear.empty:
        yield f"The error is not shown to change in {tested}."
    else:
        row = clear.iloc[0]
        is_clean = row["perturbation"] == CLEAN
        what = f"against {brief(row['against'])}" if is_clean else f"with {row['perturbation']}"
        size = with_ends(*100 * row[["estimate", "ci_low", "ci_high"]], after=" percentage points")
        if len(rows) > 1:
            yield f"The error clearly changes in {len(clear)} of {tested}."
        how = "It changes most" if len(rows) > 1 else "The error clearly changes"
        yield f"{how} for {brief(row['model'])} {what}, by {size}."
    yield from family.unsettled(rows)


def _answer(
    errors: pd.DataFrame, clean: pd.DataFrame, tests: pd.DataFrame
) -> Iterator[Iterable[str]]:
    if (pooled := clean[clean["condition"] == POOLED]).empty:
        yield ["No pair could be scored. The table below gives the reasons."]
        return
    rows = list(pooled.itertuples())
    if len(rows) > 2:
        yield [f"Of {len(rows)} models, these two err least and most."]
        rows = sorted(rows, key=lambda row: row.error)[:: len(rows) - 1]
    yield [f"{brief(x.model)} prefers the wrong sentence on {_rate(x)}." for x in rows]
    first = rows[0]
    conditions = clean[(clean["condition"] != POOLED) & (clean["model"] == first.model)]
    sentences = ["A pair is a right sentence and a wrong one that differs from it a little."]
    if conditions["error"].nunique() > 1:
        worst = max(conditions.itertuples(), key=lambda row: row.error)
        sentences.append(
            f"{brief(first.model)} errs most in the condition “{brief(worst.condition)}”, on {_rate(worst)}."
        )
    if (
        most := max(errors.query("metric == 'sd'").itertuples(), key=lambda x: x.unscored)
    ).unscored:
        lost = counted(most.unscored, "pair")
        sentences.append(
            f"{brief(most.model)} could not score {lost}, and the rest need not be typical."
        )
    yield sentences
    yield _changes(tests[tests["outcome"] == "sd"])


def _document(
    errors: pd.DataFrame, record: Record, breakdown: pd.DataFrame, tests: pd.DataFrame
) -> list[Block]:
    errors = errors.assign(**{name: x for name, x in _UNSTORED.items() if name not in errors})
    sentences = [*wording.methods(errors), *([family.METHOD] if len(tests) else [])]
    lost = pd.DataFrame(record["unscored"], columns=["model", "pairs", "reason"])
    models = errors["model"].unique()
    errors, breakdown, tests, lost = (_short(x, models) for x in (errors, breakdown, tests, lost))
    clean = errors.query("metric == 'sd' and perturbation == @CLEAN and scored > 0")

    def draw() -> Any:
        from causalprobe.evaluation.figures import error_rates  # matplotlib is slow to import

        return error_rates(clean)

    caption = "How often the wrong sentence is preferred, by condition."
    main: list[Block] = [Picture("errors", caption, draw)] if len(clean) else []
    main += _error_tables(errors, breakdown)
    main.append(Text(" ".join([wording.METRICS, *wording.first_interval(clean)]), "note"))
    if len(lost):
        lost = lost.sort_values("pairs", ascending=False).rename(columns=str.capitalize)
        main.append(Table("Pairs not fully scored", lost))
    main += [*_test_tables(tests, are_main=True), *family.scope(tests)]
    compared = [section("Every comparison", _test_tables(tests, are_main=False))] * bool(len(tests))
    answer = _answer(errors, clean, tests)
    return page(answer, record["warnings"], main, *compared, method(sentences, tests, record))


def result_files(breakdown: pd.DataFrame, tests: pd.DataFrame) -> ResultFiles:
    """Those of evaluation.csv, whose report also shows these two tables."""
    return ResultFiles(
        "evaluation",
        1,
        _RATES,
        _EvaluationRecord,
        "Errors on minimal pairs",
        partial(_document, breakdown=breakdown, tests=tests),
        pictures=["errors"],
        others=(),
        page="evaluation",
        unrecorded={"warnings": [], "unscored": []},
    )


def _read_if_ours(path: Path, columns: Columns, needed: Sequence[str]) -> pd.DataFrame:
    """It may be absent, and a tests.csv may be that of `test`."""
    table = read_csv(path, columns) if path.is_file() else pd.DataFrame()
    return table if set(needed) <= set(table) else pd.DataFrame(columns=list(needed))


def render(folder: Path, to: Destination, format: str) -> Path:
    breakdown = _read_if_ours(folder / "breakdown.csv", _RATES, ["by", *SCORING])
    tests = _read_if_ours(folder / "tests.csv", family.COLUMNS, ["outcome", *COMPARISON])
    return result_files(breakdown, tests).render(folder, to, format)
