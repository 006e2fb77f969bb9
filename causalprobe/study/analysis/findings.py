"""All that `compare` and `check` conclude from one table, with every guard applied."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from causalprobe.inference.claims import Shown
from causalprobe.inference.reasons import Reason
from causalprobe.progress import tracked
from causalprobe.study.analysis.answers import answers
from causalprobe.study.analysis.assumptions.judging import Assumption, judge
from causalprobe.study.analysis.cautions import pulls_backwards
from causalprobe.study.analysis.comparisons import Comparison, apply_rule
from causalprobe.study.analysis.evidence import headline, scopes
from causalprobe.study.analysis.hypotheses import judge_slopes
from causalprobe.study.analysis.rows import Row, objection, withhold_contradicted
from causalprobe.study.analysis.rules import GAP, RIVAL, RULES, Margins
from causalprobe.study.analysis.spread import note_fragile, spread_table
from causalprobe.study.analysis.verdicts import Change
from causalprobe.study.samples.means import ItemMeans
from causalprobe.study.wording.answers import Answer, withheld
from causalprobe.study.wording.reasons import Compared


@dataclass(frozen=True)
class Findings:
    comparisons: list[Comparison]
    rivals: list[Comparison]
    slopes: list[Row]
    answers: dict[str, Answer]
    spread: pd.DataFrame


def _parts(means: ItemMeans) -> Iterable[tuple[str, ItemMeans]]:
    return tracked(f"Checking each {', '.join(means.mixed)}", means.parts.items())


def find(means: ItemMeans, margins: Margins, *, with_spread: bool = True) -> Findings:
    by_name = scopes(means, means.metric)
    evidence, main = list(by_name.values()), headline(by_name)
    parts = {level: find(part, margins, with_spread=False) for level, part in _parts(means)}
    comparisons = [c for rule in RULES for c in apply_rule(rule, evidence, margins)]
    rivals = apply_rule(RIVAL, evidence, margins, by_radius=False)
    of_gap = judge_slopes(evidence, "gap")
    slopes = [*of_gap, *judge_slopes(evidence, "M")]

    tested = [(c, c.outcome.difference) for c in (*comparisons, *rivals) if c.outcome]
    for c, difference in tested:
        if factor := difference.dominant:
            levels = difference.levels[factor]
            c.reasons += (Reason(Compared.DOMINATED, factor=factor, levels=levels),)
    # A negative pull leaves its dataset no verdict on α, and a negative pooled one leaves none at all.
    backwards = {e.dataset for e in evidence if pulls_backwards(e)}
    rows = [*(c for c, _ in tested), *slopes]
    for row in rows:
        if backwards & {row.key[0], main.dataset}:
            row.withhold(Reason(Compared.NEGATIVE_PULL))
    of_parts = {level: [*x.comparisons, *x.rivals, *x.slopes] for level, x in parts.items()}
    withhold_contradicted(rows, means, of_parts)

    gaps = [c for c in comparisons if c.rule is GAP]
    primary = [c for c in gaps if c.primary]
    spread = spread_table(primary if with_spread else [], main, margins)
    if means.mixed or main.dataset in backwards:  # these would be the verdicts just withheld
        unsettled = spread["intervention"].isin([c.intervention for c in primary if c.is_open])
        spread.loc[unsettled, "verdict_without"] = Change.INCONCLUSIVE.value
    note_fragile(primary, spread)

    found = answers(main, gaps, [x for x in of_gap if x.key[0] == main.dataset], spread, margins)
    for part, (verdict, *_) in found.items():
        agreeing = (verdict, Shown.UNDECIDED)
        against = [name for name, x in parts.items() if x.answers[part].verdict not in agreeing]
        if verdict != Shown.UNDECIDED and (reason := objection(means, verdict, against)):
            found[part] = withheld(reason)
    return Findings(comparisons, rivals, slopes, found, spread)


def check_assumptions(means: ItemMeans, assumptions: Sequence[Assumption]) -> list[Row]:
    evidence = scopes(means, means.probability).values()
    rows = [row for e in evidence for assumption in assumptions for row in judge(assumption, e)]
    parts = {level: check_assumptions(part, assumptions) for level, part in _parts(means)}
    withhold_contradicted(rows, means, parts)
    return rows
