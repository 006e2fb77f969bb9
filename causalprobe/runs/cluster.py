"""Computing the same shards on dask.distributed. Only the client writes, so no disk is shared."""

import threading
import time
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from threadpoolctl import threadpool_limits

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.loading import batched, read_model
from causalprobe.errors import InputError, first_line
from causalprobe.progress import note
from causalprobe.runs.jobs import AnyJob, batches, finished_shards, tasks
from causalprobe.runs.resume import Advance, Shards

CONNECT_SECONDS = 10
LOOK_SECONDS = 2.0  # between looks at the workers, while no shard finishes
PAUSED_SECONDS = 30.0  # how long a run that memory has stopped is given to recover
QUEUED = 1000  # tasks submitted ahead, which bounds what the scheduler holds


@dataclass(frozen=True)
class ModelSpec:
    name: str
    fingerprint: str
    device: str
    precision: str
    revision: str | None = None
    batch_tokens: int | None = None


_loaded: dict[ModelSpec, LanguageModel] = {}
_lock = threading.Lock()


def _model(spec: ModelSpec) -> LanguageModel:
    """The worker's model, loaded on its first task."""
    with _lock:
        if spec not in _loaded:
            # Dask runs one task per core, so each keeps to one.
            threadpool_limits(1)
            torch.set_num_threads(1)
            model = read_model(spec.name, spec.device, spec.precision, spec.revision)
            if cause := model.identity.mismatch(spec.fingerprint):
                raise InputError(f"A worker's copy of {spec.name} is not this one: {cause}.")
            _loaded.clear()
            _loaded[spec] = batched(model, spec.batch_tokens)
        return _loaded[spec]


def _compute(spec: ModelSpec, job: AnyJob, batch_size: int, task: Shards) -> dict[int, bytes]:
    return finished_shards(task, map(job.sampler(_model(spec)), batches(task, batch_size)))


def _keep(job: AnyJob) -> AnyJob:
    return job


@contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """A client for an address; a client that is passed in, or None, is left as it is."""
    if not isinstance(scheduler, str):
        if scheduler is not None and not hasattr(scheduler, "submit"):
            raise InputError(
                f"scheduler must be an address or a dask Client, not {type(scheduler).__name__}."
            )
        yield scheduler
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            '--scheduler needs dask: install with `pip install ".[cluster]"`.'
        ) from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No dask scheduler answers at {scheduler} ({first_line(error)})."
        ) from error
    with client:
        yield client


def _wait_for_shard(client: Any, finished: Any, told: set[str]) -> None:
    """Wait until `finished` has one ready, saying once what holds it up. Dask would wait forever."""

    def tell(message: str) -> None:
        if message not in told:
            told.add(message)
            note(message)

    looked = worked = time.monotonic()
    while not finished.has_ready():
        time.sleep(0.02)
        if client.status != "running":
            raise CancelledError
        if time.monotonic() - looked < LOOK_SECONDS:
            continue
        looked = time.monotonic()
        workers = client.scheduler_info(n_workers=-1).get("workers", {})
        if not workers:
            tell("The cluster has no workers; waiting for one.")
        paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
        for address in paused:
            tell(f"The worker at {address} has paused for want of memory.")
        busy = any(w["metrics"].get("task_counts", {}).get("executing") for w in workers.values())
        if busy or not paused:
            worked = looked
        elif looked - worked > PAUSED_SECONDS:
            raise InputError(
                f"The worker at {paused[0]} stays paused near its memory limit of "
                f"{workers[paused[0]]['memory_limit'] / 1e9:.2g} GB; start workers with a higher "
                "--memory-limit, and the same command resumes."
            )


def compute_shards(
    client: Any, spec: ModelSpec, job: AnyJob, batch_size: int, shards: Shards, advance: Advance
) -> Generator[tuple[int, bytes]]:
    """Shards as they finish. Dask reruns those of a worker that dies."""
    from distributed import KilledWorker, as_completed
    from distributed.comm import CommClosedError

    waiting, finished = iter(tasks(shards, batch_size)), as_completed(loop=client.loop)
    running: set[Any] = set()
    told: set[str] = set()

    def submit(count: int) -> None:
        for task in islice(waiting, count):
            future = client.submit(_compute, spec, shared, batch_size, task, pure=False)
            running.add(future)
            finished.add(future)

    try:
        shared = client.submit(
            _keep, job, pure=False
        )  # a task, unlike scattered data, can be rerun
        submit(QUEUED)
        while running:
            _wait_for_shard(client, finished, told)
            future = next(finished)
            for index, content in future.result().items():
                yield index, content
                advance(pq.read_metadata(pa.BufferReader(content)).num_rows)
            running.remove(future)
            future.release()
            submit(1)
    except KilledWorker as error:
        raise InputError(
            "Workers keep dying on one shard, perhaps for want of memory; the same command resumes."
        ) from error
    except Exception as error:  # without a scheduler, each of the client's calls raises its own
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
            raise
        raise InputError(
            "The dask scheduler was lost, or cancelled the work; finished shards are kept, and "
            "the same command resumes."
        ) from error
    finally:
        if client.status == "running":
            with suppress(OSError):  # the scheduler may be going away
                client.cancel(list(running))
