"""An item of a SyntaxGym suite: sentences cut into regions, and a formula on their surprisals."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalprobe.evaluation.items.differences import DifferingWords, Span
from causalprobe.evaluation.items.formulas import Formula, Region

METRICS: dict[str, Callable[[np.ndarray], Any]] = {
    "sum": np.sum,
    "mean": np.mean,
    "median": np.median,
    "range": np.ptp,
    "max": np.max,
    "min": np.min,
}
_SPACE_BEFORE_STOP = re.compile(r" ([.,;!?])")
NOT_ONE_WORD = "the formula is not a comparison of the one differing word"


@dataclass(frozen=True)
class Regions:
    text: str
    spans: Mapping[int, Span]  # of each region, with the space before it

    @classmethod
    def joined(cls, contents: Mapping[int, str]) -> "Regions":
        text, spans = "", {}
        for number, content in sorted(contents.items()):
            touches = text[-1:].strip() and content[:1].strip()
            part = _SPACE_BEFORE_STOP.sub(r"\1", f" {content}" if touches else content)
            spans[number] = len(text), len(text) + len(part)
            text += part
        return cls(text, spans)

    def span(self, number: int | None) -> Span:
        return (0, len(self.text)) if number is None else self.spans[number]

    def holds(self, number: int | None, words: Sequence[Any]) -> bool:
        start, end = self.span(number)
        return all(start <= word.start() < end for word in words)

    def with_start(self, cut: int, start: str) -> "Regions":
        """With `start`, which belongs to no region, in place of the first `cut` characters."""
        shift = len(start) - cut
        spans = {n: (max(a, cut) + shift, max(b, cut) + shift) for n, (a, b) in self.spans.items()}
        return Regions(start + self.text[cut:], spans)


@dataclass(frozen=True)
class SuiteItem:
    sentences: Mapping[str, Regions]  # by condition
    formula: Formula
    metric: str = "sum"  # of the surprisals of a region's tokens

    def _preferred(self, part: Formula) -> list[str]:
        """The conditions that a part names, the less surprising first where it says."""
        return [region.condition for region in part.preference or part.regions()]

    @property
    def example(self) -> tuple[str, str]:
        """Two sentences to show for it: those that its first part compares."""
        names = list(dict.fromkeys(self._preferred(next(self.formula.required()))))
        return self.sentences[names[0]].text, self.sentences[names[-1]].text

    def _is_on_the_word(self, low: Region, high: Region) -> bool:
        good, bad = self.sentences[low.condition], self.sentences[high.condition]
        differing = DifferingWords.of(good.text, bad.text)
        return good.holds(low.number, differing.good) and bad.holds(high.number, differing.bad)

    def comparisons(self) -> Iterator[tuple[str, str, str, str]]:
        """For each part that must hold: the good condition, both sentences, and any fault."""
        for part in dict.fromkeys(self.formula.required()):
            if part.preference is None:
                yield "", *self.example, NOT_ONE_WORD
                continue
            good, bad = (self.sentences[name].text for name in self._preferred(part))
            fault = "" if self._is_on_the_word(*part.preference) else NOT_ONE_WORD
            yield part.preference[0].condition, good, bad, fault
