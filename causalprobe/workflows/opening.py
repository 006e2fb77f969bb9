"""What every analysis does first: find its folder, read its samples and gather the warnings."""

import os
import re
from dataclasses import replace
from pathlib import Path

from causalprobe.files.destination import Destination
from causalprobe.reporting.wording import say
from causalprobe.store.means import ItemMeans
from causalprobe.store.source import Samples, Source, item_means
from causalprobe.store.tables import paths_of
from causalprobe.study.cautions import cautions

Folder = str | os.PathLike[str]
_FORMATS = re.compile(
    r"(\.(csv|tsv|tab|txt|json|jsonl|ndjson|parquet|feather|arrow|xlsx|gz|bz2|xz))+$", re.IGNORECASE
)


def _paths(source: Source | None) -> list[Path]:
    if source is None or isinstance(source, ItemMeans):
        return []
    return paths_of(source.source if isinstance(source, Samples) else source)


def default_folder(source: Source) -> Path:
    """A run's own folder; for tables, `runs/` and their names."""
    paths = _paths(source)
    if len(paths) == 1:
        run = paths[0].parent if paths[0].name == "samples" else paths[0]
        if (run / "manifest.json").exists():
            return run
    names = (_FORMATS.sub("", path.absolute().name).strip("-.") for path in paths)
    return Path("runs", "+".join(filter(None, names))[:120] or "analysis")


def destination(out: Folder, overwrite: bool, *sources: Source | None) -> Destination:
    return Destination(Path(out), [path for x in sources for path in _paths(x)], overwrite)


def with_cautions(means: ItemMeans) -> ItemMeans:
    notes = (*map(say, cautions(means)), *means.notes)
    return replace(means, notes=list(dict.fromkeys(notes)))


def open_samples(source: Source) -> ItemMeans:
    return with_cautions(item_means(source))
