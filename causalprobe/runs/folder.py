"""The layout and version of a run's folder."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from causalprobe.errors import InputError

RUN_VERSION = 2  # 2 added the columns template, probe, mass and prob_twin, and several probes
MANIFEST = "manifest.json"
TAG = b"causalprobe.format_version"

# The keys that a manifest must have, because resuming or reporting reads them.
_EVERY_RUN = ["rows", "shard_rows", "identity", "versions"]
_SETTINGS = ("layer", "lexicon", "stimuli", "radii", "draws", "seed", "match", "cone_rate")
_SAMPLED = [
    *(f"settings.{key}" for key in _SETTINGS),
    *(f"model.{key}" for key in ("name", "revision", "precision")),
    *(f"probe.{key}" for key in ("rank", "tree_distances", "training", "scores")),
    *("verbs.count", "dropped", "radius_scale"),
]
_SAMPLED_SINCE_V2 = ["settings.templates", "probes", "placebo", "warnings", "radius_scales"]
_PATCH = ("component", "mode", "pieces", "regions", "subspaces", "passes", "neurons", "cells")
_PATCHED = [
    *(f"patch.{key}" for key in _PATCH),
    "model.name",
    "model.precision",
    "items",
    "warnings",
]
Manifest = dict[str, Any]


def versions(*libraries: str) -> dict[str, str]:
    installed = {}
    for name in ("causalprobe", "numpy", "pandas", "pyarrow", "scipy", *libraries):
        try:
            installed[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            installed[name] = "unknown"
    return installed


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
        version = int(content["format_version"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or was not written by causalprobe.") from error
    if version > newest:
        raise InputError(f"{path} was written by a newer causalprobe; upgrade to open it.")
    return content


def require_keys(path: Path, record: Any, keys: Sequence[str]) -> None:
    """A dot goes one level down."""
    for key in keys:
        inner = record
        for part in key.split("."):
            if not isinstance(inner, dict) or part not in inner:
                raise InputError(f"{path} is damaged: it lacks the key {key}.")
            inner = inner[part]


def _read_manifest(path: Path) -> dict[str, Any]:
    manifest = read_versioned(path, RUN_VERSION)
    keys = list(_EVERY_RUN)
    if "patch" in manifest:
        keys += _PATCHED
    elif "simulation" not in manifest:
        keys += _SAMPLED if manifest["format_version"] == 1 else _SAMPLED + _SAMPLED_SINCE_V2
    require_keys(path, manifest, keys)
    for key in ("rows", "shard_rows"):
        if not isinstance(manifest[key], int) or manifest[key] < 1:
            raise InputError(f"{path} is damaged: {key} is not a positive whole number.")
    return manifest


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
        return _read_manifest(self.path / MANIFEST)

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


def stored_manifest(folder: Path) -> dict[str, Any] | None:
    run = Run(folder)
    return run.manifest if run._exists() else None


def whole_shards(run: Run) -> list[Path]:
    return list(run._whole_shards().values())


def shard_tables(run: Run) -> list[pa.Table]:
    tables = []
    for shard in whole_shards(run):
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
