"""The layout and version of a run's folder."""

import json
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, PositiveInt, ValidationError

from causalprobe.errors import InputError

RUN_VERSION = 3  # each tool says what its versions hold
MANIFEST = "manifest.json"
ITEM_FILES = ("items.csv", "dropped.csv")
TAG = b"causalprobe.format_version"
_UNREADABLE = (OSError, ValueError, pa.ArrowException)

Manifest = dict[str, Any]


class _EveryRun(BaseModel):
    """What any manifest must hold. Each tool checks the keys that it adds."""

    rows: PositiveInt
    shard_rows: PositiveInt
    identity: dict
    versions: dict


class ModelRecord(BaseModel):
    name: str
    precision: str


def versions(*libraries: str) -> dict[str, str]:
    installed = {}
    for name in ("causalprobe", "numpy", "pandas", "pyarrow", "scipy", *libraries):
        try:
            installed[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            installed[name] = "unknown"
    return installed


def read_versioned(path: Path, newest: int, layout: type[BaseModel]) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
        version = int(content["format_version"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or was not written by causalprobe.") from error
    if version > newest:
        raise InputError(f"{path} was written by a newer causalprobe; upgrade to open it.")
    check_record(path, content, layout)
    return content


def check_record(path: Path, record: Any, layout: type[BaseModel]) -> None:
    try:
        layout.model_validate(record, strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        what = "lacks the key" if fault["type"] == "missing" else "has a wrong value for the key"
        raise InputError(f"{path} is damaged: it {what} {key}.") from error


def read_shard(path: Path) -> pa.Table:
    """Every page must match its checksum, which the footer alone cannot tell."""
    try:
        return pq.read_table(path, page_checksum_verification=True)
    except _UNREADABLE as error:
        raise InputError(
            f"{path} is damaged; the command that started the run samples it again."
        ) from error


def shard_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    version = (table.schema.metadata or {}).get(TAG, str(RUN_VERSION))
    table = table.replace_schema_metadata({TAG: version})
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
        if not (self.path / MANIFEST).exists():
            return f"Run({str(self.path)!r})"
        state = "finished" if self.finished else "unfinished"
        return f"Run({str(self.path)!r}, {self.manifest['rows']:,} samples, {state})"

    @property
    def manifest(self) -> Manifest:
        if not (self.path / MANIFEST).exists():
            raise InputError(f"{self.path} holds no run: it has no manifest.json.")
        return read_versioned(self.path / MANIFEST, RUN_VERSION, _EveryRun)

    @property
    def finished(self) -> bool:
        return sum(whole_shards(self).values()) == self.manifest["rows"]

    def samples(self) -> pd.DataFrame:
        """Every row written so far, in memory."""
        tables = shard_tables(self)
        return pa.concat_tables(tables).to_pandas() if tables else pd.DataFrame()

    def shard(self, index: int) -> Path:
        return self.path / "samples" / f"part-{index:05d}.parquet"


def whole_shards(run: Run) -> dict[int, int]:
    """By index, the number of rows of each shard that is neither absent nor cut short."""
    manifest, whole = run.manifest, {}
    for index, start in enumerate(range(0, manifest["rows"], manifest["shard_rows"])):
        rows = min(manifest["shard_rows"], manifest["rows"] - start)
        with suppress(*_UNREADABLE):
            if pq.read_metadata(run.shard(index)).num_rows == rows:
                whole[index] = rows
    return whole


def shard_tables(run: Run) -> list[pa.Table]:
    return [read_shard(run.shard(index)) for index in whole_shards(run)]


def format_version(manifest: Manifest | None) -> int:
    """The format of a run, which it keeps when resumed; for a new run, the newest."""
    return RUN_VERSION if manifest is None else int(manifest["format_version"])
