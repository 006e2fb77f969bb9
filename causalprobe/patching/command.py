"""`causalprobe patch`."""

from dataclasses import dataclass
from typing import Annotated

import causalprobe as cp
from causalprobe.cli import options
from causalprobe.cli.options import flag
from causalprobe.patching.settings import KINDS, PATCH_MARGIN, TESTED_NEURONS

_REGIONS = "`all` is every token at once, and `tokens` each in turn. [default: each that is named]"


@dataclass(frozen=True)
class PatchOptions:
    """These have the names of the keywords of `patch`."""

    sites: Annotated[
        list[str] | None,
        flag("As in L9H6,L9.mlp,L9H6.q; in place of --layers and --component.", "A,B"),
    ] = None
    layers: Annotated[str | None, flag("As in 2,4,7 or 0-6. [default: all]")] = None
    regions: Annotated[list[str] | None, flag(_REGIONS, "A,B")] = None
    pieces: Annotated[str, flag("Of a region: last or all.")] = "last"
    component: Annotated[str, flag(f"{', '.join(KINDS)}.")] = "residual"
    mode: Annotated[str, flag("swap in the donor's, or ablate to the mean.")] = "swap"
    direction: Annotated[
        str, flag("noising (into the clean prompt), denoising (into the corrupted), or both.")
    ] = "noising"
    window: Annotated[int, flag("How many neighbouring layers to patch at once.")] = 1
    to: Annotated[
        list[str] | None,
        flag("Patch only the path to `output`, or to inputs such as L9H9.q.", "A,B"),
    ] = None
    subspace: Annotated[
        list[str] | None,
        flag("whole, means, leace, das, structural or a file. Repeatable.", "NAME"),
    ] = None
    rank: Annotated[int | None, flag("The rank that das learns. [default: 1]")] = None
    neurons: Annotated[
        int | None, flag(f"How many screened neurons to test. [default: {TESTED_NEURONS}]")
    ] = None
    probes: options.Probes = None
    treebank: options.Treebank = None
    margin: Annotated[
        float, flag("A site is used beyond this share of the whole input's effect.")
    ] = PATCH_MARGIN


def patch(
    *,
    file: options.ItemFile = None,
    task: options.Task = None,
    out: options.Out = None,
    prompts: options.PromptOptions,
    own: PatchOptions,
    sampling: options.SamplingOptions,
    format: options.Format = "html",
    overwrite: options.Overwrite = False,
) -> None:
    """Swap in another prompt's activations, to test a layer, head, neuron or subspace."""
    keywords = prompts.keywords() | vars(own) | vars(sampling)
    keywords["layers"] = [] if own.layers == "all" else options.parse_layers(own.layers)
    keywords["regions"] = ",".join(own.regions or ())
    print(cp.patch(file, out, task=task, **keywords, format=format, overwrite=overwrite))
