"""Finding words among a tokenizer's tokens, in context, so that any spacing convention works."""

from dataclasses import dataclass
from typing import Any

from causalprobe.engine.language_model import LanguageModel


class Unusable(Exception):
    """A sentence that this model cannot be asked about. The message is the reason."""


@dataclass(frozen=True)
class Tokenized:
    text: str
    ids: list[int]
    offsets: list[tuple[int, int]]
    unknown: int | None

    def positions(self, span: tuple[int, int], role: str, *, only_one: bool = False) -> range:
        """Where the words at `span` stand, if they are known tokens that hold nothing else."""
        start, end = span
        word = self.text[start:end]
        hits = [i for i, (a, b) in enumerate(self.offsets) if a < end and b > start and b > a]
        held = self.text[self.offsets[hits[0]][0] : self.offsets[hits[-1]][1]] if hits else ""
        if word not in held or held.strip() != word.strip() or (only_one and len(hits) > 1):
            fault = "is not a single token" if only_one else "shares a token with its neighbour"
            raise Unusable(f"the {role} {word!r} {fault}")
        if any(self.ids[at] == self.unknown for at in hits):
            raise Unusable(f"the {role} {word!r} is not in the vocabulary")
        return range(hits[0], hits[-1] + 1)

    def position(self, span: tuple[int, int], role: str) -> int:
        return self.positions(span, role, only_one=True).start

    def masked(self, position: int, mask_id: int) -> tuple[int, ...]:
        return (*self.ids[:position], mask_id, *self.ids[position + 1 :])


def split(tokenizer: Any, text: str) -> Tokenized:
    encoded = tokenizer(text, return_offsets_mapping=True, verbose=False)
    return Tokenized(text, encoded["input_ids"], encoded["offset_mapping"], tokenizer.unk_token_id)


def tokenize(model: LanguageModel, text: str) -> Tokenized:
    """`split` as the model reads the text, with any start token."""
    return Tokenized(text, *model.encode(text), model.tokenizer.unk_token_id)


def continuation(model: LanguageModel, prompt: str, answer: str) -> tuple[int, ...]:
    """The answer's tokens after the prompt's own, even where the two would merge if run together."""
    for context in (prompt, "\n", ""):
        before, whole = model.encode(context).ids, model.encode(context + answer).ids
        if whole[: len(before)] == before and (ids := tuple(whole[len(before) :])):
            unknown = model.tokenizer.unk_token
            if model.tokenizer.unk_token_id not in ids or unknown in answer:
                return ids
    raise Unusable(f"the answer {answer!r} is not in the vocabulary")


def check_whole(model: LanguageModel, tokenized: Tokenized) -> None:
    """That the model can read all of the sentence, and a masked one can be asked about its words."""
    if len(tokenized.ids) > model.max_tokens:
        raise Unusable(f"the sentence is longer than the limit of {model.max_tokens} tokens")
    if not model.causal and model.tokenizer.mask_token_id in tokenized.ids:
        raise Unusable("the sentence already holds the mask token")


def question(model: LanguageModel, tokenized: Tokenized, position: int) -> tuple[int, ...]:
    """The ids from which the model predicts one token: masked there, or ending before it."""
    if not model.causal:
        check_whole(model, tokenized)
        return tokenized.masked(position, model.tokenizer.mask_token_id)
    if position > model.max_tokens:
        raise Unusable(f"the sentence is longer than the limit of {model.max_tokens} tokens")
    if position == 0:
        raise Unusable("nothing comes before the word to predict")
    return tuple(tokenized.ids[:position])


def other_form(tokenized: Tokenized, other: Tokenized, span: tuple[int, int], position: int) -> int:
    """The id of the verb's other form, which must be all that tells the two sentences apart."""
    at = other.position(span, "verb")
    if other.ids != [*tokenized.ids[:position], other.ids[at], *tokenized.ids[position + 1 :]]:
        raise Unusable("the verb's two forms split the sentence differently")
    if other.ids[at] == tokenized.ids[position]:
        raise Unusable("the verb's two forms are the same token")
    return other.ids[at]


def word_id(tokenizer: Any, word: str) -> int | None:
    """The id of a word that follows a space, if it is one token."""
    tokenized = split(tokenizer, f"a {word}")
    if len(tokenized.ids) != len(split(tokenizer, "a").ids) + 1:
        return None
    try:
        return tokenized.ids[tokenized.position((2, 2 + len(word)), "word")]
    except Unusable:
        return None
