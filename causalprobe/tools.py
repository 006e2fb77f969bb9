"""`report`, which finds the tool that a folder's results are from. No torch."""

import os
from importlib import import_module
from pathlib import Path

from causalprobe.arguments import checks_types
from causalprobe.errors import InputError
from causalprobe.files.destination import Destination, settle
from causalprobe.reporting.render import FORMATS
from causalprobe.settings import one_of

# The file that marks a tool's folder, and the module whose `render` draws it. The first found counts.
MARKS = {
    "effects.json": "patching.report",
    "claims.json": "circuits.report",
    "steering.json": "steering.report",
    "analysis.json": "study.report",
    "sweep.csv": "study.report.sweep",
    "evaluation.csv": "evaluation.report",
    "tests.csv": "paired.report",
}


@checks_types
def report(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    format: str = "html",
    overwrite: bool = False,
) -> Path:
    """Render the results stored in `folder`, without refitting, as html, markdown or latex.

    Example:
        report("runs/patch", "paper", format="latex")
    """
    one_of("format", format, tuple(FORMATS))
    folder, to = Path(folder), Destination(Path(out or folder), overwrite=overwrite)
    settle(folder)
    for mark, module in MARKS.items():
        if (folder / mark).is_file():
            return import_module(f"causalprobe.{module}").render(folder, to, format)
    raise InputError(f"{folder} holds no results; `causalprobe analyze` makes them.")
