"""`causalprobe circuit`."""

from typing import Annotated, Any

import causalprobe as cp
from causalprobe.cli import options
from causalprobe.cli.options import flag


def circuit(
    *,
    file: options.ItemFile = None,
    task: options.Task = None,
    sites: Annotated[
        str | None, flag("A table of site, region, group; a patch run; or L9H9,L9H6:answer.")
    ] = None,
    out: options.Out = None,
    prompts: options.PromptOptions,
    random: Annotated[int, flag("How many random circuits it must beat.")] = 19,
    margin: Annotated[float, flag("It is sufficient within this of 1.")] = 0.2,
    sampling: options.SamplingOptions,
    format: options.Format = "html",
    overwrite: options.Overwrite = False,
) -> None:
    """Test a claim that some heads, sublayers or neurons are the mechanism."""
    own: dict[str, Any] = {"sites": sites, "task": task, "random": random, "margin": margin}
    shared = prompts.keywords() | vars(sampling)
    print(cp.circuit(file, out, **own, **shared, format=format, overwrite=overwrite))
