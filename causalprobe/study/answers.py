"""The parts of Q1 and Q2, each answered yes, no or undecided, with its evidence."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from causalprobe.arms import IDENTITY, MATCH_RANDOM, MATCH_SUBJECT, SWAP_RANDOM, SWAP_SUBSPACE
from causalprobe.inference.estimates import LEVEL, Estimate
from causalprobe.inference.reasons import Reason
from causalprobe.study import contrasts
from causalprobe.study.contrasts import READABLE, SHARE_MARGIN
from causalprobe.study.evidence import Evidence
from causalprobe.study.hypotheses import HYPOTHESES
from causalprobe.study.rules import GAP
from causalprobe.study.verdicts import (
    DIRECTIONS,
    Answer,
    Change,
    Found,
    Lacks,
    Missing,
    Reasons,
    Slope,
)

Answered = tuple[Answer, Reasons]


def _tested(estimate: Estimate) -> Estimate:
    if estimate.problem:
        raise Missing(estimate.problem)
    return estimate


def _answer(yes: bool, no: bool) -> Answer:
    return Answer.YES if yes else Answer.NO if no else Answer.UNDECIDED


def _hidden_by_pooling(gaps: pd.DataFrame, primary: pd.DataFrame) -> pd.DataFrame:
    """The single radii and single datasets with a direction that their arm's primary row lacks."""
    of_headline = gaps["dataset"].isin(primary["dataset"])
    several = gaps.groupby("intervention")["radius"].transform("nunique") > 1
    by_radius = gaps["radius"].notna()
    rows = gaps[(of_headline & by_radius & several) | (~of_headline & ~by_radius)]
    pooled = rows["intervention"].map(primary.set_index("intervention")["verdict"])
    return rows[rows["verdict"].isin(DIRECTIONS) & (rows["verdict"] != pooled)]


def changes_alpha(comparisons: pd.DataFrame) -> Answered:
    gaps = comparisons[comparisons["rule"] == GAP.name]
    primary = gaps[gaps["primary"].astype(bool)]
    if primary.empty:
        raise Missing(Reason(Lacks.TARGETED_ARM))
    if primary["ratio"].isna().all():
        raise Missing(primary["reason"].iloc[0][0])
    verdicts = primary["verdict"]
    answer = _answer(verdicts.isin(DIRECTIONS).any(), (verdicts == Change.EQUIVALENT).all())
    evidence = [Reason(Found.CHANGES, rows=primary)]
    if len(hidden := _hidden_by_pooling(gaps, primary)):
        evidence.append(Reason(Found.HIDDEN_BY_POOLING, rows=hidden))
    # Changes of opposite signs can cancel in the pool, so `no` needs each to be shown small.
    changed = gaps[gaps["verdict"].isin(DIRECTIONS)]
    if answer == Answer.NO and not (changed["p_equivalent_adjusted"] < LEVEL).all():
        answer = Answer.UNDECIDED
        evidence.append(Reason(Found.PERHAPS_LARGE))
    if (on_logit := primary["logit_ratio"]).notna().any():
        evidence.append(Reason(Found.LOG_ODDS_RATIOS, low=on_logit.min(), high=on_logit.max()))
    return answer, tuple(evidence)


def as_predicted(hypotheses: pd.DataFrame, dataset: str) -> Answered:
    """Judged on the gap's slopes, since M also moves with N(d′) and says less about α."""
    rows = hypotheses[(hypotheses["dataset"] == dataset) & (hypotheses["outcome"] == "gap")]
    if rows["p_value"].isna().all():
        raise Missing(rows["reason"].iloc[0][0])
    states = []
    for hypothesis in HYPOTHESES:
        slopes = set(rows.loc[rows["hypothesis"] == hypothesis.name, "verdict"])
        states.append(_answer(slopes == {Slope.AS_PREDICTED}, Slope.OPPOSITE in slopes))
    answer = _answer(Answer.YES in states, set(states) == {Answer.NO})
    return answer, (Reason(Found.HYPOTHESES, states=list(zip(HYPOTHESES, states, strict=True))),)


def _larger(e: Evidence, a: np.ndarray, b: np.ndarray, unit: np.ndarray) -> Answer:
    """Whether |a| > |b|, which is so when a − b and a + b have one sign."""
    minus, plus = (
        _tested(e.ratio(y, unit, "the gap under identity")).interval() for y in (a - b, a + b)
    )
    signs = [int(low > 0) - int(high < 0) for low, high in (minus, plus)]
    if signs[0] * signs[1]:
        return _answer(signs[0] == signs[1], True)
    return _answer(False, minus[0] > -SHARE_MARGIN and minus[1] < SHARE_MARGIN)


def beats_random(e: Evidence) -> Answered:
    unit = e.gap(IDENTITY)
    probe, random = e.gap(MATCH_SUBJECT) - unit, e.gap(MATCH_RANDOM) - unit
    # A random subspace holds more of the number, so its gap is smaller before anything is moved.
    adjusted = random - (e.gap(SWAP_RANDOM) - e.gap(SWAP_SUBSPACE))
    first, second = (_larger(e, probe, y, unit) for y in (random, adjusted))
    changes = {"probe": probe, "random": random, "adjusted": adjusted}
    shown = Reason(
        Found.AGAINST_RANDOM, **{k: _tested(e.ratio(y, unit)) for k, y in changes.items()}
    )
    if first == second:
        return first, (shown,)
    return Answer.UNDECIDED, (shown, Reason(Found.COMPARISONS_DISAGREE, first=first, second=second))


def number_readable(e: Evidence) -> Answered:
    accuracy = _tested(contrasts.accuracy(e, "n_subspace"))
    low, high = accuracy.interval()
    random = contrasts.accuracy(e, "n_random").value if "n_random" in e.means.values else None
    shown = Reason(Found.READABLE, accuracy=accuracy, random=random)
    return _answer(low > READABLE, high < READABLE), (shown,)


def number_used(e: Evidence) -> Answered:
    gamma = _tested(contrasts.gamma(e))
    low, high = gamma.interval()
    inside = low > -SHARE_MARGIN and high < SHARE_MARGIN
    shown = Reason(Found.SHARE, gamma=gamma, margin=SHARE_MARGIN, small=inside and low > 0)
    return _answer(low > SHARE_MARGIN, inside), (shown,)


def answer_table(
    e: Evidence, on_probability: Evidence, comparisons: pd.DataFrame, hypotheses: pd.DataFrame
) -> pd.DataFrame:
    parts: dict[str, Callable[[], Answered]] = {
        "q1-changes": lambda: changes_alpha(comparisons),
        "q1-predicted": lambda: as_predicted(hypotheses, e.dataset),
        "q1-special": lambda: beats_random(e),
        "q2-readable": lambda: number_readable(e),
        "q2-used": lambda: number_used(on_probability),
    }
    rows = []
    for part, decide in parts.items():
        try:
            answer, evidence = decide()
        except Missing as missing:
            answer, evidence = Answer.UNDECIDED, (Reason(Found.UNTESTABLE, why=missing.reason),)
        rows.append((e.dataset, part, answer, evidence))
    return pd.DataFrame(rows, columns=["dataset", "part", "verdict", "reason"])
