"""`compare` and `check`: the paired tests and the assumptions. No torch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

import pandas as pd

from causalprobe.arguments import checks_types
from causalprobe.errors import InputError
from causalprobe.files.destination import Destination, optional_destination
from causalprobe.files.header import column_names
from causalprobe.progress import progress
from causalprobe.reporting.result import Result
from causalprobe.settings import POOLED
from causalprobe.study.analysis.assumptions.judging import Assumption, statement_table
from causalprobe.study.analysis.assumptions.paper import ASSUMPTIONS
from causalprobe.study.analysis.comparison_table import comparison_table, rival_table
from causalprobe.study.analysis.curves import curve_table
from causalprobe.study.analysis.differences import difference_table
from causalprobe.study.analysis.evidence import scopes
from causalprobe.study.analysis.findings import check_assumptions, find
from causalprobe.study.analysis.rules import Margins
from causalprobe.study.analysis.sizes import size_table
from causalprobe.study.analysis.words import word_table
from causalprobe.study.api.opening import (
    Folder,
    open_samples,
    source_paths,
    with_cautions,
)
from causalprobe.study.report import steps
from causalprobe.study.samples.means import ItemMeans
from causalprobe.study.samples.source import Source, item_means_by, level_name
from causalprobe.study.stored import (
    Step,
    Stored,
    check_samples,
    describe,
    save_steps,
    step_files,
)
from causalprobe.study.wording.plain import about
from causalprobe.study.wording.tables import worded, worded_answers, worded_rivals

Columns = str | Sequence[str]
EACH_ALONE = "Each level is analysed alone, so p-values are not corrected for the number of levels."


@dataclass(frozen=True, repr=False, eq=False)
class Comparisons(Result):
    comparisons: pd.DataFrame
    hypotheses: pd.DataFrame
    answers: pd.DataFrame
    spread: pd.DataFrame | None = None
    sizes: pd.DataFrame | None = None
    differences: pd.DataFrame | None = None  # with `against`
    rivals: pd.DataFrame | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Checks(Result):
    assumptions: pd.DataFrame


def compare_step(means: ItemMeans, margins: Margins, *, with_figures: bool = True) -> Step:
    findings = find(means, margins)
    made = {
        "comparisons": worded(comparison_table(findings.comparisons)),
        "rivals": worded_rivals(rival_table(findings.rivals)),
        "hypotheses": worded(findings.hypotheses),
        "answers": worded_answers(findings.answers, means.feature),
        "spread": worded(findings.spread),
        "sizes": worded(size_table(list(scopes(means, means.probability).values()))),
    }
    if with_figures:
        evidence = scopes(means, means.metric)
        made |= {
            "curves": curve_table(list(evidence.values())),
            "words": word_table(evidence[POOLED]),
        }
    covers = dict(findings.answers["covers"].iloc[0].levels)
    return Step("compare", made, {"margins": asdict(margins), "covers": covers})


def check_step(means: ItemMeans, assumptions: Sequence[Assumption]) -> Step:
    papers = (
        replace(a, statement=about(means.feature, a.statement), model=about(means.feature, a.model))
        for a in ASSUMPTIONS
    )
    everything = [*papers, *assumptions]
    checked = worded(check_assumptions(means, everything))
    return Step("check", {"assumptions": checked, "statements": statement_table(everything)})


@dataclass(frozen=True)
class _Levels:
    """The samples at each level of some columns; with no column, all of them at once."""

    by: Sequence[str]
    means: Mapping[tuple, ItemMeans] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Source, by: Columns, to: Destination | None) -> "_Levels":
        if not (columns := column_names(by)):
            means: dict[tuple, ItemMeans] = {(): open_samples(source)}
        elif isinstance(source, ItemMeans):
            raise InputError("by needs the table itself, not its item means.")
        else:
            means = {x: with_cautions(own) for x, own in item_means_by(source, columns).items()}
        if to:
            check_samples(to, next(iter(means.values())))
        return cls(columns, means)

    @property
    def notes(self) -> list[str]:
        """One that holds at only some levels names them."""
        notes = [EACH_ALONE] if self.by else []
        for level, means in self.means.items():
            for text in means.notes:
                everywhere = all(text in other.notes for other in self.means.values())
                notes.append(text if everywhere else f"At {level_name(self.by, level)}: {text}")
        return list(dict.fromkeys(notes))

    def step(self, analyse: Callable[[ItemMeans], Step]) -> Step:
        if not self.by:
            return analyse(self.means[()])
        parts: dict[str, list[pd.DataFrame]] = {}
        with progress(f"Analysing each {', '.join(self.by)}", len(self.means)) as advance:
            for level, means in self.means.items():
                step = analyse(means)
                for name, table in step.tables.items():
                    if taken := [column for column in self.by if column in table]:
                        raise InputError(f"The results have a column {taken[0]}, so --by cannot.")
                    own = pd.DataFrame([level] * len(table), table.index, list(self.by))
                    parts.setdefault(name, []).append(pd.concat([own, table], axis=1))
                advance(1)
        joined = {name: pd.concat(own, ignore_index=True) for name, own in parts.items()}
        return Step(step.name, joined, step.details)

    def save(self, to: Destination | None, step: Step) -> Stored:
        samples = describe(list(self.means.values()), self.by)
        if to:
            save_steps(to, samples, [step])
        return Stored.of(samples, [step])


@checks_types
def compare(
    source: Source,
    out: Folder | None = None,
    *,
    margins: Margins | None = None,
    by: Columns = (),
    against: Source | None = None,
    overwrite: bool = False,
) -> Comparisons:
    """The rules of §3.3, the hypotheses of §3.5 and the answers to Q1 and Q2.

    `by` analyses each level of some columns, such as a layer. `against` tests α, γ and the α ratios
    against another run's. With `out`, writes comparisons.csv and the other tables there.

    Example:
        compare("runs/quick").answers
    """
    if against is not None and column_names(by):
        raise InputError("Give --by or --against, not both.")
    files = step_files("compare") + ([] if against is None else ["differences.csv"])
    to = optional_destination(out, files, source_paths(source, against), overwrite)
    levels = _Levels.of(source, by, to)
    other = None if against is None else open_samples(against)
    step = levels.step(
        lambda means: compare_step(means, margins or Margins(), with_figures=bool(to))
    )
    made, notes = dict(step.tables), levels.notes
    if other is not None:
        made["differences"] = worded(difference_table(levels.means[()], other))
        notes += (f"In the other run: {text}" for text in other.notes if text not in notes)
    stored = levels.save(to, Step(step.name, made, step.details))
    return Comparisons(
        made["comparisons"],
        made["hypotheses"],
        made["answers"],
        made["spread"],
        made["sizes"],
        made.get("differences"),
        made["rivals"],
        document=list(steps.compared(stored)),
        notes=notes,
    )


@checks_types
def check(
    source: Source,
    out: Folder | None = None,
    *,
    assumptions: Sequence[Assumption] = (),
    by: Columns = (),
    overwrite: bool = False,
) -> Checks:
    """Test A1–A7, and any further `assumptions`. With `out`, writes assumptions.csv there.

    Example:
        check("runs/quick").assumptions
    """
    to = optional_destination(out, step_files("check"), source_paths(source), overwrite)
    levels = _Levels.of(source, by, to)
    step = levels.step(lambda means: check_step(means, assumptions))
    document = list(steps.checked(levels.save(to, step)))
    return Checks(step.tables["assumptions"], notes=levels.notes, document=document)
