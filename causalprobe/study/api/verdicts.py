"""`compare` and `check`: the paired tests and the assumptions. No torch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import pandas as pd

from causalprobe.arguments import checks_types
from causalprobe.errors import InputError
from causalprobe.files.destination import Destination, optional_destination
from causalprobe.files.header import column_names
from causalprobe.progress import tracked
from causalprobe.reporting.result import Result
from causalprobe.settings import POOLED
from causalprobe.study.analysis import differences, hypotheses
from causalprobe.study.analysis.assumptions.judging import COLUMNS, Assumption
from causalprobe.study.analysis.assumptions.paper import ASSUMPTIONS
from causalprobe.study.analysis.comparison_table import comparison_table, rival_table
from causalprobe.study.analysis.curves import curve_table
from causalprobe.study.analysis.evidence import headline, scopes
from causalprobe.study.analysis.findings import check_assumptions, find
from causalprobe.study.analysis.rows import table
from causalprobe.study.analysis.rules import Margins
from causalprobe.study.analysis.sizes import size_table
from causalprobe.study.analysis.words import word_table
from causalprobe.study.api.opening import Folder, open_samples, source_paths, with_cautions
from causalprobe.study.report import steps
from causalprobe.study.samples.means import ItemMeans
from causalprobe.study.samples.source import Source, item_means, item_means_by, level_name
from causalprobe.study.stored import Step, Stored, check_samples, describe, save_steps, step_files
from causalprobe.study.wording.answers import answer_table
from causalprobe.study.wording.plain import about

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


def compare_step(
    means: ItemMeans, margins: Margins, other: ItemMeans | None = None, *, with_figures: bool = True
) -> Step:
    found, evidence = find(means, margins), scopes(means, means.metric)
    made = {
        "comparisons": comparison_table(found.comparisons),
        "rivals": rival_table(found.rivals),
        "hypotheses": table(found.slopes, hypotheses.COLUMNS),
        "answers": answer_table(found.answers, headline(evidence)),
        "spread": found.spread,
        "sizes": size_table(e.on(means.probability) for e in evidence.values()),
    }
    if with_figures:
        made |= {"curves": curve_table(evidence.values()), "words": word_table(evidence[POOLED])}
    if other:
        made["differences"] = table(differences.between(means, other), differences.COLUMNS)
    return Step("compare", made, {"margins": asdict(margins), "covers": headline(evidence).levels})


def check_step(means: ItemMeans, assumptions: Sequence[Assumption]) -> Step:
    papers = (
        replace(a, statement=about(means.feature, a.statement), model=about(means.feature, a.model))
        for a in ASSUMPTIONS
    )
    everything = [*papers, *assumptions]
    statements = pd.DataFrame(
        [(a.name, a.statement, a.model, " ".join(a.supports)) for a in everything],
        columns=["assumption", "statement", "model", "supports"],
    )
    if len(twice := statements["assumption"][statements["assumption"].duplicated()]):
        raise InputError(f"Two assumptions are named {twice.iloc[0]}.")
    checked = table(check_assumptions(means, everything), COLUMNS)
    return Step("check", {"assumptions": checked, "statements": statements})


def _with_level(step: Step, by: Sequence[str], level: tuple) -> dict[str, pd.DataFrame]:
    """Its tables, led by the columns of `by`."""
    if taken := [name for name in by if any(name in own for own in step.tables.values())]:
        raise InputError(f"The results have a column {taken[0]}, so --by cannot.")
    return {
        name: pd.DataFrame([level] * len(own), own.index, by).join(own)
        for name, own in step.tables.items()
    }


def _at_each_level(
    analyse: Callable[[ItemMeans], Step], source: Source, by: Sequence[str], to: Destination | None
) -> tuple[dict[str, pd.DataFrame], dict[str, Stored]]:
    """The tables, and each level's own results by its name. With no `by`, there is one, with no name."""
    if by and isinstance(source, ItemMeans):
        raise InputError("by needs the table itself, not its item means.")
    means = item_means_by(source, by) if by else {(): item_means(source)}
    means = {level: with_cautions(own) for level, own in means.items()}
    if to:
        check_samples(to, next(iter(means.values())))
    parts, levels = [], {}
    each = tracked(f"Analysing each {', '.join(by)}", means.items()) if by else means.items()
    for level, own in each:
        step = analyse(own)
        parts.append(_with_level(step, by, level))
        levels[level_name(by, level)] = Stored.of(describe([own]), [step])
    made = {name: pd.concat([x[name] for x in parts], ignore_index=True) for name in step.tables}
    if to:
        save_steps(to, describe(list(means.values()), by), [replace(step, tables=made)])
    return made, levels


def _notes(levels: Mapping[str, Stored]) -> list[str]:
    """One that holds at only some levels names them."""
    notes = [] if "" in levels else [EACH_ALONE]
    for name, own in levels.items():
        for text in own.samples["notes"]:
            everywhere = all(text in other.samples["notes"] for other in levels.values())
            notes.append(text if everywhere else f"At {name}: {text}")
    return list(dict.fromkeys(notes))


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
    margins, other = margins or Margins(), None if against is None else open_samples(against)
    analyse = partial(compare_step, margins=margins, other=other, with_figures=bool(to))
    made, levels = _at_each_level(analyse, source, column_names(by), to)
    notes = _notes(levels)
    if other:
        notes += [f"In the other run: {text}" for text in other.notes if text not in notes]
    shown = {name: own for name, own in made.items() if name not in ("curves", "words")}
    return Comparisons(**shown, document=list(steps.compared(levels)), notes=notes)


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
    analyse = partial(check_step, assumptions=assumptions)
    made, levels = _at_each_level(analyse, source, column_names(by), to)
    return Checks(made["assumptions"], notes=_notes(levels), document=list(steps.checked(levels)))
