"""Planning a `patch` run, and writing the shards that its folder lacks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import pandas as pd

from causalprobe.files.destination import Destination
from causalprobe.files.results import write_csv
from causalprobe.patching.arms import Cell, PatchJob
from causalprobe.patching.design import PatchDesign
from causalprobe.patching.items import PatchPlan
from causalprobe.patching.learning import Learner, TrainingItems, with_folds
from causalprobe.patching.screen import mean_activations, screen_neurons, split_for_screening
from causalprobe.patching.swaps import Swapping
from causalprobe.progress import note
from causalprobe.runs.folder import versions
from causalprobe.runs.resume import (
    SHARDS,
    Compute,
    RunWriter,
    resuming,
    run_to_resume,
)
from causalprobe.runs.workers import Workers, as_begun

RUN_FILES = ("items.csv", "dropped.csv")


def _start(plan: PatchPlan, writer: RunWriter, cells: Sequence[Cell], workers: Workers) -> None:
    per_item, batches = plan.passes * len(cells), len(plan.batches(plan.items))
    libraries = versions("torch", "transformers")
    writer.start(
        plan.description(cells) | {"model": workers.record(plan.longest), "versions": libraries},
        rows=len(plan.items) * per_item,
        shard_rows=plan.batch_size * -(-batches // SHARDS) * per_item,
    )


def sample_patches(to: Destination, design: PatchDesign, workers: Workers) -> pd.DataFrame:
    """Finish the run in `to`, and return its items.csv.

    With a cluster, subspaces are still learned and neurons screened here, on the client.
    """
    begun = run_to_resume(to)
    plan = every = PatchPlan.of(design, as_begun(workers.model, begun), begun)
    training: TrainingItems = {}
    if plan.neurons:
        screened, plan = split_for_screening(plan)
    if plan.methods:
        plan, training = with_folds(plan)

    @cache
    def swapping() -> Swapping:
        means = mean_activations(every) if design.mode == "mean" else None
        return replace(plan.swapping, means=means)

    with resuming(to, plan.identity(), plan.model, released_fault=plan.released_fault()) as writer:
        learner = Learner(plan, training, to, writer.identity["model"])
        to.check(learner.files())
        note(f"{len(plan.items):,} items × {plan.rows_per_item:,} patches of {plan.model.name}.")
        if len(plan.dropped):
            note(f"Left out {len(plan.dropped):,} items; dropped.csv gives the reasons.")
        if not plan.neurons:
            cells = plan.cells()
        elif writer.started:
            cells = [Cell(*cell) for cell in writer.run.manifest["patch"]["cells"]]
        else:
            cells = screen_neurons(plan, swapping(), screened)
        if not writer.started:
            _start(plan, writer, cells, workers)
        with to.staging() as stage:
            write_csv(stage / "items.csv", plan.table)
            write_csv(stage / "dropped.csv", plan.dropped)

        def prepare(rows: int) -> Compute:
            learned = {key: fits for name in training for key, fits in learner.learn(name).items()}
            job = PatchJob(swapping(), cells, design.seed, plan.given.spaces, learned)
            return partial(workers.compute, job, plan.batch_size)

        writer.fill(plan.items, prepare)
    return plan.table
