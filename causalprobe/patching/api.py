"""`patch`: does the model use this, here?"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from causalprobe.arguments import checks_types
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.sites import Site, site_list
from causalprobe.errors import InputError
from causalprobe.files.destination import Destination
from causalprobe.files.header import column_names
from causalprobe.inference.reasons import say_all
from causalprobe.patching.analysis import effects
from causalprobe.patching.design import PatchDesign, Space, listed_spaces, open_spaces
from causalprobe.patching.report import EFFECTS
from causalprobe.patching.sampling import sample_patches
from causalprobe.patching.settings import COMPONENTS, NOISING, PATCH_MARGIN
from causalprobe.patching.stored import Patches, begun_run
from causalprobe.prompts.items import ItemSource
from causalprobe.prompts.reading import ColumnNames, ItemTable
from causalprobe.reporting.family import factor_warnings
from causalprobe.reporting.stored import Published, run_record
from causalprobe.runs.workers import open_workers
from causalprobe.settings import DEFAULT_MODEL, in_range


@dataclass(frozen=True, repr=False, eq=False)
class Patching(Published):
    effects: pd.DataFrame  # as in effects.csv
    levels: pd.DataFrame  # as in levels.csv


def _analyze(
    to: Destination, patches: Patches, margin: float, clusters: Sequence[str], format: str
) -> Patching:
    table, levels, means = effects(patches, margin, clusters)
    table = table.assign(verdict=table["verdict"].map(str), reason=table["reason"].map(say_all))
    settings = patches.manifest["patch"]
    if settings.get("lacks_wrong"):
        table["flipped"] = float("nan")  # there is no second answer to prefer
    record = run_record(patches.manifest, factor_warnings(means))
    record |= {"margin": float(margin), "patch": settings}
    return Patching(table, levels, **EFFECTS.publish(to, format, table, record, levels))


@checks_types
def patch(
    table: ItemTable | None = None,
    out: str | Path | None = None,
    *,
    task: str | None = None,
    items: int | None = None,
    columns: ColumnNames = None,
    chat: bool = False,
    sites: str | Sequence[str] = (),
    layers: Sequence[int] = (),
    regions: str | Sequence[str] = (),
    pieces: str = "last",
    component: str = "residual",
    mode: str = "swap",
    direction: str = NOISING,
    window: int = 1,
    to: str | Sequence[str] = (),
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
    """Put one prompt's activations into another's pass, and test what that does.

    The items are a `table` with `clean, corrupted, answer, wrong`, or with a `text` that reads like
    "The {subject: pilot|pilots} {answer: is|are} late."; or a built-in `task`. The effect is the
    fall of log p(answer) − log p(wrong), at each of `regions` × `sites`. In place of `sites`, give a
    `component` and its `layers`; by default they are the whole residual stream.

    Each `subspace` is judged beside the whole vector and random subspaces of its rank. It is
    "means", "leace", "das" (of `rank`), "structural", a file, an array or a `Probe`.

    Writes effects.csv, its figures and a report to `out`, by default runs/patch. Calling again
    resumes, and another `margin` or `format` needs no new passes.

    Example:
        patch("ioi.csv", model="gpt2", component="heads", regions="answer").effects
    """
    in_range("margin", margin, 0.001, 0.999)
    spaces = listed_spaces(subspace)
    methods, given = open_spaces(spaces)
    chosen = sorted({Site.parse(name) for name in site_list(sites)})
    layers = [int(layer) for layer in (() if layers is None else layers)]
    if chosen and (layers or component != "residual"):
        raise InputError(
            "--sites takes the place of --layers and --component; give one or the other."
        )
    source = ItemSource(table, task=task, items=items, columns=columns, chat=chat, seed=seed)
    design = PatchDesign(
        source=source,
        sites=chosen,
        layers=layers,
        regions=column_names(regions),
        pieces=pieces,
        component=COMPONENTS[chosen[0].kind] if chosen else component,
        mode=mode,
        direction=direction,
        window=window,
        to=site_list(to),
        methods=methods,
        given=given,
        rank=rank,
        neurons=neurons,
        probes=probes,
        treebank=treebank,
        clusters=column_names(clusters),
    )
    folder = EFFECTS.destination(out or "runs/patch", (table, treebank, *spaces), overwrite, format)
    begun = begun_run(folder)
    loading = revision, device, precision, batch_tokens, start_token, start
    with open_workers(model, *loading, scheduler) as workers:
        patches = sample_patches(folder, design, workers, begun)
    return _analyze(folder, patches, margin, design.clusters, format)
