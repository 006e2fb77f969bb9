"""Minimal pairs as rows, with the input's own columns and those that say what the pairs share."""

import re
from collections.abc import Collection, Sequence

import pandas as pd

from causalprobe.evaluation.items.differences import DifferingWords, opening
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


def sentence_columns(pairs: Sequence[MinimalPair]) -> pd.DataFrame:
    return pd.DataFrame(
        [(pair.condition, pair.good, pair.bad, pair.subject, pair.distractor) for pair in pairs],
        columns=SENTENCE,
    )


def other_columns(pairs: Sequence[MinimalPair], reserved: Collection[str]) -> pd.DataFrame:
    """An input column that has one of our names gets `input_` in front."""
    table = {
        "pair": pd.Series(range(1, len(pairs) + 1)),
        "contrast": pd.Series([DifferingWords.of(pair.good, pair.bad).label for pair in pairs]),
        "opening": pd.Series([opening(pair.good) for pair in pairs]),
    }
    spellings = dict.fromkeys(name for pair in pairs for name in pair.columns)
    names = {spelling: column_name(spelling) for spelling in spellings}
    taken = {*reserved, *table}
    for name in dict.fromkeys(names.values()):
        alike = [spelling for spelling in spellings if names[spelling] == name]
        cells = [next((pair.columns[x] for x in alike if x in pair.columns), "") for pair in pairs]
        title = alike[0]
        while column_name(title) in taken:
            title = f"input_{title}"
        taken.add(column_name(title))
        table[title] = _typed(cells)
    return pd.DataFrame(table)
