"""Which tokens of a batch each block must run.

The grid has a line for each distinct prompt, then one for each pass, and a slot for each position.
A pass's slot has a row of activations only from the first block that its edits can reach. Until
then its prompt's clean row stands for it.
"""

import numpy as np

from causalprobe.engine.batch import Batch, Entries, Stage
from causalprobe.engine.sites import Site

WORTH_SHARING = 0.7  # with more distinct rows than this, copying costs what sharing saves


def shared_beginnings(ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """(P, T): where each of some sorted prompts has not yet parted from the one before it."""
    shared = np.zeros(ids.shape, dtype=bool)
    agree = (ids[1:] == ids[:-1]) & (np.arange(ids.shape[1]) < lengths[:-1, None])
    shared[1:] = np.logical_and.accumulate(agree, axis=1)
    return shared


class Grid:
    def __init__(self, batch: Batch, *, causal: bool, whole: bool) -> None:
        """With `whole`, all of a line's tokens run together, and so the lines are of one length."""
        self.batch, self.depth = batch, batch.depth
        # The blocks below this hold clean rows alone. The last has a shortcut of its own.
        self.start = (
            batch.lowest if batch.is_given_whole else min(batch.lowest, max(0, self.depth - 1))
        )
        self.prompts, length = batch.ids.shape
        self.prompt = np.concatenate([np.arange(self.prompts), batch.prompt])  # each line's
        self.lengths = batch.lengths[self.prompt]
        one_way = causal and not whole

        clean = np.arange(batch.ids.size).reshape(batch.ids.shape)
        is_shared = shared_beginnings(batch.ids, batch.lengths) & one_way
        self.parent = np.maximum.accumulate(np.where(is_shared, 0, clean))[self.prompt]

        # A slot is run in the blocks from `first` up to `stop`.
        self.first = self._first_reached(one_way, whole)
        self.first[: self.prompts][~is_shared] = 0
        self.is_read = self._marked(batch.reads)
        is_needed = self._spread_back(self.is_read, one_way)
        is_needed &= np.arange(length) < self.lengths[:, None]
        self.stop = np.where(is_needed, self.depth, 0)
        borrowed_until = self._spread_back(np.minimum(self.first, self.stop), one_way)
        np.maximum.at(self.stop.ravel(), self.parent[is_needed], borrowed_until[is_needed])

    @staticmethod
    def _spread_back(x: np.ndarray, one_way: bool) -> np.ndarray:
        """The largest value among the slots that attend to each slot."""
        if one_way:
            return np.maximum.accumulate(x[:, ::-1], axis=1)[:, ::-1].copy()
        return x.max(1, keepdims=True).repeat(x.shape[1], axis=1)

    def _marked(self, entries: list[Entries]) -> np.ndarray:
        marks = np.zeros(self.parent.shape, dtype=bool)
        for x in entries:
            marks[self.prompts + x.passes, x.positions] = True
        return marks

    def _first_reached(self, one_way: bool, whole: bool) -> np.ndarray:
        edited, heard = np.full((2, *self.parent.shape), self.depth + 1)
        for x in self.batch.edits:
            slots = self.prompts + x.passes, x.positions
            edited[slots] = np.minimum(edited[slots], x.site.depth)
            heard[slots] = np.minimum(heard[slots], x.site.depth if whole else x.site.spreads_at)
        heard = np.minimum.accumulate(heard, axis=1) if one_way else heard.min(1, keepdims=True)
        return np.minimum(edited, heard)

    def _holders(self, marks: np.ndarray, block: int) -> np.ndarray:
        """The slots whose rows stand for the marked ones."""
        holders = marks & (self.first <= block)
        holders.ravel()[self.parent[marks & (self.first > block)]] = True
        return holders

    def present(self, block: int) -> np.ndarray:
        if block == self.depth:
            return self._holders(self.is_read, block)
        return (self.first <= block) & (block < self.stop)

    def finishing(self) -> np.ndarray:
        """The slots that run all of the last block. The others give only keys and values."""
        last = self.depth - 1
        inside = [x for x in self.batch.edits if x.site.is_inside and x.site.block == last]
        return self._holders(self.is_read | self._marked(inside), last) & self.present(last)

    def repeats(
        self, block: int, before: Stage, slots: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Slots that join at a block are copies of a clean row, unless the stream is edited there."""
        edited = self._marked([x for x in self.batch.edits if x.site == Site("resid", block - 1)])
        sources = np.where(edited[slots], -1 - np.arange(slots.sum()), before.held[slots])
        _, distinct, index = np.unique(sources, return_index=True, return_inverse=True)
        return (distinct, index) if len(distinct) < WORTH_SHARING * len(index) else None

    def embedded(self) -> Stage:
        """Before the first block, the rows are the prompts' embeddings."""
        return Stage(self.first == 0, self.parent, self.parent)

    def stage(self, block: int, present: np.ndarray, order: np.ndarray | None = None) -> Stage:
        """`order` gives the present slots their rows, which otherwise count up."""
        own = np.full(present.shape, -1)
        own[present] = np.arange(present.sum()) if order is None else order
        held = np.where(self.first <= block, own, own.ravel()[self.parent])
        return Stage(present, own, held)
