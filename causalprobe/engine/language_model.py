"""A loaded model with its tokenizer, as the rest of the library sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch

from causalprobe.engine.core import Engine
from causalprobe.engine.identity import Identity
from causalprobe.engine.precision import COARSE
from causalprobe.errors import InputError


class Encoded(NamedTuple):
    ids: list[int]
    offsets: list[tuple[int, int]]  # each token's characters; (0, 0) for a token that was added


class _Token(NamedTuple):
    id: int
    span: tuple[int, int]
    is_added: bool
    word: int | None


@dataclass(repr=False)
class LanguageModel:
    name: str
    revision: str | None
    identity: Identity
    tokenizer: Any
    engine: Engine
    precision: str  # of the weights and their products
    start_token: bool = True  # whether `start` is wanted
    start_text: str | None = None  # the token that the user chose for it
    precision_error: float = 0.0  # the most that it moved a log-probability in the trial
    token_limit: int | None = None  # below the model's own

    def __repr__(self) -> str:
        return f"LanguageModel({self.name!r}, device={str(self.device)!r}, {self.precision})"

    @property
    def network(self) -> Any:
        """transformers' model, for its user to edit. Passes run on a twin of it."""
        return self.identity.network

    @property
    def fingerprint(self) -> str:
        return self.identity.fingerprint

    @property
    def caution(self) -> str | None:
        """A sentence if its precision is too coarse to trust."""
        if self.precision_error <= COARSE:
            return None
        return (
            f"In {self.precision}, {self.name} is off by up to {self.precision_error:.2g} in the "
            "log-probabilities of a trial sentence, which can hide or mimic a small effect; check "
            "the result in a finer --precision."
        )

    @property
    def device(self) -> torch.device:
        return self.engine.device

    @property
    def config(self) -> Any:
        return self.network.config.get_text_config()

    @property
    def causal(self) -> bool:
        return self.engine.causal

    @property
    def vocabulary(self) -> range:
        return range(self.config.vocab_size)

    @property
    def width(self) -> int:
        return int(self.config.hidden_size)

    @property
    def layers(self) -> int:
        return int(self.config.num_hidden_layers)

    @property
    def max_tokens(self) -> int:
        return min(self.engine.max_tokens, self.token_limit or self.engine.max_tokens)

    @property
    def threads(self) -> int:
        """How many batches to run at once."""
        if self.engine.runs_alone:
            return 1
        # On a GPU, one thread prepares its batch while the other's runs.
        return torch.get_num_threads() if self.device.type == "cpu" else 2

    @cached_property
    def start(self) -> tuple[int, ...]:
        """The start token that `encode` adds: the user's, or one where the tokenizer adds none."""
        if self.start_text is not None:
            return tuple(self.tokenizer.encode(self.start_text, add_special_tokens=False))
        if not (self.causal and self.start_token):
            return ()
        if self.tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"][0]:
            return ()
        # A model with no such token saw its texts begin after the end of another.
        known = (
            self.tokenizer.bos_token_id,
            getattr(self.config, "bos_token_id", None),
            self.tokenizer.eos_token_id,
        )
        return tuple(token for token in known if token is not None and token in self.vocabulary)[:1]

    def _tokens(self, text: str) -> list[_Token]:
        encoded = self.tokenizer(
            text,
            add_special_tokens=self.start_text is None,
            return_offsets_mapping=True,
            return_special_tokens_mask=True,
            verbose=False,
        )
        self.check_known(encoded["input_ids"])
        columns = (encoded[name] for name in ("input_ids", "offset_mapping", "special_tokens_mask"))
        tokens = [_Token(token, (0, 0), True, None) for token in self.start]
        tokens += map(_Token, *columns, encoded.word_ids())
        own = [at for at, token in enumerate(tokens) if not token.is_added]
        if not own:
            return tokens[:1] if self.causal else tokens
        before, after = tokens[: own[0]], [] if self.causal else tokens[own[-1] + 1 :]
        tokens = tokens[own[0] : own[-1] + 1]
        if before and before[0].id == tokens[0].id:
            before, tokens[0] = [], tokens[0]._replace(word=None)
        if after and after[-1].id == tokens[-1].id:
            after, tokens[-1] = [], tokens[-1]._replace(word=None)
        return [*before, *tokens, *after]

    def encode(self, text: str) -> Encoded:
        """The text's own tokens, after a start token; for a masked model, also before an end token.

        A text that brings either gets no second one.
        """
        tokens = self._tokens(text)
        return Encoded([token.id for token in tokens], [token.span for token in tokens])

    def word_ids(self, text: str) -> list[int | None]:
        """The word of each token that `encode` gives; None for the start and the end."""
        return [token.word for token in self._tokens(text)]

    def check_known(self, ids: Sequence[int]) -> None:
        """Refuse a token that was added to the tokenizer, and not to the model."""
        size = len(self.vocabulary)
        if ids and max(ids) >= size:
            raise InputError(
                f"The token {self.tokenizer.decode(max(ids))!r} is number {max(ids):,} of the "
                f"tokenizer, but {self.name} has only {size:,} tokens. It was added without "
                "`resize_token_embeddings`; resize the model, or leave the token out."
            )

    def reads_at(self, word: int) -> int:
        """The position whose output predicts the token at `word`: its own, or the one before."""
        if self.causal and word < 1:
            raise ValueError("Nothing precedes the first token, so nothing predicts it.")
        return word - 1 if self.causal else word
