"""Starting the study's run, and writing the shards that its folder lacks."""

import time
from dataclasses import replace
from functools import partial
from statistics import fmean

from causalprobe.files.destination import Destination
from causalprobe.files.results import write_csv
from causalprobe.progress import duration, note
from causalprobe.prompts.released import alteration
from causalprobe.runs.folder import RUN_VERSION, Run, format_version, versions
from causalprobe.runs.resume import Compute, RunWriter, resuming
from causalprobe.runs.workers import Workers
from causalprobe.study.sampling import folder
from causalprobe.study.sampling.mass import clean_masses, low_mass_warning
from causalprobe.study.sampling.plan import CALIBRATION_ITEMS, Plan
from causalprobe.study.sampling.sampler import Job

LONG_RUN = 300  # batches, beside which a trial to tell the time costs little


def _announce(plan: Plan) -> None:
    per_item = plan.grid.rows_per_item
    probes = "one probe" if len(plan.probes) == 1 else f"{len(plan.probes)} probes in turn"
    note(
        f"{len(plan.items):,} items × {per_item:,} arms and draws = {len(plan.items) * per_item:,} "
        f"samples at layer {plan.layer} of {plan.model.name}, with {probes}."
    )
    if len(plan.dropped):
        note(f"Dropped {len(plan.dropped):,} items; dropped.csv gives the reasons.")
    for warning in plan.warnings:
        note(f"Warning: {warning}")


def _warn_of_low_mass(plan: Plan) -> None:
    items = plan.items[:CALIBRATION_ITEMS]
    if warning := low_mass_warning(items, clean_masses(plan.model, items, plan.verbs)):
        note(warning)


def _start(plan: Plan, writer: RunWriter, workers: Workers) -> None:
    _warn_of_low_mass(plan)
    calibration, out = plan.calibrate(), writer.run.path
    # First, since it marks the next two as ours until the manifest does.
    write_csv(out / folder.DROPPED, plan.dropped)
    folder.write_decoders(out, calibration.weights, RUN_VERSION)
    if plan.grid.rivals:
        folder.write_taken(out, plan.for_rivals())
    libraries = versions("torch", "transformers", "scikit-learn")
    writer.start(
        plan.description(calibration)
        | {
            "model": workers.record(plan.longest),
            "versions": libraries,
        },
        rows=len(plan.items) * plan.grid.rows_per_item,
        shard_rows=plan.items_per_shard * plan.grid.rows_per_item,
    )


def _job(plan: Plan, run: Run) -> Job:
    """From the stored decoders, scales and vectors, so that a resumed run uses the very same ones."""
    manifest = run.manifest
    version = format_version(manifest)
    if (weights := folder.read_decoders(run.path, version)) is None:
        weights = plan.calibrate().weights
        folder.write_decoders(run.path, weights, version)
    if version == 1:
        return plan.job(weights, {plan.first_probe.label: manifest["radius_scale"]}, version)
    if (taken := folder.read_taken(run.path)) is None and plan.grid.rivals:
        folder.write_taken(run.path, taken := plan.for_rivals())
    return plan.job(weights, manifest["radius_scales"], version, taken)


def _batch_rows(plan: Plan, workers: Workers) -> float:
    """The rows that fill four of the engine's batches, which then share one of clean passes."""
    return 4 * workers.batch_tokens / fmean(len(item.sentence.ids) for item in plan.items)


def _seconds_per_row(plan: Plan, job: Job, workers: Workers) -> float:
    """From a batch for each thread, on a grid small enough to be soon done."""
    grid = replace(job.grid, radii=min(16, job.grid.radii), draws=min(2, job.grid.draws))
    count = max(1, int(_batch_rows(plan, workers) / grid.rows_per_item))
    items, start = plan.items[: count * plan.model.threads], time.perf_counter()
    list(workers.compute(replace(job, grid=grid), count, {0: items}, lambda _: None))
    return (time.perf_counter() - start) / (len(items) * grid.rows_per_item)


def sample_plan(plan: Plan, to: Destination, version: int, workers: Workers) -> Run:
    sentences = (item.name for item in plan.items)
    fault = alteration(sentences, plan.model.tokenizer.all_special_tokens)
    with resuming(to, plan.identity(version), plan.model, folder.RUN_FILES, fault) as writer:
        _announce(plan)
        if not writer.started:
            _start(plan, writer, workers)
        job = _job(plan, writer.run)
        if not plan.first_probe.tree_distances:
            scales = ", ".join(f"{probe.scale:.3g}" for probe in job.probes.values())
            note(f"The probe gives no tree distances, so radii are scaled by {scales}.")

        def prepare(rows: int) -> Compute:
            batch_rows = _batch_rows(plan, workers)
            if workers.client is None and rows > LONG_RUN * batch_rows:
                expected = duration(rows * _seconds_per_row(plan, job, workers))
                note(f"Expect about {expected} on {plan.model.device}.")
            return partial(workers.compute, job, max(1, int(batch_rows / job.grid.rows_per_item)))

        writer.fill(plan.items, prepare)
    return writer.run
