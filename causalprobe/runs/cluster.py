"""Running tasks on dask.distributed. Only the client writes, so no disk is shared."""

import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from typing import Any

from causalprobe.errors import InputError, first_line
from causalprobe.progress import note

CONNECT_SECONDS = 10
LOOK_SECONDS = 2.0  # between looks at the workers, while no task finishes
PAUSED_SECONDS = 30.0  # how long a run that memory has stopped is given to recover


def connect(scheduler: Any) -> AbstractContextManager[Any]:
    """A client for an address; a client that is passed in, or None, is left as it is."""
    if scheduler is None or hasattr(scheduler, "submit"):
        return nullcontext(scheduler)
    if not isinstance(scheduler, str):
        kind = type(scheduler).__name__
        raise InputError(f"scheduler must be an address or a dask Client, not {kind}.")
    try:
        from distributed import Client

        return Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except ImportError:
        raise InputError(
            '--scheduler needs dask: install with `pip install ".[cluster]"`.'
        ) from None
    except (OSError, ValueError) as error:
        cause = first_line(error)
        raise InputError(f"No dask scheduler answers at {scheduler} ({cause}).") from error


def _wait(client: Any, finished: Any, tell: Callable[[str], None]) -> None:
    """Wait until `finished` has one ready, telling what holds it up. Dask would wait forever."""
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


def spread(client: Any, work: Callable[..., Iterable], shared: Any, tasks: Iterable) -> Generator:
    """What `work(shared, task)` holds, as each task finishes. Dask reruns a dead worker's tasks."""
    from distributed import KilledWorker, as_completed
    from distributed.comm import CommClosedError

    running: set[Any] = set()
    tell_once = cache(note)
    try:
        sent = client.submit(lambda x: x, shared, pure=False)  # scattered data cannot be rerun
        running.update(client.submit(work, sent, task, pure=False) for task in tasks)
        finished = as_completed(running, loop=client.loop)
        while running:
            _wait(client, finished, tell_once)
            future = next(finished)
            yield from future.result()
            running.remove(future)
            future.release()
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
