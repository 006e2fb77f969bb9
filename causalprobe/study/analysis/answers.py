"""The parts of Q1 and Q2, each answered yes, no or undecided, with its evidence."""

from collections.abc import Callable, Iterator, Sequence
from statistics import mode

import numpy as np
import pandas as pd

from causalprobe.inference.estimates import Estimate
from causalprobe.inference.reasons import Reason
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.cautions import pulls_backwards
from causalprobe.study.analysis.comparisons import Comparison
from causalprobe.study.analysis.contrasts import READABLE, SHARE_MARGIN
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.analysis.hypotheses import HYPOTHESES
from causalprobe.study.analysis.rivals import ratio_over
from causalprobe.study.analysis.rules import GAP, Margins
from causalprobe.study.analysis.spread import most_influential
from causalprobe.study.analysis.verdicts import DIRECTIONS, Answer, Change, Missing, Reasons, Slope
from causalprobe.study.arms import (
    IDENTITY,
    MATCH_OTHER,
    MATCH_PCA,
    MATCH_RANDOM,
    MATCH_SUBJECT,
    SWAP_RANDOM,
    SWAP_SUBSPACE,
)
from causalprobe.study.wording.answers import Found
from causalprobe.study.wording.plain import MOVES
from causalprobe.study.wording.reasons import Compared, Lacks

Answered = tuple[Answer, Reasons]


def _tested(estimate: Estimate) -> Estimate:
    if estimate.problem:
        raise Missing(estimate.problem)
    return estimate


def _answer(yes: bool, no: bool) -> Answer:
    return Answer.YES if yes else Answer.NO if no else Answer.UNDECIDED


def _hidden_by_pooling(
    gaps: Sequence[Comparison], primary: Sequence[Comparison]
) -> list[Comparison]:
    """The single radii and single datasets with a direction that their arm's primary row lacks."""
    pooled = {c.intervention: c for c in primary}

    def is_part(c: Comparison) -> bool:
        if c.evidence.dataset != pooled[c.intervention].evidence.dataset:
            return c.radius is None
        return c.radius is not None and len(c.evidence.radii(c.intervention)) > 1

    changed = (c for c in gaps if c.verdict in DIRECTIONS)
    return [c for c in changed if is_part(c) and c.verdict != pooled[c.intervention].verdict]


def _remarks(primary: Sequence[Comparison], spread: pd.DataFrame) -> Iterator[Reason]:
    """What a reader must know to see why the primary rows are as they are."""
    reasons = [reason for c in primary for reason in c.reasons]
    on_logit = [o.ratio for c in primary if (o := c.by_scale.get("logit"))]
    if ratios := [ratio.value for ratio in on_logit if ratio and not ratio.problem]:
        depends = sum(reason.cause is Compared.DEPENDS_ON_SCALE for reason in reasons)
        yield Reason(Found.LOG_ODDS_RATIOS, low=min(ratios), high=max(ratios), depends=depends)
    if dominated := [reason for reason in reasons if reason.cause is Compared.DOMINATED]:
        factor = mode(reason.facts["factor"] for reason in dominated)
        facts = next(reason.facts for reason in dominated if reason.facts["factor"] == factor)
        yield Reason(Found.DOMINATED, **facts)
    if (row := most_influential(primary, spread)) is not None:
        yield Reason(Found.RESTS_ON_A_LEVEL, **row)
    for cause in (Compared.ONE_SCALE, Compared.CONTRADICTED, Compared.UNCHECKED_MIXTURE):
        if why := next((reason for reason in reasons if reason.cause is cause), None):
            yield Reason(Found.WITHHELD, why=why)


