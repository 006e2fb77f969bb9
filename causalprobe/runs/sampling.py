"""A run in which every item gives equally many rows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from causalprobe.files.destination import Destination
from causalprobe.files.results import write_csv
from causalprobe.progress import note
from causalprobe.prompts.items import Items
from causalprobe.runs.folder import shard_tables, versions
from causalprobe.runs.resume import SHARDS, resuming
from causalprobe.runs.workers import AnyJob, Workers


def even_batch(items: int, most: float) -> int:
    """A size of at most `most`, and at least 1, at which all batches are about as large."""
    return math.ceil(items / math.ceil(items / max(1, int(most))))


def sample_items(
    to: Destination,
    workers: Workers,
    items: Items,
    job: Callable[[], AnyJob],
    *,
    identity: Mapping[str, Any],
    description: Mapping[str, Any],
    rows_per_item: int,
    batch_size: int,
    released_fault: str | None = None,
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Finish the run in `to`, and return its manifest and samples. `job` is called only if needed."""
    identity, count = {**identity, **items.identity()}, len(items.chosen)
    with resuming(to, identity, workers.model, released_fault=released_fault) as writer:
        note(f"{count:,} items × {rows_per_item:,} samples of {workers.model.name}.")
        if not writer.started:
            # The items' model, since a chat template brings its own start.
            model = replace(workers, model=items.model).record(items.longest)
            batches = math.ceil(count / batch_size)
            writer.start(
                {**description, "model": model, "versions": versions("torch", "transformers")},
                rows=count * rows_per_item,
                shard_rows=batch_size * math.ceil(batches / SHARDS) * rows_per_item,
            )
        with to.staging() as stage:
            write_csv(stage / "items.csv", items.table)
            write_csv(stage / "dropped.csv", items.dropped)
        writer.fill(items.chosen, lambda shards: workers.compute(job(), batch_size, shards))
    samples = pa.concat_tables(shard_tables(writer.run))
    return writer.run.manifest, samples.to_pandas(strings_to_categorical=True)
