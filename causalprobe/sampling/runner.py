"""`sample`: plan a run, then write the shards that its folder lacks."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from causalprobe.arguments import checks_types
from causalprobe.errors import InputError
from causalprobe.files.destination import Destination
from causalprobe.files.results import write_csv
from causalprobe.files.writing import exclusive
from causalprobe.models.language_model import LanguageModel
from causalprobe.models.loading import as_model, load_model
from causalprobe.progress import duration, note, progress
from causalprobe.sampling import cluster, folder, local
from causalprobe.sampling.jobs import AnyJob
from causalprobe.sampling.mass import clean_masses, low_mass_warning
from causalprobe.sampling.plan import CALIBRATION_ITEMS, Custom, Plan, check_layer, make_grid
from causalprobe.sampling.sampler import Job, Sampler
from causalprobe.settings import DEFAULT_LAYER, DEFAULT_MODEL, MAX_PROBES, Design, in_range
from causalprobe.stimuli.items import candidate_frames, check_templates
from causalprobe.stimuli.verbs import read_verbs
from causalprobe.store.layout import Run, RunWriter, stored_version, versions
from causalprobe.subspaces.probes.catalog import find_probes
from causalprobe.subspaces.probes.probe import Probe, load_probe

Probes = str | Path | Probe | Sequence[str | Path | Probe]


def _prepare(plan: Plan, writer: RunWriter, device: str) -> Job:
    """Decoders and scales are stored, so that a resumed run uses the very same ones."""
    weights = writer.read_decoders() if writer.started else None
    if weights is None:
        calibration = plan.calibrate()
        weights = calibration.weights
        if not writer.started:  # first, since it marks the decoders as ours until the manifest does
            write_csv(writer.run.path / folder.DROPPED, plan.dropped)
        writer.write_decoders(weights)
        if not writer.started:
            libraries = versions("torch", "transformers", "scikit-learn")
            writer.start(
                plan.description(device, calibration) | {"versions": libraries},
                rows=len(plan.items) * plan.grid.rows_per_item,
                shard_rows=plan.items_per_shard * plan.grid.rows_per_item,
            )
    manifest = writer.run.manifest
    if writer.version == 1:
        return plan.job(weights, {plan.first_probe.label: manifest["radius_scale"]}, version=1)
    return plan.job(weights, manifest["radius_scales"])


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
    _announce(plan)
    if not writer.started:
        _warn_of_low_mass(plan)
    job = _prepare(plan, writer, device_label(plan.model, client, device))
    if not plan.first_probe.tree_distances:
        scales = ", ".join(f"{probe.scale:.3g}" for probe in job.probes.values())
        note(f"The probe gives no tree distances, so radii are scaled by {scales}.")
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
    write_shards(writer, model, job, shards, rows, client, device)


def device_label(model: LanguageModel, client: Any, device: str) -> str:
    return str(model.device) if client is None else f"cluster ({device})"


def write_shards(
    writer: RunWriter,
    model: LanguageModel,
    job: AnyJob,
    shards: Mapping[int, Sequence],
    rows: int,
    client: Any,
    device: str,
) -> None:
    """Compute `shards`, which have `rows` in all, here or on the client's cluster."""
    with progress("Sampling", rows) as advance:
        if client is None:
            computed = local.compute_shards(job.sampler(model), shards, advance)
        else:
            name = str(Path(model.name).resolve()) if Path(model.name).is_dir() else model.name
            spec = cluster.ModelSpec(
                name, model.fingerprint, device, model.precision, model.revision
            )
            computed = cluster.compute_shards(client, spec, job, shards, advance)
        with closing(computed):
            for index, content in computed:
                writer.write_shard(index, content)


def open_model(
    model: str | Path | LanguageModel,
    device: str,
    precision: str,
    revision: str | None,
    remote: bool,
    start_token: bool = True,
) -> LanguageModel:
    """With a cluster, `device` is the workers'; the client may have no GPU and needs none."""
    if isinstance(model, LanguageModel):
        return as_model(model, start_token=start_token)
    if remote and precision == "auto":
        precision = "float16" if device.startswith("cuda") else "float32"
    return load_model(
        model,
        device="cpu" if remote else device,
        precision=precision,
        revision=revision,
        start_token=start_token,
    )


def open_probes(probe: Probes | None, layer: int | None = None) -> list[Probe]:
    """One probe or several, as files or not. If `layer` is given, each must be for it."""
    given = [probe] if isinstance(probe, str | Path | Probe) else list(probe or ())
    probes = [each if isinstance(each, Probe) else load_probe(each, layer=layer) for each in given]
    for each in probes:
        if layer not in (None, each.layer):
            raise InputError(f"The probe is for layer {each.layer}, not layer {layer}.")
    return probes


@checks_types
def sample(
    out: str | Path,
    design: Design | None = None,
    *,
    model: str | Path | LanguageModel = DEFAULT_MODEL,
    revision: str | None = None,
    probe: Probes | None = None,
    probes: int | None = None,
    layer: int | None = None,
    treebank: str | Path | None = None,
    interventions: Sequence[Custom] = (),
    device: str = "auto",
    precision: str = "auto",
    start_token: bool = True,
    scheduler: Any = None,
    overwrite: bool = False,
) -> Run:
    """Run every arm on every item and write the samples to the folder `out`. Calling again resumes.

    Items take turns among the probes: `probe`, which may be a sequence, or else a number of
    `probes` (five) for the model and `layer`, shipped, cached or trained on `treebank`.
    `interventions` are targeted arms to run beside the paper's. `scheduler` is the address of a
    dask scheduler, or a `distributed.Client`. `precision` and `start_token` are `load_model`'s.
    `overwrite` lets a new run replace files that causalprobe did not write, but never samples.
    """
    out, design, chosen = Path(out), design or Design(), open_probes(probe, layer)
    to = Destination(out, folder.inputs_of(design, chosen, treebank), overwrite)
    stored = folder.run_to_resume(to)
    design = folder.with_stored_frames(design, stored, out).resolved()
    grid = make_grid(design, interventions or ())
    frames = candidate_frames(design)
    if design.verbs is not None:
        read_verbs(design.verbs, design.values)  # a faulty file is named before the model loads
    in_range("probes", probes, 1, MAX_PROBES)
    if chosen and probes not in (None, len(chosen)):
        raise InputError(
            "Give the probes themselves (--probe) or their number (--probes), not both."
        )
    with cluster.connect(scheduler) as client:
        lm = open_model(model, device, precision, revision, client is not None, start_token)
        check_templates(design, lm)
        if not chosen:
            if layer is None:
                layer = round(DEFAULT_LAYER / 12 * lm.layers)  # the paper's depth
            check_layer(lm, layer)
            chosen = find_probes(lm, {layer: probes or folder.probe_count(stored)}, treebank)[layer]
        plan = Plan.of(design, grid, frames, lm, chosen)
        with exclusive(out):
            if folder.run_to_resume(to) is None:  # asked again, since training may have taken long
                (out / folder.MANIFEST).unlink(missing_ok=True)
            writer = RunWriter(out, plan.identity(stored_version(out)))
            _fill(plan, writer, client, device)
    return writer.run
