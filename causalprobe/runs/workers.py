"""What computes a run's shards: a model in this process, or its copies on a dask cluster."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from causalprobe.engine.compute import map_threads
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.loading import as_model, read_model, starting
from causalprobe.errors import InputError
from causalprobe.runs import cluster
from causalprobe.runs.folder import shard_bytes
from causalprobe.runs.jobs import AnyJob, AnySampler
from causalprobe.runs.resume import Advance, Shards


def _compute_here(
    sampler: AnySampler, shards: Shards, advance: Advance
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


@dataclass(frozen=True)
class Workers:
    model: LanguageModel
    client: Any = None  # dask's
    device: str = "auto"  # the cluster's

    def compute(
        self, job: AnyJob, shards: Shards, advance: Advance
    ) -> Generator[tuple[int, bytes]]:
        model = self.model
        if self.client is None:
            return _compute_here(job.sampler(model), shards, advance)
        name = str(Path(model.name).resolve()) if Path(model.name).is_dir() else model.name
        spec = cluster.ModelSpec(
            name, model.fingerprint, self.device, model.precision, model.revision
        )
        return cluster.compute_shards(self.client, spec, job, shards, advance)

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


@contextmanager
def open_workers(
    model: str | Path | LanguageModel,
    revision: str | None,
    device: str,
    precision: str,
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
        yield Workers(starting(loaded, start_token, start), client, device)
