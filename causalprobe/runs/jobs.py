"""What the local and the cluster code need of any kind of run."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, groupby
from typing import Protocol

import pyarrow as pa

from causalprobe.engine.language_model import LanguageModel
from causalprobe.runs.folder import shard_bytes
from causalprobe.runs.resume import Shards


class AnyJob(Protocol):
    def sampler(self, model: LanguageModel) -> Callable[[Sequence], pa.Table]:
        """A function from a batch of items to their rows, in order and equally many for each."""


def tasks(shards: Shards, batch_size: int) -> list[Shards]:
    """The shards that are computed together: as many as one batch holds, or else one.

    They go by index, so that a resumed run has the same batches and rounds alike.
    """
    together = max(1, batch_size // max(map(len, shards.values())))
    return [dict(task) for _, task in groupby(shards.items(), lambda shard: shard[0] // together)]


def batches(task: Shards, batch_size: int) -> list[Sequence]:
    items = list(chain.from_iterable(task.values()))
    return [items[start : start + batch_size] for start in range(0, len(items), batch_size)]


def finished_shards(task: Shards, tables: Iterable[pa.Table]) -> dict[int, bytes]:
    """From the rows of its batches."""
    rows, contents = pa.concat_tables(tables), {}
    per_item = len(rows) // sum(map(len, task.values()))
    for index, items in task.items():
        count = per_item * len(items)
        contents[index], rows = shard_bytes(rows[:count]), rows[count:]
    return contents
