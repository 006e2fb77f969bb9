"""The four rules of §3.3 and one for rivals: which arms each tests, and what a result means."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from causalprobe.arguments import checks_types
from causalprobe.errors import InputError
from causalprobe.inference.estimates import LEVEL, Mean, Ratio
from causalprobe.inference.reasons import Reason, Untestable, is_cause
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.evidence import Evidence, Radii, over_radii, paired
from causalprobe.study.analysis.verdicts import Change, Missing
from causalprobe.study.arms import BASELINE, IDENTITY, MATCH_SUBJECT
from causalprobe.study.settings import EQUIVALENCE
from causalprobe.study.wording.reasons import Compared, Lacks


@checks_types
@dataclass(frozen=True)
class Margins:
    """How close counts as equal. Fix them before seeing the data."""

    ratio: tuple[float, float] = EQUIVALENCE
    delta: float = contrasts.DELTA_MARGIN  # δ₀ ≤ δ₁, or the reverse, may fail by this share of δ
    number: float = contrasts.SHARE_MARGIN  # N₀ ≤ N₁, or the reverse, may fail by this much

    def __post_init__(self) -> None:
        if not (
            0 < self.ratio[0] < 1 < self.ratio[1] < math.inf and min(self.delta, self.number) >= 0
        ):
            raise InputError("The ratio's margins must lie either side of 1, and none be negative.")


@dataclass
class Outcome:
    """One rule's test of one arm. The adjusted p-values are filled in by its family."""

    targeted: np.ndarray
    reference: np.ndarray
    difference: Mean
    p_value: float
    conditions: dict[str, float] = field(default_factory=dict)  # one-sided p-values
    remarks: list[Reason] = field(default_factory=list)
    ratio: Ratio | None = None
    p_equivalent: float = math.nan
    p_beyond: float = math.nan  # two-sided, for a ratio outside the margins
    p_adjusted: float = math.nan
    p_equivalent_adjusted: float = math.nan
    p_beyond_adjusted: float = math.nan

    @property
    def significant(self) -> bool:
        return self.p_adjusted < LEVEL

    @property
    def within_margins(self) -> bool:
        return self.p_equivalent_adjusted < LEVEL

    @property
    def direction(self) -> Change:
        return Change.HIGHER if self.difference.value > 0 else Change.LOWER


@dataclass(frozen=True)
class Rule:
    name: str
    arms: Callable[[Evidence], list[str]]
    test: Callable[[Evidence, str, Radii, Margins], Outcome]
    decide: Callable[[Outcome, Margins], tuple[Change, Reason]]


def _pair(e: Evidence, targeted: np.ndarray, reference: np.ndarray) -> Outcome:
    a, b = paired(targeted, reference)
    difference = e.mean(a - b)
    return Outcome(a, b, difference, difference.p_two_sided())


def _at_least(
    e: Evidence, compared: np.ndarray, slack: np.ndarray, size: np.ndarray | float, margin: float
) -> float:
    """The p-value for slack ≥ 0, by non-inferiority; 0 if it holds in every `compared` cell."""
    if compared.any() and (slack + contrasts.TIE * size >= 0)[compared].all():
        return 0.0
    mean = e.mean(over_radii(np.where(compared, slack + margin * size, np.nan)), of_outcome=False)
    if mean.problem:
        holds = is_cause(mean.problem, Untestable.NO_VARIANCE) and mean.value > 0
        return 0.0 if holds else 1.0
    return mean.p_greater()


Lookup = Callable[[str], np.ndarray]  # a column -> the reference's values, (radii or 1, items)


def _paper_rule(
    e: Evidence, arm: str, radii: Radii, margins: Margins, reference: Lookup, sign: int
) -> Outcome:
    """sign·(M₁ − M₀) > 0 although sign·(δ₀ − δ₁) ≥ 0 and sign·(N₀ − N₁) ≥ 0.

    An intersection-union test: every condition must hold, so the largest p-value counts.
    """
    m_1, m_0 = e.by_radius(e.outcome, arm, radii), reference(e.outcome)
    outcome, compared = _pair(e, m_1, m_0), np.isfinite(m_1 - m_0)
    strict, weak = ("<", "≥") if sign > 0 else (">", "≤")
    m, conditions = outcome.difference, outcome.conditions
    conditions[f"M₀ {strict} M₁"] = m.p_greater() if sign > 0 else m.p_less()
    delta = e.by_radius(e.means.delta, arm, radii)
    slack = sign * (reference(e.means.delta) - delta)
    conditions[f"δ₀ {weak} δ₁"] = _at_least(e, compared, slack, delta, margins.delta)
    on_number = "N₀ ≥ N₁ (A7)" if sign > 0 else "N₀ ≤ N₁"
    if "n_subspace" in e.means.values:
        slack = sign * (reference("n_subspace") - e.by_radius("n_subspace", arm, radii))
        conditions[on_number] = _at_least(e, compared, slack, 1.0, margins.number)
    else:
        outcome.remarks.append(Reason(Compared.NUMBER_ASSUMED, condition=on_number))
    outcome.p_value = math.nan if m.problem else max(conditions.values())
    return outcome


def _decide_conditions(o: Outcome, margins: Margins) -> tuple[Change, Reason]:
    if o.significant:
        return o.direction, Reason(Compared.CONDITIONS_HOLD, conditions=list(o.conditions))
    if failed := [name for name, p in o.conditions.items() if p >= LEVEL]:
        return Change.INCONCLUSIVE, Reason(Compared.CONDITIONS_FAIL, conditions=failed)
    weakest = max(o.conditions, key=o.conditions.__getitem__)
    return Change.INCONCLUSIVE, Reason(Compared.CONDITION_FAILS_CORRECTED, condition=weakest)