def changes_alpha(comparisons: Sequence[Comparison], spread: pd.DataFrame) -> Answered:
    """Yes beyond the margins and no within them, as for γ."""
    gaps = [c for c in comparisons if c.rule is GAP]
    primary = [c for c in gaps if c.primary]
    if not primary:
        raise Missing(Reason(Lacks.TARGETED_ARM))
    if not any(c.outcome and c.outcome.ratio and not c.outcome.ratio.problem for c in primary):
        untestable = Reason(Found.UNTESTABLE, why=primary[0].reasons[0])
        return Answer.UNDECIDED, (untestable, *_remarks(primary, spread))
    small = all(c.verdict != Change.INCONCLUSIVE and c.within_margins for c in primary)
    answer = _answer(any(c.beyond_margins for c in primary), small)
    evidence = [Reason(Found.CHANGES, comparisons=tuple(primary))]
    if answer != Answer.YES and any(c.verdict in DIRECTIONS for c in primary):
        evidence.append(Reason(Found.NOT_BEYOND_MARGINS, small=small))
    if hidden := _hidden_by_pooling(gaps, primary):
        evidence.append(Reason(Found.HIDDEN_BY_POOLING, comparisons=tuple(hidden)))
    # Changes of opposite signs can cancel in the pool, so `no` needs each to be shown small.
    if answer == Answer.NO and any(c.verdict in DIRECTIONS and not c.within_margins for c in gaps):
        answer = Answer.UNDECIDED
        evidence.append(Reason(Found.PERHAPS_LARGE))
    return answer, (*evidence, *_remarks(primary, spread))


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


def _larger(e: Evidence, a: np.ndarray, b: np.ndarray, margin: float) -> Answer:
    """Whether |a| exceeds |b| by `margin`: a − b and a + b then pass it on the same side."""
    minus, plus = (
        _tested(e.ratio(y, e.gap(IDENTITY), "the gap under identity")).interval()
        for y in (a - b, a + b)
    )
    lows, highs = zip(minus, plus, strict=True)
    beyond = min(lows) > margin or max(highs) < -margin
    return _answer(beyond, min(highs) < SHARE_MARGIN and max(lows) > -SHARE_MARGIN)


def _changes_of_gap(e: Evidence) -> dict[str, np.ndarray]:
    unit = e.gap(IDENTITY)
    random = e.gap(MATCH_RANDOM) - unit
    # A random subspace holds more of the number, so its gap is smaller before anything is moved.
    adjusted = random - (e.gap(SWAP_RANDOM) - e.gap(SWAP_SUBSPACE))
    return {"probe": e.gap(MATCH_SUBJECT) - unit, "random": random, "adjusted": adjusted}


def _against_random(e: Evidence, margin: float) -> list[Answer]:
    changes = _changes_of_gap(e)
    return [_larger(e, changes["probe"], changes[name], margin) for name in ("random", "adjusted")]


def beats_random(e: Evidence) -> Answered:
    """`e` is on probability, where the margin applies; log-odds must give the direction."""
    first, second = _against_random(e, SHARE_MARGIN)
    sizes = {name: _tested(e.ratio(y, e.gap(IDENTITY))) for name, y in _changes_of_gap(e).items()}
    shown = Reason(Found.AGAINST_RANDOM, **sizes)
    if first != second:
        disagree = Reason(Found.COMPARISONS_DISAGREE, first=first, second=second)
        return Answer.UNDECIDED, (shown, disagree)
    if first == Answer.UNDECIDED:
        return first, (shown,)
    if not e.means.second_scale:
        return first, (shown, Reason(Found.WITHHELD, why=Reason(Compared.ONE_SCALE)))
    on_logit = _against_random(e.on("logit"), 0.0 if first == Answer.YES else SHARE_MARGIN)
    if other := next((answer for answer in on_logit if answer != first), None):
        depends = Reason(Compared.DEPENDS_ON_SCALE, prob=first, logit=other)
        return Answer.UNDECIDED, (shown, Reason(Found.WITHHELD, why=depends))
    return first, (shown,)


def beats_rival(e: Evidence, rival: str, margins: Margins) -> Answered:
    """Whether `match-subject`'s gap over the rival's is above the upper margin, on both scales."""
    scales = [e, e.on("logit")] if e.means.second_scale else [e]
    ratios = [_tested(ratio_over(scale, rival, margins)) for scale in scales]
    margin = margins.ratio[1]
    intervals = (ratio.interval() for ratio in ratios)
    first, *second = (_answer(low > margin, high < margin) for low, high in intervals)
    shown = Reason(Found.AGAINST_RIVAL, move=MOVES[rival], ratios=ratios, margin=margin)
    if not second:
        return first, (shown, Reason(Found.WITHHELD, why=Reason(Compared.ONE_SCALE)))
    if second != [first]:
        depends = Reason(Compared.DEPENDS_ON_SCALE, prob=first, logit=second[0])
        return Answer.UNDECIDED, (shown, Reason(Found.WITHHELD, why=depends))
    return first, (shown,)


