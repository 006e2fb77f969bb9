"""Opening whatever an analysis is pointed at: a run's folder, a table on disk or a DataFrame."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from causalprobe import arms
from causalprobe.errors import InputError
from causalprobe.files.tables import read_table
from causalprobe.progress import progress
from causalprobe.settings import one_of
from causalprobe.store.layout import Run, whole_shards
from causalprobe.store.means import METRICS, ItemMeans
from causalprobe.store.pairing import pairing_notes
from causalprobe.store.reduce import OPTIONAL, REQUIRED, Reducer

MAX_SAMPLES_BYTES = 2**36


@dataclass(frozen=True, eq=False)
class Samples:
    """A source of samples, with how to read it. Any analysis also takes the bare source."""

    source: str | os.PathLike[str] | pd.DataFrame
    metric: str | None = None  # prob, or the first of sd, pmv and evv that the table has
    match: str | None = None  # the space that δ is measured in; a run's folder knows its own
    references: Mapping[str, str] = field(default_factory=dict)  # our name -> the table's

    def __post_init__(self) -> None:
        one_of("metric", self.metric or "prob", METRICS)
        one_of("space to match in", self.match or "subspace", ("subspace", "hidden"))
        for role in self.references:
            one_of("reference", role, arms.REFERENCES)
        if len(set(self.references.values())) < len(self.references):
            raise InputError("One intervention is named as two different references.")


Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Samples | ItemMeans


def _tables(path: Path) -> tuple[list[Path], dict | None]:
    if not path.is_dir():
        return [path], None
    if (path / "manifest.json").exists():
        shards = whole_shards(Run(path))
        if not shards:
            raise InputError(f"The run in {path} is unfinished, with no samples yet; resume it.")
        return shards, Run(path).manifest
    if path.name == "samples" and (path.parent / "manifest.json").exists():
        return _tables(path.parent)
    raise InputError(f"{path} is not a run's folder: it has no manifest.json.")


def item_means(source: Source) -> ItemMeans:
    if isinstance(source, ItemMeans):
        return source
    samples = source if isinstance(source, Samples) else Samples(source)
    tables: list
    if isinstance(samples.source, pd.DataFrame):
        tables, manifest = [samples.source], None
    else:
        tables, manifest = _tables(Path(samples.source))
    reducer = Reducer(samples.metric, samples.references)
    with progress("Reading samples", manifest["rows"] if manifest else None) as advance:
        for table in tables:
            for rows in read_table(table, REQUIRED, OPTIONAL, max_bytes=MAX_SAMPLES_BYTES):
                reducer.add(rows)
                advance(len(rows))

    notes = []
    if manifest and reducer.rows < manifest["rows"]:
        notes.append(
            f"This run is unfinished: it has {reducer.rows:,} of {manifest['rows']:,} samples. "
            "The command that started it resumes it."
        )
    if samples.metric is None and reducer.metric != "prob":
        notes.append(f"The table has no prob column, so the outcome is {reducer.metric}.")
    if reducer.metric == "logit":
        notes.append(
            "A6 defines α on probability, so ratios of gaps in log-odds are not α ratios, and a "
            "verdict stands only where prob gives the same one."
        )
    recorded = (manifest or {}).get("settings", {}).get("match")
    if recorded and samples.match not in (None, recorded):
        raise InputError(f"This run's controls were matched in {recorded}, not {samples.match}.")
    means = reducer.finish(samples.match or recorded or "subspace", notes, manifest)
    means.notes.extend(pairing_notes(means))
    return means
