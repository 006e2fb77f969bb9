"""An analysis's tables on disk, with the record that says which samples each step read."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.errors import InputError
from causalprobe.files.results import read_csv, write_csv
from causalprobe.files.writing import atomic, write_json
from causalprobe.store.layout import Run, exclusive, read_versioned, versions
from causalprobe.store.means import ItemMeans

RESULTS_VERSION = 1
STEPS = ("compare", "check", "fit")
TEXT_COLUMNS = (
    *("dataset", "intervention", "reason", "word", "assumption", "check", "statement", "model"),
    *("supports", "sentence"),
)


def _describe(means: ItemMeans) -> dict[str, Any]:
    digest = hashlib.sha256(repr((list(means.arms), means.metric, means.match)).encode())
    digest.update(np.round(np.nansum(means.values[means.metric], axis=1), 6).tobytes())
    items = means.items
    return {
        "digest": digest.hexdigest()[:16],
        "metric": means.metric,
        "match": means.match,
        "rows": int(means.counts.sum()),
        "datasets": {str(name): int(n) for name, n in items.groupby("dataset").size().items()},
        "subjects": int(items["subject"].nunique()),
        "distractors": int(items["distractor"].nunique()),
        "notes": means.notes,
        "manifest": means.manifest,
    }


def check_destination(folder: Path, means: ItemMeans) -> None:
    if (folder / "manifest.json").exists() and Run(folder).manifest != means.manifest:
        raise InputError(
            f"{folder} holds another run, whose results would be lost; give another --out."
        )


def save_step(
    folder: Path,
    step: str,
    means: ItemMeans,
    tables: dict[str, pd.DataFrame],
    details: dict[str, Any],
    posterior: Any = None,
) -> None:
    """Other steps stay on record only if they read the same samples in the same way."""
    check_destination(folder, means)
    path, samples = folder / "analysis.json", _describe(means)
    with exclusive(folder, "results"):
        steps = {}
        if path.exists() and (old := read_versioned(path, RESULTS_VERSION))["samples"] == samples:
            steps = {name: entry for name, entry in old["steps"].items() if name != step}
        libraries = versions("statsmodels", "pingouin", "pymc", "nutpie", "arviz")
        record = {"format_version": RESULTS_VERSION, "samples": samples, "versions": libraries}
        # Off the record while its files change, so that a kill cannot leave a mixture on it.
        write_json(path, record | {"steps": steps})
        for name, table in tables.items():
            write_csv(folder / f"{name}.csv", table)
        if posterior is not None:
            with atomic(folder / "posterior.nc") as scratch:
                posterior.to_netcdf(scratch, engine="h5netcdf")
        elif step == "fit":
            (folder / "posterior.nc").unlink(missing_ok=True)
        write_json(path, record | {"steps": steps | {step: details | {"tables": list(tables)}}})


@dataclass(frozen=True)
class Stored:
    """All that a report is made from."""

    samples: dict[str, Any]
    steps: dict[str, dict[str, Any]]
    versions: dict[str, str]
    tables: dict[str, pd.DataFrame]

    @property
    def headline(self) -> str:
        return str(self.tables["answers"]["dataset"].iloc[0])

    @property
    def warnings(self) -> list[str]:
        return [*self.steps["fit"]["warnings"], *self.samples["notes"]]

    def of_headline(self, name: str) -> pd.DataFrame:
        table = self.tables[name]
        return table[table["dataset"] == self.headline]

    def violated(self) -> dict[tuple[str, str], list[str]]:
        """(dataset, rule or part of an answer) -> the violated assumptions that it rests on."""
        checks = self.tables["assumptions"]
        supports = self.tables["statements"].set_index("assumption")["supports"]
        found: dict[tuple[str, str], list[str]] = {}
        for row in checks[
            (checks["check"] == "overall") & (checks["verdict"] == "violated")
        ].itertuples():
            for what in supports[row.assumption].split():
                found.setdefault((row.dataset, what), []).append(row.assumption)
        return found


def load_results(folder: Path) -> Stored:
    if not (folder / "analysis.json").is_file():
        raise InputError(f"{folder} holds no results; `causalprobe analyze` makes them.")
    record = read_versioned(folder / "analysis.json", RESULTS_VERSION)
    if missing := [step for step in STEPS if step not in record["steps"]]:
        raise InputError(
            f"{folder} lacks the results of {' and '.join(missing)} for these samples and metric; "
            "`causalprobe analyze` runs every step."
        )
    names = [name for step in STEPS for name in record["steps"][step]["tables"]]
    tables = {name: read_csv(folder / f"{name}.csv", TEXT_COLUMNS) for name in names}
    return Stored(record["samples"], record["steps"], record["versions"], tables)
