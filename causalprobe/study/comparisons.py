"""Every rule on every arm, radius and dataset, corrected for multiplicity and given a verdict."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from causalprobe import arms
from causalprobe.inference.conventional import COLUMNS as CONVENTIONAL, conventional
from causalprobe.inference.estimates import LEVEL
from causalprobe.inference.multiplicity import adjust
from causalprobe.study import contrasts
from causalprobe.study.evidence import Evidence, Missing
from causalprobe.study.rules import RULES, Margins, Outcome

INCONCLUSIVE = "inconclusive"
COLUMNS = (
    *("dataset", "intervention", "radius", "rule", "estimate", "ci_low", "ci_high", "p_value"),
    *("p_adjusted", "verdict", "reason", "primary", "items", "se", "df", "detectable"),
    *("ratio", "ratio_low", "ratio_high", "p_equivalent", "p_equivalent_adjusted"),
    *("logit_ratio", "logit_ratio_low", "logit_ratio_high"),
    *("delta", "control_hidden_ratio", "a7_overturn", *CONVENTIONAL),
)


@dataclass
class Comparison:
    evidence: Evidence
    intervention: str
    radius: float | None  # None: pooled over radii
    rule: str
    primary: bool
    outcome: Outcome | None = None
    p_adjusted: float = math.nan
    p_equivalent_adjusted: float = math.nan
    verdict: str = INCONCLUSIVE
    reason: str = ""

    @property
    def radii(self) -> list[float] | None:
        return None if self.radius is None else [self.radius]


def _arms(e: Evidence, rule: str) -> list[str]:
    if rule == "naive":
        others = {arm.intervention for arm in e.means.arms} - {arms.IDENTITY, *e.targeted}
        return [*e.targeted, *sorted(others)]
    return [name for name in e.targeted if rule == "gap" or name != arms.MATCH_SUBJECT]


def _decide_gap(c: Comparison, o: Outcome, margins: Margins) -> tuple[str, str]:
    if o.ratio is None or o.ratio.problem:
        return INCONCLUSIVE, str(o.ratio and o.ratio.problem)
    within = f"{margins.ratio[0]:g} to {margins.ratio[1]:g}"
    equivalent = c.p_equivalent_adjusted < LEVEL
    if c.p_adjusted < LEVEL:
        verdict, size = (
            ("alpha-higher", "larger") if o.difference.value > 0 else ("alpha-lower", "smaller")
        )
        small = f", but the change is small: the ratio is within {within}" if equivalent else ""
        return verdict, f"the gap is {size} than the control's{small}"
    if equivalent:
        return "equivalent", f"the ratio of the gaps is within {within}"
    return (
        INCONCLUSIVE,
        f"the gap neither differs from the control's nor is shown within {within} of it",
    )


def _decide(c: Comparison, o: Outcome, margins: Margins) -> tuple[str, str]:
    if o.difference.problem:
        return INCONCLUSIVE, o.difference.problem
    if c.rule == "gap":
        return _decide_gap(c, o, margins)
    if c.rule == "naive":
        direction = "rose" if o.difference.value > 0 else "fell"
        change = f"M {direction}" if c.p_adjusted < LEVEL else "no change in M was detected"
        return INCONCLUSIVE, f"{change}; this rule says nothing about α"
    if c.p_adjusted < LEVEL:
        return "alpha-higher" if c.rule == "baseline" else "alpha-lower", ", ".join(o.conditions)
    if failed := [name for name, p in o.conditions.items() if p >= LEVEL]:
        return INCONCLUSIVE, f"not shown: {', '.join(failed)}"
    weakest = max(o.conditions, key=o.conditions.__getitem__)
    return INCONCLUSIVE, f"not shown after correction for multiplicity: {weakest}"


def _family(
    evidence: Sequence[Evidence], headline: Evidence, rule: str, by_radius: bool
) -> Iterator[Comparison]:
    for e in evidence:
        for name in _arms(e, rule):
            for radius in (None, *(e.radii(name) if by_radius else ())):
                primary = e is headline and radius is None and name in e.targeted
                yield Comparison(e, name, radius, rule, primary)


def run_comparisons(
    evidence: Sequence[Evidence], headline: Evidence, margins: Margins, *, by_radius: bool = True
) -> Iterator[Comparison]:
    for rule, test in RULES.items():
        family = list(_family(evidence, headline, rule, by_radius))
        for c in family:
            try:
                c.outcome = test(c.evidence, c.intervention, c.radii, margins)
            except Missing as missing:
                c.reason = str(missing)
        tested = [(c, c.outcome) for c in family if c.outcome]
        primary = [c.primary for c, _ in tested]
        differ = adjust([o.p_value for _, o in tested], primary)
        agree = adjust([o.p_equivalent for _, o in tested], primary)
        for (c, o), p_differ, p_agree in zip(tested, differ, agree, strict=True):
            c.p_adjusted, c.p_equivalent_adjusted = p_differ, p_agree
            c.verdict, reason = _decide(c, o, margins)
            c.reason = "; ".join([reason, *o.remarks])
        yield from family


def _a7_overturn(c: Comparison, o: Outcome) -> float:
    """How far N₁ would have to exceed N₀ to explain the effect: its lower bound over α·γ's upper."""
    most = c.evidence.mean(contrasts.inside(c.evidence)).interval()[1]
    return math.inf if most <= 0 else max(0.0, o.difference.interval()[0]) / most


