"""A pair as a model sees it. Each region is found in each prompt separately."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from causalprobe.engine.language_model import LanguageModel
from causalprobe.prompts.chat import as_chat
from causalprobe.prompts.pairs import PromptPair
from causalprobe.prompts.plain import Answer, PlainPair
from causalprobe.prompts.sentences import Sentence
from causalprobe.prompts.tokens import Tokenized, Unusable, continuation, question, tokenize
from causalprobe.settings import ANSWER, EVERY_TOKEN

Answers = tuple[tuple[int, ...], ...]  # each one's tokens


@dataclass(frozen=True)
class Prompt:
    ids: tuple[int, ...]  # masked at the answer, or cut off before it
    readout: int
    answers: tuple[Answers, Answers]  # the right ones and the wrong ones
    regions: dict[str, tuple[int, ...]]  # their positions

    @property
    def length(self) -> int:
        """Of its longest pass, in which an answer's tokens follow it."""
        return len(self.ids) + max(len(x) for side in self.answers for x in side) - 1

    def mirrored(self) -> "Prompt":
        return replace(self, answers=self.answers[::-1])


class Exchange(NamedTuple):
    base: Prompt
    donor: Prompt

    def positions(self, region: str, pieces: str) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
        """The base's and the donor's; none at all where a causal model has not read so far.

        None if either prompt lacks the region.
        """
        if region not in self.base.regions or region not in self.donor.regions:
            return None
        kept = slice(None) if pieces == "all" or region == EVERY_TOKEN else slice(-1, None)
        return self.base.regions[region][kept], self.donor.regions[region][kept]

    def check_lengths(self, regions: Collection[str], pieces: str) -> None:
        for region in regions:
            own, donors = self.positions(region, pieces) or ((), ())
            if len(own) != len(donors):
                what = "sentence" if region == EVERY_TOKEN else f"region {region}"
                raise Unusable(
                    f"the {what} has unequal lengths: {len(own)} tokens in the base and "
                    f"{len(donors)} in the donor"
                )
        if EVERY_TOKEN in regions and self.base.readout != self.donor.readout:
            raise Unusable("what precedes the answer has unequal lengths in the base and the donor")


@dataclass(frozen=True)
class PatchItem:
    pair: PromptPair
    exchanges: tuple[Exchange, ...]  # its own, and then its control's if it has one
    order: int  # its place in the order in which its dataset's items were chosen
    fold: int = 0  # whose learned subspaces it gets
    is_mirrored: bool = False

    @property
    def base(self) -> Prompt:
        return self.exchanges[0].base

    @property
    def labels(self) -> tuple[str, str]:
        return self.pair.labels[::-1] if self.is_mirrored else self.pair.labels

    def mirrored(self) -> "PatchItem":
        """With the donor as the base, and the wrong answer as the right one."""
        exchanges = tuple(Exchange(e.donor.mirrored(), e.base.mirrored()) for e in self.exchanges)
        return replace(self, exchanges=exchanges, is_mirrored=not self.is_mirrored)


def _distinct(answers: Iterable[tuple[int, ...]]) -> Answers:
    """One that goes on from another is already counted in that one's probability."""
    every = dict.fromkeys(answers)
    return tuple(x for x in every if not any(x[:end] in every for end in range(1, len(x))))


