"""`causalprobe patch`."""

from typing import Annotated

from typer import Option

import causalprobe as cp
from causalprobe.cli import options
from causalprobe.patching.settings import COMPONENTS, PATCH_MARGIN, TESTED_NEURONS


def patch(
    *,
    file: options.ItemFile = None,
    task: options.Task = None,
    out: options.Out = None,
    prompts: options.PromptOptions,
    sites: Annotated[
        list[str] | None,
        Option(
            help="As in L9H6,L9.mlp,L9H6.q; in place of --layers and --component.", metavar="A,B"
        ),
    ] = None,
    layers: Annotated[str | None, Option(help="As in 2,4,7 or 0-6. [default: all]")] = None,
    regions: Annotated[
        list[str] | None,
        Option(
            help="`all` is every token at once, and `tokens` each in turn. [default: each that is named]",
            metavar="A,B",
        ),
    ] = None,
    pieces: Annotated[str, Option(help="Of a region: last or all.")] = "last",
    component: Annotated[str, Option(help=f"{', '.join(COMPONENTS)}.")] = "residual",
    mode: Annotated[str, Option(help="swap in the donor's, or ablate to the mean.")] = "swap",
    direction: Annotated[
        str,
        Option(help="noising (into the clean prompt), denoising (into the corrupted), or both."),
    ] = "noising",
    window: Annotated[int, Option(help="How many neighbouring layers to patch at once.")] = 1,
    to: Annotated[
        list[str] | None,
        Option(help="Patch only the path to `output`, or to inputs such as L9H9.q.", metavar="A,B"),
    ] = None,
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
    margin: Annotated[
        float, Option(help="A site is used beyond this share of the whole input's effect.")
    ] = PATCH_MARGIN,
    sampling: options.SamplingOptions,
    format: options.Format = "html",
    overwrite: options.Overwrite = False,
) -> None:
    """Swap in another prompt's activations, to test a layer, head, neuron or subspace."""
    result = cp.patch(
        file,
        out,
        task=task,
        **prompts.keywords(),
        sites=sites or (),
        layers=[] if layers == "all" else options.parse_layers(layers),
        regions=",".join(regions or ()),
        pieces=pieces,
        component=component,
        mode=mode,
        direction=direction,
        window=window,
        to=to or (),
        subspace=subspace or (),
        rank=rank,
        neurons=neurons,
        probes=probes,
        treebank=treebank,
        margin=margin,
        **vars(sampling),
        format=format,
        overwrite=overwrite,
    )
    print(result)