def _context(c: Comparison, o: Outcome) -> Iterator[tuple[str, float]]:
    """Figures that qualify a result, as far as the table allows."""
    e = c.evidence

    def mean(column: str, control: bool = False) -> float:
        return e.mean(e.values(column, c.intervention, c.radii, control=control)).value

    def hidden_ratio() -> float:
        own = mean("delta_hidden")
        return mean("delta_hidden", True) / own if own > 0 else math.nan

    wanted = {"delta": lambda: mean(e.means.delta)}
    if c.rule in ("gap", "baseline"):
        wanted["control_hidden_ratio"] = hidden_ratio
    if c.rule == "baseline" and c.verdict != INCONCLUSIVE:
        wanted["a7_overturn"] = lambda: _a7_overturn(c, o)
    for name, compute in wanted.items():
        try:
            yield name, compute()
        except Missing:
            continue  # the cell stays empty


def _row(c: Comparison, family_size: int) -> dict[str, Any]:
    row = {name: getattr(c, name) for name in COLUMNS if hasattr(c, name)}
    row |= {"dataset": c.evidence.dataset, "radius": math.nan if c.radius is None else c.radius}
    if (o := c.outcome) is None:
        return row | {"items": 0}
    m = o.difference
    row |= {"estimate": m.value, "items": m.n, "se": m.se, "df": m.df, "p_value": o.p_value}
    row["ci_low"], row["ci_high"] = m.interval()
    row["detectable"] = m.detectable(LEVEL / family_size / (1 if o.conditions else 2))
    if (
        c.verdict == INCONCLUSIVE
        and not m.problem
        and not (c.rule == "naive" and c.p_adjusted < LEVEL)
    ):
        row["reason"] += f"; an effect of {row['detectable']:.2g} would have been detectable"
    if o.ratio is not None and not o.ratio.problem:
        row |= {"ratio": o.ratio.value, "p_equivalent": o.p_equivalent}
        row["ratio_low"], row["ratio_high"] = o.ratio.interval()
        if c.primary and c.evidence.outcome == "prob" and "logit" in c.evidence.means.values:
            other = contrasts.alpha_ratio(replace(c.evidence, outcome="logit"), c.intervention)
            row["logit_ratio"] = math.nan if other.problem else other.value
            row["logit_ratio_low"], row["logit_ratio_high"] = other.interval()
    return row | dict(_context(c, o)) | conventional(o.targeted, o.reference)


def comparison_table(
    evidence: Sequence[Evidence], headline: Evidence, margins: Margins
) -> pd.DataFrame:
    sizes = {rule: len(set(_arms(headline, rule)) & set(headline.targeted)) for rule in RULES}
    rows = [
        _row(c, sizes[c.rule] if c.primary else 1)
        for c in run_comparisons(evidence, headline, margins)
    ]
    return pd.DataFrame(rows, columns=COLUMNS)
