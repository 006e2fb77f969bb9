"""Writing a sentence from a text and the words in its slots, with every character as it was given."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

# These scripts mark no word's end, so each character stands alone and the tokenizer decides.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_BAR = re.compile(r"(?<=\S) \| |(?<!\\)\|")

Part = tuple[str | None, str]  # a slot's name and its words, or None and the text between slots


@dataclass(frozen=True)
class Sentence:
    text: str
    spans: dict[str, tuple[int, int]]  # the characters of each slot's words


def alternatives(written: str) -> list[str]:
    """The a and b of `{name: a|b}`, from what follows the colon.

    The space after the colon is notation, as is one on each side of the bar. But in `{name: a| b}`
    both words bring their own space.
    """
    is_spaced = written.startswith((" ", "\xa0"))
    sides = _BAR.split(written[1:] if is_spaced else written)
    if is_spaced and sides[0][:1].isalnum() and re.match(r" \S", sides[-1]):
        sides[0] = f" {sides[0]}"
    return sides


def joined(parts: Iterable[Part]) -> Sentence:
    """A word's leading space and the space before its slot are one, as are those around an empty slot."""
    text, spans, after_empty = "", {}, False
    for name, words in parts:
        if name is None:
            text += words.removeprefix(" ") if after_empty and not text[-1:].strip() else words
            continue
        if re.match(r" \S", words):
            text, words = text.removesuffix(" ") + " ", words[1:]
        spans[name] = len(text), len(text) + len(words)
        text, after_empty = text + words, not words
    return Sentence(text, spans)
