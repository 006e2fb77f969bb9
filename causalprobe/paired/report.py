"""The report of `test`, and the files that it is drawn from."""

from dataclasses import replace
from typing import Any

import pandas as pd
from pydantic import BaseModel

from causalprobe.paired.wording import answer
from causalprobe.reporting import family
from causalprobe.reporting.blocks import Block, Picture, page, section
from causalprobe.reporting.phrases import counted
from causalprobe.reporting.stored import Record, ResultFiles, method

_RANK_METHOD = (
    "A direction also needs the rank test. Each test is standardised over the reference's draws "
    "and the targeted arm, which is then ranked against each draw's largest absolute value."
)


class _TestsRecord(BaseModel):
    shape: list[int]
    effect: str
    margin: float | None
    warnings: list[str]


def document(tests: pd.DataFrame, record: Record) -> list[Block]:
    by = list(tests.columns[: list(tests).index("condition")])
    effect, margin = record["effect"], record["margin"]

    def draw() -> Any:
        from causalprobe.paired import figures  # matplotlib is slow to import

        return figures.family(tests, by, effect, margin)

    sentences = [
        f"We made {counted(len(tests), 'test')} of {effect}, each on "
        f"{'up to ' * (tests['units'].nunique() > 1)}{counted(tests['units'].max(), 'unit')}.",
        family.METHOD,
        *([f"An effect within ±{margin:g} counted as equivalent."] if margin else []),
        *([_RANK_METHOD] if "p_random" in tests else []),
    ]
    caption = f"The mean of {effect}"
    main = family.table(tests, by, caption, margin, name="tests")
    return page(
        answer(tests, by, effect, margin),
        record["warnings"],
        [Picture("tests", f"{caption}, in each test.", draw), main, *family.scope(tests)],
        section("Every test", [family.table(tests, by, caption, margin)]),
        method(sentences, tests, record),
    )


TESTS = ResultFiles(
    "tests",
    1,
    replace(family.COLUMNS, labels=["condition"]),
    _TestsRecord,
    "Paired tests of {effect}",
    document,
    pictures=["tests"],
    others=(),
    page="tests",
    unrecorded={"effect": "the paired difference", "margin": None, "warnings": []},
)
render = TESTS.render
