"""Tables of `sentence_good` and `sentence_bad`, such as BLiMP's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from causalprobe.errors import InputError
from causalprobe.evaluation.items.pairs import MinimalPair
from causalprobe.files.cells import Rows
from causalprobe.files.header import EVERY_OTHER, column_name
from causalprobe.files.levels import Levels
from causalprobe.files.tables import read_table
from causalprobe.files.text import File

SENTENCES = ("sentence_good", "sentence_bad")
_OURS = (*SENTENCES, "condition", "subject", "distractor")


def other_columns(rows: Rows, used: Sequence[str]) -> list[dict[str, str]]:
    """Each row's other cells, under the names that the file gives them."""
    spelt = {column_name(name): name for name in rows.source.header}
    labels = {spelt[n]: rows.labels(n, required=False) for n in rows.columns if n not in used}
    return [
        {name: texts[codes[row]] for name, (codes, texts) in labels.items()}
        for row in range(len(rows))
    ]


def read(table: Path | File, name: str) -> Iterator[MinimalPair]:
    """The condition is the column `condition`, or BLiMP's `UID`, or else `name`."""
    levels: dict[str, Levels] = defaultdict(Levels)
    for rows in read_table(table, SENTENCES, EVERY_OTHER):
        header = [column_name(cell) for cell in rows.source.header]
        if twice := [column for column in (*_OURS, "uid") if header.count(column) > 1]:
            raise InputError(f"{rows.source.name} has more than one column named {twice[0]}.")
        good, bad = (rows.verbatim(column) for column in SENTENCES)
        named_by = "condition" if "condition" in rows.columns else "uid"
        conditions, subjects, distractors, terms = (
            levels[column].texts(rows, column)
            for column in (named_by, "subject", "distractor", "linguistics_term")
        )
        for row, columns in enumerate(other_columns(rows, _OURS)):
            yield MinimalPair(
                conditions[row] or name,
                good[row],
                bad[row],
                subject=subjects[row],
                distractor=distractors[row],
                columns=columns,
                is_verb=False if terms[row] == "determiner_noun_agreement" else None,
            )
