"""Causal attention over tokens that sentences share, each of which is one row.

A token's vectors depend only on what precedes it, so a shared beginning is run once, and its keys
and values serve every continuation. Shapes: N rows, H heads of size D.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from causalprobe.engine.products import product, soft_cap


@dataclass(frozen=True)
class Attention:
    scale: float
    window: int | None = None  # how many tokens a query sees, its own included
    cap: float | None = None  # a bound on the scores

    def weights(self, scores: Tensor) -> Tensor:
        """(..., R, T): the last R of T tokens, each against all T."""
        keys = torch.arange(scores.shape[-1], device=scores.device)
        back = keys[-scores.shape[-2] :, None] - keys
        unseen = (back < 0) | (back >= (self.window or len(keys)))
        scores = soft_cap(scores * self.scale, self.cap)
        return scores.masked_fill_(unseen, -torch.inf).softmax(-1)

    def __call__(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Whole sentences, (n, T, H, D) each."""
        q, k, v = (y.transpose(1, 2) for y in (q, k, v))
        return product(self.weights(product(q, k.transpose(2, 3))), v).transpose(1, 2)


class Rows(Protocol):
    """How a pass's rows make up sentences."""

    def positions(self, device: torch.device) -> Tensor:
        """Each row's place in its sentence, (N,)."""

    def attend(self, attention: Attention, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """(N, H, D) each -> (N, H, D)."""


@dataclass(frozen=True)
class Branches:
    """`shared` rows of one beginning, then `count` continuations of `length` rows each."""

    shared: int
    count: int
    length: int

    def positions(self, device: torch.device) -> Tensor:
        places = torch.arange(self.shared + self.length, device=device)
        return torch.cat([places[: self.shared], places[self.shared :].repeat(self.count)])

    @property
    def ends(self) -> slice:
        """The last row of each continuation."""
        return slice(self.shared + self.length - 1, None, self.length)

    def attend(self, attention: Attention, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        shared = self.shared
        own = [y[shared:].unflatten(0, (self.count, self.length)) for y in (q, k, v)]
        if not shared:
            return attention(*own).flatten(0, 1)
        own_q, own_k, own_v = (y.transpose(1, 2) for y in own)
        scores = [
            torch.einsum("nhrd,thd->nhrt", own_q, k[:shared]),
            product(own_q, own_k.transpose(2, 3)),
        ]
        weights = attention.weights(torch.cat(scores, dim=3))
        context = torch.einsum("nhrt,thd->nrhd", weights[..., :shared], v[:shared])
        context += product(weights[..., shared:], own_v).transpose(1, 2)
        beginning = attention(q[None, :shared], k[None, :shared], v[None, :shared])[0]
        return torch.cat([beginning, context.flatten(0, 1)])


@dataclass(frozen=True)
class Trie:
    """A row for each different beginning of some sentences."""

    ids: Tensor  # (N,), each beginning's last token
    paths: Tensor  # (n, T), each sentence's rows, padded at the end
    homes: Tensor  # (N,), a place in the flattened `paths` at which each row stands

    @classmethod
    def of(cls, sentences: Sequence[Sequence[int]], device: torch.device) -> "Trie":
        longest = max(map(len, sentences))
        rows: dict[tuple[int, int], int] = {}  # by the row before and the token
        paths = [[0] * longest for _ in sentences]
        homes: list[int] = []
        for index, ids in enumerate(sentences):
            row = -1
            for place, piece in enumerate(ids):
                row = paths[index][place] = rows.setdefault((row, piece), len(rows))
                if row == len(homes):
                    homes.append(index * longest + place)
        tokens = [piece for _, piece in rows]
        return cls(*(torch.tensor(x, device=device) for x in (tokens, paths, homes)))

    def positions(self, device: torch.device) -> Tensor:
        return self.homes % self.paths.shape[1]

    def attend(self, attention: Attention, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return attention(q[self.paths], k[self.paths], v[self.paths]).flatten(0, 1)[self.homes]
