"""What both ways of scoring a minimal pair share."""

import math
from dataclasses import dataclass

from causalprobe.models.language_model import LanguageModel
from causalprobe.stimuli.differences import words
from causalprobe.stimuli.pieces import Pieces, Unusable


@dataclass
class Score:
    """A pair's errors, where 1 is wrong, and the reason for any that are missing."""

    prob: float = math.nan
    sd: float = math.nan
    pmv: float = math.nan
    evv: float = math.nan
    single_pieces: bool = False
    reason: str = ""
    margin: float = math.nan  # log p(good) − log p(bad), in nats
    log_p_good: float = math.nan  # of whole sentences
    log_p_bad: float = math.nan


def encode(model: LanguageModel, text: str) -> Pieces:
    pieces = Pieces(text, *model.encode(text), model.tokenizer.unk_token_id)
    if len(pieces.ids) > model.max_pieces:
        raise Unusable(f"the sentence is longer than the limit of {model.max_pieces} pieces")
    if not model.left_to_right and model.tokenizer.mask_token_id in pieces.ids:
        raise Unusable("the sentence already holds the mask token")
    return pieces


def has_single_pieces(pieces: Pieces) -> bool:
    """Whether every word is one piece, as the paper's filter asks."""
    own = {pieces.text[start:end].strip() for start, end in pieces.offsets}
    return own >= {word[0] for word in words(pieces.text)}
