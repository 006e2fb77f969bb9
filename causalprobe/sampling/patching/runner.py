"""Planning a `patch` run, and writing the shards that its folder lacks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import pandas as pd

from causalprobe.files.destination import Destination
from causalprobe.files.results import write_csv
from causalprobe.files.writing import exclusive
from causalprobe.models.language_model import LanguageModel
from causalprobe.models.patcher import Patcher
from causalprobe.progress import note
from causalprobe.sampling.folder import MANIFEST, run_to_resume
from causalprobe.sampling.patching.design import PatchDesign
from causalprobe.sampling.patching.learner import Learner, Teachers, with_folds
from causalprobe.sampling.patching.plan import PatchPlan
from causalprobe.sampling.patching.sampler import Cell, PatchJob
from causalprobe.sampling.patching.survey import (
    mean_activations,
    screen_neurons,
    split_for_screening,
)
from causalprobe.sampling.patching.swaps import Swapping
from causalprobe.sampling.plan import SHARDS
from causalprobe.sampling.runner import device_label, write_shards
from causalprobe.store.layout import RunWriter, versions

RUN_FILES = ("items.csv", "dropped.csv")


def _patcher(plan: PatchPlan) -> Patcher:
    """Tried on two sentences, if it needs hooks, so that a model fails before any long work."""
    swapping = plan.swapping
    patcher = Patcher(plan.model, swapping.component, swapping.layers)
    if swapping.component != "residual" or "das" in plan.methods:
        prompts = [plan.items[end].exchanges[0].base for end in (0, -1)]
        patcher.taps.check(patcher.trace(prompts))
    return patcher


def _start(plan: PatchPlan, writer: RunWriter, cells: Sequence[Cell], device: str) -> None:
    per_item, batches = plan.passes * len(cells), len(plan.batches(plan.items))
    writer.start(
        plan.description(device, cells) | {"versions": versions("torch", "transformers")},
        rows=len(plan.items) * per_item,
        shard_rows=plan.batch_size * -(-batches // SHARDS) * per_item,
    )


def _fill(plan: PatchPlan, writer: RunWriter, job: PatchJob, client: Any, device: str) -> None:
    per_item = plan.passes * len(job.cells)
    size = writer.run.manifest["shard_rows"] // per_item
    items = {index: plan.items[index * size : (index + 1) * size] for index in writer.missing()}
    rows = per_item * sum(map(len, items.values()))
    if writer.started:
        note(f"Resuming with {rows:,} samples to go.")
    shards = {index: plan.batches(own) for index, own in items.items()}
    write_shards(writer, plan.model, job, shards, rows, client, device)


def sample_patches(
    to: Destination, design: PatchDesign, model: LanguageModel, client: Any, device: str
) -> pd.DataFrame:
    """Finish the run in `to`, and return its items.csv.

    With a cluster, subspaces are still learned and neurons screened here, on the client.
    """
    plan = every = PatchPlan.of(design, model)
    teachers: Teachers = {}
    if plan.neurons:
        screened, plan = split_for_screening(plan)
    if plan.methods:
        plan, teachers = with_folds(plan)
    patcher = _patcher(plan)

    @cache
    def swapping() -> Swapping:
        means = mean_activations(every, patcher) if design.mode == "mean" else None
        return replace(plan.swapping, means=means)

    with exclusive(to.folder):
        if run_to_resume(to) is None:  # so a file of that name is one that --overwrite gave up
            (to.folder / MANIFEST).unlink(missing_ok=True)
        writer = RunWriter(to.folder, plan.identity())
        learner = Learner(plan, teachers, patcher, to)
        to.check(learner.files())
        note(f"{len(plan.items):,} items × {plan.rows_per_item:,} patches of {model.name}.")
        if len(plan.dropped):
            note(f"Left out {len(plan.dropped):,} items; dropped.csv gives the reasons.")
        if not plan.neurons:
            cells = plan.cells()
        elif writer.started:
            cells = [Cell(*cell) for cell in writer.run.manifest["patch"]["cells"]]
        else:
            cells = screen_neurons(plan, swapping(), patcher, screened)
        if not writer.started:
            _start(plan, writer, cells, device_label(model, client, device))
        with to.staging() as stage:
            write_csv(stage / "items.csv", plan.table)
            write_csv(stage / "dropped.csv", plan.dropped)
        if not writer.missing():
            note("All samples are already there.")
            return plan.table
        learned = {key: fits for name in teachers for key, fits in learner.learn(name).items()}
        job = PatchJob(swapping(), cells, design.seed, plan.given.spaces, learned)
        _fill(plan, writer, job, client, device)
    return plan.table
