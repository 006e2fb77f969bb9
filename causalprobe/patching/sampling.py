"""Planning a `patch` run, and writing the shards that its folder lacks."""

from dataclasses import replace
from functools import cache, partial

import pandas as pd

from causalprobe.files.destination import Destination
from causalprobe.patching.arms import Cell, PatchJob
from causalprobe.patching.design import PatchDesign
from causalprobe.patching.items import PatchPlan
from causalprobe.patching.learning import Learner, TrainingItems, with_folds
from causalprobe.patching.screen import mean_activations, screen_neurons, split_for_screening
from causalprobe.patching.stored import CELL, SCHEMA, Patches, read_patches
from causalprobe.patching.swaps import Swapping
from causalprobe.runs.resume import Compute, resuming, run_to_resume
from causalprobe.runs.sampling import begin
from causalprobe.runs.workers import Workers, as_begun


def sample_patches(to: Destination, design: PatchDesign, workers: Workers) -> Patches:
    """Finish the run in `to`.

    With a cluster, subspaces are still learned and neurons screened here, on the client.
    """
    begun = run_to_resume(to)
    begun = begun if begun and "patch" in begun else None  # `resuming` refuses another command's
    plan = every = PatchPlan.of(design, as_begun(workers.model, begun), begun)
    training: TrainingItems = {}
    if plan.neurons:
        screened, plan = split_for_screening(plan)
    if plan.methods:
        plan, training = with_folds(plan)

    @cache
    def swappings() -> list[Swapping]:
        if design.mode == "swap":
            return plan.swappings
        return [replace(x, means=mean_activations(every, x)) for x in plan.swappings]

    with resuming(to, plan.identity(), plan.model, released_fault=plan.released_fault()) as writer:
        learner = Learner(plan, training, to, writer.identity["model"])
        to.check(learner.files())
        if not plan.neurons:
            cells = [plan.cells(swapping) for swapping in plan.swappings]
        elif writer.started:
            cells = [[Cell(*cell) for cell in writer.run.manifest["patch"]["cells"]]]
        else:
            cells = [screen_neurons(plan, swappings()[0], screened)]
        labels = pd.DataFrame(
            [
                (*cell, swapping.component, direction)
                for direction in plan.directions
                for swapping, own in zip(plan.swappings, cells, strict=True)
                for cell in own
            ],
            columns=CELL,
        ).astype({"index": "Int64"})
        description = plan.description(cells[0] if plan.neurons else None)
        description |= every.source.description(*plan.warnings())
        description |= {"items": len(plan.items), "dropped": len(plan.source.dropped)}
        begin(
            writer,
            to,
            workers,
            plan.source,
            description,
            rows_per_item=plan.passes * len(labels),
            batch_size=plan.batch_size,
            table=plan.table,
        )

        def prepare(_rows: int) -> Compute:
            learned = {key: fits for name in training for key, fits in learner.learn(name).items()}
            # A run keeps the columns that it began with.
            lacks = (
                () if "direction" in writer.run.manifest["patch"] else ("component", "direction")
            )
            columns = [name for name in SCHEMA.names if name not in lacks]
            parts = list(zip(swappings(), cells, strict=True))
            job = PatchJob(
                parts, plan.directions, design.source.seed, plan.given.spaces, learned, columns
            )
            return partial(workers.compute, job, plan.batch_size)

        writer.fill(plan.items, prepare)
    return read_patches(to.folder, plan.table, labels)
