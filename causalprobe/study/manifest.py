"""What the study's manifest must hold, because resuming or reporting reads it."""

from pathlib import Path

from pydantic import BaseModel

from causalprobe.runs.folder import MANIFEST, Manifest, ModelRecord, check_record


class _SettingsV1(BaseModel):
    layer: int
    lexicon: str | None
    stimuli: str | None
    radii: int
    draws: int
    seed: int
    match: str
    cone_rate: float


class _SettingsV2(_SettingsV1):
    templates: str | None


class _Model(ModelRecord):
    revision: str | None


class _Probe(BaseModel):
    rank: int
    tree_distances: object
    training: dict
    scores: dict


class _Verbs(BaseModel):
    count: int


class _ManifestV1(BaseModel):
    settings: _SettingsV1
    model: _Model
    probe: _Probe
    verbs: _Verbs
    dropped: int
    radius_scale: float


class _ManifestV2(_ManifestV1):
    """Its samples also have the columns template, probe, mass and prob_twin.

    The third format has the same keys, and the rivals among its arms.
    """

    settings: _SettingsV2
    probes: list
    placebo: bool
    warnings: list[str]
    radius_scales: dict


def check_manifest(folder: Path, manifest: Manifest | None) -> None:
    """A simulation has none of these keys, and another command's run is refused by its reader."""
    if manifest and "simulation" not in manifest and "command" not in manifest["identity"]:
        layout = _ManifestV1 if manifest["format_version"] == 1 else _ManifestV2
        check_record(folder / MANIFEST, manifest, layout)
