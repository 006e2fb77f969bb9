"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Sequence

_OTHER_MARK = {".": ",", ",": "."}
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-", ".")
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0} | dict.fromkeys(_MISSING, math.nan)
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf)")
_PERCENT = re.compile(r"(?<=\d)[ \xa0]?%$")
_GAP = re.compile(r"(?<=\d)[ \xa0\u202f'’](?=\d{3})")  # between thousands
_GROUPED_BY = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?")
    for mark, other in _OTHER_MARK.items()
}


def decimal_mark(texts: Sequence[str]) -> str | None:
    """The mark that one of these numbers cannot be using to group its thousands."""
    for mark, grouped in _GROUPED_BY.items():
        if any(re.search(rf"\{mark}\d", text) and not grouped.fullmatch(text) for text in texts):
            return mark
    return None


def parse_number(text: str, decimal: str) -> float:
    """NaN for a missing one. A ValueError says what is wrong with the text."""
    if text in _WORDS:
        return _WORDS[text]
    text, separator = _GAP.sub("", text), _OTHER_MARK[decimal]
    if separator in text and not _GROUPED_BY[separator].fullmatch(text):
        raise ValueError(
            f"does not use {decimal!r} as its decimal mark, as the file does elsewhere"
        )
    text = _PERCENT.sub("e-2", text.replace(separator, "").replace(decimal, "."))
    if not _NUMBER.fullmatch(text):
        raise ValueError("is not a number")
    return float(text)
