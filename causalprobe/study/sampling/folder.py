"""The study's files in a run's folder, and what a run that is there already settles."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from causalprobe.files.writing import atomic
from causalprobe.progress import note
from causalprobe.runs.folder import Manifest
from causalprobe.settings import Design
from causalprobe.study.sampling.lenders import Taken
from causalprobe.subspaces.probes.probe import Probe

RUN_FILES = DROPPED, DECODERS, TAKEN = "dropped.csv", "decoders.npy", "rivals.npz"


def inputs_of(
    design: Design, probes: Iterable[Probe], treebank: str | Path | None
) -> Sequence[str | Path | None]:
    return [design.lexicon, design.stimuli, design.verbs, treebank, *(x.file for x in probes)]


def begun_probes(manifest: Manifest | None) -> list[str]:
    """The hashes of the probes that a run began with, which it keeps though more are now at hand."""
    if manifest is None or "probe" not in manifest:
        return []
    return manifest["identity"].get("probes") or [manifest["identity"].get("probe")]


def with_stored_templates(design: Design, manifest: Manifest | None, out: Path) -> Design:
    """A run in the first format has the paper's templates, whatever the preset now says."""
    if manifest is None or manifest["format_version"] > 1 or design.templates or design.stimuli:
        return design
    if design.resolved().templates != "paper":
        note(
            f"{out} holds a run from an earlier release, so it keeps the paper's templates and one "
            "probe; another --out gets the varied templates."
        )
    return replace(design, templates="paper")


def write_decoders(out: Path, weights: np.ndarray, version: int) -> None:
    """`weights` have a first axis for the probes, which the first format does not store."""
    with atomic(out / DECODERS) as scratch, scratch.open("wb") as file:
        np.save(file, weights.squeeze(0) if version == 1 else weights)


def read_decoders(out: Path, version: int) -> np.ndarray | None:
    try:
        weights = np.load(out / DECODERS, allow_pickle=False)
    except (OSError, ValueError, EOFError):
        return None
    return weights[None] if version == 1 else weights


def write_taken(out: Path, taken: Taken) -> None:
    with atomic(out / TAKEN) as scratch, scratch.open("wb") as file:
        np.savez(file, nouns=taken.nouns, components=taken.components)


def read_taken(out: Path) -> Taken | None:
    try:
        with (out / TAKEN).open("rb") as file:
            arrays = np.load(file, allow_pickle=False)
            return Taken(arrays["nouns"], arrays["components"])
    except (OSError, ValueError, EOFError, KeyError, BadZipFile):
        return None
