"""Passes as flat arrays, and one batch of them, which makes its edits and reads as the model runs."""

import math
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from causalprobe.engine.passes import (
    Activations,
    AtSite,
    Edit,
    Gradients,
    Logits,
    LogProbs,
    Replace,
)
from causalprobe.engine.sites import Site

# The batch that this thread is running. Hooks keep no state of their own, so threads share a model.
CURRENT: ContextVar["Batch"] = ContextVar("batch")


def sent(array: np.ndarray, to: Tensor | torch.device) -> Tensor:
    """A copy on the device, queued without waiting for it."""
    device = to.device if isinstance(to, Tensor) else to
    x = torch.from_numpy(np.ascontiguousarray(array))
    return x.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else x.to(device)


@dataclass(frozen=True, eq=False)
class Stage:
    """The rows in hand at a block, by the slots of a `Grid`. Each array is (lines, T)."""

    present: np.ndarray  # whether the slot has a row of its own
    own: np.ndarray  # that row, or −1
    held: np.ndarray  # the row that stands for it, which passes may share, or −1


@dataclass(frozen=True, eq=False)
class Entries:
    """An edit's or a read's entries, (m,) each."""

    of: Any
    site: Site  # the whole of it
    shape: tuple[int, ...]  # that they were given in
    table: Any  # an edit's values (k, d), or the tokens to read (k, K)
    index: np.ndarray  # among all of them
    passes: np.ndarray
    positions: np.ndarray
    units: np.ndarray | None
    rows: np.ndarray  # of `table`

    @classmethod
    def flat(cls, of: AtSite | Logits, final: Site) -> "Entries":
        table: Any
        table, rows = (of.values, of.rows) if isinstance(of, Edit) else (None, None)
        if isinstance(of, Logits):
            site, units = final, None
            table = None if of.tokens is None else np.array(of.tokens, dtype=np.int64)
        else:
            site, units = of.site.whole, of.site.unit if of.units is None else of.units
        if table is not None and rows is None:
            rows = np.arange(math.prod(table.shape[:-1])).reshape(table.shape[:-1])
            table = table.reshape(rows.size, table.shape[-1])
        given = [0 if x is None else x for x in (of.passes, of.positions, units, rows)]
        arrays = np.broadcast_arrays(*(np.asarray(x, dtype=np.int64) for x in given))
        passes, positions, each_unit, rows = (x.ravel() for x in arrays)
        index, units = np.arange(len(passes)), None if units is None else each_unit
        return cls(of, site, arrays[0].shape, table, index, passes, positions, units, rows)

    def __getitem__(self, chosen: Any) -> "Entries":
        names = ("index", "passes", "positions", "units", "rows")
        arrays = {name: x[chosen] for name in names if (x := getattr(self, name)) is not None}
        return replace(self, **arrays)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def needs_every_token(self) -> bool:
        return self.table is None or isinstance(self.of, LogProbs)


