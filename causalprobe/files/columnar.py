"""Tables that are stored by column: a DataFrame, Feather, Parquet, or a folder of Parquet."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from causalprobe.errors import InputError, first_line
from causalprobe.files.cells import BINARY_CHUNK, Origin, Rows, as_array
from causalprobe.files.header import Wanted
from causalprobe.files.text import File, check_size, open_file
from causalprobe.progress import note

PARQUET, FEATHER = b"PAR1", b"ARROW1"


def frame_rows(frame: pd.DataFrame, wanted: Wanted) -> Iterator[Rows]:
    source = Origin("The DataFrame")
    if levels := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(levels)
    positions = wanted.positions(source, list(frame.columns))
    for start in range(0, len(frame), BINARY_CHUNK):
        part = frame.iloc[start : start + BINARY_CHUNK]
        columns = {name: as_array(part.iloc[:, at]) for name, at in positions.items()}
        yield Rows(source, columns, range(start + 1, start + len(part) + 1))


def _batches(path: Path, kind: str) -> Iterator[pa.RecordBatch]:
    if kind == "Parquet":
        with pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False) as parquet:
            yield from parquet.iter_batches(BINARY_CHUNK)
    else:
        with pa.OSFile(str(path)) as stream, pa.ipc.open_file(stream) as feather:
            for batch in map(feather.get_batch, range(feather.num_record_batches)):
                batch.validate(full=True)  # the format has no checksums
                yield batch


def arrow_rows(file: File, wanted: Wanted, partition: dict[str, str | None]) -> Iterator[Rows]:
    """`partition` has the columns that the folders above the file give a value."""
    source, start = Origin(file.name), 1
    kind = "Feather" if file.starts_with(FEATHER) else "Parquet"
    try:
        for batch in filter(len, _batches(file.path, kind)):
            for name, value in partition.items():
                if name not in batch.schema.names:
                    cells = pa.repeat(pa.scalar(value, pa.string()), len(batch))
                    batch = batch.append_column(name, cells)
            positions = wanted.positions(source, batch.schema.names)
            columns = {name: batch.column(at) for name, at in positions.items()}
            yield Rows(source, columns, range(start, start + len(batch)))
            start += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.name} is a damaged {kind} file ({first_line(error)}).") from error


def _partition(relative: Path) -> dict[str, str | None]:
    """The values in a path such as layer=4/dataset=007/part.parquet, all kept as text."""
    from pyarrow import dataset  # slow to import

    keys = dict.fromkeys(part.split("=")[0] for part in relative.parent.parts if "=" in part)
    hive = dataset.partitioning(pa.schema([(key, pa.string()) for key in keys]), flavor="hive")
    return dataset.get_partition_keys(hive.parse(relative.as_posix()))


def folder_rows(folder: Path, wanted: Wanted, max_bytes: int) -> Iterator[Rows]:
    """Every Parquet file at any depth, but for names that start with . or _, as in Spark."""
    parts: list[File] = []
    others: list[File] = []
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        if not any(name.startswith((".", "_")) for name in path.relative_to(folder).parts):
            with open_file(path, max_bytes) as file:
                is_part = path.suffix == ".parquet" or file.starts_with(PARQUET)
            (parts if is_part else others).append(file)
    if not parts:
        raise InputError(f"{folder} is a folder with no Parquet files; name the file to read.")
    check_size(folder, sum(part.path.stat().st_size for part in parts), max_bytes)
    if others:
        note(f"Left out, as not Parquet: {others[0].name} ({len(others):,} in all).")
    names = None
    for part in parts:
        for rows in arrow_rows(part, wanted, _partition(part.path.relative_to(folder))):
            names = names or set(rows.columns)
            if odd := names ^ set(rows.columns):
                raise InputError(
                    f"Only some files in {folder} have the column {min(odd)}; see {part.name}."
                )
            yield rows
