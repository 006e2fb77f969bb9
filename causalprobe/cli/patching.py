"""`causalprobe patch`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import causalprobe as cp
from causalprobe.cli import options as o
from causalprobe.errors import InputError
from causalprobe.settings import (
    COMPONENTS,
    DEFAULT_MODEL,
    PATCH_MARGIN,
    TASK_ITEMS,
    TASKS,
    TESTED_NEURONS,
)


def _layers(given: str | None) -> list[int]:
    layers: list[int] = []
    for part in [] if given == "all" else (given or "").replace(",", " ").split():
        span = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part)
        if not span or int(span[2] or span[1]) < int(span[1]):
            raise InputError(f"--layers takes numbers, as in 2,4,7 or 0-6, not {given!r}.")
        layers += range(int(span[1]), int(span[2] or span[1]) + 1)
    return layers


def patch(
    file: Annotated[
        Path | None,
        Argument(help="A table whose `text` reads like: The {subject: dog|dogs} {answer: is|are}."),
    ] = None,
    task: Annotated[str | None, Option(help=f"In place of a file: {', '.join(TASKS)}.")] = None,
    out: o.Out = None,
    items: Annotated[
        int | None,
        Option(help=f"Items per dataset. [default: a file's all, a task's {TASK_ITEMS}]"),
    ] = None,
    layers: Annotated[str | None, Option(help="As in 2,4,7 or 0-6. [default: all]")] = None,
    regions: Annotated[
        list[str] | None,
        Option(help="`all` is every piece at once. [default: each that is named]", metavar="A,B"),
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
    probes: o.Probes = None,
    treebank: o.Treebank = None,
    clusters: Annotated[
        list[str] | None,
        Option(help="Factors to generalise over. [default: template and regions]", metavar="A,B"),
    ] = None,
    margin: Annotated[
        float, Option(help="A site is used beyond this share of the whole input's effect.")
    ] = PATCH_MARGIN,
    seed: o.Seed = 0,
    model: o.Model = DEFAULT_MODEL,
    revision: o.Revision = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    start_token: o.StartToken = True,
    scheduler: o.Scheduler = None,
    format: Annotated[str, Option(help="The report's: html, markdown or latex.")] = "html",
    overwrite: o.Overwrite = False,
) -> None:
    """Swap in a donor sentence's activations, to test a layer, head, neuron or subspace."""
    result = cp.patch(
        file,
        out,
        task=task,
        items=items,
        layers=_layers(layers),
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
        model=model,
        revision=revision,
        device=device,
        precision=precision,
        start_token=start_token,
        scheduler=scheduler,
        format=format,
        overwrite=overwrite,
    )
    print(result)
