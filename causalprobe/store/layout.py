"""The layout and version of a run's folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from causalprobe.errors import InputError
from causalprobe.files.writing import PARTIAL, atomic, write_json

RUN_VERSION = 1
MAX_CELLS = 30_000_000  # items × arms, which analysis holds in memory
TAG = b"causalprobe.format_version"


def versions(*libraries: str) -> dict[str, str]:
    found = {}
    for name in ("causalprobe", "numpy", "pandas", "pyarrow", "scipy", *libraries):
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            found[name] = "unknown"
    return found


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
        version = int(content["format_version"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or was not written by causalprobe.") from error
    if version > newest:
        raise InputError(f"{path} was written by a newer causalprobe; upgrade to open it.")
    return content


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


def shard_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    table = table.replace_schema_metadata({TAG: str(RUN_VERSION)})
    floats = [field.name for field in table.schema if pa.types.is_floating(field.type)]
    pq.write_table(
        table,
        sink,
        compression="zstd",
        use_dictionary=[name for name in table.column_names if name not in floats],
        write_page_checksum=True,
    )
    return sink.getvalue().to_pybytes()


@dataclass(frozen=True)
class Run:
    """A folder of samples with its manifest."""

    path: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path))

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        if not self._exists():
            return f"Run({str(self.path)!r})"
        state = "finished" if self.finished else "unfinished"
        return f"Run({str(self.path)!r}, {self.manifest['rows']:,} samples, {state})"

    @property
    def manifest(self) -> dict[str, Any]:
        if not self._exists():
            raise InputError(f"{self.path} holds no run: it has no manifest.json.")
        return read_versioned(self.path / "manifest.json", RUN_VERSION)

    @property
    def finished(self) -> bool:
        return not self._missing()

    def samples(self) -> pd.DataFrame:
        """Every row written so far, in memory."""
        tables = [pq.read_table(path) for path in self._whole_shards().values()]
        return pa.concat_tables(tables).to_pandas() if tables else pd.DataFrame()

    def _exists(self) -> bool:
        return (self.path / "manifest.json").exists()

    def _shard(self, index: int) -> Path:
        return self.path / "samples" / f"part-{index:05d}.parquet"

    def _whole_shards(self) -> dict[int, Path]:
        manifest, whole = self.manifest, {}
        rows, size = manifest["rows"], manifest["shard_rows"]
        for index, start in enumerate(range(0, rows, size)):
            try:
                if pq.read_metadata(self._shard(index)).num_rows == min(size, rows - start):
                    whole[index] = self._shard(index)
            except (OSError, pa.ArrowException):
                continue  # absent or cut short, so still to be written
        return whole

    def _missing(self) -> list[int]:
        manifest, whole = self.manifest, self._whole_shards()
        return [i for i in range(-(-manifest["rows"] // manifest["shard_rows"])) if i not in whole]


class RunWriter:
    """Starts or resumes a run. Use it while holding the folder with `exclusive`."""

    def __init__(self, path: Path, identity: dict[str, Any]) -> None:
        self.run = Run(path)
        self.identity = json.loads(json.dumps(identity))
        self.started = self.run._exists()
        if self.started:
            self._refuse_other_settings()
        elif any((path / "samples").glob("*.parquet")) or (path / "analysis.json").exists():
            raise InputError(f"{path} holds samples or results from elsewhere; give another --out.")

    def _refuse_other_settings(self) -> None:
        stored = self.run.manifest.get("identity", {})
        for key, value in self.identity.items():
            if stored.get(key) != value:
                hashed = key in ("model", "probe", "sentences", "verbs") or key not in stored
                shown = not hashed and not isinstance(value, list | dict)
                detail = f"{key} is {stored[key]} there and {value} here" if shown else key
                raise InputError(
                    f"{self.run.path} holds a run with other settings ({detail}); "
                    "give another --out, or the same settings to resume it."
                )

    def start(self, description: dict[str, Any], *, rows: int, shard_rows: int) -> None:
        sizes = {"rows": rows, "shard_rows": shard_rows, "identity": self.identity}
        manifest = {"format_version": RUN_VERSION, **description, **sizes}
        write_json(self.run.path / "manifest.json", manifest)

    def missing(self) -> list[int]:
        return self.run._missing()

    def write_shard(self, index: int, content: bytes) -> None:
        with atomic(self.run._shard(index)) as scratch:
            scratch.write_bytes(content)

    def write_decoders(self, weights: np.ndarray) -> None:
        with atomic(self.run.path / "decoders.npy") as scratch, scratch.open("wb") as file:
            np.save(file, weights)

    def read_decoders(self) -> np.ndarray | None:
        try:
            return np.load(self.run.path / "decoders.npy", allow_pickle=False)
        except (OSError, ValueError, EOFError):
            return None


def whole_shards(run: Run) -> list[Path]:
    return list(run._whole_shards().values())
