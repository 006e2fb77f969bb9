"""`report` and `analyze`: everything after sampling, in one go. No torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from causalprobe.arguments import checks_types
from causalprobe.files.destination import Destination
from causalprobe.progress import note
from causalprobe.reporting.blocks import Block, Text, opening
from causalprobe.reporting.render import FORMATS, Printable, text, write_document
from causalprobe.reporting.summary import findings, summary
from causalprobe.settings import POSTERIOR_DRAWS, one_of
from causalprobe.store.patches import holds_effects
from causalprobe.store.results import (
    TABLES,
    Stored,
    check_samples,
    check_steps,
    describe,
    load_results,
    save_steps,
)
from causalprobe.store.source import Source
from causalprobe.study.assumptions.judging import Assumption
from causalprobe.study.bayes.priors import Priors
from causalprobe.study.rules import Margins
from causalprobe.workflows.fitting import Fit, FitOptions, fit_step
from causalprobe.workflows.opening import (
    Folder,
    default_folder,
    destination,
    open_samples,
)
from causalprobe.workflows.patch_analysis import report_patches
from causalprobe.workflows.verdicts import check_step, compare_step


@dataclass(frozen=True, repr=False, eq=False)
class Analysis(Printable):
    comparisons: pd.DataFrame
    hypotheses: pd.DataFrame
    answers: pd.DataFrame
    assumptions: pd.DataFrame
    parameters: pd.DataFrame
    fit: Fit
    report: Path
    _summary: list[Block] = field(default_factory=list)

    def _blocks(self) -> list[Block]:
        return self._summary


def _write_report(stored: Stored, stage: Path, format: str = "html") -> None:
    from causalprobe.reporting.sections import report_blocks, title  # matplotlib is slow to import

    note("Drawing the report.")
    write_document(report_blocks(stored), title(stored), stage, format)


@checks_types
def report(
    folder: Folder, out: Folder | None = None, *, format: str = "html", overwrite: bool = False
) -> Path:
    """Render the results stored in `folder`, without refitting, as html, markdown or latex."""
    one_of("format", format, tuple(FORMATS))
    to = Destination(Path(out or folder), overwrite=overwrite)
    if holds_effects(Path(folder)):
        return report_patches(Path(folder), to, format)
    stored, name = load_results(Path(folder)), f"report.{FORMATS[format]}"
    to.check([name])
    with to.staging() as stage:
        _write_report(stored, stage, format)
    return to.folder / name


def check_analysis(to: Destination) -> None:
    check_steps(to, list(TABLES), ["report.html"])


@checks_types
def analyze(
    source: Source,
    out: Folder | None = None,
    *,
    margins: Margins | None = None,
    assumptions: Sequence[Assumption] = (),
    variant: str = "relaxed",
    priors: Priors | None = None,
    sensitivity: bool = False,
    draws: int = POSTERIOR_DRAWS,
    seed: int = 0,
    overwrite: bool = False,
) -> Analysis:
    """`compare`, `check`, `fit` and `report`, into `out`: by default the run's own folder.

    The folder's old results stay until all the new ones are ready.
    """
    options = FitOptions(variant, priors, sensitivity, draws, seed)
    to = destination(out or default_folder(source), overwrite, source)
    check_analysis(to)
    means = open_samples(source)
    options.check(means)
    check_samples(to, means)
    compared, checked = compare_step(means, margins or Margins()), check_step(means, assumptions)
    samples = describe([means])
    note(text(opening(findings(Stored.of(samples, [compared, checked])), ())))
    note("That is from the paired tests. Fitting the regression.")
    fitted, fit_done = fit_step(means, options)
    steps = [compared, checked, fit_done]
    save_steps(to, samples, steps, lambda stage: _write_report(load_results(stage), stage))
    stored, path = load_results(to.folder), to.folder / "report.html"
    return Analysis(
        compared.tables["comparisons"],
        compared.tables["hypotheses"],
        compared.tables["answers"],
        checked.tables["assumptions"],
        fitted.parameters,
        fitted,
        path,
        [*opening(summary(stored), stored.warnings), Text(f"Report: {path}")],
    )
