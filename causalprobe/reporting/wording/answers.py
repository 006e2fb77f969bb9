"""The questions, and the sentences of evidence behind each answer."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.inference.estimates import Estimate
from causalprobe.reporting.wording.phrases import Phrases, counted, listed, with_interval
from causalprobe.study.hypotheses import Hypothesis
from causalprobe.study.verdicts import Answer, Change, Found

QUESTIONS = {
    "q1-changes": "Does position in the subspace change α?",
    "q1-predicted": "Does it change α as §3.5 predicts?",
    "q1-special": "Does it do so more than a random subspace?",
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


def _arm(row: Any) -> str:
    if not np.isfinite(row.ratio):
        return row.intervention
    return f"{row.intervention} (×{row.ratio:.2f}, {row.ratio_low:.2f} to {row.ratio_high:.2f})"


def _changes(rows: pd.DataFrame) -> str:
    parts = [
        f"{phrase} {listed(map(_arm, own.itertuples()))}"
        for change, phrase in _CHANGES.items()
        if len(own := rows[rows["verdict"] == change])
    ]
    return f"Against a random move of the same length, α is {'; '.join(parts)}."


def _where(rows: pd.DataFrame) -> Iterator[str]:
    if radii := rows["radius"].count():
        yield f"at {counted(radii, 'radius', 'radii')}"
    if datasets := len(rows) - radii:
        yield f"in {counted(datasets, 'dataset')}"


def _hidden_by_pooling(rows: pd.DataFrame) -> str:
    parts = []
    for change, own in rows.groupby("verdict"):
        arms = (f"{arm} ({listed(_where(part))})" for arm, part in own.groupby("intervention"))
        parts.append(f"{_CHANGES[Change(str(change))]} {listed(arms)}")
    return f"Pooling hides that α is {'; '.join(parts)}."


def _hypotheses(states: Sequence[tuple[Hypothesis, Answer]]) -> str:
    return " ".join(
        f"{label}: {listed(names)}."
        for state, label in _STATES.items()
        if (names := [f"{h.name} ({h.claim})" for h, own in states if own == state])
    )


def _against_random(probe: Estimate, random: Estimate, adjusted: Estimate) -> str:
    own, other, net = (with_interval(x, "+.0%") for x in (probe, random, adjusted))
    return (
        f"Moving the distractor onto the subject changes the gap by {own}. The same move in a "
        f"random subspace changes it by {other}, or by {net} once the share of number that "
        "each subspace holds is allowed for."
    )


def _readable(accuracy: Estimate, random: float | None) -> str:
    aside = "" if random is None else f"; from a random subspace of the same rank, {random:.2f}"
    shown = with_interval(accuracy, ".2f", most=1)
    return f"On unseen nouns a decoder reads number with accuracy {shown}{aside}."


def _share(gamma: Estimate, margin: float, small: bool) -> str:
    sentence = (
        f"The subspace carries a share γ = {with_interval(gamma, '.3f')} of the distractor's effect; "
        f"yes needs the interval above {margin}, and no needs it within ±{margin}."
    )
    return f"{sentence} The share is small, but it is not zero." if small else sentence


PHRASES: Phrases = {
    Found.UNTESTABLE: "This cannot be tested: {why}.",
    Found.CHANGES: _changes,
    Found.HIDDEN_BY_POOLING: _hidden_by_pooling,
    Found.PERHAPS_LARGE: "At some radius or in some dataset it changes, perhaps beyond the margins.",
    Found.LOG_ODDS_RATIOS: "A6 defines α on probability, where a gap also shrinks if the error as a "
    "whole falls. In log-odds the gaps' ratios run from ×{low:.2f} to ×{high:.2f}.",
    Found.HYPOTHESES: _hypotheses,
    Found.AGAINST_RANDOM: _against_random,
    Found.COMPARISONS_DISAGREE: "The first comparison says {first}, the second {second}.",
    Found.READABLE: _readable,
    Found.SHARE: _share,
}
