"""The commands that run a model."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated

from typer import Context, Option

import causalprobe as cp
from causalprobe.cli import options as o
from causalprobe.errors import InputError
from causalprobe.settings import DEFAULT_MODEL, EQUIVALENCE, Design


def _design(context: Context) -> Design:
    """The flags that are named after `Design`'s fields."""
    return Design(
        **{f.name: context.params[f.name] for f in fields(Design) if f.name in context.params}
    )


def run(
    context: Context,
    out: o.Out = None,
    preset: o.Preset = "quick",
    items: o.Items = None,
    radii: o.Radii = None,
    draws: o.Draws = None,
    lexicon: o.Lexicon = None,
    templates: o.Templates = None,
    stimuli: o.Stimuli = None,
    verbs: o.Verbs = None,
    feature: o.Feature = None,
    seed: o.Seed = 0,
    match: o.Match = "subspace",
    cone_rate: o.ConeRate = 5.0,
    arms: o.Arms = None,
    model: o.Model = DEFAULT_MODEL,
    revision: o.Revision = None,
    treebank: o.Treebank = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    start_token: o.StartToken = True,
    scheduler: o.Scheduler = None,
    probe: o.ProbeFiles = None,
    probes: o.Probes = None,
    layer: o.Layer = None,
    hewitt_layer: o.HewittLayer = None,
    tree_distances: o.TreeDistances = None,
    metric: o.Metric = None,
    equivalence: o.Equivalence = EQUIVALENCE,
    variant: o.Variant = "relaxed",
    sensitivity: o.Sensitivity = False,
    clusters: o.Clusters = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Run the whole study: sample, analyse and write a report."""
    design = _design(context)
    result = cp.run(
        out or Path("runs", preset),
        design,
        model=model,
        revision=revision,
        probe=o.open_probes(probe, layer, hewitt_layer, tree_distances),
        probes=probes,
        layer=layer,
        treebank=treebank,
        device=device,
        precision=precision,
        start_token=start_token,
        scheduler=scheduler,
        metric=metric or "prob",
        margins=cp.Margins(equivalence),
        variant=variant,
        sensitivity=sensitivity,
        clusters=",".join(clusters) if clusters else None,
        overwrite=overwrite,
    )
    print(result)


def sample(
    context: Context,
    out: o.Out = None,
    preset: o.Preset = "quick",
    items: o.Items = None,
    radii: o.Radii = None,
    draws: o.Draws = None,
    lexicon: o.Lexicon = None,
    templates: o.Templates = None,
    stimuli: o.Stimuli = None,
    verbs: o.Verbs = None,
    feature: o.Feature = None,
    seed: o.Seed = 0,
    match: o.Match = "subspace",
    cone_rate: o.ConeRate = 5.0,
    arms: o.Arms = None,
    model: o.Model = DEFAULT_MODEL,
    revision: o.Revision = None,
    treebank: o.Treebank = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    start_token: o.StartToken = True,
    scheduler: o.Scheduler = None,
    probe: o.ProbeFiles = None,
    probes: o.Probes = None,
    layer: o.Layer = None,
    hewitt_layer: o.HewittLayer = None,
    tree_distances: o.TreeDistances = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Run the interventions and write the samples. The same command resumes."""
    design = _design(context)
    done = cp.sample(
        out or Path("runs", preset),
        design,
        model=model,
        revision=revision,
        probe=o.open_probes(probe, layer, hewitt_layer, tree_distances),
        probes=probes,
        layer=layer,
        treebank=treebank,
        device=device,
        precision=precision,
        start_token=start_token,
        scheduler=scheduler,
        overwrite=overwrite,
    )
    print(f"{done.manifest['rows']:,} samples are in {done.path}.")


def sweep(
    context: Context,
    out: o.Out = None,
    layers: Annotated[
        str | None, Option(help="As in 2,4,7. [default: the probes', or 2,4,6,7,8,10]")
    ] = None,
    probe: Annotated[
        list[Path] | None,
        Option("--probe", "--subspace", help="A probe for its layer. Repeatable.", metavar="FILE"),
    ] = None,
    probes: o.Probes = None,
    preset: o.Preset = "quick",
    items: o.Items = None,
    radii: o.Radii = None,
    draws: o.Draws = None,
    lexicon: o.Lexicon = None,
    templates: o.Templates = None,
    stimuli: o.Stimuli = None,
    verbs: o.Verbs = None,
    feature: o.Feature = None,
    seed: o.Seed = 0,
    match: o.Match = "subspace",
    cone_rate: o.ConeRate = 5.0,
    arms: o.Arms = None,
    model: o.Model = DEFAULT_MODEL,
    revision: o.Revision = None,
    treebank: o.Treebank = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    start_token: o.StartToken = True,
    scheduler: o.Scheduler = None,
    metric: o.Metric = None,
    clusters: o.Clusters = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Run the study at several layers, and plot it by layer."""
    design, numbers = _design(context), (layers or "").replace(",", " ").split()
    if not all(number.isdecimal() for number in numbers):
        raise InputError(f"--layers takes numbers, as in 2,4,7, not {layers!r}.")
    if probe and probes is not None:
        raise InputError(
            "Give the probes themselves (--probe) or their number (--probes), not both."
        )
    result = cp.sweep(
        out or Path("runs", "sweep"),
        design,
        layers=[int(number) for number in numbers],
        model=model,
        revision=revision,
        probes=(probe or ()) if probes is None else probes,
        treebank=treebank,
        device=device,
        precision=precision,
        start_token=start_token,
        scheduler=scheduler,
        metric=metric or "prob",
        clusters=",".join(clusters) if clusters else None,
        overwrite=overwrite,
    )
    print(result)


COMMANDS = (run, sample, sweep)
