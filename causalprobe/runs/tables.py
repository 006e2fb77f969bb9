"""Finding the tables that an analysis is pointed at: DataFrames, files, folders and runs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from causalprobe.errors import InputError
from causalprobe.runs.folder import Run, whole_shards

MAX_TABLE_BYTES = 2**36
OneTable: TypeAlias = str | os.PathLike[str] | pd.DataFrame
Tables: TypeAlias = OneTable | Sequence[OneTable] | Mapping[str, OneTable]
SOURCE = "source"


@dataclass(frozen=True, eq=False)
class NamedTable:
    name: str
    parts: Sequence[Path | pd.DataFrame]
    manifest: dict[str, Any] | None = None
    rows: int = 0  # of a run, so far
    folder: Path = Path()  # a run's


def _opened(name: str, table: OneTable) -> NamedTable:
    if isinstance(table, pd.DataFrame):
        return NamedTable(name, [table])
    path = Path(table)
    if path.name == "samples" and (path.parent / "manifest.json").exists():
        path = path.parent
    if not (path / "manifest.json").exists():
        # Runs in a folder, as a sweep's layers are, would be averaged with nothing to tell them apart.
        if inner := next(path.glob("*/manifest.json"), None):
            raise InputError(
                f"{path} is not a run's folder, but holds runs, such as {inner.parent}."
            )
        if path.is_dir() and not any(path.rglob("*.parquet")):
            raise InputError(f"{path} is not a run's folder: it has no manifest.json.")
        return NamedTable(name, [path])
    run = Run(path)
    if command := run.manifest["identity"].get("command"):
        raise InputError(f"{path} holds a run of {command}; give that command again to analyse it.")
    if not (rows := whole_shards(run)):
        raise InputError(f"The run in {path} is unfinished, with no samples yet; resume it.")
    return NamedTable(name, [*map(run.shard, rows)], run.manifest, sum(rows.values()), path)


def _listed(tables: Tables) -> list[OneTable]:
    if isinstance(tables, Mapping):
        return list(tables.values())
    return list(tables) if isinstance(tables, list | tuple) else [tables]


def paths_of(tables: Tables) -> list[Path]:
    return [Path(table) for table in _listed(tables) if isinstance(table, str | os.PathLike)]


def named_tables(tables: Tables) -> list[NamedTable]:
    """A file goes by its name, or by its path where names repeat; a DataFrame by its number."""
    given = _listed(tables)
    if not given:
        raise InputError("There is no table to read.")
    for table in given:
        if not isinstance(table, str | os.PathLike | pd.DataFrame):
            raise InputError(f"A table is a path or a DataFrame, not {type(table).__name__}.")
    paths = paths_of(tables)
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("The same file is given twice.")
    if isinstance(tables, Mapping):
        return [_opened(str(name), table) for name, table in tables.items()]
    short = len({path.absolute().name for path in paths}) == len(paths)

    def name(number: int, table: OneTable) -> str:
        if isinstance(table, pd.DataFrame):
            return str(number)
        return Path(table).absolute().name if short else os.fspath(table)

    return [_opened(name(number, table), table) for number, table in enumerate(given, start=1)]
