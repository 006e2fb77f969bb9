"""What every analysis does first: find its folder, read its samples and gather the warnings."""

import os
import re
from dataclasses import replace
from pathlib import Path

from causalprobe.runs.tables import paths_of
from causalprobe.study.analysis.cautions import cautions
from causalprobe.study.samples.means import ItemMeans
from causalprobe.study.samples.source import Samples, Source, item_means

Folder = str | os.PathLike[str]
_FORMATS = re.compile(
    r"(\.(csv|tsv|tab|txt|json|jsonl|ndjson|parquet|feather|arrow|xlsx|gz|bz2|xz))+$", re.IGNORECASE
)


def source_paths(*sources: Source | None) -> list[Path]:
    tables = (x.source if isinstance(x, Samples) else x for x in sources)
    return [path for x in tables if not isinstance(x, ItemMeans | None) for path in paths_of(x)]


def default_folder(source: Source) -> Path:
    """A run's own folder; for tables, `runs/` and their names."""
    paths = source_paths(source)
    if len(paths) == 1:
        run = paths[0].parent if paths[0].name == "samples" else paths[0]
        if (run / "manifest.json").exists():
            return run
    names = (_FORMATS.sub("", path.absolute().name).strip("-.") for path in paths)
    return Path("runs", "+".join(filter(None, names))[:120] or "analysis")


def with_cautions(means: ItemMeans) -> ItemMeans:
    notes = (*cautions(means), *means.notes)
    return replace(means, notes=list(dict.fromkeys(notes)))


def open_samples(source: Source) -> ItemMeans:
    return with_cautions(item_means(source))
