"""`compare`, `check`, `fit`, `report` and `analyze`: everything after sampling. No torch."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from causalprobe.arms import POOLED
from causalprobe.progress import note
from causalprobe.reporting import tables
from causalprobe.reporting.blocks import Block, Text
from causalprobe.reporting.render import FORMATS, Printable, write_document
from causalprobe.reporting.wording import say, worded, worded_answers
from causalprobe.settings import POSTERIOR_DRAWS, in_range, one_of
from causalprobe.store.layout import exclusive
from causalprobe.store.results import check_destination, load_results, save_step
from causalprobe.store.source import Samples, Source, item_means
from causalprobe.study.answers import answer_table
from causalprobe.study.assumptions.judging import Assumption, assumption_table, statement_table
from causalprobe.study.assumptions.paper import ASSUMPTIONS
from causalprobe.study.bayes.priors import Priors
from causalprobe.study.comparison_table import comparison_table
from causalprobe.study.comparisons import apply_rule
from causalprobe.study.curves import curve_table
from causalprobe.study.evidence import Evidence, headline, scopes
from causalprobe.study.hypotheses import hypothesis_table
from causalprobe.study.rules import RULES, Margins
from causalprobe.study.scales import confirmed
from causalprobe.study.verdicts import (
    Answer,
    Change,
    Slope,
)
from causalprobe.study.words import word_table

Folder = str | os.PathLike[str]
VARIANTS = ("relaxed", "literal")


def _warnings(notes: Sequence[str]) -> list[Block]:
    return [Text(text, "warning") for text in notes]


@dataclass(frozen=True, repr=False, eq=False)
class Comparisons(Printable):
    comparisons: pd.DataFrame
    hypotheses: pd.DataFrame
    answers: pd.DataFrame
    notes: list[str]

    def _blocks(self) -> list[Block]:
        primary = self.comparisons[self.comparisons["primary"].astype(bool)]
        blocks = [*_warnings(self.notes), tables.answers(self.answers)]
        if len(primary):
            blocks.append(tables.comparisons(primary, "Primary comparisons", reasons=False))
        return [*blocks, Text("These rest on assumptions, which `check` tests.")]


@dataclass(frozen=True, repr=False, eq=False)
class Checks(Printable):
    assumptions: pd.DataFrame
    notes: list[str]
    _dataset: str

    def _blocks(self) -> list[Block]:
        table = self.assumptions
        rows = table[(table["check"] == "overall") & (table["dataset"] == self._dataset)]
        return [
            *_warnings(self.notes),
            tables.checks(rows, f"Assumptions for {tables.scope(self._dataset)}", folded=False),
        ]


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Printable):
    parameters: pd.DataFrame
    predictive: pd.DataFrame
    sensitivity: pd.DataFrame
    posterior: Any  # an xarray.DataTree, or None if nothing could be fitted
    diagnostics: dict[str, Any]
    notes: list[str]
    _dataset: str

    @property
    def converged(self) -> bool:
        return bool(self.diagnostics["converged"])

    def _blocks(self) -> list[Block]:
        table = self.parameters
        rows = table[
            (table["dataset"] == self._dataset) & ~table["parameter"].isin(["Delta", "alpha_arm"])
        ]
        return [
            *_warnings(self.notes),
            tables.parameters(rows, f"A6 for {tables.scope(self._dataset)}"),
        ]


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


def default_folder(source: Source) -> Path:
    """A run's own folder; for a table, `runs/` and its name."""
    source = source.source if isinstance(source, Samples) else source
    if not isinstance(source, str | os.PathLike):
        return Path("runs", "analysis")
    path = Path(source)
    if (path.parent / "manifest.json").exists() and path.name == "samples":
        return path.parent
    return path if path.is_dir() else Path("runs", path.name.split(".")[0] or "analysis")


