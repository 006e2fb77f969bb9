"""The study's tables, figures and report."""

from pathlib import Path

from causalprobe.files.destination import Destination
from causalprobe.progress import note
from causalprobe.reporting.render import report_name, write_document
from causalprobe.study.stored import Stored, load_results


def write_report(stored: Stored, stage: Path, format: str = "html") -> None:
    from causalprobe.study.report import sections  # matplotlib is slow to import

    note("Drawing the report.")
    write_document(sections.report_blocks(stored), sections.title(stored), stage, format)


def render(folder: Path, to: Destination, format: str) -> Path:
    stored = load_results(folder)
    to.check([report_name(format)])
    with to.staging() as stage:
        write_report(stored, stage, format)
    return to.folder / report_name(format)
