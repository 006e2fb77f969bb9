"""An item of a SyntaxGym suite: sentences cut into regions, and a formula on their surprisals."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalprobe.evaluation.items.differences import Span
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

    def rows(self, surprisals: Mapping[Region, float]) -> Iterator[dict[str, object]]:
        """Of regions.csv."""
        for name, sentence in self.sentences.items():
            for number, (start, end) in sentence.spans.items():
                content = sentence.text[start:end].removeprefix(" ")
                bits = surprisals[Region(name, number)]
                yield {"condition": name, "region": number, "content": content, "surprisal": bits}
