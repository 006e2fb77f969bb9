"""Words in any script, and where two sentences differ."""

from collections.abc import Sequence
from typing import Any

import regex

from causalprobe.prompts.sentences import UNSPACED

Span = tuple[int, int]
_WORD = regex.compile(rf"(?={UNSPACED})\X|(?:(?!{UNSPACED})\w)+")  # this \w has combining marks


def words(text: str) -> list[regex.Match]:
    return list(_WORD.finditer(text))


def is_unspaced(text: str) -> bool:
    """Whether it begins in a script that is written without spaces."""
    return bool(regex.match(UNSPACED, text))


def shared_start(*sequences: Sequence[Any]) -> int:
    differing = (at for at, own in enumerate(zip(*sequences, strict=False)) if len(set(own)) > 1)
    return next(differing, min(map(len, sequences)))


def differing_parts(one: Sequence[Any], other: Sequence[Any]) -> tuple[slice, slice]:
    """What is left of each without the start and the end that they share."""
    start = shared_start(one, other)
    end = shared_start(one[start:][::-1], other[start:][::-1])
    return slice(start, len(one) - end), slice(start, len(other) - end)


def differing_words(good: str, bad: str) -> tuple[list[regex.Match], list[regex.Match]]:
    """From the first word that differs to the last, in each sentence."""
    one, other = words(good), words(bad)
    own, others = differing_parts([word[0] for word in one], [word[0] for word in other])
    return one[own], other[others]


def contrast(good: str, bad: str) -> str:
    """The words that differ, alike for a pair and its mirror: `are|is`."""
    sides = (" ".join(word[0] for word in side).lower() for side in differing_words(good, bad))
    return "|".join(sorted(sides))


def opening(text: str) -> str:
    """The first two words: in a set made from templates, the subject."""
    return " ".join(word[0] for word in words(text)[:2]).lower()
