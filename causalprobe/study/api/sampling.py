"""`sample`, and `run`, which is sampling followed by analysis."""

import gc
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from causalprobe.arguments import checks_types
from causalprobe.engine.language_model import LanguageModel
from causalprobe.errors import InputError
from causalprobe.files.destination import Destination
from causalprobe.files.header import column_names
from causalprobe.prompts.agreement.candidates import candidate_stimuli
from causalprobe.prompts.agreement.verbs import read_verbs
from causalprobe.runs.folder import Manifest, Run, format_version
from causalprobe.runs.workers import as_begun, open_workers
from causalprobe.settings import DEFAULT_LAYER, DEFAULT_MODEL, MAX_PROBES, Design, in_range, one_of
from causalprobe.study.analysis.assumptions.judging import Assumption
from causalprobe.study.analysis.bayes.priors import Priors
from causalprobe.study.analysis.rules import Margins
from causalprobe.study.api.analysis import ANALYSIS_FILES, Analysis, analyze
from causalprobe.study.api.fitting import VARIANTS
from causalprobe.study.items import check_templates
from causalprobe.study.manifest import study_to_resume
from causalprobe.study.samples import schema
from causalprobe.study.samples.source import Samples
from causalprobe.study.sampling import folder
from causalprobe.study.sampling.plan import Custom, Plan, check_layer, make_grid
from causalprobe.study.sampling.runner import sample_plan
from causalprobe.subspaces.probes.catalog import find_probes
from causalprobe.subspaces.probes.probe import Probe, load_probe

Probes = str | Path | Probe | Sequence[str | Path | Probe]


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
    batch_tokens: int | None = None,
    start_token: bool = True,
    start: str | None = None,
    scheduler: Any = None,
    overwrite: bool = False,
) -> Run:
    """Run every arm on every item and write the samples to the folder `out`. Calling again resumes.

    Items are shared among the probes: `probe`, which may be a sequence, or else a number of
    `probes` (eight) for the model and `layer`, shipped, cached or trained on `treebank`.
    `interventions` are targeted arms to run beside the paper's. `scheduler` is the address of a
    dask scheduler, or a `distributed.Client`. `precision`, `batch_tokens`, `start_token` and
    `start` are `load_model`'s.
    `overwrite` lets a new run replace files that causalprobe did not write, but never samples.

    Example:
        sample("runs/small", Design(items=20, radii=1)).samples()
    """
    out, design, chosen = Path(out), design or Design(), open_probes(probe, layer)
    to = Destination(out, folder.inputs_of(design, chosen, treebank), overwrite)
    stored = study_to_resume(to, folder.RUN_FILES)
    design = folder.with_stored_templates(design, stored, out).resolved()
    grid = make_grid(design, interventions or (), format_version(stored))
    stimuli = candidate_stimuli(design)
    if design.verbs is not None:
        read_verbs(design.verbs, design.values)  # a faulty file is named before the model loads
    check_probe_count(probes, chosen)
    with open_workers(
        model, revision, device, precision, batch_tokens, start_token, start, scheduler
    ) as workers:
        lm = as_begun(workers.model, stored)
        check_templates(design, lm)
        if not chosen:
            if layer is None:
                layer = round(DEFAULT_LAYER / 12 * lm.layers)  # the paper's depth
            check_layer(lm, layer)
            begun = folder.begun_probes(stored)
            chosen = find_probes(lm, {layer: probes or len(begun) or None}, treebank, begun)[layer]
        plan = Plan.of(design, grid, stimuli, lm, chosen)
        return sample_plan(plan, to, format_version(stored), workers)


def check_probe_count(count: int | None, given: Sequence[Probe]) -> None:
    in_range("probes", count, 1, MAX_PROBES)
    if given and count not in (None, len(given)):
        raise InputError(
            "Give the probes themselves (--probe) or their number (--probes), not both."
        )


def check_clusters(clusters: str | Sequence[str] | None, stored: Manifest | None) -> None:
    """Against the columns that the run will have: those of the one that it resumes, if any."""
    columns = [*schema.FACTORS, *schema.ITEM, *schema.SENTENCE]
    if stored is not None and stored["format_version"] == 1:
        columns.remove("probe")
    for name in column_names(clusters):
        one_of("factor to cluster by", name, tuple(columns))


@checks_types
def run(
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
    batch_tokens: int | None = None,
    start_token: bool = True,
    start: str | None = None,
    scheduler: Any = None,
    metric: str = "prob",
    margins: Margins | None = None,
    assumptions: Sequence[Assumption] = (),
    variant: str = "relaxed",
    priors: Priors | None = None,
    sensitivity: bool = False,
    clusters: str | Sequence[str] | None = None,
    overwrite: bool = False,
) -> Analysis:
    """The whole study: `sample` into `out`, then `analyze`. `clusters` is `Samples`'s.

    Example:
        run("runs/small", Design(items=20)).report
    """
    # Checked first, so that a slip is not noticed only after hours of sampling.
    samples, chosen = Samples(out, metric, clusters=clusters), open_probes(probe, layer)
    one_of("variant", variant, VARIANTS)
    to = Destination(Path(out), folder.inputs_of(design or Design(), chosen, treebank), overwrite)
    check_clusters(clusters, study_to_resume(to, folder.RUN_FILES))
    to.check(ANALYSIS_FILES)
    sample(
        out,
        design,
        model=model,
        revision=revision,
        probe=chosen,
        probes=probes,
        layer=layer,
        treebank=treebank,
        interventions=interventions,
        device=device,
        precision=precision,
        batch_tokens=batch_tokens,
        start_token=start_token,
        start=start,
        scheduler=scheduler,
        overwrite=overwrite,
    )
    gc.collect()  # the model's modules refer to each other, so nothing else frees its weights
    return analyze(
        samples,
        margins=margins,
        assumptions=assumptions,
        variant=variant,
        priors=priors,
        sensitivity=sensitivity,
        overwrite=overwrite,
    )
