"""Writes that either happen whole or leave the old file alone."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from causalprobe.errors import InputError

PARTIAL = ".partial"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` when the block ends without error."""
    # The leading dot keeps Parquet readers that are given the folder from opening it.
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise InputError(
            f"Cannot write {path} ({cause}); what was written before is intact, "
            "so run the same command again once that is put right."
        ) from error


@contextmanager
def exclusive(folder: Path, part: str = "samples") -> Iterator[None]:
    """Hold the folder's samples, or its results, against other writers.

    The system frees the lock if its holder dies.
    """
    lock = filelock.FileLock(folder / f".{part}.lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another causalprobe command is writing to {folder}.") from None
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder} ({error.strerror}).") from error
    try:
        for leftover in (folder / part).glob(f".*{PARTIAL}"):
            leftover.unlink()
        yield
    finally:
        lock.release()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
