"""Starting the study's run or resuming it, and writing the shards that its folder lacks."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from zipfile import BadZipFile

import numpy as np

from causalprobe.files.destination import Destination
from causalprobe.files.header import column_names
from causalprobe.files.results import write_csv
from causalprobe.files.writing import atomic
from causalprobe.progress import note
from causalprobe.prompts.agreement.candidates import candidate_stimuli
from causalprobe.prompts.agreement.verbs import read_verbs
from causalprobe.prompts.released import alteration
from causalprobe.runs.folder import Run, format_version, versions
from causalprobe.runs.resume import SHARDS, RunWriter, resuming, run_to_resume
from causalprobe.runs.workers import Workers, as_begun
from causalprobe.settings import Design, one_of
from causalprobe.study.manifest import check_manifest
from causalprobe.study.samples import schema
from causalprobe.study.sampling.lenders import Taken
from causalprobe.study.sampling.mass import warn_of_low_mass
from causalprobe.study.sampling.own_arms import check_own_arms
from causalprobe.study.sampling.plan import CALIBRATION_ITEMS, Custom, Plan, make_grid
from causalprobe.study.sampling.probes import ProbeChoice
from causalprobe.study.sampling.sampler import Job
from causalprobe.subspaces.probes.probe import Probe

RUN_FILES = DROPPED, DECODERS, TAKEN = "dropped.csv", "decoders.npy", "rivals.npz"
SHARD_ROWS = (1000, 100_000)  # so that a kill loses little, and the files are not tiny
_DAMAGED = (OSError, ValueError, EOFError, KeyError, BadZipFile)


def destination(
    out: str | Path, design: Design, choice: ProbeChoice, overwrite: bool
) -> Destination:
    inputs = design.lexicon, design.stimuli, design.verbs, *choice.files
    return Destination(Path(out), inputs, overwrite)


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


def _kept_decoders(plan: Plan, writer: RunWriter, version: int) -> np.ndarray:
    """A resumed run uses the very same ones. The first format has no axis for the probes."""
    path = writer.run.path / DECODERS
    if writer.started:
        with suppress(*_DAMAGED):
            return np.load(path)[None] if version == 1 else np.load(path)
    weights = plan.calibration.weights
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.save(file, weights[0] if version == 1 else weights)
    return weights


def _kept_for_rivals(plan: Plan, writer: RunWriter) -> Taken:
    path = writer.run.path / TAKEN
    if writer.started:
        with suppress(*_DAMAGED), path.open("rb") as file:
            arrays = np.load(file)
            return Taken(arrays["nouns"], arrays["components"])
    taken = plan.for_rivals()
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **taken._asdict())
    return taken


def _begin(plan: Plan, writer: RunWriter, workers: Workers, version: int) -> Job:
    """Write what the folder lacks, besides the samples."""
    if not writer.started:
        warn_of_low_mass(plan.model, plan.items[:CALIBRATION_ITEMS], plan.verbs)
        # First, since it marks the next two as ours until the manifest does.
        write_csv(writer.run.path / DROPPED, plan.dropped)
    weights = _kept_decoders(plan, writer, version)
    taken = _kept_for_rivals(plan, writer) if plan.grid.rivals else None
    if not writer.started:
        libraries = versions("torch", "transformers", "scikit-learn")
        model = workers.record(max(len(x.ids) for item in plan.items for x in item.sentences))
        per_item = plan.grid.rows_per_item
        rows = len(plan.items) * per_item
        items_per_shard = max(1, int(np.clip(rows // SHARDS, *SHARD_ROWS)) // per_item)
        description = plan.description() | {"model": model, "versions": libraries}
        writer.start(description, rows=rows, shard_rows=items_per_shard * per_item)
    stored = writer.run.manifest
    scales = stored.get("radius_scales", {plan.first_probe.label: stored["radius_scale"]})
    if not plan.first_probe.tree_distances:
        shown = ", ".join(f"{scale:.3g}" for scale in scales.values())
        note(f"The probe gives no tree distances, so radii are scaled by {shown}.")
    return plan.job(weights, scales, taken, version)


class Runner:
    """A run as it was asked for. Making one checks all that can be checked without the model."""

    def __init__(self, to: Destination, design: Design, interventions: Sequence[Custom]) -> None:
        self.to, self.stored = to, run_to_resume(to, RUN_FILES)
        check_manifest(to.folder, self.stored)
        self.version = format_version(self.stored)
        if self.version == 1 and not (design.templates or design.stimuli):
            if design.resolved().templates != "paper":
                note(
                    f"{to.folder} holds a run from an earlier release, so it keeps the paper's "
                    "templates and one probe; another --out gets the varied templates."
                )
            design = replace(design, templates="paper")
        self.design = design.resolved()
        self.grid = make_grid(self.design, interventions, self.version)
        self.stimuli = candidate_stimuli(self.design)
        if design.verbs is not None:
            read_verbs(design.verbs, design.values)

    @property
    def begun_probes(self) -> list[str]:
        """The hashes of those that the run began with, which it keeps though more are now at hand."""
        if self.stored is None or "probe" not in self.stored:
            return []
        return self.stored["identity"].get("probes") or [self.stored["identity"].get("probe")]

    def check_clusters(self, clusters: str | Sequence[str] | None) -> None:
        """Against the columns that the run will have."""
        columns = [*schema.FACTORS, *schema.ITEM, *schema.SENTENCE]
        if self.version == 1:
            columns.remove("probe")
        for name in column_names(clusters):
            one_of("factor to cluster by", name, tuple(columns))

    def sample(self, probes: Sequence[Probe], workers: Workers) -> Run:
        model = as_begun(workers.model, self.stored)
        plan = Plan(self.design, self.grid, self.stimuli, model, probes)
        fault = alteration((item.name for item in plan.items), model.tokenizer.all_special_tokens)
        # Enough to fill four of the engine's batches, which then share one of clean passes.
        rows = 4 * workers.batch_tokens / fmean(len(item.sentence.ids) for item in plan.items)
        batch_size = max(1, int(rows / plan.grid.rows_per_item))
        with resuming(self.to, plan.identity(self.version), model, RUN_FILES, fault) as writer:
            _announce(plan)
            job = _begin(plan, writer, workers, self.version)
            check_own_arms(plan, job, writer.run)
            writer.fill(plan.items, partial(workers.compute, job, batch_size))
        return writer.run
