"""`analyze`: everything after sampling, in one go. No torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from causalprobe.arguments import checks_types
from causalprobe.files.destination import Destination
from causalprobe.progress import note
from causalprobe.reporting.blocks import opening
from causalprobe.reporting.render import text
from causalprobe.reporting.stored import Published
from causalprobe.study.analysis.assumptions.judging import Assumption
from causalprobe.study.analysis.bayes.priors import Priors
from causalprobe.study.analysis.rules import Margins
from causalprobe.study.api.fitting import Fit, FitOptions, fit_step
from causalprobe.study.api.opening import Folder, default_folder, open_samples, source_paths
from causalprobe.study.api.verdicts import check_step, compare_step
from causalprobe.study.report import write_report
from causalprobe.study.report.sections import report_blocks
from causalprobe.study.samples.source import Source
from causalprobe.study.settings import POSTERIOR_DRAWS
from causalprobe.study.stored import (
    TABLES,
    Stored,
    check_samples,
    describe,
    load_results,
    save_steps,
    step_files,
)
from causalprobe.study.wording.summary import summary

ANALYSIS_FILES = (*step_files(*TABLES), "report.html")


@dataclass(frozen=True, repr=False, eq=False)
class Analysis(Published):
    comparisons: pd.DataFrame
    hypotheses: pd.DataFrame
    answers: pd.DataFrame
    assumptions: pd.DataFrame
    parameters: pd.DataFrame
    fit: Fit
    rivals: pd.DataFrame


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

    Example:
        analyze("data/samples.parquet", "runs/example").report
    """
    options = FitOptions(variant, priors, sensitivity, draws, seed)
    to = Destination(Path(out or default_folder(source)), source_paths(source), overwrite)
    to.check(ANALYSIS_FILES)
    means = open_samples(source)
    options.check(means)
    check_samples(to, means)
    compared, checked = compare_step(means, margins or Margins()), check_step(means, assumptions)
    samples = describe([means])
    note(text(opening(summary(Stored.of(samples, [compared, checked])))))
    note("That is from the paired tests. Fitting the regression.")
    fitted, fit_done = fit_step(means, options)
    steps = [compared, checked, fit_done]
    save_steps(to, samples, steps, lambda stage: write_report(load_results(stage), stage))
    return Analysis(
        **{
            name: compared.tables[name]
            for name in ("comparisons", "hypotheses", "answers", "rivals")
        },
        assumptions=checked.tables["assumptions"],
        parameters=fitted.parameters,
        fit=fitted,
        report=to.folder / "report.html",
        document=report_blocks(load_results(to.folder)),
        notes=fitted.notes,
    )
