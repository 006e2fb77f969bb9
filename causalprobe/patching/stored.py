"""A `patch` run's folder: its samples and its effects. docs/patch.md has the columns' meanings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, FiniteFloat

from causalprobe.errors import InputError
from causalprobe.files.results import REMEDY, Columns, read_csv, write_csv
from causalprobe.files.writing import write_json
from causalprobe.runs.folder import RUN_VERSION, TAG, ModelRecord, Run, read_versioned, shard_tables

CELL = ("layer", "region", "index", "subspace")
# Each is log p(donor's answer) − log p(base's answer), in one kind of pass.
LOGIT_DIFFERENCES = ("base", "donor", "patched", "complement", "random", "random_complement")
MEASURED = (*LOGIT_DIFFERENCES, "rank", "separation", "attention")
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

EFFECTS_VERSION = 1
EFFECTS, EFFECTS_RECORD = "effects.csv", "effects.json"
_COLUMNS = Columns(
    labels=("dataset", "region", "subspace"),
    texts=("component", "verdict", "reason", "covers", "held_fixed"),
    numbers="""
        layer index effect ci_low ci_high band_low band_high p_adjusted random_share flipped rank
        total items share share_low share_high share_alone share_alone_low share_alone_high
        share_added share_added_low share_added_high attention attention_low attention_high
    """.split(),
)


class _Settings(BaseModel):
    component: str
    mode: str
    pieces: str
    regions: list
    subspaces: list
    passes: int
    neurons: int | None
    cells: list | None


class PatchManifest(BaseModel):
    """What the manifest must hold, because resuming or reporting reads it."""

    patch: _Settings
    model: ModelRecord
    warnings: list[str]


class _EffectsRecord(PatchManifest):
    shape: list[int]
    margin: FiniteFloat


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


@dataclass(frozen=True, eq=False)
class StoredEffects:
    """All that a report is made from."""

    table: pd.DataFrame
    margin: float
    warnings: list[str]
    manifest: dict[str, Any]  # of which `patch` and `model` are stored

    def save(self, folder: Path) -> None:
        write_csv(folder / EFFECTS, self.table)
        record = {"format_version": EFFECTS_VERSION, "shape": list(self.table.shape)}
        record["fingerprint"] = _COLUMNS.fingerprint(self.table)
        record |= {"margin": self.margin, "warnings": self.warnings}
        record |= {key: self.manifest[key] for key in ("patch", "model", "versions")}
        write_json(folder / EFFECTS_RECORD, record)


def read_effects(folder: Path) -> StoredEffects:
    record = read_versioned(folder / EFFECTS_RECORD, EFFECTS_VERSION, _EffectsRecord)
    table = read_csv(folder / EFFECTS, _COLUMNS)
    if list(table.shape) != record["shape"]:
        raise InputError(f"{folder / EFFECTS} has lost or gained rows or columns; {REMEDY}")
    _COLUMNS.check(folder / EFFECTS, table, record.get("fingerprint"))
    table = table.astype({"index": "Int64", "rank": "Int64"})
    return StoredEffects(table, record["margin"], record["warnings"], record)
