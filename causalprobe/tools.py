"""`report`, which finds the tool that a folder's results are from. No torch."""

import os
from importlib import import_module
from pathlib import Path

from causalprobe.arguments import checks_types
from causalprobe.errors import InputError
from causalprobe.files.destination import Destination, settle
from causalprobe.reporting.render import FORMATS, report_name
from causalprobe.settings import one_of

# Each tool, with the record that marks its folders. Its `report.render` draws them.
RECORDS = {
    "patching": "effects.json",
    "circuits": "claims.json",
    "steering": "steering.json",
    "study": "analysis.json",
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
    for tool, record in RECORDS.items():
        if (folder / record).is_file():
            import_module(f"causalprobe.{tool}.report").render(folder, to, format)
            return to.folder / report_name(format)
    raise InputError(f"{folder} holds no results; `causalprobe analyze` makes them.")
