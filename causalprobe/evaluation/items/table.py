"""Minimal pairs as rows, with the input's own columns and those that say what the pairs share."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import pandas as pd

from causalprobe.evaluation.items.differences import contrast, opening
from causalprobe.evaluation.items.pairs import MinimalPair
from causalprobe.files.header import column_name

SENTENCE = ["condition", "sentence_good", "sentence_bad", "subject", "distractor"]
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+(e[+-][0-9]+)?")


def _typed(cells: list[str]) -> pd.Series:
    """Numbers where they would be written again as they stand, so 007 and 1.10 stay text."""
    filled = set(cells) - {""}
    if filled and all(_WHOLE.fullmatch(cell) for cell in filled):
        return pd.Series([int(cell) if cell else None for cell in cells], dtype="Int64")
    if filled and all(_DECIMAL.fullmatch(cell) and repr(float(cell)) == cell for cell in filled):
        return pd.Series([float(cell) if cell else None for cell in cells], dtype=float)
    return pd.Series(cells)


def pair_table(pairs: Sequence[MinimalPair], ours: Sequence[str]) -> pd.DataFrame:
    """With `ours` still empty. An input column that has one of our names gets `input_` in front."""
    rows = [(pair.condition, pair.good, pair.bad, pair.subject, pair.distractor) for pair in pairs]
    table = pd.DataFrame(rows, columns=SENTENCE).reindex(columns=[*SENTENCE, *ours])
    table["pair"] = range(1, len(pairs) + 1)
    table["contrast"] = [contrast(pair.good, pair.bad) for pair in pairs]
    table["opening"] = [opening(pair.good) for pair in pairs]
    columns: dict[str, list[str]] = defaultdict(lambda: [""] * len(pairs))
    titles: dict[str, str] = {}  # each name as it was first spelt
    name_of = cache(column_name)
    for row, pair in enumerate(pairs):
        for spelling, cell in pair.columns.items():
            columns[titles.setdefault(name_of(spelling), spelling)][row] = cell
    for title, cells in columns.items():
        while name_of(title) in map(name_of, table):
            title = f"input_{title}"
        table[title] = _typed(cells)
    return table
