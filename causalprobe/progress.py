"""Notes and progress bars, on standard error so that results can be piped."""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

from causalprobe.spelling import printable

LOG_INTERVAL = 20.0  # seconds between progress lines when there is no terminal
T = TypeVar("T")


def note(message: str) -> None:
    tqdm.write(printable(message, sys.stderr), file=sys.stderr)  # above any bar
    sys.stderr.flush()


class _Log:
    """A file for tqdm that keeps each state of the bar as a line, where a terminal redraws it."""

    def write(self, text: str) -> None:
        if line := text.strip():
            note(line)


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield `advance(n)`, which draws a bar with the time left, or logs lines to a file."""
    in_a_log = {"file": _Log(), "delay": LOG_INTERVAL, "mininterval": LOG_INTERVAL, "position": 0}
    options = {} if sys.stderr.isatty() else in_a_log | {"ncols": 0}  # figures alone, with no bar
    with tqdm(desc=label, total=total, leave=False, miniters=1, **options) as bar:
        yield bar.update


def tracked(label: str, items: Collection[T]) -> Iterator[T]:
    with progress(label, len(items)) as advance:
        for item in items:
            yield item
            advance(1)
