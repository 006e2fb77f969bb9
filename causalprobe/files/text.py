"""Opening what a user points at, and reading it as text however it was saved."""

import io
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, TextIO

from bs4 import UnicodeDammit
from xopen import xopen

from causalprobe.errors import InputError, first_line

MAX_TEXT_BYTES = 2**30  # for files read whole: treebanks, stimuli, lexicons, minimal pairs
BLOCK = 2**16
MAX_LINE = 2**20  # characters
PADDING = "\ufeff\x1a\0 \t\r\n"  # what editors and joined files leave around a line
_MIXED = "mixes UTF-8 with another encoding, or is cut short; save it again as UTF-8."

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns of what is refused here


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A file's path is needed, not {type(path).__name__}.")
    return Path(path)


def existing_file(path: str | os.PathLike[str], max_bytes: int | None = None) -> Path:
    path = as_path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder, where a file is needed.")
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if max_bytes is not None and path.stat().st_size > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes / 2**30:g} GiB.")
    return path


@dataclass(frozen=True)
class File:
    """A file that can be read more than once, and what messages call it."""

    path: Path
    name: str
    max_bytes: int

    def starts_with(self, *marks: bytes) -> bool:
        with self.path.open("rb") as file:
            return file.read(8).startswith(marks)

    @cached_property
    def encoding(self) -> str:
        sample = b""  # the start, and the first block that is not ASCII, which may come very late
        for block in self._blocks():
            if not sample or (sample.isascii() and not block.isascii()):
                sample += block
        read = UnicodeDammit(
            sample or b"\n", user_encodings=["utf-8", "cp1252"]
        )  # no bytes have none
        encoding, text = read.original_encoding or "", read.unicode_markup or ""
        if not encoding.startswith(("utf-", "cp1252")) or "\0" in text.rstrip("\0"):
            raise InputError(
                f"{self.name} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark."
            )
        # Windows-1252 would decode the UTF-8 too, as other letters.
        if encoding == "cp1252" and any(map(_holds_utf8, self._blocks())):
            raise InputError(f"{self.name} {_MIXED}")
        # Python's codecs of these names leave out the byte-order mark.
        return (
            "utf-8-sig" if encoding == "utf-8" else encoding.removesuffix("le").removesuffix("be")
        )

    @contextmanager
    def text(self, newline: str | None = None) -> Iterator[TextIO]:
        """Its text, without byte-order mark. `newline` is as for `open`."""
        encoding = self.encoding
        try:
            with (
                self._unpacked() as file,
                io.TextIOWrapper(file, encoding, newline=newline) as text,
            ):
                yield text
        except UnicodeError as error:
            raise InputError(f"{self.name} {_MIXED}") from error

    @property
    def start(self) -> str:
        with self.text() as text:
            return text.read(BLOCK)

    @contextmanager
    def _unpacked(self) -> Iterator[BinaryIO]:
        # Without a name to go by, xopen tells the compression from the content.
        with (
            self.path.open("rb") as named,
            open(named.fileno(), "rb", closefd=False) as nameless,
            xopen(nameless, "rb", threads=0) as file,
        ):
            yield file

    def _blocks(self) -> Iterator[bytes]:
        """The unpacked bytes, cut between characters."""
        size = 0
        try:
            with self._unpacked() as file:
                while block := bytearray(file.read(BLOCK)):
                    while (
                        not block[-2:].isascii()
                        and len(block) < 64 * BLOCK
                        and (more := file.read(4))
                    ):
                        block += more
                    if (size := size + len(block)) > self.max_bytes:
                        raise InputError(
                            f"{self.name} unpacks to over {self.max_bytes / 2**30:g} GiB."
                        )
                    yield bytes(block)
        except InputError:
            raise
        except Exception as error:  # each of xopen's backends has its own
            raise InputError(
                f"{self.name} is a damaged compressed file ({first_line(error)})."
            ) from error


def _holds_utf8(block: bytes) -> bool:
    return not block.decode("utf-8", "ignore").isascii()


@contextmanager
def open_file(path: str | os.PathLike[str], max_bytes: int = MAX_TEXT_BYTES) -> Iterator[File]:
    """A file on disk, or a temporary copy of a pipe or of standard input, which is named `-`."""
    path = as_path(path)
    is_stdin = str(path) == "-" and not path.is_file()
    name = "Standard input" if is_stdin else str(path)
    try:
        if not is_stdin and existing_file(path, max_bytes).is_file():
            yield File(path, name, max_bytes)
            return
        pipe = nullcontext(sys.stdin.buffer) if is_stdin else path.open("rb")
        with pipe as stream, tempfile.TemporaryDirectory() as folder:
            with Path(folder, "copy").open("wb") as copy:
                while block := stream.read(BLOCK):
                    copy.write(block)
                    if copy.tell() > max_bytes:
                        raise InputError(
                            f"{name} is larger than the limit of {max_bytes / 2**30:g} GiB."
                        )
            yield File(Path(copy.name), name, max_bytes)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or first_line(error)}.") from error


@contextmanager
def open_text(path: str | os.PathLike[str], max_bytes: int = MAX_TEXT_BYTES) -> Iterator[TextIO]:
    with open_file(path, max_bytes) as file, file.text() as text:
        yield text