@dataclass(frozen=True)
class Encoder:
    model: LanguageModel
    chat: bool = False
    one_token: bool = False  # whether an answer must be

    def _as_asked(self, sentence: Sentence) -> Sentence:
        return as_chat(self.model.tokenizer, sentence) if self.chat else sentence

    def _split(self, sentence: Sentence) -> tuple[Tokenized, range]:
        """The tokens, and the answer's positions among them."""
        model, span = self.model, sentence.spans[ANSWER]
        tokenized = tokenize(model, sentence.text)
        at = tokenized.positions(span, "answer", only_one=self.one_token or not model.causal)
        before = sentence.text[: span[0]]
        if model.causal and before[-2:].isspace():
            # Whitespace is split by what follows it, but the answer is no part of the prompt.
            read = model.tokenizer.decode(tokenized.ids[: at.start])
            for prompt in map(model.encode, (before, before.removesuffix(" "))):
                if model.tokenizer.decode(prompt.ids) == read:
                    ids = prompt.ids + tokenized.ids[at.start :]
                    offsets = prompt.offsets + tokenized.offsets[at.start :]
                    at = range(len(prompt.ids), len(prompt.ids) + len(at))
                    return replace(tokenized, ids=ids, offsets=offsets), at
        return tokenized, at

    def _prompt(
        self, sentence: Sentence, tokenized: Tokenized, at: int, answers: tuple[Answers, Answers]
    ) -> Prompt:
        ids = question(self.model, tokenized, at)
        readout, regions = self.model.reads_at(at), {}
        for name, (start, end) in sentence.spans.items():
            hits = [i for i, (a, b) in enumerate(tokenized.offsets) if max(a, start) < min(b, end)]
            seen = tuple(position for position in hits if position < len(ids))
            if any(ids[position] == tokenized.unknown for position in seen):
                raise Unusable(f"the {name} {sentence.text[start:end]!r} is not in the vocabulary")
            if hits:
                regions[name] = seen
        regions |= {ANSWER: (readout,), EVERY_TOKEN: tuple(range(len(ids)))}
        prompt = Prompt(ids, readout, answers, regions)
        if prompt.length > self.model.max_tokens:
            raise Unusable(f"the answer passes the limit of {self.model.max_tokens} tokens")
        return prompt

    def _of_notation(self, pair: PromptPair) -> Exchange:
        base, with_other, donor = (
            self._as_asked(pair.write(donor=is_donor, donor_answer=has_donors))
            for is_donor, has_donors in ((False, False), (False, True), (True, True))
        )
        (own, at), (other, other_at) = self._split(base), self._split(with_other)
        start = min(at.start, other_at.start)
        # The space before one answer may be a token of its own, and then belongs to that answer.
        spare = own.ids[start : at.start] + other.ids[start : other_at.start]
        may_differ = self.model.causal and not self.one_token
        is_space = may_differ and not self.model.tokenizer.decode(spare).strip()
        if own.ids[:start] != other.ids[:start] or (spare and not is_space):
            raise Unusable("the two answers split the sentence differently")
        answers = (tuple(own.ids[start : at.stop]),), (tuple(other.ids[start : other_at.stop]),)
        donors, donor_at = self._split(donor)
        return Exchange(
            self._prompt(base, own, start, answers),
            self._prompt(donor, donors, donor_at.start - (other_at.start - start), answers),
        )

    def _answer(self, pair: PlainPair, base: Sentence, answer: Answer) -> tuple[int, ...]:
        if isinstance(answer, int):
            return (answer,)
        if self.model.causal:
            return continuation(self.model, base.text, answer)
        tokenized, at = self._split(pair.filled(donor=False, answer=answer))
        return (tokenized.ids[at.start],)

    def _of_plain(self, pair: PlainPair) -> Exchange:
        """A causal model's prompt is tokenised alone, whatever its answer."""
        model, first = self.model, pair.answers[0][0]
        blank = "" if model.causal else first if isinstance(first, str) else " a"
        sentences = [self._as_asked(pair.filled(donor=x, answer=blank)) for x in (False, True)]
        right, wrong = (
            _distinct(self._answer(pair, sentences[0], x) for x in side) for side in pair.answers
        )
        prompts = []
        for sentence in sentences:
            tokenized, span = tokenize(model, sentence.text), sentence.spans[ANSWER]
            at = len(tokenized.ids) if model.causal else tokenized.position(span, "answer")
            prompts.append(self._prompt(sentence, tokenized, at, (right, wrong)))
        return Exchange(*prompts)

    def exchanges(self, pair: PromptPair) -> tuple[Exchange, ...]:
        if isinstance(pair, PlainPair):
            exchanges = [self._of_plain(pair)]
        else:
            texts = filter(None, (pair.text, pair.control))
            exchanges = [self._of_notation(replace(pair, text=text)) for text in texts]
        for right, wrong in (exchange.base.answers for exchange in exchanges):
            if set(right) & set(wrong):
                raise Unusable("the two answers are the same token")
        return tuple(exchanges)
