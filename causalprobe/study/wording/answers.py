"""The questions, and the sentences of evidence behind each answer."""

from collections.abc import Iterator, Sequence
from enum import member
from typing import TYPE_CHECKING

from causalprobe.inference.estimates import Estimate
from causalprobe.inference.reasons import Cause, say_all
from causalprobe.reporting.phrases import counted, listed, with_interval
from causalprobe.study.analysis.verdicts import Answer, Change, Reasons
from causalprobe.study.wording.reasons import dominated, level_named

if TYPE_CHECKING:
    from causalprobe.study.analysis.comparisons import Comparison
    from causalprobe.study.analysis.hypotheses import Hypothesis

QUESTIONS = {
    "q1-changes": "Does position in the subspace change α?",
    "q1-predicted": "Does it change α as §3.5 predicts?",
    "q1-specific": "Is α higher toward the subject than toward another noun?",
    "q1-special": "Does it beat a random subspace, and give a higher α than principal components?",
    "q2-readable": "Can number be read from the subspace?",
    "q2-used": "Does the model use the number held there?",
}
_CHANGES = {
    Change.LOWER: "lower under",
    Change.HIGHER: "higher under",
    Change.EQUIVALENT: "equivalent under",
    Change.INCONCLUSIVE: "not settled for",
}
_STATES = {Answer.YES: "Borne out", Answer.NO: "Contradicted", Answer.UNDECIDED: "Not settled"}


def _arm(c: "Comparison") -> str:
    if not (c.outcome and (ratio := c.outcome.ratio)) or ratio.problem:
        return c.intervention
    low, high = ratio.interval()
    return f"{c.intervention} (×{ratio.value:.2f}, {low:.2f} to {high:.2f})"


def _changes(comparisons: Sequence["Comparison"]) -> str:
    parts = [
        f"{phrase} {listed(arms)}"
        for change, phrase in _CHANGES.items()
        if (arms := [_arm(c) for c in comparisons if c.verdict == change])
    ]
    return f"Against a random move of the same length, α is {'; '.join(parts)}."


def _where(comparisons: Sequence["Comparison"]) -> Iterator[str]:
    if radii := sum(c.radius is not None for c in comparisons):
        yield f"at {counted(radii, 'radius', 'radii')}"
    if datasets := len(comparisons) - radii:
        yield f"in {counted(datasets, 'dataset')}"


def _hidden_by_pooling(comparisons: Sequence["Comparison"]) -> str:
    grouped: dict[Change, dict[str, list[Comparison]]] = {}
    for c in sorted(comparisons, key=lambda c: (c.verdict, c.intervention)):
        grouped.setdefault(c.verdict, {}).setdefault(c.intervention, []).append(c)
    parts = (
        f"{_CHANGES[change]} {listed(f'{arm} ({listed(_where(own))})' for arm, own in arms.items())}"
        for change, arms in grouped.items()
    )
    return f"Pooling hides that α is {'; '.join(parts)}."


def _log_odds(low: float, high: float, depends: int) -> str:
    span = f"run from ×{low:.2f} to ×{high:.2f}" if low < high else f"are ×{low:.2f}"
    aside = f"; for {counted(depends, 'arm')} the verdict depends on the scale" if depends else ""
    return f"In log-odds the gaps' ratios {span}{aside}."


def _rests_on_a_level(
    intervention: str, factor: str, level: str, items: int, ratio: float, ratio_without: float
) -> str:
    return (
        f"Without the {items:,} items of {level_named(factor, level)}, {intervention}'s ratio "
        f"goes from {ratio:.2f} to {ratio_without:.2f}."
    )


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def _hypotheses(states: Sequence[tuple["Hypothesis", Answer]]) -> str:
    return " ".join(
        f"{label}: {listed(names)}."
        for state, label in _STATES.items()
        if (names := [f"{h.name} ({h.claim})" for h, own in states if own == state])
    )


def _against_random(probe: Estimate, random: Estimate, adjusted: Estimate) -> str:
    own, other, net = (with_interval(x, "+.0%") for x in (probe, random, adjusted))
    return (
        f"Moving the distractor onto the subject changes the gap by {own}. The same move in a "
        f"random subspace changes it by {other}, or by {net} once the share of the feature that "
        "each subspace holds is allowed for."
    )


def _against_rival(move: str, ratios: Sequence[Estimate], margin: float) -> str:
    first, *second = (with_interval(ratio, ".2f") for ratio in ratios)
    aside = "".join(f", or {ratio} in log-odds" for ratio in second)
    return (
        f"Moved onto the subject, the distractor pulls {first} times as hard as when moved as far "
        f"{move}{aside}; yes needs the interval above {margin:g}, and no needs it below."
    )


def _part(against: str, answer: Answer, evidence: Reasons) -> str:
    return f"Against {against}: {answer}. {say_all(evidence, ' ')}"


def _readable(accuracy: Estimate, random: float | None) -> str:
    aside = "" if random is None else f"; from a random subspace of the same rank, {random:.2f}"
    shown = with_interval(accuracy, ".2f", most=1)
    return f"On unseen nouns a decoder reads it with accuracy {shown}{aside}."


def _share(gamma: Estimate, margin: float, small: bool) -> str:
    sentence = (
        f"The subspace carries a share γ = {with_interval(gamma, '.3f')} of the distractor's effect; "
        f"yes needs the interval above {margin}, and no needs it within ±{margin}."
    )
    return f"{sentence} The share is small, but it is not zero." if small else sentence


class Found(Cause):
    """The evidence for an answer."""

    UNTESTABLE = "This cannot be tested: {why}."
    CHANGES = member(_changes)
    HIDDEN_BY_POOLING = member(_hidden_by_pooling)
    PERHAPS_LARGE = "At some radius or in some dataset it changes, perhaps beyond the margins."
    NOT_BEYOND_MARGINS = member(
        lambda small: (
            "Every change is within the margins."
            if small
            else "No change is shown beyond the margins."
        )
    )
    LOG_ODDS_RATIOS = member(_log_odds)
    DOMINATED = member(lambda factor, levels: _sentence(dominated(factor, levels)))
    RESTS_ON_A_LEVEL = member(_rests_on_a_level)
    WITHHELD = member(lambda why: _sentence(why))
    HYPOTHESES = member(_hypotheses)
    AGAINST_RANDOM = member(_against_random)
    AGAINST_RIVAL = member(_against_rival)
    PART = member(_part)
    COMPARISONS_DISAGREE = "The first comparison says {first}, the second {second}."
    READABLE = member(_readable)
    SHARE = member(_share)
