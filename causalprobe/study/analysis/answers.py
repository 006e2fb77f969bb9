"""The parts of Q1 and Q2, each answered yes, no or undecided, with its evidence."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from causalprobe.inference.claims import Shown
from causalprobe.inference.estimates import Estimate
from causalprobe.inference.reasons import Reason
from causalprobe.study import arms
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.cautions import pulls_backwards
from causalprobe.study.analysis.comparisons import Comparison
from causalprobe.study.analysis.contrasts import READABLE, SHARE_MARGIN
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.analysis.hypotheses import HYPOTHESES
from causalprobe.study.analysis.rows import Row
from causalprobe.study.analysis.rules import Margins
from causalprobe.study.analysis.verdicts import DIRECTIONS, Change, Missing, Slope, testable
from causalprobe.study.wording import answers as said
from causalprobe.study.wording.answers import Answer
from causalprobe.study.wording.reasons import Compared, Lacks


def _shown(yes: bool, no: bool) -> Shown:
    return Shown.YES if yes else Shown.NO if no else Shown.UNDECIDED


def _or_undecided(decide: Callable[[], Answer]) -> Answer:
    try:
        return decide()
    except Missing as missing:
        return said.untestable(missing.reason)


def _on_both_scales(evidence: str, prob: Shown, logit: Shown | None = None) -> Answer:
    if logit is None:
        return Answer(prob, [evidence, said.sentence(Reason(Compared.ONE_SCALE))])
    if logit != prob:
        return said.withheld(Reason(Compared.DEPENDS_ON_SCALE, prob=prob, logit=logit), evidence)
    return Answer(prob, [evidence])


def _hidden_by_pooling(gaps: Sequence[Comparison]) -> Iterator[Comparison]:
    """The single radii and single datasets with a direction that their arm's primary row lacks."""
    pooled = {c.intervention: c.verdict for c in gaps if c.primary}
    for c in gaps:
        one_radius = c.radii and len(c.evidence.radii(c.intervention)) > 1
        is_part = one_radius if c.evidence.is_headline else not c.radii
        if is_part and c.verdict in DIRECTIONS and c.verdict != pooled[c.intervention]:
            yield c


def changes_alpha(gaps: Sequence[Comparison], spread: pd.DataFrame) -> Answer:
    """From the gap rule's rows: yes beyond the margins and no within them, as for γ."""
    if not (primary := [c for c in gaps if c.primary]):
        raise Missing(Reason(Lacks.TARGETED_ARM))
    if not any(c.ratio and not c.ratio.problem for c in primary):
        obstacle = primary[0].reasons[0]
        return said.with_remarks(said.untestable(obstacle), primary, spread, obstacle)
    small = all(not c.is_open and c.within_margins for c in primary)
    verdict = _shown(any(c.beyond_margins for c in primary), small)
    evidence, why = [said.changes(primary)], ""
    if verdict != Shown.YES and any(c.verdict in DIRECTIONS for c in primary):
        evidence.append(said.ALL_SMALL if small else said.NONE_LARGE)
        why = "there is a change, but none is shown to be large, and not all are shown to be small"
    if hidden := list(_hidden_by_pooling(gaps)):
        evidence.append(said.hidden_by_pooling(hidden))
    # Changes of opposite signs can cancel in the pool, so `no` needs each to be shown small.
    if verdict == Shown.NO and any(c.verdict in DIRECTIONS and not c.within_margins for c in gaps):
        verdict, why = (
            Shown.UNDECIDED,
            "changes at single distances or in single datasets may cancel",
        )
        evidence.append(said.PERHAPS_LARGE)
    return said.with_remarks(Answer(verdict, evidence, why), primary, spread)


def as_predicted(slopes: Sequence[Row]) -> Answer:
    """From the headline's slopes of the gap, since M also moves with N(d′) and says less about α."""
    if np.isnan([row.cells["p_value"] for row in slopes]).all():
        raise Missing(slopes[0].reasons[0])
    states = []
    for hypothesis in HYPOTHESES:
        own = {row.verdict for row in slopes if row.key[1] == hypothesis.name}
        states.append(_shown(own == {Slope.AS_PREDICTED}, Slope.OPPOSITE in own))
    verdict = _shown(Shown.YES in states, set(states) == {Shown.NO})
    why = "no hypothesis is borne out in full, and not all are contradicted"
    return Answer(verdict, list(said.hypotheses(states)), why)


def _share_of_gap(e: Evidence, y: np.ndarray) -> Estimate:
    return testable(e.ratio(y, e.gap(arms.IDENTITY), "the gap under identity"))


def _larger(e: Evidence, a: np.ndarray, b: np.ndarray, margin: float) -> Shown:
    """Whether |a| exceeds |b| by `margin`: a − b and a + b then pass it on the same side."""
    lows, highs = zip(*(_share_of_gap(e, y).interval() for y in (a - b, a + b)), strict=True)
    beyond = min(lows) > margin or max(highs) < -margin
    return _shown(beyond, min(highs) < SHARE_MARGIN and max(lows) > -SHARE_MARGIN)


