"""A `patch` run's folder: its samples' columns, and reading them back. docs/patch.md has their meanings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from causalprobe.store.layout import RUN_VERSION, TAG, Run, shard_tables

CELL = ("layer", "region", "index", "subspace")
# Each is log p(donor's answer) − log p(base's answer), in one kind of pass.
LOG_ODDS = ("base", "donor", "patched", "complement", "random", "random_complement")
MEASURED = (*LOG_ODDS, "rank", "separation", "attention")
SCHEMA = pa.schema(
    {
        "dataset": "string",
        "item": "string",
        "control": "bool",
        "layer": "int16",
        "region": "string",
        "index": "int32",
        "subspace": "string",
        **dict.fromkeys(MEASURED, "float32"),
    }.items(),
    metadata={TAG: str(RUN_VERSION)},
)
MAX_PATCHES = 10_000_000  # rows, which analysis holds in memory


@dataclass(frozen=True, eq=False)
class Patches:
    manifest: dict[str, Any]
    items: pd.DataFrame  # each one's dataset, and its level of every region and column
    cells: pd.DataFrame  # the columns of CELL
    # Each (passes, cells, items); a second pass is the control. NaN where an item lacks the site.
    measured: dict[str, np.ndarray]

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.manifest["patch"])


def read_patches(folder: Path, items: pd.DataFrame) -> Patches:
    """A finished run. `items` has a row for each of its items, in the order in which they ran."""
    run = Run(folder)
    manifest = run.manifest
    settings = manifest["patch"]
    samples = pa.concat_tables(shard_tables(run)).to_pandas(strings_to_categorical=True)
    shape = (len(items), settings["passes"], -1)
    measured = {
        name: samples[name].to_numpy(float).reshape(shape).transpose(1, 2, 0) for name in MEASURED
    }
    cells = samples[list(CELL)].head(measured["base"].shape[1])
    cells = cells.astype({"layer": int, "region": str, "index": "Int64", "subspace": str})
    return Patches(manifest, items, cells, measured)
