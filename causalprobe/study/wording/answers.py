"""The questions, and the sentences of evidence behind each answer."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import mode
from typing import NamedTuple

import pandas as pd

from causalprobe.inference.claims import Shown
from causalprobe.inference.estimates import Estimate
from causalprobe.inference.reasons import Reason, say
from causalprobe.reporting.phrases import counted, listed, with_interval
from causalprobe.study.analysis.comparisons import Comparison
from causalprobe.study.analysis.contrasts import SHARE_MARGIN
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.analysis.hypotheses import HYPOTHESES
from causalprobe.study.analysis.spread import most_influential
from causalprobe.study.analysis.verdicts import Change
from causalprobe.study.wording import plain
from causalprobe.study.wording.reasons import Compared, level_named

QUESTIONS = {
    "q1-changes": "Does position in the subspace change α?",
    "q1-predicted": "Does it change α as §3.5 predicts?",
    "q1-specific": "Is α higher toward the subject than toward another noun?",
    "q1-special": "Does it beat a random subspace, and give a higher α than principal components?",
    "q2-readable": "Can number be read from the subspace?",
    "q2-used": "Does the model use the number held there?",
}
ALL_SMALL = "Every change is within the margins."
NONE_LARGE = "No change is shown beyond the margins."
PERHAPS_LARGE = "At some radius or in some dataset it changes, perhaps beyond the margins."
EITHER = "the interval allows both answers"
_CHANGES = {
    Change.LOWER: "lower under",
    Change.HIGHER: "higher under",
    Change.EQUIVALENT: "equivalent under",
    Change.INCONCLUSIVE: "not settled for",
}
_STATES = {Shown.YES: "Borne out", Shown.NO: "Contradicted", Shown.UNDECIDED: "Not settled"}


class Answer(NamedTuple):
    verdict: Shown
    evidence: list[str]  # sentences
    why: str = EITHER  # it is undecided, if it is, in plain words


def answer_table(answers: Mapping[str, Answer], e: Evidence) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "dataset": e.dataset,
            "part": part,
            "question": plain.about(e.means.feature, QUESTIONS[part]),
        }
        | {"answer": verdict.value, "sentence": " ".join(evidence)}
        | e.covers
        | {"why_undecided": why if verdict == Shown.UNDECIDED else ""}
        for part, (verdict, evidence, why) in answers.items()
    )


def sentence(reason: Reason) -> str:
    clause = say(reason)
    return f"{clause[0].upper()}{clause[1:]}."


def untestable(why: Reason) -> Answer:
    return Answer(Shown.UNDECIDED, [f"This cannot be tested: {say(why)}."], plain.obstacle(why))


def withheld(why: Reason, *evidence: str) -> Answer:
    return Answer(Shown.UNDECIDED, [*evidence, sentence(why)], plain.obstacle(why))


def _with_ratio(c: Comparison) -> str:
    if not c.ratio or c.ratio.problem:
        return c.intervention
    low, high = c.ratio.interval()
    return f"{c.intervention} (×{c.ratio.value:.2f}, {low:.2f} to {high:.2f})"


def changes(primary: Sequence[Comparison]) -> str:
    parts = [
        f"{phrase} {listed(arms)}"
        for change, phrase in _CHANGES.items()
        if (arms := [_with_ratio(c) for c in primary if c.verdict == change])
    ]
    return f"Against a random move of the same length, α is {'; '.join(parts)}."


def _where(comparisons: Sequence[Comparison]) -> Iterator[str]:
    if radii := sum(c.radii is not None for c in comparisons):
        yield f"at {counted(radii, 'radius', 'radii')}"
    if datasets := len(comparisons) - radii:
        yield f"in {counted(datasets, 'dataset')}"


def hidden_by_pooling(comparisons: Sequence[Comparison]) -> str:
    grouped: dict[Change, dict[str, list[Comparison]]] = {}
    for c in sorted(comparisons, key=lambda c: (c.verdict, c.intervention)):
        grouped.setdefault(Change(c.verdict), {}).setdefault(c.intervention, []).append(c)
    parts = (
        f"{_CHANGES[change]} {listed(f'{arm} ({listed(_where(own))})' for arm, own in arms.items())}"
        for change, arms in grouped.items()
    )
    return f"Pooling hides that α is {'; '.join(parts)}."


def _in_log_odds(primary: Sequence[Comparison], depends: int) -> Iterator[str]:
    on_logit = [o.ratio for c in primary if (o := c.by_scale.get("logit"))]
    if ratios := [ratio.value for ratio in on_logit if ratio and not ratio.problem]:
        low, high = min(ratios), max(ratios)
        span = f"run from ×{low:.2f} to ×{high:.2f}" if low < high else f"are ×{low:.2f}"
        aside = f"; for {counted(depends, 'arm')} the verdict depends on the scale"
        yield f"In log-odds the gaps' ratios {span}{aside if depends else ''}."


def with_remarks(
    answer: Answer,
    primary: Sequence[Comparison],
    spread: pd.DataFrame,
    obstacle: Reason | None = None,
) -> Answer:
    """With what a reader must know to see why the primary rows are as they are."""
    reasons = [reason for c in primary for reason in c.reasons]
    depends = sum(reason.cause is Compared.DEPENDS_ON_SCALE for reason in reasons)
    evidence, differ = [*answer.evidence, *_in_log_odds(primary, depends)], ""
    if dominated := [reason for reason in reasons if reason.cause is Compared.DOMINATED]:
        factor = mode(reason.facts["factor"] for reason in dominated)
        commonest = next(reason for reason in dominated if reason.facts["factor"] == factor)
        evidence.append(sentence(commonest))
        noun = plain.LEVELS.get(factor, f"{factor} level")
        differ = f"the {counted(commonest.facts['levels'], noun)} differ widely"
    if (row := most_influential(primary, spread)) is not None:
        evidence.append(
            f"Without the {row['items']:,} items of {level_named(row['factor'], row['level'])}, "
            f"{row['intervention']}'s ratio goes from {row['ratio']:.2f} to {row['ratio_without']:.2f}."
        )
    first = {reason.cause: reason for reason in reversed(reasons)}
    mixed = first.get(Compared.CONTRADICTED) or first.get(Compared.UNCHECKED_MIXTURE)
    evidence += [sentence(reason) for reason in (first.get(Compared.ONE_SCALE), mixed) if reason]
    if obstacle := obstacle or mixed:
        why = ", and ".join(filter(None, [plain.obstacle(obstacle), differ]))
    else:
        why = answer.why or (plain.ON_SCALE if depends else differ or EITHER)
    return Answer(answer.verdict, evidence, why)


def hypotheses(states: Sequence[Shown]) -> Iterator[str]:
    for state, label in _STATES.items():
        if own := [h for h, found in zip(HYPOTHESES, states, strict=True) if found == state]:
            yield f"{label}: {listed(f'{h.name} ({h.claim})' for h in own)}."


def against_random(*changes: Estimate) -> str:
    own, other, net = (with_interval(x, "+.0%") for x in changes)
    return (
        f"Moving the distractor onto the subject changes the gap by {own}. The same move in a "
        f"random subspace changes it by {other}, or by {net} once the share of the feature that "
        "each subspace holds is allowed for."
    )


def against_rival(rival: str, ratios: Sequence[Estimate], margin: float) -> str:
    first, *second = (with_interval(ratio, ".2f") for ratio in ratios)
    aside = "".join(f", or {ratio} in log-odds" for ratio in second)
    return (
        f"Moved onto the subject, the distractor pulls {first} times as hard as when moved as far "
        f"{plain.move(rival)}{aside}; yes needs the interval above {margin:g}, and no needs it below."
    )


def readable(accuracy: Estimate, random: Estimate | None) -> str:
    aside = f"; from a random subspace of the same rank, {random.value:.2f}" if random else ""
    shown = with_interval(accuracy, ".2f", most=1)
    return f"On unseen nouns a decoder reads it with accuracy {shown}{aside}."


def share(gamma: Estimate, is_small: bool) -> str:
    sentence = (
        f"The subspace carries a share γ = {with_interval(gamma, '.3f')} of the distractor's effect; "
        f"yes needs the interval above {SHARE_MARGIN}, and no needs it within ±{SHARE_MARGIN}."
    )
    return f"{sentence} The share is small, but it is not zero." if is_small else sentence
