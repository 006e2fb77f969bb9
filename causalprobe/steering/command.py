"""`causalprobe steer`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import causalprobe as cp
from causalprobe.cli import options
from causalprobe.cli.options import flag


def steer(
    *,
    file: Annotated[Path, Argument(help="A table with prompt, answer and wrong.")],
    out: options.Out = None,
    vector: Annotated[Path | None, flag(".npy, safetensors or .pt.", "FILE")] = None,
    contrast: Annotated[Path | None, flag("Or a table with positive and negative.", "FILE")] = None,
    sites: Annotated[list[str] | None, flag("As in L5.resid,L7.resid.", "A,B")] = None,
    doses: Annotated[str, flag("Multiples of the vector.", "A,B")] = "-2,-1,1,2",
    regions: Annotated[list[str] | None, flag("Where to add. [default: answer]", "A,B")] = None,
    random: Annotated[int, flag("How many references.", "N")] = 99,
    prompts: options.PromptOptions,
    sampling: options.SamplingOptions,
    format: options.Format = "html",
    overwrite: options.Overwrite = False,
) -> None:
    """Add a vector at several doses, and test it against random ones."""
    own: dict[str, Any] = {"vector": vector, "contrast": contrast, "doses": doses, "random": random}
    own |= {"sites": sites or (), "regions": ",".join(regions or ())}
    shared = prompts.keywords() | vars(sampling)
    print(cp.steer(file, out, **own, **shared, format=format, overwrite=overwrite))
