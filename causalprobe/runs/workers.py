"""What computes a run's shards: a model in this process, or its copies on a dask cluster."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import torch
from threadpoolctl import threadpool_limits

from causalprobe.engine.compute import map_threads
from causalprobe.engine.core import GPU_TOKENS
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.loading import as_model, batched, read_model, starting
from causalprobe.errors import InputError
from causalprobe.runs import cluster
from causalprobe.runs.folder import Manifest, shard_bytes
from causalprobe.runs.resume import Computed, Shards

# From a batch of items to their rows, in order and equally many for each.
Sample = Callable[[Sequence], pa.Table]
_loading = threading.Lock()  # so that a worker's threads share one copy of the model


class AnyJob(Protocol):
    def sampler(self, model: LanguageModel) -> Sample: ...


def _tasks(shards: Shards, batch_size: int) -> list[Shards]:
    """The shards that are computed together: as many as one batch holds, or else one.

    They go by index, so that a resumed run has the same batches and rounds alike.
    """
    together = max(1, batch_size // max(map(len, shards.values())))
    return [dict(task) for _, task in groupby(shards.items(), lambda shard: shard[0] // together)]


def _compute(sample: Sample, tasks: list[Shards], batch_size: int, threads: int) -> Computed:
    """Threads work ahead on later batches while the caller writes finished shards."""
    items = [list(chain(*task.values())) for task in tasks]
    batches = [[x[at : at + batch_size] for at in range(0, len(x), batch_size)] for x in items]
    with closing(map_threads(sample, chain(*batches), threads)) as tables:
        for task, own_items, own_batches in zip(tasks, items, batches, strict=True):
            rows = pa.concat_tables(islice(tables, len(own_batches)))
            per_item = len(rows) // len(own_items)
            for index, shard in task.items():
                count = per_item * len(shard)
                yield index, shard_bytes(rows[:count])
                rows = rows[count:]


@lru_cache(maxsize=1)
def _workers_model(
    fingerprint: str, batch_tokens: int | None, name: str, *loading: Any
) -> LanguageModel:
    """A dask worker's copy, loaded on its first task. `loading` is for `read_model`."""
    # Dask runs one task per core, so each keeps to one.
    threadpool_limits(1)
    torch.set_num_threads(1)
    model = read_model(name, *loading)
    if cause := model.identity.mismatch(fingerprint):
        raise InputError(f"A worker's copy of {name} is not this one: {cause}.")
    return batched(model, batch_tokens)


def _on_worker(which: tuple, batch_size: int, job: AnyJob, task: Shards) -> list[tuple[int, bytes]]:
    with _loading:
        model = _workers_model(*which)
    return list(_compute(job.sampler(model), [task], batch_size, threads=1))


@dataclass(frozen=True)
class Workers:
    model: LanguageModel
    client: Any = None  # dask's
    device: str = "auto"  # the cluster's

    @property
    def batch_tokens(self) -> int:
        """Of the engines that run the passes. This process's is on the CPU if a cluster does."""
        has_remote_gpus = self.client is not None and self.device.startswith("cuda")
        engine = self.model.engine
        return (engine.chosen_tokens or GPU_TOKENS) if has_remote_gpus else engine.batch_tokens

    def compute(self, job: AnyJob, batch_size: int, shards: Shards) -> Computed:
        """The shards' items are run `batch_size` at a time."""
        model, tasks = self.model, _tasks(shards, batch_size)
        if self.client is None:
            return _compute(job.sampler(model), tasks, batch_size, model.threads)
        name = str(Path(model.name).resolve()) if Path(model.name).is_dir() else model.name
        loading = name, self.device, model.precision, model.revision
        which = model.fingerprint, model.engine.chosen_tokens, *loading
        return cluster.spread(self.client, partial(_on_worker, which, batch_size), job, tasks)

    def record(self, longest: int) -> dict[str, Any]:
        """The manifest's account of the model, and of how it ran prompts of up to `longest` tokens."""
        model = self.model
        return {
            "name": model.name,
            "revision": model.revision,
            "rung": model.engine.rung(longest),
            "device": str(model.device) if self.client is None else f"cluster ({self.device})",
            "precision": model.precision,
            "precision_error": model.precision_error,
            "left_to_right": model.causal,
            "start_token": model.tokenizer.decode(model.start) or None,
        }


def as_begun(model: LanguageModel, begun: Manifest | None) -> LanguageModel:
    """A run from before there were rungs dropped its items of over 512 tokens, and must again."""
    is_older = begun is not None and "rung" not in begun.get("model", {})
    return replace(model, token_limit=512) if is_older else model


@contextmanager
def open_workers(
    model: str | Path | LanguageModel,
    revision: str | None,
    device: str,
    precision: str,
    batch_tokens: int | None,
    start_token: bool,
    start: str | None,
    scheduler: Any,
) -> Iterator[Workers]:
    """With a cluster, `device` is its workers'; this process may have no GPU, and needs none."""
    with cluster.connect(scheduler) as client:
        if isinstance(model, LanguageModel):
            loaded = as_model(model)
            if client is not None and not loaded.identity.is_checkpoint:
                raise InputError(
                    f"Dask's workers read the model by its name, and {loaded.name} is only in this "
                    "process. Save it and its tokenizer with `save_pretrained` where they can read "
                    "it, and give that folder as the model."
                )
        else:
            if client is not None and precision == "auto":
                precision = "float16" if device.startswith("cuda") else "float32"
            loaded = read_model(model, device if client is None else "cpu", precision, revision)
        yield Workers(starting(batched(loaded, batch_tokens), start_token, start), client, device)
