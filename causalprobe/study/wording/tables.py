"""The analysis's tables as they are stored and shown, with reasons as sentences."""

from enum import Enum

import pandas as pd

from causalprobe.inference.reasons import say_all
from causalprobe.reporting.phrases import coverage
from causalprobe.study.analysis.verdicts import Answer, Coverage
from causalprobe.study.samples.schema import FACTORS
from causalprobe.study.wording import answers, plain


def worded(table: pd.DataFrame) -> pd.DataFrame:
    """The table as it is stored and shown: its reasons as text and its verdicts as their values."""
    columns = {"reason": [say_all(cell) for cell in table["reason"]]} if "reason" in table else {}
    for name in table.filter(like="verdict"):
        columns[name] = [cell.value if isinstance(cell, Enum) else cell for cell in table[name]]
    if "covers" in table:
        cells = [_covered(cell) for cell in table["covers"]]
        columns |= {name: [cell[name] for cell in cells] for name in ("covers", "held_fixed")}
    return table.assign(**columns)


def worded_rivals(table: pd.DataFrame) -> pd.DataFrame:
    """There a direction is plain `higher` or `lower`."""
    plainly = {"verdict": {"^alpha-": ""}, "reason": {"“alpha-": "“"}}
    return worded(table).replace(plainly, regex=True)


def _covered(cell: Coverage) -> dict[str, str]:
    return coverage((cell.levels or {"item": cell.items}) if cell.items else {}, FACTORS)


def worded_answers(table: pd.DataFrame, feature: str) -> pd.DataFrame:
    rows = list(table.itertuples())
    answered = table[["dataset", "part"]].assign(
        question=[plain.about(feature, answers.QUESTIONS[row.part]) for row in rows],
        answer=[str(row.verdict) for row in rows],
        sentence=[say_all(row.reason, " ") for row in rows],
    )
    why = [plain.why_undecided(r.reason) if r.verdict == Answer.UNDECIDED else "" for r in rows]
    return answered.join(worded(table[["covers"]])).assign(why_undecided=why)
