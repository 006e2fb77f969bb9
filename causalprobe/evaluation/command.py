"""`causalprobe evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import causalprobe as cp
from causalprobe.cli import options
from causalprobe.settings import DEFAULT_MODEL


def evaluate(
    *,
    files: Annotated[
        list[Path] | None,
        Argument(help="Minimal pairs, SyntaxGym suites or treebanks. [default: our stimuli]"),
    ] = None,
    out: options.Out = None,
    model: Annotated[
        list[str],
        Option(
            help="By hub name or folder. Several are tested against each other.", metavar="NAME"
        ),
    ] = [DEFAULT_MODEL],  # noqa: B006
    score: Annotated[
        str | None,
        Option(help="word or sentence. [default: word, unless a model is causal]"),
    ] = None,
    perturb: Annotated[
        list[str] | None,
        Option(
            help="Test typos, shuffle, truncate or prefix against the clean pair.", metavar="A,B"
        ),
    ] = None,
    prefixes: Annotated[
        Path | None,
        Option(help="Sentences for --perturb prefix, one on a line.", metavar="FILE"),
    ] = None,
    clusters: Annotated[
        list[str] | None,
        Option(help="Columns of pairs.csv to generalise over. [default: by layout]", metavar="A,B"),
    ] = None,
    sentences: options.ItemOptions,
    as_is: Annotated[
        bool,
        Option(
            "--as-is/--as-sentences",
            help="Score the text as written, or add a capital and a full stop.",
        ),
    ] = True,
    loading: options.LoadingOptions,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure errors on minimal pairs, with no intervention."""
    out = out or Path("runs", "evaluation")
    result = cp.evaluate(
        files or (),
        out,
        design=sentences.design(),
        model=model,
        score=score,
        perturb=perturb or (),
        prefixes=prefixes,
        clusters=",".join(clusters or ()),
        as_is=as_is,
        **vars(loading),
        overwrite=overwrite,
    )
    print(f"{result}\nWritten to {out}; the report is evaluation.html.")