def _changes_of_gap(e: Evidence) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In the probe's subspace, in a random one, and in that one net of the swaps."""
    unit = e.gap(arms.IDENTITY)
    random = e.gap(arms.MATCH_RANDOM) - unit
    # A random subspace holds more of the number, so its gap is smaller before anything is moved.
    adjusted = random - (e.gap(arms.SWAP_RANDOM) - e.gap(arms.SWAP_SUBSPACE))
    return e.gap(arms.MATCH_SUBJECT) - unit, random, adjusted


def _against_random(e: Evidence, margin: float) -> list[Shown]:
    probe, *others = _changes_of_gap(e)
    return [_larger(e, probe, other, margin) for other in others]


def beats_random(e: Evidence) -> Answer:
    """`e` is on probability, where the margin applies; log-odds must give the direction."""
    first, second = _against_random(e, SHARE_MARGIN)
    evidence = said.against_random(*(_share_of_gap(e, y) for y in _changes_of_gap(e)))
    if first != second:
        both = [evidence, f"The first comparison says {first}, the second {second}."]
        return Answer(Shown.UNDECIDED, both, "two fair ways of comparing them disagree")
    if first == Shown.UNDECIDED:
        return Answer(first, [evidence])
    if not e.means.second_scale:
        return _on_both_scales(evidence, first)
    on_logit = _against_random(e.on("logit"), 0.0 if first == Shown.YES else SHARE_MARGIN)
    return _on_both_scales(evidence, first, next((x for x in on_logit if x != first), first))


def beats_rival(e: Evidence, rival: str, margins: Margins) -> Answer:
    """Whether `match-subject`'s gap over the rival's is above the upper margin, on both scales."""
    ratios = [testable(contrasts.rival_ratio(e.on(x), rival, margins.delta)) for x in e.scales]
    margin, intervals = margins.ratio[1], (ratio.interval() for ratio in ratios)
    verdicts = (_shown(low > margin, high < margin) for low, high in intervals)
    return _on_both_scales(said.against_rival(rival, ratios, margin), *verdicts)


def is_special(e: Evidence, margins: Margins) -> Answer:
    """Yes if it beats both a random subspace and the principal components; no if either says no."""
    random = _or_undecided(partial(beats_random, e))
    pca = _or_undecided(partial(beats_rival, e, arms.MATCH_PCA, margins))
    verdicts = {random.verdict, pca.verdict}
    evidence = [f"Against a random subspace: {random.verdict}.", *random.evidence]
    evidence += [f"Against the principal components: {pca.verdict}.", *pca.evidence]
    why = random.why if random.verdict == Shown.UNDECIDED else pca.why
    return Answer(_shown(verdicts == {Shown.YES}, Shown.NO in verdicts), evidence, why)


def number_readable(e: Evidence) -> Answer:
    accuracy = testable(contrasts.accuracy(e, "n_subspace"))
    low, high = accuracy.interval()
    random = contrasts.accuracy(e, "n_random") if "n_random" in e.means.values else None
    return Answer(_shown(low > READABLE, high < READABLE), [said.readable(accuracy, random)])


def _share_used(gamma: Estimate) -> Shown:
    low, high = gamma.interval()
    return _shown(low > SHARE_MARGIN, low > -SHARE_MARGIN and high < SHARE_MARGIN)


def number_used(e: Evidence) -> Answer:
    """γ is defined on probability, so log-odds can only contradict an answer."""
    gamma = testable(contrasts.gamma(e))
    verdict = _share_used(gamma)
    evidence = said.share(gamma, is_small=verdict == Shown.NO and gamma.interval()[0] > 0)
    other = _share_used(contrasts.gamma(e.on("logit"))) if e.means.second_scale else verdict
    if {verdict, other} == {Shown.YES, Shown.NO}:
        return _on_both_scales(evidence, verdict, other)
    return Answer(verdict, [evidence])


def answers(
    e: Evidence,
    gaps: Sequence[Comparison],
    slopes: Sequence[Row],
    spread: pd.DataFrame,
    margins: Margins,
) -> dict[str, Answer]:
    e = e.on(e.means.probability)
    parts = {
        "q1-changes": partial(changes_alpha, gaps, spread),
        "q1-predicted": partial(as_predicted, slopes),
        "q1-specific": partial(beats_rival, e, arms.MATCH_OTHER, margins),
        "q1-special": partial(is_special, e, margins),
        "q2-readable": partial(number_readable, e),
        "q2-used": partial(number_used, e),
    }
    found = {part: _or_undecided(decide) for part, decide in parts.items()}
    # If the move weakens the pull, a rival that does nothing pulls harder and would seem to win.
    weakening = [c.intervention for c in gaps if c.primary and c.verdict == Change.LOWER]
    if arms.MATCH_SUBJECT in weakening:
        found["q1-specific"] = found["q1-special"] = said.untestable(Reason(Compared.WEAKENS))
    if pulls_backwards(e):
        for part in found.keys() - {"q2-readable"}:  # which alone does not rest on the outcome
            found[part] = said.untestable(Reason(Compared.NEGATIVE_PULL))
    return found
