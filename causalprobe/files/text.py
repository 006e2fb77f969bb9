"""Opening what a user points at, and reading it as text however it was saved."""

import io
import logging
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import BinaryIO, TextIO

from bs4 import UnicodeDammit
from xopen import xopen

from causalprobe.errors import InputError, first_line

MAX_TEXT_BYTES = 2**30  # for files read whole: treebanks, stimuli, lexicons, minimal pairs
BLOCK = 2**16
SAMPLE = 2**26  # bytes at a file's start
MAX_LINE = 2**20  # characters
PADDING = "\ufeff\x1a\0 \t\r\n"  # what editors and joined files leave around a line
_MIXED = "mixes UTF-8 with another encoding, or is cut short; save it again as UTF-8."

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns of what is refused here


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A file's path is needed, not {type(path).__name__}.")
    return Path(path)


def check_size(name: object, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError(f"{name} is larger than the limit of {max_bytes / 2**30:g} GiB.")


def existing_file(path: str | os.PathLike[str], max_bytes: int = sys.maxsize) -> Path:
    path = as_path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder, where a file is needed.")
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    check_size(path, path.stat().st_size, max_bytes)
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
        sample = self._sample() or b" "  # no bytes have no encoding
        read = UnicodeDammit(sample, user_encodings=["utf-8", "cp1252"])
        encoding, text = read.original_encoding or "", read.unicode_markup or ""
        if not encoding.startswith(("utf-", "cp1252")) or "\0" in text.rstrip("\0"):
            raise InputError(
                f"{self.name} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark."
            )
        # Windows-1252 would decode the UTF-8 too, as other letters.
        if encoding == "cp1252" and not sample.decode("utf-8", "ignore").isascii():
            raise InputError(f"{self.name} {_MIXED}")
        # Python's codecs of these names leave out the byte-order mark.
        return "utf-8-sig" if encoding == "utf-8" else re.sub("[lb]e$", "", encoding)

    @contextmanager
    def text(self, newline: str | None = None) -> Iterator[TextIO]:
        """Its text, without byte-order mark. `newline` is as for `open`."""
        try:
            with self._unpacked() as file:
                yield io.TextIOWrapper(file, self.encoding, newline=newline)
        except UnicodeError as error:
            raise InputError(f"{self.name} {_MIXED}") from error

    def lines(self, start: int = 0) -> Iterator[str]:
        """Each with its own ending, which inside quotation marks is a part of the cell."""
        with self.text(newline="") as text:
            for line in islice(iter(lambda: text.readline(MAX_LINE), ""), start, None):
                if len(line) == MAX_LINE:
                    raise InputError(f"{self.name} has a line of over {MAX_LINE:,} characters.")
                if "\0" in line.rstrip("\0"):
                    raise InputError(f"{self.name} is not a text file.")
                yield line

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

    def _sample(self) -> bytes:
        """Its first lines, and the first that are not ASCII, which may come very late."""
        try:
            with self._unpacked() as file:
                sample = block = file.read(SAMPLE)
                size, is_ascii = len(sample), sample.isascii()
                while block and size <= self.max_bytes:
                    size += len(block := file.read(BLOCK) + file.readline(MAX_LINE))
                    if is_ascii and not (is_ascii := block.isascii()):
                        sample += block + b"\n"
        except Exception as error:  # each of xopen's backends has its own
            raise InputError(
                f"{self.name} is a damaged compressed file ({first_line(error)})."
            ) from error
        check_size(f"{self.name}, unpacked,", size, self.max_bytes)
        return sample.rpartition(b"\n")[0] if size > SAMPLE else sample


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
                while copy.write(stream.read(BLOCK)):
                    check_size(name, copy.tell(), max_bytes)
            yield File(Path(copy.name), name, max_bytes)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or first_line(error)}.") from error


@contextmanager
def open_text(path: str | os.PathLike[str], max_bytes: int = MAX_TEXT_BYTES) -> Iterator[TextIO]:
    with open_file(path, max_bytes) as file, file.text() as text:
        yield text
