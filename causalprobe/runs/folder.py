"""The layout and version of a run's folder."""

import json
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
    return pq.read_table(path, page_checksum_verification=True)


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
        if not self._exists():
            return f"Run({str(self.path)!r})"
        state = "finished" if self.finished else "unfinished"
        return f"Run({str(self.path)!r}, {self.manifest['rows']:,} samples, {state})"

    @property
    def manifest(self) -> dict[str, Any]:
        if not self._exists():
            raise InputError(f"{self.path} holds no run: it has no manifest.json.")
        return read_versioned(self.path / MANIFEST, RUN_VERSION, _EveryRun)

    @property
    def finished(self) -> bool:
        return not self._missing()

    def samples(self) -> pd.DataFrame:
        """Every row written so far, in memory."""
        tables = shard_tables(self)
        return pa.concat_tables(tables).to_pandas() if tables else pd.DataFrame()

    def _exists(self) -> bool:
        return (self.path / MANIFEST).exists()

    def shard(self, index: int) -> Path:
        return self.path / "samples" / f"part-{index:05d}.parquet"

    def _whole_shards(self) -> dict[int, Path]:
        manifest, whole = self.manifest, {}
        rows, size = manifest["rows"], manifest["shard_rows"]
        for index, start in enumerate(range(0, rows, size)):
            try:
                if pq.read_metadata(self.shard(index)).num_rows == min(size, rows - start):
                    whole[index] = self.shard(index)
            except (OSError, ValueError, pa.ArrowException):
                continue  # absent or cut short, so still to be written
        return whole

    def _missing(self) -> list[int]:
        manifest, whole = self.manifest, self._whole_shards()
        return [i for i in range(-(-manifest["rows"] // manifest["shard_rows"])) if i not in whole]


def shard_tables(run: Run) -> list[pa.Table]:
    tables = []
    for shard in run._whole_shards().values():
        try:
            tables.append(read_shard(shard))
        except (OSError, ValueError, pa.ArrowException) as error:
            raise InputError(
                f"{shard} is damaged; the command that started the run samples it again."
            ) from error
    return tables


def format_version(manifest: Manifest | None) -> int:
    """The format of a run, which it keeps when resumed; for a new run, the newest."""
    return RUN_VERSION if manifest is None else int(manifest["format_version"])
