"""What `compare` and `check` show, at one level or at each of `by`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from causalprobe.reporting.blocks import Block, Heading, Picture, opening
from causalprobe.reporting.family import scope
from causalprobe.reporting.phrases import counted
from causalprobe.settings import POOLED
from causalprobe.study.analysis.verdicts import Answer, Support
from causalprobe.study.report import figures, sections, tables
from causalprobe.study.samples.source import level_name
from causalprobe.study.stored import Stored
from causalprobe.study.wording.summary import primary_gaps, rivals, summary


def _levels(stored: Stored) -> Iterator[tuple[str, Stored]]:
    """Each level's name and its own results; without `by`, all of them under no name."""
    if not (by := stored.samples["by"]):
        yield "", stored
        return
    names = {x: _names(table, by) for x, table in stored.tables.items()}
    for level in next(iter(names.values())).unique():
        own = {x: table[names[x] == level] for x, table in stored.tables.items()}
        first = next(iter(own.values()))  # a level need not have the others' datasets
        datasets = dict.fromkeys(first["dataset"][first["dataset"] != POOLED])
        yield level, replace(stored, tables=own, samples=stored.samples | {"datasets": datasets})


def _names(table: pd.DataFrame, by: list[str]) -> pd.Series:
    levels = table[by].itertuples(index=False)
    return pd.Series([level_name(by, level) for level in levels], table.index, dtype=object)


def compared(stored: Stored) -> Iterator[Block]:
    if not (by := stored.samples["by"]):
        yield from opening(summary(stored))
        if "differences" in stored.tables:
            yield tables.differences(stored.tables["differences"].query("primary"))
        yield from sections.main_blocks(stored)
        yield from [tables.rivals(rivals(stored))] if len(rivals(stored)) else ()
        return
    answers = stored.tables["answers"].query("part == 'q1-changes'")["answer"]
    found = f"{(answers == Answer.YES).sum()} of {counted(len(answers), 'level')}"
    yield from opening([[f"The model responds to where a noun lies in the subspace at {found}."]])
    if len(gaps := primary_gaps(stored).dropna(subset="ratio")):
        rows = gaps.assign(intervention=_names(gaps, by) + ": " + gaps["intervention"])
        draw = partial(figures.ratios, rows, stored.margins, stored.samples["metric"])
        yield Picture("alpha-ratios", "The noun's pull after each move, by level.", draw)
    for level, own in _levels(stored):
        yield Heading(level)
        if len(rows := own.tables["comparisons"].query("primary")):
            yield tables.primary(rows, own)
        yield tables.answers(own.tables["answers"])
        yield from [tables.rivals(rivals(own))] if len(rivals(own)) else ()
    yield from scope(stored.tables["answers"])


def checked(stored: Stored) -> Iterator[Block]:
    for level, own in _levels(stored):
        yield from [Heading(level)] if level else opening(summary(own))
        yield tables.assumptions(own.overall_checks())
        checks = own.tables["assumptions"].query("check != 'overall'").dropna(subset="ci_low")
        if len(checks):  # those of the first violated assumption, or else of the first
            name = checks["assumption"][(checks["verdict"] == Support.VIOLATED).idxmax()]
            draw = partial(figures.assumption, checks[checks["assumption"] == name])
            yield Picture("assumption", f"The checks of {name}, with 95% intervals.", draw)
    yield from scope(stored.overall_checks())
