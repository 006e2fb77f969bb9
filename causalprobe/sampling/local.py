"""Computing shards in this process."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from itertools import chain

import pyarrow as pa

from causalprobe.models.compute import map_threads
from causalprobe.sampling.jobs import AnySampler
from causalprobe.store.layout import shard_bytes


def compute_shards(
    sampler: AnySampler, shards: Mapping[int, Sequence], advance: Callable[[int], None]
) -> Generator[tuple[int, bytes]]:
    """Threads work ahead on later items while the caller writes a finished shard."""
    items = chain.from_iterable(shards.values())
    with closing(map_threads(sampler, items, sampler.model.threads)) as tables:
        for index, shard in shards.items():
            parts = []
            for _ in shard:
                parts.append(next(tables))
                advance(len(parts[-1]))
            yield index, shard_bytes(pa.concat_tables(parts))
