"""A loaded model with its tokenizer, as the rest of the library sees it."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from causalprobe.errors import InputError
from causalprobe.models.compute import map_threads
from causalprobe.models.devices import is_out_of_memory
from causalprobe.models.encoder import Encoder
from causalprobe.models.patch import Patch, Paused
from causalprobe.models.products import affine

R = TypeVar("R")
Ids = Sequence[int]
Reader = Callable[[Tensor], Tensor]
BATCH_PIECES = {"cpu": 1536, "cuda": 2**16}


@dataclass(repr=False)
class LanguageModel:
    name: str
    revision: str | None
    fingerprint: str  # of the weights, so that a renamed copy is still recognised
    tokenizer: Any
    encoder: Encoder
    device: torch.device
    precision: str  # of the blocks after an intervention; clean passes are float32
    batch_pieces: int = field(init=False)

    def __post_init__(self) -> None:
        self.batch_pieces = BATCH_PIECES[self.device.type] // (1 if self.encoder.fast else 4)

    def __repr__(self) -> str:
        return f"LanguageModel({self.name!r}, device={str(self.device)!r}, {self.precision})"

    @property
    def width(self) -> int:
        return int(self.encoder.model.config.hidden_size)

    @property
    def layers(self) -> int:
        return int(self.encoder.model.config.num_hidden_layers)

    @property
    def max_pieces(self) -> int:
        model = self.encoder.model
        positions = getattr(model.config, "max_position_embeddings", 512)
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

    def reads_at(self, word: int) -> int:
        """The position whose output predicts the word at `word`: for a masked model, its own."""
        return word

    @cached_property
    def _resumer(self) -> Encoder:
        if self.precision == "float32":
            return self.encoder
        return type(self.encoder)(copy.deepcopy(self.encoder.model).half())

    def _batches(self, sentences: Sequence[Ids]) -> Iterator[list[int]]:
        """Indices of sentences of one length, so that nothing is padded."""
        by_length = defaultdict(list)
        for index, ids in enumerate(sentences):
            by_length[len(ids)].append(index)
        for length, indices in sorted(by_length.items()):
            size = max(1, self.batch_pieces // length)
            for start in range(0, len(indices), size):
                yield indices[start : start + size]

    def _within_memory(self, work: Callable[[slice], R], count: int, length: int) -> list[R]:
        """`work` on even slices of `count` sentences, halving the batch while memory runs out."""
        while True:
            size = max(1, self.batch_pieces // length)
            batches = np.array_split(np.arange(count), -(-count // size))
            try:
                with torch.no_grad():
                    return [work(slice(rows[0], rows[-1] + 1)) for rows in batches]
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if len(batches[0]) == 1:
                    raise InputError(
                        f"{self.name} runs out of memory on {self.device} with a single sentence "
                        f"of {length} pieces."
                    ) from error
                self.batch_pieces = len(batches[0]) * length // 2

    def _clean_passes(
        self, work: Callable[[list[int], Tensor], R], sentences: Sequence[Ids], threads: int
    ) -> Iterator[tuple[list[int], R]]:
        """Each batch's indices, with `work` of those and its ids (n, T)."""

        def run(batch: list[int]) -> list[tuple[list[int], R]]:
            ids = torch.tensor([sentences[i] for i in batch], device=self.device)
            return self._within_memory(
                lambda rows: (batch[rows], work(batch[rows], ids[rows])), len(ids), ids.shape[1]
            )

        with closing(map_threads(run, self._batches(sentences), threads)) as results:
            yield from chain.from_iterable(results)

    def hidden_states(
        self, sentences: Sequence[Ids], layers: Sequence[int], *, threads: int | None = None
    ) -> Iterator[tuple[int, list[Tensor]]]:
        """Yield each sentence's index and its (T, W) states at `layers`, shortest first."""

        def work(_batch: list[int], ids: Tensor) -> list[Tensor]:
            return self.encoder.hidden_states(ids, layers)

        for batch, states in self._clean_passes(work, sentences, threads or self.threads):
            for row, index in enumerate(batch):
                yield index, [state[row] for state in states]

    def reader(self, tokens: Sequence[int]) -> Reader:
        """A function from the encoder's features to the float32 logits of `tokens`, (n, V)."""
        columns = torch.tensor(tokens, device=self.device)
        if not self.encoder.fast:
            return lambda logits: logits[:, columns].float()
        weight, bias = self.encoder.output_rows(columns)
        return lambda features: affine(features.float(), weight, bias)

    def predict(
        self, sentences: Sequence[Ids], verbs: Sequence[int], tokens: Sequence[int]
    ) -> Iterator[tuple[list[int], Tensor]]:
        """Yield indices of sentences and their (n, V) logits at the verb, with no intervention."""
        read = self.reader(tokens)

        def work(batch: list[int], ids: Tensor) -> Tensor:
            readout = torch.tensor([self.reads_at(verbs[i]) for i in batch], device=self.device)
            return read(self.encoder.features(ids, readout))

        return self._clean_passes(work, sentences, self.threads)

    def patch(self, paused: Paused, patch: Patch, read: Reader) -> Tensor:
        """Logits for the verb, (n, V), with each sample of `patch` put in at the paused layer."""
        vectors = patch.vectors.to(getattr(torch, self.precision))
        readout = self.reads_at(paused.verb)

        def work(rows: slice) -> Tensor:
            return read(
                self._resumer.resume(paused, Patch(patch.positions, vectors[rows]), readout)
            )

        return torch.cat(self._within_memory(work, len(vectors), len(paused.ids)))

    def resume(self, paused: Paused, position: int, vectors: Tensor, read: Reader) -> Tensor:
        """`patch` at one position, with `vectors` (n, W)."""
        return self.patch(paused, Patch((position,), vectors[:, None]), read)
