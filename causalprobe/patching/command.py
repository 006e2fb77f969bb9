"""`causalprobe patch`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import causalprobe as cp
from causalprobe.cli import options
from causalprobe.patching.settings import COMPONENTS, PATCH_MARGIN, TASK_ITEMS, TESTED_NEURONS
from causalprobe.settings import TASKS


def patch(
    *,
    file: Annotated[
        Path | None,
        Argument(help="A table whose `text` reads like: The {subject: dog|dogs} {answer: is|are}."),
    ] = None,
    task: Annotated[str | None, Option(help=f"In place of a file: {', '.join(TASKS)}.")] = None,
    out: options.Out = None,
    items: Annotated[
        int | None,
        Option(help=f"Items per dataset. [default: a file's all, a task's {TASK_ITEMS}]"),
    ] = None,
    layers: Annotated[str | None, Option(help="As in 2,4,7 or 0-6. [default: all]")] = None,
    regions: Annotated[
        list[str] | None,
        Option(help="`all` is every token at once. [default: each that is named]", metavar="A,B"),
    ] = None,
    pieces: Annotated[str, Option(help="Of a region: last or all.")] = "last",
    component: Annotated[str, Option(help=f"{', '.join(COMPONENTS)}.")] = "residual",
    mode: Annotated[str, Option(help="swap in the donor's, or ablate to the mean.")] = "swap",
    subspace: Annotated[
        list[str] | None,
        Option(help="whole, means, leace, das, structural or a file. Repeatable.", metavar="NAME"),
    ] = None,
    rank: Annotated[int | None, Option(help="The rank that das learns. [default: 1]")] = None,
    neurons: Annotated[
        int | None, Option(help=f"How many screened neurons to test. [default: {TESTED_NEURONS}]")
    ] = None,
    probes: options.Probes = None,
    treebank: options.Treebank = None,
    clusters: Annotated[
        list[str] | None,
        Option(help="Factors to generalise over. [default: template and regions]", metavar="A,B"),
    ] = None,
    margin: Annotated[
        float, Option(help="A site is used beyond this share of the whole input's effect.")
    ] = PATCH_MARGIN,
    seed: options.Seed = 0,
    sampling: options.SamplingOptions,
    format: options.Format = "html",
    overwrite: options.Overwrite = False,
) -> None:
    """Swap in a donor sentence's activations, to test a layer, head, neuron or subspace."""
    result = cp.patch(
        file,
        out,
        task=task,
        items=items,
        layers=[] if layers == "all" else options.parse_layers(layers),
        regions=",".join(regions or ()),
        pieces=pieces,
        component=component,
        mode=mode,
        subspace=subspace or (),
        rank=rank,
        neurons=neurons,
        probes=probes,
        treebank=treebank,
        clusters=",".join(clusters or ()),
        margin=margin,
        seed=seed,
        **vars(sampling),
        format=format,
        overwrite=overwrite,
    )
    print(result)
