"""A pair as a model sees it. Each region is found in each sentence separately."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

import pandas as pd

from causalprobe.engine.language_model import LanguageModel
from causalprobe.errors import InputError
from causalprobe.prompts.pairs import PromptPair
from causalprobe.prompts.sentences import Sentence
from causalprobe.prompts.tokens import Tokenized, Unusable, question, tokenize
from causalprobe.settings import ANSWER, EVERY_TOKEN

MOST_DROPPED = 5000  # in a row, before a built-in task is given up


@dataclass(frozen=True)
class Prompt:
    ids: tuple[int, ...]  # masked at the answer, or cut off before it
    readout: int
    answers: tuple[int, int]  # log-odds are of the second against the first
    regions: dict[str, tuple[int, ...]] = field(default_factory=dict)  # their positions


@dataclass(frozen=True)
class Exchange:
    base: Prompt
    donor: Prompt

    def positions(self, region: str, pieces: str) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
        """The base's and the donor's; none at all where a causal model has not read so far.

        None if either sentence lacks the region.
        """
        if region not in self.base.regions or region not in self.donor.regions:
            return None
        kept = slice(None) if pieces == "all" or region == EVERY_TOKEN else slice(-1, None)
        return self.base.regions[region][kept], self.donor.regions[region][kept]


@dataclass(frozen=True)
class PatchItem:
    pair: PromptPair
    exchanges: tuple[Exchange, ...]  # its own, and then its control's if it has one
    order: int  # its place in the order in which its dataset's items were chosen
    fold: int = 0  # whose learned subspaces it gets


def _split(model: LanguageModel, sentence: Sentence) -> tuple[Tokenized, int]:
    """The tokens, and the answer's position among them."""
    tokenized = tokenize(model, sentence.text)
    at = tokenized.position(sentence.spans[ANSWER], "answer")
    before = sentence.text[: sentence.spans[ANSWER][0]]
    if model.causal and before[-2:].isspace():
        # Whitespace is split by what follows it, but the answer is no part of the prompt.
        read = model.tokenizer.decode(tokenized.ids[:at])
        for prompt in map(model.encode, (before, before.removesuffix(" "))):
            if model.tokenizer.decode(prompt.ids) == read:
                ids, offsets = (
                    prompt.ids + tokenized.ids[at:],
                    prompt.offsets + tokenized.offsets[at:],
                )
                return replace(tokenized, ids=ids, offsets=offsets), len(prompt.ids)
    return tokenized, at


def _prompt(model: LanguageModel, sentence: Sentence, answers: tuple[int, int]) -> Prompt:
    tokenized, at = _split(model, sentence)
    ids = question(model, tokenized, at)
    readout, regions = model.reads_at(at), {}
    for name, (start, end) in sentence.spans.items():
        hits = [i for i, (a, b) in enumerate(tokenized.offsets) if max(a, start) < min(b, end)]
        seen = tuple(position for position in hits if position < len(ids))
        if any(ids[position] == tokenized.unknown for position in seen):
            raise Unusable(f"the {name} {sentence.text[start:end]!r} is not in the vocabulary")
        if hits:
            regions[name] = seen
    regions |= {ANSWER: (readout,), EVERY_TOKEN: tuple(range(len(ids)))}
    return Prompt(ids, readout, answers, regions)


def _exchange(model: LanguageModel, pair: PromptPair) -> Exchange:
    base = pair.write(donor=False, donor_answer=False)
    own, at = _split(model, base)
    other, other_at = _split(model, pair.write(donor=False, donor_answer=True))
    if own.ids[:at] != other.ids[:other_at]:
        raise Unusable("the two answers split the sentence differently")
    if own.ids[at] == other.ids[at]:
        raise Unusable("the two answers are the same token")
    answers = own.ids[at], other.ids[at]
    donor = pair.write(donor=True, donor_answer=True)
    return Exchange(_prompt(model, base, answers), _prompt(model, donor, answers))


def _check_lengths(exchange: Exchange, regions: Collection[str], pieces: str) -> None:
    for region in regions:
        own, donors = exchange.positions(region, pieces) or ((), ())
        if len(own) != len(donors):
            what = "sentence" if region == EVERY_TOKEN else f"region {region}"
            raise Unusable(
                f"the {what} has unequal lengths: {len(own)} tokens in the base and "
                f"{len(donors)} in the donor"
            )
    if EVERY_TOKEN in regions and exchange.base.readout != exchange.donor.readout:
        raise Unusable("what precedes the answer has unequal lengths in the base and the donor")


def choose_items(
    pairs: Iterable[PromptPair],
    count: int | None,
    model: LanguageModel,
    regions: Collection[str],
    pieces: str,
) -> tuple[list[PatchItem], pd.DataFrame]:
    """The first `count` usable pairs of each dataset, and those that were passed over.

    `pairs` may be endless if they are of one dataset.
    """
    items: dict[tuple[str, str], PatchItem] = {}
    dropped: list[tuple[str, str, str]] = []
    taken: Counter[str] = Counter()
    endless = not isinstance(pairs, Collection)
    for pair in pairs:
        if endless and (len(items) == count or len(dropped) > MOST_DROPPED * (1 + len(items))):
            break
        if taken[pair.dataset] == count:
            continue
        try:
            if (pair.dataset, pair.text) in items:
                raise Unusable("it repeats an earlier item")
            texts = filter(None, (pair.text, pair.control))
            exchanges = tuple(_exchange(model, replace(pair, text=text)) for text in texts)
            for exchange in exchanges:
                _check_lengths(exchange, regions, pieces)
        except Unusable as reason:
            dropped.append((pair.dataset, pair.text, str(reason)))
        else:
            items[pair.dataset, pair.text] = PatchItem(pair, exchanges, taken[pair.dataset])
            taken[pair.dataset] += 1
    if not items:
        raise InputError(
            f"No item can be used with this model: in {dropped[0][1][:80]!r}, {dropped[0][2]}."
        )
    return list(items.values()), pd.DataFrame(dropped, columns=["dataset", "item", "reason"])