class Batch:
    stage: Stage | None = None  # without one, every token of every pass has a row
    attend: Callable[..., Any] | None = None  # in place of the model's own attention
    # While some rows are known to be equal: the distinct ones, and each row's index among those.
    repeats: tuple[np.ndarray, np.ndarray] | None = None

    def __init__(
        self,
        ids: np.ndarray,
        lengths: np.ndarray,
        prompt: np.ndarray,
        entries: list[Entries],
        heads: int,
        memo: dict[Any, Tensor],
    ) -> None:
        self.ids, self.lengths = ids, lengths  # of the distinct prompts, sorted, padded at the end
        self.prompt = prompt  # each pass's
        self.heads = heads
        self.memo = memo  # what the batch before this one left for it
        self.edits = [x for x in entries if isinstance(x.of, Edit | Gradients)]
        self.reads = [x for x in entries if isinstance(x.of, Activations | Logits)]
        self.logits = [x for x in self.reads if isinstance(x.of, Logits)]
        self.waiting: dict[Site, list[Entries]] = {}  # until the pass gets there
        for x in (*self.edits, *self.reads):
            if not isinstance(x.of, Logits):
                self.waiting.setdefault(x.site, []).append(x)
        self.calls: Counter[Site] = Counter()
        self.results: dict[Entries, Tensor] = {}
        self.tokens: np.ndarray | None = None  # whose logits are needed, unless all are
        if self.logits and not any(x.needs_every_token for x in self.logits):
            wanted = [x.table[np.unique(x.rows)].ravel() for x in self.logits]
            self.tokens = np.unique(np.concatenate(wanted))
        self.is_narrowed = False  # whether the output matrix gave only `tokens`
        self._logit_rows: np.ndarray | None = None

    @property
    def depth(self) -> int:
        """How many blocks must run."""
        return max(x.site.layer for x in self.reads)

    @property
    def lowest(self) -> int:
        """How many blocks run before any edit or read."""
        return min(x.site.depth for x in (*self.edits, *self.reads))

    @property
    def is_given_whole(self) -> bool:
        """Whether its first edit replaces all of the stream, so that no block below need run."""
        if not self.edits or not isinstance((first := self.edits[0]).of, Replace):
            return False
        is_everywhere = len(first) == self.lengths[self.prompt].sum() and first.of.subspace is None
        return bool(is_everywhere) and first.site == Site("resid", self.lowest - 1)

    def _rows(self, entries: Entries, count: int) -> np.ndarray:
        """Each entry's, among the `count` in hand; −1 where none is being run."""
        if self.stage is None:  # some models pad the tokens
            return entries.passes * (count // len(self.prompt)) + entries.positions
        rows = self.stage.own if isinstance(entries.of, Edit | Gradients) else self.stage.held
        return rows[len(self.ids) + entries.passes, entries.positions]

    def _by_unit(self, x: Tensor, entries: Entries, rows: np.ndarray) -> tuple[Tensor, tuple]:
        """x (N, D) as it is indexed, and the index."""
        if entries.units is None:
            return x, (sent(rows, x),)
        units = x.shape[1] if entries.site.kind == "neuron" else self.heads
        return x.unflatten(1, (units, -1)), (sent(rows, x), sent(entries.units, x))

    def _edited(self, x: Tensor, entries: Entries) -> Tensor:
        rows = self._rows(entries, len(x))
        if isinstance(entries.of, Gradients):
            units, index = self._by_unit(x, entries, rows.clip(0))
            nudge = torch.zeros(len(rows), units.shape[-1], device=x.device, requires_grad=True)
            self.results[entries] = nudge
            nudge = (nudge * sent(rows[:, None] >= 0, x)).to(x.dtype)
            return units.index_put(index, nudge, accumulate=True).flatten(1)
        if not len(entries := entries[rows >= 0]):
            return x
        units, index = self._by_unit(x, entries, rows[rows >= 0])
        values = old = units[index].float()
        if entries.table is not None:
            values = entries.table[sent(entries.rows, entries.table)].to(old)
            if values.shape != old.shape:
                raise ValueError(f"{entries.of.site} takes vectors of {old.shape[1]} numbers.")
        return units.index_put(index, entries.of.applied_to(old, values).to(x.dtype)).flatten(1)

    def visit(self, site: Site, x: Tensor) -> Tensor:
        """A site's activations (..., D), once they are edited and read."""
        if site not in self.waiting:
            return x
        flat, self.repeats = x.reshape(-1, x.shape[-1]), None
        for entries in self.waiting.pop(site):
            if isinstance(entries.of, Activations):
                units, index = self._by_unit(flat, entries, self._rows(entries, len(flat)))
                self.results[entries] = units[index].float()
            else:
                flat = self._edited(flat, entries)
        return flat.reshape(x.shape)

    def _rows_of_logits(self, count: int) -> np.ndarray:
        return np.concatenate([self._rows(x, count) for x in self.logits])

    def where_read(self, features: Tensor) -> Tensor:
        """Of what the output matrix is given, only the rows whose logits are read, (m, 1, W)."""
        flat = features.reshape(-1, features.shape[-1])
        if not self.logits:
            return flat[:1, None]
        rows, self._logit_rows = np.unique(self._rows_of_logits(len(flat)), return_inverse=True)
        return flat[sent(rows, flat)][:, None]

    def read_logits(self, logits: Tensor) -> None:
        if not self.logits:
            return
        logits = logits.reshape(-1, logits.shape[-1]).float()
        every = self._logit_rows  # None if the model never calls its output matrix
        every = self._rows_of_logits(len(logits)) if every is None else every
        parts = np.split(every, np.cumsum([len(x) for x in self.logits]))
        for entries, own in zip(self.logits, parts, strict=False):
            rows = sent(own, logits)
            if entries.table is None:
                x = logits[rows]
            else:
                tokens = entries.table if len(entries.table) == 1 else entries.table[entries.rows]
                if self.is_narrowed:
                    tokens = np.searchsorted(np.asarray(self.tokens), tokens)
                x = logits[rows[:, None], sent(tokens, logits)]
            if isinstance(entries.of, LogProbs):
                x = x - logits.logsumexp(1, keepdim=True)[rows]
            reduce = entries.of.reduce
            self.results[entries] = x if reduce is None else reduce(x, entries.index)

    def read_gradients(self) -> None:
        nudged = [x for x in self.results if isinstance(x.of, Gradients)]
        if not nudged:
            return
        nudges = [self.results[x] for x in nudged]
        unheard = [0 * x.sum() for x in nudges]  # one that reaches no logit has a slope of 0
        total = torch.stack([*(self.results[x].sum() for x in self.logits), *unheard]).sum()
        self.results |= zip(nudged, torch.autograd.grad(total, nudges), strict=True)
        self.results = {entries: x.detach() for entries, x in self.results.items()}
