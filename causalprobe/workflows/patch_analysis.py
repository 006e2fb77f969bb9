"""From a `patch` run's folder to effects.csv, its figures and its report. No torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from causalprobe.files.destination import Destination, discard
from causalprobe.files.results import write_csv
from causalprobe.patching.effects import effects
from causalprobe.reporting import patching
from causalprobe.reporting.blocks import Block, Text
from causalprobe.reporting.family import factor_warnings
from causalprobe.reporting.render import FORMATS, Printable, save_picture, write_document
from causalprobe.store.patches import read_patches

PICTURES = ("map.png", "shares.png", "attention.png")


@dataclass(frozen=True, repr=False, eq=False)
class Patching(Printable):
    effects: pd.DataFrame  # as in effects.csv
    warnings: list[str]
    report: Path
    _summary: list[Block]

    def _blocks(self) -> list[Block]:
        return [*self._summary, Text(f"Report: {self.report}")]


def result_files(format: str) -> list[str]:
    return ["effects.csv", *PICTURES, f"report.{FORMATS[format]}"]


def analyze_patches(
    to: Destination, items: pd.DataFrame, margin: float, clusters: Sequence[str], format: str
) -> Patching:
    patches = read_patches(to.folder, items)
    judged = effects(patches, margin, clusters)
    table, manifest = patching.worded_effects(judged), patches.manifest
    warnings = [*manifest["warnings"], *factor_warnings(judged.means)]
    with to.staging() as stage:
        write_csv(stage / "effects.csv", table)
        drawn = {f"{picture.name}.png": picture for picture in patching.pictures(table)}
        for name in PICTURES:
            if name in drawn:
                save_picture(drawn[name], stage / name)
            elif to.is_ours(name):  # from an earlier analysis, with other clusters
                discard(stage, name)
        title = f"Activation patching in {manifest['model']['name'].rsplit('/', 1)[-1]}"
        blocks = patching.document(table, warnings, manifest, margin)
        report = write_document(blocks, title, stage, format)
    summary = patching.summary(table, warnings, margin)
    return Patching(table, warnings, to.folder / report.name, summary)
