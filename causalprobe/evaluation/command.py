"""`causalprobe evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import causalprobe as cp
from causalprobe.cli import options
from causalprobe.cli.options import flag
from causalprobe.settings import DEFAULT_MODEL


def evaluate(
    *,
    files: Annotated[
        list[Path] | None,
        Argument(help="Minimal pairs, SyntaxGym suites or treebanks. [default: our stimuli]"),
    ] = None,
    out: options.Out = None,
    model: Annotated[
        list[str], flag("By hub name or folder. Several are tested against each other.", "NAME")
    ] = [DEFAULT_MODEL],  # noqa: B006
    score: Annotated[
        str | None, flag("word or sentence. [default: word, unless a model is causal]")
    ] = None,
    perturb: Annotated[
        list[str] | None,
        flag("Test typos, shuffle, truncate or prefix against the clean pair.", "A,B"),
    ] = None,
    prefixes: Annotated[
        Path | None, flag("Sentences for --perturb prefix, one on a line.", "FILE")
    ] = None,
    clusters: Annotated[
        list[str] | None,
        flag("Columns of pairs.csv to generalise over. [default: by layout]", "A,B"),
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
