"""What `compare` and `check` show, from each level's results by its name; without `by`, that is ""."""

from collections.abc import Iterator, Mapping

import pandas as pd

from causalprobe.inference.claims import Shown
from causalprobe.reporting.blocks import Block, Heading, opening
from causalprobe.reporting.family import scope
from causalprobe.reporting.phrases import counted
from causalprobe.study.analysis.verdicts import Support
from causalprobe.study.report import sections, tables
from causalprobe.study.stored import Stored
from causalprobe.study.wording.summary import summary


def _alone(stored: Stored) -> Iterator[Block]:
    yield from opening(summary(stored))
    if "differences" in stored.tables:
        rows = stored.tables["differences"].query("primary")
        paired = f"{rows['shared_items'].iloc[0]:,} shared items are paired"
        caption = f"Against the other run ({paired}; ratios are at shared radii)"
        names = "parameter intervention value other_value difference p_adjusted verdict reason"
        yield tables.table(caption, rows, names)
    yield from sections.main_blocks(stored)
    yield from tables.rivals(stored.rivals)


def compared(levels: Mapping[str, Stored]) -> Iterator[Block]:
    if "" in levels:
        yield from _alone(levels[""])
        return
    answers = pd.concat(own.tables["answers"] for own in levels.values())
    responds = sum(answers.query("part == 'q1-changes'")["answer"] == Shown.YES)
    found = f"{responds} of {counted(len(levels), 'level')}"
    yield from opening([[f"The model responds to where a noun lies in the subspace at {found}."]])
    gaps = pd.concat(
        own.gaps.assign(intervention=f"{name}: " + own.gaps["intervention"])
        for name, own in levels.items()
    )
    yield from sections.arms_figure(next(iter(levels.values())), gaps.dropna(subset="ratio"))
    for name, own in levels.items():
        yield Heading(name)
        yield from tables.primary(own)
        yield tables.table("The answers", own.tables["answers"], "question answer sentence")
        yield from tables.rivals(own.rivals)
    yield from scope(answers)


def checked(levels: Mapping[str, Stored]) -> Iterator[Block]:
    for name, own in levels.items():
        yield from [Heading(name)] if name else opening(summary(own))
        yield tables.assumptions(own)
        if len(checks := own.tables["assumptions"].dropna(subset="ci_low")):
            # Those of the first violated assumption, or else of the first.
            first = checks["assumption"][(checks["verdict"] == Support.VIOLATED).idxmax()]
            yield from sections.checks_figure("assumption", checks[checks["assumption"] == first])
    yield from scope(pd.concat(own.overall_checks for own in levels.values()))
