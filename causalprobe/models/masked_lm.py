"""A loaded model with its tokenizer, as the rest of the library sees it."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from causalprobe.models.compute import map_threads
from causalprobe.models.encoder import Encoder, Paused
from causalprobe.models.products import affine

Ids = Sequence[int]
BATCH_PIECES = {"cpu": 1536, "cuda": 2**16}


@dataclass(repr=False)
class MaskedLM:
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
        return f"MaskedLM({self.name!r}, device={str(self.device)!r}, {self.precision})"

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

    def _stack(self, sentences: Sequence[Ids], batch: list[int]) -> Tensor:
        return torch.tensor([sentences[i] for i in batch], device=self.device)

    def hidden_states(
        self, sentences: Sequence[Ids], layers: Sequence[int], *, threads: int | None = None
    ) -> Iterator[tuple[int, list[Tensor]]]:
        """Yield each sentence's index and its (T, W) states at `layers`, shortest first."""

        @torch.no_grad()
        def work(batch: list[int]) -> tuple[list[int], list[Tensor]]:
            return batch, self.encoder.hidden_states(self._stack(sentences, batch), layers)

        for batch, states in map_threads(work, self._batches(sentences), threads or self.threads):
            for row, index in enumerate(batch):
                yield index, [state[row] for state in states]

    def reader(self, tokens: Sequence[int]) -> Callable[[Tensor], Tensor]:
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

        @torch.no_grad()
        def work(batch: list[int]) -> tuple[list[int], Tensor]:
            verb = torch.tensor([verbs[i] for i in batch], device=self.device)
            return batch, read(self.encoder.features(self._stack(sentences, batch), verb))

        return map_threads(work, self._batches(sentences), self.threads)

    @torch.no_grad()
    def resume(
        self, paused: Paused, position: int, vectors: Tensor, read: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Logits at the verb, (n, V), with each of `vectors` (n, W) at `position`."""
        vectors = vectors.to(getattr(torch, self.precision))
        while True:
            size = max(1, self.batch_pieces // len(paused.ids))
            batches = vectors.tensor_split(-(-len(vectors) // size))
            try:
                return torch.cat([read(self._resumer.resume(paused, position, x)) for x in batches])
            except torch.OutOfMemoryError:
                if len(batches[0]) == 1:
                    raise
                self.batch_pieces = len(batches[0]) * len(paused.ids) // 2
