"""A run's folder under the rule for writing, and what a run that is there already settles."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from causalprobe.errors import InputError
from causalprobe.files.destination import Destination
from causalprobe.progress import note
from causalprobe.settings import Design
from causalprobe.store.layout import stored_manifest
from causalprobe.subspaces.probes.probe import Probe

MANIFEST, DROPPED, DECODERS = "manifest.json", "dropped.csv", "decoders.npy"
Manifest = dict[str, Any]


def inputs_of(
    design: Design, probes: Iterable[Probe], treebank: str | Path | None
) -> Sequence[str | Path | None]:
    return [design.lexicon, design.stimuli, design.verbs, treebank, *(x.file for x in probes)]


def run_to_resume(to: Destination) -> Manifest | None:
    """The manifest of the folder's run; or None, if a new run there would destroy nothing.

    No `overwrite` replaces samples, which may have taken hours.
    """
    if to.folder.is_file():
        raise InputError(f"{to.folder} is a file, where a folder must go; give another --out.")
    has_samples = any((to.folder / "samples").glob("*.parquet"))
    try:
        if manifest := stored_manifest(to.folder):
            return manifest
    except InputError:
        if has_samples:  # so it is a run's manifest, and not a user's file of that name
            raise
    if has_samples or (to.folder / "analysis.json").exists():
        raise InputError(
            f"{to.folder} holds samples or results from elsewhere; give another --out."
        )
    to.check([MANIFEST, DROPPED, DECODERS])
    return None


def probe_count(manifest: Manifest | None) -> int | None:
    """How many probes a run began with, which it keeps though more are now at hand."""
    if manifest is None or "probe" not in manifest:
        return None
    return 1 if manifest["format_version"] == 1 else len(manifest["probes"])


def with_stored_frames(design: Design, manifest: Manifest | None, out: Path) -> Design:
    """A run in the first format has the paper's frames, whatever the preset now says."""
    if manifest is None or manifest["format_version"] > 1 or design.templates or design.stimuli:
        return design
    if design.resolved().templates != "paper":
        note(
            f"{out} holds a run from an earlier release, so it keeps the paper's frames and one "
            "probe; another --out gets the varied frames."
        )
    return replace(design, templates="paper")
