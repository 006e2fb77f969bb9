"""Cutting passes into batches of about so many tokens."""

from dataclasses import replace

import numpy as np

from causalprobe.engine.batch import Batch, Entries
from causalprobe.engine.passes import AtSite, Edit, Gradients, Logits, Passes, ProjectOut
from causalprobe.engine.rungs import Body

# A token that is being run takes the memory of about so many vectors of the model's width.
VECTORS_PER_TOKEN = 16
KEY_COST = 0.25  # in such tokens, of one that only lends a pass its key and value
SHORT = 32  # prompts up to this length share batches; longer ones do within a factor of two


def _check(entries: Entries, passes: int, vocabulary: int) -> None:
    """On a GPU, an index out of range would spoil the whole process."""
    of, table = entries.of, entries.table
    if isinstance(of, Edit) and (table is None) != isinstance(of, ProjectOut):
        raise ValueError("Replace and Add need values, and ProjectOut takes none.")
    ranges = [("pass", entries.passes, passes)]
    if entries.units is not None and entries.units.min(initial=0) < 0:
        raise IndexError(f"A unit at {entries.site} is negative.")
    if table is not None:
        ranges.append(("row", entries.rows, len(table)))
    if isinstance(of, Logits) and table is not None:
        ranges.append(("token", table, vocabulary))
    for name, indices, count in ranges:
        if indices.size and not 0 <= indices.min() <= indices.max() < count:
            raise IndexError(f"A {name} at {entries.site} is not among 0 to {count - 1}.")


class Schedule:
    """The passes in the order in which they run: by length, and then as their prompts sort."""

    def __init__(self, passes: Passes, body: Body, *, whole: bool) -> None:
        """With `whole`, a pass runs all its tokens, and a batch is of one length."""
        self.body, self.whole = body, whole
        self.config = body.network.config.get_text_config()
        given = [tuple(ids) for ids in passes.prompts]
        self.prompts = sorted(set(given), key=lambda ids: (self._group(len(ids)), ids))
        self.lengths = np.array([len(ids) for ids in self.prompts])
        number = {ids: index for index, ids in enumerate(self.prompts)}
        prompt = np.array([number[ids] for ids in given])
        prompt = prompt if passes.prompt is None else prompt[np.asarray(passes.prompt, dtype=int)]
        order = np.argsort(prompt, kind="stable")
        self.prompt, self._turn = prompt[order], order.argsort()
        self.edits = [self._entries(edit) for edit in passes.edits]
        self.reads = [self._entries(read) for read in passes.reads]
        self._memo: dict = {}
        self._spent = np.concatenate([[0], self._costs().cumsum()])
        self._groups = np.array([self._group(length) for length in self.lengths])[self.prompt]

    def _group(self, length: int) -> int:
        return length if self.whole else (max(int(length), SHORT) - 1).bit_length()

    def _entries(self, of: AtSite | Logits) -> Entries:
        """Sorted by their passes' turns."""
        entries = Entries.flat(of, self.body.final)
        _check(entries, len(self.prompt), self.config.vocab_size)
        turns = self._turn[entries.passes]
        lengths = self.lengths[self.prompt[turns]]
        if ((entries.positions < -lengths) | (entries.positions >= lengths)).any():
            raise IndexError(f"A position at {entries.site} lies outside its prompt.")
        entries = replace(entries, passes=turns, positions=entries.positions % lengths)
        units = 0 if entries.units is None else entries.units
        slot = turns * self.lengths.max() + entries.positions
        place = slot * (np.max(units, initial=0) + 1) + units
        order = np.argsort(place, kind="stable")
        if isinstance(of, Edit) and not np.diff(place[order]).all():
            raise ValueError(f"An edit of {entries.site} names the same place twice.")
        return entries[order]

    def _costs(self) -> np.ndarray:
        """Each pass's, in tokens. The first of a prompt bears that of the clean pass."""
        lengths = self.lengths[self.prompt]
        nudges = [x for x in self.reads if isinstance(x.of, Gradients)]
        starts = lengths.copy()
        for x in (*self.edits, *nudges):
            np.minimum.at(starts, x.passes, x.positions if self.body.causal else 0)
        costs = lengths * 1.0
        if not self.whole:
            costs = lengths - starts + KEY_COST * starts
            costs += lengths * (np.diff(self.prompt, prepend=-1) > 0)
        if nudges:  # every block's activations are kept
            costs *= self.body.anatomy.layers
        for x in self.reads:
            if isinstance(x.of, Logits):
                width = self.config.vocab_size if x.needs_every_token else len(np.unique(x.table))
                each = width / (VECTORS_PER_TOKEN * self.config.hidden_size)
                costs += each * np.bincount(x.passes, minlength=len(costs))
        return costs

    def next_batch(self, start: int, tokens: int) -> range:
        """The turns from `start` that make an even share of their group, and at least one."""
        end = int(np.searchsorted(self._groups, self._groups[start], side="right"))
        left = self._spent[end] - self._spent[start]
        limit = self._spent[start] + left / np.ceil(left / tokens)
        stop = int(np.searchsorted(self._spent, limit * (1 + 1e-9), side="right")) - 1
        return range(start, min(max(stop, start + 1), end))

    def cost(self, turns: range) -> int:
        return int(self._spent[turns.stop] - self._spent[turns.start])

    def batch(self, turns: range) -> Batch:
        used, prompt = np.unique(self.prompt[turns.start : turns.stop], return_inverse=True)
        lengths = self.lengths[used]
        ids = np.zeros((len(used), lengths.max()), dtype=np.int64)
        for row, index in zip(ids, used, strict=True):
            row[: self.lengths[index]] = self.prompts[index]
        entries = []
        for x in (*self.edits, *self.reads):
            own = x[slice(*np.searchsorted(x.passes, [turns.start, turns.stop]))]
            if len(own):
                entries.append(replace(own, passes=own.passes - turns.start))
        heads = getattr(self.config, "num_attention_heads", 1)
        return Batch(ids, lengths, prompt, entries, heads, self._memo)
