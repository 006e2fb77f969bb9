"""A rule on every arm, radius and dataset, corrected for multiplicity and given a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from causalprobe.inference.estimates import LEVEL
from causalprobe.inference.multiplicity import adjust
from causalprobe.inference.reasons import Reason
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.analysis.rules import Margins, Outcome, Rule
from causalprobe.study.analysis.verdicts import DIRECTIONS, Change, Missing, Reasons
from causalprobe.study.wording.reasons import Compared


@dataclass
class Comparison:
    evidence: Evidence
    intervention: str
    radius: float | None  # None: pooled over radii
    rule: Rule
    primary: bool
    outcome: Outcome | None = None
    verdict: Change = Change.INCONCLUSIVE
    reasons: Reasons = ()
    by_scale: dict[str, Outcome] = field(default_factory=dict)

    @property
    def key(self) -> tuple[str, str, float | None, str]:
        return self.evidence.dataset, self.intervention, self.radius, self.rule.name

    @property
    def within_margins(self) -> bool:
        return bool(self.by_scale) and all(o.within_margins for o in self.by_scale.values())

    @property
    def beyond_margins(self) -> bool:
        """It has a direction, and its ratio in probability is shown outside the margins."""
        on_probability = self.by_scale.get(self.evidence.means.probability)
        if self.verdict not in DIRECTIONS or on_probability is None:
            return False
        return on_probability.p_beyond_adjusted < LEVEL

    def withhold(self, reason: Reason) -> None:
        self.verdict, self.reasons = Change.INCONCLUSIVE, (reason,)

    @property
    def radii(self) -> list[float] | None:
        return None if self.radius is None else [self.radius]


def _family(
    rule: Rule, evidence: Sequence[Evidence], headline: Evidence, by_radius: bool
) -> Iterator[Comparison]:
    for e in evidence:
        of_interest = (*e.targeted, *e.rivals) if e.dataset == headline.dataset else ()
        for name in rule.arms(e):
            for radius in (None, *(e.radii(name) if by_radius else ())):
                primary = radius is None and name in of_interest
                yield Comparison(e, name, radius, rule, primary)


def _on_one_scale(family: list[Comparison], margins: Margins) -> list[Comparison]:
    for c in family:
        try:
            c.outcome = c.rule.test(c.evidence, c.intervention, c.radii, margins)
        except Missing as missing:
            c.reasons = (missing.reason,)
    tested = [(c, c.outcome) for c in family if c.outcome]
    primary = [c.primary for c, _ in tested]
    differ = adjust([o.p_value for _, o in tested], primary)
    agree = adjust([o.p_equivalent for _, o in tested], primary)
    beyond = adjust([o.p_beyond for _, o in tested], primary)
    for (c, o), *adjusted in zip(tested, differ, agree, beyond, strict=True):
        o.p_adjusted, o.p_equivalent_adjusted, o.p_beyond_adjusted = adjusted
        c.by_scale[c.evidence.outcome] = o
        if not (reason := o.difference.problem):
            c.verdict, reason = c.rule.decide(o, margins)
        c.reasons = (reason, *o.remarks)
    return family


def _confirm(c: Comparison, other: Comparison, margins: Margins) -> None:
    """A gap in probability also moves with the level of the error, and so does one in log-odds.

    With α constant on either scale the other shows a change, so a verdict needs both.
    """
    c.by_scale |= other.by_scale
    if c.verdict == other.verdict:
        return
    verdicts = {c.evidence.outcome: c.verdict, other.evidence.outcome: other.verdict}
    depends = Reason(Compared.DEPENDS_ON_SCALE, **verdicts)
    if c.within_margins:
        within = Reason(Compared.GAP_EQUIVALENT, margins=margins.ratio)
        c.verdict, c.reasons = Change.EQUIVALENT, (within, depends)
    elif c.verdict == Change.INCONCLUSIVE:
        c.reasons += (depends,)
    else:
        c.withhold(depends)


def apply_rule(
    rule: Rule,
    evidence: Sequence[Evidence],
    headline: Evidence,
    margins: Margins,
    *,
    by_radius: bool = True,
) -> list[Comparison]:
    """Each scale is corrected for multiplicity on its own."""
    family = _on_one_scale(list(_family(rule, evidence, headline, by_radius)), margins)
    if scale := headline.means.second_scale:
        second = list(_family(rule, [e.on(scale) for e in evidence], headline, by_radius))
        for c, other in zip(family, _on_one_scale(second, margins), strict=True):
            _confirm(c, other, margins)
        return family
    for c in family:
        if c.verdict != Change.INCONCLUSIVE:
            c.reasons += (Reason(Compared.ONE_SCALE),)
    return family
