"""`patch`: does the model use this, here?"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from causalprobe.arguments import checks_types
from causalprobe.files.destination import Destination
from causalprobe.models.language_model import LanguageModel
from causalprobe.reporting.render import FORMATS
from causalprobe.sampling.cluster import connect
from causalprobe.sampling.folder import run_to_resume
from causalprobe.sampling.patching.design import (
    PatchDesign,
    Space,
    Table,
    listed_spaces,
    open_rows,
    open_spaces,
)
from causalprobe.sampling.patching.runner import RUN_FILES, sample_patches
from causalprobe.sampling.runner import open_model
from causalprobe.settings import DEFAULT_MODEL, PATCH_MARGIN, in_range, one_of
from causalprobe.store.question import column_names
from causalprobe.workflows.patch_analysis import Patching, analyze_patches, result_files


@checks_types
def patch(
    table: Table | None = None,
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
    start_token: bool = True,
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
    run_to_resume(to)  # a folder that is not free is named before the model loads
    to.check([*RUN_FILES, *result_files(format)])
    with connect(scheduler) as client:
        lm = open_model(model, device, precision, revision, client is not None, start_token)
        levels = sample_patches(to, design, lm, client, device)
    return analyze_patches(to, levels, margin, design.clusters, format)
