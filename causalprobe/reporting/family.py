"""A family of paired tests, in words and as a table."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.files.results import Columns
from causalprobe.inference.deciding import times_the_data
from causalprobe.inference.estimates import Mean
from causalprobe.inference.families import FEW_LEVELS, Direction, Judged, judge_family
from causalprobe.inference.paired import Difference
from causalprobe.inference.reasons import Untestable, say
from causalprobe.inference.skew import wary
from causalprobe.reporting.blocks import (
    Block,
    Table,
    intervals,
    is_open,
    number,
    p_values,
    paragraph,
    skew_risks,
    verdicts,
)
from causalprobe.reporting.phrases import (
    coverage,
    listed,
    scope_sentences,
    skew_risk,
    what_would_decide,
)

SHOWN = 10
COLUMNS = Columns(
    labels=(),
    texts="verdict reason covers held_fixed skew_risk".split(),
    numbers="""
        estimate se df ci_low ci_high band_low band_high p_value p_adjusted units random_low
        random_high p_random p_t_ignoring_clusters p_wilcoxon_ignoring_clusters
        p_mcnemar_ignoring_clusters
    """.split(),
    any_label=True,
)
_CLAUSES = {
    Direction.HIGHER: "the simultaneous interval lies above 0",
    Direction.LOWER: "the simultaneous interval lies below 0",
    Direction.EQUIVALENT: "the simultaneous interval lies within the margin",
    Direction.INCONCLUSIVE: "the simultaneous interval includes 0",
}


def _reason(
    difference: Difference, judged: Judged, strata: str | None, margin: float | None
) -> str:
    estimate, problem = difference.estimate, difference.estimate.problem
    if problem and problem.cause in (Untestable.ONE_ITEM, Untestable.ONE_LEVEL):
        where = f"a level of {strata} has" if problem.facts["stratified"] else "there is"
        return f"{where} only one {problem.facts.get('factor', 'unit')}"
    if problem:
        return say(problem)
    clause = _CLAUSES[judged.verdict]
    if judged.verdict == Direction.INCONCLUSIVE:
        low, high = wary(estimate).interval()
        if low > 0 or high < 0:
            clause += ", although this test's own interval does not"
        elif margin is not None:
            clause += " and passes the margin"
    elif judged.within_margin and judged.verdict != Direction.EQUIVALENT:
        clause += ", but the effect is small: it is within the margin"
    if estimate is not difference.mean:
        units = f"in each level of {strata}, every unit" if strata else "every unit"
        clause += f"; {units} gave the same value, so the bound is the exact binomial one"
    return clause


def family_rows(
    differences: Sequence[Difference],
    unit: str,
    clusters: Sequence[str],
    strata: str | None = None,
    margin: float | None = None,
) -> pd.DataFrame:
    """The columns of tests.csv, with the tests judged as one family. `unit` is what an item is."""
    estimates = [wary(test.estimate) for test in differences]
    family = judge_family(estimates, margin)
    rows = []
    for test, estimate, judged in zip(differences, estimates, family, strict=True):
        mean = test.mean
        levels = (mean.levels or {unit: mean.n}) if mean.df > 0 else {}
        (ci_low, ci_high), (lowest, highest) = estimate.interval(), judged.simultaneous
        rows.append(
            {
                "estimate": estimate.value,
                "se": mean.se,
                "df": mean.df,
                "ci_low": ci_low,
                "ci_high": ci_high,
                "band_low": lowest,
                "band_high": highest,
                "p_value": estimate.p_two_sided(),
                "p_adjusted": judged.p_adjusted,
                "verdict": judged.verdict.value,
                "reason": _reason(test, judged, strata, margin),
                "units": mean.n,
                **coverage(levels, clusters),
                **test.conventional.columns("ignoring_clusters"),
                **skew_risk(mean),
            }
        )
    return pd.DataFrame(rows)


def factor_warnings(means: Sequence[Mean]) -> Iterator[str]:
    """One at most, since a long prompt may have dozens of slots."""
    fewest: dict[str, int] = {}
    for mean in (mean for mean in means if not mean.problem):
        for name, levels in mean.levels.items():
            if levels < fewest.get(name, FEW_LEVELS):
                fewest[name] = levels
    if fewest:
        (first, levels), *rest = fewest.items()
        others = [f"{name} ({count})" for name, count in rest]
        also = f" There are too few of {listed(others)} as well." if others else ""
        yield (
            f"{first} has only {levels} levels, too few to generalise over with confidence: if "
            f"they differ much, the intervals are too narrow. At least {FEW_LEVELS} are needed.{also}"
        )


def largest_first(tests: pd.DataFrame) -> pd.DataFrame:
    return tests.sort_values("estimate", key=abs, ascending=False, kind="stable")


def _shown(label: Any) -> str:
    """In quotation marks where its spaces could not be seen, as in the token ' the'."""
    text = "" if pd.isna(label) else str(label)
    return text if text == " ".join(text.split()) else repr(text)


def row_labels(tests: pd.DataFrame, by: Sequence[str]) -> dict[str, list[str]]:
    names = [*by, "condition"] if not by or tests["condition"].nunique() > 1 else by
    return {name: [_shown(label) for label in tests[name]] for name in names}


def _multiples(tests: pd.DataFrame, margin: float | None) -> np.ndarray:
    """A test is decided once its simultaneous interval excludes 0, or lies within the margin."""
    ends = tests[["estimate", "band_low", "band_high"]].to_numpy(float)
    of_sign = np.array([times_the_data(x, low, high, [0]) for x, low, high in ends])
    if margin is None:
        return of_sign
    within = [times_the_data(x, low, high, [-margin, margin]) for x, low, high in ends]
    return np.minimum(of_sign, np.where(abs(ends[:, 0]) < margin, within, np.inf))


def why_open(rows: pd.DataFrame, multiples: Sequence[float]) -> Iterator[str]:
    """What would decide these open verdicts; or, where more data would not, their commonest reason."""
    if (is_barred := np.isnan(multiples)).mean() < 0.5:
        yield from what_would_decide(multiples, rows["covers"].iloc[0])
    else:
        why = rows["reason"][is_barred].mode()[0].rpartition("; ")[2]
        yield f"That is {'mostly ' * (rows['reason'].nunique() > 1)}because {why}."


def unsettled(tests: pd.DataFrame, margin: float | None = None) -> Iterator[str]:
    if len(rows := tests[is_open(tests)]):
        yield f"{some(len(rows), len(tests))} inconclusive."
        yield from why_open(rows, _multiples(rows, margin).tolist())


def some(count: int, tests: int) -> str:
    """The start of a sentence."""
    if count == tests:
        return "It is" if tests == 1 else f"All {tests:,} are"
    return f"{count:,} of the {tests:,} {'is' if count == 1 else 'are'}"


def table(
    tests: pd.DataFrame,
    by: Sequence[str],
    effect: str,
    margin: float | None = None,
    name: str = "",
) -> Table:
    """With a `name`, it is a main table, which has only the largest effects and what decides them."""
    rows = largest_first(tests)
    columns = row_labels(rows, by) | {"Estimate [95%]": intervals(rows, "estimate")}
    if len(tests) > 1:
        simultaneous = rows[["band_low", "band_high"]].to_numpy(float)
        columns["Simultaneous"] = [f"[{number(low)}, {number(high)}]" for low, high in simultaneous]
    if "p_random" in rows:
        columns["Rank p"] = p_values(rows["p_random"])
    columns["Adjusted p"] = p_values(rows["p_adjusted"])
    if name:
        cut = f": the {SHOWN} largest of {len(tests):,}" * (len(tests) > SHOWN)
        cells = pd.DataFrame(columns).head(SHOWN)
        rows = rows.head(SHOWN)
        return Table(
            effect + cut, cells.assign(**verdicts(rows, _multiples(rows, margin))), name=name
        )
    columns |= verdicts(rows, _multiples(rows, margin)) | skew_risks(rows)
    for title in ("t", "Wilcoxon", "McNemar"):
        if (p := rows[f"p_{title.lower()}_ignoring_clusters"]).notna().any():
            columns[f"{title} p*"] = p_values(p)
    aside = ". Conventional tests (*) ignore clusters and the family, and decide nothing"
    return Table(effect + aside * any(x.endswith("p*") for x in columns), pd.DataFrame(columns))


def scope(rows: pd.DataFrame) -> list[Block]:
    """The note beneath a main table, about the first row that has an interval."""
    covered = rows[rows["covers"] != ""] if "covers" in rows else rows[:0]
    if covered.empty:
        return []
    differ = "The counts are the first row's." * (covered["covers"].nunique() > 1)
    return paragraph([*scope_sentences(covered.iloc[0].to_dict()), differ], "note")


METHOD = (
    "Each effect is a mean of differences within units. Its variance is a jackknife over the levels "
    "of each crossed factor, with corrections for skew. The simultaneous interval is "
    "Bonferroni's over the family, and decides the verdict. If the units share anything else that "
    "matters, the intervals are too narrow."
)