def _verdicts(
    evidence: dict[str, Evidence], margins: Margins
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    everything, main = list(evidence.values()), headline(evidence)
    means = main.means
    comparisons = comparison_table(
        [c for rule in RULES for c in apply_rule(rule, everything, main, margins)]
    )
    hypotheses = hypothesis_table(everything, main)
    if main.outcome == means.probability:
        return comparisons, hypotheses, answer_table(main, main, comparisons, hypotheses)
    on_prob = _verdicts(scopes(means, means.probability), margins)
    comparisons = confirmed(comparisons, on_prob[0], Change.INCONCLUSIVE)
    hypotheses = confirmed(hypotheses, on_prob[1], Slope.INCONCLUSIVE)
    answers = answer_table(main, replace(main, outcome=means.probability), comparisons, hypotheses)
    return comparisons, hypotheses, confirmed(answers, on_prob[2], Answer.UNDECIDED)


def compare(
    source: Source, out: Folder | None = None, *, margins: Margins | None = None
) -> Comparisons:
    """The rules of §3.3, the hypotheses of §3.5 and the answers to Q1 and Q2.

    With `out`, writes comparisons.csv, hypotheses.csv and answers.csv there.
    """
    means, margins = item_means(source), margins or Margins()
    evidence = scopes(means, means.metric)
    comparisons, hypotheses, answers = _verdicts(evidence, margins)
    comparisons, hypotheses, answers = (
        worded(comparisons),
        worded(hypotheses),
        worded_answers(answers),
    )
    if out is not None:
        everything = list(evidence.values())
        made = {"comparisons": comparisons, "hypotheses": hypotheses, "answers": answers}
        made |= {"curves": curve_table(everything), "words": word_table(evidence[POOLED])}
        save_step(Path(out), "compare", means, made, {"margins": asdict(margins)})
    return Comparisons(comparisons, hypotheses, answers, means.notes)


def check(
    source: Source, out: Folder | None = None, *, assumptions: Sequence[Assumption] = ()
) -> Checks:
    """Test A1–A7, and any further `assumptions`. With `out`, writes assumptions.csv there."""
    means, everything = item_means(source), [*ASSUMPTIONS, *assumptions]
    evidence = scopes(means, means.probability)
    table = worded(assumption_table(everything, list(evidence.values())))
    if out is not None:
        save_step(
            Path(out),
            "check",
            means,
            {"assumptions": table, "statements": statement_table(everything)},
            {},
        )
    return Checks(table, means.notes, headline(evidence).dataset)


def fit(
    source: Source,
    out: Folder | None = None,
    *,
    variant: str = "relaxed",
    priors: Priors | None = None,
    sensitivity: bool = False,
    draws: int = POSTERIOR_DRAWS,
    seed: int = 0,
) -> Fit:
    """Fit A6 by hierarchical regression. With `out`, writes parameters.csv and posterior.nc there.

    The other variant is fitted too, for comparison; `sensitivity` adds priors half and twice as
    wide. `draws` is per chain.
    """
    one_of("variant", variant, VARIANTS)
    in_range("draws", draws, 10, 100_000)
    in_range("seed", seed, 0, 2**32 - 1)
    means = item_means(source)
    if out is not None:
        check_destination(Path(out), means)
    from causalprobe.study.bayes.fitting import fit_and_criticise  # PyMC is slow to import

    evidence = scopes(means, means.probability)
    main, made, details, cautions = fit_and_criticise(
        evidence, variant, priors or Priors(), sensitivity=sensitivity, draws=draws, seed=seed
    )
    posterior, warnings = main.tree(), [say(caution) for caution in cautions]
    made["parameters"] = worded(made["parameters"])
    if "reason" in details:
        details["reason"] = say(details["reason"])
    if out is not None:
        save_step(Path(out), "fit", means, made, details | {"warnings": warnings}, posterior)
    return Fit(
        made["parameters"],
        made["predictive"],
        made["sensitivity"],
        posterior,
        details,
        [*warnings, *means.notes],
        headline(evidence).dataset,
    )


def report(folder: Folder, out: Folder | None = None, *, format: str = "html") -> Path:
    """Render the results stored in `folder`, without refitting, as html, markdown or latex."""
    from causalprobe.reporting.sections import report_blocks, title  # matplotlib is slow to import

    one_of("format", format, tuple(FORMATS))
    stored, destination = load_results(Path(folder)), Path(out or folder)
    note("Drawing the report.")
    with exclusive(destination, "results"):
        return write_document(report_blocks(stored), title(stored), destination, format)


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
) -> Analysis:
    """`compare`, `check`, `fit` and `report`, into `out`: by default the run's own folder."""
    one_of("variant", variant, VARIANTS)
    folder, means = Path(out or default_folder(source)), item_means(source)
    compared = compare(means, folder, margins=margins)
    checked = check(means, folder, assumptions=assumptions)
    fitted = fit(
        means,
        folder,
        variant=variant,
        priors=priors,
        sensitivity=sensitivity,
        draws=draws,
        seed=seed,
    )
    path = report(folder)
    summary = [
        *_warnings(fitted.notes),
        tables.answers(compared.answers, load_results(folder).violated()),
        checked._blocks()[-1],
        fitted._blocks()[-1],
        Text(f"Report: {path}"),
    ]
    return Analysis(
        compared.comparisons,
        compared.hypotheses,
        compared.answers,
        checked.assumptions,
        fitted.parameters,
        fitted,
        path,
        summary,
    )
