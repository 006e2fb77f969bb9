"""A `patch` run's folder: its samples and its effects. docs/patch.md has the columns' meanings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from causalprobe.files.results import Columns
from causalprobe.patching.settings import NOISING, site_name
from causalprobe.runs.folder import RUN_VERSION, TAG, ModelRecord, Run, shard_tables

CELL = ["layer", "region", "index", "subspace", "component", "direction"]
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
        "component": "string",
        "direction": "string",
    }.items(),
    metadata={TAG: str(RUN_VERSION)},
)
MAX_PATCHES = 10_000_000  # rows, which analysis holds in memory

EFFECTS_VERSION = 2  # the first had no site, direction, sign, q_value, in_each or skew_risk
EFFECTS_COLUMNS = Columns(
    labels=("dataset", "region", "subspace"),
    texts="component verdict reason covers held_fixed site direction sign in_each skew_risk".split(),
    numbers="""
        layer index effect ci_low ci_high band_low band_high p_adjusted random_share flipped rank
        total items share share_low share_high share_alone share_alone_low share_alone_high
        share_added share_added_low share_added_high attention attention_low attention_high q_value
    """.split(),
)


class PatchSettings(BaseModel):
    component: str
    mode: str
    pieces: str
    regions: list
    subspaces: list
    passes: int
    neurons: int | None
    cells: list | None
    window: int = 1
    to: list[str] = []


class PatchManifest(BaseModel):
    """What the manifest must hold, because resuming or reporting reads it."""

    patch: PatchSettings
    model: ModelRecord
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class Patches:
    manifest: dict[str, Any]
    items: pd.DataFrame  # each one's dataset, and its level of every region and column
    cells: pd.DataFrame  # the columns of CELL
    # Each (passes, cells, items); a second pass is the control. NaN where an item lacks the site.
    measured: dict[str, np.ndarray]


def read_patches(folder: Path, items: pd.DataFrame, cells: pd.DataFrame) -> Patches:
    """A finished run. `items` and `cells` have a row for each, in the order in which they ran."""
    run = Run(folder)
    samples = pa.concat_tables(shard_tables(run))
    shape = (len(items), -1, len(cells))
    measured = {
        name: samples[name].to_numpy().astype(float).reshape(shape).transpose(1, 2, 0)
        for name in MEASURED
    }
    return Patches(run.manifest, items, cells, measured)


def site_names(cells: pd.DataFrame) -> list[str]:
    places = cells[["component", "layer", "index"]].itertuples(index=False)
    return [
        site_name(kind, layer, None if pd.isna(unit) else int(unit)) for kind, layer, unit in places
    ]


def upgraded(effects: pd.DataFrame, version: int) -> pd.DataFrame:
    """effects.csv with the newest version's columns and types."""
    if version < 2:
        sign = np.select(
            [effects["band_low"] > 0, effects["band_high"] < 0], ["higher", "lower"], ""
        )
        effects = effects.assign(
            site=site_names(effects), direction=NOISING, sign=sign, q_value=np.nan, in_each=""
        )
    return effects.astype({"index": "Int64", "rank": "Int64"})
