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
        Argument(help="Minimal pairs or SyntaxGym suites. [default: our stimuli]"),
    ] = None,
    out: o.Out = None,
    model: o.Model = DEFAULT_MODEL,
    revision: o.Revision = None,
    preset: o.Preset = "quick",
    items: o.Items = None,
    lexicon: o.Lexicon = None,
    templates: o.Templates = None,
    stimuli: o.Stimuli = None,
    verbs: o.Verbs = None,
    seed: o.Seed = 0,
    as_is: Annotated[bool, Option("--as-is", help="Add no capital and no full stop.")] = False,
    device: o.Device = "auto",
) -> None:
    """Measure agreement errors on minimal pairs, with no intervention."""
    out = out or Path("runs", "evaluation")
    design = Design(
        preset=preset,
        items=items,
        lexicon=lexicon,
        templates=templates,
        stimuli=stimuli,
        verbs=verbs,
        seed=seed,
    )
    print(
        cp.evaluate(
            files or (),
            out,
            design=design,
            model=model,
            revision=revision,
            as_is=as_is,
            device=device,
        )
    )
    print(f"Written to {out}.")
