"""A rule on every arm, radius and dataset, corrected for multiplicity and given a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from causalprobe.inference.estimates import LEVEL, Ratio
from causalprobe.inference.multiplicity import adjust
from causalprobe.inference.reasons import Reason
from causalprobe.study.analysis.evidence import Evidence, Radii
from causalprobe.study.analysis.rows import Row, on_both_scales
from causalprobe.study.analysis.rules import Margins, Outcome, Rule
from causalprobe.study.analysis.verdicts import DIRECTIONS, Change, Missing
from causalprobe.study.arms import UNTARGETED
from causalprobe.study.wording.reasons import Compared


@dataclass
class Comparison(Row):
    evidence: Evidence
    intervention: str
    radii: Radii  # one, or None for all of them pooled
    rule: Rule
    margins: Margins
    primary: bool
    outcome: Outcome | None = None

    @property
    def ratio(self) -> Ratio | None:
        return self.outcome.ratio if self.outcome else None

    @property
    def by_scale(self) -> dict[str, Outcome]:
        return {c.evidence.outcome: c.outcome for c in (self, self.second) if c and c.outcome}

    @property
    def within_margins(self) -> bool:
        return bool(self.by_scale) and all(o.within_margins for o in self.by_scale.values())

    @property
    def beyond_margins(self) -> bool:
        """It has a direction, and its ratio in probability is shown outside the margins."""
        o = self.by_scale.get(self.evidence.means.probability)
        return self.verdict in DIRECTIONS and o is not None and o.p_beyond_adjusted < LEVEL

    def reconcile(self, depends: Reason) -> None:
        if self.within_margins:
            within = Reason(Compared.GAP_EQUIVALENT, margins=self.margins.ratio)
            self.verdict, self.reasons = Change.EQUIVALENT, (within, depends)
        else:
            self.withhold(*(self.reasons if self.is_open else ()), depends)

    def contradicts(self, average: Self) -> bool:
        if {self.verdict, average.verdict} == set(DIRECTIONS):
            return True
        if not average.within_margins:
            return self.verdict == Change.EQUIVALENT
        # A level need not have a verdict of its own to show that the average hides something.
        ratio, (low, high) = self.ratio, average.margins.ratio
        return bool(ratio and not ratio.problem and not low < ratio.value < high)


def _decided(family: list[Comparison]) -> list[Comparison]:
    for c in family:
        try:
            c.outcome = c.rule.test(c.evidence, c.intervention, c.radii, c.margins)
        except Missing as missing:
            c.reasons = (missing.reason,)
    tested = [(c, c.outcome) for c in family if c.outcome]
    primary = [c.primary for c, _ in tested]
    differ = adjust([o.p_value for _, o in tested], primary)
    agree = adjust([o.p_equivalent for _, o in tested], primary)
    beyond = adjust([o.p_beyond for _, o in tested], primary)
    for (c, o), *adjusted in zip(tested, differ, agree, beyond, strict=True):
        o.p_adjusted, o.p_equivalent_adjusted, o.p_beyond_adjusted = adjusted
        if not (reason := o.difference.problem):
            c.verdict, reason = c.rule.decide(o, c.margins)
        c.reasons = (reason, *o.remarks)
    return family


def apply_rule(
    rule: Rule, evidence: Sequence[Evidence], margins: Margins, *, by_radius: bool = True
) -> list[Comparison]:
    def family(scale: str) -> Iterator[Comparison]:
        for e in (x.on(scale) for x in evidence):
            for arm in rule.arms(e):
                for radius in (None, *(e.radii(arm) if by_radius else ())):
                    key = e.dataset, arm, radius, rule.name
                    radii = None if radius is None else [radius]
                    primary = e.is_headline and radius is None and arm not in UNTARGETED
                    yield Comparison(
                        key, Change.INCONCLUSIVE, e, arm, radii, rule, margins, primary
                    )

    return on_both_scales(lambda scale: _decided(list(family(scale))), evidence[0].scales)
