"""The parts of Q1 and Q2, each answered yes, no or undecided in a sentence."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd

from causalprobe.arms import IDENTITY, MATCH_RANDOM, MATCH_SUBJECT, SWAP_RANDOM, SWAP_SUBSPACE
from causalprobe.inference.estimates import LEVEL, Estimate
from causalprobe.study import contrasts
from causalprobe.study.contrasts import SHARE_MARGIN
from causalprobe.study.evidence import Evidence, Missing
from causalprobe.study.hypotheses import HYPOTHESES

YES, NO, UNDECIDED = "yes", "no", "undecided"
READABLE = 0.6  # held-out accuracy
Answer = tuple[str, str]
_PHRASES = {
    "alpha-lower": "lower under",
    "alpha-higher": "higher under",
    "equivalent": "equivalent under",
    "inconclusive": "not settled for",
}


def _listed(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def _tested(estimate: Estimate) -> Estimate:
    if estimate.problem:
        raise Missing(estimate.problem)
    return estimate


def _figure(estimate: Estimate, form: str, most: float = np.inf) -> str:
    low, high = np.minimum(estimate.interval(), most)
    return f"{estimate.value:{form}} (95% interval {low:{form}} to {high:{form}})".replace("-", "−")


def _hidden_by_pooling(gaps: pd.DataFrame, primary: pd.DataFrame) -> pd.DataFrame:
    """The single radii and single datasets with a direction that their arm's primary row lacks."""
    of_headline = gaps["dataset"] == primary["dataset"].iloc[0]
    several = gaps.groupby("intervention")["radius"].transform("nunique") > 1
    by_radius = gaps["radius"].notna()
    rows = gaps[(of_headline & by_radius & several) | (~of_headline & ~by_radius)]
    pooled = rows["intervention"].map(primary.set_index("intervention")["verdict"])
    return rows[rows["verdict"].str.startswith("alpha") & (rows["verdict"] != pooled)]


def _exceptions(hidden: pd.DataFrame) -> str:
    def where(rows: pd.DataFrame) -> Iterator[str]:
        if radii := rows["radius"].count():
            yield f"at {radii} {'radius' if radii == 1 else 'radii'}"
        if datasets := len(rows) - radii:
            yield f"in {datasets} dataset{'s' * int(datasets > 1)}"

    parts = []
    for verdict, found in hidden.groupby("verdict"):
        names = (f"{arm} ({_listed(where(rows))})" for arm, rows in found.groupby("intervention"))
        parts.append(f"{_PHRASES[str(verdict)]} {_listed(names)}")
    return f" Pooling hides that α is {'; '.join(parts)}."


def changes_alpha(comparisons: pd.DataFrame) -> Answer:
    gaps = comparisons[comparisons["rule"] == "gap"]
    rows = gaps[gaps["primary"].astype(bool)]
    if rows.empty:
        raise Missing("the table has no targeted arm")
    if rows["ratio"].isna().all():
        raise Missing(rows["reason"].iloc[0].split(";")[0])
    parts = []
    for verdict, phrase in _PHRASES.items():
        if len(found := rows[rows["verdict"] == verdict]):
            names = (
                f"{row.intervention} (×{row.ratio:.2f}, {row.ratio_low:.2f} to {row.ratio_high:.2f})"
                if np.isfinite(row.ratio)
                else row.intervention
                for row in found.itertuples()
            )
            parts.append(f"{phrase} {_listed(names)}")
    changed = rows["verdict"].str.startswith("alpha").any()
    answer = YES if changed else NO if (rows["verdict"] == "equivalent").all() else UNDECIDED
    sentence = f"Against a random move of the same length, α is {'; '.join(parts)}."
    if len(hidden := _hidden_by_pooling(gaps, rows)):
        sentence += _exceptions(hidden)
    # Changes of opposite signs can cancel in the pool, so `no` needs each to be shown small.
    found = gaps[gaps["verdict"].str.startswith("alpha")]
    if answer == NO and not (found["p_equivalent_adjusted"] < LEVEL).all():
        answer = UNDECIDED
        sentence += " At some radius or in some dataset it changes, perhaps beyond the margins."
    if (other := rows["logit_ratio"]).notna().any():
        sentence += (
            " A6 defines α on probability, where a gap also shrinks if the error as a whole falls. "
            f"In log-odds the gaps' ratios run from ×{other.min():.2f} to ×{other.max():.2f}."
        )
    return answer, sentence


