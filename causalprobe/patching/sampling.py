"""Planning a `patch` run, and writing the shards that its folder lacks."""

from dataclasses import replace
from functools import cache

import pandas as pd
import pyarrow as pa

from causalprobe.engine.sites import Site
from causalprobe.files.destination import Destination
from causalprobe.patching.arms import Cell, PatchJob
from causalprobe.patching.design import PatchDesign
from causalprobe.patching.held_out import TrainingItems, split_for_screening, with_folds
from causalprobe.patching.items import PatchPlan
from causalprobe.patching.learning import Learner
from causalprobe.patching.screen import screen_neurons, with_means
from causalprobe.patching.settings import COMPONENTS, DIRECTIONS
from causalprobe.patching.stored import CELL, SCHEMA, Patches
from causalprobe.runs.folder import Manifest
from causalprobe.runs.sampling import sample_items
from causalprobe.runs.workers import Workers, as_begun


def sample_patches(
    to: Destination, design: PatchDesign, workers: Workers, begun: Manifest | None
) -> Patches:
    """Finish the run in `to`, which has the manifest `begun` unless it is new.

    With a cluster, subspaces are still learned and neurons screened here, on the client.
    """
    plan = every = PatchPlan.of(design, as_begun(workers.model, begun), begun)
    swapping = cache(lambda: with_means(every) if design.mode == "mean" else every.swapping)
    training: TrainingItems = {}
    if design.learned:
        plan, training = with_folds(plan)
    if design.screened:
        screened, plan = split_for_screening(plan)
        if begun:
            stored = begun["patch"]["cells"] or ()
            cells = [Cell(Site("neuron", x - 1, unit), region) for x, region, unit, _ in stored]
        else:
            cells = screen_neurons(replace(plan, swapping=swapping()), screened)
        plan = replace(plan, cells=cells)
    learner = Learner(plan, training, to, begun)
    to.check(learner.files())
    rows = [
        (*cell.stored, COMPONENTS[cell.site.kind], direction)
        for direction in DIRECTIONS[design.direction]
        for cell in plan.cells
    ]
    labels = pd.DataFrame(rows, columns=CELL).astype({"index": "Int64"})

    def job() -> PatchJob:
        # A run keeps the columns that it began with.
        lacks = ("component", "direction") if begun and "direction" not in begun["patch"] else ()
        return PatchJob(
            swapping=swapping(),
            cells=plan.cells,
            labels=labels,
            schema=pa.schema(field for field in SCHEMA if field.name not in lacks),
            seed=design.source.seed,
            given=plan.given.spaces,
            learned=learner.learn(),
        )

    description = plan.description() | every.source.description(*plan.warnings())
    manifest, samples = sample_items(
        to,
        workers,
        plan.source,
        job,
        identity=plan.identity(),
        description=description | {"items": len(plan.items), "dropped": len(plan.source.dropped)},
        rows_per_item=plan.passes * len(labels),
        batch_size=plan.batch_size,
        released_fault=plan.released_fault(),
    )
    return Patches.of(manifest, plan.source.table, labels, samples)
