"""The commands that analyse samples, and need no model."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import causalprobe as cp
from causalprobe.cli import options as o
from causalprobe.settings import EQUIVALENCE, POSTERIOR_DRAWS

if TYPE_CHECKING:
    from causalprobe.store.source import Samples

Draws = Annotated[int, Option("--posterior-draws", help="Posterior draws per chain.")]


def open_source(
    source: list[Path],
    out: Path | None,
    metric: str | None,
    match: str | None,
    reference: list[str] | None,
    clusters: list[str] | None,
    feature: str | None = None,
) -> "tuple[Samples, Path]":
    from causalprobe.workflows.opening import default_folder

    references = o.pairs(reference, "--reference", "identity=clean")
    samples = cp.Samples(
        source, metric, match, references, ",".join(clusters) if clusters else None, feature
    )
    return samples, out or default_folder(source)


def analyze(
    source: o.Source,
    out: o.Out = None,
    metric: o.Metric = None,
    match: o.TableMatch = None,
    reference: o.References = None,
    clusters: o.Clusters = None,
    feature: o.Feature = None,
    equivalence: o.Equivalence = EQUIVALENCE,
    variant: o.Variant = "relaxed",
    sensitivity: o.Sensitivity = False,
    draws: Draws = POSTERIOR_DRAWS,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Compare, check and fit, then write the report."""
    samples, out = open_source(source, out, metric, match, reference, clusters, feature)
    margins = cp.Margins(equivalence)
    print(
        cp.analyze(
            samples,
            out,
            margins=margins,
            variant=variant,
            sensitivity=sensitivity,
            draws=draws,
            seed=seed,
            overwrite=overwrite,
        )
    )


def compare(
    source: o.Source,
    out: o.Out = None,
    metric: o.Metric = None,
    match: o.TableMatch = None,
    reference: o.References = None,
    clusters: o.Clusters = None,
    feature: o.Feature = None,
    equivalence: o.Equivalence = EQUIVALENCE,
    by: o.By = None,
    against: Annotated[
        Path | None, Option(help="Another run or table, to test the differences.", metavar="OTHER")
    ] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Test each targeted arm against its references, and the hypotheses."""
    samples, out = open_source(source, out, metric, match, reference, clusters, feature)
    compared = cp.compare(
        samples,
        out,
        margins=cp.Margins(equivalence),
        by=",".join(by or ()),
        against=against and replace(samples, source=against),
        overwrite=overwrite,
    )
    print(f"{compared}\nWritten to {out}; answers.csv and comparisons.csv hold the rest.")


def check(
    source: o.Source,
    out: o.Out = None,
    metric: o.Metric = None,
    match: o.TableMatch = None,
    reference: o.References = None,
    clusters: o.Clusters = None,
    feature: o.Feature = None,
    by: o.By = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Test the assumptions A1–A7."""
    samples, out = open_source(source, out, metric, match, reference, clusters, feature)
    checked = cp.check(samples, out, by=",".join(by or ()), overwrite=overwrite)
    print(f"{checked}\nWritten to {out}.")


def fit(
    source: o.Source,
    out: o.Out = None,
    metric: o.Metric = None,
    match: o.TableMatch = None,
    reference: o.References = None,
    clusters: o.Clusters = None,
    feature: o.Feature = None,
    variant: o.Variant = "relaxed",
    sensitivity: o.Sensitivity = False,
    draws: Draws = POSTERIOR_DRAWS,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Fit A6 by Bayesian hierarchical regression."""
    samples, out = open_source(source, out, metric, match, reference, clusters, feature)
    print(
        cp.fit(
            samples,
            out,
            variant=variant,
            sensitivity=sensitivity,
            draws=draws,
            seed=seed,
            overwrite=overwrite,
        )
    )
    print(f"Written to {out}.")


def report(
    folder: Annotated[Path, Argument(help="A folder of results.", metavar="DIR")],
    out: o.Out = None,
    format: Annotated[str, Option(help="html, markdown or latex.")] = "html",
    overwrite: o.Overwrite = False,
) -> None:
    """Render stored results again, without refitting."""
    print(f"Report: {cp.report(folder, out, format=format, overwrite=overwrite)}")


COMMANDS = (analyze, compare, check, fit, report)
