"""All that `compare` and `check` conclude from one table, with every guard applied."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import pandas as pd

from causalprobe.inference.reasons import Reason
from causalprobe.progress import progress
from causalprobe.study.analysis import mixtures
from causalprobe.study.analysis.answers import answer_table
from causalprobe.study.analysis.assumptions.judging import Assumption, assumption_table
from causalprobe.study.analysis.cautions import pulls_backwards
from causalprobe.study.analysis.comparisons import Comparison, apply_rule
from causalprobe.study.analysis.evidence import Evidence, headline, scopes
from causalprobe.study.analysis.hypotheses import hypothesis_table
from causalprobe.study.analysis.rivals import RIVAL
from causalprobe.study.analysis.rules import GAP, RULES, Margins
from causalprobe.study.analysis.spread import note_fragile, spread_table
from causalprobe.study.analysis.verdicts import Answer, Change, Slope, Support
from causalprobe.study.samples.means import ItemMeans
from causalprobe.study.wording.answers import Found
from causalprobe.study.wording.reasons import Compared

Analysed = TypeVar("Analysed")


@dataclass(frozen=True)
class Findings:
    comparisons: list[Comparison]
    rivals: list[Comparison]
    hypotheses: pd.DataFrame
    answers: pd.DataFrame
    spread: pd.DataFrame


def _of_parts(means: ItemMeans, analyse: Callable[[ItemMeans], Analysed]) -> dict[str, Analysed]:
    results = {}
    with progress(f"Checking each {', '.join(means.mixed)}", len(means.parts)) as advance:
        for level, part in means.parts.items():
            results[level] = analyse(part)
            advance(1)
    return results


def _backwards(evidence: dict[str, Evidence]) -> list[str]:
    """The datasets that get no verdict on α: all, if the pooled pull is negative."""
    if pulls_backwards(headline(evidence)):
        return list(evidence)
    return [name for name, e in evidence.items() if pulls_backwards(e)]


def _note_dominant(c: Comparison) -> None:
    if c.outcome and (factor := c.outcome.difference.dominant):
        levels = c.outcome.difference.levels[factor]
        c.reasons += (Reason(Compared.DOMINATED, factor=factor, levels=levels),)


def find(means: ItemMeans, margins: Margins, *, with_spread: bool = True) -> Findings:
    evidence = scopes(means, means.metric)
    everything, main = list(evidence.values()), headline(evidence)
    parts = _of_parts(means, lambda part: find(part, margins, with_spread=False))
    backwards, negative = _backwards(evidence), Reason(Compared.NEGATIVE_PULL)

    comparisons = [c for rule in RULES for c in apply_rule(rule, everything, main, margins)]
    rivals = apply_rule(RIVAL, everything, main, margins, by_radius=False)
    for c in (*comparisons, *rivals):
        _note_dominant(c)
        if c.evidence.dataset in backwards and c.outcome:
            c.withhold(negative)
    of_parts = {level: [*part.comparisons, *part.rivals] for level, part in parts.items()}
    mixtures.withhold_comparisons([*comparisons, *rivals], means, of_parts, margins)
    primary = [c for c in comparisons if c.primary and c.rule is GAP]
    spread = spread_table(primary if with_spread else [], main, margins)
    if means.mixed or main.dataset in backwards:  # these would be the verdicts just withheld
        withheld = [c.intervention for c in primary if c.verdict == Change.INCONCLUSIVE]
        spread.loc[spread["intervention"].isin(withheld), "verdict_without"] = Change.INCONCLUSIVE
    note_fragile(primary, spread)

    hypotheses = hypothesis_table(everything, main)
    for row in hypotheses.index[hypotheses["dataset"].isin(backwards)]:
        hypotheses.at[row, "verdict"] = Slope.INCONCLUSIVE
        hypotheses.at[row, "reason"] = (negative,)
    hypotheses = mixtures.uncontradicted(
        hypotheses,
        means,
        {level: part.hypotheses for level, part in parts.items()},
        ["dataset", "distance", "outcome"],
        [Slope.INCONCLUSIVE],
    )
    answers = mixtures.uncontradicted(
        answer_table(main, comparisons, hypotheses, spread, margins),
        means,
        {level: part.answers for level, part in parts.items()},
        ["part"],
        [Answer.UNDECIDED],
        lambda reason: Reason(Found.WITHHELD, why=reason),
    )
    return Findings(comparisons, rivals, hypotheses, answers, spread)


def check_assumptions(means: ItemMeans, assumptions: Sequence[Assumption]) -> pd.DataFrame:
    return mixtures.uncontradicted(
        assumption_table(assumptions, list(scopes(means, means.probability).values())),
        means,
        _of_parts(means, lambda part: check_assumptions(part, assumptions)),
        ["dataset", "assumption", "check"],
        [Support.INCONCLUSIVE, Support.UNTESTABLE],
    )
