"""Notes and progress bars, on standard error so that results can be piped."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from causalprobe.spelling import printable

LOG_INTERVAL = 20.0  # seconds between progress lines when there is no terminal


def note(message: str) -> None:
    print(printable(message, sys.stderr), file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 2 * 3600:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield `advance(n)`, which draws a bar with the time left, or logs lines to a file."""
    console = Console(stderr=True)
    if console.is_terminal or console.is_jupyter:
        columns = (
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeRemainingColumn(),
        )
        with bars.Progress(
            *columns, console=console, speed_estimate_period=600, transient=True
        ) as bar:
            task = bar.add_task(label, total=total)
            yield lambda n: bar.advance(task, n)
        return

    start = last = time.monotonic()
    done = 0

    def advance(n: int) -> None:
        nonlocal done, last
        done += n
        now = time.monotonic()
        if done and now - last >= LOG_INTERVAL:
            last = now
            if total is None:
                note(f"{label}: {done:,}")
            else:
                left = duration((now - start) * (total - done) / done)
                note(f"{label}: {done:,} of {total:,}, {left} left")

    yield advance
