"""A `patch` run's folder: its samples and its effects. docs/patch.md has the columns' meanings."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from causalprobe.engine.sites import Site
from causalprobe.files.destination import Destination
from causalprobe.files.results import Columns
from causalprobe.patching.settings import KINDS, NOISING
from causalprobe.runs.folder import MANIFEST, Manifest, ModelRecord, check_record
from causalprobe.runs.resume import run_to_resume

CELL = ["layer", "region", "index", "subspace", "component", "direction"]
ARMS = ("patched", "complement", "random", "random_complement")
# Each is log p(donor's answer) − log p(base's answer), in one kind of pass.
LOGIT_DIFFERENCES = ("base", "donor", *ARMS)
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
    }
)
MAX_PATCHES = 10_000_000  # rows, which analysis holds in memory

EFFECTS_VERSION = 2  # the first had no `in_each`, nor the columns after it
COLUMNS = """dataset layer region component index subspace effect ci_low ci_high band_low band_high
    share share_low share_high random_share flipped p_adjusted verdict reason share_alone
    share_alone_low share_alone_high share_added share_added_low share_added_high rank total attention
    attention_low attention_high items covers held_fixed in_each site direction sign q_value skew_risk
    total_band_low total_band_high
    """.split()
_LABELS = ["dataset", "region", "subspace"]
_TEXTS = "component verdict reason covers held_fixed site direction sign in_each skew_risk".split()
EFFECTS_COLUMNS = Columns(_LABELS, _TEXTS, [x for x in COLUMNS if x not in _LABELS + _TEXTS])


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


class _PatchManifest(BaseModel):
    """What the manifest must hold, because resuming or reporting reads it."""

    patch: PatchSettings
    model: ModelRecord
    warnings: list[str]


def begun_run(to: Destination) -> Manifest | None:
    """The manifest of the folder's run. Another command's is refused when sampling begins."""
    begun = run_to_resume(to)
    if not begun or begun["identity"].get("command") != "patch":
        return None
    check_record(to.folder / MANIFEST, begun, _PatchManifest)
    return begun


@dataclass(frozen=True, eq=False)
class Patches:
    manifest: Manifest
    items: pd.DataFrame  # each one's dataset, and its level of every region and column
    cells: pd.DataFrame  # the columns of CELL
    # Each (passes, cells, items); a second pass is the control. NaN where an item lacks the site.
    measured: dict[str, np.ndarray]

    @classmethod
    def of(
        cls, manifest: Manifest, items: pd.DataFrame, cells: pd.DataFrame, samples: pd.DataFrame
    ) -> "Patches":
        """`items` and `cells` have a row for each, in the order in which they ran."""
        shape = len(items), -1, len(cells)
        x = {name: samples[name].to_numpy(float).reshape(shape) for name in MEASURED}
        return cls(manifest, items, cells, {name: x[name].transpose(1, 2, 0) for name in x})


def site_names(cells: pd.DataFrame) -> list[str]:
    return [
        str(Site(KINDS[component], layer - 1, None if pd.isna(unit) else int(unit)))
        for component, layer, unit in cells[["component", "layer", "index"]].to_numpy()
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
