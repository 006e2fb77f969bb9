"""The commands that analyse samples, and need no model."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

import causalprobe as cp
from causalprobe.cli import options
from causalprobe.study.command.options import By, Equivalence, PosteriorOptions, SourceOptions
from causalprobe.study.settings import EQUIVALENCE


def analyze(
    source: SourceOptions,
    posterior: PosteriorOptions,
    equivalence: Equivalence = EQUIVALENCE,
    overwrite: options.Overwrite = False,
) -> None:
    """Compare, check and fit, then write the report."""
    margins = cp.Margins(equivalence)
    analysis = cp.analyze(
        source.samples, source.folder, margins=margins, **vars(posterior), overwrite=overwrite
    )
    print(analysis)


def compare(
    source: SourceOptions,
    equivalence: Equivalence = EQUIVALENCE,
    by: By = None,
    against: Annotated[
        Path | None, Option(help="Another run or table, to test the differences.", metavar="OTHER")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Test each targeted arm against its references, and the hypotheses."""
    compared = cp.compare(
        source.samples,
        source.folder,
        margins=cp.Margins(equivalence),
        by=",".join(by or ()),
        against=against and replace(source.samples, source=against),
        overwrite=overwrite,
    )
    print(f"{compared}\nWritten to {source.folder}; answers.csv and comparisons.csv hold the rest.")


def check(source: SourceOptions, by: By = None, overwrite: options.Overwrite = False) -> None:
    """Test the assumptions A1–A7."""
    checked = cp.check(source.samples, source.folder, by=",".join(by or ()), overwrite=overwrite)
    print(f"{checked}\nWritten to {source.folder}.")


def fit(
    source: SourceOptions, posterior: PosteriorOptions, overwrite: options.Overwrite = False
) -> None:
    """Fit A6 by Bayesian hierarchical regression."""
    fitted = cp.fit(source.samples, source.folder, **vars(posterior), overwrite=overwrite)
    print(f"{fitted}\nWritten to {source.folder}.")
