"""The threads that the arithmetic runs on."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

A = TypeVar("A")
R = TypeVar("R")


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep torch and BLAS from starting threads of their own, which would fight each other."""
    before = torch.get_num_threads()
    try:
        with threadpool_limits(1):
            torch.set_num_threads(1)
            yield
    finally:
        torch.set_num_threads(before)


def map_threads(work: Callable[[A], R], jobs: Iterable[A], threads: int) -> Generator[R]:
    """`map` in order on `threads` threads of one core each, holding few results at a time."""
    if threads == 1:
        yield from map(work, jobs)
        return
    with single_threaded():
        pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
        pending: deque[Future[R]] = deque()
        try:
            for job in jobs:
                pending.append(pool.submit(work, job))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
