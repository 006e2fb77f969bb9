"""A minimal pair, and the forms in which it is scored."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from causalprobe.evaluation import CLEAN
from causalprobe.evaluation.items.differences import differing_words
from causalprobe.evaluation.items.formulas import required
from causalprobe.evaluation.items.suites import SuiteItem

NOT_ONE_WORD = "the formula is not a comparison of the one differing word"


@dataclass(frozen=True)
class MinimalPair:
    condition: str
    good: str
    bad: str
    plural: bool | None = None  # the right verb's number, where the source says
    subject: str = ""  # lemmas, where the source says
    distractor: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)  # whatever else it says
    factors: tuple[str, ...] = ()  # the columns whose levels its layout is known to repeat
    is_verb: bool | None = None  # whether the differing word is one, where the source says
    as_written: bool = False  # a natural sentence, which needs no capital or full stop
    item: SuiteItem | None = None  # of a suite, whose formulas then decide
    perturbation: str = CLEAN
    unperturbed: str = ""  # what `good` was, if its beginning has been changed
    fault: str = ""  # why no model can be asked about it

    @property
    def texts(self) -> list[str]:
        """All that its score depends on."""
        return (
            [x.text for x in self.item.sentences.values()] if self.item else [self.good, self.bad]
        )


def as_sentences(pair: MinimalPair) -> MinimalPair:
    """With a capital and a full stop, as in the paper."""
    if pair.as_written or pair.item:
        return pair
    good, bad = (x[:1].upper() + x[1:] + "." * x[-1:].isalnum() for x in (pair.good, pair.bad))
    return replace(pair, good=good, bad=bad)


def word_comparisons(pair: MinimalPair) -> Iterator[MinimalPair]:
    """A suite's item as one pair for each comparison that it needs; any other pair as it is."""
    if pair.item is None:
        yield pair
        return
    unscored = replace(pair, item=None, fault=NOT_ONE_WORD)
    for part in dict.fromkeys(required(pair.item.formula)):
        if part.preference is None:
            yield unscored
            continue
        low, high = part.preference
        good, bad = pair.item.sentences[low.condition], pair.item.sentences[high.condition]
        right, wrong = differing_words(good.text, bad.text)
        fault = (
            "" if good.holds(low.number, right) and bad.holds(high.number, wrong) else NOT_ONE_WORD
        )
        condition = f"{pair.condition}: {low.condition}"
        yield replace(unscored, condition=condition, good=good.text, bad=bad.text, fault=fault)
