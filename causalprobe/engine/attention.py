"""Attention, opened up: its queries, keys, values and weights are sites, and its tokens may be
rows that many passes share. The arithmetic is still the family's own.

Shapes: n lines, H heads of size D, R queries and T keys of each line, N rows.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from causalprobe.engine.batch import CURRENT, Stage, sent
from causalprobe.engine.sites import Site
from causalprobe.engine.twin import set_attention

OPENED = "causalprobe"
UNMASKED = "causalprobe_unmasked"  # transformers builds no mask for a name that it does not know
Output = tuple[Tensor, Tensor | None]  # (n, R, H, D), and the weights (n, H, R, T)
Attend = Callable[[Tensor, Tensor, Tensor, Tensor | None], Output]


def _additive(mask: Tensor | None, q: Tensor, causal: bool) -> Tensor | None:
    """None means the plain causal mask, or none at all."""
    if mask is None and causal and q.shape[2] > 1:
        mask = q.new_ones(1, 1, q.shape[2], q.shape[2], dtype=torch.bool).tril()
    if mask is None or mask.is_floating_point():
        return mask
    return q.new_zeros(mask.shape).masked_fill(~mask, torch.finfo(q.dtype).min)


@dataclass(frozen=True)
class _Opened:
    """What stands in for one block's attention function."""

    block: int
    eager: Callable[..., Output]
    has_sdpa: bool
    causal: bool

    def _visit(self, kind: str, x: Tensor) -> Tensor:
        batch, site = CURRENT.get(), Site(kind, self.block)
        if site not in batch.waiting:
            return x
        by_token = x.transpose(1, 2)
        return batch.visit(site, by_token.flatten(2)).view(by_token.shape).transpose(1, 2)

    def __call__(
        self, module: Any, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, **options: Any
    ) -> Output:
        batch = CURRENT.get()
        batch.repeats = None
        is_watched = Site("pattern", self.block) in batch.waiting
        # Where no scale is passed on, only the family's own function may know it.
        needs_eager = not self.has_sdpa or options.get("softcap") or "scaling" not in options

        def own(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Output:
            q, k = q.to(v.dtype), k.to(v.dtype)
            if is_watched or needs_eager:
                mask = _additive(mask, q, self.causal)
                output, weights = self.eager(module, q, k, v, mask, **options)
                return output, weights if is_watched else None
            return sdpa_attention_forward(module, q, k, v, mask, **options)

        if (sharing := q.shape[1] // k.shape[1]) > 1:  # each query head gets a copy of its own
            k, v = k.repeat_interleave(sharing, dim=1), v.repeat_interleave(sharing, dim=1)
        q, k, v = self._visit("q", q), self._visit("k", k), self._visit("v", v)
        output, weights = batch.attend(own, q, k, v, mask) if batch.attend else own(q, k, v, mask)
        if weights is not None:
            self._visit("pattern", weights)
        return output, None


def _dispatch(module: Any, q: Tensor, k: Tensor, v: Tensor, *mask: Any, **options: Any) -> Output:
    given = mask[0] if mask else options.pop("attention_mask", None)
    return module.opened(module, q, k, v, given, **options)


transformers.AttentionInterface.register(OPENED, _dispatch)
transformers.AttentionMaskInterface.register(OPENED, sdpa_mask)


def _swapped(function: Callable[..., Output], *inputs: Any) -> Output:
    output, weights = function(*inputs)
    return output.transpose(1, 2), weights


def open_attention(network: Any, blocks: Any, *, causal: bool) -> bool:
    """Whether the family's attention can be opened."""
    is_opened = False
    has_sdpa = getattr(network, "_supports_sdpa", False)
    for number, block in enumerate(blocks):
        for module in block.modules():
            forward = inspect.unwrap(type(module).forward)
            if "ALL_ATTENTION_FUNCTIONS" in forward.__code__.co_names:
                eager = forward.__globals__["eager_attention_forward"]
                vars(module)["opened"] = _Opened(number, eager, has_sdpa, causal)
                vars(module)["num_key_value_groups"] = 1
            elif "_attn" in forward.__code__.co_names:  # GPT-Neo's, which puts heads first
                opened = _Opened(number, partial(_swapped, type(module)._attn), False, causal)
                vars(module)["_attn"] = partial(_swapped, opened, module)
            else:
                continue
            is_opened = True
    if is_opened:
        set_attention(network, OPENED)
    return is_opened


class _Lines:
    """Lines with about as many queries each, aligned at their ends and padded before."""

    def __init__(
        self, keys: np.ndarray, queries: np.ndarray, ends: np.ndarray, count: int, device: Any
    ) -> None:
        """`keys` and `queries` (n, T) give each slot's row, and `count` is R."""
        self.length, self.count = int(ends.max()), count
        self.is_padded = bool(ends.min() < self.length)
        places = np.arange(-self.length, 0) + ends[:, None]
        # Padding repeats a row of its own line, so that no pass can spoil another.
        filler = queries.max(1, keepdims=True)
        self.keys = sent(np.take_along_axis(keys, places.clip(0), axis=1), device)
        queries = np.take_along_axis(queries, places[:, -count:].clip(0), axis=1)
        self.queries = sent(np.where(queries < 0, filler, queries), device)
        self.places = sent(places if self.is_padded else places[:1], device)
        self._masks: dict[int, Tensor] = {}

    def mask(self, own: Tensor | None, causal: bool) -> Tensor | None:
        """From the model's own mask for a long prompt, which holds its window."""
        is_plain = not causal or self.count in (1, self.length)
        if own is None and is_plain and not self.is_padded:
            return None
        if id(own) not in self._masks:
            keys = self.places[:, None, None]
            queries = self.places[:, None, -self.count :, None].clamp(min=0)
            seen = keys >= 0
            if own is not None:
                seen = seen & own.to(keys.device)[0, 0][queries, keys.clamp(min=0)]
            self._masks[id(own)] = seen & (keys <= queries) if causal else seen
        return self._masks[id(own)]

    def by_position(self, weights: Tensor, length: int) -> Tensor:
        """(n, H, R, T) aligned at the end -> (n·R, H, length) aligned at the start."""
        places = self.places.to(weights.device)[:, None, None].clamp(min=0).expand_as(weights)
        moved = weights.new_zeros(*weights.shape[:3], length).scatter_add(3, places, weights)
        return moved.transpose(1, 2).flatten(0, 1)


def _gather(x: Tensor, rows: Tensor) -> Tensor:
    """(N, H, D) at rows (n, T) -> (n, H, T, D)."""
    return x.index_select(0, rows.to(x.device).flatten()).unflatten(0, rows.shape).transpose(1, 2)


class Gathered:
    """Attention among rows (1, H, N, D), each line's being gathered from wherever they are held."""

    def __init__(
        self, keys: Stage, queries: Stage, lengths: np.ndarray, causal: bool, device: Any
    ) -> None:
        self.causal, self.length = causal, queries.present.shape[1]
        lines, positions = np.nonzero(queries.present)
        starts = queries.present.argmax(1)
        ends = self.length - queries.present[:, ::-1].argmax(1) if causal else lengths
        counts = np.where(queries.present.any(1), ends - starts, 0)
        sizes = np.where(counts, np.ceil(np.emath.logn(4, counts.clip(1))), -1)
        self.groups, done = [], 0
        after = np.zeros(len(counts), dtype=int)  # where each line's outputs end, among all
        for size in np.unique(sizes[sizes >= 0]):
            own = np.flatnonzero(sizes == size)
            count = int(counts[own].max())
            self.groups.append(_Lines(keys.held[own], queries.own[own], ends[own], count, device))
            after[own] = done + count * np.arange(1, len(own) + 1)
            done += count * len(own)
        self.homes = sent(after[lines] - ends[lines] + positions, device)

    def __call__(self, own: Attend, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Output:
        q, k, v = (x[0].transpose(0, 1) for x in (q, k, v))
        outputs, patterns = [], []
        for lines in self.groups:
            seen = lines.mask(mask, self.causal)
            output, weights = own(
                _gather(q, lines.queries),
                _gather(k, lines.keys),
                _gather(v, lines.keys),
                None if seen is None else seen.to(q.device),
            )
            outputs.append(output.flatten(0, 1))
            if weights is not None:
                patterns.append(lines.by_position(weights, self.length))
        homes = self.homes.to(q.device)
        weights = torch.cat(patterns)[homes].transpose(0, 1)[None] if patterns else None
        return torch.cat(outputs).index_select(0, homes)[None], weights
