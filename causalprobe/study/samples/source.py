"""Opening whatever an analysis is pointed at: a run's folder, a table on disk or a DataFrame."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from causalprobe.arguments import checks_types
from causalprobe.errors import InputError
from causalprobe.feature import parse_feature
from causalprobe.files.cells import Rows
from causalprobe.files.header import EVERY_OTHER, column_names
from causalprobe.files.levels import BLANK, Levels
from causalprobe.files.tables import read_table
from causalprobe.files.text import File, open_file
from causalprobe.progress import progress
from causalprobe.runs.tables import MAX_TABLE_BYTES, SOURCE, Tables, named_tables
from causalprobe.settings import one_of
from causalprobe.study import arms
from causalprobe.study.manifest import check_manifest
from causalprobe.study.samples import schema
from causalprobe.study.samples.means import METRICS, ItemMeans
from causalprobe.study.samples.mixing import MAX_LEVELS
from causalprobe.study.samples.pairing import pairing_notes
from causalprobe.study.samples.reduce import Reducer
from causalprobe.study.samples.schema import MAX_CELLS

Level: TypeAlias = tuple[Any, ...]  # a value of each of some columns


@checks_types
@dataclass(frozen=True, eq=False)
class Samples:
    """A source of samples, with how to read it. Any analysis also takes the bare source."""

    source: Tables
    metric: str | None = None  # prob, or the first of sd, pmv and evv that the table has
    match: str | None = None  # the space that δ is measured in; a run's folder knows its own
    references: Mapping[str, str] = field(default_factory=dict)  # our name -> the table's
    clusters: str | Sequence[str] | None = None  # by default, every factor that the table has
    feature: str | None = None  # as in gender:masculine,feminine; a run's folder knows its own

    def __post_init__(self) -> None:
        one_of("metric", self.metric or "prob", METRICS)
        one_of("space to match in", self.match or "subspace", ("subspace", "hidden"))
        parse_feature(self.feature)
        for role in self.references:
            one_of("reference", role, arms.REFERENCES)
        if len(set(self.references.values())) < len(self.references):
            raise InputError("One intervention is named as two different references.")


Source: TypeAlias = Tables | Samples | ItemMeans


class TooManyLevels(InputError):
    """A table cannot be analysed at each level of some columns."""


class _Reader:
    """Reads the samples as often as is needed, while `stack` is open."""

    def __init__(self, source: Tables | Samples, stack: ExitStack) -> None:
        self.samples = samples = source if isinstance(source, Samples) else Samples(source)
        self.clusters = None if samples.clusters is None else column_names(samples.clusters)
        self.tables = named_tables(samples.source)
        self.manifest = self.tables[0].manifest if len(self.tables) == 1 else None
        self.parts: list[tuple[str, Path | File | pd.DataFrame]] = []  # each with its table's name
        for table in self.tables:
            check_manifest(table.folder, table.manifest)
            for part in table.parts:
                if isinstance(part, pd.DataFrame) or part.is_dir():
                    self.parts.append((table.name, part))
                else:  # opened here, since a pipe can be read only once
                    file = stack.enter_context(open_file(part, MAX_TABLE_BYTES))
                    self.parts.append((table.name, file))

    def reducer(self) -> Reducer:
        return Reducer(self.samples.metric, self.samples.references, self.clusters)

    def chunks(self, by: Sequence[str] = ()) -> Iterator[Rows]:
        own = (name for name in self.clusters or () if name not in schema.FACTORS)
        stacked = len(self.tables) > 1
        wanted = dict.fromkeys((*schema.REQUIRED, *own, *by))
        required = [name for name in wanted if not (stacked and name == SOURCE)]
        with progress("Reading samples", (self.manifest or {}).get("rows")) as advance:
            for name, part in self.parts:
                for rows in read_table(part, required, EVERY_OTHER, max_bytes=MAX_TABLE_BYTES):
                    if stacked:
                        rows.columns[SOURCE] = pa.repeat(name, len(rows))
                    yield rows
                    advance(len(rows))

    def match(self) -> str:
        manifests = (table.manifest or {} for table in self.tables)
        recorded = {manifest.get("settings", {}).get("match") for manifest in manifests} - {None}
        if len(recorded) > 1:
            raise InputError("These runs' controls were matched in different spaces.")
        if recorded and self.samples.match not in (None, *recorded):
            raise InputError(
                f"This run's controls were matched in {min(recorded)}, not {self.samples.match}."
            )
        return self.samples.match or min(recorded, default="subspace")

    def notes(self, reducer: Reducer) -> Iterator[str]:
        for table in self.tables:
            manifest = table.manifest or {}
            yield from manifest.get("warnings", ())
            if manifest and table.rows < manifest["rows"]:
                yield (
                    f"This run is unfinished: it has {table.rows:,} of {manifest['rows']:,} "
                    "samples. The command that started it resumes it."
                )
        if self.samples.metric is None and reducer.metric != "prob":
            yield f"The table has no prob column, so the outcome is {reducer.metric}."
        if reducer.metric == "logit":
            yield "A6 defines α on probability, so ratios of gaps in log-odds are not α ratios."

    def finish(self, reducer: Reducer) -> ItemMeans:
        recorded = (self.manifest or {}).get("settings", {}).get("feature")
        feature = parse_feature(self.samples.feature or recorded).name
        means = reducer.finish(self.match())
        notes = [*dict.fromkeys(self.notes(reducer)), *means.notes, *pairing_notes(means)]
        return replace(means, notes=notes, manifest=self.manifest, feature=feature)

    def levels(self, by: Sequence[str]) -> dict[Level, ItemMeans]:
        """A row that leaves a column of `by` empty serves each of its levels."""
        columns = {name: Levels() for name in by}

        def codes(rows: Rows) -> np.ndarray:
            return np.column_stack([own.read(rows, name) for name, own in columns.items()])

        seen = pd.concat(pd.DataFrame(codes(rows)).drop_duplicates() for rows in self.chunks(by))
        places, settings = zip(*(own.in_order() for own in columns.values()), strict=True)

        def placed(coded: np.ndarray) -> np.ndarray:
            return np.column_stack([own[x] for own, x in zip(places, coded.T, strict=True)])

        levels = [
            level for level in np.unique(placed(seen.to_numpy()), axis=0) if BLANK not in level
        ]
        if not 0 < len(levels) <= MAX_LEVELS:
            raise TooManyLevels(
                f"{' × '.join(by)} has {len(levels):,} levels; 1 to {MAX_LEVELS} can be analysed."
            )
        names = [tuple(own[x] for own, x in zip(settings, level, strict=True)) for level in levels]
        reducers = {name: self.reducer() for name in names}
        for rows in self.chunks(by):
            cells = placed(codes(rows))
            for level, reducer in zip(levels, reducers.values(), strict=True):
                if (kept := ((cells == level) | (cells == BLANK)).all(axis=1)).any():
                    reducer.add(rows.where(kept))
            if sum(len(r.items) * len(r.arms) for r in reducers.values()) > MAX_CELLS:
                raise TooManyLevels(f"Items × arms × levels exceed the limit of {MAX_CELLS:,}.")
        return {level: self.finish(reducer) for level, reducer in reducers.items()}

    def with_parts(self, means: ItemMeans, by: Sequence[str] = ()) -> ItemMeans:
        """With the table at each level of the columns across which it was averaged."""
        if not means.mixed:
            return means
        names = ", ".join(means.mixed)
        try:
            levels = {} if by else self.levels(means.mixed)
        except TooManyLevels:
            levels = {}
        withheld = "that one of them contradicts is given" if levels else "is given"
        note = (
            f"Rows that differ in {names} are averaged as if they were draws, and no verdict "
            f"{withheld}. compare --by {','.join((*by, *means.mixed))} analyses each alone."
        )
        parts = {level_name(means.mixed, level): part for level, part in levels.items()}
        return replace(means, parts=parts, notes=[note, *means.notes])


def level_name(columns: Sequence[str], level: Level) -> str:
    return ", ".join(f"{name} {value}" for name, value in zip(columns, level, strict=True))


def item_means(source: Source) -> ItemMeans:
    if isinstance(source, ItemMeans):
        return source
    with ExitStack() as stack:
        reader = _Reader(source, stack)
        reducer = reader.reducer()
        for rows in reader.chunks():
            reducer.add(rows)
        return reader.with_parts(reader.finish(reducer))


def item_means_by(source: Tables | Samples, by: Sequence[str]) -> dict[Level, ItemMeans]:
    if arm := [name for name in by if name in (*schema.ARM, "item")]:
        raise InputError(f"Comparisons are made across {arm[0]}, so --by cannot split it.")
    with ExitStack() as stack:
        reader = _Reader(source, stack)
        return {level: reader.with_parts(means, by) for level, means in reader.levels(by).items()}
