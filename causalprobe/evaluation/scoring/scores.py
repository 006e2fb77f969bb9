"""What both ways of scoring a minimal pair share."""

import math
from dataclasses import dataclass

from causalprobe.engine.language_model import LanguageModel
from causalprobe.evaluation.items.differences import words
from causalprobe.prompts.tokens import Tokenized, check_whole, tokenize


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


def encode(model: LanguageModel, text: str) -> Tokenized:
    tokenized = tokenize(model, text)
    check_whole(model, tokenized)
    return tokenized


def has_single_tokens(tokenized: Tokenized) -> bool:
    """Whether every word is one token, as the paper's filter asks."""
    own = {tokenized.text[start:end].strip() for start, end in tokenized.offsets}
    return own >= {word[0] for word in words(tokenized.text)}
