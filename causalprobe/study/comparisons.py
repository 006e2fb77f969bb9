"""A rule on every arm, radius and dataset, corrected for multiplicity and given a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from causalprobe.inference.multiplicity import adjust
from causalprobe.study.evidence import Evidence
from causalprobe.study.rules import Margins, Outcome, Rule
from causalprobe.study.verdicts import Change, Missing, Reasons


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

    @property
    def radii(self) -> list[float] | None:
        return None if self.radius is None else [self.radius]


def _family(
    rule: Rule, evidence: Sequence[Evidence], headline: Evidence, by_radius: bool
) -> Iterator[Comparison]:
    for e in evidence:
        for name in rule.arms(e):
            for radius in (None, *(e.radii(name) if by_radius else ())):
                primary = e.dataset == headline.dataset and radius is None and name in e.targeted
                yield Comparison(e, name, radius, rule, primary)


def apply_rule(
    rule: Rule,
    evidence: Sequence[Evidence],
    headline: Evidence,
    margins: Margins,
    *,
    by_radius: bool = True,
) -> list[Comparison]:
    family = list(_family(rule, evidence, headline, by_radius))
    for c in family:
        try:
            c.outcome = rule.test(c.evidence, c.intervention, c.radii, margins)
        except Missing as missing:
            c.reasons = (missing.reason,)
    tested = [(c, c.outcome) for c in family if c.outcome]
    primary = [c.primary for c, _ in tested]
    differ = adjust([o.p_value for _, o in tested], primary)
    agree = adjust([o.p_equivalent for _, o in tested], primary)
    for (c, o), p_differ, p_agree in zip(tested, differ, agree, strict=True):
        o.p_adjusted, o.p_equivalent_adjusted = p_differ, p_agree
        if not (reason := o.difference.problem):
            c.verdict, reason = rule.decide(o, margins)
        c.reasons = (reason, *o.remarks)
    return family
