"""`causalprobe evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import causalprobe as cp
from causalprobe.cli import options as o
from causalprobe.settings import DEFAULT_MODEL, Design


def evaluate(
    files: Annotated[
        list[Path] | None,
        Argument(help="Minimal pairs, SyntaxGym suites or treebanks. [default: our stimuli]"),
    ] = None,
    out: o.Out = None,
    model: Annotated[
        list[str],
        Option(
            help="By hub name or folder. Several are tested against each other.", metavar="NAME"
        ),
    ] = [DEFAULT_MODEL],  # noqa: B006
    revision: o.Revision = None,
    score: Annotated[
        str | None,
        Option(help="word or sentence. [default: word, unless a model is left-to-right]"),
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
    preset: o.Preset = "quick",
    items: o.Items = None,
    lexicon: o.Lexicon = None,
    templates: o.Templates = None,
    stimuli: o.Stimuli = None,
    verbs: o.Verbs = None,
    feature: o.Feature = None,
    seed: o.Seed = 0,
    as_is: Annotated[bool, Option("--as-is", help="Add no capital and no full stop.")] = False,
    start_token: o.StartToken = True,
    device: o.Device = "auto",
    precision: Annotated[str, Option(help="auto (float32), float16 or bfloat16.")] = "auto",
    overwrite: o.Overwrite = False,
) -> None:
    """Measure errors on minimal pairs, with no intervention."""
    out = out or Path("runs", "evaluation")
    design = Design(
        preset=preset,
        items=items,
        lexicon=lexicon,
        templates=templates,
        stimuli=stimuli,
        verbs=verbs,
        feature=feature,
        seed=seed,
    )
    print(
        cp.evaluate(
            files or (),
            out,
            design=design,
            model=model,
            revision=revision,
            score=score,
            perturb=perturb or (),
            prefixes=prefixes,
            clusters=",".join(clusters or ()),
            as_is=as_is,
            start_token=start_token,
            device=device,
            precision=precision,
            overwrite=overwrite,
        )
    )
    print(f"Written to {out}; the report is evaluation.html.")
