"""The commands that run a model."""

from pathlib import Path
from typing import Annotated

import causalprobe as cp
from causalprobe.cli import options
from causalprobe.study.command.options import (
    Clusters,
    DesignOptions,
    Equivalence,
    Metric,
    ProbeFiles,
    ProbeOptions,
    VariantOptions,
)
from causalprobe.study.settings import EQUIVALENCE


def run(
    *,
    out: options.Out = None,
    grid: DesignOptions,
    sampling: options.SamplingOptions,
    probing: ProbeOptions,
    regression: VariantOptions,
    metric: Metric = None,
    equivalence: Equivalence = EQUIVALENCE,
    clusters: Clusters = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Run the whole study: sample, analyse and write a report."""
    design = grid.design()  # first, since `cp.run` imports torch
    result = cp.run(
        out or Path("runs", grid.preset),
        design,
        **vars(sampling),
        **probing.keywords(),
        **vars(regression),
        metric=metric or "prob",
        margins=cp.Margins(equivalence),
        clusters=",".join(clusters) if clusters else None,
        overwrite=overwrite,
    )
    print(result)


def sample(
    *,
    out: options.Out = None,
    grid: DesignOptions,
    sampling: options.SamplingOptions,
    probing: ProbeOptions,
    overwrite: options.Overwrite = False,
) -> None:
    """Run the interventions and write the samples. The same command resumes."""
    out, design = out or Path("runs", grid.preset), grid.design()
    done = cp.sample(out, design, **vars(sampling), **probing.keywords(), overwrite=overwrite)
    print(f"{done.manifest['rows']:,} samples are in {done.path}.")


def sweep(
    *,
    out: options.Out = None,
    layers: Annotated[
        str | None, options.flag("As in 2,4,7 or 0-6. [default: the probes', or 2,4,6,7,8,10]")
    ] = None,
    grid: DesignOptions,
    sampling: options.SamplingOptions,
    probe: ProbeFiles = None,
    probes: options.Probes = None,
    treebank: options.Treebank = None,
    metric: Metric = None,
    clusters: Clusters = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Run the study at several layers, and plot it by layer."""
    result = cp.sweep(
        out or Path("runs", "sweep"),
        grid.design(),
        layers=options.parse_layers(layers),
        **vars(sampling),
        probe=probe,
        probes=probes,
        treebank=treebank,
        metric=metric or "prob",
        clusters=",".join(clusters) if clusters else None,
        overwrite=overwrite,
    )
    print(result)
