"""A loaded model with its tokenizer, as the rest of the library sees it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from causalprobe.engine import batches
from causalprobe.engine.compute import map_threads
from causalprobe.engine.core import Engine
from causalprobe.engine.devices import is_out_of_memory
from causalprobe.engine.encoder import Encoder, Ids
from causalprobe.engine.identity import Identity
from causalprobe.engine.patch import Patch, Paused
from causalprobe.engine.precision import COARSE
from causalprobe.errors import InputError

R = TypeVar("R")
Reader = Callable[[Tensor], Tensor]
BATCH_TOKENS = {"cpu": 1536, "mps": 2**13, "cuda": 2**16}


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
    encoder: Encoder
    device: torch.device
    precision: str  # of the weights and their products
    start_token: bool = True  # whether `start` is wanted
    start_text: str | None = None  # the token that the user chose for it
    precision_error: float = 0.0  # the most that it moved a log-probability in the trial
    batch_tokens: int = field(init=False)

    def __post_init__(self) -> None:
        self.batch_tokens = BATCH_TOKENS[self.device.type] // (1 if self.encoder.fast else 4)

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

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.encoder.model, causal=self.causal, name=self.name)

    @property
    def config(self) -> Any:
        return self.network.config.get_text_config()

    @property
    def causal(self) -> bool:
        return self.encoder.causal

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
        model = self.encoder.model
        positions = getattr(self.config, "max_position_embeddings", None) or 512
        # RoBERTa's positions start after its padding index.
        padding = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", None)
        return int(min(512, positions - (0 if padding is None else padding + 1)))

    @property
    def threads(self) -> int:
        """How many batches to run at once."""
        if not self.encoder.fast:
            return 1  # its hooks are shared state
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

    def within_memory(self, work: Callable[[slice], R], count: int, length: int) -> list[R]:
        """`work` on even slices of `count` sentences, halving the batch while memory runs out."""
        while True:
            size = max(1, self.batch_tokens // length)
            parts = np.array_split(np.arange(count), -(-count // size))
            try:
                with torch.no_grad():
                    return [work(slice(rows[0], rows[-1] + 1)) for rows in parts]
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if len(parts[0]) == 1:
                    raise InputError(
                        f"{self.name} runs out of memory on {self.device} with a single sentence "
                        f"of {length} tokens."
                    ) from error
                self.batch_tokens = len(parts[0]) * length // 2

    def _clean_passes(
        self, work: Callable[[list[int], Tensor], R], sentences: Sequence[Ids], threads: int
    ) -> Iterator[tuple[list[int], R]]:
        """Each batch's indices, with `work` of those and its ids (n, T)."""

        def run(batch: list[int]) -> list[tuple[list[int], R]]:
            ids = torch.tensor([sentences[i] for i in batch], device=self.device)
            return self.within_memory(
                lambda rows: (batch[rows], work(batch[rows], ids[rows])), len(ids), ids.shape[1]
            )

        groups = batches.by_length(sentences, self.batch_tokens)
        with closing(map_threads(run, groups, threads)) as results:
            yield from chain.from_iterable(results)

    def hidden_states(
        self, sentences: Sequence[Ids], layers: Sequence[int], *, threads: int | None = None
    ) -> Iterator[tuple[int, list[Tensor]]]:
        """Yield each sentence's index and its (T, W) states at `layers`, shortest first."""

        def work(_batch: list[int], ids: Tensor) -> list[Tensor]:
            return [x.float() for x in self.encoder.hidden_states(ids, layers)]

        for batch, states in self._clean_passes(work, sentences, threads or self.threads):
            for row, index in enumerate(batch):
                yield index, [state[row] for state in states]

    def reader(self, tokens: Sequence[int]) -> Reader:
        """A function from the encoder's features to the float32 logits of `tokens`, (n, V)."""
        self.check_known(tokens)
        columns = torch.tensor(tokens, device=self.device)
        if not self.encoder.fast:
            return lambda logits: logits[:, columns].float()
        output = self.encoder.output()
        return output if tokens == range(len(output.weight)) else output.only(columns)

    def predict(
        self, sentences: Sequence[Ids], verbs: Sequence[int], tokens: Sequence[int]
    ) -> Iterator[tuple[list[int], Tensor]]:
        """Yield indices of sentences and their (n, V) logits for the verb, with no intervention.

        A masked model's sentences hold the mask there. Of a causal model's, only the
        tokens before the verb are read, and they may end there.
        """
        read = self.reader(tokens)
        if self.causal:
            ends = (self.reads_at(verb) + 1 for verb in verbs)
            sentences = [ids[:end] for ids, end in zip(sentences, ends, strict=True)]

        def work(batch: list[int], ids: Tensor) -> Tensor:
            readout = torch.tensor([self.reads_at(verbs[i]) for i in batch], device=self.device)
            return read(self.encoder.features(ids, readout))

        return self._clean_passes(work, sentences, self.threads)

    def log_probs(self, sentences: Sequence[Ids]) -> Iterator[tuple[int, Tensor]]:
        """Yield each sentence's index and its tokens' log-probabilities, (T,) on the CPU.

        Each is in nats, given the tokens before it, and so the first is NaN. The order is any.
        """
        first = torch.tensor([torch.nan])
        yield from (
            (i, first[: len(ids)].clone()) for i, ids in enumerate(sentences) if len(ids) < 2
        )
        indices = [index for index, ids in enumerate(sentences) if len(ids) > 1]
        group = batches.by_beginning if self.encoder.fast else batches.by_length

        def run(places: list[int]) -> list[tuple[int, Tensor]]:
            batch = [indices[place] for place in places]
            ids = [sentences[index] for index in batch]
            # Shared tokens are run once, so the batch fits however many its sentences are.
            share = max(1, min(max(map(len, ids)), tokens // len(ids)))
            parts = self.within_memory(
                lambda rows: self.encoder.log_probs(ids[rows]), len(ids), share
            )
            scores = (torch.cat([first, x.cpu()]) for x in chain.from_iterable(parts))
            return list(zip(batch, scores, strict=True))

        tokens = self.batch_tokens
        groups = group([sentences[index] for index in indices], tokens)
        with closing(map_threads(run, groups, self.threads)) as results:
            yield from chain.from_iterable(results)

    def patch(self, paused: Paused, patch: Patch, read: Reader) -> Tensor:
        """Logits for the verb, (n, V), with each sample of `patch` put in at the paused layer."""
        stream = "float32" if self.encoder.float32_stream else self.precision
        vectors = patch.vectors.to(getattr(torch, stream))
        readout = self.reads_at(paused.verb)

        def work(rows: slice) -> Tensor:
            return read(self.encoder.resume(paused, Patch(patch.positions, vectors[rows]), readout))

        length = self.encoder.tokens_run(paused, patch, readout)
        return torch.cat(self.within_memory(work, len(vectors), length))

    def resume(self, paused: Paused, position: int, vectors: Tensor, read: Reader) -> Tensor:
        """`patch` at one position, with `vectors` (n, W)."""
        return self.patch(paused, Patch((position,), vectors[:, None]), read)
