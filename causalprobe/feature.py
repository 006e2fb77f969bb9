"""The grammatical feature in which subject and distractor differ: number, unless a user says."""

import re
from typing import NamedTuple

from causalprobe.errors import InputError

_WORD = r"\s*(\w[\w-]{0,29})\s*"


class Feature(NamedTuple):
    name: str
    values: tuple[str, str]


NUMBER = Feature("number", ("singular", "plural"))


def parse_feature(text: str | None) -> Feature:
    if text is None:
        return NUMBER
    parts = re.fullmatch(f"{_WORD}:{_WORD},{_WORD}", text.lower())
    if not parts or parts[2] == parts[3]:
        raise InputError(
            f"A feature is a name and two values, as in gender:masculine,feminine, not {text!r}."
        )
    return Feature(parts[1], (parts[2], parts[3]))
