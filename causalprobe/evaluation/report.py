"""`evaluate`'s report, and the files that it is drawn from."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel

from causalprobe.evaluation import CLEAN, COMPARISON, SCORING, wording
from causalprobe.files.destination import Destination
from causalprobe.files.results import Columns, read_csv
from causalprobe.reporting import family
from causalprobe.reporting.blocks import Block, Picture, Table, Text, intervals, page, section
from causalprobe.reporting.phrases import short_name
from causalprobe.reporting.stored import Record, ResultFiles, method
from causalprobe.settings import POOLED

_RATES = Columns(
    labels="condition level model start_token revision".split(),
    texts="by metric interval perturbation score precision".split(),
    numbers="error ci_low ci_high scored unscored".split(),
)
# The first release stored none of these.
_UNSTORED = {"model": "The model", "perturbation": CLEAN, "score": "word", "start_token": ""}
_QUOTED = re.compile(r" ['\"](.*)['\"] ")  # a word, in a reason


class _EvaluationRecord(BaseModel):
    shape: list[int]
    warnings: list[str]
    unscored: list[list[str | int]]


def _varying(table: pd.DataFrame, names: Sequence[str]) -> list[str]:
    return [name for name in names if table[name].nunique() > 1]


def unscored(pairs: pd.DataFrame) -> Iterator[list[str | int]]:
    """Each model, how many pairs it did not fully score, and why."""
    faulty = pairs[pairs["reason"] != ""]
    general = faulty["reason"].map(lambda reason: _QUOTED.sub(" ", reason))
    for (model, reason), own in faulty.groupby(["model", general]):
        word = _QUOTED.search(own["reason"].iloc[0])
        yield [model, own["pair"].nunique(), f"{reason} (such as {word[1]})" if word else reason]


def _rates(caption: str, rates: pd.DataFrame, labels: Sequence[str], name: str = "") -> Table:
    rows = rates[rates["metric"] == "sd"]
    cells = {label.capitalize(): rows[label].to_numpy() for label in (*labels, "scored")}
    for metric, own in rates.groupby("metric", sort=False):
        if metric == "sd" or own["scored"].any():
            cells[metric] = intervals(own, "error")
    return Table(caption, pd.DataFrame(cells), name=name)


def _error_tables(errors: pd.DataFrame, breakdown: pd.DataFrame) -> Iterator[Table]:
    scorings = _varying(errors, SCORING)
    if scorings and errors["condition"].nunique() == 2:  # its one condition repeats the pool
        errors = errors[errors["condition"] == POOLED]
    yield _rates("Agreement error, with 95% intervals", errors, [*scorings, "condition"], "errors")
    for by, own in breakdown[breakdown["perturbation"] == CLEAN].groupby("by", sort=False):
        labels = [*_varying(own, ["model", "condition"]), by]
        yield _rates(f"By {by}", own.rename(columns={"level": by}), labels)


def _test_tables(tests: pd.DataFrame, *, are_main: bool) -> Iterator[Table]:
    for outcome, own in tests.groupby("outcome", sort=False):
        by = [*(_varying(own, SCORING) or SCORING), "against"]
        name = f"change-in-{outcome}" if are_main else ""
        yield family.table(own.assign(condition=""), by, wording.EFFECTS[outcome], name=name)


def _document(
    errors: pd.DataFrame, record: Record, breakdown: pd.DataFrame, tests: pd.DataFrame
) -> list[Block]:
    errors = errors.assign(**{name: x for name, x in _UNSTORED.items() if name not in errors})
    sentences = [*wording.methods(errors), *([family.METHOD] if len(tests) else [])]
    lost = pd.DataFrame(record["unscored"], columns=["model", "pairs", "reason"])
    # Models go without their owners or folders, unless two would then be the same.
    short = {model: short_name(model) for model in errors["model"]}
    if len(set(short.values())) == len(short):
        tables, names = (errors, breakdown, tests, lost), {"model": short, "against": short}
        errors, breakdown, tests, lost = (own.replace(names) for own in tables)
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
    if len(tests):
        main += [*_test_tables(tests, are_main=True), *family.scope(tests)]
        main.append(section("Every comparison", _test_tables(tests, are_main=False)))
    answer = wording.answer(errors, clean, tests)
    return page(answer, record["warnings"], main, method(sentences, tests, record))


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
