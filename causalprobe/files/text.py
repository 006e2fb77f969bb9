"""Opening text however it was saved: UTF-8, -16, -32 or Windows-1252, plain or gzipped."""

import codecs
import gzip
import io
import zlib
from pathlib import Path
from typing import IO, TextIO, cast

from causalprobe.errors import InputError

MAX_TEXT_BYTES = 2**30  # for files read whole: treebanks, stimuli, lexicons, minimal pairs
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {b"PK\x03\x04": "a workbook or zip archive", b"\xd0\xcf\x11\xe0": "an Excel workbook"}


def existing_file(path: str | Path, max_bytes: int | None = None) -> Path:
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder, where a file is needed.")
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if max_bytes is not None and path.stat().st_size > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes / 2**30:g} GiB.")
    return path


def _open_bytes(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if zipped else path.open("rb")


def _candidates(path: Path, head: bytes) -> list[str]:
    if head[:4] in _NOT_TEXT:
        raise InputError(f"{path} is {_NOT_TEXT[head[:4]]}; save it as CSV.")
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return [encoding]
    if head.startswith(codecs.BOM_UTF8):
        return ["utf-8-sig"]
    if head.count(0) > len(head) // 4:
        return ["utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"]
    return ["utf-8", "cp1252"]


def _encoding(path: Path, max_bytes: int) -> str:
    """The first candidate that decodes the whole file: one late byte can rule UTF-8 out."""
    with _open_bytes(path) as file:
        head = file.read(4096)
    for encoding in _candidates(path, head):
        decoder = codecs.getincrementaldecoder(encoding)()
        size, accented = 0, False
        try:
            with _open_bytes(path) as file:
                while block := file.read(2**22):
                    size += len(block)
                    if size > max_bytes:
                        raise InputError(f"{path} unpacks to over {max_bytes / 2**30:g} GiB.")
                    text = decoder.decode(block)
                    if "\0" in text.rstrip("\0"):
                        raise InputError(f"{path} is not a text file.")
                    if encoding == "cp1252" and not accented:
                        accented = not block.decode("utf-8", "ignore").isascii()
            decoder.decode(b"", final=True)
        except UnicodeError:
            continue
        if accented:
            raise InputError(f"{path} mixes UTF-8 with another encoding; save it again as UTF-8.")
        return encoding
    raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252.")


def open_text(path: str | Path, max_bytes: int = MAX_TEXT_BYTES) -> TextIO:
    """A stream of the file's text, without byte-order mark and with every line ending as \\n."""
    path = existing_file(path, max_bytes)
    try:
        encoding = _encoding(path, max_bytes)
        return io.TextIOWrapper(_open_bytes(path), encoding=encoding)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is a damaged gzip file.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