def as_predicted(hypotheses: pd.DataFrame, dataset: str) -> Answer:
    """Judged on the gap's slopes, since M also moves with N(d′) and says less about α."""
    rows = hypotheses[(hypotheses["dataset"] == dataset) & (hypotheses["outcome"] == "gap")]
    if rows["p_value"].isna().all():
        raise Missing(rows["reason"].iloc[0])
    groups: dict[str, list[str]] = {"borne out": [], "contradicted": [], "not settled": []}
    for hypothesis in HYPOTHESES:
        verdicts = set(rows.loc[rows["hypothesis"] == hypothesis.name, "verdict"])
        state = "contradicted" if "opposite" in verdicts else "not settled"
        state = "borne out" if verdicts == {"as-predicted"} else state
        groups[state].append(f"{hypothesis.name} ({hypothesis.claim})")
    answer = YES if groups["borne out"] else UNDECIDED if groups["not settled"] else NO
    sentences = [
        f"{state.capitalize()}: {_listed(names)}." for state, names in groups.items() if names
    ]
    return answer, " ".join(sentences)


def _larger(e: Evidence, a: np.ndarray, b: np.ndarray, unit: np.ndarray) -> str:
    """Whether |a| > |b|, which is so when a − b and a + b have one sign."""
    minus, plus = (
        _tested(e.ratio(y, unit, "the gap under identity")).interval() for y in (a - b, a + b)
    )
    signs = [int(low > 0) - int(high < 0) for low, high in (minus, plus)]
    if signs[0] * signs[1]:
        return YES if signs[0] == signs[1] else NO
    return NO if minus[0] > -SHARE_MARGIN and minus[1] < SHARE_MARGIN else UNDECIDED


def beats_random(e: Evidence) -> Answer:
    unit = e.gap(IDENTITY)
    probe, random = e.gap(MATCH_SUBJECT) - unit, e.gap(MATCH_RANDOM) - unit
    # A random subspace holds more of the number, so its gap is smaller before anything is moved.
    adjusted = random - (e.gap(SWAP_RANDOM) - e.gap(SWAP_SUBSPACE))
    answers = [_larger(e, probe, y, unit) for y in (random, adjusted)]
    shown = [_figure(_tested(e.ratio(y, unit)), "+.0%") for y in (probe, random, adjusted)]
    sentence = (
        f"Moving the distractor onto the subject changes the gap by {shown[0]}. The same move in a "
        f"random subspace changes it by {shown[1]}, or by {shown[2]} once the share of number that "
        "each subspace holds is allowed for."
    )
    if answers[0] != answers[1]:
        return (
            UNDECIDED,
            f"{sentence} The first comparison says {answers[0]}, the second {answers[1]}.",
        )
    return answers[0], sentence


def number_readable(e: Evidence) -> Answer:
    accuracy = _tested(contrasts.accuracy(e, "n_subspace"))
    low, high = accuracy.interval()
    sentence = (
        f"On unseen nouns a decoder reads number with accuracy {_figure(accuracy, '.2f', most=1)}"
    )
    if "n_random" in e.means.values:
        random = contrasts.accuracy(e, "n_random").value
        sentence += f"; from a random subspace of the same rank, {random:.2f}"
    return YES if low > READABLE else NO if high < READABLE else UNDECIDED, sentence + "."


def number_used(e: Evidence) -> Answer:
    gamma = _tested(contrasts.gamma(e))
    low, high = gamma.interval()
    inside = low > -SHARE_MARGIN and high < SHARE_MARGIN
    return (
        YES if low > SHARE_MARGIN else NO if inside else UNDECIDED,
        f"The subspace carries a share γ = {_figure(gamma, '.3f')} of the distractor's effect; "
        f"yes needs the interval above {SHARE_MARGIN}, and no needs it within ±{SHARE_MARGIN}."
        + " The share is small, but it is not zero."
        * (inside and low > 0),
    )


def answer_table(
    e: Evidence, on_probability: Evidence, comparisons: pd.DataFrame, hypotheses: pd.DataFrame
) -> pd.DataFrame:
    parts: dict[str, tuple[str, Callable[[], Answer]]] = {
        "q1-changes": (
            "Does position in the subspace change α?",
            lambda: changes_alpha(comparisons),
        ),
        "q1-predicted": (
            "Does it change α as §3.5 predicts?",
            lambda: as_predicted(hypotheses, e.dataset),
        ),
        "q1-special": ("Does it do so more than a random subspace?", lambda: beats_random(e)),
        "q2-readable": ("Can number be read from the subspace?", lambda: number_readable(e)),
        "q2-used": (
            "Does the model use the number held there?",
            lambda: number_used(on_probability),
        ),
    }
    rows = []
    for part, (question, decide) in parts.items():
        try:
            answer, sentence = decide()
        except Missing as missing:
            answer, sentence = UNDECIDED, f"This cannot be tested: {missing}."
        rows.append((e.dataset, part, question, answer, sentence))
    return pd.DataFrame(rows, columns=["dataset", "part", "question", "answer", "sentence"])
