"""What computes a run's shards: a model in this process, or its copies on a dask cluster."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from causalprobe.engine.compute import map_threads
from causalprobe.engine.core import GPU_TOKENS
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.loading import as_model, batched, read_model, starting
from causalprobe.errors import InputError
from causalprobe.runs import cluster
from causalprobe.runs.folder import Manifest
from causalprobe.runs.jobs import AnyJob, batches, finished_shards, tasks
from causalprobe.runs.resume import Advance, Shards


def _compute_here(
    model: LanguageModel, job: AnyJob, batch_size: int, shards: Shards, advance: Advance
) -> Generator[tuple[int, bytes]]:
    """Threads work ahead on later batches while the caller writes finished shards."""
    cut = [(task, batches(task, batch_size)) for task in tasks(shards, batch_size)]
    every = (batch for _, own in cut for batch in own)
    with closing(map_threads(job.sampler(model), every, model.threads)) as tables:
        for task, own in cut:
            parts = []
            for table in islice(tables, len(own)):
                parts.append(table)
                advance(len(table))
            yield from finished_shards(task, parts).items()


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

    def compute(
        self, job: AnyJob, batch_size: int, shards: Shards, advance: Advance
    ) -> Generator[tuple[int, bytes]]:
        """Each shard's index and content. Its items are run `batch_size` at a time."""
        model = self.model
        if self.client is None:
            return _compute_here(model, job, batch_size, shards, advance)
        name = str(Path(model.name).resolve()) if Path(model.name).is_dir() else model.name
        spec = cluster.ModelSpec(
            name,
            model.fingerprint,
            self.device,
            model.precision,
            model.revision,
            model.engine.chosen_tokens,
        )
        return cluster.compute_shards(self.client, spec, job, batch_size, shards, advance)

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
