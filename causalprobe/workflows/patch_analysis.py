"""From a `patch` run's folder to effects.csv, its figures and its report. No torch."""

import filecmp
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from causalprobe.files.destination import Destination, discard
from causalprobe.patching.effects import effects
from causalprobe.reporting import patching
from causalprobe.reporting.blocks import Block, Text
from causalprobe.reporting.family import factor_warnings
from causalprobe.reporting.render import FORMATS, Printable, save_picture, write_document
from causalprobe.store.patches import (
    EFFECTS,
    EFFECTS_RECORD,
    StoredEffects,
    read_effects,
    read_patches,
)
from causalprobe.store.results import our_reports

PICTURES = ("map.png", "shares.png", "attention.png")


@dataclass(frozen=True, repr=False, eq=False)
class Patching(Printable):
    effects: pd.DataFrame  # as in effects.csv
    warnings: list[str]
    report: Path
    _summary: list[Block]

    def _blocks(self) -> list[Block]:
        return [*self._summary, Text(f"Report: {self.report}")]


def _report_files(format: str) -> list[str]:
    return [*PICTURES, f"report.{FORMATS[format]}"]


def result_files(format: str) -> list[str]:
    return [EFFECTS, EFFECTS_RECORD, *_report_files(format)]


def _render(stored: StoredEffects, stage: Path, format: str) -> Path:
    for picture in patching.pictures(stored.table):
        save_picture(picture, stage / f"{picture.name}.png")
    title = f"Activation patching in {stored.manifest['model']['name'].rsplit('/', 1)[-1]}"
    blocks = patching.document(stored.table, stored.warnings, stored.manifest, stored.margin)
    return write_document(blocks, title, stage, format)


def report_patches(folder: Path, to: Destination, format: str) -> Path:
    """From the stored effects alone, without the samples or the model."""
    stored = read_effects(folder)
    to.check(_report_files(format))
    with to.staging() as stage:
        return to.folder / _render(stored, stage, format).name


def _discard_outdated(to: Destination, stage: Path) -> None:
    """What was drawn from other effects, under another margin or other clusters."""
    if all(
        to.is_ours(name) and filecmp.cmp(to.folder / name, stage / name, shallow=False)
        for name in (EFFECTS, EFFECTS_RECORD)
    ):
        return
    for name in (*filter(to.is_ours, PICTURES), *our_reports(to)):
        if not (stage / name).exists():
            discard(stage, name)


def analyze_patches(
    to: Destination, items: pd.DataFrame, margin: float, clusters: Sequence[str], format: str
) -> Patching:
    patches = read_patches(to.folder, items)
    judged = effects(patches, margin, clusters)
    table = patching.worded_effects(judged)
    warnings = [*patches.manifest["warnings"], *factor_warnings(judged.means)]
    stored = StoredEffects(table, float(margin), warnings, patches.manifest)
    with to.staging() as stage:
        stored.save(stage)
        report = _render(stored, stage, format)
        _discard_outdated(to, stage)
    summary = patching.summary(table, warnings, margin)
    return Patching(table, warnings, to.folder / report.name, summary)
