"""`patch`: does the model use this, here?"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from causalprobe.arguments import checks_types
from causalprobe.engine.language_model import LanguageModel
from causalprobe.files.destination import Destination
from causalprobe.files.header import column_names
from causalprobe.patching.analysis import effects
from causalprobe.patching.design import (
    ItemTable,
    PatchDesign,
    Space,
    listed_spaces,
    open_rows,
    open_spaces,
)
from causalprobe.patching.report import (
    discard_outdated,
    result_files,
    worded_effects,
    write_report,
)
from causalprobe.patching.sampling import RUN_FILES, sample_patches
from causalprobe.patching.settings import PATCH_MARGIN
from causalprobe.patching.stored import PatchManifest, StoredEffects, read_patches
from causalprobe.patching.wording import answer
from causalprobe.reporting.blocks import Block, Text, opening
from causalprobe.reporting.family import factor_warnings
from causalprobe.reporting.render import FORMATS
from causalprobe.reporting.result import Result
from causalprobe.runs.folder import MANIFEST, check_record
from causalprobe.runs.resume import run_to_resume
from causalprobe.runs.workers import open_workers
from causalprobe.settings import DEFAULT_MODEL, in_range, one_of


@dataclass(frozen=True, repr=False, eq=False)
class Patching(Result):
    effects: pd.DataFrame  # as in effects.csv
    report: Path
    _margin: float

    def _blocks(self) -> list[Block]:
        found = opening(answer(self.effects, self._margin), self.notes)
        return [*found, Text(f"Report: {self.report}")]


def _analyze(
    to: Destination, items: pd.DataFrame, margin: float, clusters: Sequence[str], format: str
) -> Patching:
    patches = read_patches(to.folder, items)
    judged = effects(patches, margin, clusters)
    table = worded_effects(judged)
    warnings = [*patches.manifest["warnings"], *factor_warnings(judged.means)]
    stored = StoredEffects(table, float(margin), warnings, patches.manifest)
    with to.staging() as stage:
        stored.save(stage)
        report = write_report(stored, stage, format)
        discard_outdated(to, stage)
    return Patching(table, to.folder / report.name, margin, notes=warnings)


@checks_types
def patch(
    table: ItemTable | None = None,
    out: str | Path | None = None,
    *,
    task: str | None = None,
    items: int | None = None,
    layers: Sequence[int] = (),
    regions: str | Sequence[str] = (),
    pieces: str = "last",
    component: str = "residual",
    mode: str = "swap",
    subspace: Space | Sequence[Space] = (),
    rank: int | None = None,
    neurons: int | None = None,
    probes: int | None = None,
    treebank: str | Path | None = None,
    clusters: str | Sequence[str] = (),
    margin: float = PATCH_MARGIN,
    seed: int = 0,
    model: str | Path | LanguageModel = DEFAULT_MODEL,
    revision: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    batch_tokens: int | None = None,
    start_token: bool = True,
    start: str | None = None,
    scheduler: Any = None,
    format: str = "html",
    overwrite: bool = False,
) -> Patching:
    """Put a donor sentence's activations into a base sentence's pass, and test what that does.

    The items are a `table` whose `text` reads like "The {subject: pilot|pilots} {answer: is|are}
    late.", or a built-in `task`. The effect is the rise of log p(donor's answer) − log p(base's
    answer), at each of `layers` × `regions` (by default all) of the `component`.

    Each `subspace` is judged beside the whole vector and random subspaces of its rank. It is
    "means", "leace", "das" (of `rank`), "structural", a file, an array or a `Probe`.

    Writes effects.csv, its figures and a report to `out`, by default runs/patch. Calling again
    resumes, and another `margin` or `format` needs no new passes.
    """
    in_range("margin", margin, 0.001, 0.999)
    one_of("format", format, tuple(FORMATS))
    spaces = listed_spaces(subspace)
    methods, given = open_spaces(spaces)
    design = PatchDesign(
        rows=open_rows(table),
        task=task,
        items=items,
        layers=[int(layer) for layer in (() if layers is None else layers)],
        regions=column_names(regions or ()),
        pieces=pieces,
        component=component,
        mode=mode,
        methods=methods,
        given=given,
        rank=rank,
        neurons=neurons,
        probes=probes,
        treebank=treebank,
        clusters=column_names(clusters or ()),
        seed=seed,
    )
    inputs = [x for x in (table, treebank, *spaces) if isinstance(x, str | os.PathLike)]
    to = Destination(Path(out or Path("runs", "patch")), inputs, overwrite)
    stored = run_to_resume(to)  # a folder that is not free is named before the model loads
    if stored and stored["identity"].get("command") == "patch":
        check_record(to.folder / MANIFEST, stored, PatchManifest)
    to.check([*RUN_FILES, *result_files(format)])
    with open_workers(
        model, revision, device, precision, batch_tokens, start_token, start, scheduler
    ) as workers:
        levels = sample_patches(to, design, workers)
    return _analyze(to, levels, margin, design.clusters, format)
