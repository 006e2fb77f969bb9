"""The fast path for many edits of the residual stream, at any layers of any sentences.

They go up the model in one batch, which each joins at its own layer. So no block below an edit
is run again, and the products stay large although each site has few samples.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

import torch
from torch import Tensor

from causalprobe.engine.attention import Attention, Trie
from causalprobe.engine.bert import Bert
from causalprobe.engine.decoder import Decoder, normed
from causalprobe.engine.edits import Edit, Prompt
from causalprobe.engine.encoder import Encoder
from causalprobe.engine.modernbert import ModernBert


class Stairs(ABC):
    mixes_lengths: bool  # whether the sentences of one call may differ in length

    @abstractmethod
    def states(self, prompts: Sequence[Prompt]) -> list[Sequence[Tensor]]:
        """Each sentence's (T, W) at every layer."""

    @abstractmethod
    def climb(self, edits: Sequence[Edit]) -> Tensor:
        """The last layer at each readout, (n, W). The edits lie below it, lowest first."""

    def last_layer(self, x: Tensor) -> Tensor:
        """From the last block's output."""
        return x

    def features(self, x: Tensor) -> Tensor:
        """From the last layer to what the output matrix is given."""
        return x


class MaskedStairs(Stairs):
    mixes_lengths = False

    def __init__(self, encoder: Bert | ModernBert) -> None:
        self.encoder = encoder
        self.layers = encoder.model.config.num_hidden_layers

    def states(self, prompts: Sequence[Prompt]) -> list[Sequence[Tensor]]:
        ids = torch.tensor([prompt.ids for prompt in prompts], device=self.encoder.model.device)
        states = self.encoder.hidden_states(ids, range(self.layers + 1))
        return list(zip(*(x.float() for x in states), strict=True))

    def climb(self, edits: Sequence[Edit]) -> Tensor:
        batch: list[Tensor] = []
        for layer in range(edits[0].layer, self.layers):
            batch += [edit.stream[None] for edit in edits if edit.layer == layer]
            x = torch.cat(batch).to(self.encoder.model.dtype)
            if layer < self.layers - 1:
                batch = [self.encoder.block(layer, x)]
        readouts = torch.tensor([edit.trace.prompt.readout for edit in edits], device=x.device)
        return self.encoder.last_block(x, readouts).float()

    def features(self, x: Tensor) -> Tensor:
        return self.encoder.head(x.to(self.encoder.model.dtype))


@dataclass(frozen=True)
class _Forks:
    """Clean rows, which only lend their keys and values, and then each edit's own rows."""

    places: Tensor  # (N,), each row's position in its sentence
    paths: Tensor  # (n, T), the rows of each edited sentence, padded at the end
    homes: Tensor  # (N,), where each of an edit's own rows stands in the flattened `paths`

    def positions(self, device: torch.device) -> Tensor:
        return self.places

    def attend(self, attention: Attention, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return attention(q[self.paths], k[self.paths], v[self.paths]).flatten(0, 1)[self.homes]

    def first(self, edits: int, rows: int) -> "_Forks":
        return _Forks(self.places[:rows], self.paths[:edits], self.homes[:rows])


class DecoderStairs(Stairs):
    """Only the tokens from an edit's first position onward are run again."""

    mixes_lengths = True

    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder
        self.device = decoder.model.device

    def last_layer(self, x: Tensor) -> Tensor:
        return normed(self.decoder.final_norm, x)

    def states(self, prompts: Sequence[Prompt]) -> list[Sequence[Tensor]]:
        trie = Trie.of([prompt.ids for prompt in prompts], self.device)
        states = [self.decoder.embed(trie.ids, trie.positions(self.device))]
        for block in self.decoder.blocks:
            states.append(block(states[-1], trie))
        stacked = torch.stack([*states[:-1], self.last_layer(states[-1])])
        return [
            stacked[:, path[: len(prompt.ids)]].unbind()
            for prompt, path in zip(prompts, trie.paths, strict=True)
        ]

    def _forks(self, edits: Sequence[Edit], lent: dict) -> tuple[_Forks, list[int]]:
        """The rows, and where each edit's own begin. `lent` has each trace's count of clean rows."""
        starts = dict(zip(lent, accumulate(lent.values(), initial=0), strict=False))
        longest = max(len(edit.trace.prompt.ids) for edit in edits)
        places = [place for count in lent.values() for place in range(count)]
        paths, homes, bounds = [], [0] * len(places), [len(places)]
        for index, edit in enumerate(edits):
            start, own = starts[edit.trace], range(edit.positions[0], len(edit.trace.prompt.ids))
            bounds.append(bounds[-1] + len(own))
            path = [*range(start, start + own.start), *range(*bounds[-2:])]
            paths.append(path + [0] * (longest - len(path)))
            places += own
            homes += [index * longest + place for place in own]
        tensors = (torch.tensor(x, device=self.device) for x in (places, paths, homes))
        return _Forks(*tensors), bounds

    def climb(self, edits: Sequence[Edit]) -> Tensor:
        latest_last = sorted(edits, key=lambda edit: edit.positions[0])
        lent = {edit.trace: edit.positions[0] for edit in latest_last}
        forks, bounds = self._forks(edits, lent)
        joining = {layer: list(own) for layer, own in groupby(edits, lambda edit: edit.layer)}
        blocks, live, joined = self.decoder.blocks, [], 0
        for layer in range(edits[0].layer, len(blocks)):
            live += [edit.stream[edit.positions[0] :] for edit in joining.get(layer, ())]
            joined += len(joining.get(layer, ()))
            x = torch.cat([*(trace.hidden[layer][:count] for trace, count in lent.items()), *live])
            ends = torch.tensor(bounds[1:], device=self.device) - 1
            keep = ends if layer == len(blocks) - 1 else slice(bounds[0], None)
            live = [blocks[layer](x, forks.first(joined, len(x)), keep)]
        return self.last_layer(live[0])


def stairs(encoder: Encoder) -> Stairs | None:
    """None on the general path."""
    if isinstance(encoder, Decoder):
        return DecoderStairs(encoder)
    return MaskedStairs(encoder) if isinstance(encoder, Bert | ModernBert) else None
