"""Minimal pairs, and those that our own templates make."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice, product

from causalprobe.evaluation.items.suites import SuiteItem
from causalprobe.prompts.agreement.candidates import candidate_stimuli
from causalprobe.settings import Design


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
    unperturbed: str = ""  # what `good` was, if its beginning has been changed
    fault: str = ""  # why no model can be asked about it


def _as_sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + "." * text[-1:].isalnum()


def as_sentences(pair: MinimalPair) -> MinimalPair:
    """With a capital and a full stop, as in the paper."""
    if pair.as_written or pair.item:
        return pair
    return replace(pair, good=_as_sentence(pair.good), bad=_as_sentence(pair.bad))


def word_comparisons(pair: MinimalPair) -> Iterator[MinimalPair]:
    """A suite's item as one pair for each comparison that it needs; any other pair as it is."""
    if pair.item is None:
        yield pair
        return
    for name, good, bad, fault in pair.item.comparisons():
        condition = f"{pair.condition}: {name}" if name else pair.condition
        yield replace(pair, condition=condition, good=good, bad=bad, item=None, fault=fault)


def stimulus_pairs(design: Design) -> Iterator[MinimalPair]:
    """Each stimulus in all four combinations of the nouns' numbers."""
    for stimuli in candidate_stimuli(design):
        usable = (stimulus for stimulus in stimuli if not stimulus.fault)
        for stimulus, (plural, other) in product(
            islice(usable, design.items), product((False, True), repeat=2)
        ):
            good, bad = (stimulus.write(plural, other, verb).text for verb in (plural, not plural))
            nouns = f"{stimulus.values[plural]} subject, {stimulus.values[other]} distractor"
            condition = f"{stimulus.construction}: {nouns}"
            lemmas = stimulus.forms("subject")[0], stimulus.forms("distractor")[0]
            yield MinimalPair(
                condition, good, bad, plural, *lemmas, {"template": stimulus.label}, as_written=True
            )
