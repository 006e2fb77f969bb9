"""A base sentence and its donor in one line: The {subject: pilot|pilots} {answer: is|are} late."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from causalprobe.errors import InputError
from causalprobe.files.cells import Rows
from causalprobe.files.header import EVERY_OTHER, column_name
from causalprobe.files.tables import read_table
from causalprobe.prompts.agreement.stimuli import MAX_TEMPLATE, Sentence
from causalprobe.settings import ANSWER, EVERY_TOKEN, MAX_ITEMS, POOLED

_REGION = re.compile(r"(?<!\\)\{((?:\\.|[^{}\\])*)\}")
_BRACE = re.compile(r"(?<!\\)[{}]")
_BAR = re.compile(r"(?<!\\)\|")
_RESERVED = (EVERY_TOKEN, "dataset", "text", "template")


def _plain(text: str) -> str:
    return re.sub(r"\\([{}|])", r"\1", text)


def _class(label: str) -> str:
    """Two columns may spell one class differently, as 1 and 1.0, or Plural and plural."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", label.casefold())


def _region(inside: str) -> tuple[str, list[str]]:
    name, colon, words = inside.partition(":")
    return column_name(name), [_plain(x.strip()) for x in _BAR.split(words)] if colon else []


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
        text, spans = "", {}
        for index, part in enumerate(_REGION.split(self.text)):
            if index % 2:
                name, _ = _region(part)
                words = self.regions[name][donor_answer if name == ANSWER else donor]
                spans[name] = (len(text), len(text) + len(words))
                text += words
            else:  # a region may be empty in one sentence
                text += _plain(part if text[-1:].strip() else part.lstrip())
        return Sentence(text.rstrip(), spans)

    def levels(self, *, causal: bool) -> dict[str, str]:
        """Its level of each factor. A column takes the place of the region or template of its name."""
        blanked = _REGION.sub(lambda match: f"{{{_region(match[1])[0]}}}", self.text)
        if causal:  # such a model sees nothing after the answer
            blanked = "".join(blanked.partition(f"{{{ANSWER}}}")[:2])
        words = {name: "|".join(sorted(set(words))) for name, words in self.regions.items()}
        return (
            {"dataset": self.dataset, "text": self.text, "template": blanked} | words | self.columns
        )


def _pair(rows: Rows, row: int, cells: dict[str, str], name: str) -> PromptPair:
    text, dataset = cells.pop("text"), cells.pop("dataset", name)
    if fault := text_fault(text):
        raise rows.fault(row, "text", fault)
    return PromptPair(dataset, text, {column: cell for column, cell in cells.items() if cell})


def read_pairs(table: str | os.PathLike[str] | pd.DataFrame) -> list[PromptPair]:
    """A table with `text`, and optionally `dataset`, `template`, `label`, `donor_label` and any other."""
    name = "items" if isinstance(table, pd.DataFrame) else Path(table).name.partition(".")[0]
    pairs: list[PromptPair] = []
    for rows in read_table(table, ["text"], EVERY_OTHER):
        if len(pairs) + len(rows) > MAX_ITEMS:
            raise InputError(f"{rows.source.name} has more than {MAX_ITEMS:,} rows.")
        columns = {
            column: rows.texts(column, required=column in ("text", "dataset"))
            for column in rows.columns
        }
        for row, cells in enumerate(zip(*columns.values(), strict=True)):
            pairs.append(_pair(rows, row, dict(zip(columns, cells, strict=True)), name or "items"))
    datasets = {pair.dataset for pair in pairs}
    if POOLED in datasets and len(datasets) > 1:
        raise InputError(f"A dataset cannot be named {POOLED}, which stands for the pooled rows.")
    return pairs
