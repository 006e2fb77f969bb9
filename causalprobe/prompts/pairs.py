"""A base sentence and its donor in one line: The {subject: pilot|pilots} {answer: is|are} late."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import regex

from causalprobe.files.header import column_name
from causalprobe.prompts.agreement.stimuli import MAX_TEMPLATE
from causalprobe.prompts.sentences import UNSPACED, Part, Sentence, alternatives, joined
from causalprobe.settings import ANSWER, EVERY_TOKEN

_REGION = re.compile(r"(?<!\\)\{((?:\\.|[^{}\\])*)\}", re.DOTALL)
_BRACE = re.compile(r"(?<!\\)[{}]")
LETTER = rf"(?!{UNSPACED})[\p{{L}}\p{{M}}\p{{N}}]"
_RUN_TOGETHER = regex.compile(rf"(?!\d\d){LETTER}{LETTER}")  # 17 and 45 make one number
_SPACE_AFTER_WORD = regex.compile(r"""[\w)\]"'”’%] \Z""")
_CLOSING_MARK = re.compile(r"[.,;:!?…)\]}]+")
_RESERVED = (EVERY_TOKEN, "dataset", "text", "template")


def runs_together(before: str, answer: str) -> bool:
    return bool(before and _RUN_TOGETHER.match(before[-1] + answer))


def _plain(text: str) -> str:
    return re.sub(r"\\([{}|])", r"\1", text)


def _class(label: str) -> str:
    """Two columns may spell one class differently, as 1 and 1.0, or Plural and plural."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", label.casefold())


def _region(inside: str) -> tuple[str, list[str]]:
    name, colon, words = inside.partition(":")
    return column_name(name), list(map(_plain, alternatives(words))) if colon else []


def text_fault(text: str) -> str | None:
    """What is wrong with a row's text, if anything."""
    if len(text) > MAX_TEMPLATE:
        return f"the text is longer than {MAX_TEMPLATE:,} characters"
    if _BRACE.search(_REGION.sub("", text)):
        return r"a brace is not matched (write \{ or \} for a plain one)"
    regions: dict[str, list[str]] = {}
    for inside in _REGION.findall(text):
        name, words = _region(inside)
        if not name or len(words) > 2 or not any(words):
            return f"{{{inside[:60]}}} should read like {{name: word}} or {{name: base|donor}}"
        if name in _RESERVED:
            return f"a region cannot be named {name}"
        if name in regions:
            return f"two regions are named {name}"
        regions[name] = words
    if len(set(regions.get(ANSWER, ())) - {""}) != 2:
        return "the text needs two different predictions, as in {answer: is|are}"
    return None


@dataclass(frozen=True)
class PromptPair:
    dataset: str
    text: str
    columns: dict[str, str] = field(default_factory=dict)  # the row's other cells, if filled
    control: str = ""  # a like text, whose effect is taken from this one's

    @cached_property
    def regions(self) -> dict[str, tuple[str, str]]:
        """The base's and the donor's words, in the order of the text."""
        parsed = map(_region, _REGION.findall(self.text))
        return {name: (words[0], words[-1]) for name, words in parsed}

    @property
    def labels(self) -> tuple[str, str]:
        """The classes of the base and the donor, for a subspace to learn."""
        own, donors = self.columns.get("label", "base"), self.columns.get("donor_label", "donor")
        return _class(own), _class(donors)

    def write(self, *, donor: bool, donor_answer: bool) -> Sentence:
        return joined(self._parts(donor, donor_answer, respace=True))

    def _parts(self, donor: bool, donor_answer: bool, *, respace: bool) -> list[Part]:
        first, *rest = _REGION.split(self.text)
        parts: list[Part] = [(None, _plain(first))]
        for inside, following in zip(rest[::2], rest[1::2], strict=True):
            name, _ = _region(inside)
            words = self.regions[name][donor_answer if name == ANSWER else donor]
            if name == ANSWER and respace:
                before, is_suffix = joined(parts).text, ": " not in inside
                if runs_together(before, words) and not is_suffix:
                    words = f" {words}"
                elif _CLOSING_MARK.fullmatch(words) and _SPACE_AFTER_WORD.search(before):
                    parts[-1] = None, parts[-1][1].removesuffix(" ")
            parts += [(name, words), (None, _plain(following))]
        return parts

    @property
    def is_respaced(self) -> bool:
        """Whether an answer gains the space that a word needs, or loses the one before a mark."""
        return any(
            self._parts(*sides, respace=True) != self._parts(*sides, respace=False)
            for sides in ((False, False), (False, True), (True, True))
        )

    def levels(self, *, causal: bool) -> dict[str, str]:
        """Its level of each factor. A column takes the place of the region or template of its name."""
        blanked = _REGION.sub(lambda match: f"{{{_region(match[1])[0]}}}", self.text)
        if causal:  # such a model sees nothing after the answer
            blanked = "".join(blanked.partition(f"{{{ANSWER}}}")[:2])
        words = {
            name: "|".join(sorted({word.removeprefix(" ") for word in sides}))
            for name, sides in self.regions.items()
        }
        return (
            {"dataset": self.dataset, "text": self.text, "template": blanked} | words | self.columns
        )