def _untestable(why: Reason) -> Answered:
    return Answer.UNDECIDED, (Reason(Found.UNTESTABLE, why=why),)


def _or_undecided(decide: Callable[[], Answered]) -> Answered:
    try:
        return decide()
    except Missing as missing:
        return _untestable(missing.reason)


def is_special(e: Evidence, margins: Margins) -> Answered:
    """Yes if it beats both a random subspace and the principal components; no if either says no."""
    random, of_random = _or_undecided(lambda: beats_random(e))
    pca, of_pca = _or_undecided(lambda: beats_rival(e, MATCH_PCA, margins))
    answer = _answer({random, pca} == {Answer.YES}, Answer.NO in (random, pca))
    parts = {"a random subspace": (random, of_random), "the principal components": (pca, of_pca)}
    return answer, tuple(
        Reason(Found.PART, against=name, answer=own, evidence=evidence)
        for name, (own, evidence) in parts.items()
    )


def number_readable(e: Evidence) -> Answered:
    accuracy = _tested(contrasts.accuracy(e, "n_subspace"))
    low, high = accuracy.interval()
    random = contrasts.accuracy(e, "n_random").value if "n_random" in e.means.values else None
    shown = Reason(Found.READABLE, accuracy=accuracy, random=random)
    return _answer(low > READABLE, high < READABLE), (shown,)


def _share_used(gamma: Estimate) -> Answer:
    low, high = gamma.interval()
    return _answer(low > SHARE_MARGIN, low > -SHARE_MARGIN and high < SHARE_MARGIN)


def number_used(e: Evidence) -> Answered:
    """γ is defined on probability, so log-odds can only contradict an answer."""
    gamma = _tested(contrasts.gamma(e))
    answer = _share_used(gamma)
    small = answer == Answer.NO and gamma.interval()[0] > 0
    shown = Reason(Found.SHARE, gamma=gamma, margin=SHARE_MARGIN, small=small)
    other = _share_used(contrasts.gamma(e.on("logit"))) if e.means.second_scale else answer
    if {answer, other} == {Answer.YES, Answer.NO}:
        depends = Reason(Compared.DEPENDS_ON_SCALE, prob=answer, logit=other)
        return Answer.UNDECIDED, (shown, Reason(Found.WITHHELD, why=depends))
    return answer, (shown,)


def _weakens_pull(comparisons: Sequence[Comparison]) -> bool:
    """Then a rival that does nothing pulls harder than `match-subject`, and would seem to win."""
    verdicts = {(c.intervention, c.verdict) for c in comparisons if c.primary}
    return (MATCH_SUBJECT, Change.LOWER) in verdicts


def answer_table(
    e: Evidence,
    comparisons: Sequence[Comparison],
    hypotheses: pd.DataFrame,
    spread: pd.DataFrame,
    margins: Margins,
) -> pd.DataFrame:
    e = e.on(e.means.probability)
    parts: dict[str, Callable[[], Answered]] = {
        "q1-changes": lambda: changes_alpha(comparisons, spread),
        "q1-predicted": lambda: as_predicted(hypotheses, e.dataset),
        "q1-specific": lambda: beats_rival(e, MATCH_OTHER, margins),
        "q1-special": lambda: is_special(e, margins),
        "q2-readable": lambda: number_readable(e),
        "q2-used": lambda: number_used(e),
    }
    rows, backwards = [], pulls_backwards(e)
    for part, decide in parts.items():
        if backwards and part != "q2-readable":  # which alone does not rest on the outcome
            answered = _untestable(Reason(Compared.NEGATIVE_PULL))
        elif part in ("q1-specific", "q1-special") and _weakens_pull(comparisons):
            answered = _untestable(Reason(Compared.WEAKENS))
        else:
            answered = _or_undecided(decide)
        rows.append((e.dataset, part, *answered, e.coverage))
    return pd.DataFrame(rows, columns=["dataset", "part", "verdict", "reason", "covers"])
