"""Finding words among a tokenizer's pieces, in context, so that any spacing convention works."""

from dataclasses import dataclass
from typing import Any

from causalprobe.models.language_model import LanguageModel


class Unusable(Exception):
    """A sentence that this model cannot be asked about. The message is the reason."""


@dataclass(frozen=True)
class Pieces:
    text: str
    ids: list[int]
    offsets: list[tuple[int, int]]
    unknown: int | None

    def position(self, span: tuple[int, int], role: str) -> int:
        """Where the word at `span` stands, if it is exactly one known piece."""
        start, end = span
        word = self.text[start:end]
        hits = [i for i, (a, b) in enumerate(self.offsets) if a < end and b > start and b > a]
        if len(hits) != 1 or self.text[slice(*self.offsets[hits[0]])].strip() != word:
            raise Unusable(f"the {role} {word!r} is not a single piece")
        if self.ids[hits[0]] == self.unknown:
            raise Unusable(f"the {role} {word!r} is not in the vocabulary")
        return hits[0]


def split(tokenizer: Any, text: str) -> Pieces:
    encoded = tokenizer(text, return_offsets_mapping=True, verbose=False)
    return Pieces(text, encoded["input_ids"], encoded["offset_mapping"], tokenizer.unk_token_id)


def pieces_for(model: LanguageModel, text: str) -> Pieces:
    """`split` as the model reads the text, with any start token."""
    return Pieces(text, *model.encode(text), model.tokenizer.unk_token_id)


def question(model: LanguageModel, pieces: Pieces, position: int) -> tuple[int, ...]:
    """The ids from which the model predicts one piece: masked there, or ending before it."""
    if not model.left_to_right:
        return mask(model.tokenizer, pieces, position, model.max_pieces)
    if position > model.max_pieces:
        raise Unusable(f"the sentence is longer than the limit of {model.max_pieces} pieces")
    if position == 0:
        raise Unusable("nothing comes before the word to predict")
    return tuple(pieces.ids[:position])


def mask(tokenizer: Any, pieces: Pieces, position: int, max_pieces: int) -> tuple[int, ...]:
    """The sentence's ids with the mask in place of one piece."""
    if len(pieces.ids) > max_pieces:
        raise Unusable(f"the sentence is longer than the limit of {max_pieces} pieces")
    if tokenizer.mask_token_id in pieces.ids:
        raise Unusable("the sentence already holds the mask token")
    return (*pieces.ids[:position], tokenizer.mask_token_id, *pieces.ids[position + 1 :])


def other_form(pieces: Pieces, other: Pieces, span: tuple[int, int], position: int) -> int:
    """The id of the verb's other form, which must be all that tells the two sentences apart."""
    at = other.position(span, "verb")
    if other.ids != [*pieces.ids[:position], other.ids[at], *pieces.ids[position + 1 :]]:
        raise Unusable("the verb's two forms split the sentence differently")
    if other.ids[at] == pieces.ids[position]:
        raise Unusable("the verb's two forms are the same piece")
    return other.ids[at]


def word_id(tokenizer: Any, word: str) -> int | None:
    """The id of a word that follows a space, if it is one piece."""
    pieces = split(tokenizer, f"a {word}")
    if len(pieces.ids) != len(split(tokenizer, "a").ids) + 1:
        return None
    try:
        return pieces.ids[pieces.position((2, 2 + len(word)), "word")]
    except Unusable:
        return None