def match_subject(e: Evidence, arm: str, radii: Radii, margins: Margins) -> Outcome:
    """M₀ > M₁, δ₀ ≤ δ₁ and N₀ ≤ N₁ give α₁ < α₀, with f₀ = `match-subject`."""
    return _paper_rule(e, arm, radii, margins, lambda c: e.values(c, MATCH_SUBJECT)[None], -1)


def _nearest_baseline(e: Evidence, arm: str, radii: Radii) -> Lookup:
    """§3.4's reference: for each item, the nearest `baseline` radius with δ₀ ≥ δ₁."""
    delta_0 = e.by_radius(e.means.delta, BASELINE)
    nearest, reached = [], []
    for delta_1 in e.by_radius(e.means.delta, arm, radii):
        enough = np.where(delta_0 >= delta_1 * (1 - contrasts.TIE), delta_0, np.inf)
        nearest.append(enough.argmin(0))
        reached.append(np.isfinite(enough.min(0)))
    return lambda column: np.where(
        reached, np.take_along_axis(e.by_radius(column, BASELINE), np.stack(nearest), 0), np.nan
    )


def baseline(e: Evidence, arm: str, radii: Radii, margins: Margins) -> Outcome:
    """M₀ < M₁, δ₀ ≥ δ₁ and A7 give α₁ > α₀, with f₀ a random move."""
    if arm in e.controlled:
        control = partial(e.by_radius, intervention=arm, radii=radii, control=True)
        return _paper_rule(e, arm, radii, margins, control, 1)
    try:
        reference = _nearest_baseline(e, arm, radii)
    except Missing:
        raise Missing(Reason(Lacks.REFERENCE, arm=arm)) from None
    outcome = _paper_rule(e, arm, radii, margins, reference, 1)
    outcome.remarks.append(Reason(Compared.NEAREST_BASELINE))
    own = np.isfinite(e.by_radius(e.outcome, arm, radii))
    if unmatched := int((own & np.isnan(reference(e.outcome))).sum()):
        outcome.remarks.append(Reason(Compared.BEYOND_BASELINE, count=unmatched))
    return outcome


def naive(e: Evidence, arm: str, radii: Radii, margins: Margins) -> Outcome:
    """The change in M from `identity`, which says nothing about α (§3.4)."""
    return _pair(e, e.by_radius(e.outcome, arm, radii), e.M(IDENTITY)[None])


def _decide_naive(o: Outcome, margins: Margins) -> tuple[Change, Reason]:
    if o.significant:
        went = "rose" if o.direction == Change.HIGHER else "fell"
        return Change.INCONCLUSIVE, Reason(Compared.ERROR_CHANGED, went=went)
    return Change.INCONCLUSIVE, Reason(Compared.ERROR_UNCHANGED)


def _of_ratio(e: Evidence, gaps: Iterable[np.ndarray], ratio: Ratio, margins: Margins) -> Outcome:
    """Two gaps, (items,) each: whether they differ, and where their ratio lies."""
    outcome = _pair(e, *(y[None] for y in gaps))
    outcome.ratio = ratio
    if not ratio.problem:
        low, high = margins.ratio
        outcome.p_equivalent = max(ratio.p_greater(low), ratio.p_less(high))
        outcome.p_beyond = min(1.0, 2 * min(ratio.p_less(low), ratio.p_greater(high)))
    return outcome


def gap(e: Evidence, arm: str, radii: Radii, margins: Margins) -> Outcome:
    """An arm's gap against its control's, which compares α without A7."""
    ratio = contrasts.alpha_ratio(e, arm, radii, margins.delta)
    return _of_ratio(e, e.paired_gaps(arm, radii), ratio, margins)


def rival(e: Evidence, arm: str, radii: Radii, margins: Margins) -> Outcome:
    """`match-subject`'s gap against that of another move that goes as far, and is swapped alike."""
    ratio = contrasts.rival_ratio(e, arm, margins.delta)
    return _of_ratio(e, (e.gap(MATCH_SUBJECT), e.gap(arm)), ratio, margins)


def _decide_gap(other: str, o: Outcome, margins: Margins) -> tuple[Change, Reason]:
    if o.ratio and o.ratio.problem:
        return Change.INCONCLUSIVE, o.ratio.problem
    if o.significant:
        facts = {"change": o.direction, "small": o.within_margins, "other": other}
        return o.direction, Reason(Compared.GAP_DIFFERS, margins=margins.ratio, **facts)
    if o.within_margins:
        return Change.EQUIVALENT, Reason(Compared.GAP_EQUIVALENT, margins=margins.ratio)
    return Change.INCONCLUSIVE, Reason(Compared.GAP_UNSETTLED, margins=margins.ratio, other=other)


def _but_match_subject(e: Evidence) -> list[str]:
    return [name for name in e.targeted if name != MATCH_SUBJECT]


def _but_identity(e: Evidence) -> list[str]:
    return [*e.targeted, *sorted(e.arms.keys() - {IDENTITY, *e.targeted, *e.rivals})]


GAP = Rule("gap", lambda e: e.targeted, gap, partial(_decide_gap, "the control's"))
BASELINE_RULE = Rule("baseline", _but_match_subject, baseline, _decide_conditions)
MATCH_RULE = Rule("match-subject", _but_match_subject, match_subject, _decide_conditions)
RULES = (GAP, BASELINE_RULE, MATCH_RULE, Rule("naive", _but_identity, naive, _decide_naive))
RIVAL = Rule("rival", lambda e: e.rivals, rival, partial(_decide_gap, "the rival's"))
