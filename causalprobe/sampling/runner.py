"""`sample`: plan a run, then write the shards that its folder lacks."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from causalprobe.errors import InputError
from causalprobe.files.results import write_csv
from causalprobe.models.loading import load_model
from causalprobe.models.masked_lm import MaskedLM
from causalprobe.progress import duration, note, progress
from causalprobe.sampling import cluster, local
from causalprobe.sampling.plan import Custom, Plan, check_layer, make_grid
from causalprobe.sampling.sampler import Job, Sampler
from causalprobe.settings import DEFAULT_LAYER, DEFAULT_MODEL, Design
from causalprobe.stimuli.items import candidate_frames
from causalprobe.stimuli.verbs import read_verbs
from causalprobe.store.layout import Run, RunWriter, exclusive, versions
from causalprobe.subspaces.probes.catalog import find_probes
from causalprobe.subspaces.probes.probe import Probe, load_probe


def _prepare(plan: Plan, writer: RunWriter, device: str) -> Job:
    """Decoders and scale are stored, so that a resumed run uses the very same ones."""
    weights = writer.read_decoders() if writer.started else None
    if weights is None:
        decoders, scale, accuracy = plan.calibrate()
        weights = decoders.weights
        writer.write_decoders(weights)
        if not writer.started:
            write_csv(writer.run.path / "dropped.csv", plan.dropped)
            measured = {"radius_scale": scale, "decoder_accuracy": accuracy}
            libraries = versions("torch", "transformers", "scikit-learn")
            writer.start(
                plan.description(device) | measured | {"versions": libraries},
                rows=len(plan.items) * plan.grid.rows_per_item,
                shard_rows=plan.items_per_shard * plan.grid.rows_per_item,
            )
    return plan.job(weights, writer.run.manifest["radius_scale"])


def _expected_seconds(plan: Plan, job: Job, rows: int) -> float:
    """From timing a few items, on a grid large enough that their clean passes count for little."""
    grid = replace(job.grid, radii=min(16, job.grid.radii), draws=min(2, job.grid.draws))
    sampler = Sampler(plan.model, replace(job, grid=grid))
    items = plan.items[: plan.model.threads]
    start = time.perf_counter()
    list(local.compute_shards(sampler, {0: items}, lambda _: None))
    return (time.perf_counter() - start) * rows / (len(items) * grid.rows_per_item)


def _fill(plan: Plan, writer: RunWriter, client: Any, device: str) -> None:
    per_item = plan.grid.rows_per_item
    note(
        f"{len(plan.items):,} items × {per_item:,} arms and draws = "
        f"{len(plan.items) * per_item:,} samples at layer {plan.probe.layer} of {plan.model.name}."
    )
    if len(plan.dropped):
        note(f"Dropped {len(plan.dropped):,} items; dropped.csv gives the reasons.")
    job = _prepare(
        plan, writer, str(plan.model.device) if client is None else f"cluster ({device})"
    )
    if not plan.probe.tree_distances:
        note(f"The probe gives no tree distances, so radii are scaled by {job.grid.scale:.3g}.")
    size = writer.run.manifest["shard_rows"] // per_item
    shards = {index: plan.items[index * size : (index + 1) * size] for index in writer.missing()}
    rows = per_item * sum(map(len, shards.values()))
    if not rows:
        note("All samples are already there.")
        return
    if writer.started:
        note(f"Resuming with {rows:,} samples to go.")
    model = plan.model
    if client is None:
        note(f"Expect about {duration(_expected_seconds(plan, job, rows))} on {model.device}.")
    with progress("Sampling", rows) as advance:
        if client is None:
            computed = local.compute_shards(Sampler(model, job), shards, advance)
        else:
            name = str(Path(model.name).resolve()) if Path(model.name).is_dir() else model.name
            spec = cluster.ModelSpec(name, model.fingerprint, device, model.precision)
            computed = cluster.compute_shards(client, spec, job, shards, advance)
        with closing(computed):
            for index, content in computed:
                writer.write_shard(index, content)


def open_model(model: str | Path | MaskedLM, device: str, precision: str, remote: bool) -> MaskedLM:
    """With a cluster, `device` is the workers'; the client may have no GPU and needs none."""
    if isinstance(model, MaskedLM):
        return model
    if remote and precision == "auto":
        precision = "float16" if device.startswith("cuda") else "float32"
    return load_model(model, device="cpu" if remote else device, precision=precision)


def sample(
    out: str | Path,
    design: Design | None = None,
    *,
    model: str | Path | MaskedLM = DEFAULT_MODEL,
    probe: str | Path | Probe | None = None,
    layer: int | None = None,
    treebank: str | Path | None = None,
    interventions: Sequence[Custom] = (),
    device: str = "auto",
    precision: str = "auto",
    scheduler: Any = None,
) -> Run:
    """Run every arm on every item and write the samples to the folder `out`. Calling again resumes.

    Without `probe`, the shipped or cached one for the model and `layer` is used, or one is trained
    on `treebank`. `interventions` are targeted arms to run beside the paper's. `scheduler` is the
    address of a dask scheduler, or a `distributed.Client`.
    """
    design = (design or Design()).resolved()
    grid = make_grid(design, interventions)
    frames = candidate_frames(design)
    if design.verbs is not None:
        read_verbs(design.verbs)  # a faulty file is named before the model loads
    if isinstance(probe, str | Path):
        probe = load_probe(probe, layer=layer)
    if probe is not None and layer not in (None, probe.layer):
        raise InputError(f"The probe is for layer {probe.layer}, not layer {layer}.")
    with cluster.connect(scheduler) as client:
        lm = open_model(model, device, precision, remote=client is not None)
        if probe is None:
            if layer is None:
                layer = round(DEFAULT_LAYER / 12 * lm.layers)  # the paper's depth
            check_layer(lm, layer)
            probe = find_probes(lm, [layer], treebank)[layer]
        plan = Plan.of(design, grid, frames, lm, probe)
        with exclusive(Path(out)):
            writer = RunWriter(Path(out), plan.identity())
            _fill(plan, writer, client, device)
    return writer.run
